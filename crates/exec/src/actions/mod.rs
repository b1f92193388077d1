//! The actions that work on files and processes. A new one is a file and a line in [`all`].

mod git;
pub(crate) mod local_shell;
mod preflight;
mod sleep;
mod wait_for_event;
mod workflow_check;

use rondo_machine::{Code, Ending, Failure};
use rondo_spec::vocabulary::ActionInfo;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::git::{
    Follower, PR_HANDOFF, PR_WAIT, PullRequestNews, TELL_OF_PULL_REQUEST, WORKTREE_SETUP, Waiting, is_taken_from,
    worktree_name,
};
pub(crate) use self::git::{local_base, refuse_failing_repair};
use crate::Context;

pub struct ActionDef {
    pub info: ActionInfo,
    pub place: Place,
    pub files: Files,
    /// Whether no other step may use its working folder meanwhile.
    pub takes_folder_alone: bool,
    /// The value is the activity's `config`.
    pub run: fn(&Context, &Value) -> Result<Ending, Failure>,
}

/// What an action does to the files of its folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Untouched,
    /// What it writes is part of the run's change.
    Writes,
    /// It checks the change. The new files that it leaves are no part of that.
    Checks,
    /// It has git move them, which adds nothing to the change.
    Moves,
    /// It commits, merges or pushes the change, which any approval must still cover. It may wait for long, so it tells
    /// the tracker itself when git is at work.
    Delivers,
    /// It adds other steps' changes to the run's, and tells the tracker itself when it writes.
    Merges,
}

/// Where an action runs.
pub enum Place {
    StepProcess,
    /// In the engine, so it must be safe to repeat. `is_instant` says that with this input it waits for nothing.
    Engine {
        is_instant: fn(&Value) -> bool,
    },
}

pub fn all() -> &'static [ActionDef] {
    &[
        local_shell::ACTION,
        sleep::ACTION,
        wait_for_event::ACTION,
        workflow_check::ACTION,
        preflight::ACTION,
        git::WORKTREE_SETUP,
        git::WORKTREE_REMOVE,
        git::COMMIT,
        git::MERGE,
        git::LAND,
        git::ADOPT,
        git::CHANGE_DIFFS,
        git::REBASE,
        git::PUSH,
        git::PR_PREPARE,
        git::PR_OPEN,
        git::PR_PROMOTE,
        git::PR_HANDOFF,
        git::PR_WAIT,
        git::PR_COMMENT,
        git::ISSUE_GET,
    ]
}

pub fn find(name: &str) -> Option<&'static ActionDef> {
    all().iter().find(|action| action.info.name == name)
}

/// Whether the action with this name takes work beyond its worktree: to the base branch, the remote or a task's review.
pub fn leaves_worktree(name: &str) -> bool {
    [git::MERGE, git::LAND, git::PUSH, git::PR_OPEN, git::PR_PROMOTE, git::PR_HANDOFF, git::PR_WAIT, git::PR_COMMENT]
        .iter()
        .any(|action| action.info.name == name)
}

/// The call with which such an action tells the host that a fork has delivered. It is no tool of an agent's.
pub const TAKE_BORROWED_TASKS: &str = "rondo.take_borrowed_tasks";

/// Makes a fork's tasks its own, now that its work has left its worktree. It may be repeated.
pub(crate) fn take_borrowed_tasks(context: &Context) -> Result<(), Failure> {
    if context.request.borrows_tasks {
        context.host.call_tool(TAKE_BORROWED_TASKS, Value::Object(serde_json::Map::new()))?;
    }
    Ok(())
}

/// The step's input as a `T`.
pub fn input<T: DeserializeOwned>(context: &Context) -> Result<T, Failure> {
    read(&context.input, "the step's input")
}

/// `value` as a `T`. The failure calls it `what`, and names the key at fault.
pub fn read<T: DeserializeOwned>(value: &Value, what: &str) -> Result<T, Failure> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = match error.path().iter().next() {
            Some(_) => format!("`{}` in {what}", error.path()),
            None => what.to_owned(),
        };
        Failure::new(Code::InvalidInput, format!("{place} is not usable: {}", error.inner()))
    })
}
