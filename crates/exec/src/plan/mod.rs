//! Operation plans: what a model asks to have changed, checked in memory and then written whole.

mod apply;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub(crate) mod path;
pub(crate) mod reply;
mod simulate;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use rondo_spec::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use apply::apply;
pub use simulate::Change;
pub(crate) use simulate::simulate;

pub(crate) const MAX_OPERATIONS: usize = 1000;
/// Bounds a reply, and each file that a plan touches.
pub(crate) const MAX_BYTES: usize = 16 << 20;

/// Why a reply cannot be used, in words that go back to the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnusableReply(pub String);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub operations: Vec<Operation>,
    pub commit_message: Option<String>,
    pub result: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Create {
        path: String,
        content: String,
    },
    Replace {
        path: String,
        content: String,
    },
    ReplaceText {
        path: String,
        #[serde(alias = "old_text")]
        old_content: String,
        #[serde(alias = "new_text")]
        new_content: String,
    },
    Delete {
        path: String,
    },
}

impl Plan {
    /// The keys that tell a plan from other JSON in a reply.
    pub const KEYS: &[&str] = &["operations", "commit_message", "result"];

    pub fn from_object(mut object: Object) -> Result<Self, UnusableReply> {
        let operations = match object.remove("operations") {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(operations)) => operations,
            Some(_) => return Err(UnusableReply("`operations` must be a list".into())),
        };
        if operations.len() > MAX_OPERATIONS {
            return Err(UnusableReply(format!("the plan has {} operations; the limit is 1,000", operations.len())));
        }
        let operations = (1..)
            .zip(operations)
            .map(|(n, value)| {
                serde_json::from_value(value).map_err(|error| UnusableReply(format!("operation {n}: {error}")))
            })
            .collect::<Result<_, _>>()?;
        let commit_message = match object.remove("commit_message") {
            None | Some(Value::Null) => None,
            Some(Value::String(text)) if !text.contains('\0') => Some(text.trim().to_owned()),
            Some(_) => return Err(UnusableReply("`commit_message` must be plain text".into())),
        };
        Ok(Self {
            operations,
            commit_message: commit_message.filter(|text| !text.is_empty()),
            result: object.remove("result").filter(|result| !result.is_null()),
        })
    }
}

impl Operation {
    pub fn path(&self) -> &str {
        let (Self::Create { path, .. }
        | Self::Replace { path, .. }
        | Self::ReplaceText { path, .. }
        | Self::Delete { path }) = self;
        path
    }
}
