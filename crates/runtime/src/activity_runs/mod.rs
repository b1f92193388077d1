//! Each execution of an activity, as a resource. It is a view of a step of some run.

mod decision;
mod view;

use rondo_machine::{StepKind, StepRecord, StepStatus, Usage};
use rondo_store::StepFilter;

pub use self::decision::Continue;
pub use self::view::{ActivityRun, State};
use crate::access::Token;
use crate::library::DefinitionKind;
use crate::pipeline_runs::{RunRequest, asks_first, unavailable};
use crate::request::{Page, Paging};
use crate::{Error, ErrorKind, Result, Run, Runtime, Workspace};

const SUBMIT_DECISION: &str = "submit_human_decision";

/// That of the run itself when the activity runs alone, so that it is known before the step begins.
pub(crate) fn id_of(run: &Run, record: &StepRecord) -> Option<String> {
    let activity = record.activity_id.as_ref().filter(|_| record.attempts > 0)?;
    Some(if *activity == run.job_id { run.id.clone() } else { format!("{}-{}", run.id, record.serial) })
}

impl Runtime {
    /// Starts an activity alone. A human one is waiting when this returns.
    pub fn run_activity(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        request: RunRequest,
    ) -> Result<ActivityRun> {
        let create = || {
            let source = format!("activity:{}", self.activity_id(workspace, token, key)?);
            self.create_run(workspace, &request.into_new_run(source, token)?)
        };
        let created = create().map_err(unavailable("activity_run_unavailable")).map_err(coded)?;
        let asks = asks_first(&*self.store.frozen_job(created.handle.run.key)?);
        let run = self.send_off(created.handle, |run| {
            let begun = self.store.steps(run.key, &StepFilter::default())?;
            Ok(!asks && begun.iter().any(|record| id_of(run, record).is_some()))
        })?;
        self.activity_run_in(&run, &run.id)
    }

    /// Newest first. `key` is a name or an id, also of an activity that is deleted or written inside a job.
    pub fn activity_runs(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        paging: Paging,
    ) -> Result<Page<ActivityRun>> {
        let find = |id: &str| self.store.activity_runs(&workspace.id, id, paging.offset, paging.limit);
        let (id, (found, total)) = match find(key)? {
            (_, 0) => self.activity_id(workspace, token, key).and_then(|id| Ok((id.clone(), find(&id)?)))?,
            found => (key.to_owned(), found),
        };
        let mut items = Vec::new();
        for (run, serial) in found {
            let run = if run.status.needs_engine() { self.run(&run.id)? } else { run };
            let record = self.store.step(run.key, serial)?;
            // A reload may have given the step to another activity, or skipped it.
            let record = record.filter(|record| record.activity_id.as_ref() == Some(&id) && record.attempts > 0);
            items.extend(record.map(|record| self.show_activity_run(&run, record, false)).transpose()?);
        }
        Ok(Page { items, total })
    }

    pub fn activity_run(&self, workspace: &Workspace, token: &Token, key: &str, id: &str) -> Result<ActivityRun> {
        let (run, record) = self.find_activity_run(workspace, token, key, id)?;
        self.show_activity_run(&run, record, true)
    }

    pub(crate) fn activity_run_in(&self, run: &Run, id: &str) -> Result<ActivityRun> {
        self.show_activity_run(run, self.step_record(run, id)?, true)
    }

    fn activity_id(&self, workspace: &Workspace, token: &Token, key: &str) -> Result<String> {
        Ok(self.library(workspace, token)?.find(DefinitionKind::Activity, key)?.id.clone())
    }

    fn find_activity_run(
        &self,
        workspace: &Workspace,
        token: &Token,
        key: &str,
        id: &str,
    ) -> Result<(Run, StepRecord)> {
        let run = self.run_within(workspace, id.split('-').next().unwrap_or(id))?.ok_or_else(|| unknown(id))?;
        let record = self.step_record(&run, id)?;
        let owner = record.activity_id.as_deref().ok_or_else(|| unknown(id))?;
        if owner != key && owner != self.activity_id(workspace, token, key)? {
            return Err(unknown(id));
        }
        Ok((run, record))
    }

    fn step_record(&self, run: &Run, id: &str) -> Result<StepRecord> {
        let serial = id.split_once('-').map(|(_, serial)| serial.parse().map_err(|_| unknown(id))).transpose()?;
        let records = self.store.steps(run.key, &StepFilter { serial, ..StepFilter::default() })?;
        let is_meant = |record: &StepRecord| id_of(run, record).is_some_and(|own| serial.is_some() || own == id);
        match records.into_iter().find(is_meant) {
            None if serial.is_none() => self.step_not_begun(run)?.ok_or_else(|| unknown(id)),
            found => found.ok_or_else(|| unknown(id)),
        }
    }

    /// Stands for the step of an activity that runs alone, while its worktree is made or if that failed.
    fn step_not_begun(&self, run: &Run) -> Result<Option<StepRecord>> {
        let job = self.store.frozen_job(run.key)?;
        let alone = job.activities.values().find(|activity| activity.id == run.job_id);
        Ok(alone.zip(job.job.steps.first()).map(|(activity, step)| StepRecord {
            serial: 0,
            path: step.id.as_str().into(),
            kind: StepKind::of_activity(activity),
            part: None,
            activity_id: Some(activity.id.clone()),
            status: run.result.as_ref().map_or(StepStatus::InProgress, |result| result.status()),
            attempts: 1,
            input: run.setup.input.clone(),
            output: None,
            error: run.result.as_ref().and_then(|result| result.fault()).cloned(),
            usage: Usage::default(),
            started_at: run.created_at,
            finished_at: run.finished_at,
            launches: Vec::new(),
            wait: None,
            tally: None,
        }))
    }
}

fn unknown(id: &str) -> Error {
    Error::not_found("activity run", id)
}

fn coded(error: Error) -> Error {
    if error.kind == ErrorKind::Invalid { error.coded("activity_run_validation_error") } else { error }
}
