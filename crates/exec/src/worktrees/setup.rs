//! Makes a worktree fit to work in: its submodules, `[workflow] copy`, then `setup`.

use std::fs;
use std::path::Path;

use rondo_git::{Author, Repo, Writer, linked_git_dir};
use rondo_machine::{Cautions, Code, Ending, Failure, Worktree};
use rondo_sandbox::process::Options;
use rondo_spec::script;

use super::copy::Purpose;
use super::{KeptFiles, copy, hook_tools, submodules};
use crate::confine::{self, Confined, Origin, Task};
use crate::{Context, base_check, hosts};

/// The file in a worktree's git folder which says that it has been set up.
const READY: &str = "rondo-ready";

/// What to tell a person whose `setup` fails on code that an agent could have written.
const WITHOUT_CREDENTIALS: &str = "It ran confined and without your credentials for packages, since the last commit is a \
    run's. If it needs them, add the package to the base in a new commit of your own";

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
    let repo = prepare_worktree(context, worktree)?;
    if context.request.checks_base {
        base_check::run(context, &context.track(repo)?)?;
    }
    context.done(worktree)
}

/// Creates `worktree` and sets it up, unless that was already done.
pub fn prepare_worktree(context: &Context, worktree: &Worktree) -> Result<Repo, Failure> {
    let checkout = context.open_repo(&context.request.workspace)?;
    let repo = checkout.add_worktree(worktree)?;
    set_up(context, &checkout, &repo, Made::ByGit)?;
    Ok(repo)
}

/// Has `worktree` hold its branch. One that was set up for earlier work is used again, unless git cannot switch it.
pub(crate) fn use_for_other_work(
    context: &Context,
    checkout: &Repo,
    worktree: &Worktree,
    cautions: Cautions,
) -> Result<(), Failure> {
    if let Some(repo) = checkout.at(&worktree.path).filter(|_| is_set_up(&worktree.path)) {
        // If this is cut off, the next launch makes the worktree anew.
        let ready = repo.git_path(READY)?;
        fs::remove_file(&ready)?;
        if context.track(repo)?.turn_to(&worktree.branch, cautions.clone())? {
            fs::create_dir_all(context.request.folder_in(&worktree.path))?;
            return Ok(fs::write(ready, "")?);
        }
    }
    let repo = checkout.replace_worktree(worktree)?;
    context.track(repo.clone())?.start_anew(cautions)?;
    set_up(context, checkout, &repo, Made::ByGit)
}

/// Whether the worktree at `root` has been set up.
pub(super) fn is_set_up(root: &Path) -> bool {
    linked_git_dir(root).is_some_and(|git_dir| git_dir.join(READY).exists())
}

/// How a worktree's files came to be there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Made {
    /// From a commit or a checkpoint.
    ByGit,
    /// Steps have worked there before, and may have left files that git ignores.
    BySteps,
}

/// Copies files from `checkout` into `repo` and runs `setup` there, once for each worktree. What they make is no part
/// of the run's change.
pub(super) fn set_up(context: &Context, checkout: &Repo, repo: &Repo, made: Made) -> Result<(), Failure> {
    if is_set_up(repo.root()) {
        return Ok(());
    }
    // Git has no such folder if all in it is untracked.
    fs::create_dir_all(context.request.folder_in(repo.root()))?;
    submodules::fill(context, checkout, repo)?;
    let is_confined = context.request.execution.confines()
        && (context.request.workflow.setup.is_some() || hook_tools::installer(repo)?.is_some());
    let origin = if is_confined && made == Made::ByGit { Origin::of_worktree(context, repo)? } else { Origin::Changed };
    let tracker = context.track(repo.clone())?;
    let try_once = || -> Result<(), Failure> {
        let writing = tracker.begin(Writer { author: Author::Setup, is_agent: false })?;
        let result = copy_and_run(context, checkout, repo, Purpose::Work, origin);
        writing.end()?;
        result
    };
    if made == Made::ByGit && !has_work(context, repo)? {
        tracker.checkpoint()?;
    } else if let Err(failure) = try_once() {
        // A person's last commit may teach a host, or fetch packages that need credentials.
        let lacking = context.refusals.lacking();
        let may_lack_packages = is_confined && origin == Origin::Changed && failure.code == Code::Failed;
        if !may_lack_packages || !hosts::learn(context, Some(&tracker.checkpoint()?.checkpoint.fork))? {
            hosts::ask_for(context, &lacking);
            return Err(failure);
        }
        try_once()?;
    }
    let kept = KeptFiles::of(repo.root());
    let brought = kept.bring_to(repo.root())?;
    if !brought.is_empty() {
        tracker.note_ignored_by_steps(&brought)?;
    }
    context.toolchain_in(repo.root()).refuse_leading_back()?;
    fs::write(repo.git_path(READY)?, "")?;
    Ok(kept.remove()?)
}

/// Does the same in the clean folder, whether or not it was done before.
pub(crate) fn furnish(context: &Context, checkout: &Repo, repo: &Repo, origin: Origin) -> Result<(), Failure> {
    fs::create_dir_all(context.request.folder_in(repo.root()))?;
    submodules::fill(context, checkout, repo)?;
    copy_and_run(context, checkout, repo, Purpose::Check, origin)?;
    context.toolchain_in(repo.root()).refuse_leading_back()
}

/// Whether setting up `repo` copies or runs anything.
pub(crate) fn has_work(context: &Context, repo: &Repo) -> Result<bool, Failure> {
    let workflow = &context.request.workflow;
    Ok(!workflow.copy.is_empty() || workflow.setup.is_some() || hook_tools::installer(repo)?.is_some())
}

fn copy_and_run(
    context: &Context,
    checkout: &Repo,
    repo: &Repo,
    purpose: Purpose,
    origin: Origin,
) -> Result<(), Failure> {
    let workflow = &context.request.workflow;
    copy::copy_all(context, checkout, repo, purpose)?;
    if let Some(setup) = &workflow.setup {
        context.activity(&format!("setup: {setup}"));
        let mut command = context.command_in("sh", repo.root());
        command.arg("-c").arg(script::strict(setup));
        let confined = Confined::open(context, Task::new(confine::Purpose::Setup, origin, repo.root()))?;
        if let Some(failure) = confined.run(context, command, Options::default())?.failure(setup) {
            let message = format!("[workflow] setup failed in {}: {failure}", repo.root().display());
            let mut hint = "fix the command or what it needs, then resume the run".to_owned();
            if context.request.execution.confines() {
                let note = if origin == Origin::UntouchedBase { hosts::CONFINED_BASE } else { WITHOUT_CREDENTIALS };
                hint = format!("{hint}. {note}");
            }
            return Err(Failure { message, ..failure }.with_hint(hint));
        }
    }
    if origin == Origin::UntouchedBase && context.request.execution.confines() {
        hook_tools::fetch(context, repo)?;
    }
    Ok(())
}
