//! Finding runs, and what they left behind: logs, changes and the audit trail.

use std::path::PathBuf;

use rondo_exec::git::{self, Changes};
use rondo_machine::{StepPath, StepRecord};
use rondo_spec::suggest::{choices, listed};
use rondo_store::StepFilter;

use crate::{AuditView, Error, Result, Run, RunFilter, RunStatus, Runtime, Workspace};

/// The statuses that only a run's lock tells apart.
const LIVE: [RunStatus; 3] = [RunStatus::Queued, RunStatus::InProgress, RunStatus::Interrupted];

/// The folder of one launch, which holds the files that `rondo_exec::logs` names once they are written.
#[derive(Debug, Clone)]
pub struct LogSource {
    pub step: StepPath,
    pub launch: u64,
    pub attempt: u32,
    pub dir: PathBuf,
}

impl Runtime {
    /// `name` is an id or a unique prefix, from any workspace, or `last`: this workspace's newest that is no child.
    pub fn find_run(&self, workspace: &Workspace, name: &str) -> Result<Run> {
        let mut found = match name {
            "" => Vec::new(),
            "last" => Vec::from_iter(self.store.last_run(&workspace.id)?),
            prefix => self.store.runs_with_prefix(&prefix.to_ascii_lowercase())?,
        };
        if found.len() > 1 {
            let ids = listed(found.iter().map(|run| &run.id));
            return Err(Error::invalid(format!("`{name}` fits several runs: {ids}")).with_hint("give more of the id"));
        }
        let run =
            found.pop().ok_or_else(|| Error::not_found("run", name).with_hint("`rondo runs --all` lists them"))?;
        self.as_it_reads(run)
    }

    pub fn run(&self, id: &str) -> Result<Run> {
        self.as_it_reads(self.stored_run(id)?)
    }

    /// Newest first. Unlike the store, this tells interrupted runs from live ones, in the filter too.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        if !asks_about_engines(filter) {
            return self.store.runs(filter)?.into_iter().map(|run| self.as_it_reads(run)).collect();
        }
        let statuses = [&filter.statuses[..], &LIVE].concat();
        let candidates = self.store.runs(&RunFilter { statuses, offset: 0, limit: None, ..filter.clone() })?;
        let mut runs = candidates.into_iter().map(|run| self.as_it_reads(run)).collect::<Result<Vec<_>>>()?;
        runs.retain(|run| filter.statuses.contains(&run.status));
        Ok(runs
            .into_iter()
            .skip(filter.offset as usize)
            .take(filter.limit.map_or(usize::MAX, |limit| limit as usize))
            .collect())
    }

    /// How many [`Self::runs`] gives without an offset or a limit.
    pub fn count_runs(&self, filter: &RunFilter) -> Result<u32> {
        if asks_about_engines(filter) {
            return Ok(self.runs(&RunFilter { offset: 0, limit: None, ..filter.clone() })?.len() as u32);
        }
        Ok(self.store.count_runs(filter)?)
    }

    pub(crate) fn stored_run(&self, id: &str) -> Result<Run> {
        self.store.run(id)?.ok_or_else(|| Error::not_found("run", id))
    }

    fn as_it_reads(&self, run: Run) -> Result<Run> {
        if !run.status.needs_engine() || self.is_driven(&run) {
            return Ok(run);
        }
        // It may have come to rest, and its engine left, since the row was read.
        let run = self.stored_run(&run.id)?;
        Ok(if run.status.needs_engine() { Run { status: RunStatus::Interrupted, ..run } } else { run })
    }

    /// In the order of launch. `step` is a path or an id, and takes in the steps inside it.
    pub fn log_sources(&self, run: &Run, step: Option<&str>) -> Result<Vec<LogSource>> {
        let mut records = self.store.steps(run.key, &StepFilter::default())?;
        if let Some(step) = step {
            let wanted = StepPath::from(step);
            let has_id = |path: &StepPath| path.as_str().split('/').any(|part| part.split('[').next() == Some(step));
            records.retain(|record| record.path.is_within(&wanted) || has_id(&record.path));
            let job = self.store.frozen_job(run.key)?;
            let ids: Vec<_> = job.job.all_steps().map(|step| step.id.as_str()).collect();
            if records.is_empty() && !ids.contains(&step) {
                return Err(Error::not_found("step", step).with_hint(choices(step, ids)));
            }
        }
        let launches = |record: StepRecord| {
            record.launches.into_iter().map(move |launch| LogSource {
                step: record.path.clone(),
                launch: launch.id,
                attempt: launch.attempt,
                dir: self.home.launch_dir(&run.id, launch.id),
            })
        };
        let mut sources: Vec<_> = records.into_iter().flat_map(launches).collect();
        sources.sort_by_key(|source| source.launch);
        Ok(sources)
    }

    /// What the run changed; `None` outside a git repository.
    pub fn changes(&self, run: &Run) -> Result<Option<Changes>> {
        let root = self.workspace_of(run)?.root;
        if run.setup.on_workers.is_some() {
            return self.changes_on_workers(run, &root);
        }
        Ok(git::changes(&root, run.setup.shown_worktree(), run.setup.start_commit.as_deref())?)
    }

    /// Of one run, or else of the whole workspace. Newest first.
    pub fn audit_trail(&self, workspace: &Workspace, run: Option<&Run>, limit: Option<u32>) -> Result<Vec<AuditView>> {
        let entries = self.store.audit_trail(&workspace.id, run.map(|run| run.id.as_str()), limit)?;
        Ok(entries.into_iter().map(AuditView::from).collect())
    }
}

fn asks_about_engines(filter: &RunFilter) -> bool {
    filter.statuses.iter().any(|status| LIVE.contains(status))
}
