//! Writes simulated changes: all of them or none.
//!
//! Each file is swapped by a rename, so after a crash it is either as before or as planned.
//! Applying the same changes again finishes the rest.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};

use super::simulate::is_absent;
use super::{Change, path};

/// The same in every launch, so that the next one clears what a crash left.
pub(super) const STAGING: &str = ".rondo-staging";

pub(crate) fn apply(root: &Path, changes: &[Change]) -> Result<(), Failure> {
    let outcome = check(root, changes).and_then(|()| {
        swap(root, changes).map_err(|error| Failure::new(Code::Io, format!("the plan could not be written: {error}")))
    });
    let undone = if outcome.is_ok() { Ok(()) } else { swap(root, &changes.iter().map(reverse).collect::<Vec<_>>()) };
    let cleared = clear_staging(root);
    match (outcome, undone) {
        (Ok(()), _) => Ok(cleared?),
        (Err(failure), Ok(())) => Err(failure),
        (Err(failure), Err(error)) => Err(failure.with_hint(format!(
            "part of the plan is written, and undoing it failed too ({error}); mend the cause and resume the run"
        ))),
    }
}

/// Refuses to overwrite what someone else wrote since the plan was made.
fn check(root: &Path, changes: &[Change]) -> Result<(), Failure> {
    for change in changes {
        let place = path::resolve(root, &change.path).map_err(|fault| Failure::new(Code::Conflict, fault.0))?;
        let now = read(&place)?;
        if now != change.before && now != change.after {
            return Err(Failure::new(Code::Conflict, format!("{} changed after the plan was made", change.path))
                .with_hint("put the file back and resume the run, or start a new run"));
        }
    }
    Ok(())
}

fn reverse(change: &Change) -> Change {
    Change { before: change.after.clone(), after: change.before.clone(), ..change.clone() }
}

/// Takes each file that is as `before` to `after`. A full disk shows while staging, before any file is touched.
fn swap(root: &Path, changes: &[Change]) -> io::Result<()> {
    clear_staging(root)?;
    let (mut removals, mut writes) = (Vec::new(), Vec::new());
    for (n, change) in changes.iter().enumerate() {
        let Ok(place) = path::resolve(root, &change.path) else { continue };
        if read(&place)? != change.before {
            continue;
        }
        match &change.after {
            Some(content) => writes.push((stage(root, n, content, change.mode)?, place)),
            None => removals.push(place),
        }
    }
    for place in &removals {
        fs::remove_file(place).map_err(naming(place))?;
        // Git keeps no empty folders either. Removing one that is not empty fails, which ends the climb.
        let kept = place.ancestors().skip(1).find(|folder| *folder == root || fs::remove_dir(folder).is_err());
        sync(kept.unwrap_or(root))?;
    }
    for (staged, place) in &writes {
        let folder = place.parent().unwrap_or(root);
        fs::create_dir_all(folder).and_then(|()| fs::rename(staged, place)).map_err(naming(place))?;
        sync(folder)?;
    }
    Ok(())
}

fn stage(root: &Path, n: usize, content: &[u8], mode: Option<u32>) -> io::Result<PathBuf> {
    let folder = root.join(STAGING);
    fs::create_dir_all(&folder).map_err(naming(root))?;
    let staged = folder.join(n.to_string());
    let mut file = File::create_new(&staged)?;
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    Ok(staged)
}

fn clear_staging(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root.join(STAGING)) {
        Err(error) if is_absent(&error) => Ok(()),
        other => other,
    }
}

fn read(place: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(place) {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some).map_err(naming(place)),
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn naming(place: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", place.display()))
}
