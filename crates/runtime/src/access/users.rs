//! Each user's default harness and model.

use rondo_spec::loops::Scope;

use super::{Caller, Role};
use crate::Result;

/// The caller's own defaults.
pub fn user_defaults(caller: &Caller) -> Result<Scope> {
    caller.require(Role::Viewer, "this")?;
    Ok(caller.runtime.store.user_defaults(&caller.name())?)
}

/// Changes the caller's own defaults, and gives them as they then stand.
pub fn change_user_defaults(caller: &Caller, change: impl FnOnce(&mut Scope)) -> Result<Scope> {
    caller.require(Role::Viewer, "this")?;
    Ok(caller.runtime.store.change_user_defaults(&caller.name(), change)?)
}
