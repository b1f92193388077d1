//! Templates and conditions: parsed once at load, then rendered against [`Bindings`].

mod budget;
mod condition;
mod data;
mod engine;
mod expression;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod guard;
mod path;
mod strict;
mod template;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use strum::{EnumString, IntoStaticStr, VariantNames};

pub use self::condition::Condition;
pub(crate) use self::engine::render_plain;
pub use self::template::Template;
use crate::withheld::Masks;

/// What an expression can read. Values are fetched only when it names them.
pub trait Bindings {
    fn input(&self) -> Result<Arc<Value>, ExprError>;
    /// A field of a step or `collect` name; `None` is undefined.
    fn step(&self, id: &str, field: StepField) -> Result<Option<Arc<Value>>, ExprError>;
    fn item(&self) -> Result<Option<Arc<Value>>, ExprError>;
    fn iteration(&self) -> Option<u32>;
    fn run_id(&self) -> &str;

    /// The masks that stand for text which should be there, so that nothing may be worked out from them.
    fn masks(&self) -> Option<Masks> {
        None
    }

    /// Does the work of one expression. An engine does it where it can be given up, since some take very long.
    fn compute(&self, work: Computation) -> Result<(), ExprError> {
        work();
        Ok(())
    }
}

/// The work of one expression, which needs nothing more from its [`Bindings`].
pub type Computation = Box<dyn FnOnce() + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum StepField {
    Output,
    Status,
    Error,
    /// Of a step with `isolation: worktree`.
    Change,
    /// Of the isolated steps directly inside a block.
    Changes,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(pub String);

/// A mistake in one string of a definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParseError {
    /// In bytes of that string.
    pub range: Range<usize>,
    pub message: String,
    pub hint: Option<String>,
}

/// A reference that is valid only in some places of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Read {
    pub subject: Subject,
    /// The first key that it takes of the subject, if that is spelt out.
    pub key: Option<String>,
    /// In bytes of the string that holds it: `steps.<id>`, `item` or `iteration`.
    pub range: Range<usize>,
    /// Whether `| default(…)` or `is defined` handles its absence.
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Step { id: String, field: StepField },
    Item,
    Iteration,
}

/// All that the checker needs to know about one string.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Analysis {
    pub errors: Vec<ParseError>,
    pub reads: Vec<Read>,
}

/// Examines one string of a [`Template`].
pub fn analyze_text(source: &str) -> Analysis {
    let mut analysis = Analysis::default();
    text::Text::parse(source, 0..source.len(), &mut analysis);
    analysis
}

/// Examines the source of a [`Condition`].
pub fn analyze_condition(source: &str) -> Analysis {
    let mut analysis = Analysis::default();
    condition::parse(source, &mut analysis);
    analysis
}

impl StepField {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl ParseError {
    fn new(range: Range<usize>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { range, message: message.into(), hint: Some(hint.into()) }
    }
}

impl Analysis {
    /// The reads, or the first mistake.
    fn finish(self) -> Result<Vec<Read>, ExprError> {
        match self.errors.into_iter().next() {
            None => Ok(self.reads),
            Some(ParseError { message, hint: Some(hint), .. }) => Err(ExprError(format!("{message}; {hint}"))),
            Some(ParseError { message, .. }) => Err(ExprError(message)),
        }
    }
}

/// An error for minijinja to pass on.
fn refuse(why: String) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, why)
}
