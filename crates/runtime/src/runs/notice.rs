//! What the webhook and the notify command are told of a run that waits, fails or completes.

use jiff::Timestamp;
use rondo_machine::{StepRecord, StepStatus, Wait};
use rondo_spec::text::{in_one_line, shortened};
use rondo_store::{RunChange, StepFilter};
use serde::Serialize;

use super::{RunSummary, words};
use crate::access::Role;
use crate::engine::notifier::is_news;
use crate::pull_requests::{PullRequestState, PullRequestView};
use crate::{Caller, Result, Run, RunStatus, Runtime, pull_requests, timestamp};

/// How many characters of a title, a question or an error go into the line.
const QUOTE_LIMIT: usize = 160;

/// Its JSON is a public contract.
#[derive(Debug, Clone, Serialize)]
pub struct Notice {
    /// The same when it is told again.
    pub id: String,
    pub event: String,
    /// All of it in one line, which holds no markup.
    pub text: String,
    /// The run's page in the dashboard, if a server tells.
    pub link: Option<String>,
    /// Whether the run cannot go on until somebody decides, or has completed and left a pull request for them to merge.
    pub needs_person: bool,
    pub at: Timestamp,
    pub run_id: String,
    pub status: RunStatus,
    pub pipeline_id: String,
    pub run: RunSummary,
}

impl Notice {
    /// The notice for a change, if it is news to `reader`. Records in the store that `reader` has it, so that a wait
    /// which only goes on is told once. `dashboard` is the address of the server's pages.
    pub fn take(caller: &Caller, reader: &str, change: &RunChange, dashboard: Option<&str>) -> Result<Option<Self>> {
        let RunChange { number, status, at, run } = change;
        caller.check(Role::Viewer, &run.workspace)?;
        if !is_news(*status) {
            return Ok(None);
        }
        let runtime = &caller.runtime;
        // A run whose record is damaged is still told of, and holds up no other.
        let wait = if *status == RunStatus::Waiting { main_wait(runtime, run).unwrap_or_default() } else { None };
        let subject = subject(runtime, run).unwrap_or_else(|_| format!("Run {}", run.id));
        let is_open = |pull: &PullRequestView| matches!(pull.state, PullRequestState::Open | PullRequestState::Draft);
        let open = pull_requests::of_run(caller, run).unwrap_or_default().into_iter().rfind(is_open);
        let news = match (status, &wait) {
            (RunStatus::Waiting, Some((step, wait @ Wait::Event { about: Some(_), .. }))) => {
                let address = open.as_ref().map(|pull| format!(": {}", pull.url)).unwrap_or_default();
                format!("waits in `{}` for {}{address}", step.path, awaited(wait))
            }
            (RunStatus::Waiting, Some((step, wait))) => format!("waits in `{}` for {}", step.path, awaited(wait)),
            (RunStatus::Waiting, None) => "waited, and has gone on since".to_owned(),
            (RunStatus::Failed, _) => failure(run),
            _ => completion(runtime, run),
        };
        let link = dashboard.map(|address| format!("{}/runs/{}", address.trim_end_matches('/'), run.id));
        let line = plain_line(&format!("{subject} {news}"));
        let needs_person = match &wait {
            Some((_, wait)) => needs_person(runtime, run, wait),
            None => *status == RunStatus::Completed && open.is_some(),
        };
        let key = format!("told {reader} {}", run.id);
        let told: Option<(i64, String)> = runtime.store.forge_note(&key)?;
        match &wait {
            // It wakes to look at something outside, and then waits again.
            Some((_, Wait::Event { about: Some(_), .. })) => {
                let gist = format!("{needs_person} {line}");
                // The same change is told again after a crash.
                if told.is_some_and(|(earlier, told)| earlier < *number && told == gist) {
                    return Ok(None);
                }
                runtime.store.set_forge_note(&key, &(number, gist))?;
            }
            // It is looking again already.
            None if *status == RunStatus::Waiting && told.is_some() => return Ok(None),
            _ if told.is_some() => runtime.store.remove_forge_note(&key)?,
            _ => {}
        }
        Ok(Some(Self {
            id: format!("{}-{number}", run.id),
            event: format!("run.{}", status.name()),
            text: link.as_ref().map_or_else(|| line.clone(), |link| format!("{line} {link}")),
            link,
            needs_person,
            at: timestamp(*at),
            run_id: run.id.clone(),
            status: *status,
            pipeline_id: run.job_id.clone(),
            run: run.into(),
        }))
    }
}

