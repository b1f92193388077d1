//! Plays a plan's operations in memory, to learn what each file would become.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{MAX_BYTES, Operation, UnusableReply, path, text};

/// One file before and after a plan. `None` means absent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change<Content = Vec<u8>> {
    pub path: String,
    pub before: Option<Content>,
    pub after: Option<Content>,
    /// Unset for a new file.
    pub mode: Option<u32>,
}

impl<A> Change<A> {
    pub fn try_map<B, E>(&self, convert: impl Fn(&A) -> Result<B, E>) -> Result<Change<B>, E> {
        Ok(Change {
            path: self.path.clone(),
            before: self.before.as_ref().map(&convert).transpose()?,
            after: self.after.as_ref().map(&convert).transpose()?,
            mode: self.mode,
        })
    }
}

/// The files that would differ, by path. Nothing is written.
pub(crate) fn simulate(root: &Path, operations: &[Operation]) -> Result<Vec<Change>, UnusableReply> {
    let mut files = BTreeMap::new();
    for (n, operation) in (1..).zip(operations) {
        play(root, operation, &mut files)
            .map_err(|UnusableReply(why)| UnusableReply(format!("operation {n}: {why}")))?;
    }
    for change in files.values().filter(|change| change.after.is_some()) {
        for parent in change.path.match_indices('/').map(|(at, _)| &change.path[..at]) {
            if files.get(parent).map_or_else(|| root.join(parent).is_file(), |parent| parent.after.is_some()) {
                return Err(UnusableReply(format!("{}: `{parent}` is a file, not a folder", change.path)));
            }
        }
    }
    Ok(files.into_values().filter(|change| change.before != change.after).collect())
}

fn play(root: &Path, operation: &Operation, files: &mut BTreeMap<String, Change>) -> Result<(), UnusableReply> {
    let name = operation.path();
    let fault = |why: &str| UnusableReply(format!("{name}: {why}"));
    let mut change = match files.remove(name) {
        Some(change) => change,
        None => load(root, name)?,
    };
    let as_text =
        |bytes| str::from_utf8(bytes).map_err(|_| fault("the file is not UTF-8 text, so it cannot be edited"));
    change.after = match (operation, &change.after) {
        (Operation::Create { content, .. }, None) => Some(content.clone()),
        (Operation::Create { .. }, Some(_)) => return Err(fault("the file exists; use `replace` or `replace_text`")),
        (_, None) => return Err(fault("there is no such file")),
        (Operation::Replace { content, .. }, Some(file)) => Some(text::replace_all(as_text(file)?, content)),
        (Operation::ReplaceText { old_content, new_content, .. }, Some(file)) => {
            Some(text::replace_once(as_text(file)?, old_content, new_content).map_err(fault)?)
        }
        (Operation::Delete { .. }, Some(_)) => None,
    }
    .map(String::into_bytes);
    files.insert(name.to_owned(), change);
    Ok(())
}

fn load(root: &Path, name: &str) -> Result<Change, UnusableReply> {
    let place = path::resolve(root, name)?;
    let fault = |why: &str| UnusableReply(format!("{name}: {why}"));
    let (content, mode) = match fs::metadata(&place) {
        Ok(meta) if !meta.is_file() => return Err(fault("this is a folder or a special file; name a regular file")),
        Ok(meta) if meta.len() > MAX_BYTES as u64 => return Err(fault("the file is over the limit of 16 MiB")),
        Ok(_) if path::is_env_file(name) => {
            return Err(fault("an environment file may hold secrets; leave it as it is"));
        }
        Ok(meta) => {
            (Some(fs::read(&place).map_err(|error| fault(&error.to_string()))?), Some(meta.permissions().mode()))
        }
        Err(error) if is_absent(&error) => (None, None),
        Err(error) => return Err(fault(&error.to_string())),
    };
    Ok(Change { path: name.to_owned(), before: content.clone(), after: content, mode })
}

/// Whether the error says that no file is at the path.
pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory)
}
