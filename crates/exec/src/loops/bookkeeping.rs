//! The parts of a loop that call no model: begin, apply, check and finish.

use rondo_git::{Changes, DiffLimit, NewCommit, Owner, some_of};
use rondo_machine::{Code, Ending, Failure, LoopWork, Payload};
use rondo_spec::activity::Kind;

use super::record::{Applied, Begun, Checked, Finished};
use super::state::{LoopState, damaged};
use crate::folder_check::Author;
use crate::landing::clean::DEFAULT_TIMEOUT;
use crate::{Context, base_check, commit_message, folder_check, plan};

/// The longest commit subject that is made from the request, in characters.
const SUBJECT_LENGTH: usize = 72;

/// Records the files as the loop finds them. Fails if the user has uncommitted work there, or if its check cannot start.
pub(super) fn begin(context: &Context, work: &LoopWork) -> Result<Ending, Failure> {
    let tracker = context.tracker()?;
    let now = tracker.checkpoint()?;
    if tracker.owner() == Owner::User && !now.foreign.is_empty() {
        let place = tracker.repo().root().display();
        let message = format!("a loop needs a clean tree, and {place} has uncommitted work: {}", some_of(&now.foreign));
        return Err(Failure::new(Code::Setup, message)
            .with_hint("commit or stash it and resume the run, or give the job `isolation: worktree`"));
    }
    let is_checked = matches!(&work.activity.kind, Kind::Loop(looped) if looped.check);
    let base_failure = if is_checked { base_check::run(context, tracker)?.report } else { None };
    context.done(&Begun { tree: now.checkpoint.tree, base_failure })
}

/// Writes the latest plan to the files, and records the activity's whole change.
pub(super) fn apply(state: &LoopState) -> Result<Ending, Failure> {
    let written = state.written.last().ok_or_else(|| damaged("its plan"))?;
    let changes = written.changes.iter().map(|change| change.try_map(|blob| state.context.load_file(blob)));
    plan::apply(&state.folder, &changes.collect::<Result<Vec<_>, _>>()?)?;

    state.context.done(&whole_change(state, state.tree_now()?, &[])?)
}

/// Runs the workspace's check on the change, if there are both.
pub(super) fn check(state: &LoopState) -> Result<Ending, Failure> {
    let context = state.context;
    let Some(command) = context.request.workflow.check.as_ref().filter(|_| !state.changed_files().is_empty()) else {
        return context.done(&Checked::default());
    };
    let before = state.tree_now()?;
    let mut checked = Checked::of(folder_check::run(context, command, Author::Workspace, Some(DEFAULT_TIMEOUT), None)?);
    let after = state.tree_now()?;
    if after != before {
        checked.edited = state.repo.changed_files(&before, &after)?;
        checked.applied = Some(whole_change(state, after, &checked.edited)?);
    }
    Ok(Ending::Reviewed { approved: checked.passed == Some(true), output: Payload::store(&checked, &*context.host)? })
}

/// The activity's change as `tree` has it, with the files in `fresh` counted as its own.
fn whole_change(state: &LoopState, tree: String, fresh: &[String]) -> Result<Applied, Failure> {
    let changed_files = state.own_changes(&tree, fresh)?;
    let changes = Changes::between(state.repo.clone(), &state.begun.tree, &tree).only(&changed_files);
    let diff = changes.diff(DiffLimit::STORED)?;
    Ok(Applied { changed_files, diff, tree })
}

/// Commits the change where that is allowed, and gives the step's output.
pub(super) fn finish(state: &LoopState, approved: bool) -> Result<Ending, Failure> {
    let tree = state.tree_now()?;
    let changed_files = state.own_changes(&tree, &[])?;
    // Unapproved work never lands on a branch of the user's.
    let commits = state.context.request.may_commit && (approved || state.context.tracker()?.owner() == Owner::Rondo);
    let commit_sha = if commits { commit(state, &changed_files, approved)? } else { None };
    state.context.done(&Finished {
        result: state.result().cloned(),
        commit_sha,
        changed_files,
        iterations: state.written.len(),
        reviews: state.reviews.clone(),
    })
}

/// Commits `files`, marked as not approved unless they were. Gives the commit that holds them.
fn commit(state: &LoopState, files: &[String], approved: bool) -> Result<Option<String>, Failure> {
    let request = &state.context.request;
    // After a resume, the attempt that was kept gives way to this commit.
    let kept = format!("{}/{}/keep", request.run_id, state.work.step);
    state.repo.retract(&kept)?;
    if files.is_empty() {
        return Ok(None);
    }
    let given = state.written.iter().rev().find_map(|written| written.plan.commit_message.clone());
    let message = given.map(|message| state.context.publishable(message)).unwrap_or_else(|| {
        let request = state.context.publishable(state.request().to_string());
        request.trim().lines().next().unwrap_or(&state.work.activity.name).chars().take(SUBJECT_LENGTH).collect()
    });
    let (message, key) = if approved {
        let (title, body) = message.split_once('\n').unwrap_or((&message, ""));
        let configured = commit_message::configured(request, title, "")?.map(|subject| format!("{subject}\n{body}"));
        (configured.unwrap_or(message), request.step_key())
    } else {
        (format!("NOT APPROVED: {message}\n\nThe loop ran out of rounds or tokens. This is its last attempt."), kept)
    };
    let is_own = |file: &str| files.iter().any(|own| own == file);
    let new = NewCommit { only: Some(&is_own), message: &message, key: &key, is_bookkeeping: !approved };
    match state.context.tracker()?.commit(new, None).map_err(crate::landing::without_repair)? {
        Some(commit) => Ok(Some(commit.sha)),
        // Somebody else has committed the change already.
        None => state.repo.head(),
    }
}
