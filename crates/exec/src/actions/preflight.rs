//! `preflight`: finds out what would keep the work from being checked or delivered, before an agent is paid for it.

use rondo_git::forge::ForgeResult;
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
    until: Option<Value>,
}

fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    super::git::past_rate_limits(context, try_all(context))
}

fn try_all(context: &Context) -> ForgeResult<Ending> {
    let Input { mode, until } = super::input(context)?;
    let tracker = context.tracker()?;
    if context.request.may_commit {
        tracker.repo().require_commits()?;
        if mode.as_deref() == Some("pr") {
            super::git::base_remote(context, tracker.repo())?;
            let forge = tracker.repo().require_forge(&context.request.workflow.pull_requests)?;
            if until.is_some_and(|until| until == "green" || until == "merged") {
                forge.require_checks(&super::git::base_name(context, tracker.repo())?)?;
            }
            context.activity(&forge.destination()?);
        }
        super::git::wanted::require(context)?;
    }
    let BaseCheck { report, made } = base_check::run(context, tracker)?;
    Ok(context.done(&json!({"passed": report.is_none(), "report": report.unwrap_or_default(), "check_files": made}))?)
}
