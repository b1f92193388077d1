//! SQLite and blobs: the journal, the tables that readers use, and everything else that Rondo keeps.
//!
//! Each module adds methods to [`Store`], through its `read` and `write`.

mod access;
mod activity_runs;
mod audit;
mod blobs;
mod changes;
mod children;
mod definitions;
mod drains;
mod error;
mod forks;
mod garbage;
mod hosts;
mod journal;
mod listing;
mod migrations;
mod pull_requests;
mod quota;
mod receipts;
mod reservations;
mod routines;
mod runs;
mod sessions;
mod shares;
mod signals;
mod spend;
mod sql;
mod steps;
mod tasks;
#[cfg(test)]
mod tests;
mod tool_state;
mod wal;
mod workers;
mod workspaces;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::Connection;

pub use access::{Role, Token};
pub use audit::{AuditEntry, NewAuditEntry};
pub use blobs::{BlobDir, digest};
pub use changes::RunChange;
pub use definitions::{ChangeType, DefinitionChange, DefinitionRecord, DefinitionStatus, Stamp};
pub use drains::Drain;
pub use error::{Error, Result};
pub use forks::{Fork, KeptJournal};
pub use hosts::ListedHost;
pub use journal::{Batch, Summary};
pub use listing::RunFilter;
pub use pull_requests::PullRequestRow;
pub use receipts::Receipt;
pub use reservations::Reservation;
pub use routines::{RoutineState, SeenIssue};
pub use runs::{CallingStep, NewRun, OnWorkers, Run, RunKey, RunSetup, RunStatus};
pub use sessions::{RequestState, SessionOwner};
pub use shares::ShareRequest;
pub use signals::Signal;
pub use spend::{Endings, SpendGroup, SpendRow};
use sql::Transaction;
pub use steps::StepFilter;
pub use tasks::TaskTable;
pub use workers::{Files, Placement};
pub use workspaces::{PlacedWorkspace, RepositoryMark, Workspace};

/// How long a writer waits for others before giving up.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// With this many writes behind it, a connection is taken to have more to come. Most commands never get there.
const MANY_WRITES: u64 = 4;

/// One connection to the database, and the blobs beside it.
#[derive(Debug)]
pub struct Store {
    connection: Mutex<Connection>,
    writes: AtomicU64,
    pub blobs: BlobDir,
}

impl Store {
    /// Opens the store in `dir`, creating or upgrading it as needed.
    pub fn open(dir: &Path) -> Result<Self> {
        let mut connection = Connection::open(dir.join("rondo.db"))?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        migrations::bring_up_to_date(&mut connection, dir)?;
        connection.execute_batch(&format!(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
             PRAGMA wal_autocheckpoint = {};",
            wal::PAGES
        ))?;
        Ok(Self {
            connection: Mutex::new(connection),
            writes: AtomicU64::new(0),
            blobs: BlobDir::new(dir.join("blobs")),
        })
    }

    /// The connection, for reading.
    fn read(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `change` in one transaction, which is durable when this returns. It takes the write lock at the start,
    /// where SQLite can wait for it.
    fn write<T, E: From<Error>>(&self, change: impl FnOnce(&Transaction) -> Result<T, E>) -> Result<T, E> {
        let connection = self.read();
        let transaction = Transaction::begin(&connection)?;
        if self.writes.fetch_add(1, Ordering::Relaxed) == MANY_WRITES {
            wal::lengthen(&transaction)?;
        }
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }
}
