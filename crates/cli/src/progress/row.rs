//! One step as a line of text, in progress output and in `show`.

use jiff::Timestamp;
use rondo_exec::loops::record::Review;
use rondo_machine::{Chore, Facts, PartKind, Payload, StepKind, StepPath, StepRecord, StepStatus, Tally, Usage};
use rondo_runtime::runs::{CheckView, ReviewView, StepView, UsageView, WaitView};
use rondo_runtime::{timestamp, words};
use serde::Deserialize;
use serde_json::Value;

use crate::terminal::{Text, Tone, format};

/// How many of a failed check's last lines are shown under its step.
const CHECK_LINES: usize = 5;
/// How test runners begin a line that names a test which has failed.
const FAILED_TEST: [&str; 4] = ["not ok ", "✖ ", "FAILED ", "--- FAIL"];

/// What is shown of one step.
#[derive(Debug, Clone)]
pub struct Row {
    pub path: StepPath,
    pub kind: StepKind,
    pub status: StepStatus,
    pub attempts: u32,
    pub tally: Option<Tally>,
    /// The launch that is under way.
    pub launch: Option<u64>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    idle_ms: Option<u64>,
    usage: UsageView,
    /// What its launches that have ended used, while another is under way.
    used_before: Usage,
    /// Which crew took the step from which.
    fallback: Option<String>,
    waiting: Option<WaitView>,
    /// Only of a failure that began in this step.
    error: Option<String>,
    /// The last attempt that failed without ending the step.
    pub setback: Option<Setback>,
    /// Why its check did not have to run.
    why_unchecked: Option<&'static str>,
    /// What a reviewer said.
    verdict: Text,
    /// The branch on which it has kept an isolated step's change.
    branch: Option<String>,
    /// The end of what its check printed, if that failed.
    check_output: Option<String>,
}

/// An attempt's failure, after which its step went on.
#[derive(Debug, Clone, PartialEq)]
pub struct Setback {
    attempt: u32,
    message: String,
}

impl Setback {
    /// The last among the attempts and errors of a step's launches.
    fn last<'a>(launches: impl DoubleEndedIterator<Item = (u32, Option<&'a String>)>) -> Option<Self> {
        launches.rev().find_map(|(attempt, error)| Some(Self { attempt, message: error?.lines().next()?.into() }))
    }
}

impl Row {
    /// Whether progress leaves it out: it was skipped, or is Rondo's own tidying and goes as planned.
    pub fn is_quiet(&self) -> bool {
        let is_tidying = [Chore::START, Chore::REMOVE].contains(&self.path.name());
        let goes_well = matches!(self.status, StepStatus::InProgress | StepStatus::Completed) && self.waiting.is_none();
        self.status == StepStatus::Skipped || (is_tidying && goes_well)
    }

    pub fn tone(&self) -> Tone {
        match self.status {
            StepStatus::Completed => Tone::Good,
            StepStatus::Failed => Tone::Bad,
            StepStatus::InProgress => Tone::Active,
            StepStatus::Waiting | StepStatus::Interrupted => Tone::Caution,
            StepStatus::Pending | StepStatus::Skipped | StepStatus::Cancelled => Tone::Faint,
        }
    }

    pub fn elapsed(&self) -> String {
        if matches!(self.status, StepStatus::Skipped | StepStatus::Interrupted) {
            return String::new();
        }
        words::worked(self.started_at, self.finished_at, self.idle_ms)
    }

    pub fn usage(&self) -> String {
        format::usage(self.usage)
    }

    /// Its usage with what the launch under way has used so far.
    pub fn usage_with(&self, mut live: Usage) -> String {
        live += self.used_before;
        format::usage(live.into())
    }

    /// Its name, indented by depth, after the number of its item, pass or round.
    pub fn label(&self, mark: &str) -> Text {
        let index = self.path.index().map(|index| format!("[{index}] ")).unwrap_or_default();
        Text::from("  ".repeat(self.path.depth())) + self.tone().on(mark) + Tone::Faint.on(index) + self.path.name()
    }

    /// How far a block has come.
    pub fn progress(&self) -> String {
        let Some(Tally { done, failed, total }) = self.tally else { return String::new() };
        let [done_text, total_text] = [done, total].map(|n| format::number(n.into()));
        let failed = if failed > 0 { format!(", {} failed", format::number(failed.into())) } else { String::new() };
        match self.kind {
            StepKind::FanOut => format!("{done_text}/{total_text} items{failed}"),
            StepKind::Parallel => format!("{done_text}/{total_text} branches{failed}"),
            StepKind::Loop if total > 1 => {
                let round = if self.status == StepStatus::Completed { done } else { total.min(done.saturating_add(1)) };
                format!("round {} of {total_text}", format::number(round.into()))
            }
            _ => String::new(),
        }
    }

