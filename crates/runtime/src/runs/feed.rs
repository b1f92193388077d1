//! When runs changed: every change of status in order, and a bookmark for each reader of those.

use rondo_machine::Millis;
pub use rondo_store::RunChange;

use crate::access::Role;
use crate::{Caller, Result, Run};

const WHAT: &str = "follow the runs of all of them";

/// The changes after the one numbered `after`, in any workspace. Oldest first.
pub fn changes_after(caller: &Caller, after: i64, limit: u32) -> Result<Vec<RunChange>> {
    caller.check_unlimited(WHAT)?;
    Ok(caller.runtime.store.run_changes(after, limit)?)
}

/// The number of the last change that `reader` has dealt with. A new reader begins at the latest change.
pub fn subscribe(caller: &Caller, reader: &str) -> Result<i64> {
    caller.check_unlimited(WHAT)?;
    let store = &caller.runtime.store;
    if let Some(bookmark) = store.bookmark(reader)? {
        return Ok(bookmark);
    }
    let latest = store.last_run_change()?;
    store.set_bookmark(reader, Some(latest))?;
    Ok(latest)
}

/// Records that `reader` has dealt with the changes up to the one with this number.
pub fn move_bookmark(caller: &Caller, reader: &str, change: i64) -> Result<()> {
    caller.check_unlimited(WHAT)?;
    Ok(caller.runtime.store.set_bookmark(reader, Some(change))?)
}

/// Forgets `reader`, so that it is not told of the past if it comes back.
pub fn unsubscribe(caller: &Caller, reader: &str) -> Result<()> {
    caller.check_unlimited(WHAT)?;
    let store = &caller.runtime.store;
    if store.bookmark(reader)?.is_some() {
        store.set_bookmark(reader, None)?;
    }
    Ok(())
}

/// When a run's journal last grew, or else when the run was created.
pub fn updated_at(caller: &Caller, run: &Run) -> Result<Millis> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.last_event_at(run.key)?.unwrap_or(run.created_at))
}
