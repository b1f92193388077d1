//! Templates and conditions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What an expression can read. Values are fetched only when it names them.
pub trait Bindings {
    fn input(&self) -> Result<Arc<Value>, ExprError>;
    /// The `output`, `status` or `error` of a step or `collect` name; `None` is undefined.
    fn step(&self, id: &str, field: StepField) -> Result<Option<Arc<Value>>, ExprError>;
    fn item(&self) -> Result<Option<Arc<Value>>, ExprError>;
    fn iteration(&self) -> Option<u32>;
    fn run_id(&self) -> &str;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepField {
    Output,
    Status,
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(pub String);

/// A JSON value whose strings may hold `{{ … }}`. Stored as its source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Template(Value);

/// A `when` or `break_when`. Stored as its source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Condition(String);

impl Template {
    pub fn parse(source: &Value) -> Result<Self, ExprError> {
        Ok(Self(source.clone()))
    }

    pub fn render(&self, _bindings: &dyn Bindings) -> Result<Value, ExprError> {
        Err(ExprError("templates cannot be rendered yet".into()))
    }

    /// Renders the `items` of a fan-out or loop.
    pub fn render_items(&self, _bindings: &dyn Bindings) -> Result<Vec<Value>, ExprError> {
        Err(ExprError("templates cannot be rendered yet".into()))
    }
}

impl Condition {
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        Ok(Self(source.into()))
    }

    pub fn holds(&self, _bindings: &dyn Bindings) -> Result<bool, ExprError> {
        Err(ExprError("conditions cannot be evaluated yet".into()))
    }
}
