//! Turns pages and actions into routes: finding the session, carrying a form out once, and showing errors.

use std::collections::HashMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use maud::html;
use rondo_runtime::access::{self, Role};
use rondo_runtime::{Error, ErrorCode, ErrorKind, Result, digest, random_hex};
use serde_json::json;

use crate::fields::{Fields, encode, with_field};
use crate::form::{Checked, Done, Sent};
use crate::layout::{self, Page, html_response};
use crate::pages::sign_in;
use crate::show::text;
use crate::state::Dashboard;
use crate::visit::Visit;

/// The header of the script's requests. In a refresh it lists the frozen parts that the page holds.
const SCRIPT: &str = "x-rondo";

/// What a handler gets of a request.
struct Request {
    dashboard: Dashboard,
    path: HashMap<String, String>,
    uri: Uri,
    headers: HeaderMap,
    /// Set if it sends a form.
    body: Option<Bytes>,
}

/// A route that shows a page.
pub fn page(show: fn(&Visit) -> Result<Page>) -> MethodRouter<Dashboard> {
    get(async move |State(dashboard), Path(path), uri, headers| {
        let request = Request { dashboard, path, uri, headers, body: None };
        request.answer(move |visit, _| Ok(html_response(StatusCode::OK, layout::render(visit, show(visit)?)))).await
    })
}

/// A route that takes a form from a person with `role`. However often that is sent, it is carried out once.
pub fn action(role: Role, act: fn(&Visit, Sent) -> Result<Checked>) -> MethodRouter<Dashboard> {
    post(async move |State(dashboard), Path(path), uri, headers, body: Bytes| {
        let request = Request { dashboard, path, uri, headers, body: Some(body) };
        request.answer(move |visit, wants_json| submit(visit, role, act, wants_json)).await
    })
}

fn submit(visit: &Visit, role: Role, act: fn(&Visit, Sent) -> Result<Checked>, wants_json: bool) -> Result<Response> {
    let fields = &visit.fields;
    if digest(fields.get("form_token").unwrap_or_default().as_bytes()) != digest(visit.session.form_token.as_bytes()) {
        let error = Error::refused("this form is from another session").coded(ErrorCode::VersionConflict);
        return Ok(error_response(visit, StatusCode::FORBIDDEN, &error, wants_json));
    }
    visit.caller.require(role, "this")?;
    let (Some(seen), Some(_)) = (fields.get("seen"), fields.get("once")) else {
        return Err(Error::invalid("the form does not say what it is about").with_hint("load the page again"));
    };
    // With other fields it is another request, as after going back to add a second task.
    let key = digest(format!("{} {}", visit.uri.path(), encode(fields.pairs())).as_bytes());
    let key = &key[..32];
    let reply = access::once(&visit.caller, key, || Ok(json!(act(visit, Sent::new(seen, key))?)))?;
    let done: Done = serde_json::from_value(reply).map_err(|why| Error::new(ErrorKind::Damaged, why))?;
    let to = done.to.as_deref().or(fields.back()).unwrap_or("/");
    let url = with_field(to, "done", key);
    if wants_json {
        return Ok(
            Json(json!({"to": to, "url": url, "text": done.text, "is_problem": done.is_problem})).into_response()
        );
    }
    Ok(Redirect::to(&url).into_response())
}

impl Request {
    /// Calls `answer` on a thread that may block, with whether the script sent a form and reads JSON. A request without
    /// a session gets the sign-in form instead.
    async fn answer(self, answer: impl FnOnce(&Visit, bool) -> Result<Response> + Send + 'static) -> Response {
        let answered = tokio::task::spawn_blocking(move || {
            let Self { dashboard, path, uri, headers, body } = self;
            let from_script = headers.get(SCRIPT).and_then(|value| value.to_str().ok());
            let query = uri.query().unwrap_or_default().as_bytes();
            let fields = Fields::parse(&[query, b"&", body.as_deref().unwrap_or_default()].concat());
            let Some((session, caller)) = dashboard.sessions.find(&dashboard.runtime, &headers)? else {
                let wanted = if body.is_some() { fields.back() } else { uri.path_and_query().map(|it| it.as_str()) };
                return Ok(sign_in::ask(&dashboard, wanted.filter(|_| from_script.is_none())));
            };
            let held = from_script.unwrap_or_default().split(',').map(String::from).collect();
            let visit = Visit { dashboard, caller, session, uri, fields, path, nonce: random_hex::<12>()?, held };
            let wants_json = from_script.is_some() && body.is_some();
            let answered = answer(&visit, wants_json);
            Ok::<_, Error>(
                answered.unwrap_or_else(|error| error_response(&visit, status_of(&error), &error, wants_json)),
            )
        });
        match answered.await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.message).into_response(),
            Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "Rondo itself failed on this page.").into_response(),
        }
    }
}

fn error_response(visit: &Visit, status: StatusCode, error: &Error, wants_json: bool) -> Response {
    let (field, is_stale) = (error.faulty_field(), error.code() == Some(ErrorCode::VersionConflict));
    let hint = text::hint(error.hint.as_deref()).filter(|_| field.is_none() && !is_stale);
    let mut message = text::sentence(&error.message);
    if let ErrorKind::Definition(mistakes) = &error.kind {
        message.extend(mistakes.iter().map(|mistake| format!("\n{mistake}")));
    }
    message.extend(hint.map(|hint| format!("\n{}", text::sentence(hint))));
    if wants_json {
        let (field, reason) = field.map(|(field, reason)| (field, text::sentence(reason))).unzip();
        let body = json!({"message": message, "field": field, "reason": reason, "is_stale": is_stale});
        return (status, Json(body)).into_response();
    }
    let body = html! {
        p.notice.problem role="alert" { (text::inline(&message)) }
        p { a href=(visit.fields.back().unwrap_or("/")) { "Go back" } }
    };
    html_response(status, layout::render(visit, Page::new("That did not work", body).still()))
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        _ if error.code() == Some(ErrorCode::InsufficientRole) => StatusCode::FORBIDDEN,
        ErrorKind::Definition(_) | ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::NotFound(_) => StatusCode::NOT_FOUND,
        ErrorKind::Refused | ErrorKind::JournalMismatch => StatusCode::CONFLICT,
        ErrorKind::Damaged | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
