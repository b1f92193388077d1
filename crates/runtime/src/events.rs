//! What happened in a run, as numbered events. They come from replaying its journal, so their numbers never change.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use rondo_machine::{Entry, Event, Machine, Millis, Standing, StepKind, StepRecord, StepStatus};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::pipeline_runs::CommitMode;
use crate::request::{Page, Paging};
use crate::{Error, ErrorView, Result, Run, Runtime, activity_runs, timestamp};

const ENTRIES_AT_ONCE: u32 = 500;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct RunEvent {
    /// From 1, without gaps.
    pub id: u64,
    pub event_type: String,
    pub activity_id: Option<String>,
    /// The user who created the run or made the decision; null for all other events.
    pub actor_id: Option<String>,
    #[schema(value_type = Object)]
    pub payload: Value,
    pub created_at: Timestamp,
}

/// Reads a run's events in order, and can go on when it has more.
pub struct EventFeed {
    run: Run,
    machine: Machine,
    entries_read: u64,
    /// How many events there have been.
    count: u64,
    wanted: Range<u64>,
    found: Vec<RunEvent>,
    /// What was last told of each step that has begun, by serial.
    steps: HashMap<u64, StepStatus>,
    /// What was last told of the run, unless it is working.
    rest: Option<&'static str>,
}

impl Runtime {
    /// Gives only the events whose ids are `wanted`.
    pub fn event_feed(&self, run: &Run, wanted: Range<u64>) -> Result<EventFeed> {
        let machine = Machine::new(self.store.first_frozen_job(run.key)?).map_err(damaged)?;
        let (found, steps) = Default::default();
        let mut feed =
            EventFeed { run: run.clone(), machine, entries_read: 0, count: 0, wanted, found, steps, rest: None };
        if let Some(event) = feed.tell("pipeline_run_created", run.created_at) {
            event.actor_id = Some(run.setup.created_by.clone());
            event.payload = json!({ "commit_mode": CommitMode::of(run) });
        }
        Ok(feed)
    }

    /// Oldest first.
    pub fn events(&self, run: &Run, paging: Paging) -> Result<Page<RunEvent>> {
        let first = u64::from(paging.offset) + 1;
        let mut feed = self.event_feed(run, first..first + u64::from(paging.limit))?;
        while feed.read(self)? {}
        Ok(Page { items: feed.take(), total: feed.count })
    }
}

impl EventFeed {
    /// Reads on in the journal. Gives whether there was anything to read.
    pub fn read(&mut self, runtime: &Runtime) -> Result<bool> {
        let mut entries = Vec::new();
        runtime.store.read_journal(self.run.key, self.entries_read, Some(ENTRIES_AT_ONCE), |_, entry| {
            entries.push(entry);
            Ok::<_, Error>(())
        })?;
        self.entries_read += entries.len() as u64;
        entries.iter().try_for_each(|entry| self.apply(runtime, entry))?;
        Ok(!entries.is_empty())
    }

    /// Those read since this was last called.
    pub fn take(&mut self) -> Vec<RunEvent> {
        std::mem::take(&mut self.found)
    }

    /// Counts an event, and gives it to be filled in if it is wanted.
    fn tell(&mut self, event_type: &str, at: Millis) -> Option<&mut RunEvent> {
        self.count += 1;
        self.wanted.contains(&self.count).then_some(())?;
        let (event_type, payload, created_at) = (event_type.into(), json!({}), timestamp(at));
        self.found.push(RunEvent {
            id: self.count,
            event_type,
            activity_id: None,
            actor_id: None,
            payload,
            created_at,
        });
        self.found.last_mut()
    }