/// `Run k3j2 of ship (Fix the pager) in widgets`.
fn subject(runtime: &Runtime, run: &Run) -> Result<String> {
    let workspace = runtime.workspace_of(run)?;
    let title = match run.setup.tasks.first() {
        Some(id) => format!(" ({})", quoted(&crate::tasks::stored(runtime, &workspace, id)?.title)),
        None => String::new(),
    };
    let folder = workspace.root.file_name().unwrap_or_default().to_string_lossy();
    Ok(format!("Run {} of {}{title} in {folder}", run.id, run.job))
}

/// The first wait that needs a person, or else the first of all.
fn main_wait(runtime: &Runtime, run: &Run) -> Result<Option<(StepRecord, Wait)>> {
    let waiting = runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?;
    let waits = waiting.into_iter().filter_map(|step| step.wait.clone().map(|wait| (step, wait)));
    Ok(waits.min_by_key(|(_, wait)| !wait.needs_person()))
}

/// A pull request's reviewer counts too, although it is not to Rondo that they answer.
fn needs_person(runtime: &Runtime, run: &Run, wait: &Wait) -> bool {
    match wait {
        Wait::Event { key, about: Some(_), .. } => pull_requests::awaits_person(runtime, run, key).unwrap_or(false),
        other => other.needs_person(),
    }
}

fn awaited(wait: &Wait) -> String {
    match wait {
        Wait::Person { asked: Some(asked), .. } => format!("an answer: {}", quoted(&asked.question)),
        Wait::Person { hosts, .. } if !hosts.is_empty() => "a person to allow a host".into(),
        Wait::Person { .. } => "a person's decision".into(),
        Wait::Attached { by } => format!("{by} to leave its conversation"),
        Wait::Budget(reason) => format!("more budget: {reason}"),
        Wait::Quota { until, .. } => format!("quota, until {}", words::time(timestamp(*until))),
        Wait::Retry { until } | Wait::Time { until } => format!("the time {}", words::time(timestamp(*until))),
        Wait::Worker(needs) => needs.clone(),
        Wait::Event { about: Some(about), .. } => quoted(about),
        Wait::Event { key, .. } => format!("the event `{}`", quoted(key)),
        Wait::Child { run, .. } => format!("run {run}"),
    }
}

fn failure(run: &Run) -> String {
    match RunSummary::from(run).error {
        Some(error) if error.step.is_root() => format!("failed: {}", quoted(&error.message)),
        Some(error) => format!("failed in `{}`: {}", error.step, quoted(&error.message)),
        None => "failed, and has been resumed since".into(),
    }
}

fn completion(runtime: &Runtime, run: &Run) -> String {
    let output: serde_json::Value =
        runtime.load(run.result.as_ref().and_then(|result| result.output())).unwrap_or_default();
    match output["pr_url"].as_str() {
        Some(url) => format!("completed: {}", quoted(url)),
        None => "completed".into(),
    }
}

fn quoted(text: &str) -> String {
    shortened(text, QUOTE_LIMIT)
}

/// `text` in one line. Slack and desktop notifications read what stands in angle brackets as mentions, links and markup,
/// so those are replaced by marks that look alike.
fn plain_line(text: &str) -> String {
    in_one_line(text).replace('<', "‹").replace('>', "›")
}
