//! Who is signed in: the cookies, and the links that sign in once. Sessions themselves are stored.

use std::collections::HashMap;
use std::sync::Mutex;

use axum::http::{HeaderMap, header};
use rondo_runtime::access::{self, SESSION_LIFETIME};
use rondo_runtime::lock::locked;
use rondo_runtime::{Caller, Result, Runtime, digest, random_hex};

use crate::fields::{Fields, encode};

/// For how long the page that asked for a sign-in is remembered, in seconds.
const RETURN_SECONDS: u32 = 900;

pub struct Sessions {
    /// The cookie's name. Browsers share cookies among ports, so each store has its own.
    cookie: String,
    /// The user whom each unused link signs in, by the digest of its code, so that a lookup's timing tells nothing.
    invitations: Mutex<HashMap<String, String>>,
}

/// One signed-in browser.
pub struct Session {
    pub secret: String,
    /// Every form carries it, and another site cannot read it.
    pub form_token: String,
}

impl Sessions {
    pub fn new(runtime: &Runtime) -> Result<Self> {
        Ok(Self { cookie: format!("rondo_{}", access::session_realm(runtime)?), invitations: Mutex::default() })
    }

    /// Makes the code of a link that signs `user` in once.
    pub fn invite(&self, user: &str) -> Result<String> {
        let code = random_hex::<24>()?;
        locked(&self.invitations).insert(digest(code.as_bytes()), user.into());
        Ok(code)
    }

    /// The session that a request's cookie names, and whose it is.
    pub fn find(&self, runtime: &Runtime, headers: &HeaderMap) -> Result<Option<(Session, Caller)>> {
        let Some(secret) = cookie(headers, &self.cookie) else { return Ok(None) };
        let session = Session { secret: secret.into(), form_token: digest(format!("forms of {secret}").as_bytes()) };
        Ok(access::session_caller(runtime, secret)?.map(|caller| (session, caller)))
    }

    /// Uses up a link, and gives the cookie of its session. `None` if the code is not that of an unused link.
    pub fn begin_with_link(&self, runtime: &Runtime, code: &str) -> Result<Option<String>> {
        let Some(user) = locked(&self.invitations).remove(&digest(code.as_bytes())) else { return Ok(None) };
        Ok(Some(self.cookie_for(&access::begin_local_session(runtime, &user)?)))
    }

    /// Gives the cookie of a new session for a token. `None` if the token is unknown, revoked or a worker's.
    pub fn begin_with_token(&self, runtime: &Runtime, secret: &str) -> Result<Option<String>> {
        Ok(access::begin_session(runtime, secret)?.map(|secret| self.cookie_for(&secret)))
    }

    fn cookie_for(&self, secret: &str) -> String {
        format!("{}={secret}; Path=/; HttpOnly; SameSite=Lax; Max-Age={}", self.cookie, SESSION_LIFETIME.as_secs())
    }

    /// The cookie that has the one-time link lead to `page`, or with none forgets that.
    pub fn return_cookie(&self, page: Option<&str>) -> String {
        let (value, seconds) = page.map_or((String::new(), 0), |page| (encode([("back", page)]), RETURN_SECONDS));
        format!("{}_back={value}; Path=/sign-in; HttpOnly; SameSite=Lax; Max-Age={seconds}", self.cookie)
    }

    /// The page that [`Self::return_cookie`] named.
    pub fn page_to_return_to(&self, headers: &HeaderMap) -> Option<String> {
        let value = cookie(headers, &format!("{}_back", self.cookie))?;
        Fields::parse(value.as_bytes()).back().map(String::from)
    }
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}
