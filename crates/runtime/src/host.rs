//! The store as one launch reaches it.

use std::io;

use rondo_exec::{Context, Host};
use rondo_machine::{BlobRef, Blobs, Ending, Failure, Launch, StepPath, Work};
use rondo_spec::activity::{Action, Kind};
use rondo_store::AuditEntry;
use serde_json::Value;

use crate::{Runtime, Workspace, actions, now, tools};

pub(crate) struct StepHost {
    pub runtime: Runtime,
    pub workspace: Workspace,
    pub run_id: String,
    pub step: StepPath,
    /// False for an action, whose calls are the engine's own.
    pub serves_agent: bool,
    /// Set for a worker's call, which may arrive twice.
    pub once: Option<String>,
}

impl StepHost {
    pub fn new(runtime: Runtime, workspace: Workspace, run_id: &str, launch: &Launch) -> Self {
        let is_action = matches!(&launch.work, Work::Activity(activity) if matches!(activity.kind, Kind::Action(_)));
        Self {
            runtime,
            workspace,
            run_id: run_id.into(),
            step: launch.path.clone(),
            serves_agent: !is_action,
            once: None,
        }
    }
}

impl Blobs for StepHost {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        self.runtime.store.blobs.put(bytes)
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.runtime.store.blobs.get(blob)
    }
}

impl Host for StepHost {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        tools::describe(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        tools::call_from_step(self, name, arguments)
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        actions::run(self, action, context)
    }

    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure> {
        if event == rondo_machine::Worktree::CREATED {
            self.runtime.store.note_worktree(&self.run_id, &detail)?;
        }
        let (workspace, run, step) =
            (self.workspace.id.clone(), Some(self.run_id.clone()), Some(self.step.to_string()));
        Ok(self.runtime.store.audit(&AuditEntry { at: now(), workspace, run, step, event: event.into(), detail })?)
    }
}
