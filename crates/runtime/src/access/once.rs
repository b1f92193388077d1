//! Requests that are carried out once, however often they are sent.

use rondo_store::RequestState;
use serde_json::Value;

use super::{Caller, SESSION_LIFETIME};
use crate::{Error, Result, digest};

/// Calls `act` and keeps its reply, which is all that a repeat with the same `key` gets. A request that fails is not
/// kept, and can be sent again.
pub fn once(caller: &Caller, key: &str, act: impl FnOnce() -> Result<Value>) -> Result<Value> {
    let (runtime, key) = (&caller.runtime, own_key(caller, key));
    // A repeat that overtakes the first request waits for its reply. Requests share 256 locks.
    let _lock = runtime.home.lock(&format!("request {key:.2}"))?;
    match runtime.store.request(&key)? {
        Some(RequestState::Answered(reply)) => return Ok(reply),
        Some(RequestState::Begun) => {
            return Err(Error::refused("this was sent before and was cut off, so it may have been carried out")
                .with_hint("load the page again to see how things stand"));
        }
        None => {}
    }
    let now = runtime.now();
    runtime.store.begin_request(&key, now, now - SESSION_LIFETIME.as_millis() as i64)?;
    let reply = act();
    runtime.store.end_request(&key, reply.as_ref().ok())?;
    reply
}

/// The reply that [`once`] has kept for the caller's request with this key.
pub fn reply_to(caller: &Caller, key: &str) -> Result<Option<Value>> {
    Ok(match caller.runtime.store.request(&own_key(caller, key))? {
        Some(RequestState::Answered(reply)) => Some(reply),
        _ => None,
    })
}

/// Two people may choose the same key, and neither's request is a repeat of the other's.
fn own_key(caller: &Caller, key: &str) -> String {
    digest(format!("{}\n{key}", caller.name()).as_bytes())
}
