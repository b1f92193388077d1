//! What a person is shown before they fork a run, and forking it as they saw it.

use rondo_machine::StepPath;
use rondo_spec::frozen::FrozenJob;

use super::{NewFork, agents, fork_if};
use crate::access::Role;
use crate::runs::control::{config_of, todays_job};
use crate::runs::going_on::describe;
use crate::runs::{Created, Resumable};
use crate::{Caller, Result, Run, require_version};

#[derive(Debug, Clone)]
pub struct Forkable {
    /// For [`fork_as_seen`]. It changes with the run's own definitions, and with today's.
    pub version: String,
    /// Whether today's definitions differ from the run's, or can no longer be read.
    pub is_edited: bool,
    /// Each step that differs today, in words.
    pub edits: Vec<String>,
    /// Whether an agent would get a note.
    pub takes_note: bool,
}

/// What a fork of the run would be made of, `from` a step or as a whole.
pub fn forkable(caller: &Caller, run: &Run, from: Option<&StepPath>) -> Result<Forkable> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let (Resumable { version, is_edited }, own) = (describe(runtime, run)?, runtime.store.frozen_job(run.key)?);
    let today = is_edited.then(|| todays_job(runtime, run, &config_of(runtime, run)?)).and_then(Result::ok);
    let edits = today.map(|today| edits(&own, &today)).unwrap_or_default();
    Ok(Forkable { version, is_edited, edits, takes_note: agents::takes_note(&own, from) })
}

/// Forks a run, unless it or its definitions have changed since its [`Forkable::version`] was `seen`.
pub fn fork_as_seen(caller: &Caller, run: &Run, seen: &str, new: &NewFork) -> Result<Vec<Created>> {
    fork_if(caller, run, new, || {
        require_version(&format!("run {} or its job", run.id), seen, &describe(&caller.runtime, run)?.version)
    })
}

fn edits(own: &FrozenJob, today: &FrozenJob) -> Vec<String> {
    let mut edits = Vec::new();
    for step in own.job.all_steps() {
        match today.job.all_steps().find(|other| other.id == step.id) {
            None => edits.push(format!("`{}` is gone", step.id)),
            Some(other) if other != step => edits.push(format!("`{}` has changed", step.id)),
            Some(_) => {}
        }
    }
    let added = today.job.all_steps().filter(|step| own.job.all_steps().all(|other| other.id != step.id));
    edits.extend(added.map(|step| format!("`{}` is new", step.id)));
    edits
}
