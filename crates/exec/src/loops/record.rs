//! What each part of a loop leaves in the journal for later parts, and for people, to read.

use std::io;

use rondo_machine::{BlobRef, Blobs, Payload};
use rondo_spec::Object;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::plan::{Change, Operation, Plan};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Begun {
    /// The files as the activity found them.
    pub tree: String,
    /// The report of the check, if the base fails it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_failure: Option<String>,
}

/// One agent's proposal at a round table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub agent: String,
    pub proposal: Object,
}

/// The turn of a generator or an aggregator.
#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    pub agent: String,
    pub plan: Plan,
    /// By this turn alone.
    pub changed_files: Vec<String>,
    /// What a CLI agent did, in place of operations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What is still to be written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change<BlobRef>>,
}

/// The activity's whole change so far.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Applied {
    pub changed_files: Vec<String>,
    pub diff: String,
    pub tree: String,
}

/// What the check made of one round. All is unset if it had no need to run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    pub passed: Option<bool>,
    /// The command, its exit code and its output, if it failed.
    pub report: String,
    /// The tracked files that it edited, as a formatter does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) edited: Vec<String>,
    /// The change with those edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) applied: Option<Applied>,
}

impl Checked {
    /// The record of a check that ran and edited nothing. It has a `report` if it failed.
    pub fn of(report: Option<String>) -> Self {
        Self { passed: Some(report.is_none()), report: report.unwrap_or_default(), ..Self::default() }
    }
}

/// One reviewer's verdict on one round.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Review {
    pub iteration: usize,
    pub agent: String,
    pub approved: bool,
    pub feedback: String,
}

/// The step's output.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub result: Option<Value>,
    pub commit_sha: Option<String>,
    pub changed_files: Vec<String>,
    pub iterations: usize,
    pub reviews: Vec<Review>,
}

/// Reads the records of several parts.
pub fn load_all<'a, T: DeserializeOwned>(
    payloads: impl IntoIterator<Item = &'a Payload>,
    blobs: &dyn Blobs,
) -> io::Result<Vec<T>> {
    payloads.into_iter().map(|payload| payload.load(blobs)).collect()
}
