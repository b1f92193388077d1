//! `land`: commits the change, takes it through the queue or to a pull request, and hands its tasks over for review.

use rondo_git::forge::ForgeResult;
use rondo_machine::{CheckPlace, Code, Ending, Failure};
use rondo_spec::task::Status;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commit::{self, Decision};
use super::{delivery, forge, given, pull_request, tasks, wanted, working_tree};
use crate::landing::clean::CleanFolder;
use crate::landing::{self, Delivered, Judgement, as_git_after_look};
use crate::{Context, actions, step_checks};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    mode: Mode,
    #[serde(deserialize_with = "given")]
    summary: Option<String>,
    #[serde(deserialize_with = "given")]
    no_change_reason: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    #[serde(alias = "")]
    Local,
    Pr,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    step_checks::require_of_own_files(context, delivery::check_timeout(context)?)?;
    let ending = match forge::update::run_if_named(context).transpose() {
        Some(ending) => ending,
        None => forge::past_rate_limits(context, deliver(context)),
    };
    // A repair may follow, and then nothing else in the logs would say why.
    if let Err(Failure { code: Code::SentBack | Code::Overtaken, message, .. }) = &ending {
        context.activity(message);
    }
    ending
}

/// Sends back a repair that fails the check, so that nobody is asked to approve it. Whatever else may be wrong, such as
/// the base, is for the delivery to find.
pub fn refuse_failing_repair(context: &Context) -> Result<(), Failure> {
    if context.request.launch.attempt == 1 {
        return Ok(());
    }
    let Some(folder) = CleanFolder::of(context, delivery::check_timeout(context)?)? else { return Ok(()) };
    let tracker = context.tracker()?;
    let now = tracker.checkpoint()?.checkpoint;
    match landing::judge(&folder, &now.reference(tracker.name()).commit, Some(&now.fork))? {
        Judgement::Failed(checked) if checked.lacking.is_empty() => {
            context.record(checked.evidence(CheckPlace::CleanFolder));
            let failure = landing::failed_check(tracker.repo(), &checked, &landing::left_out(&now.all_left_out()));
            Err(Failure { code: Code::SentBack, ..failure })
        }
        _ => Ok(()),
    }
}

fn deliver(context: &Context) -> ForgeResult<Ending> {
    let Input { mode, summary, no_change_reason } = actions::input(context)?;
    wanted::require(context)?;
    let claim_tasks = || {
        actions::take_borrowed_tasks(context)?;
        summary.as_ref().map_or(Ok(()), |summary| record_summary(context, summary))
    };
    // A fork leaves its tasks as they are until its change has gone out.
    let claim_borrowed_tasks = || if context.request.borrows_tasks { claim_tasks() } else { Ok(()) };
    if !context.request.borrows_tasks {
        claim_tasks()?;
    }
    let mut delivery = delivery::begin(context, delivery::Way { is_remote: mode == Mode::Pr, takes_repairs: true })?;
    if mode == Mode::Local {
        delivery.join_queue()?;
    }
    let (branch, committed) = as_git_after_look(context, |seen| {
        let branch = delivery.branch()?;
        // Before the commit, whose hooks would only stumble over them.
        delivery.refuse_markers(seen)?;
        Ok((branch, commit::commit(context, commit::title_from(&context.input["prompt"]).as_deref(), seen)?))
    })?;
    let mut output =
        json!({"merged": false, "head": branch, "base": delivery.base(), "pr_url": null, "pr_number": null});
    if committed.is_skipped() {
        output["decision"] = committed.decision.to_string().into();
        let outcome = match committed.decision {
            Decision::SkippedCommitForbidden => "The run may not commit, so its change stays in its worktree.".into(),
            _ => format!("No change was needed. {}", no_change_reason.unwrap_or_default()),
        };
        claim_borrowed_tasks()?;
        hand_over(context, outcome.trim_end())?;
        return Ok(context.done(&with_delivered(output, None))?);
    }
    output["committed_tree"] = working_tree(context)?.head_tree()?.into();
    let (delivered, mut outcome) = match mode {
        Mode::Local => {
            let delivered = delivery.merge()?.1;
            claim_borrowed_tasks()?;
            (output["decision"], output["merged"]) = ("merged".into(), true.into());
            let outcome =
                format!("Merged into {} as {}", output["base"].as_str().unwrap_or_default(), delivered.head_sha);
            (delivered, outcome)
        }
        Mode::Pr => {
            let delivered = delivery.push()?;
            claim_borrowed_tasks()?;
            let opened = pull_request::find_or_open(context)?;
            output["decision"] = "opened".into();
            (output["pr_url"], output["pr_number"]) = (opened["pr_url"].clone(), opened["pr_number"].clone());
            (delivered, format!("Pull request: {}", opened["pr_url"].as_str().unwrap_or_default()))
        }
    };
    if delivered.check.as_ref().is_some_and(|check| check.flaky) {
        outcome += ". The check is flaky: it failed, and then passed.";
    }
    hand_over(context, &outcome)?;
    Ok(context.done(&with_delivered(output, Some(&delivered)))?)
}

/// Says on each task what was done. A pull request's body quotes that.
fn record_summary(context: &Context, summary: &str) -> Result<(), Failure> {
    for task in tasks::of(context, &working_tree(context)?)? {
        if task.execution_summary != summary {
            tasks::update(context, json!({"id": task.id, "execution_summary": summary}))?;
        }
    }
    Ok(())
}

/// Tells each task the `outcome`, once also after a crash, and moves those that are in progress to `review`.
fn hand_over(context: &Context, outcome: &str) -> Result<(), Failure> {
    for task in tasks::of(context, &working_tree(context)?)? {
        if task.status == Status::InProgress {
            tasks::update(context, json!({"id": task.id, "status": "review", "comment": outcome}))?;
        } else if task.comments.iter().all(|comment| comment.text != outcome) {
            tasks::update(context, json!({"id": task.id, "comment": outcome}))?;
        }
    }
    Ok(())
}

/// `output` with what was delivered, or with nulls in its place.
pub fn with_delivered(mut output: Value, delivered: Option<&Delivered>) -> Value {
    let delivered = json!(delivered);
    for key in ["head_sha", "head_tree", "delivered", "check"] {
        output[key] = delivered[key].clone();
    }
    output
}
