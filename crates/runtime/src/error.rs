//! Why a use case did not happen.

use std::path::Path;

use rondo_machine::{Code, Failure};
use rondo_spec::catalog::{self, DefinitionKind};
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::task::TaskError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    pub particulars: Option<Box<Particulars>>,
}

/// What a program needs to tell an error from others of its kind.
#[derive(Debug, Default)]
pub struct Particulars {
    pub code: Option<ErrorCode>,
    pub details: rondo_spec::Object,
}

/// What a surface needs to pick an exit code or an HTTP status.
#[derive(Debug, Clone, PartialEq)]
pub enum ErrorKind {
    /// Definitions have these mistakes.
    Definition(Vec<Diagnostic>),
    /// The caller's arguments, input or configuration are wrong.
    Invalid,
    NotFound(Subject),
    /// The request is sound, and cannot be granted as things stand.
    Refused,
    /// A stored record cannot be read, and never will be.
    Damaged,
    /// A run's journal is sound, and does not fit this release's machine. The run is left as it was.
    JournalMismatch,
    /// The store, the disk or a program failed.
    Internal,
}

/// What was looked for. It displays as the noun that messages use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Subject {
    Activity,
    #[strum(to_string = "activity run")]
    ActivityRun,
    Attachment,
    Blob,
    Command,
    Job,
    Kind,
    Log,
    Message,
    Persona,
    Pipeline,
    #[strum(to_string = "pipeline run")]
    PipelineRun,
    Routine,
    Run,
    Step,
    Task,
    Token,
    Tool,
    Workspace,
}

impl From<DefinitionKind> for Subject {
    fn from(kind: DefinitionKind) -> Self {
        match kind {
            DefinitionKind::Activity => Self::Activity,
            DefinitionKind::Job => Self::Job,
            DefinitionKind::Persona => Self::Persona,
        }
    }
}

/// Tells an error from others of its kind. The API shows these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ErrorCode {
    ActivityRunInvalidTransition,
    ActivityRunTokenConflict,
    ActivityRunUnavailable,
    ActivityRunValidationError,
    ActivityValidationError,
    BuiltinInstructionImmutable,
    DefinitionReadOnly,
    InsufficientRole,
    InvalidPipelineSteps,
    PipelineArchived,
    PipelineRunUnavailable,
    ReferencedResourceNotFound,
    RequestTooLarge,
    ResourceInUse,
    VersionConflict,
    WorkspaceAccessDenied,
    WorkspaceSelectionRequired,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), hint: None, particulars: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn refused(message: impl ToString) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn not_found(what: Subject, name: &str) -> Self {
        Self::new(ErrorKind::NotFound(what), format!("unknown {what} `{name}`"))
    }

    /// A path that the caller gave cannot be used.
    pub fn file(path: &Path, cause: &dyn std::fmt::Display) -> Self {
        Self::invalid(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Gives the error a code, unless it has one.
    pub fn coded(mut self, code: ErrorCode) -> Self {
        self.particulars.get_or_insert_default().code.get_or_insert(code);
        self
    }

    /// Adds a fact for programs to read.
    pub fn detail(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.particulars.get_or_insert_default().details.insert(key.into(), value.into());
        self
    }

    /// Names the field of a request that the error is about, so that a form can show it there.
    pub fn about(self, field: &str) -> Self {
        self.detail("field", field)
    }

    /// The field that it is about, and what is wrong with that.
    pub fn faulty_field(&self) -> Option<(&str, &str)> {
        let details = &self.particulars.as_ref()?.details;
        Some((
            details.get("field")?.as_str()?,
            details.get("reason").and_then(|it| it.as_str()).unwrap_or(&self.message),
        ))
    }

    pub fn code(&self) -> Option<ErrorCode> {
        self.particulars.as_ref()?.code
    }

    /// A mistake in one field of a request.
    pub fn field(field: &str, reason: impl ToString) -> Self {
        let reason = reason.to_string();
        Self::invalid(format!("`{field}`: {reason}")).detail("field", field).detail("reason", reason)
    }
}

impl From<rondo_store::Error> for Error {
    fn from(error: rondo_store::Error) -> Self {
        let kind = match error {
            rondo_store::Error::Damaged(_) => ErrorKind::Damaged,
            rondo_store::Error::Unfamiliar { .. } => ErrorKind::JournalMismatch,
            _ => ErrorKind::Internal,
        };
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
        let error = match error {
            catalog::Error::Invalid(diagnostics) => Self::new(ErrorKind::Definition(diagnostics), message),
            catalog::Error::NotFound { kind, .. } => Self::new(ErrorKind::NotFound(kind.into()), message),
            catalog::Error::Refused { reason, .. } => {
                Self::refused(message).detail("reason", serde_json::json!(reason))
            }
        };
        Self { hint, ..error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.code {
            Code::InvalidInput => ErrorKind::Invalid,
            Code::Io => ErrorKind::Internal,
            _ => ErrorKind::Refused,
        };
        Self { hint: failure.hint, ..Self::new(kind, failure.message) }
    }
}

/// For use cases that are called from inside a step.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Invalid | ErrorKind::NotFound(_) => Code::InvalidInput,
            ErrorKind::Definition(_) | ErrorKind::Refused => Code::Setup,
            ErrorKind::Damaged | ErrorKind::JournalMismatch | ErrorKind::Internal => Code::Io,
        };
        Self { hint: error.hint, ..Self::new(code, error.message) }
    }
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::Invalid(_) => Self::invalid(error),
            _ => Self::refused(error),
        }
    }
}
