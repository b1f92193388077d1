//! Rondo's use cases, and the embedded driver that turns the machine. Every surface is a thin caller of these.

pub mod access;
mod actions;
pub mod activity_runs;
mod catalog;
mod control;
pub mod coordinator;
mod create;
mod decide;
mod dispatch;
mod driver;
mod error;
pub mod events;
mod follower;
mod gc;
mod home;
mod host;
pub mod jobs;
pub mod library;
mod lock;
pub mod pipeline_runs;
mod preview;
pub mod request;
pub mod routines;
mod runs;
mod schemas;
mod ship;
mod sites;
mod step;
pub mod tasks;
pub mod testing;
pub mod tick;
pub mod timer;
pub mod tools;
mod turner;
mod view;
pub mod wire;
pub mod words;
pub mod worker;

use std::path::Path;
use std::sync::Arc;

use rondo_machine::Millis;
use rondo_store::Store;

pub use control::{DRIVE_COMMAND, Handle, Resume};
pub use create::{Created, Draft, Input, NewRun};
pub use decide::{Decided, Decision, Question, Verdict};
pub use driver::Update;
pub use error::{Error, ErrorKind, Particulars, Result};
pub use follower::Follower;
pub use gc::{Kept, Sweep, Swept};
pub use home::Home;
pub use preview::{AgentPreview, StepPreview};
pub use rondo_store::{Run, RunFilter, RunStatus, Workspace};
pub use runs::LogSource;
pub use schemas::FileKind;
pub use ship::{Delivery, Selection, ShipOptions, Shipped, Shipper};
pub use step::serve_step;
pub use view::{AuditView, ErrorView, LaunchView, RunSummary, RunView, StepView, UsageView, WaitView, timestamp};

/// Cheap to clone, and usable from any thread.
#[derive(Debug, Clone)]
pub struct Runtime {
    pub home: Arc<Home>,
    pub store: Arc<Store>,
}

impl Runtime {
    pub fn open(home: Home) -> Result<Self> {
        home.create()?;
        Ok(Self { store: Arc::new(Store::open(&home.store())?), home: Arc::new(home) })
    }

    /// The workspace that holds `folder`: the nearest one above with `.git` or `.orbit`, or else the folder itself.
    pub fn workspace(&self, folder: &Path) -> Result<Workspace> {
        let folder = folder.canonicalize().map_err(|error| Error::file(folder, &error))?;
        // Orbit keeps its own files in `~/.orbit`, which does not make the home folder a workspace.
        let user_home = std::env::home_dir();
        let is_root = |dir: &&Path| {
            dir.join(".git").exists() || (dir.join(".orbit").is_dir() && user_home.as_deref() != Some(dir))
        };
        Ok(self.store.register_workspace(folder.ancestors().find(is_root).unwrap_or(&folder), now())?)
    }

    pub fn workspace_of(&self, run: &Run) -> Result<Workspace> {
        let found = self.store.workspace(&run.workspace)?;
        Ok(found.ok_or_else(|| rondo_store::Error::Damaged(format!("run {} has no workspace", run.id)))?)
    }
}

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}
