//! `[workflow.pull_requests]`: where pull requests go, whom Rondo listens to there, and what a merge needs.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullRequests {
    /// The remote whose repository gets them. Unset: the one that branches are pushed to.
    pub remote: Option<String>,
    /// The bots, and the people without write permission, who count as if they had it.
    pub trusted: Option<Vec<String>>,
    /// The checks that must pass. Unset: at least one. Empty: the repository has none.
    pub checks: Option<Vec<String>>,
    /// Unset: the first that the repository allows.
    pub method: Option<MergeMethod>,
    approvals: Option<u32>,
    settle_seconds: Option<u32>,
    poll_seconds: Option<u32>,
}

/// How a pull request's commits get onto its base, in order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}

impl PullRequests {
    /// How many people must have approved the very commit that Rondo merges.
    pub fn approvals(&self) -> u32 {
        self.approvals.unwrap_or(1)
    }

    /// For how long after a push further checks may still appear.
    pub fn settle_seconds(&self) -> u32 {
        self.settle_seconds.unwrap_or(120)
    }

    /// The least time between two looks at the forge.
    pub fn poll_seconds(&self) -> u32 {
        self.poll_seconds.unwrap_or(30)
    }

    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Each key of these, and else that of `under`.
    pub(super) fn over(self, under: Self) -> Self {
        Self {
            remote: self.remote.or(under.remote),
            trusted: self.trusted.or(under.trusted),
            checks: self.checks.or(under.checks),
            method: self.method.or(under.method),
            approvals: self.approvals.or(under.approvals),
            settle_seconds: self.settle_seconds.or(under.settle_seconds),
            poll_seconds: self.poll_seconds.or(under.poll_seconds),
        }
    }
}
