//! Signing in, with the one-time link or with a token, and signing out.

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use rondo_runtime::Result;

use crate::fields::Fields;
use crate::layout::{self, html_response};
use crate::state::Dashboard;
use crate::visit::{Done, Visit};

/// Signs in with the code of a link. Without a code, it shows the form.
pub async fn with_link(State(dashboard): State<Dashboard>, RawQuery(query): RawQuery) -> Response {
    let query = Fields::parse(query.unwrap_or_default().as_bytes());
    let Some(code) = query.get("code") else { return form(StatusCode::OK, None) };
    let cookie = dashboard.sessions.begin_with_link(code);
    respond(cookie, "This link has been used, or is from an earlier start of the server.")
}

/// Signs in with the token in the form.
pub async fn with_token(State(dashboard): State<Dashboard>, body: Bytes) -> Response {
    let fields = Fields::parse(&body);
    let secret = fields.get("token").unwrap_or_default().trim();
    let cookie = tokio::task::block_in_place(|| dashboard.sessions.begin_with_token(&dashboard.runtime, secret));
    respond(cookie, "That token is unknown, revoked or a worker's.")
}

pub fn sign_out(visit: &Visit) -> Result<Done> {
    visit.dashboard.sessions.end(&visit.session);
    Ok(Done::new("/sign-in", "Signed out."))
}

/// Sets the new session's cookie and leads to the inbox. With no session, it shows the form with `refusal`.
fn respond(cookie: Result<Option<String>>, refusal: &str) -> Response {
    match cookie {
        Ok(Some(cookie)) => ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response(),
        Ok(None) => form(StatusCode::UNAUTHORIZED, Some(refusal)),
        Err(error) => form(StatusCode::INTERNAL_SERVER_ERROR, Some(&error.message)),
    }
}

/// The page that asks for a token.
pub fn form(status: StatusCode, problem: Option<&str>) -> Response {
    let body = html! {
        main.sign-in {
            h1 { "Sign in to Rondo" }
            @if let Some(problem) = problem { p.notice.problem role="alert" { (problem) } }
            p.quiet { "Open the link that " code { "rondo serve" } " printed, or paste a token from "
                code { "rondo token create --user NAME" } "." }
            form.fields method="post" action="/sign-in" {
                label { "Token" input type="password" name="token" required autocomplete="off"; }
                button.primary { "Sign in" }
            }
        }
    };
    html_response(status, layout::document("Sign in", body))
}
