//! The store as one launch reaches it.

use std::io;

use rondo_exec::actions::{TAKE_BORROWED_TASKS, TELL_OF_PULL_REQUEST, WORKTREE_SETUP, leaves_worktree, read};
use rondo_exec::{Context, Host};
use rondo_machine::{AuditEvent, BlobRef, Blobs, Ending, Evidence, Failure, HostRule, HostStanding, Launch, StepPath};
use rondo_spec::activity::Action;
use rondo_spec::config::HostName;
use rondo_spec::task::Actor;
use serde_json::Value;

use super::{Session, actions};
use crate::audit::{self, Origin};
use crate::runs::{hosts, receipt};
use crate::tasks::borrowing;
use crate::{Caller, Runtime, Workspace, backlog, pull_requests};

/// Serves one launch's calls of tools and actions, and keeps its blobs and audit entries.
pub struct StepHost {
    pub(super) runtime: Runtime,
    pub(super) workspace: Workspace,
    pub(super) run_id: String,
    pub(super) step: StepPath,
    /// False for an action, whose calls are the engine's own.
    serves_agent: bool,
    /// Whether it serves an action that takes work beyond its worktree.
    delivers: bool,
    /// Whether it serves the action that takes up a run's tasks.
    sets_up: bool,
}

impl StepHost {
    pub fn new(runtime: Runtime, workspace: Workspace, run_id: &str, launch: &Launch) -> Self {
        let action = launch.action_name();
        let (serves_agent, delivers) = (action.is_none(), action.is_some_and(leaves_worktree));
        let sets_up = action == Some(WORKTREE_SETUP.info.name);
        Self { runtime, workspace, run_id: run_id.into(), step: launch.path.clone(), serves_agent, delivers, sets_up }
    }

    /// Calls a tool that the step's gate has admitted, or that one of Rondo's own actions uses. Of several calls with
    /// the same `once`, only the first takes effect.
    pub fn call_tool_once(&self, name: &str, arguments: Value, once: Option<String>) -> Result<Value, Failure> {
        if self.delivers && name == TAKE_BORROWED_TASKS {
            borrowing::take(&self.runtime, &self.run_id)?;
            return Ok(Value::Null);
        }
        if self.delivers && name == TELL_OF_PULL_REQUEST {
            let news = read(&arguments, "the news of a pull request")?;
            pull_requests::take_news(&self.runtime, &self.workspace.id, &self.run_id, news)?;
            return Ok(Value::Null);
        }
        if self.sets_up && name == "orbit.task.show" {
            backlog::take_if_cut_off(&self.runtime, &self.runtime.stored_run(&self.run_id)?)?;
        }
        let mut session = Session::of_step(&self.runtime, &self.workspace, &self.run_id, self.step.as_str());
        session.once = once;
        if !self.serves_agent {
            session.caller = self.engine();
        }
        Ok(session.run(name, arguments)?)
    }

    fn origin(&self) -> Origin<'_> {
        Origin { workspace: &self.workspace.id, run: Some(&self.run_id), step: Some(self.step.as_str()) }
    }

    /// Rondo itself, acting for the run.
    pub(super) fn engine(&self) -> Caller {
        Caller::unlimited(&self.runtime, Actor::Engine(self.run_id.clone()))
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
        super::describe(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.call_tool_once(name, arguments, None)
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        actions::run(self, action, context)
    }

    fn receipt(&self, pending: Vec<Evidence>) -> Result<String, Failure> {
        let run = self.runtime.stored_run(&self.run_id)?;
        Ok(receipt::for_launch(&self.runtime, &run, &self.step, pending)?.to_string())
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        Ok(audit::record(&self.runtime, self.origin(), &event)?)
    }

    fn host_rules(&self) -> Result<Vec<HostRule>, Failure> {
        Ok(hosts::rules(&self.runtime, &self.workspace.id)?)
    }

    fn learn_host(&self, host: &HostName) -> Result<(), Failure> {
        let rule = HostRule { host: host.clone().into(), standing: HostStanding::Learned };
        let by = if self.run_id == crate::engine::TRIAL { "rondo doctor".into() } else { self.engine().name() };
        Ok(hosts::add(&self.runtime, self.origin(), rule, &by)?)
    }
}
