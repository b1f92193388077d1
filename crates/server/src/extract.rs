//! Bodies, queries and paths, refused with the API's error body and the name of the field at fault.

use std::fmt::Display;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use futures_util::StreamExt;
use rondo_runtime::{Error, ErrorCode};
use rondo_spec::catalog::MAX_FILE_BYTES;
use rondo_spec::json::{self, JsonError};
use serde::de::DeserializeOwned;

use crate::error::ApiError;

/// How long a body may pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A JSON object, whatever the `Content-Type` says. No body at all is an empty one.
pub struct Body<T>(pub T);

/// The query string. Keys that `T` does not know are left for other extractors.
pub struct Query<T>(pub T);

/// The parameters in the path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes = read(request).await?;
        let text = if bytes.trim_ascii().is_empty() { b"{}".as_slice() } else { &bytes };
        let value = json::parse(text).map_err(|fault| {
            let field = if let JsonError::TooDeep { key: Some(key) } = &fault { key } else { "body" };
            Error::field(field, format!("it {fault}"))
        })?;
        if !value.is_object() {
            return Err(Error::field("body", "it must be a JSON object").into());
        }
        Ok(Self(serde_path_to_error::deserialize(value).map_err(at_field)?))
    }
}

/// Reads a body up to the limit. One that says that it is larger is refused unread.
async fn read(request: Request) -> Result<Vec<u8>, Error> {
    let too_large = || Error::field("body", "it is past the limit of 8 MiB").coded(ErrorCode::RequestTooLarge);
    let length = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if length.is_some_and(|length: usize| length > MAX_FILE_BYTES) {
        return Err(too_large());
    }
    let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
    let cut_off = |why: &dyn Display| Error::field("body", format!("it did not arrive whole: {why}"));
    while let Some(chunk) = tokio::time::timeout(LONGEST_PAUSE, chunks.next()).await.map_err(|why| cut_off(&why))? {
        bytes.extend_from_slice(&chunk.map_err(|why| cut_off(&why))?);
        if bytes.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
    }
    Ok(bytes)
}

/// Turns an error of serde into one that names the field. The path of a missing field ends at the object that lacks it,
/// and only the message has its name.
fn at_field(error: serde_path_to_error::Error<impl Display>) -> Error {
    let (path, reason) = (error.path().to_string(), error.inner().to_string());
    let field = match (path.as_str(), reason.strip_prefix("missing field `").and_then(|rest| rest.split('`').next())) {
        (".", Some(key)) => key.to_owned(),
        // A type that reads itself by hand names the field in its message.
        (".", None) => match reason.split_once("`: ").and_then(|(field, why)| Some((field.strip_prefix('`')?, why))) {
            Some((field, why)) => return Error::field(field, why),
            None => "body".to_owned(),
        },
        (path, Some(key)) => format!("{path}.{key}"),
        (path, None) => path.to_owned(),
    };
    Error::field(&field, reason)
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(at_field)?))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let found = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(found.map_err(|why| Error::field("path", why.body_text()))?.0))
    }
}
