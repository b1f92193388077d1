//! Turns pages and actions into routes: finding the session, checking forms, and showing errors.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use maud::html;
use rondo_runtime::access::Role;
use rondo_runtime::{Error, ErrorKind, Result, digest};

use crate::fields::Fields;
use crate::layout::{self, Page, html_response};
use crate::pages::sign_in;
use crate::state::Dashboard;
use crate::visit::{Done, Visit};

/// A route that shows a page.
pub fn page(show: fn(&Visit) -> Result<Page>) -> MethodRouter<Dashboard> {
    get(async move |State(dashboard), Path(path), uri, headers: HeaderMap| {
        // The script's refreshes must not use up a notice that is meant for the page being opened.
        let is_refresh = headers.contains_key("x-refresh");
        with_visit(dashboard, path, uri, headers, Bytes::new(), move |visit| {
            let page = show(visit)?;
            if !is_refresh {
                visit.dashboard.sessions.set_notice(&visit.session, None);
            }
            Ok(html_response(StatusCode::OK, layout::render(visit, page)))
        })
        .await
    })
}

/// A route that takes a form from a person with `role`, and then redirects.
pub fn action(role: Role, act: fn(&Visit) -> Result<Done>) -> MethodRouter<Dashboard> {
    post(async move |State(dashboard), Path(path), uri, headers, body| {
        with_visit(dashboard, path, uri, headers, body, move |visit| {
            let forbid = |why: &str| Ok(error_page(visit, StatusCode::FORBIDDEN, &Error::refused(why)));
            let sent = visit.fields.get("form_token").unwrap_or_default();
            if digest(sent.as_bytes()) != digest(visit.session.form_token.as_bytes()) {
                return forbid("This form is not from this session. Reload the page and try again.");
            }
            if !visit.may(role) {
                let (needed, own) = (role.name(), visit.caller.role().name());
                return forbid(&format!("This needs the role `{needed}`, and yours is `{own}`."));
            }
            let done = act(visit)?;
            visit.dashboard.sessions.set_notice(&visit.session, Some(done.notice));
            Ok(Redirect::to(&done.to).into_response())
        })
        .await
    })
}

/// Calls `answer` on a thread that may block. A request without a session gets the sign-in form instead.
async fn with_visit(
    dashboard: Dashboard,
    path: HashMap<String, String>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
    answer: impl FnOnce(&Visit) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = tokio::task::spawn_blocking(move || {
        let (session, caller) = match dashboard.sessions.find(&dashboard.runtime, &headers) {
            Ok(Some(found)) => found,
            Ok(None) => return sign_in::form(StatusCode::UNAUTHORIZED, None),
            Err(error) => return sign_in::form(StatusCode::INTERNAL_SERVER_ERROR, Some(&error.message)),
        };
        let fields = Fields::parse(&[uri.query().unwrap_or_default().as_bytes(), b"&", &body].concat());
        let visit = Visit { dashboard, caller, session, uri, fields, path };
        answer(&visit).unwrap_or_else(|error| error_page(&visit, status_of(&error), &error))
    });
    match answered.await {
        Ok(response) => response,
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "Rondo itself failed on this page.").into_response(),
    }
}

fn error_page(visit: &Visit, status: StatusCode, error: &Error) -> Response {
    let body = html! {
        p.notice.problem role="alert" { (error.message) }
        @if let Some(hint) = &error.hint { p { (hint) } }
        @if visit.fields.get("form_token").is_some() { p.quiet { "The browser's back button returns to what you entered." } }
    };
    html_response(status, layout::render(visit, Page::new("That did not work", body)))
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        ErrorKind::Definition(_) | ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::NotFound(_) => StatusCode::NOT_FOUND,
        ErrorKind::Refused | ErrorKind::JournalMismatch => StatusCode::CONFLICT,
        ErrorKind::Damaged | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
