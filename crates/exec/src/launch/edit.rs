//! Writes the edit that a person has made on a copy of the files, before they are asked about again.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rondo_git::{Author, Repo, Writer};
use rondo_machine::{Code, Continuation, Edit, Failure, FileContent, Reason};

use crate::Context;

/// Applies the launch's edit, if it has one. An edit that cannot be applied fails no step: the question that follows
/// only lacks the mark that it is of the edited files.
pub fn apply(context: &Context) {
    let Some(Continuation { reason: Reason::Edited, conversation: Some(edit) }) = &context.request.launch.continuation
    else {
        return;
    };
    match edit.load(&*context.host).map_err(Failure::from).and_then(|edit| write_change(context, &edit)) {
        Ok(tree) => _ = context.found.edited_tree.set(tree),
        Err(failure) => context.activity(&format!("the edit was not taken in: {failure}")),
    }
}

/// Writes the edit as part of the change, and gives the tree that the files come to.
fn write_change(context: &Context, edit: &Edit) -> Result<String, Failure> {
    let tracker = context.watched()?;
    let repo = Repo::open(&context.request.folder)?;
    let tree_now = || match tracker {
        Some(tracker) => Ok(tracker.checkpoint()?.checkpoint.tree),
        None => repo.write_tree(),
    };
    let outdated = || Failure::new(Code::Conflict, "the files are no longer those that it was made on");
    if tree_now()? != edit.tree {
        return Err(outdated());
    }
    for file in &edit.files {
        check_place(repo.root(), file)?;
    }
    let writing = tracker.map(|it| it.begin(Writer { author: Author::Recovery, is_agent: false })).transpose()?;
    // Deletions come first, since a folder may take the place of a file.
    let (deleted, written): (Vec<_>, Vec<_>) = edit.files.iter().partition(|file| file.content.is_none());
    let result = deleted.into_iter().chain(written).try_for_each(|file| write(repo.root(), file));
    if let Some(writing) = writing {
        writing.end()?;
    }
    result?;
    let tree = tree_now()?;
    let is_edited = |path: &String| edit.files.iter().any(|file| file.path == *path);
    if repo.changed_files(&edit.tree, &tree)?.iter().all(is_edited) { Ok(tree) } else { Err(outdated()) }
}

/// Refuses a file that is not plainly in the working tree at `root`. An agent's link could lead anywhere.
fn check_place(root: &Path, file: &FileContent) -> Result<(), Failure> {
    let place = root.join(&file.path);
    let mut folders = place.ancestors().skip(1).take_while(|folder| *folder != root);
    if !file.has_plain_path() || folders.any(|folder| folder.is_symlink() || folder.join(".git").exists()) {
        let message = format!("`{}` lies behind a link, or in another repository", file.path);
        return Err(Failure::new(Code::Policy, message));
    }
    Ok(())
}

fn write(root: &Path, file: &FileContent) -> Result<(), Failure> {
    let place = root.join(&file.path);
    let cannot = |error| Failure::new(Code::Io, format!("cannot write `{}`: {error}", file.path));
    if place.symlink_metadata().is_ok() {
        fs::remove_file(&place).map_err(cannot)?;
    }
    let Some(content) = &file.content else { return Ok(()) };
    fs::create_dir_all(place.parent().unwrap_or(root)).map_err(cannot)?;
    fs::write(&place, &content.0).map_err(cannot)?;
    if file.executable {
        fs::set_permissions(&place, Permissions::from_mode(0o755)).map_err(cannot)?;
    }
    Ok(())
}
