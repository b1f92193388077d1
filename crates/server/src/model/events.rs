//! What happened in a run, as numbered events. They come from replaying its journal, so their numbers never change.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use rondo_machine::{
    Ending, Entry, Event, HumanDecision, Machine, Millis, PartKind, Standing, StepKind, StepRecord, StepStatus,
};
use rondo_runtime::engine::StepHistory;
use rondo_runtime::runs::{self, ErrorView, UsageView, activity_run_id, answers};
use rondo_runtime::{Caller, Result, Run, timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::request::HarnessChoice;
use super::runs::CommitMode;

const ENTRIES_AT_ONCE: u32 = 500;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct RunEvent {
    /// From 1, without gaps.
    pub id: u64,
    pub event_type: String,
    pub activity_id: Option<String>,
    /// The user who created the run, made the decision or sent the message; null for all other events.
    pub actor_id: Option<String>,
    #[schema(value_type = Object)]
    pub payload: Value,
    pub created_at: Timestamp,
}

/// Reads a run's events in order, and can go on when it has more.
pub struct EventFeed {
    history: StepHistory,
    log: EventLog,
}

/// Turns the entries of a journal into numbered events, and keeps those that are wanted.
struct EventLog {
    run: Run,
    /// How many events there have been.
    count: u64,
    wanted: Range<u64>,
    found: Vec<RunEvent>,
    /// What was last told of each step that has begun, by serial.
    steps: HashMap<u64, StepStatus>,
    /// What was last told of the run, unless it is working.
    rest: Option<&'static str>,
}

impl EventFeed {
    /// A feed at the start of the run, which keeps only the events whose ids are `wanted`.
    pub fn new(caller: &Caller, run: &Run, wanted: Range<u64>) -> Result<Self> {
        let history = StepHistory::new(caller, run)?;
        let mut log =
            EventLog { run: run.clone(), count: 0, wanted, found: Vec::new(), steps: HashMap::new(), rest: None };
        if let Some(event) = log.add("pipeline_run_created", run.created_at) {
            event.actor_id = Some(run.setup.created_by.clone());
            event.payload = json!({ "commit_mode": CommitMode::of(run) });
        }
        Ok(Self { history, log })
    }

    /// Reads on in the journal. Gives whether there was anything to read.
    pub fn read(&mut self, caller: &Caller) -> Result<bool> {
        let mut has_read = false;
        self.history.read_more(caller, ENTRIES_AT_ONCE, |entry, records, machine| {
            has_read = true;
            self.log.add_entry(caller, entry, records, machine)
        })?;
        Ok(has_read)
    }

    /// How many events it has come past, wanted or not.
    pub fn count(&self) -> u64 {
        self.log.count
    }

    /// Takes the events that were read since this was last called.
    pub fn take(&mut self) -> Vec<RunEvent> {
        std::mem::take(&mut self.log.found)
    }
}

impl EventLog {
    /// Counts an event, and gives it to be filled in if it is wanted.
    fn add(&mut self, event_type: &str, at: Millis) -> Option<&mut RunEvent> {
        self.count += 1;
        if !self.wanted.contains(&self.count) {
            return None;
        }
        self.found.push(RunEvent {
            id: self.count,
            event_type: event_type.into(),
            activity_id: None,
            actor_id: None,
            payload: json!({}),
            created_at: timestamp(at),
        });
        self.found.last_mut()
    }

    /// Adds the events of one entry: its own, those of the steps that it changed, and that of the run's new status.
    fn add_entry(
        &mut self,
        caller: &Caller,
        entry: &Entry,
        mut records: Vec<StepRecord>,
        machine: &Machine,
    ) -> Result<()> {
        match &entry.event {
            Event::Started { .. } => {
                self.add("pipeline_run_started", entry.at);
            }
            Event::Resumed => {
                self.add("pipeline_run_resumed", entry.at);
            }
            Event::Decided { path, ending, .. } => {
                let step = records.iter().find(|record| record.path == *path);
                self.add_decision(caller, step, ending, entry.at)?;
            }
            Event::Steered { path, message, .. } => {
                if let Some(event) = self.add("message_queued", entry.at) {
                    event.actor_id = Some(message.by.clone());
                    event.payload = json!({ "step": path, "id": message.id, "text": message.text });
                }
            }
            Event::Delivered { path, id } => {
                if let Some(event) = self.add("message_delivered", entry.at) {
                    event.payload = json!({ "step": path, "id": id });
                }
            }
            _ => {}
        }
        // What ended comes before what began, and a step ends before the block around it.
        records.sort_by_key(|record| {
            let has_ended = record.status.has_ended();
            let depth = if has_ended { record.path.depth() } else { 0 };
            (!has_ended, Reverse(depth), record.serial)
        });
        for record in &records {
            self.add_step(caller, record, machine, entry.at)?;
        }

        let standing = machine.standing();
        let (rest, fault) = match &standing {
            Standing::NotStarted | Standing::Working => (None, None),
            Standing::Waiting => (Some("waiting"), None),
            Standing::Ended(result) => (Some(result.status().name()), result.fault()),
        };
        let is_news = self.rest != rest || entry.event == Event::Resumed;
        self.rest = rest;
        if is_news
            && let Some(status) = rest
            && let Some(event) = self.add(&format!("pipeline_run_{status}"), entry.at)
        {
            event.payload = json!({ "status": status, "error": fault.map(|fault| ErrorView::from(fault.as_ref())) });
        }
        Ok(())
    }

    /// Adds the event for a person's decision on `step`.
    fn add_decision(&mut self, caller: &Caller, step: Option<&StepRecord>, ending: &Ending, at: Millis) -> Result<()> {
        if self.add("human_decision_submitted", at).is_some() {
            let payload: Value = runs::load(caller, &self.run, answers::decision_in(ending))?;
            let actor_id = HumanDecision::deserialize(&payload).ok().map(|decision| decision.decided_by);
            self.fill_in_last(step.and_then(|step| step.activity_id.clone()), actor_id, payload);
        }
        Ok(())
    }

    /// Adds the events for a step that has begun, or has reached another status.
    fn add_step(&mut self, caller: &Caller, record: &StepRecord, machine: &Machine, at: Millis) -> Result<()> {
        let subject = match record.kind {
            StepKind::Turn if record.part.is_some_and(PartKind::is_turn) => "harness_turn",
            StepKind::Turn | StepKind::Worktree | StepKind::Change | StepKind::Merge => return Ok(()),
            _ => "pipeline_step",
        };
        // Its condition is still being evaluated.
        if record.attempts == 0 && !record.status.has_ended() {
            return Ok(());
        }
        let before = self.steps.insert(record.serial, record.status);
        if before == Some(record.status) {
            return Ok(());
        }
        let begins = record.attempts > 0 && before.is_none_or(StepStatus::has_ended);
        if begins && self.add(&format!("{subject}_started"), at).is_some() {
            self.fill_in_last(record.activity_id.clone(), None, self.start_payload(record, machine));
        }
        if record.status != StepStatus::InProgress
            && self.add(&format!("{subject}_{}", record.status.name()), at).is_some()
        {
            self.fill_in_last(record.activity_id.clone(), None, self.status_payload(caller, record)?);
        }
        Ok(())
    }

    /// Completes the event that was just added. Payloads are made only for events that are wanted.
    fn fill_in_last(&mut self, activity_id: Option<String>, actor_id: Option<String>, payload: Value) {
        if let Some(event) = self.found.last_mut() {
            (event.activity_id, event.actor_id, event.payload) = (activity_id, actor_id, payload);
        }
    }

    fn start_payload(&self, record: &StepRecord, machine: &Machine) -> Value {
        let job = machine.job();
        let cast = record.activity_id.as_ref().and_then(|id| job.casts.get(id));
        json!({
            "step": record.path,
            "activity_run_id": activity_run_id(&self.run, record),
            "position": job.job.steps.iter().position(|step| step.id == record.path.as_str()),
            "harness": cast.map(|cast| HarnessChoice(cast.harness)),
        })
    }

    fn status_payload(&self, caller: &Caller, record: &StepRecord) -> Result<Value> {
        let mut payload = json!({
            "step": record.path,
            "activity_run_id": activity_run_id(&self.run, record),
            "status": record.status,
            "started_at": timestamp(record.started_at),
            "completed_at": record.finished_at.map(timestamp),
            "error": record.error.as_deref().map(ErrorView::from),
        });
        if record.kind == StepKind::Turn {
            payload["output"] = runs::load(caller, &self.run, record.output.as_ref())?;
            payload["usage"] = json!(UsageView::from(record.usage));
        }
        Ok(payload)
    }
}
