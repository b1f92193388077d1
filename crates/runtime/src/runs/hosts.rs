//! The hosts that a workspace's confined commands may reach: listing, allowing and taking back.

use jiff::Timestamp;
use rondo_machine::{AuditEvent, HostRule, HostStanding};
use rondo_sandbox::network::Refusal;
use rondo_spec::config::{Destination, HostName, HostPattern};
use rondo_spec::suggest::choices;
use rondo_store::ListedHost;
use serde::Serialize;

use crate::access::Role;
use crate::audit::{self, Origin};
use crate::{Caller, Error, Result, Run, Runtime, Workspace, timestamp};

/// An entry of a workspace's list.
#[derive(Debug, Clone, Serialize)]
pub struct HostView {
    pub host: HostPattern,
    pub standing: HostStanding,
    /// A person, or the run that learned it.
    pub by: String,
    pub at: Timestamp,
}

/// A host that the sandbox kept a run's commands from.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct RefusedHost {
    pub host: String,
    pub port: u16,
    /// One sentence that says so, and how to allow it.
    pub message: String,
    /// Whether `rondo allow` can allow it. A local address takes the configuration.
    #[serde(skip)]
    pub can_be_allowed: bool,
}

/// The workspace's list, by name.
pub fn list(caller: &Caller, workspace: &Workspace) -> Result<Vec<HostView>> {
    caller.check(Role::Viewer, &workspace.id)?;
    let view =
        |ListedHost { rule, by, at }| HostView { host: rule.host, standing: rule.standing, by, at: timestamp(at) };
    Ok(caller.runtime.store.hosts(&workspace.id)?.into_iter().map(view).collect())
}

/// Takes entries off the list, also for the commands that are running.
pub fn remove(caller: &Caller, workspace: &Workspace, hosts: &[HostPattern]) -> Result<()> {
    caller.check(Role::Operator, &workspace.id)?;
    let runtime = &caller.runtime;
    let listed: Vec<_> = rules(runtime, &workspace.id)?.iter().map(|rule| rule.host.to_string()).collect();
    if let Some(unknown) = hosts.iter().map(HostPattern::to_string).find(|host| !listed.contains(host)) {
        let error = Error::refused(format!("`{unknown}` is not on this workspace's list of hosts"));
        return Err(if listed.is_empty() {
            error
        } else {
            error.with_hint(choices(&unknown, listed.iter().map(String::as_str)))
        });
    }
    for host in hosts {
        runtime.store.unlist_host(&workspace.id, host)?;
        let event = AuditEvent::HostListed { host: host.to_string(), standing: None, by: caller.name() };
        audit::record(runtime, Origin { workspace: &workspace.id, run: None, step: None }, &event)?;
    }
    Ok(())
}

/// What the run and those below it were refused, without the hosts that have been allowed since.
pub fn refused(caller: &Caller, run: &Run) -> Result<Vec<RefusedHost>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let rules = rules(&caller.runtime, &run.workspace)?;
    let mut refused: Vec<RefusedHost> = Vec::new();
    for (name, port, is_local) in caller.runtime.store.refused_hosts(&run.id)? {
        let message = match name.parse::<HostName>().map(|host| Destination { host, port }) {
            Ok(to) if !is_local && HostStanding::of(&to, &rules).is_some_and(HostStanding::is_open) => continue,
            Ok(to) => Refusal { to, is_local }.to_string(),
            Err(_) => format!("the sandbox refused {name}, whose name holds a secret"),
        };
        if refused.iter().all(|known| known.message != message) {
            refused.push(RefusedHost {
                can_be_allowed: !is_local && name.parse::<HostName>().is_ok(),
                host: name,
                port,
                message,
            });
        }
    }
    Ok(refused)
}

pub(crate) fn rules(runtime: &Runtime, workspace: &str) -> Result<Vec<HostRule>> {
    Ok(runtime.store.hosts(workspace)?.into_iter().map(|listed| listed.rule).collect())
}

/// Puts an entry on the list of the workspace of `origin`, and in the audit trail.
pub(crate) fn add(runtime: &Runtime, origin: Origin, rule: HostRule, by: &str) -> Result<()> {
    let event = AuditEvent::HostListed { host: rule.host.to_string(), standing: Some(rule.standing), by: by.into() };
    if runtime.store.list_host(origin.workspace, &ListedHost { rule, by: by.into(), at: runtime.now() })? {
        audit::record(runtime, origin, &event)?;
    }
    Ok(())
}
