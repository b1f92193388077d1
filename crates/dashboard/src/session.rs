//! Signing in. Sessions live in memory, so a restart of the server ends them.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use rondo_runtime::access::{Role, Token, random_hex};
use rondo_runtime::{Result, Runtime};
use rondo_store::digest;

use crate::visit::{Done, Fields, Visit, html_response};
use crate::{Dashboard, layout};

/// A script that signs in again and again must not fill the memory.
const MAX_SESSIONS: usize = 10_000;

pub struct Sessions {
    /// Browsers share cookies among ports, so each server has a name of its own.
    cookie: String,
    /// Both are keyed by the digest of the secret, so that a lookup's timing tells nothing.
    invitations: Mutex<HashMap<String, Token>>,
    open: Mutex<HashMap<String, Session>>,
}

#[derive(Clone)]
pub struct Session {
    key: String,
    proof: Proof,
    /// Every form carries it, and another site cannot read it.
    pub form_token: String,
    /// What the last action had to say, for the next page to show.
    pub notice: Option<Notice>,
}

#[derive(Clone)]
pub struct Notice {
    pub is_problem: bool,
    pub text: String,
}

#[derive(Clone)]
enum Proof {
    Link(Token),
    /// Checked at every request, so that revoking it ends the session.
    Token(String),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sessions {
    pub fn new() -> Result<Self> {
        Ok(Self {
            cookie: format!("rondo_{}", random_hex::<4>()?),
            invitations: Mutex::default(),
            open: Mutex::default(),
        })
    }

    pub fn invite(&self, who: Token) -> Result<String> {
        let code = random_hex::<24>()?;
        lock(&self.invitations).insert(digest(code.as_bytes()), who);
        Ok(code)
    }

    pub fn find(&self, runtime: &Runtime, headers: &HeaderMap) -> Result<Option<(Session, Token)>> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let value = lines
            .flat_map(|line| line.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(&self.cookie)?.strip_prefix('='));
        let Some(session) = value.and_then(|value| lock(&self.open).get(&digest(value.as_bytes())).cloned()) else {
            return Ok(None);
        };
        let who = match &session.proof {
            Proof::Link(who) => Some(who.clone()),
            Proof::Token(token) => runtime.store.token_of(token)?,
        };
        Ok(who.map(|who| (session, who)))
    }

    pub fn set_notice(&self, session: &Session, notice: Option<Notice>) {
        lock(&self.open).entry(session.key.clone()).and_modify(|session| session.notice = notice);
    }

    fn begin(&self, proof: Proof) -> Result<Response> {
        let value = random_hex::<24>()?;
        let key = digest(value.as_bytes());
        let mut open = lock(&self.open);
        if open.len() >= MAX_SESSIONS {
            open.retain(|_, session| matches!(session.proof, Proof::Link(_)));
        }
        open.insert(key.clone(), Session { key, proof, form_token: random_hex::<24>()?, notice: None });
        let cookie = format!("{}={value}; Path=/; HttpOnly; SameSite=Lax", self.cookie);
        Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
    }
}

pub async fn arrive(State(dashboard): State<Dashboard>, RawQuery(query): RawQuery) -> Response {
    let query = Fields::parse(query.unwrap_or_default().as_bytes());
    let Some(code) = query.get("code") else { return form(StatusCode::OK, None) };
    let invited = lock(&dashboard.sessions.invitations).remove(&digest(code.as_bytes()));
    let refusal = "This link has been used, or is from an earlier start of the server.";
    admit(&dashboard, Ok(invited.map(Proof::Link)), refusal)
}

pub async fn sign_in(State(dashboard): State<Dashboard>, body: Bytes) -> Response {
    let token = Fields::parse(&body).get("token").unwrap_or_default().trim().to_owned();
    let known = tokio::task::block_in_place(|| dashboard.runtime.store.token_of(&token));
    admit(
        &dashboard,
        known.map(|who| who.filter(|who| who.role != Role::Worker).map(|_| Proof::Token(token))).map_err(Into::into),
        "That token is unknown, revoked or a worker's.",
    )
}

pub fn sign_out(visit: &Visit) -> Result<Done> {
    lock(&visit.dashboard.sessions.open).remove(&visit.session.key);
    Ok(Done::new("/sign-in", "Signed out."))
}

fn admit(dashboard: &Dashboard, proof: Result<Option<Proof>>, refusal: &str) -> Response {
    match proof.and_then(|proof| proof.map(|proof| dashboard.sessions.begin(proof)).transpose()) {
        Ok(Some(welcome)) => welcome,
        Ok(None) => form(StatusCode::UNAUTHORIZED, Some(refusal)),
        Err(error) => form(StatusCode::INTERNAL_SERVER_ERROR, Some(&error.message)),
    }
}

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
