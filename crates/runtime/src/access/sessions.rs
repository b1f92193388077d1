//! Sessions: a browser's stand-in for a token, or for the person at the machine. They outlive the server.

use std::time::Duration;

use rondo_store::SessionOwner;

use super::{Caller, Role};
use crate::{Result, Runtime, digest, random_hex};

/// How long a session lasts unless it is ended, or its token is revoked.
pub const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Begins a session for the person at the machine, and gives its secret.
pub fn begin_local_session(runtime: &Runtime, user: &str) -> Result<String> {
    begin(runtime, &SessionOwner { user: user.into(), token: None })
}

/// Begins a session with a token's secret, and gives its own. `None` if the token is unknown, revoked or a worker's.
pub fn begin_session(runtime: &Runtime, token_secret: &str) -> Result<Option<String>> {
    let Some(token) = runtime.store.token_of(token_secret)?.filter(|token| token.role >= Role::Viewer) else {
        return Ok(None);
    };
    begin(runtime, &SessionOwner { user: token.user.clone(), token: Some(token) }).map(Some)
}

fn begin(runtime: &Runtime, owner: &SessionOwner) -> Result<String> {
    let (secret, now) = (random_hex::<24>()?, runtime.now());
    runtime.store.add_session(&secret, owner, now, now + SESSION_LIFETIME.as_millis() as i64)?;
    Ok(secret)
}

/// Whoever has the session with this secret, unless it has ended.
pub fn session_caller(runtime: &Runtime, secret: &str) -> Result<Option<Caller>> {
    Ok(runtime.store.session(secret, runtime.now())?.map(|owner| match owner.token {
        Some(token) => Caller::of_token(runtime, &token),
        None => Caller::local(runtime, &owner.user),
    }))
}

pub fn end_session(runtime: &Runtime, secret: &str) -> Result<()> {
    Ok(runtime.store.remove_session(secret)?)
}

/// Ends a session, and all others that its user began in the same way.
pub fn end_all_sessions(runtime: &Runtime, secret: &str) -> Result<()> {
    Ok(runtime.store.remove_sessions_like(secret)?)
}

/// A few characters that tell this store's sessions from another's, and give nothing away.
pub fn session_realm(runtime: &Runtime) -> Result<String> {
    Ok(digest(format!("sessions of {}", runtime.store.identity()?).as_bytes())[..8].into())
}
