//! Makes a worktree fit to work in: `[workflow] copy`, then `setup`.

use std::fs;
use std::path::Path;

use rondo_git::{Author, Repo, Writer, some_of};
use rondo_machine::{Code, Ending, Failure, Worktree};
use rondo_sandbox::process::Options;

use crate::Context;

/// The file in a worktree's git folder which says that it has been set up.
const READY: &str = "rondo-ready";

/// Carries out `Work::Worktree`.
pub fn run_worktree(context: &Context) -> Result<Ending, Failure> {
    let worktree = (context.request.worktree.as_ref())
        .ok_or_else(|| Failure::new(Code::Setup, "this run has no worktree of its own"))?;
    if let Some(from) = &context.request.starts_from
        && !is_set_up(&worktree.path)
    {
        let repo =
            context.open_repo(&context.request.workspace)?.rebuild_worktree(from, &worktree.path, &worktree.branch)?;
        context.track(repo)?.start_from(from)?;
    }
    prepare_worktree(context, worktree)?;
    context.done(worktree)
}

/// Creates `worktree` and sets it up, unless that was already done.
pub fn prepare_worktree(context: &Context, worktree: &Worktree) -> Result<Repo, Failure> {
    let checkout = context.open_repo(&context.request.workspace)?;
    let repo = checkout.add_worktree(worktree)?;
    set_up(context, &checkout, &repo)?;
    Ok(repo)
}

/// Whether the worktree at `root` has been set up.
pub(super) fn is_set_up(root: &Path) -> bool {
    let git_dir = fs::read_to_string(root.join(".git")).unwrap_or_default();
    git_dir.trim_end().strip_prefix("gitdir: ").is_some_and(|git_dir| root.join(git_dir).join(READY).exists())
}

/// Copies files from `checkout` into `repo` and runs `setup` there, once for each worktree. What they make is no part
/// of the run's change.
pub(super) fn set_up(context: &Context, checkout: &Repo, repo: &Repo) -> Result<(), Failure> {
    if is_set_up(repo.root()) {
        return Ok(());
    }
    // Git has no such folder if all in it is untracked.
    fs::create_dir_all(context.request.folder_in(repo.root()))?;
    let tracker = context.track(repo.clone())?;
    let writing = tracker.begin(Writer { author: Author::Setup, is_agent: false })?;
    let result = copy_and_run(context, checkout, repo);
    writing.end()?;
    result?;
    Ok(fs::write(repo.git_path(READY)?, "")?)
}

fn copy_and_run(context: &Context, checkout: &Repo, repo: &Repo) -> Result<(), Failure> {
    let workflow = &context.request.workflow;
    for pattern in &workflow.copy {
        copy(context, checkout, repo, pattern)?;
    }
    if let Some(setup) = &workflow.setup {
        context.activity(&format!("setup: {setup}"));
        let mut command = context.command("sh");
        command.arg("-c").arg(setup).current_dir(context.request.folder_in(repo.root()));
        if let Some(failure) = context.run(command, Options::default())?.failure(setup) {
            let message = format!("[workflow] setup failed in {}: {failure}", repo.root().display());
            return Err(
                Failure { message, ..failure }.with_hint("fix the command or what it needs, then resume the run")
            );
        }
    }
    Ok(())
}

/// Copies the checkout's untracked files that `pattern` names as a file, a folder or a glob, from the workspace's folder or
/// else from the repository's root. They must be ignored ones.
fn copy(context: &Context, checkout: &Repo, repo: &Repo, pattern: &str) -> Result<(), Failure> {
    let summary = format!("[workflow] copy cannot use `{pattern}`");
    let mut files = checkout.untracked_files(&context.request.workspace, pattern, &summary)?;
    if files.is_empty() {
        files = checkout.untracked_files(checkout.root(), pattern, &summary)?;
    }
    if files.is_empty() {
        context.activity(&format!("copy: no untracked file matches `{pattern}`"));
    }
    let ignored = repo.ignored(&files)?;
    if ignored.len() < files.len() {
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
    Ok(())
}
