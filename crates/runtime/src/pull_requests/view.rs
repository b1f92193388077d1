//! A pull request as every surface shows it: what was last seen of it, with no request to the forge.

use jiff::Timestamp;
use rondo_git::forge::{CheckState, PullState};
use rondo_git::some_of;
use serde::Serialize;

use super::record::Tracked;
use crate::access::Role;
use crate::{Caller, Result, Run, Runtime, Workspace, timestamp};

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct PullRequestView {
    pub url: String,
    pub number: u64,
    pub state: PullRequestState,
    /// Its branch, the one that it is meant for, and its commit.
    pub head: String,
    pub base: String,
    pub head_sha: String,
    /// The run that last worked on it.
    pub run_id: String,
    pub tasks: Vec<String>,
    /// What that run waits for, if it does. It reads on from "waiting for".
    pub waits_for: Option<String>,
    pub checks: Vec<PullRequestCheck>,
    /// How often it has gone back to that run.
    pub rounds: u32,
    /// The accounts whose comments were kept from the agent.
    pub ignored: Vec<String>,
    /// Why the last look at it failed.
    pub problem: Option<String>,
    pub looked_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Draft,
    Merged,
    Closed,
}

impl PullRequestState {
    /// Whether it is neither merged nor closed.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Draft)
    }
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct PullRequestCheck {
    pub name: String,
    /// `running`, `held`, `passed`, `skipped`, `cancelled` or `failed`.
    pub state: String,
    pub url: Option<String>,
}

/// The pull requests that a run has opened or followed, oldest first.
pub fn of_run(caller: &Caller, run: &Run) -> Result<Vec<PullRequestView>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let rows = caller.runtime.store.pull_requests_of(&run.workspace, &run.id)?;
    rows.into_iter().map(|row| PullRequestView::of(&caller.runtime, row)).collect()
}

/// The latest pull request of the task with this id.
pub fn of_task(caller: &Caller, workspace: &Workspace, task: &str) -> Result<Option<PullRequestView>> {
    caller.check(Role::Viewer, &workspace.id)?;
    let latest = caller.runtime.store.pull_requests_of(&workspace.id, task)?.pop();
    latest.map(|row| PullRequestView::of(&caller.runtime, row)).transpose()
}

impl PullRequestView {
    fn of(runtime: &Runtime, row: Tracked) -> Result<Self> {
        let run_id = row.run().to_owned();
        let Tracked { pull, checks, tasks, waiters, follower, problem, looked_at, .. } = row;
        let waiter = waiters.into_iter().find(|waiter| waiter.run == run_id && pull.state == PullState::Open);
        let is_waiting = waiter.is_some() && !runtime.stored_run(&run_id)?.status.has_ended();
        let follower = follower.unwrap_or_default();
        let checks =
            checks.into_iter().map(|it| PullRequestCheck { name: it.name, state: it.state.to_string(), url: it.url });
        Ok(Self {
            state: match pull.state {
                PullState::Open if pull.is_draft => PullRequestState::Draft,
                PullState::Open => PullRequestState::Open,
                PullState::Merged => PullRequestState::Merged,
                PullState::Closed => PullRequestState::Closed,
            },
            url: pull.url,
            number: pull.number,
            head: pull.head,
            base: pull.base,
            head_sha: pull.head_sha,
            run_id,
            tasks,
            waits_for: waiter.filter(|_| is_waiting).map(|waiter| waiter.waiting.about),
            checks: checks.collect(),
            rounds: follower.rounds,
            ignored: follower.ignored,
            problem,
            looked_at: timestamp(looked_at),
        })
    }

    /// Where it stands, in one line.
    pub fn summary(&self) -> String {
        use CheckState::*;
        let mut parts = vec![self.state.to_string()];
        for state in [Passed, Failed, Running, Held, Cancelled, Skipped].map(|state| state.to_string()) {
            let count = self.checks.iter().filter(|check| check.state == state).count();
            let noun = match count {
                0 => continue,
                _ if parts.len() > 1 => "",
                1 => " check",
                _ => " checks",
            };
            parts.push(format!("{count}{noun} {state}"));
        }
        if self.rounds > 0 {
            parts.push(format!("round {}", self.rounds));
        }
        parts.extend(self.waits_for.as_ref().map(|about| format!("waiting for {about}")));
        parts.join(", ")
    }

    /// What else a person should know of it, each as a sentence.
    pub fn cautions(&self) -> Vec<String> {
        let ignored = (!self.ignored.is_empty()).then(|| {
            format!("Comments by {} were kept from the agent: no write permission is known.", some_of(&self.ignored))
        });
        ignored
            .into_iter()
            .chain(self.problem.as_ref().map(|why| format!("The last look at it failed: {why}")))
            .collect()
    }
}
