//! Rondo's use cases. A surface opens a [`Runtime`], makes a [`Caller`] for whoever is asking, and passes that to the
//! functions of these modules, which check access. No surface reaches the store.
//!
//! A folder may use the files at the top level, and the folders that stand before it in this table:
//!
//! | Folder | What lives there |
//! |---|---|
//! | [`access`] | Who is calling: tokens, roles and workspaces |
//! | [`definitions`] | The catalog, the configuration and crews |
//! | [`tasks`] | Tasks, and the rules that span several tasks or runs |
//! | [`engine`] | Moving a run on: the journal, launches, and the two engines |
//! | [`pull_requests`] | Watching the pull requests of runs, and moving their tasks on |
//! | [`runs`] | Creating, finding, showing, deciding, resuming and cleaning up runs |
//! | [`backlog`] | Shipping tasks |
//! | [`schedule`] | Routines and the tick |
//! | [`tools`] | What steps and agents can ask of Rondo: its tools, and the actions on the store |

pub mod access;
mod audit;
pub mod backlog;
mod clock;
pub mod definitions;
pub mod engine;
mod error;
mod home;
pub mod lock;
pub mod pull_requests;
mod random;
pub mod runs;
mod runtime;
pub mod schedule;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod tools;
mod version;

use std::sync::Arc;

use rondo_store::Store;
pub use rondo_store::{Run, RunFilter, RunStatus, Workspace, digest};

pub use access::Caller;
pub use clock::{Clock, timestamp};
pub use error::{Error, ErrorCode, ErrorKind, Particulars, Result, Subject};
pub use home::{Home, entries};
pub use random::random_hex;
pub use runs::words;
pub use runtime::{Background, Runtime, Surroundings};
pub use version::{require_version, version_of};

impl Runtime {
    /// Opens the store in `home`, with the system's clock.
    pub fn open(home: Home) -> Result<Self> {
        Self::open_with(home, Surroundings::default())
    }

    /// Opens the store in `home`. Tests give a clock of their own.
    pub fn open_with(home: Home, surroundings: Surroundings) -> Result<Self> {
        home.create()?;
        let store = Arc::new(Store::open(&home.store())?);
        Ok(Self::on_store(home, store, surroundings))
    }

    /// Builds on a store that the caller has opened, and so can use itself. That is for the cluster's coordinator.
    pub fn on_store(home: Home, store: Arc<Store>, surroundings: Surroundings) -> Self {
        Self { home: Arc::new(home), store, surroundings, registry: &tools::REGISTRY }
    }

    /// The same runtime on a connection of its own, so that its reads do not wait behind this one's writes.
    pub fn reopen(&self) -> Result<Self> {
        Self::open_with(Home::clone(&self.home), self.surroundings.clone())
    }
}
