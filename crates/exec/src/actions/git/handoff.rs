//! `pr_failure_handoff`: a failure activity that puts the work of a failed run into a draft pull request.

use rondo_git::forge::{ForgeError, NewPullRequest};
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::text::fit;
use serde::Deserialize;
use serde_json::{Value, json};

use super::forge::{forge_of, receipt, tell_of};
use super::pull_request::{BODY_LIMIT, TITLE_LIMIT, describe};
use super::{Base, commit, tasks, wanted, working_tree};
use crate::landing::as_git;
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    failed_step_id: String,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let input: Input = actions::input(context)?;
    let skipped = |decision: &str| context.done(&json!({"phase": "failure_handoff", "decision": decision}));
    if context.request.worktree.is_none() || !context.request.may_commit {
        return skipped("skipped_no_work");
    }
    if was_refused(context)? {
        return skipped("skipped_refused");
    }
    let (tracker, repo) = (context.tracker()?, working_tree(context)?);
    let branch = as_git(context, || repo.settled_branch(&repo.lock()?))?;
    let base = Base::name(context, &repo)?;
    let forge = forge_of(context, &repo)?;
    let existing = forge.pull_request_from(&branch, &base)?;
    // One that is offered for review gets nothing that has not been checked.
    if existing.as_ref().is_some_and(|pull| !pull.is_draft) {
        return skipped("skipped_already_open");
    }
    if !tracker.preview()?.uncommitted.is_empty() {
        as_git(context, || commit::commit(context, None, None))?;
    }
    let head = repo.first_commit_made()?;
    let start = repo.fork(&branch)?.unwrap_or_else(|| head.clone());
    let files = repo.changed_files(&start, &head)?;
    if files.is_empty() {
        return skipped("skipped_no_work");
    }
    tracker.require_clean_history()?;
    repo.refuse_recorded_start(&head, None)?;
    let remote = repo.require_remote()?;
    // A rebase since the last push has replaced only this branch's own commits.
    let mut lease = repo.remote_tip(&remote, &branch)?;
    if let Some(pushed) = &lease
        && !repo.has_been_at(&branch, pushed)?
    {
        lease = None;
    }
    as_git(context, || repo.push_at(&remote, &branch, &head, lease.as_deref()))?;

    let pull = match existing {
        Some(pull) => pull,
        None => {
            let tasks = tasks::of(context, &repo)?;
            let title = tasks::subject(&tasks).map_or_else(|| repo.subject(&branch), Ok)?;
            let about = fit(&describe(&tasks, &context.request.run_id), BODY_LIMIT / 2);
            let (title, body) = (fit(&title, TITLE_LIMIT), format!("{about}\n\n{}", receipt::PLACEHOLDER));
            forge.open_pull_request(NewPullRequest {
                head: &branch,
                base: &base,
                title: &title,
                body: &body,
                is_draft: true,
            })?
        }
    };
    tell_of(context, &repo, &forge, &pull)?;
    forge.comment_once(pull.number, &[(format!("handoff-{head}"), explain(&context.request.run_id, &head, &input))])?;
    context.done(&json!({
        "phase": "failure_handoff",
        "decision": "handed_off",
        "branch": branch,
        "head_sha": head,
        "original_base_sha": start,
        "committed_files": files,
        "pr_number": pull.number.to_string(),
        "pr_url": pull.url,
    }))
}

/// Whether a person or a policy has turned the work down, so that it must not be published.
fn was_refused(context: &Context) -> Result<bool, Failure> {
    match wanted::require(context) {
        Err(ForgeError::Failed(failure)) if failure.code == Code::Rejected => return Ok(true),
        other => other?,
    }
    Ok(context.request.failure_codes.iter().any(|code| matches!(code, Code::Rejected | Code::Policy)))
}

/// The run's own error stays out of it, since it may hold paths and what programs have printed.
fn explain(run: &str, head: &str, Input { failed_step_id }: &Input) -> String {
    format!(
        "Rondo run `{run}` failed in `{failed_step_id}`, so the work at {head:.10} is unfinished and unchecked.\n\n\
         `rondo show {run}` says why, and `rondo resume {run}` goes on with it. Mark this pull request as ready once that \
         has completed."
    )
}