    fn apply(&mut self, runtime: &Runtime, entry: &Entry) -> Result<()> {
        self.machine.apply(entry).map_err(damaged)?;
        let mut records = self.machine.take_records();
        match &entry.event {
            Event::Started { .. } => drop(self.tell("pipeline_run_started", entry.at)),
            Event::Resumed => drop(self.tell("pipeline_run_resumed", entry.at)),
            Event::Decided { path, ending, .. } => {
                if let Some(event) = self.tell("human_decision_submitted", entry.at) {
                    event.activity_id =
                        records.iter().find(|it| it.path == *path).and_then(|it| it.activity_id.clone());
                    event.payload = runtime.decision_in(ending)?;
                    event.actor_id = event.payload["decided_by"].as_str().map(String::from);
                }
            }
            _ => {}
        }
        // What ended comes before what began, and a step ends before the block around it.
        records.sort_by_key(|it| {
            (!it.status.has_ended(), it.status.has_ended().then(|| Reverse(it.path.depth())), it.serial)
        });
        records.iter().try_for_each(|record| self.step(runtime, record, entry.at))?;

        let standing = self.machine.standing();
        let (rest, fault) = match &standing {
            Standing::NotStarted | Standing::Working => (None, None),
            Standing::Waiting => (Some("waiting"), None),
            Standing::Ended(result) => (Some(result.status().name()), result.fault()),
        };
        let is_news = std::mem::replace(&mut self.rest, rest) != rest || entry.event == Event::Resumed;
        if let Some(status) = rest.filter(|_| is_news)
            && let Some(event) = self.tell(&format!("pipeline_run_{status}"), entry.at)
        {
            event.payload = json!({ "status": status, "error": fault.map(|fault| ErrorView::from(fault.as_ref())) });
        }
        Ok(())
    }

    fn step(&mut self, runtime: &Runtime, record: &StepRecord, at: Millis) -> Result<()> {
        let is_agent_turn = ["plan", "propose", "review"].map(Some).contains(&record.path.name().split('-').next());
        let subject = match record.kind {
            StepKind::Turn if is_agent_turn => "harness_turn",
            StepKind::Turn | StepKind::Worktree => return Ok(()),
            _ => "pipeline_step",
        };
        // Its condition is still being weighed.
        if record.attempts == 0 && !record.status.has_ended() {
            return Ok(());
        }
        let before = self.steps.insert(record.serial, record.status);
        if before == Some(record.status) {
            return Ok(());
        }
        let begins = record.attempts > 0 && before.is_none_or(StepStatus::has_ended);
        let reaches = (record.status != StepStatus::InProgress).then(|| record.status.name());
        for what in begins.then_some("started").into_iter().chain(reaches) {
            if self.tell(&format!("{subject}_{what}"), at).is_some() {
                let payload = self.about(runtime, record, what == "started")?;
                if let Some(event) = self.found.last_mut() {
                    (event.activity_id, event.payload) = (record.activity_id.clone(), payload);
                }
            }
        }
        Ok(())
    }

    fn about(&self, runtime: &Runtime, record: &StepRecord, begins: bool) -> Result<Value> {
        let mut payload = json!({ "step": record.path, "activity_run_id": activity_runs::id_of(&self.run, record) });
        if begins {
            let job = self.machine.job();
            let cast = record.activity_id.as_ref().and_then(|id| job.casts.get(id));
            payload["position"] = json!(job.job.steps.iter().position(|step| step.id == record.path.as_str()));
            payload["harness"] = json!(cast.map(|cast| crate::request::HarnessChoice(cast.harness)));
            return Ok(payload);
        }
        payload["status"] = json!(record.status);
        payload["started_at"] = json!(timestamp(record.started_at));
        payload["completed_at"] = json!(record.finished_at.map(timestamp));
        payload["error"] = json!(record.error.as_deref().map(ErrorView::from));
        if record.kind == StepKind::Turn {
            payload["output"] = runtime.load(record.output.as_ref())?;
            payload["usage"] = json!(crate::UsageView::from(record.usage));
        }
        Ok(payload)
    }
}

fn damaged(why: impl ToString) -> Error {
    rondo_store::Error::Damaged(why.to_string()).into()
}
