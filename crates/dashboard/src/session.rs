//! Who is signed in. Sessions live in memory, so a restart of the server ends them.

use std::collections::HashMap;
use std::sync::Mutex;

use axum::http::{HeaderMap, header};
use rondo_runtime::access::{self, Role};
use rondo_runtime::lock::locked;
use rondo_runtime::{Caller, Result, Runtime, digest, random_hex};

/// A script that signs in again and again must not fill the memory.
const MAX_SESSIONS: usize = 10_000;

/// The open sessions and the unused links. Both are keyed by the digest of their secret, so that a lookup's timing tells
/// nothing.
pub struct Sessions {
    /// The cookie's name. Browsers share cookies among ports, so each server has its own.
    cookie: String,
    /// The user whom each link signs in.
    invitations: Mutex<HashMap<String, String>>,
    open: Mutex<HashMap<String, Session>>,
}

/// One signed-in browser.
#[derive(Clone)]
pub struct Session {
    key: String,
    proof: Proof,
    /// Every form carries it, and another site cannot read it.
    pub form_token: String,
    /// What the last action had to say, for the next page to show.
    pub notice: Option<Notice>,
}

/// A line at the top of a page.
#[derive(Clone)]
pub struct Notice {
    pub is_problem: bool,
    pub text: String,
}

/// What a session was begun with.
#[derive(Clone)]
enum Proof {
    /// The one-time link, which stands for the person at the machine.
    Link { user: String },
    /// A token's secret. It is checked at every request, so that revoking it ends the session.
    Token(String),
}

impl Sessions {
    pub fn new() -> Result<Self> {
        Ok(Self {
            cookie: format!("rondo_{}", random_hex::<4>()?),
            invitations: Mutex::default(),
            open: Mutex::default(),
        })
    }

    /// Makes the code of a link that signs `user` in once.
    pub fn invite(&self, user: &str) -> Result<String> {
        let code = random_hex::<24>()?;
        locked(&self.invitations).insert(digest(code.as_bytes()), user.into());
        Ok(code)
    }

    /// The session that a request's cookie names, and whose it is.
    pub fn find(&self, runtime: &Runtime, headers: &HeaderMap) -> Result<Option<(Session, Caller)>> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let value = lines
            .flat_map(|line| line.split(';'))
            .find_map(|pair| pair.trim().strip_prefix(&self.cookie)?.strip_prefix('='));
        let Some(session) = value.and_then(|value| locked(&self.open).get(&digest(value.as_bytes())).cloned()) else {
            return Ok(None);
        };
        let caller = match &session.proof {
            Proof::Link { user } => Some(Caller::local(runtime, user)),
            Proof::Token(secret) => caller_of(runtime, secret)?,
        };
        Ok(caller.map(|caller| (session, caller)))
    }

    pub fn set_notice(&self, session: &Session, notice: Option<Notice>) {
        if let Some(session) = locked(&self.open).get_mut(&session.key) {
            session.notice = notice;
        }
    }

    /// Uses up a link, and gives the cookie of its session. `None` if the code is not that of an unused link.
    pub fn begin_with_link(&self, code: &str) -> Result<Option<String>> {
        let Some(user) = locked(&self.invitations).remove(&digest(code.as_bytes())) else { return Ok(None) };
        Ok(Some(self.begin(Proof::Link { user })?))
    }

    /// Gives the cookie of a new session for a token. `None` if the token is unknown, revoked or a worker's.
    pub fn begin_with_token(&self, runtime: &Runtime, secret: &str) -> Result<Option<String>> {
        match caller_of(runtime, secret)? {
            Some(caller) if caller.may(Role::Viewer) => Ok(Some(self.begin(Proof::Token(secret.into()))?)),
            _ => Ok(None),
        }
    }

    pub fn end(&self, session: &Session) {
        locked(&self.open).remove(&session.key);
    }

    /// Opens a session, and gives the value for `Set-Cookie`.
    fn begin(&self, proof: Proof) -> Result<String> {
        let value = random_hex::<24>()?;
        let key = digest(value.as_bytes());
        let mut open = locked(&self.open);
        if open.len() >= MAX_SESSIONS {
            open.retain(|_, session| matches!(session.proof, Proof::Link { .. }));
        }
        open.insert(key.clone(), Session { key, proof, form_token: random_hex::<24>()?, notice: None });
        Ok(format!("{}={value}; Path=/; HttpOnly; SameSite=Lax", self.cookie))
    }
}

/// Whoever has the token with this secret, unless it is unknown or revoked.
fn caller_of(runtime: &Runtime, secret: &str) -> Result<Option<Caller>> {
    Ok(access::authenticate(runtime, secret)?.map(|token| Caller::of_token(runtime, &token)))
}
