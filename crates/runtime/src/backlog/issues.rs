//! Files an issue as a task, and ships one that has been labelled.

use rondo_git::Repo;
use rondo_git::forge::Issue;
use rondo_machine::Failure;
use rondo_spec::Object;
use rondo_spec::task::{Actor, NewTask, Status, Task, TaskPatch};
use serde::Deserialize;
use serde_json::Value;

use super::following::{Until, refuse_exposed_token};
use super::ship::{Delivery, ShipOptions, Shipper, Start};
use crate::runs::Created;
use crate::tasks::{holding, rules};
use crate::{Caller, Error, Result, Runtime, Workspace, definitions, pull_requests};

impl Shipper {
    /// The task of the issue that `named` gives the number or the address of. It is filed unless the issue has one.
    pub fn file_issue(&self, named: &str) -> Result<Task> {
        let (config, repo) = (definitions::config(&self.caller, &self.workspace)?, Repo::open(&self.workspace.root)?);
        refuse_exposed_token(&config, &repo)?;
        let (forge, number) =
            repo.require_forge(&config.workflow.pull_requests).map_err(Failure::from)?.for_issue(named)?;
        let label = self.request.input.values.get("label").and_then(Value::as_str);
        let issue = forge.issue(number, label).map_err(Failure::from)?;
        if !issue.is_open {
            return Err(Error::refused(format!("issue {number} is closed")).with_hint("reopen it first"));
        }
        let by = Some(self.caller.actor().clone()).filter(Actor::is_person).unwrap_or_else(|| voucher(&issue));
        file(&self.caller.runtime, &self.workspace, &issue, &by)
    }
}

/// The keys of a routine's input that are options of `rondo ship`.
#[derive(Deserialize)]
struct RoutineInput {
    mode: Option<Delivery>,
    base_branch: Option<String>,
    crew: Option<String>,
    #[serde(default)]
    until: Until,
}

/// Creates the run that ships a labelled issue for the routine `owner`, or takes up the pull request that it has.
/// The inner error says why this labelling starts no run. After any other, it may be tried again.
pub(crate) fn ship_labelled(
    caller: &Caller,
    workspace: &Workspace,
    (issue, label): (&Issue, &str),
    (owner, input): (&str, &Object),
    once: &str,
) -> Result<Result<Created, String>> {
    let runtime = &caller.runtime;
    let RoutineInput { mode, base_branch, crew, until } = RoutineInput::deserialize(Value::Object(input.clone()))
        .map_err(|why| Error::invalid(format!("the routine's `input` is not usable: {why}")))?;
    let earlier = runtime.store.tasks(&workspace.id, &[])?.into_iter().find(|task| is_task_of(task, issue));
    if let Some(Err(busy)) = earlier.as_ref().map(|task| holding::check_free(runtime, &workspace.id, task)) {
        return Ok(Err(busy.message));
    }
    let continues = match earlier.filter(|_| mode != Some(Delivery::Local)) {
        Some(task) => pull_requests::open_of_task(runtime, workspace, &task.id, true)?.is_some(),
        None => false,
    };
    let label = Some(label.to_owned());
    let options = ShipOptions { mode, base: base_branch, crew, until, continues, label, ..ShipOptions::default() };
    let mut shipper = Shipper::new(caller, workspace, options)?;
    for (key, value) in input {
        shipper.request.input.values.entry(key).or_insert_with(|| value.clone());
    }
    (shipper.owner, shipper.request.once) = (owner.into(), Some(once.into()));
    let task = file(runtime, workspace, issue, &voucher(issue))?;
    if !continues && let Err(unfit) = holding::check_shippable(runtime, &workspace.id, &task) {
        return Ok(Err(unfit.message));
    }
    match shipper.try_start(&task.id)? {
        Start::Created(created) => Ok(Ok(*created)),
        Start::Held(hold) => Err(Error::refused(hold.reason)),
    }
}

/// The person who has released the issue's words for work, by writing or labelling it.
fn voucher(issue: &Issue) -> Actor {
    Actor::Person(format!("github:{}", issue.vouched_by))
}

fn is_task_of(task: &Task, issue: &Issue) -> bool {
    task.issue.as_ref() == Some(&issue.url) && !task.status.is_terminal() && task.status != Status::Rejected
}

/// Adds the issue's task. One that it has already keeps its words, and gets the issue's as a comment if they are new.
fn file(runtime: &Runtime, workspace: &Workspace, issue: &Issue, by: &Actor) -> Result<Task> {
    let now = runtime.timestamp();
    let remarks = issue.comments.iter().map(|remark| format!("\n\n{} commented:\n\n{}", remark.author, remark.text));
    let description = format!("{}{}", issue.body.trim(), String::from_iter(remarks)).trim().to_owned();
    let title =
        if issue.title.trim().is_empty() { format!("Issue {}", issue.number) } else { issue.title.trim().into() };
    runtime.store.write_tasks(&workspace.id, |table| {
        let Some(task) = table.list(&[])?.into_iter().find(|task| is_task_of(task, issue)) else {
            let mut task = rules::add(table, NewTask { title, description, ..NewTask::default() }, None, by, now)?;
            task.issue = Some(issue.url.clone());
            table.update(&task)?;
            return Ok(task);
        };
        let comment = format!("The issue now reads:\n\n{title}\n\n{description}");
        if (&task.title, &task.description) == (&title, &description)
            || task.comments.iter().any(|it| it.text == comment)
        {
            return Ok(task);
        }
        rules::patch(table, &task, TaskPatch { comment: Some(comment), ..TaskPatch::default() }, by, now)
    })
}
