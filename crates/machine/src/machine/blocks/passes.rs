//! `loop`: the same steps in order, pass after pass.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_spec::job::Loop;
use serde_json::json;

use super::objections::Objections;
use super::{Items, Poll, Progress};
use crate::machine::state::{Phase, Query};
use crate::{Code, Failure, Fault, Machine, Payload, StepPath, StepResult, Tally};

/// How much of the end of an `exhausted_message` is kept.
const SHOWN_BYTES: usize = 2048;

#[derive(Debug, Default)]
pub(crate) struct PassProgress {
    pub items: Option<Items>,
    pub pass: u32,
    /// What `break_when` said about this pass.
    pub verdict: Option<bool>,
    /// The ids of the steps whose agents have a conversation from an earlier pass.
    pub have_conversed: BTreeSet<String>,
    /// `break_when` has held, and only the loop's `output` is left.
    broke: bool,
    pub(super) cursor: usize,
    pub(super) objections: Box<Objections>,
    /// The pass from which `max_iterations` counts.
    first: u32,
    limit: u32,
}

/// The progress at the start of an attempt. A loop that ran out gets as many passes again, and repeats none.
pub(super) fn open(earlier: Progress, repeat: &Loop) -> Progress {
    let mut progress = match earlier {
        Progress::Passes(progress) => progress,
        _ => PassProgress::default(),
    };
    if progress.pass >= progress.first.saturating_add(repeat.max_iterations) {
        progress.first = progress.pass;
    }
    progress.limit = progress.first.saturating_add(repeat.max_iterations);
    Progress::Passes(progress)
}

impl PassProgress {
    pub fn tally(&self) -> Tally {
        Tally { done: self.pass, failed: 0, total: self.total() }
    }

    /// Takes a reloaded `max_iterations`. The pass under way is finished in any case.
    pub fn reload(&mut self, repeat: &Loop) {
        self.limit = self.first.saturating_add(repeat.max_iterations).max(self.pass.saturating_add(1));
    }

    fn total(&self) -> u32 {
        self.items.as_ref().map_or(self.limit, |items| items.count)
    }
}

impl Machine {
    pub(super) fn advance_passes(&mut self, path: &StepPath, repeat: &Loop) -> Poll<StepResult> {
        match self.pass_progress(path).items.as_ref().map(|items| items.count) {
            None if repeat.items.is_some() => {
                self.enter(path, Phase::Evaluating(Query::Items));
                return Ok(None);
            }
            Some(count) if count > repeat.max_iterations => {
                let message = format!("{count} items are more than `max_iterations: {}`", repeat.max_iterations);
                let failure = Failure::new(Code::InvalidInput, message).with_hint("raise `max_iterations`");
                return Ok(Some(StepResult::failed(path, failure)));
            }
            _ => {}
        }
        let mut broke = self.pass_progress(path).broke;
        while !broke && self.pass_progress(path).pass < self.pass_progress(path).total() {
            if self.run_pass(path, repeat)?.is_none() {
                return Ok(None);
            }
            if repeat.break_when.is_some() && self.pass_progress(path).verdict.is_none() {
                self.enter(path, Phase::Evaluating(Query::BreakWhen));
                return Ok(None);
            }
            let mut done = self.state.nodes.inside(path);
            // The loop's own chores belong to no pass.
            done.retain(|inner| self.node(inner).parent.as_ref() != Some(path) || !self.node(inner).comes_after_work());
            self.retire(done);
            let progress = self.pass_progress(path);
            progress.objections.end_round();
            broke = progress.verdict.take() == Some(true);
            progress.broke = broke && repeat.output.is_some();
            (progress.pass, progress.cursor) = (progress.pass + 1, 0);
        }
        let passes = self.pass_progress(path).pass;
        let output = Payload::inline(&json!({ "iterations": passes, "broke": broke }));
        // Going through all its items is no exhaustion, unless the loop was looking for a reason to stop.
        let exhausted = !broke && (repeat.break_when.is_some() || repeat.items.is_none());
        if !(exhausted && repeat.fail_when_exhausted) {
            if repeat.output.is_some() {
                self.enter(path, Phase::Evaluating(Query::Output));
                return Ok(None);
            }
            return Ok(Some(StepResult::Completed(output)));
        }
        if repeat.exhausted_message.is_some() {
            self.enter(path, Phase::Evaluating(Query::Exhausted));
            return Ok(None);
        }
        Ok(Some(self.exhausted(path, None)))
    }

    /// The result of a loop that has run out. The first line of its own `message`, if it has one, is the error, and the
    /// rest is output to show under it.
    pub(crate) fn exhausted(&mut self, path: &StepPath, message: Option<&str>) -> StepResult {
        let is_base_red = self.state.is_base_red;
        let progress = self.pass_progress(path);
        let passes = progress.pass;
        let mut failure = progress.objections.failure(passes, is_base_red).unwrap_or_else(|| {
            Failure::new(Code::Exhausted, format!("`break_when` did not hold after {passes} passes"))
        });
        if let Some(message) = message.map(str::trim) {
            let (headline, rest) = message.split_once('\n').unwrap_or((message, ""));
            failure.message = headline.into();
            if !rest.is_empty() {
                failure.stderr = Some(rest[rest.ceil_char_boundary(rest.len().saturating_sub(SHOWN_BYTES))..].into());
            }
        }
        let output = Payload::inline(&json!({ "iterations": passes, "broke": false }));
        StepResult::Failed { fault: Arc::new(Fault { path: path.clone(), failure }), output: Some(output) }
    }

    /// Runs the steps of the current pass in order.
    fn run_pass(&mut self, path: &StepPath, repeat: &Loop) -> Poll<()> {
        let pass = self.pass_progress(path).pass;
        while let Some(step) = repeat.steps.get(self.pass_progress(path).cursor) {
            if self.next_in_line(path, Some(pass), &step.id)?.is_none() {
                return Ok(None);
            }
            self.pass_progress(path).cursor += 1;
        }
        Ok(Some(()))
    }

    fn pass_progress(&mut self, path: &StepPath) -> &mut PassProgress {
        match &mut self.node_mut(path).progress {
            Progress::Passes(progress) => progress,
            _ => unreachable!("a loop is opened before it advances"),
        }
    }
}
