//! The error body, and the status that goes with each kind of error.

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rondo_runtime::access::ACCESS_DENIED;
use rondo_runtime::{Error, ErrorKind, Particulars};
use rondo_spec::Object;
use serde::Serialize;
use utoipa::ToSchema;

pub type Reply<T> = Result<Json<T>, ApiError>;
pub type Created<T> = Result<(StatusCode, Json<T>), ApiError>;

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

/// A browser gets a page, and any other client the error body.
pub async fn no_route(headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|kinds| kinds.to_str().ok());
    if accepted.is_some_and(|kinds| kinds.contains("text/html")) {
        return rondo_dashboard::no_such_page().await;
    }
    let message = "there is no such route; /api/v1/openapi.json lists them";
    ApiError::new(StatusCode::NOT_FOUND, "route_not_found", message).into_response()
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            problem: Box::new(Problem { code: code.into(), message: message.into(), details: Object::new() }),
        }
    }

    pub fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route does not take that method")
    }
}

impl From<Error> for ApiError {
    fn from(Error { kind, message, hint, particulars }: Error) -> Self {
        let Particulars { code, mut details } = *particulars.unwrap_or_default();
        let (status, usual) = match kind {
            ErrorKind::Refused if code == Some(ACCESS_DENIED) => (StatusCode::FORBIDDEN, ACCESS_DENIED.into()),
            ErrorKind::Refused => (StatusCode::CONFLICT, "refused".into()),
            ErrorKind::Definition(diagnostics) => {
                details.insert("diagnostics".into(), serde_json::json!(diagnostics));
                (StatusCode::CONFLICT, "invalid_definition".into())
            }
            ErrorKind::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, "request_validation_error".into()),
            ErrorKind::NotFound(what) => (StatusCode::NOT_FOUND, format!("{}_not_found", what.replace(' ', "_"))),
            ErrorKind::Damaged | ErrorKind::Internal => {
                tracing::error!(error = message, "a request failed");
                (StatusCode::INTERNAL_SERVER_ERROR, "internal_error".into())
            }
        };
        details.extend(hint.map(|hint| ("hint".into(), hint.into())));
        Self { status, problem: Box::new(Problem { code: code.map_or(usual, String::from), message, details }) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(ErrorBody { error: *self.problem })).into_response()
    }
}
