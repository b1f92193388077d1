//! Finding and listing runs. A run that the caller does not reach is treated as one that does not exist.

use std::cmp::Reverse;

use rondo_spec::suggest::listed;

use crate::access::Role;
use crate::engine::{self, Attendance};
use crate::{Caller, Error, Result, Run, RunFilter, RunStatus, Runtime, Subject, Workspace};

/// The statuses that only a run's lock tells apart.
const LIVE: [RunStatus; 3] = [RunStatus::Queued, RunStatus::InProgress, RunStatus::Interrupted];
/// How many runs the refusal of an ambiguous prefix names.
const MAX_NAMED: usize = 5;

/// The run with this id, as it stands now.
pub fn get(caller: &Caller, id: &str) -> Result<Run> {
    caller.require(Role::Viewer, "this")?;
    let run = engine::current(&caller.runtime, id)?;
    if !caller.reaches(&run.workspace) {
        return Err(Error::not_found(Subject::Run, id));
    }
    Ok(run)
}

/// Finds a run by its id or a unique prefix, in any workspace. `last` is the newest in `workspace` that is no child,
/// and a task's id stands for the run that last took it up.
pub fn find(caller: &Caller, workspace: &Workspace, name: &str) -> Result<Run> {
    caller.check(Role::Viewer, &workspace.id)?;
    let store = &caller.runtime.store;
    let mut found = Vec::new();
    if name == "last" {
        found.extend(store.last_run(&workspace.id)?);
    } else if name.contains('-')
        && let Some(task) = store.task(&workspace.id, &name.to_ascii_uppercase())?
    {
        let never_shipped = || {
            Error::invalid(format!("{} has had no run", task.id))
                .with_hint(format!("`rondo ship {}` starts one", task.id))
        };
        found.extend(store.run(task.job_run_id.as_deref().ok_or_else(never_shipped)?)?);
    } else if !name.is_empty() {
        for scope in caller.scopes(None)? {
            found.extend(store.runs_with_prefix(scope.as_deref(), &name.to_ascii_lowercase())?);
        }
    }
    if found.len() > 1 {
        let ids = listed(found.iter().take(MAX_NAMED).map(|run| &run.id));
        return Err(Error::invalid(format!("`{name}` fits several runs: {ids}")).with_hint("give more of the id"));
    }
    match found.pop() {
        Some(run) => engine::as_it_reads(&caller.runtime, run),
        None => Err(Error::not_found(Subject::Run, name).with_hint("`rondo runs --all` lists them")),
    }
}

/// The runs that pass `filter`, newest first. With no workspace named, they are from all that the caller reaches.
pub fn list(caller: &Caller, filter: &RunFilter) -> Result<Vec<Run>> {
    let scopes = caller.scopes(filter.workspace.as_deref())?;
    if let [workspace] = &scopes[..] {
        return list_in(&caller.runtime, &RunFilter { workspace: workspace.clone(), ..filter.clone() });
    }
    let limit = filter.limit.map(|limit| limit.saturating_add(filter.offset));
    let mut runs = Vec::new();
    for workspace in scopes {
        runs.extend(list_in(&caller.runtime, &RunFilter { workspace, offset: 0, limit, ..filter.clone() })?);
    }
    runs.sort_by_key(|run| Reverse(run.key));
    Ok(page(runs, filter))
}

/// How many runs [`list`] gives without an offset or a limit.
pub fn count(caller: &Caller, filter: &RunFilter) -> Result<u32> {
    let mut total = 0;
    for workspace in caller.scopes(filter.workspace.as_deref())? {
        let filter = RunFilter { workspace, offset: 0, limit: None, ..filter.clone() };
        total += if asks_about_engines(&filter) {
            list_in(&caller.runtime, &filter)?.len() as u32
        } else {
            caller.runtime.store.count_runs(&filter)?
        };
    }
    Ok(total)
}

pub fn workspace_of(caller: &Caller, run: &Run) -> Result<Workspace> {
    caller.check(Role::Viewer, &run.workspace)?;
    caller.runtime.workspace_of(run)
}

/// Who is seeing to the run.
pub fn attendance(caller: &Caller, run: &Run) -> Result<Attendance> {
    caller.check(Role::Viewer, &run.workspace)?;
    engine::of(run).attendance(&caller.runtime, run)
}

/// What may keep the run in the queue, in words.
pub fn why_queued(run: &Run) -> &'static str {
    engine::of(run).why_queued()
}

/// Lists with one query. Unlike the store, it tells interrupted runs from live ones, in the filter too.
fn list_in(runtime: &Runtime, filter: &RunFilter) -> Result<Vec<Run>> {
    let read = |filter: &RunFilter| -> Result<Vec<Run>> {
        runtime.store.runs(filter)?.into_iter().map(|run| engine::as_it_reads(runtime, run)).collect()
    };
    if !asks_about_engines(filter) {
        return read(filter);
    }
    let statuses = [&filter.statuses[..], &LIVE].concat();
    let mut runs = read(&RunFilter { statuses, offset: 0, limit: None, ..filter.clone() })?;
    runs.retain(|run| filter.statuses.contains(&run.status));
    Ok(page(runs, filter))
}

fn page(runs: Vec<Run>, filter: &RunFilter) -> Vec<Run> {
    let limit = filter.limit.map_or(usize::MAX, |limit| limit as usize);
    runs.into_iter().skip(filter.offset as usize).take(limit).collect()
}

fn asks_about_engines(filter: &RunFilter) -> bool {
    filter.statuses.iter().any(|status| LIVE.contains(status))
}

/// The runs that keep a queued run from its turn under `max_active_runs`. Empty if that is not what it waits for.
pub fn queued_behind(caller: &Caller, run: &Run) -> Result<Vec<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    if run.status != RunStatus::Queued {
        return Ok(Vec::new());
    }
    let runtime = &caller.runtime;
    let limit = runtime.store.frozen_job(run.key)?.job.max_active_runs;
    let ahead = runtime.store.runs_ahead(run, limit, |id| runtime.home.is_locked(id))?;
    Ok(if ahead.len() < limit as usize { Vec::new() } else { ahead })
}
