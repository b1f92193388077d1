//! What runs have spent, and how they ended, in sums.

use rondo_machine::Millis;
use rondo_store::{Endings, SpendGroup, SpendRow};

use crate::{Caller, Result};

/// What was spent since a time in `workspace` or, with none named, in all that the caller reaches.
pub fn spend(caller: &Caller, workspace: Option<&str>, since: Millis, group: SpendGroup) -> Result<Vec<SpendRow>> {
    Ok(caller.runtime.store.spend(caller.within(workspace)?.as_deref(), since, group)?)
}

/// How the runs ended that did so since a time, in the same workspaces as for [`spend`].
pub fn endings(caller: &Caller, workspace: Option<&str>, since: Millis, group: SpendGroup) -> Result<Vec<Endings>> {
    Ok(caller.runtime.store.endings(caller.within(workspace)?.as_deref(), since, group)?)
}