    /// Its attempt, what it waits for, why it failed, and its verdict.
    pub fn remarks(&self) -> Text {
        let mut remarks = Vec::new();
        let has_failed = matches!(self.status, StepStatus::Failed | StepStatus::Cancelled);
        let setback = self.setback.as_ref().filter(|_| !has_failed);
        if self.attempts > 1 && setback.is_none_or(|setback| setback.attempt != self.attempts) {
            remarks.push(Tone::Faint.on(format!("attempt {}", self.attempts)));
        }
        if let Some(Setback { attempt, message }) = setback {
            remarks.push(Tone::Caution.on(format!("attempt {attempt} ended with: {message}")).fitted(200));
        }
        remarks.extend(self.why_unchecked.map(|why| Tone::Faint.on(why)));
        remarks.extend(self.fallback.iter().map(|fallback| Tone::Caution.on(fallback)));
        if let Some(wait) = &self.waiting {
            remarks.push(Tone::Caution.on(waiting(wait)));
        }
        if let Some(message) = &self.error
            && self.status != StepStatus::Cancelled
        {
            remarks.push(Tone::Bad.on(message.lines().next().unwrap_or_default()).fitted(200));
        }
        remarks.extend(self.branch.iter().map(|branch| Tone::Faint.on(format!("on {branch}"))));
        remarks.push(self.verdict.clone());
        Text::join(remarks, ", ")
    }

    /// The last lines of its failed check, to go under it.
    pub fn check_output(&self) -> Vec<Text> {
        let output = Text::of_program(self.check_output.as_deref().unwrap_or_default()).render(false);
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let (earlier, last) = lines.split_at(lines.len().saturating_sub(CHECK_LINES));
        // Some runners end with nothing but totals.
        let names_test = |line: &&&str| FAILED_TEST.iter().any(|sign| line.trim_start().starts_with(sign));
        let named = earlier.iter().find(names_test).filter(|_| last.iter().all(|line| !names_test(&line)));
        named.into_iter().chain(last).map(|line| Tone::Faint.on("  │ ") + Text::from(*line).fitted(200)).collect()
    }
}

/// What a reviewer said, in one line.
fn verdict(ReviewView { approved, findings }: ReviewView) -> Text {
    let word = match (approved, findings.is_empty()) {
        (true, true) => return Tone::Good.on("approved"),
        (true, false) => "approved, but found",
        (false, _) => "rejected",
    };
    Text::join([Tone::Caution.on(word), findings.join("; ").into()], ": ").fitted(200)
}

/// The verdict in the output of a loop activity's review. A run of format 1 has it nowhere else.
fn of_loop(Review { approved, feedback, .. }: Review) -> ReviewView {
    ReviewView { approved, findings: if approved { Vec::new() } else { vec![feedback] } }
}

/// Why a `workflow_check` with this output has passed without running, if it has.
fn why_unchecked(output: &Value) -> Option<&'static str> {
    if output["passed"] != true || output["ran"] != false {
        return None;
    }
    Some(if output["tree"].is_null() { "no check is set" } else { "not needed: these files have passed" })
}

fn branch_of(change: &Value) -> Option<String> {
    change["branch"].as_str().map(String::from)
}

/// Says so if a launch went to a fallback.
fn fallback(facts: &Facts) -> Option<String> {
    Some(format!("on crew `{}`, as `{}` was out of quota", facts.crew.as_ref()?, facts.fallback_for.as_ref()?))
}

/// What a step waits for, in words.
pub fn waiting(wait: &WaitView) -> String {
    match wait {
        WaitView::Person { hosts, .. } if !hosts.is_empty() => {
            format!("waiting for a person to allow {}", hosts.join(", "))
        }
        WaitView::Person { asked: Some(_), .. } => "waiting for the answer to its question".into(),
        WaitView::Attached { by } => format!("paused while {by} has its conversation"),
        WaitView::Person { until: None, .. } => "waiting for a person".into(),
        WaitView::Person { until: Some(until), .. } => format!("waiting for a person until {}", format::time(*until)),
        WaitView::Budget { reason } => format!("waiting for more budget: {reason}"),
        WaitView::Quota { until, said, is_overload } => {
            let what = if *is_overload { "an overloaded provider" } else { "quota" };
            let said = said.as_ref().map(|said| format!(": {said}")).unwrap_or_default();
            format!("waiting for {what} until {}{said}", format::time(*until))
        }
        WaitView::Worker { needs } => format!("waiting for {needs}"),
        WaitView::Time { until } => format!("sleeping until {}", format::time(*until)),
        WaitView::Event { about: Some(about), .. } => format!("waiting for {about}"),
        WaitView::Event { key, until: None, .. } => format!("waiting for the event `{key}`"),
        WaitView::Event { key, until: Some(until), .. } => {
            format!("waiting for the event `{key}` until {}", format::time(*until))
        }
        WaitView::Child { run_id } => format!("waiting for run {run_id}"),
        WaitView::Retry { until } => format!("waiting to retry at {}", format::time(*until)),
    }
}

