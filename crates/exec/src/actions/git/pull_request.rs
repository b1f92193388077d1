//! `pr_open` opens a pull request, and `pr_promote` hands its tasks over for review.

use rondo_git::Repo;
use rondo_git::forge::GitHub;
use rondo_machine::{CheckPlace, Code, DeliveryEvidence, DeliveryWay, Ending, Evidence, Failure};
use rondo_spec::task::{Status, Task};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Base, given, tasks, working_tree};
use crate::landing::clean::{Checked, CleanFolder, DEFAULT_TIMEOUT};
use crate::markdown::fenced;
use crate::{Context, actions};

/// GitHub refuses longer ones, in characters.
const TITLE_LIMIT: usize = 256;
const BODY_LIMIT: usize = 65_536;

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
    let input: Input = actions::input(context)?;
    let repo = working_tree(context)?;
    let remote = repo.require_remote()?;
    let base = Base::name(context, &repo)?;
    let head = input.head.map_or_else(|| repo.settled_branch(&repo.lock()?), Ok)?;
    repo.check_branch_name(&head)?;
    let github = GitHub::of(&repo);
    let existing = github.pull_request(&head, &base)?;
    let reused = existing.is_some();
    let delivery = delivery(context, &repo, &remote, &head, &base)?;
    let (number, url) = match existing {
        Some(found) => (found.number, found.url),
        None => {
            let landing = input.landing_branch.filter(|landing| *landing != base);
            if let Some(landing) = landing.filter(|_| input.base_obsolescence == Obsolescence::Enforce) {
                refuse_landed_base(&repo, &remote, &base, &landing)?;
            }
            let tasks = tasks::of(context, &repo)?;
            let title = input.title.or_else(|| tasks::subject(&tasks)).map_or_else(|| repo.subject(&head), Ok)?;
            let mut receipt = String::new();
            if let Some(delivery) = delivery.clone().filter(|_| input.receipt.unwrap_or(input.body.is_none())) {
                let text = context.host.receipt([context.evidence(), vec![delivery]].concat())?;
                receipt = format!("\n\n{}", fenced(&fit(&text, BODY_LIMIT / 4)));
            }
            let body = input.body.unwrap_or_else(|| describe(&tasks, &context.request.run_id));
            let body = fit(&body, BODY_LIMIT - receipt.chars().count()) + &receipt;
            github.open_pull_request(&head, &base, &fit(&title, TITLE_LIMIT), &body)?
        }
    };
    delivery.into_iter().for_each(|delivery| context.record(delivery));
    context.done(&json!({
        "phase": "pr_open",
        "decision": if reused { "reused" } else { "performed" },
        "pr_created": !reused,
        "pr_reused": reused,
        "pr_number": number.to_string(),
        "pr_url": url,
    }))
}

/// The commit that a pull request from `head` holds, which is the remote's. `None` if that is unknown here.
/// It also records the check that this commit has passed.
fn delivery(context: &Context, repo: &Repo, remote: &str, head: &str, base: &str) -> Result<Option<Evidence>, Failure> {
    let Some(tip) = repo.remote_tip(remote, head)? else { return Ok(None) };
    let Some(commit) = repo.resolve(&tip)? else { return Ok(None) };
    // `land` has checked it in this same launch, whose output comes too late for the pull request's body.
    let checked = CleanFolder::of(context, DEFAULT_TIMEOUT)?.and_then(|folder| folder.remembered(&commit));
    if let Some(checked) = checked.filter(Checked::passed) {
        context.record(checked.evidence(CheckPlace::CleanFolder));
    }
    Ok(Some(Evidence::Delivery(DeliveryEvidence {
        worktree: context.tracker()?.name().into(),
        way: DeliveryWay::PullRequest,
        branch: Some(base.into()),
        tree: repo.tree_of(&commit)?,
        commit,
        own_commit: None,
        left_out: context.tracker()?.left_out()?,
    })))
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

fn describe(tasks: &[Task], run_id: &str) -> String {
    let mut parts = Vec::new();
    for task in tasks {
        parts.push(format!("## {}", tasks::subject_of(task)));
        parts.push(task.description.clone());
        parts.push(task.acceptance_criteria.iter().map(|criterion| format!("- {criterion}\n")).collect());
        parts.push(task.execution_summary.clone());
    }
    parts.push(format!("Rondo run `{run_id}`"));
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn fit(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit { text.to_owned() } else { text.chars().take(limit - 1).chain(['…']).collect() }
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
