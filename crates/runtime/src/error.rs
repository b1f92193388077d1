//! Why a use case did not happen.

use std::path::Path;

use rondo_machine::{Code, Failure};
use rondo_spec::catalog;
use rondo_spec::diagnostic::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// What a surface needs to pick an exit code or an HTTP status.
#[derive(Debug, Clone, PartialEq)]
pub enum ErrorKind {
    /// Definitions have these mistakes.
    Definition(Vec<Diagnostic>),
    /// The caller's arguments, input or configuration are wrong.
    Invalid,
    /// Names what was looked for, such as `run` or `job`.
    NotFound(&'static str),
    /// The request is sound, and cannot be granted as things stand.
    Refused,
    /// A stored record cannot be read, and never will be.
    Damaged,
    /// The store, the disk or a program failed.
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), hint: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn refused(message: impl ToString) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn not_found(what: &'static str, name: &str) -> Self {
        Self::new(ErrorKind::NotFound(what), format!("unknown {what} `{name}`"))
    }

    /// A path that the caller gave cannot be used.
    pub fn file(path: &Path, cause: &dyn std::fmt::Display) -> Self {
        Self::invalid(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<rondo_store::Error> for Error {
    fn from(error: rondo_store::Error) -> Self {
        let kind =
            if matches!(error, rondo_store::Error::Damaged(_)) { ErrorKind::Damaged } else { ErrorKind::Internal };
        Self::new(kind, &error).with_hint(error.hint())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        rondo_store::Error::Io(error).into()
    }
}

impl From<catalog::Error> for Error {
    fn from(error: catalog::Error) -> Self {
        let (message, hint) = (error.to_string(), error.hint().map(str::to_owned));
        let kind = match error {
            catalog::Error::Invalid(diagnostics) => ErrorKind::Definition(diagnostics),
            catalog::Error::NotFound { kind, .. } => ErrorKind::NotFound(kind.noun()),
            catalog::Error::Refused { .. } => ErrorKind::Refused,
        };
        Self { kind, message, hint }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.code {
            Code::InvalidInput => ErrorKind::Invalid,
            Code::Io => ErrorKind::Internal,
            _ => ErrorKind::Refused,
        };
        Self { kind, message: failure.message, hint: failure.hint }
    }
}

/// For use cases that are called from inside a step.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Invalid | ErrorKind::NotFound(_) => Code::InvalidInput,
            ErrorKind::Definition(_) | ErrorKind::Refused => Code::Setup,
            ErrorKind::Damaged | ErrorKind::Internal => Code::Io,
        };
        Self { hint: error.hint, ..Self::new(code, error.message) }
    }
}
