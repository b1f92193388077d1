//! Why a catalog does not give what it was asked for.

use serde::Serialize;

use super::DefinitionKind;
use crate::diagnostic::Diagnostic;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The definition, or something that it uses, has mistakes. Warnings come along.
    #[error("{}", .0.iter().filter(|d| d.is_error()).map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Diagnostic>),
    #[error("unknown {} `{name}`", kind.noun())]
    NotFound { kind: DefinitionKind, name: String, hint: String },
    /// The definitions are sound, and cannot be used as asked.
    #[error("{message}")]
    Refused { reason: Refusal, message: String, hint: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    MissingEffectiveModel,
    ModelNotFound,
    /// A name or file stands for several definitions, or a file for none that can run.
    Ambiguous,
    /// A stored definition that it uses is disabled or archived.
    Inactive,
}

impl Error {
    /// What to do next. Diagnostics carry their own.
    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Invalid(_) => None,
            Self::NotFound { hint, .. } | Self::Refused { hint, .. } => Some(hint),
        }
    }
}
