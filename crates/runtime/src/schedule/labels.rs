//! Routines that a label on an issue starts: one run for each labelling.

use jiff::Timestamp;
use rondo_git::Repo;
use rondo_git::forge::{Forge, ForgeError, Issue, Listed};
use rondo_machine::{Code, Millis};
use rondo_spec::routine::Routine;
use rondo_store::{RoutineState, SeenIssue};

use super::routines::run_of;
use super::tick::{Beat, TickAction};
use crate::pull_requests::{Poller, Urgency};
use crate::runs::{self, Created, NewRun, Owner};
use crate::tasks::holding::SHIP_JOB;
use crate::{Result, RunStatus, backlog, definitions, engine, timestamp};

/// A routine with its label, during one tick.
struct Watched<'a> {
    routine: &'a Routine,
    label: &'a str,
    /// Labellings from before this do not count.
    since: Timestamp,
    poller: Poller<'a>,
    /// What its notes are kept under.
    subject: String,
}

/// The request for the run of another job than `ship`.
fn run_for(routine: &Routine, label: &str, issue: u64) -> NewRun {
    let mut new = run_of(routine);
    new.input.values.extend([("issue".into(), issue.into()), ("label".into(), label.into())]);
    new
}

/// A request like those of the routine's runs, to find out whether it could start any.
pub(super) fn trial_run(routine: &Routine, label: &str) -> NewRun {
    if routine.job != SHIP_JOB {
        return run_for(routine, label, 1);
    }
    let mut new = run_of(routine);
    new.input.values.extend([("task_id".into(), "TASK".into()), ("task_ids".into(), ["TASK"].into())]);
    new
}

