//! Allowing hosts, which also answers the runs that wait for them.

use rondo_machine::{HostRule, HostStanding};
use rondo_spec::config::HostPattern;

use super::decide::answer_hosts;
use super::questions::questions;
use super::{Decision, Verdict, hosts};
use crate::access::Role;
use crate::audit::Origin;
use crate::engine::Handle;
use crate::{Caller, Error, Result, RunFilter, RunStatus, Workspace};

/// Lets the workspace's confined commands reach `allowed`, also those that are running. Has each run that waited for one
/// of them go on in the background, and gives the ids of those runs.
pub fn allow_hosts(caller: &Caller, workspace: &Workspace, allowed: &[HostPattern]) -> Result<Vec<String>> {
    caller.check(Role::Operator, &workspace.id)?;
    let runtime = &caller.runtime;
    if let Some(local) = allowed.iter().find(|pattern| pattern.host().is_local()) {
        let key = if local.host().is_loopback() { "allow_ports" } else { "allow_hosts" };
        return Err(Error::invalid(format!("`{local}` is a local address"))
            .with_hint(format!("only `{key}` under `[execution]` in your config.toml can allow it")));
    }
    for host in allowed {
        let rule = HostRule { host: host.clone(), standing: HostStanding::Allowed };
        hosts::add(runtime, Origin { workspace: &workspace.id, run: None, step: None }, rule, &caller.name())?;
    }

    let statuses = vec![RunStatus::Waiting, RunStatus::Queued, RunStatus::InProgress];
    let filter = RunFilter { workspace: Some(workspace.id.clone()), statuses, ..RunFilter::default() };
    let decision = Decision::of(Verdict::Approve);
    let mut continued = Vec::new();
    for run in runtime.store.runs(&filter)? {
        let mut answered = questions(caller, &run)?;
        answered.retain(|question| question.hosts.iter().any(|host| allowed.iter().any(|it| it.matches_host(host))));
        let mut handles = Vec::new();
        for question in &answered {
            handles.extend(answer_hosts(caller, &run, question, &decision)?);
        }
        if !handles.is_empty() {
            continued.push(run.id);
        }
        handles.into_iter().map(Handle::detach).try_for_each(|detached| detached.map(drop))?;
    }
    Ok(continued)
}
