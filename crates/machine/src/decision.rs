//! What a person decided on an approval or a quiz.

use std::fmt;

use rondo_spec::Object;
use rondo_spec::config::HostName;
use serde::{Deserialize, Serialize};

/// A person's decision, which is also the output of the step that asked for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HumanDecision {
    pub decision: DecisionKind,
    /// All that the person wrote, as [`LineComment::after`] puts it together. Empty if there is nothing.
    pub comment: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub line_comments: Vec<LineComment>,
    pub decided_by: String,
    /// The answers to a quiz, by question id.
    pub answers: Option<Object>,
    /// The share of a quiz's scored questions that were answered rightly, from 0 to 1.
    pub score: Option<f64>,
    /// The files that an approval was about, as [`crate::FilesToApprove::tree`] names them.
    pub tree: Option<String>,
    /// The hosts that were allowed or refused, if that was the question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostName>,
}

/// Which way a decision went. A quiz that was not passed is rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionKind {
    Approved,
    Rejected,
}

/// What a person says about one line of a change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LineComment {
    /// From the repository's root.
    pub path: String,
    #[schema(minimum = 1)]
    pub line: u32,
    #[serde(default)]
    pub side: Side,
    #[schema(min_length = 1, max_length = 4000)]
    pub text: String,
    /// The line as the person saw it. Left out, it is taken from the diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
}

/// The version of a file in which a line is counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LineSide)]
pub enum Side {
    /// As the change leaves it.
    #[default]
    New,
    /// As it was before, for a line that was removed.
    Old,
}

impl HumanDecision {
    /// What the person wrote about the whole, without the comments on lines.
    pub fn remark(&self) -> &str {
        let lines = LineComment::after("", &self.line_comments);
        match self.comment.strip_suffix(&lines) {
            Some(remark) if !lines.is_empty() => remark.strip_suffix("\n\n").unwrap_or(remark),
            _ => &self.comment,
        }
    }
}

impl LineComment {
    /// `remark` and then `comments`, as one text for an agent.
    pub fn after(remark: &str, comments: &[Self]) -> String {
        let remark = Some(remark.to_owned()).filter(|remark| !remark.is_empty());
        Vec::from_iter(remark.into_iter().chain(comments.iter().map(Self::to_string))).join("\n\n")
    }
}

impl fmt::Display for LineComment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let which = if self.side == Side::Old { " (a removed line, numbered as before the change)" } else { "" };
        writeln!(formatter, "{}:{}{which}", self.path, self.line)?;
        if let Some(quote) = &self.quote {
            writeln!(formatter, "> {quote}")?;
        }
        formatter.write_str(&self.text)
    }
}
