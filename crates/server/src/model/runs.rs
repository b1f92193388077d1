//! What the runs of pipelines and of activities share: the request for one, finding one, and setting one going.

use std::time::{Duration, Instant};

use rondo_machine::StepKind;
use rondo_runtime::engine::Handle;
use rondo_runtime::runs::{self, Input, NewRun};
use rondo_runtime::{Caller, Error, ErrorCode, ErrorKind, Result, Run, Workspace};
use rondo_spec::Object;
use rondo_spec::job::Budget;
use rondo_spec::loops::Scope;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::request::HarnessChoice;

/// How long a reply waits for something that takes a run only a moment.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// An object, or text that stands for `{"prompt": TEXT}`.
    pub input: Value,
    pub commit_mode: Option<CommitMode>,
    /// The ids of the tasks that it works on.
    pub tasks: Vec<String>,
    pub crew: Option<String>,
    /// This and `model_id` win over the pipeline's own.
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
    pub budget: Budget,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommitMode {
    Allow,
    Forbid,
}

impl RunRequest {
    /// The request as the runtime takes it. `source` names what is to run.
    pub(super) fn into_new_run(self, source: String) -> Result<NewRun> {
        let mut values = match self.input {
            Value::Null => Object::new(),
            Value::Object(values) => values,
            Value::String(prompt) => Object::from_iter([("prompt".into(), prompt.into())]),
            _ => return Err(Error::field("input", "it must be an object or text")),
        };
        if self.commit_mode == Some(CommitMode::Forbid) {
            values.insert("commit_mode".into(), "forbid".into());
        }
        Ok(NewRun {
            source,
            input: Input { values, text: Vec::new() },
            tasks: self.tasks,
            crew: self.crew,
            scope: Scope { harness: self.harness.map(|choice| choice.0), model_id: self.model_id },
            budget: self.budget,
            ..NewRun::default()
        })
    }
}

impl CommitMode {
    pub(super) fn of(run: &Run) -> Self {
        if run.setup.forbid_commits { Self::Forbid } else { Self::Allow }
    }
}

/// Gives `code` to an error that says that a run cannot be had as things stand.
pub(super) fn unavailable(code: ErrorCode) -> impl Fn(Error) -> Error {
    move |error| {
        if matches!(error.kind, ErrorKind::Refused | ErrorKind::Definition(_)) { error.coded(code) } else { error }
    }
}

/// The run with this id, if it is in `workspace`.
pub(super) fn run_within(caller: &Caller, workspace: &Workspace, id: &str) -> Result<Option<Run>> {
    match runs::get(caller, id) {
        Ok(run) if run.workspace == workspace.id => Ok(Some(run)),
        Ok(_) | Err(Error { kind: ErrorKind::NotFound(_), .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Detaches the run, and waits a moment until it `is_far_enough` or has come to rest.
pub(super) fn detach_and_wait(
    caller: &Caller,
    handle: Handle,
    is_far_enough: impl Fn(&Run) -> Result<bool>,
) -> Result<Run> {
    let began = Instant::now();
    let mut run = if handle.run.status.needs_engine() { handle.detach()? } else { handle.run };
    while run.status.needs_engine() && began.elapsed() < LONGEST_WAIT && !is_far_enough(&run)? {
        std::thread::sleep(POLL);
        run = runs::get(caller, &run.id)?;
    }
    Ok(run)
}

/// Whether the run is sure to begin by asking a person.
pub(super) fn asks_first(caller: &Caller, run: &Run) -> Result<bool> {
    let job = runs::frozen_job(caller, run)?;
    let first = job.job.steps.iter().find(|step| step.depends_on.is_empty());
    Ok(first.is_some_and(|step| step.when.is_none() && StepKind::of_step(&job, step).is_human()))
}
