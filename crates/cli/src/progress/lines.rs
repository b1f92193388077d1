//! Progress as plain lines, for pipes and for several runs at once.

use std::collections::HashMap;

use rondo_machine::{StepKind, StepPath, StepRecord, StepStatus, Wait};
use rondo_runtime::engine::Update;
use rondo_runtime::runs::{self, StepFilter};
use rondo_runtime::{Caller, Result, Run, RunStatus};

use super::row::Setback;
use super::{MOST_ITEMS_LISTED, Row, why_queued};
use crate::terminal::{Text, Tone, note};

/// Prints a line whenever a step begins, waits or ends.
pub struct Lines {
    prefix: Text,
    caller: Caller,
    run: Run,
    /// What was last told of each step that has not ended.
    told: HashMap<u64, Told>,
    /// Fan-outs that are told in tenths, not item by item.
    large: Vec<StepPath>,
}

#[derive(PartialEq)]
struct Told {
    status: StepStatus,
    attempts: u32,
    tenths: u64,
    lacks_worker: bool,
    setback: Option<Setback>,
}

impl Lines {
    /// Reports on `run` from now on. Each line begins with `label`, if there is one.
    pub fn new(caller: &Caller, run: &Run, label: Option<&str>) -> Result<Self> {
        let prefix = label.map(|label| Tone::Faint.on(format!("[{label}] "))).unwrap_or_default();
        let mut this =
            Self { prefix, caller: caller.clone(), run: run.clone(), told: HashMap::new(), large: Vec::new() };
        // Blocks that are under way count as told, or they would seem to start after the steps inside them.
        let mut blocks = runs::steps(caller, run, &StepFilter::with_status(StepStatus::InProgress))?;
        blocks.retain(|record| record.tally.is_some());
        this.lines(&blocks);
        Ok(this)
    }

    pub fn observe(&mut self, update: Update) {
        let text = match update {
            Update::Status(RunStatus::Queued) => self.prefix.clone() + why_queued(&self.caller, &self.run),
            Update::Status(_) => return,
            Update::Steps(records) => self.lines(records),
        };
        if !text.is_empty() {
            note(text);
        }
    }

    fn lines(&mut self, records: &[StepRecord]) -> Text {
        for record in records.iter().filter(|record| is_large(record)) {
            if !self.large.contains(&record.path) {
                self.large.push(record.path.clone());
            }
        }
        // One commit holds many changes. Endings came before beginnings, and those of inner steps first.
        let (mut ended, open): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.status.has_ended());
        ended.sort_by_key(|record| (record.finished_at, std::cmp::Reverse(record.path.depth())));
        let lines: Vec<_> = ended.into_iter().chain(open).filter_map(|record| self.line(record)).collect();
        self.large.retain(|path| !records.iter().any(|record| record.path == *path && record.status.has_ended()));
        Text::lines(lines)
    }

    /// The line for a step, unless it has no news worth one.
    fn line(&mut self, record: &StepRecord) -> Option<Text> {
        let is_item = self.large.iter().any(|block| record.path != *block && record.path.is_within(block));
        let tally = if is_large(record) { record.tally } else { None };
        let tenths = tally.map_or(0, |tally| u64::from(tally.done + tally.failed) * 10 / u64::from(tally.total));
        let lacks_worker = matches!(record.wait, Some(Wait::Worker(_)));
        let mut row = Row::from(record);
        // An isolated step has begun before its first attempt.
        let attempts = record.attempts.max(1);
        let now = Told { status: record.status, attempts, tenths, lacks_worker, setback: row.setback.clone() };
        // A setback is told once, as it happens. Alone it is no new start.
        let before = self.told.get(&record.serial);
        row.setback.take_if(|_| before.is_none_or(|before| before.setback == now.setback));
        let is_set_back = row.setback.is_some() && before.is_some_and(|before| before.attempts == attempts);
        if record.status.has_ended() {
            self.told.remove(&record.serial);
        } else if self.told.get(&record.serial) == Some(&now) {
            return None;
        } else {
            self.told.insert(record.serial, now);
        }
        // The first item speaks for all that wait for a worker.
        let is_first = record.path.segments().any(|segment| segment.index == Some(0));
        let is_notable = record.wait.is_some() && (!lacks_worker || is_first);
        if row.is_quiet() || (is_item && record.status != StepStatus::Failed && !is_notable) {
            return None;
        }
        let state = match record.status {
            StepStatus::Waiting if record.wait.is_some() => String::new(),
            StepStatus::InProgress if lacks_worker || is_set_back => String::new(),
            StepStatus::InProgress if tenths > 0 => row.progress(),
            StepStatus::InProgress => "started".into(),
            StepStatus::Completed | StepStatus::Failed => format!("{} in {}", record.status.name(), row.elapsed()),
            status => status.name().into(),
        };
        let totals = if record.status.has_ended() { [row.progress(), row.usage()] } else { Default::default() };
        let details = Text::join([row.tone().on(state), Text::join(totals, ", "), row.remarks()], ", ");
        let lines = std::iter::once(Text::from(record.path.as_str()) + ": " + details).chain(row.check_output());
        Some(Text::lines(lines.map(|line| self.prefix.clone() + line)))
    }
}

fn is_large(record: &StepRecord) -> bool {
    record.kind == StepKind::FanOut && record.tally.is_some_and(|tally| tally.total > MOST_ITEMS_LISTED)
}
