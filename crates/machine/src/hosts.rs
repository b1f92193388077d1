//! What a workspace's confined commands may reach, beyond what the configuration names.

use rondo_spec::config::{Destination, HostPattern};
use serde::{Deserialize, Serialize};

/// One entry in a workspace's list of hosts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRule {
    pub host: HostPattern,
    pub standing: HostStanding,
}

/// How a host came to be listed. Of several entries that match, the one that stands last here holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostStanding {
    /// `setup` or the check reached it on the untouched base.
    Learned,
    /// A person said no, and is not asked again.
    Refused,
    /// A person allowed it.
    Allowed,
}

impl HostStanding {
    /// What `rules` say about `to`. `None` if nobody has decided.
    pub fn of(to: &Destination, rules: &[HostRule]) -> Option<Self> {
        rules.iter().filter(|rule| rule.host.matches(to)).map(|rule| rule.standing).max()
    }

    pub fn is_open(self) -> bool {
        self != Self::Refused
    }
}