impl Beat<'_> {
    /// Starts a run for each issue that has got `label` since the time `since`, and retries the runs that have failed.
    pub(super) fn by_label(
        &mut self,
        routine: &Routine,
        label: &str,
        state: &mut RoutineState,
        since: Timestamp,
    ) -> Result<()> {
        self.retry_all(routine, state)?;
        let (runtime, now) = (self.runtime, self.at.as_millisecond());
        let subject = format!("routine {} {}", self.workspace.id, routine.name);
        let config = definitions::read_config(&runtime.home, &self.workspace)?;
        let interval_ms = i64::from(config.workflow.pull_requests.poll_seconds()) * 1000;
        if !self.dry_run {
            if (0..interval_ms).contains(&(now - runtime.store.forge_note::<Millis>(&subject)?)) {
                return Ok(());
            }
            runtime.store.set_forge_note(&subject, &now)?;
        }
        backlog::refuse_exposed_token(&config, &Repo::open(&self.workspace.root)?)?;
        let _lock = runtime.home.lock(Poller::LOCK)?;
        let mut poller = Poller::new(runtime, &self.workspace, None, now)?;
        poller.is_dry_run = self.dry_run;
        let Some(listed) = poller.ask(&subject, Urgency::News, |forge| forge.labelled(label))? else { return Ok(()) };
        let watched = Watched { routine, label, since, poller, subject: format!("{subject} issue") };
        if std::mem::take(&mut state.has_failed) {
            state.note = None;
        }
        state.issues.retain(|number, _| listed.iter().any(|issue| issue.number == *number));
        for issue in listed {
            let seen = state.issues.get(&issue.number);
            if seen.is_some_and(|seen| seen.updated_at == issue.updated_at.as_millisecond()) {
                continue;
            }
            if self.must_wait(routine, state)? {
                break;
            }
            // One issue's trouble holds up no other. It is not noted as seen, so the next poll tries it again.
            if let Err(error) = self.issue(&watched, issue, state) {
                let note = format!("issue {}: {}", issue.number, error.message);
                self.report(TickAction::Problem, Some(routine), None, note.clone());
                (state.note, state.has_failed) = (Some(note), true);
            }
        }
        Ok(())
    }

    /// Retries the routine's runs that have failed, and forgets those that need no more.
    fn retry_all(&mut self, routine: &Routine, state: &mut RoutineState) -> Result<()> {
        for (id, mut retries) in state.open_runs.clone() {
            let run = engine::current(self.runtime, &id)?;
            // A run that cannot be resumed, as when its task has been shipped again, is not tried for ever.
            let retried = self.retry(routine, &mut retries, &run);
            if retries >= routine.max_retries || (run.status.has_ended() && run.status != RunStatus::Failed) {
                state.open_runs.remove(&id);
            } else {
                state.open_runs.insert(id, retries);
            }
            retried?;
        }
        Ok(())
    }

    /// Whether labellings must wait for the last run, under `overlap: forbid`. One that is waiting holds up none.
    fn must_wait(&self, routine: &Routine, state: &RoutineState) -> Result<bool> {
        let is_recent = state.last_fired_at.is_some_and(|at| self.at.duration_since(timestamp(at)) < routine.timeout);
        match &state.last_run {
            Some(id) if is_recent && !routine.may_overlap => Ok(self.runtime.stored_run(id)?.status.needs_engine()),
            _ => Ok(false),
        }
    }

    /// Deals with an issue that has changed, if that is by a new labelling.
    fn issue(&mut self, watched: &Watched, listed: Listed, state: &mut RoutineState) -> Result<()> {
        let Watched { routine, label, since, poller, subject } = watched;
        let number = listed.number;
        // An issue's history may lag behind the list, and then has to be read again.
        let Some(labelling) = poller.ask(subject, Urgency::News, |forge| forge.labelling(number, label))?.flatten()
        else {
            return Ok(());
        };
        // The run is the claim on the labelling, as it is on a slot.
        let once = format!("routine {} {} labelling {}", self.workspace.id, routine.name, labelling.id);
        let is_known = state.issues.get(&number).is_some_and(|seen| seen.labelling == labelling.id);
        if !is_known && self.runtime.store.run_created_once(&once)?.is_none() {
            let read = |forge: &Forge| match forge.issue(number, Some(label)) {
                Err(ForgeError::Failed(failure)) if failure.code == Code::Policy => Ok(Err(failure)),
                read => read.map(Ok),
            };
            let started = if labelling.at.as_second() < since.as_second() {
                Err(format!("issue {number} was labelled before the routine was enabled; label it again"))
            } else {
                match poller.ask(subject, Urgency::News, read)? {
                    None => return Ok(()),
                    Some(Err(refusal)) => Err(format!("{refusal}: {}", refusal.hint.as_deref().unwrap_or_default())),
                    Some(Ok(_)) if self.dry_run => Ok(None),
                    Some(Ok(issue)) => self.create(watched, &issue, once)?.map(Some),
                }
            };
            match started {
                Ok(created) => self.start(routine, number, created, state)?,
                Err(why) => {
                    self.report(TickAction::Skipped, Some(routine), None, why.clone());
                    state.note = Some(why);
                }
            }
        }
        state
            .issues
            .insert(number, SeenIssue { updated_at: listed.updated_at.as_millisecond(), labelling: labelling.id });
        Ok(())
    }

    /// The run for a labelled issue, or why it gets none.
    fn create(&self, watched: &Watched, issue: &Issue, once: String) -> Result<Result<Created, String>> {
        let (routine, owner) = (watched.routine, format!("routine:{}", watched.routine.name));
        if routine.job == SHIP_JOB {
            let created = backlog::ship_labelled(
                self.caller,
                &self.workspace,
                (issue, watched.label),
                (&owner, &routine.input),
                &once,
            )?;
            return Ok(created.map_err(|why| format!("issue {}: {why}", issue.number)));
        }
        let new = NewRun { once: Some(once), ..run_for(routine, watched.label, issue.number) };
        Ok(Ok(runs::create_as(self.runtime, Owner { name: &owner, parent: None }, &self.workspace, &new)?))
    }

    /// Lets the run for an issue go. A dry run has none.
    fn start(
        &mut self,
        routine: &Routine,
        issue: u64,
        created: Option<Created>,
        state: &mut RoutineState,
    ) -> Result<()> {
        let id = created.map(|created| created.handle.detach()).transpose()?.map(|run| run.id);
        if let Some(id) = &id {
            (state.last_run, state.last_fired_at, state.note) =
                (Some(id.clone()), Some(self.at.as_millisecond()), None);
            if routine.max_retries > 0 {
                state.open_runs.insert(id.clone(), 0);
            }
        }
        self.report(TickAction::Started, Some(routine), id, format!("{} for issue {issue}", routine.job));
        Ok(())
    }
}
