//! Which hosts a confined command reaches, and what is noted of those that it asks for.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rondo_agents::Errands;
use rondo_machine::{Code, Failure, HostStanding};
use rondo_sandbox::confine::Mechanism;
use rondo_sandbox::network::{Ledger, Network, Refusal, Rules};
use rondo_spec::config::{Destination, HostName, NetworkMode};
use tempfile::TempDir;

use super::{Origin, Purpose, make_scratch};
use crate::Context;

/// For how long an agent's program is taken to be starting.
const START: Duration = Duration::from_secs(15);

/// A command's way out, for as long as it is kept.
pub(super) struct WayOut {
    pub network: Network,
    _folder: Option<TempDir>,
}

/// Opens the proxy for `command`, and points its variables there. `None` if it has the machine's network.
pub(super) fn open(
    context: &Context,
    (purpose, origin): (Purpose, Origin),
    mechanism: &Mechanism,
    command: &mut Command,
) -> Result<Option<WayOut>, Failure> {
    let execution = &context.request.execution;
    if execution.network == NetworkMode::Open {
        return Ok(None);
    }
    let crew = context.request.agent.as_ref().map(|call| &call.crew).filter(|_| purpose == Purpose::Agent);
    let mut hosts = execution.allow_hosts.clone();
    hosts.extend(crew.into_iter().flat_map(|crew| rondo_agents::hosts(crew, &execution.env)));
    let traffic = Traffic {
        context: context.clone(),
        purpose,
        origin,
        errands: crew.map(|crew| Errands::of(crew.provider)).unwrap_or_default(),
        began: Instant::now(),
        seen: Mutex::default(),
    };
    let ports = execution.allow_ports.iter().map(|port| port.get()).collect();
    let rules = Rules { hosts, ports, ledger: Arc::new(traffic) };
    let folder = mechanism.has_mounts().then(|| make_scratch(&context.dir)).transpose()?;
    let network = match &folder {
        Some(folder) => Network::in_namespace(rules, command, folder.path()),
        None => Network::on_loopback(rules, command),
    };
    let network =
        network.map_err(|error| Failure::new(Code::Io, format!("cannot start the sandbox's proxy: {error}")))?;
    Ok(Some(WayOut { network, _folder: folder }))
}

/// Decides on the hosts of one command from the workspace's list as it is at that moment.
struct Traffic {
    context: Context,
    purpose: Purpose,
    origin: Origin,
    errands: Errands,
    began: Instant,
    /// The hosts that it has learned, or taken for an errand at the start.
    seen: Mutex<BTreeSet<HostName>>,
}

impl Traffic {
    fn standing(&self, to: &Destination) -> Option<HostStanding> {
        let rules = self.context.host.host_rules().inspect_err(|failure| {
            self.context.activity(&format!("cannot read the workspace's list of hosts: {failure}"));
        });
        HostStanding::of(to, &rules.ok()?)
    }

    fn is_first(&self, host: &HostName) -> bool {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(host.clone())
    }

    fn is_errand(&self, host: &HostName) -> bool {
        let Errands { always, at_start, in_interface } = self.errands;
        always.contains(&host.as_str())
            || (in_interface.contains(&host.as_str()) && self.context.request.launch.attachment().is_some())
            || (at_start.contains(&host.as_str()) && self.began.elapsed() < START && self.is_first(host))
    }
}

impl Ledger for Traffic {
    fn allows(&self, to: &Destination) -> bool {
        self.origin == Origin::UntouchedBase || self.standing(to).is_some_and(HostStanding::is_open)
    }

    fn reached(&self, host: &HostName) {
        if self.origin == Origin::UntouchedBase
            && self.is_first(host)
            && let Err(failure) = self.context.host.learn_host(host)
        {
            self.context.activity(&format!("cannot add {host} to the workspace's list of hosts: {failure}"));
        }
    }

    fn refused(&self, refusal: &Refusal) {
        let Refusal { to, is_local } = refusal;
        if self.is_errand(&to.host) {
            return;
        }
        self.context.tell_of(refusal);
        // A question is stored and shown as it is, so it names no host that holds a secret.
        let is_plain = self.context.secrets.mask_text(to.host.as_str()) == to.host.as_str();
        if self.purpose != Purpose::Agent && !is_local && is_plain && self.standing(to) != Some(HostStanding::Refused) {
            self.context.refusals.add_lacking(to.clone());
        }
    }
}
