//! `[workflow] copy`: brings ignored files into a worktree, and keeps them from leading back to the checkout.

use std::fs;
use std::path::Path;

use rondo_git::{Repo, some_of};
use rondo_machine::{Code, Failure};

use crate::Context;
use crate::secrets::{self, MOST_FILES, files_to_copy};
use crate::toolchain::{python, small_text};

/// What a worktree is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Steps work there, so a copied file that git does not ignore could be committed.
    Work,
    /// A commit is checked there, which may have stopped ignoring a copied file, or have one of its own in its place.
    Check,
}

/// Copies what each pattern names from `checkout` into `repo`.
pub(super) fn copy_all(context: &Context, checkout: &Repo, repo: &Repo, purpose: Purpose) -> Result<(), Failure> {
    let (mut files, mut settings) = (Vec::new(), Vec::new());
    for pattern in &context.request.workflow.copy {
        let copied = copy(context, checkout, repo, pattern, purpose)?;
        if copied.len() <= MOST_FILES {
            settings.extend(copied.clone());
        }
        files.extend(copied);
    }
    if files.is_empty() {
        return Ok(());
    }
    secrets::copied::keep(repo, &settings)?;
    let tracked = repo.tracked_files()?;
    for file in &files {
        let (from, to) = (checkout.root().join(file), repo.root().join(file));
        let folder = Path::new(file).parent().unwrap_or(Path::new(""));
        if to.is_symlink() {
            retarget(&from, &to, checkout.root(), repo.root())?;
        } else if python::names_its_place(&to) || folder.ends_with("node_modules/.bin") {
            relocate(&to, checkout.root(), repo.root())?;
        } else if holds_source(&tracked, folder)
            && small_text(&to).is_some_and(|text| names_source(&text, checkout.root(), &tracked))
        {
            let message = format!(
                "[workflow] copy brings {file}, which names the checkout's own files under {}, so steps would use those in place of the worktree's",
                checkout.root().display()
            );
            return Err(Failure::new(Code::Setup, message)
                .with_hint("write the path as a relative one, or have `setup` make the file; then resume the run"));
        }
    }
    Ok(())
}

/// Copies the files that `pattern` names, and gives their names.
fn copy(
    context: &Context,
    checkout: &Repo,
    repo: &Repo,
    pattern: &str,
    purpose: Purpose,
) -> Result<Vec<String>, Failure> {
    let mut files = files_to_copy(checkout, &context.request.workspace, pattern)?;
    if files.is_empty() {
        context.activity(&format!("copy: no untracked file matches `{pattern}`"));
    }
    let ignored = repo.ignored(&files)?;
    if ignored.len() < files.len() && purpose == Purpose::Check {
        let tracked = repo.tracked_files()?;
        files.retain(|file| tracked.binary_search(file).is_err());
    } else if ignored.len() < files.len() {
        files.retain(|file| !ignored.contains(file));
        let message = format!("[workflow] copy names {}, which the run would commit", some_of(&files));
        return Err(Failure::new(Code::Setup, message).with_hint("add it to .gitignore, commit that, and run again"));
    }
    for file in &files {
        let (from, to) = (checkout.root().join(file), repo.root().join(file));
        fs::create_dir_all(to.parent().unwrap_or(repo.root()))?;
        let copied = match fs::read_link(&from) {
            Ok(_) if to.is_symlink() => Ok(()),
            Ok(target) => std::os::unix::fs::symlink(target, to),
            Err(_) => fs::copy(from, to).map(drop),
        };
        copied.map_err(|error| Failure::new(Code::Io, format!("cannot copy {file} into the worktree: {error}")))?;
    }
    Ok(files)
}

/// Points the copy `to` of the symlink `from` at the worktree's own file, if the original leads to the checkout's.
fn retarget(from: &Path, to: &Path, checkout: &Path, worktree: &Path) -> Result<(), Failure> {
    let Ok(target) = from.canonicalize() else { return Ok(()) };
    let Ok(inside) = target.strip_prefix(checkout) else { return Ok(()) };
    let own = worktree.join(inside);
    if own.exists() && to.canonicalize().ok() != own.canonicalize().ok() {
        fs::remove_file(to)?;
        std::os::unix::fs::symlink(own, to)?;
    }
    Ok(())
}

/// Has a file that an installer wrote name the worktree wherever it names the checkout.
fn relocate(file: &Path, checkout: &Path, worktree: &Path) -> Result<(), Failure> {
    let Some(text) = small_text(file) else { return Ok(()) };
    let (checkout, worktree) = (checkout.to_string_lossy(), worktree.to_string_lossy());
    let mut moved = text.clone();
    for at in mentions(&text, &checkout).into_iter().rev() {
        moved.replace_range(at..at + checkout.len(), &worktree);
    }
    // The system would end the interpreter's name at the first space.
    if text.starts_with(&format!("#!{checkout}/")) && worktree.contains(' ') {
        moved = moved.replacen(&format!("#!{worktree}"), &format!("#!/usr/bin/env -S '{worktree}'"), 1);
    }
    if moved != text {
        fs::write(file, moved)?;
    }
    Ok(())
}

/// Where `text` has the path `root`, whole or as the start of a longer one.
fn mentions(text: &str, root: &str) -> Vec<usize> {
    let is_in_name = |character: char| character.is_alphanumeric() || "._-".contains(character);
    let is_whole = |at: &usize| !text[..*at].ends_with(is_in_name) && !text[at + root.len()..].starts_with(is_in_name);
    text.match_indices(root).map(|(at, _)| at).filter(is_whole).collect()
}

/// Whether `text` names the checkout at `root`, or something tracked in it.
fn names_source(text: &str, root: &Path, tracked: &[String]) -> bool {
    let root = root.to_string_lossy();
    mentions(text, &root).into_iter().any(|at| {
        let rest = text[at + root.len()..].split(|it: char| it.is_whitespace() || "\"':;,".contains(it)).next();
        holds_source(tracked, Path::new(rest.unwrap_or_default().trim_matches('/')))
    })
}

/// Whether `path` is one of the sorted files in `tracked`, or a folder with one.
fn holds_source(tracked: &[String], path: &Path) -> bool {
    let path = path.to_string_lossy().into_owned();
    let folder = format!("{path}/");
    let next = tracked.get(tracked.partition_point(|file| *file < folder));
    path.is_empty() || tracked.binary_search(&path).is_ok() || next.is_some_and(|file| file.starts_with(&folder))
}
