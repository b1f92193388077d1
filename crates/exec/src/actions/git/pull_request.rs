//! `pr_open` opens a pull request, and `pr_promote` hands its tasks over for review.

use rondo_git::Repo;
use rondo_git::forge::{Forge, ForgeResult, NewPullRequest, closing_line, quiet};
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::task::{Status, Task};
use rondo_spec::text::fit;
use serde::Deserialize;
use serde_json::{Value, json};

use super::forge::{base_remote, forge_of, past_rate_limits, receipt, tell_of};
use super::{Base, given, tasks, wanted, working_tree};
use crate::{Context, actions};

/// GitHub refuses longer ones, in characters.
pub const TITLE_LIMIT: usize = 256;
pub const BODY_LIMIT: usize = 65_536;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    head: Option<String>,
    #[serde(deserialize_with = "given")]
    title: Option<String>,
    #[serde(deserialize_with = "given")]
    body: Option<String>,
    #[serde(deserialize_with = "given")]
    landing_branch: Option<String>,
    base_obsolescence: Obsolescence,
    /// Unset: only in a body that Rondo writes.
    receipt: Option<bool>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Obsolescence {
    #[default]
    Enforce,
    Ignore,
}

pub fn open(context: &Context, _: &Value) -> Result<Ending, Failure> {
    past_rate_limits(context, find_or_open(context).and_then(|output| Ok(context.done(&output)?)))
}

/// Gives the output of `pr_open`.
pub fn find_or_open(context: &Context) -> ForgeResult<Value> {
    let input: Input = actions::input(context)?;
    let wants_receipt = input.receipt.unwrap_or(input.body.is_none());
    let repo = working_tree(context)?;
    let remote = base_remote(context, &repo)?;
    let base = Base::name(context, &repo)?;
    let head = input.head.map_or_else(|| repo.settled_branch(&repo.lock()?), Ok)?;
    repo.check_branch_name(&head)?;
    let forge = forge_of(context, &repo)?;
    let existing = forge.pull_request_from(&head, &base)?;
    let reused = existing.is_some();
    let delivery = receipt::delivery(context, &repo, &head, &base)?;
    let pull = match existing {
        Some(found) => {
            if found.is_draft {
                take_over_handoff(context, &forge, found.number, wants_receipt)?;
            }
            if let Some(delivery) = &delivery {
                receipt::renew(context, &forge, found.number, delivery)?;
            }
            found
        }
        None => {
            wanted::require(context)?;
            let landing = input.landing_branch.filter(|landing| *landing != base);
            if let Some(landing) = landing.filter(|_| input.base_obsolescence == Obsolescence::Enforce) {
                refuse_landed_base(&repo, &remote, &base, &landing)?;
            }
            let tasks = tasks::of(context, &repo)?;
            let title = input.title.or_else(|| tasks::subject(&tasks)).map_or_else(|| repo.subject(&head), Ok)?;
            let mut receipt = String::new();
            if let Some(delivery) = delivery.as_ref().filter(|_| wants_receipt) {
                receipt = format!("\n\n{}", receipt::text(context, delivery)?);
            }
            let body = input.body.unwrap_or_else(|| describe(&tasks, &context.request.run_id));
            let body = fit(&body, BODY_LIMIT - receipt.chars().count()) + &receipt;
            let title = fit(&title, TITLE_LIMIT);
            forge.open_pull_request(NewPullRequest {
                head: &head,
                base: &base,
                title: &title,
                body: &body,
                is_draft: false,
            })?
        }
    };
    tell_of(context, &repo, &forge, &pull)?;
    let (number, url) = (pull.number, pull.url);
    delivery.into_iter().for_each(|delivery| context.record(delivery));
    Ok(json!({
        "phase": "pr_open",
        "decision": if reused { "reused" } else { "performed" },
        "pr_created": !reused,
        "pr_reused": reused,
        "pr_number": number.to_string(),
        "pr_url": url,
        "base": base,
        "head": head,
    }))
}

/// If the draft is what a failed run handed off, says that its work is now finished.
fn take_over_handoff(context: &Context, forge: &Forge, number: u64, wants_receipt: bool) -> ForgeResult<()> {
    if !forge.body(number)?.contains(receipt::PLACEHOLDER) {
        return Ok(());
    }
    let run = &context.request.run_id;
    let text = format!("Rondo run `{run}` has since finished this work. It stays a draft until you mark it as ready.");
    forge.comment_once(number, &[(format!("finished-{run}"), text)])?;
    if !wants_receipt {
        forge.edit_body(number, |body| Some(body.replace(receipt::PLACEHOLDER, "")))?;
    }
    Ok(())
}

/// Work merged into a base that has itself been merged would never reach the landing branch.
fn refuse_landed_base(repo: &Repo, remote: &str, base: &str, landing: &str) -> Result<(), Failure> {
    repo.check_branch_name(landing)?;
    if let (Some(base_sha), Some(landing_sha)) = (repo.fetch(remote, base)?, repo.fetch(remote, landing)?)
        && base_sha != landing_sha
        && repo.holds(&landing_sha, &base_sha)?
    {
        return Err(Failure::new(Code::InvalidInput, format!("the base `{base}` is already merged into `{landing}`"))
            .with_hint(format!("use `{landing}` as the base, or set `base_obsolescence: ignore`")));
    }
    Ok(())
}

pub fn describe(tasks: &[Task], run_id: &str) -> String {
    let mut parts = Vec::new();
    for task in tasks {
        parts.push(format!("## {}", tasks::subject_of(task)));
        // An issue is linked and not quoted, since its words could mention people or close other issues in Rondo's name.
        parts.push(task.issue.as_deref().and_then(closing_line).unwrap_or_else(|| task.description.clone()));
        parts.push(task.acceptance_criteria.iter().map(|criterion| format!("- {criterion}\n")).collect());
        parts.push(quiet(&task.execution_summary));
    }
    parts.push(format!("Rondo run `{run_id}`"));
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Promotion {
    #[serde(deserialize_with = "given")]
    pr_url: Option<String>,
    pr_number: Value,
    no_diff_expected: bool,
}

pub fn promote(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let input: Promotion = actions::input(context)?;
    let comment = match (input.pr_url, input.pr_number) {
        (Some(url), _) => format!("Pull request: {url}"),
        (None, Value::Number(number)) => format!("Pull request #{number}"),
        (None, Value::String(number)) if !number.is_empty() => format!("Pull request #{number}"),
        _ if input.no_diff_expected => "No change was needed, so there is no pull request.".to_owned(),
        _ => {
            return Err(Failure::new(Code::InvalidInput, "there is no pull request to review")
                .with_hint("give the step the `pr_url` that `pr_open` gave, or set `no_diff_expected`"));
        }
    };
    actions::take_borrowed_tasks(context)?;
    let tasks = tasks::of(context, &working_tree(context)?)?;
    let (reused, due): (Vec<_>, Vec<_>) =
        tasks.iter().partition(|task| matches!(task.status, Status::Review | Status::Done));
    for task in &due {
        tasks::update(context, json!({"id": task.id, "status": "review", "comment": comment}))?;
    }
    context.done(&json!({
        "phase": "promote",
        "decision": if due.is_empty() { "reused" } else { "performed" },
        "performed_task_ids": tasks::ids(due),
        "reused_task_ids": tasks::ids(reused),
    }))
}
