//! Versions: a request names the version of what a person saw, and is refused once that has changed.

use serde::Serialize;

use crate::{Error, ErrorCode, Result, digest};

/// A short name for `state`, which changes whenever that does.
pub fn version_of(state: &impl Serialize) -> String {
    digest(&serde_json::to_vec(state).unwrap_or_default())[..16].into()
}

/// Refuses a request about `what` unless the version that was `seen` is the `current` one.
pub fn require_version(what: &str, seen: &str, current: &str) -> Result<()> {
    if seen == current {
        return Ok(());
    }
    Err(Error::refused(format!("{what} has changed since you saw it, so nothing was done"))
        .with_hint("look at it again")
        .coded(ErrorCode::VersionConflict))
}
