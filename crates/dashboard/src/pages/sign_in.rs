//! Signing in, with the one-time link or with a token, and signing out.

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use maud::html;
use rondo_runtime::{Result, access};

use crate::fields::Fields;
use crate::form::{Checked, Done, Sent};
use crate::layout::{self, html_response};
use crate::state::Dashboard;
use crate::visit::Visit;

/// Signs in with the code of a link. Without a code, it shows the form.
pub async fn with_link(State(dashboard): State<Dashboard>, RawQuery(query): RawQuery, headers: HeaderMap) -> Response {
    let query = Fields::parse(query.unwrap_or_default().as_bytes());
    let wanted = dashboard.sessions.page_to_return_to(&headers);
    let Some(code) = query.get("code") else { return form(StatusCode::OK, None, wanted.as_deref()) };
    let cookie = tokio::task::block_in_place(|| dashboard.sessions.begin_with_link(&dashboard.runtime, code));
    respond(
        &dashboard,
        cookie,
        wanted.as_deref(),
        "This link has been used, or is from an earlier start of the server.",
    )
}

/// Signs in with the token in the form.
pub async fn with_token(State(dashboard): State<Dashboard>, body: Bytes) -> Response {
    let fields = Fields::parse(&body);
    let secret = fields.get("token").unwrap_or_default().trim();
    let cookie = tokio::task::block_in_place(|| dashboard.sessions.begin_with_token(&dashboard.runtime, secret));
    respond(&dashboard, cookie, fields.back(), "That token is unknown, revoked or a worker's.")
}

pub fn sign_out(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.if_still("who is signed in", &visit.caller.name(), || {
        let end = if visit.fields.get("everywhere").is_some() { access::end_all_sessions } else { access::end_session };
        end(&visit.dashboard.runtime, &visit.session.secret)?;
        Ok(Done::new("Signed out.").at("/sign-in"))
    })
}

/// The answer to a request without a session. Signing in, either way, then leads to the page that was `wanted`.
pub fn ask(dashboard: &Dashboard, wanted: Option<&str>) -> Response {
    let remembered = wanted.map(|page| (header::SET_COOKIE, dashboard.sessions.return_cookie(Some(page))));
    (AppendHeaders(remembered), form(StatusCode::UNAUTHORIZED, None, wanted)).into_response()
}

/// Sets the new session's cookie and leads on. With no session, it shows the form with `refusal`.
fn respond(dashboard: &Dashboard, cookie: Result<Option<String>>, wanted: Option<&str>, refusal: &str) -> Response {
    match cookie {
        Ok(Some(cookie)) => {
            let cookies = [cookie, dashboard.sessions.return_cookie(None)].map(|cookie| (header::SET_COOKIE, cookie));
            (AppendHeaders(cookies), Redirect::to(wanted.unwrap_or("/"))).into_response()
        }
        Ok(None) => form(StatusCode::UNAUTHORIZED, Some(refusal), wanted),
        Err(error) => form(StatusCode::INTERNAL_SERVER_ERROR, Some(&error.message), wanted),
    }
}

/// The page that asks for a token.
fn form(status: StatusCode, problem: Option<&str>, wanted: Option<&str>) -> Response {
    let body = html! {
        main.sign-in {
            img src="/assets/icon.svg" alt="" width="36" height="36";
            h1 { "Sign in to Rondo" }
            @if let Some(problem) = problem { p.notice.problem role="alert" { (problem) } }
            p.quiet { "Open the link that " code { "rondo serve" } " printed, or paste a token from "
                code { "rondo token create --user NAME" } "." }
            form.fields method="post" action="/sign-in" {
                input type="hidden" name="back" value=[wanted];
                label { "Token" input type="password" name="token" required autocomplete="off"; }
                button.primary { "Sign in" }
            }
        }
    };
    html_response(status, layout::document("Sign in", body))
}
