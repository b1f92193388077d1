//! What every use case works with: the user's folders, the store and the clock.

use std::sync::Arc;

use jiff::Timestamp;
use rondo_exec::Host;
use rondo_machine::{Launch, Millis, Payload, StepStatus, Wait};
use rondo_spec::policy::ToolInfo;
use rondo_spec::vocabulary::ActionInfo;
use rondo_store::{StepFilter, Store};
use serde::de::DeserializeOwned;

use crate::{Clock, Error, Home, Result, Run, Subject, Workspace, timestamp};

/// One open store. Cheap to clone, and usable from any thread.
#[derive(Debug, Clone)]
pub struct Runtime {
    pub(crate) home: Arc<Home>,
    pub(crate) store: Arc<Store>,
    pub(crate) surroundings: Surroundings,
    pub(crate) registry: &'static Registry,
}

/// What a test replaces, so that it can call use cases in its own process.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    pub clock: Clock,
    pub background: Background,
}

/// Where the embedded engine drives a run that was detached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Background {
    /// In a copy of this program, which outlives it.
    #[default]
    Process,
    /// On a thread of this process.
    Thread,
}

/// What steps can ask of Rondo. `tools` calls the use cases, so those know of it only through this table.
#[derive(Debug)]
pub(crate) struct Registry {
    /// Every tool, as if none were disabled.
    pub tools: fn() -> Vec<ToolInfo>,
    /// The actions that work on the store.
    pub actions: fn() -> Vec<ActionInfo>,
    /// The store as one launch of the run with this id reaches it.
    pub host: fn(&Runtime, &Workspace, &str, &Launch) -> Arc<dyn Host>,
}

impl Runtime {
    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn now(&self) -> Millis {
        self.surroundings.clock.now()
    }

    pub fn timestamp(&self) -> Timestamp {
        timestamp(self.now())
    }

    /// Fails if the store cannot be read.
    pub fn check_health(&self) -> Result<()> {
        self.store.identity()?;
        Ok(())
    }

    /// What the run's waiting steps wait for.
    pub(crate) fn waits(&self, run: &Run) -> Result<Vec<Wait>> {
        let waiting = self.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?;
        Ok(waiting.into_iter().filter_map(|step| step.wait).collect())
    }

    /// The run above `run` that has no parent, which may be `run` itself.
    pub(crate) fn top_of(&self, run: &Run) -> Result<Run> {
        Ok(self.lineage(run)?.pop().unwrap_or_else(|| run.clone()))
    }

    /// `run` and the runs above it, nearest first.
    pub(crate) fn lineage(&self, run: &Run) -> Result<Vec<Run>> {
        let parent = |run: &Result<Run>| Some(self.stored_run(run.as_ref().ok()?.parent.as_ref()?));
        std::iter::successors(Some(Ok(run.clone())), parent).collect()
    }

    /// A run's row as it is stored, which never says `interrupted`.
    pub(crate) fn stored_run(&self, id: &str) -> Result<Run> {
        self.store.run(id)?.ok_or_else(|| Error::not_found(Subject::Run, id))
    }

    pub(crate) fn workspace_of(&self, run: &Run) -> Result<Workspace> {
        match self.store.workspace(&run.workspace)? {
            Some(workspace) => Ok(workspace),
            None => Err(rondo_store::Error::Damaged(format!("run {} has no workspace", run.id)).into()),
        }
    }

    /// Reads a stored value, or gives the type's default when there is none.
    pub(crate) fn load<T: DeserializeOwned + Default>(&self, payload: Option<&Payload>) -> Result<T> {
        match payload {
            Some(payload) => Ok(payload.load(&self.store.blobs)?),
            None => Ok(T::default()),
        }
    }
}
