//! Forking a run: a new one that keeps what came before some step, in worktrees of its own.
//!
//! [`start`] finds where it begins, [`siblings`] what it keeps beside that, [`files`] and [`ignored`] what the worktrees held then, [`agents`] who works from there on, and
//! [`create`] stores it with a [`journal`] of its own and the [`cautions`] that go with it.
//! What a fork may do once it runs is in `engine/fork.rs`.

mod agents;
mod cautions;
mod create;
mod files;
mod ignored;
mod isolated;
mod journal;
mod offer;
mod siblings;
mod start;

use std::sync::Arc;

use rondo_git::Repo;
use rondo_machine::{Past, StepPath};
use rondo_spec::config::Config;
use serde::{Deserialize, Serialize};

pub use self::offer::{Forkable, fork_as_seen, forkable};
use super::control::{config_of, todays_job};
use super::{Created, UsageView};
use crate::access::{self, Role};
use crate::{Caller, Error, Result, Run, Runtime, Workspace, engine};

/// How many forks one request may make.
const MAX_CREWS: usize = 16;
const MAX_NOTE_CHARS: usize = 20_000;

/// A request for forks of a run.
#[derive(Debug, Clone, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewFork {
    /// The id or path of the first step to run again. Unset: the first that `reload` changes, or else the job's first.
    pub from: Option<String>,
    /// One fork is made for each. With none, one is made with the run's own crew.
    pub crews: Vec<String>,
    /// The model of the agents that follow.
    pub model: Option<String>,
    /// Take today's definitions.
    pub reload: bool,
    /// Something to tell the agent of that step.
    pub note: Option<String>,
}

/// Where a run was forked from.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct ForkView {
    pub run_id: String,
    /// The first step that the fork ran itself. Null if it kept nothing.
    pub step: Option<StepPath>,
    pub note: Option<String>,
    /// What the kept steps cost. It is no part of the fork's own `usage`.
    pub kept_usage: UsageView,
    /// For how long the kept steps worked.
    pub kept_ms: u64,
}

impl ForkView {
    pub(super) fn of(run: &Run) -> Option<Self> {
        let fork = run.setup.fork.as_ref()?;
        Some(Self {
            run_id: fork.origin.clone(),
            step: fork.step.clone(),
            note: fork.note.clone(),
            kept_usage: fork.kept_usage.into(),
            kept_ms: fork.kept_ms,
        })
    }
}

/// The run that is forked, with all that is read about it once.
struct Origin<'a> {
    runtime: &'a Runtime,
    run: &'a Run,
    workspace: Workspace,
    config: Config,
    repo: Repo,
    /// The commit that the checkout was on when the run was created.
    start_commit: &'a str,
    past: Past,
}

/// Makes a fork of `run` for each crew, and changes nothing of `run`. None starts until its handle is driven or detached.
pub fn fork(caller: &Caller, run: &Run, new: &NewFork) -> Result<Vec<Created>> {
    fork_if(caller, run, new, || Ok(()))
}

/// [`fork`], unless `check` refuses once the job that the forks would follow has been read.
fn fork_if(caller: &Caller, run: &Run, new: &NewFork, check: impl FnOnce() -> Result<()>) -> Result<Vec<Created>> {
    caller.check(Role::Operator, &run.workspace)?;
    new.check()?;
    let origin = Origin::read(&caller.runtime, run)?;
    let job =
        if new.reload { Arc::new(todays_job(origin.runtime, run, &origin.config)?) } else { origin.past.job().clone() };
    check()?;
    if job.job.disabled {
        return Err(
            Error::refused(format!("job `{}` is disabled", job.job.name)).with_hint("set `state: enabled` to run it")
        );
    }
    let start = origin.start(new, &job)?;
    let crews =
        if new.crews.is_empty() { vec![None] } else { new.crews.iter().map(|crew| Some(crew.as_str())).collect() };
    // All are checked before any is stored.
    let drafts = crews.into_iter().map(|crew| origin.draft(new, crew, &job, &start)).collect::<Result<Vec<_>>>()?;
    drafts.into_iter().map(|draft| origin.create(&caller.name(), new, &start, draft)).collect()
}

impl NewFork {
    fn check(&self) -> Result<()> {
        let texts = [("from", &self.from), ("model", &self.model), ("note", &self.note)];
        let given = texts.into_iter().filter_map(|(field, text)| Some((field, text.as_ref()?)));
        if let Some((field, _)) =
            given.chain(self.crews.iter().map(|crew| ("crews", crew))).find(|(_, text)| text.trim().is_empty())
        {
            return Err(Error::field(field, "it must not be empty"));
        }
        if self.crews.len() > MAX_CREWS {
            return Err(Error::field("crews", format!("at most {MAX_CREWS} forks are made at once")));
        }
        if self.note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
            return Err(Error::field("note", "it is limited to 20,000 characters"));
        }
        Ok(())
    }
}

impl<'a> Origin<'a> {
    fn read(runtime: &'a Runtime, run: &'a Run) -> Result<Self> {
        if let Some(parent) = &run.parent {
            return Err(Error::refused(format!("run {} is a child run, which works in its parent's files", run.id))
                .with_hint(format!("fork its parent {parent}, from the step that started it")));
        }
        let workspace = runtime.workspace_of(run)?;
        access::require_in_place(runtime, &workspace)?;
        let is_shared = run.setup.on_workers.is_none() || run.setup.shared_repo().is_some();
        let (Some(repo), Some(start_commit), true) = (Repo::find(&workspace.root)?, &run.setup.start_commit, is_shared)
        else {
            let lacking = if is_shared { "no commit of a git repository" } else { "no git remote" };
            return Err(Error::refused(format!(
                "run {} had {lacking} to start from, so its files are not known",
                run.id
            ))
            .with_hint("start a new run with `rondo run`"));
        };
        if repo.resolve(start_commit)?.is_none() {
            return Err(Error::refused(format!(
                "the repository no longer has commit {start_commit:.12}, which run {} started from",
                run.id
            ))
            .with_hint("fetch that commit, or start a new run with `rondo run`"));
        }
        let (config, past) = (config_of(runtime, run)?, engine::past(runtime, run)?);
        Ok(Self { runtime, run, workspace, config, repo, start_commit, past })
    }
}
