//! `preflight`: finds out what would keep the work from being checked or delivered, before an agent is paid for it.

use rondo_machine::{Ending, Failure};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ActionDef, Files, Place};
use crate::Context;
use crate::base_check::{self, BaseCheck};

pub const ACTION: ActionDef = ActionDef {
    info: ActionInfo::plain("preflight"),
    place: Place::StepProcess,
    files: Files::Untouched,
    takes_folder_alone: true,
    run,
};

#[derive(Deserialize)]
struct Input {
    mode: Option<String>,
}

fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { mode } = super::input(context)?;
    let tracker = context.tracker()?;
    if context.request.may_commit {
        tracker.repo().require_commits()?;
        if mode.as_deref() == Some("pr") {
            super::git::base_remote(context, tracker.repo())?;
            context.activity(&tracker.repo().require_forge(&context.request.workflow.pull_requests)?.destination()?);
        }
    }
    let BaseCheck { report, made } = base_check::run(context, tracker)?;
    context.done(&json!({"passed": report.is_none(), "report": report.unwrap_or_default(), "check_files": made}))
}
