//! The store's format, as the steps that build it.

use std::fs::File;
use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::{Error, Result};

/// One entry for each format version, with one script for each group of tables. A released entry never changes.
const MIGRATIONS: &[&[&str]] = &[
    &[
        include_str!("migrations/1/runs.sql"), // runs, journal, audit
        include_str!("migrations/1/routines.sql"),
        include_str!("migrations/1/tasks.sql"), // tasks, disabled tools
        include_str!("migrations/1/reservations.sql"),
        include_str!("migrations/1/access.sql"), // tokens, users
        include_str!("migrations/1/definitions.sql"),
        include_str!("migrations/1/changes.sql"), // what follows the runs' statuses
        include_str!("migrations/1/workers.sql"),
    ],
    &[
        include_str!("migrations/2/workspaces.sql"),
        include_str!("migrations/2/budgets.sql"),
        include_str!("migrations/2/drains.sql"),
        include_str!("migrations/2/hosts.sql"),
        include_str!("migrations/2/sessions.sql"), // sessions, requests
        include_str!("migrations/2/pull_requests.sql"),
    ],
];

/// Runs the migrations that the store lacks, in one transaction.
pub(crate) fn bring_up_to_date(connection: &mut Connection, dir: &Path) -> Result<()> {
    if pending(connection)?.is_empty() {
        return Ok(());
    }
    // SQLite does not wait for others when it changes the journal mode, so first uses go one at a time.
    let lock = File::create(dir.join("migrate.lock"))?;
    lock.lock()?;
    // Every commit writes whole pages, and a step's rows are a few hundred bytes. An existing store keeps its size.
    connection.pragma_update(None, "page_size", 2048)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for script in pending(&transaction)?.iter().copied().flatten() {
        transaction.execute_batch(script)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}

/// The migrations that the store lacks, or an error if it is newer than this release.
fn pending(connection: &Connection) -> Result<&'static [&'static [&'static str]]> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    MIGRATIONS.get(found as usize..).ok_or(Error::TooNew { found, known: MIGRATIONS.len() as u32 })
}
