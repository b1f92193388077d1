//! Addresses of steps within a run.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// `review[2]/lint`: the step `lint` in item or pass 2 of `review`. The job itself is the empty path.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(transparent)]
#[schema(value_type = String)]
pub struct StepPath(Arc<str>);

impl StepPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn child(&self, index: Option<u32>, name: &str) -> Self {
        match index {
            _ if self.is_root() => name.into(),
            Some(index) => Self(format!("{self}[{index}]/{name}").into()),
            None => Self(format!("{self}/{name}").into()),
        }
    }

    /// The last segment: a step's id, or the name of a turn or hook.
    pub fn name(&self) -> &str {
        &self.0[self.0.bytes().rposition(|byte| byte == b'/').map_or(0, |at| at + 1)..]
    }

    /// How many steps enclose this one.
    pub fn depth(&self) -> usize {
        self.0.matches('/').count()
    }

    /// Whether this is `other` or lies inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        other.is_root()
            || self.0.strip_prefix(other.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
    }
}

impl From<&str> for StepPath {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Borrow<str> for StepPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
