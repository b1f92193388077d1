//! What a person decided on an approval or a quiz.

use rondo_spec::Object;
use serde::{Deserialize, Serialize};

/// A person's decision, which is also the output of the step that asked for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HumanDecision {
    pub decision: DecisionKind,
    /// Empty if the person gave none.
    pub comment: String,
    pub decided_by: String,
    /// The answers to a quiz, by question id.
    pub answers: Option<Object>,
    /// The share of a quiz's scored questions that were answered rightly, from 0 to 1.
    pub score: Option<f64>,
    /// The files that an approval was about, as [`crate::FilesToApprove::tree`] names them.
    pub tree: Option<String>,
}

/// Which way a decision went. A quiz that was not passed is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionKind {
    Approved,
    Rejected,
}
