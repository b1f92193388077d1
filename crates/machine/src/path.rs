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

/// One step on the way down a path: `review[2]` or `lint`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment<'a> {
    /// A step's id, or the name of a part or hook.
    pub id: &'a str,
    /// The item, pass or round of this step in which the rest of the path lies.
    pub index: Option<u32>,
}

impl<'a> Segment<'a> {
    fn parse(text: &'a str) -> Self {
        if let Some((id, rest)) = text.rsplit_once('[')
            && let Some(digits) = rest.strip_suffix(']')
            && let Ok(index) = digits.parse()
        {
            return Self { id, index: Some(index) };
        }
        Self { id: text, index: None }
    }
}

impl StepPath {
    /// The name of a step's recovery activity.
    pub const RECOVERY: &str = "@recovery";
    /// The name of the job's failure activity.
    pub const FAILURE: &str = "@failure";
    /// The name of the step that makes the run's worktree.
    pub const WORKTREE: &str = "@worktree";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The path of the step `name` inside this one, in the item, pass or round `index`.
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

    /// The steps on the way to this one, outermost first and itself last. The job has none.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = Segment<'_>> {
        self.0.split_terminator('/').map(Segment::parse)
    }

    /// The step that directly holds this one. For a top-level step that is the job, which itself has no parent.
    pub fn parent(&self) -> Option<Self> {
        if self.is_root() {
            return None;
        }
        match self.0.rsplit_once('/') {
            Some((outer, _)) => Some(Segment::parse(outer).id.into()),
            None => Some(Self::default()),
        }
    }

    /// The item, pass or round of its parent that this step belongs to.
    pub fn index(&self) -> Option<u32> {
        self.segments().nth_back(1)?.index
    }

    /// Whether this step, or one around it, has this id.
    pub fn has_step(&self, id: &str) -> bool {
        self.segments().any(|segment| segment.id == id)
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
