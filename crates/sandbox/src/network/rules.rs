//! What a confined command may reach.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use rondo_spec::config::{Destination, HostName, HostPattern, is_local_address};

/// What one command may reach.
#[derive(Clone)]
pub struct Rules {
    /// The hosts that the user's settings name. Only these can lead to this machine or to a link-local address.
    pub hosts: Vec<HostPattern>,
    /// The ports of this machine's services.
    pub ports: Vec<u16>,
    pub ledger: Arc<dyn Ledger>,
}

/// Decides on other hosts while the command runs, and is told what became of each. Its calls may block, and end before
/// the command has its answer.
pub trait Ledger: Send + Sync {
    /// Whether a host that the rules do not name may be reached.
    fn allows(&self, to: &Destination) -> bool;
    /// A connection was made to a host that it allowed.
    fn reached(&self, host: &HostName);
    fn refused(&self, refusal: &Refusal);
}

/// A connection that the proxy did not make.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub to: Destination,
    /// Whether it leads to this machine or a link-local address, which allowing its name does not change.
    pub is_local: bool,
}

impl Rules {
    pub(super) fn name(&self, to: &Destination) -> bool {
        self.hosts.iter().any(|pattern| pattern.matches(to))
    }

    /// Whether the user has asked for `to`, although it is on this machine or link-local.
    pub(super) fn ask_for_local(&self, to: &Destination, is_loopback: bool) -> bool {
        let is_named = self.hosts.iter().any(|pattern| pattern.is_exact() && pattern.matches(to));
        is_named || (is_loopback && self.local_ports().contains(&to.port))
    }

    /// Whether `address`, which the allowed name of `to` has turned out to have, may be dialled.
    pub(super) fn may_dial(&self, to: &Destination, address: IpAddr) -> bool {
        !is_local_address(address) || self.ask_for_local(to, address.to_canonical().is_loopback())
    }

    /// The ports on this machine's loopback that the command may connect to directly.
    pub(super) fn local_ports(&self) -> BTreeSet<u16> {
        let named = self.hosts.iter().filter(|pattern| pattern.host().is_loopback()).filter_map(HostPattern::port);
        self.ports.iter().copied().chain(named).collect()
    }
}

impl std::fmt::Display for Refusal {
    /// What was refused, and how to allow it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Destination { host, port } = &self.to;
        if !self.is_local {
            write!(f, "the sandbox refused {host}; `rondo allow {host}` allows it")
        } else if host.is_local() && !host.is_loopback() {
            write!(f, "the sandbox refused {host}, a link-local address; only `[execution] allow_hosts` can allow it")
        } else {
            let remedy = format!("`[execution] allow_ports = [{port}]` allows a service of this machine");
            write!(f, "the sandbox refused {host}:{port}, a local address; {remedy}")
        }
    }
}
