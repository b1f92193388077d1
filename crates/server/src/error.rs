//! The error body, and the status that goes with each kind of error.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rondo_runtime::{Error, ErrorCode, ErrorKind, Particulars};
use rondo_spec::Object;
use serde::Serialize;
use utoipa::ToSchema;

/// What a handler gives: a JSON body, or the error body.
pub type JsonResult<T> = Result<Json<T>, ApiError>;
/// What a handler gives that creates something.
pub type Created<T> = Result<(StatusCode, Json<T>), ApiError>;

/// A reply that says why a request was not carried out.
#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub problem: Box<Problem>,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: Problem,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    pub code: String,
    pub message: String,
    /// `field` and `reason` for a mistake in the request, and `hint` where there is a next step.
    #[schema(value_type = Object)]
    pub details: Object,
}

/// The codes that the server gives by itself. Those of use cases are [`ErrorCode`]s. The API shows these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum HttpCode {
    AuthenticationRequired,
    ForeignHost,
    ForeignOrigin,
    InternalError,
    InvalidDefinition,
    JournalMismatch,
    MethodNotAllowed,
    Refused,
    RequestValidationError,
    RouteNotFound,
    TooManyCommands,
}

impl HttpCode {
    fn status(self) -> StatusCode {
        match self {
            Self::AuthenticationRequired => StatusCode::UNAUTHORIZED,
            Self::ForeignHost | Self::ForeignOrigin => StatusCode::FORBIDDEN,
            Self::RouteNotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::InvalidDefinition | Self::JournalMismatch | Self::Refused => StatusCode::CONFLICT,
            Self::RequestValidationError => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyCommands => StatusCode::TOO_MANY_REQUESTS,
            Self::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl ApiError {
    pub fn new(code: HttpCode, message: impl Into<String>) -> Self {
        let problem = Problem { code: code.to_string(), message: message.into(), details: Object::new() };
        Self { status: code.status(), problem: Box::new(problem) }
    }
}

impl From<Error> for ApiError {
    /// The error's kind gives the status and the code, unless it has a code of its own.
    fn from(Error { kind, message, hint, particulars }: Error) -> Self {
        let Particulars { code, mut details } = *particulars.unwrap_or_default();
        let mut error = match kind {
            ErrorKind::Refused => Self::new(HttpCode::Refused, message),
            ErrorKind::JournalMismatch => Self::new(HttpCode::JournalMismatch, message),
            ErrorKind::Definition(diagnostics) => {
                details.insert("diagnostics".into(), serde_json::json!(diagnostics));
                Self::new(HttpCode::InvalidDefinition, message)
            }
            ErrorKind::Invalid => Self::new(HttpCode::RequestValidationError, message),
            ErrorKind::NotFound(subject) => {
                let code = format!("{}_not_found", subject.to_string().replace(' ', "_"));
                let problem = Problem { code, message, details: Object::new() };
                Self { status: StatusCode::NOT_FOUND, problem: Box::new(problem) }
            }
            ErrorKind::Damaged | ErrorKind::Internal => {
                tracing::error!(error = message, "a request failed");
                Self::new(HttpCode::InternalError, message)
            }
        };
        if let Some(code) = code {
            error.problem.code = code.to_string();
            error.status = match code {
                ErrorCode::InsufficientRole | ErrorCode::WorkspaceAccessDenied => StatusCode::FORBIDDEN,
                ErrorCode::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                _ => error.status,
            };
        }
        if let Some(hint) = hint {
            details.insert("hint".into(), hint.into());
        }
        error.problem.details = details;
        error
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(ErrorBody { error: *self.problem })).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
