//! The actions that work on the store rather than on files. A new one is a file and a line in [`ALL`].
//!
//! They run on a thread of the engine, and again if it is killed, so each must be safe to repeat.

mod backlog;
mod bundles;
mod invoke;
mod locks;
mod orbit_tool_call;
mod success_guard;
mod update_task;
mod worktree_gc;

use rondo_exec::Context;
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::activity::Action;
use rondo_spec::vocabulary::ActionInfo;
use serde_json::Value;

use crate::tools::StepHost;

pub(super) struct StoreAction {
    pub info: ActionInfo,
    /// Carries it out. The value is the activity's `config`.
    pub run: fn(&StepHost, &Context, &Value) -> Result<Ending, Failure>,
}

const ALL: &[StoreAction] = &[
    invoke::AND_WAIT,
    invoke::DETACHED,
    success_guard::ACTION,
    orbit_tool_call::ACTION,
    update_task::ACTION,
    backlog::ACTION,
    locks::RESERVE,
    locks::RELEASE,
    locks::GIVE_UP,
    bundles::ACTION,
    worktree_gc::ACTION,
];

pub(super) fn infos() -> Vec<ActionInfo> {
    ALL.iter().map(|action| action.info).collect()
}

pub(super) fn run(host: &StepHost, action: &Action, context: &Context) -> Result<Ending, Failure> {
    let found = ALL.iter().find(|known| known.info.name == action.action);
    let found =
        found.ok_or_else(|| Failure::new(Code::Setup, format!("this release has no action `{}`", action.action)))?;
    (found.run)(host, context, &action.config)
}