impl From<&StepRecord> for Row {
    fn from(record: &StepRecord) -> Self {
        let own_fault = record.error.as_ref().filter(|fault| fault.path == record.path);
        let review = match &record.output {
            Some(Payload::Json(output)) if record.part == Some(PartKind::Review) => {
                serde_json::from_str(output.get()).ok()
            }
            _ => None,
        };
        let change = match &record.output {
            Some(Payload::Json(output)) if record.kind == StepKind::Change => serde_json::from_str(output.get()).ok(),
            _ => None,
        };
        let unchecked = match &record.output {
            Some(Payload::Json(output))
                if record.kind == StepKind::Action && output.get().contains(r#""ran":false"#) =>
            {
                serde_json::from_str(output.get()).ok()
            }
            _ => None,
        };
        Self {
            setback: Setback::last(record.launches.iter().map(|launch| (launch.attempt, launch.error.as_ref()))),
            why_unchecked: unchecked.as_ref().and_then(why_unchecked),
            branch: change.as_ref().and_then(branch_of),
            verdict: ReviewView::of(record).or(review.map(of_loop)).map(verdict).unwrap_or_default(),
            check_output: CheckView::of(record).and(own_fault).and_then(|fault| fault.failure.stderr.clone()),
            path: record.path.clone(),
            kind: record.kind,
            status: record.status,
            attempts: record.attempts,
            tally: record.tally,
            launch: record.launches.last().filter(|launch| launch.finished_at.is_none()).map(|launch| launch.id),
            started_at: Some(timestamp(record.started_at)),
            finished_at: record.finished_at.map(timestamp),
            idle_ms: Some(record.idle_ms),
            usage: record.usage.into(),
            used_before: record.usage,
            fallback: record.launches.last().and_then(|launch| fallback(launch.facts.as_ref()?)),
            waiting: record.wait.clone().map(WaitView::from),
            error: own_fault.map(|fault| fault.failure.message.clone()),
        }
    }
}

impl From<&StepView> for Row {
    fn from(step: &StepView) -> Self {
        let review = if step.kind == StepKind::Turn { Review::deserialize(&step.output).ok() } else { None };
        Self {
            setback: Setback::last(step.launches.iter().map(|launch| (launch.attempt, launch.error.as_ref()))),
            why_unchecked: why_unchecked(&step.output).filter(|_| step.kind == StepKind::Action),
            branch: if step.kind == StepKind::Change { branch_of(&step.output) } else { None },
            verdict: step.review.clone().or(review.map(of_loop)).map(verdict).unwrap_or_default(),
            check_output: step.check.as_ref().and(step.error.as_ref()).and_then(|error| error.stderr.clone()),
            path: step.path.clone(),
            kind: step.kind,
            status: step.status,
            attempts: step.attempts,
            tally: step.progress,
            launch: None,
            started_at: step.started_at,
            finished_at: step.finished_at,
            idle_ms: step.idle_ms,
            usage: step.usage,
            used_before: Usage::default(),
            fallback: step.launches.last().and_then(|launch| fallback(launch.facts.as_ref()?)),
            waiting: step.waiting.clone(),
            error: step.error.as_ref().filter(|error| error.step == step.path).map(|error| error.message.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn row(status: &str, done: u32) -> Row {
        let tally = json!({"done": done, "failed": 0, "total": 4});
        let record = json!({"serial": 0, "path": "a", "kind": "loop", "status": status, "attempts": 1, "started_at": 0, "tally": tally});
        Row::from(&serde_json::from_value::<StepRecord>(record).unwrap())
    }

    #[test]
    fn a_loop_tells_the_round_that_it_is_in_or_ended_in() {
        let rows = [row("in_progress", 0), row("completed", 1), row("failed", 1), row("failed", 4)];
        assert_eq!(rows.map(|row| row.progress()), ["round 1 of 4", "round 1 of 4", "round 2 of 4", "round 4 of 4"]);
    }

    #[test]
    fn a_failed_check_that_ends_with_totals_still_names_a_test() {
        let output = format!("ok 1 - adds\nnot ok 2 - subtracts\n{}", "# a total\n".repeat(8));
        let shown = Row { check_output: Some(output), ..row("failed", 0) }.check_output();
        assert_eq!((shown[0].render(false).as_str(), shown.len()), ("  │ not ok 2 - subtracts", 1 + CHECK_LINES));
    }
}
