//! Writes the edit that a person has made on a copy of the files, before they are asked about again.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rondo_git::{Author, Repo, Writer};
use rondo_machine::{Code, Continuation, Edit, EditResult, Failure, FileContent, Reason};

use crate::Context;

/// Applies the launch's edit, if it has one. An edit that cannot be applied fails no step: the question that follows
/// says why.
pub fn apply(context: &Context) {
    let Some(Continuation { reason: Reason::Edited, conversation: Some(edit) }) = &context.request.launch.continuation
    else {
        return;
    };
    let written = edit.load(&*context.host).map_err(Failure::from).and_then(|edit| write_change(context, &edit));
    let _ = context.found.edit.set(written.map_or_else(|why| EditResult::Refused(why.message), EditResult::Written));
}

/// Writes the edit as part of the change, and gives the tree that the files come to.
fn write_change(context: &Context, edit: &Edit) -> Result<String, Failure> {
    let tracker = context.watched()?;
    let repo = Repo::open(&context.request.folder)?;
    let tree_now = || match tracker {
        Some(tracker) => Ok(tracker.checkpoint()?.checkpoint.tree),
        None => repo.write_tree(),
    };
    if tree_now()? != edit.tree {
        return Err(Failure::new(Code::Conflict, "the files are no longer those that the edit was made on"));
    }
    let entries = repo.entries_of(&edit.tree)?;
    let shown = BTreeSet::from_iter(entries.iter().filter(|entry| entry.is_plain).map(|entry| entry.path.as_str()));
    for file in &edit.files {
        if let Some(why) = obstacle(repo.root(), edit, &shown, file)? {
            return Err(Failure::new(Code::Policy, format!("`{}` {why}, so none of the edit was written", file.path)));
        }
    }
    // As after a recovery, the delivery must find these files approved.
    let writing = tracker.map(|it| it.begin(Writer { author: Author::Recovery, is_agent: false })).transpose()?;
    // Deletions come first, since a folder may take the place of a file.
    let (deleted, written): (Vec<_>, Vec<_>) = edit.files.iter().partition(|file| file.content.is_none());
    let result = deleted.into_iter().chain(written).try_for_each(|file| write_file(repo.root(), file));
    if let Some(writing) = writing {
        writing.end()?;
    }
    result?;
    let tree = tree_now()?;
    let is_edited = |path: &String| edit.files.iter().any(|file| file.path == *path);
    if !repo.changed_files(&edit.tree, &tree)?.iter().all(is_edited) {
        return Err(Failure::new(Code::Conflict, "the edit was written, but other files changed too"));
    }
    Ok(tree)
}

/// Why one file of `edit` cannot be written or deleted in the working tree at `root`, if it cannot. `shown` are the files
/// that a copy can hold: nobody has seen any other, so none of those is replaced.
fn obstacle(
    root: &Path,
    edit: &Edit,
    shown: &BTreeSet<&str>,
    file: &FileContent,
) -> Result<Option<&'static str>, Failure> {
    let in_edit = |place: &Path| edit.files.iter().find(|other| root.join(&other.path) == place);
    let is_deleted = |place: &Path| in_edit(place).is_some_and(|other| other.content.is_none());
    if !file.has_plain_path() {
        return Ok(Some("is not a path in the repository"));
    }
    let place = root.join(&file.path);
    for folder in place.ancestors().skip(1).take_while(|folder| *folder != root) {
        // An agent's link could lead anywhere.
        if folder.is_symlink() || folder.join(".git").exists() {
            return Ok(Some("lies behind a link, or in another repository"));
        }
        if file.content.is_some() && !is_deleted(folder) && (folder.is_file() || in_edit(folder).is_some()) {
            return Ok(Some("needs a folder where there is a file"));
        }
    }
    match place.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            for entry in walkdir::WalkDir::new(&place) {
                let entry = entry.map_err(std::io::Error::from)?;
                if !entry.file_type().is_dir() && !is_deleted(entry.path()) {
                    return Ok(Some("is a folder with files that the edit does not delete"));
                }
            }
            Ok(None)
        }
        Ok(_) if !shown.contains(file.path.as_str()) => {
            Ok(Some("is a link, an ignored file or a file under a filter, which the copy lacked"))
        }
        _ => Ok(None),
    }
}

/// Makes the file under `root` what `file` says, or deletes it. The caller has made sure that its path is plain.
pub fn write_file(root: &Path, file: &FileContent) -> Result<(), Failure> {
    let place = root.join(&file.path);
    let cannot = |error| Failure::new(Code::Io, format!("cannot write `{}`: {error}", file.path));
    match place.symlink_metadata() {
        // Its files have been deleted.
        Ok(found) if found.is_dir() => fs::remove_dir_all(&place).map_err(cannot)?,
        Ok(_) => fs::remove_file(&place).map_err(cannot)?,
        Err(_) => {}
    }
    let Some(content) = &file.content else { return Ok(()) };
    fs::create_dir_all(place.parent().unwrap_or(root)).map_err(cannot)?;
    fs::write(&place, &content.0).map_err(cannot)?;
    if file.executable {
        fs::set_permissions(&place, Permissions::from_mode(0o755)).map_err(cannot)?;
    }
    Ok(())
}
