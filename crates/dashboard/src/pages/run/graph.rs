//! A job drawn as nested boxes. Its size follows the definition, however many items or passes a run has.

use std::collections::HashMap;
use std::sync::Arc;

use maud::{Markup, html};
use rondo_machine::{Chore, StepKind, StepPath, StepRecord, StepStatus, Wait};
use rondo_runtime::{Run, RunStatus, timestamp, words};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Edge, JoinMode, Step, Target};

use crate::fields::with_field;
use crate::widgets::{self, step_url};

/// How many of a fan-out's items or a loop's passes get a mark. Those that need attention come first.
const MARKS: usize = 120;

/// A job's steps, with their records if it is drawn for a run.
pub struct Graph<'a> {
    job: Option<&'a FrozenJob>,
    steps: &'a [Arc<Step>],
    run: Option<&'a Run>,
    by_path: HashMap<&'a StepPath, &'a StepRecord>,
    /// A loop or fan-out, and the pass or item of it that was asked for.
    chosen: Option<(&'a StepPath, u32)>,
}

impl<'a> Graph<'a> {
    pub fn of_run(job: &'a FrozenJob, run: &'a Run, records: &'a [StepRecord]) -> Self {
        let by_path = records.iter().map(|record| (&record.path, record)).collect();
        Self { job: Some(job), steps: &job.job.steps, run: Some(run), by_path, chosen: None }
    }

    pub fn of_definition(steps: &'a [Arc<Step>]) -> Self {
        Self { job: None, steps, run: None, by_path: HashMap::new(), chosen: None }
    }

    /// Has the block at `path` show this pass or item.
    pub fn showing(self, path: &'a StepPath, index: Option<u32>) -> Self {
        Self { chosen: index.map(|index| (path, index)), ..self }
    }

    /// The whole job.
    pub fn job(&self) -> Markup {
        let root = StepPath::default();
        html! { div.graph role="region" aria-label="The job's steps" tabindex="0" { ol.flow {
            (self.engine_step(&root.child(None, StepPath::WORKTREE), "prepare the worktree"))
            @for layer in layers(self.steps) { li { div.lanes { @for step in layer { (self.node(step, &root.child(None, &step.id))) } } } }
            (self.engine_step(&root.child(None, StepPath::FAILURE), "failure activity"))
        } } }
    }

    /// One step, with all that is inside it.
    pub fn part(&self, step: &Step, path: &StepPath) -> Markup {
        html! { div.graph role="region" aria-label="The steps inside" tabindex="0" { (self.node(step, path)) } }
    }

    fn node(&self, step: &Step, path: &StepPath) -> Markup {
        let record = self.by_path.get(path).copied();
        let inside = match &step.body {
            Body::Call(_) => html! {},
            Body::Parallel(parallel) => html! {
                div.lanes { @for branch in &parallel.branches { (self.node(branch, &path.child(None, &branch.id))) } }
            },
            Body::FanOut(_) => self.repeated(step, path, record, "item"),
            Body::Loop(_) => self.repeated(step, path, record, "pass"),
            Body::Sequence(sequence) => html! {
                ol.flow { @for inner in &sequence.steps { li { (self.node(inner, &path.child(None, &inner.id))) } } }
            },
        };
        let shape = match step.body {
            Body::Call(_) => "call",
            Body::Parallel(_) => "parallel",
            Body::FanOut(_) => "fan-out",
            Body::Loop(_) => "loop",
            Body::Sequence(_) => "steps",
        };
        html! {
            div.node data-shape=(shape) data-status=[self.run.map(|_| self.status(record).name())] {
                (self.heading(&step.id, record))
                p.quiet { (self.describe(step)) }
                @if let Some(wait) = record.and_then(|record| record.wait.as_ref()) { p { (waiting(wait)) } }
                @if self.status(record) != StepStatus::Skipped { (inside) }
                @for (name, title) in [(Chore::START, "record the files"), (StepPath::WORKTREE, "prepare the worktree"), (Chore::KEEP, "keep the change"), (Chore::MERGE, "merge")] {
                    @if let Some(chore) = self.shown_engine_step(&path.child(None, name)) { (self.heading(title, Some(chore))) }
                }
                @if let Some(hook) = self.by_path.get(&path.child(None, StepPath::RECOVERY)) { (self.heading("recovery", Some(hook))) }
            }
        }
    }

    /// A step that Rondo adds to the job, if it is worth showing.
    fn shown_engine_step(&self, path: &StepPath) -> Option<&StepRecord> {
        self.by_path.get(path).copied().filter(|it| it.kind != StepKind::Worktree || it.status != StepStatus::Completed)
    }

    fn engine_step(&self, path: &StepPath, name: &str) -> Markup {
        let shown = self.shown_engine_step(path);
        html! { @if let Some(record) = shown { li { div.node data-status=(record.status.name()) { (self.heading(name, Some(record))) } } } }
    }

    fn heading(&self, name: &str, record: Option<&StepRecord>) -> Markup {
        html! {
            div.heading {
                @match self.run.zip(record) {
                    Some((run, record)) => a href=(step_url(&run.id, record.serial)) { (name) },
                    None => strong { (name) },
                }
                @if let Some(record) = record.filter(|record| record.attempts > 0) { span.quiet {
                    @if record.attempts > 1 { "attempt " (record.attempts) " · " }
                    @if !record.usage.is_zero() { (words::cost(record.usage.into())) " · " }
                    @if self.run.is_some_and(|run| has_known_time(run, record)) {
                        (words::worked(Some(timestamp(record.started_at)), record.finished_at.map(timestamp), Some(record.idle_ms)))
                    }
                } }
                @if self.run.is_some() { (widgets::status(widgets::step_status(record, self.status(record)))) }
            }
        }
    }

    /// A mark for each item or pass, and the steps of the one that matters most.
    fn repeated(&self, step: &Step, path: &StepPath, record: Option<&StepRecord>, noun: &str) -> Markup {
        let total = record.and_then(|record| record.tally).map_or(0, |tally| tally.total);
        let telling = |index: u32| {
            let records =
                step.children().iter().filter_map(|child| self.by_path.get(&path.child(Some(index), &child.id)));
            let rank =
                |record: &&StepRecord| (urgency(record.status), record.status != StepStatus::Skipped, record.serial);
            records.copied().max_by_key(rank).map(|record| (index, record))
        };
        let mut marks: Vec<_> = (0..total).map_while(telling).collect();
        let latest = marks.last().map_or(0, |(index, _)| *index);
        let started = marks.len();
        marks.sort_by_key(|(index, record)| (std::cmp::Reverse(urgency(record.status)), *index));
        let urgent =
            marks.first().filter(|(_, record)| urgency(record.status) > 0 && matches!(step.body, Body::FanOut(_)));
        let chosen = self.chosen.filter(|(block, index)| *block == path && (*index as usize) < started).map(|it| it.1);
        let shown = chosen.or(urgent.map(|(index, _)| *index)).unwrap_or(latest);
        marks.truncate(MARKS);
        marks.sort_by_key(|(index, _)| *index);
        html! {
            @if let Some((run, (block, tally))) = self.run.zip(record.and_then(|record| Some((record.serial, record.tally?)))) {
                @let url = |index: u32| format!("{}?at={index}", step_url(&run.id, block));
                p.tally {
                    progress max=(tally.total.max(1)) value=(tally.done + tally.failed) aria-label={ "Progress of " (step.id) } {}
                    (words::number(tally.done.into())) " of " (words::number(tally.total.into()))
                    @if tally.failed > 0 { ", " (tally.failed) " failed" }
                }
                div.marks {
                    @for (index, record) in &marks {
                        @let status = widgets::step_status(Some(record), record.status);
                        @let label = format!("{noun} {index}: {}", status.replace('_', " "));
                        a href=(url(*index)) data-status=(status) aria-label=(label) title=(label) aria-current=[(*index == shown).then_some("true")] {}
                    }
                    @if started > marks.len() {
                        a.more href=(with_field(&format!("/runs/{}/steps", run.id), "within", path.as_str())) { "and " (words::number((started - marks.len()) as u64)) " more" }
                    }
                }
                @if started > 0 { p.quiet {
                    "Showing " code { (step.id) "[" (shown) "]" }
                    @if shown > 0 { " · " a href=(url(shown - 1)) { "previous" } }
                    @if (shown as usize) + 1 < started { " · " a href=(url(shown + 1)) { "next" } }
                } }
            }
            ol.flow { @for child in step.children() { li { (self.node(child, &path.child(Some(shown), &child.id))) } } }
        }
    }

    fn status(&self, record: Option<&StepRecord>) -> StepStatus {
        let stored = record.map_or(StepStatus::Pending, |record| record.status);
        self.run.map_or(stored, |run| run.status.of_step(stored))
    }

    fn describe(&self, step: &Step) -> String {
        let join = |mode| match mode {
            JoinMode::All => "all must succeed".to_owned(),
            JoinMode::Any => "one must succeed".to_owned(),
            JoinMode::Quorum(n) => format!("{n} must succeed"),
        };
        let mut parts = vec![match &step.body {
            Body::Call(call) => match (&call.target, self.job.and_then(|job| job.activity(&call.target))) {
                (Target::Catalog(name), Some(activity)) => format!("{name} · {}", activity.kind.type_name()),
                (Target::Catalog(name), None) => name.clone(),
                (Target::Inline(activity), _) => activity.kind.type_name().into(),
            },
            Body::Parallel(parallel) => format!("parallel · {}", join(parallel.join.mode)),
            Body::FanOut(fan_out) => format!("fan-out · {} at once · {}", fan_out.max_workers, join(fan_out.join.mode)),
            Body::Loop(repeat) => format!("loop · at most {} passes", repeat.max_iterations),
            Body::Sequence(_) => "steps in order".into(),
        }];
        parts.extend(step.depends_on.iter().map(|edge| match edge.condition {
            Edge::Success => format!("after {}", edge.step),
            Edge::Failure => format!("if {} fails", edge.step),
        }));
        parts.extend(step.when.as_ref().map(|when| format!("when {}", when.source())));
        parts.join(" · ")
    }
}

/// Whether a step's record tells for how long it has worked. While its run rests, it does not say since when.
pub fn has_known_time(run: &Run, record: &StepRecord) -> bool {
    record.finished_at.is_some() || run.status == RunStatus::InProgress
}

/// How much a status needs attention; zero for none.
fn urgency(status: StepStatus) -> u8 {
    match status {
        StepStatus::Failed => 3,
        StepStatus::Waiting => 2,
        StepStatus::InProgress | StepStatus::Cancelled => 1,
        _ => 0,
    }
}

pub fn waiting(wait: &Wait) -> String {
    match wait {
        Wait::Person { .. } => "Waiting for a person".into(),
        Wait::Attached { by } => format!("Paused while {by} has its conversation"),
        Wait::Budget(reason) => format!("Waiting for budget: {reason}"),
        Wait::Quota { until, said, is_overload } => {
            let what = if *is_overload { "an overloaded provider" } else { "quota" };
            let said = said.as_ref().map(|said| format!(": {said}")).unwrap_or_default();
            format!("Waiting for {what} until {}{said}", words::time(timestamp(*until)))
        }
        Wait::Worker(needs) => format!("Waiting for {needs}"),
        Wait::Time { until } => format!("Sleeping until {}", words::time(timestamp(*until))),
        Wait::Event { about: Some(about), .. } => format!("Waiting for {about}"),
        Wait::Event { key, .. } => format!("Waiting for the event {key}"),
        Wait::Child { run, .. } => format!("Waiting for run {run}"),
        Wait::Retry { until } => format!("Tries again at {}", words::time(timestamp(*until))),
    }
}

/// One step to a row; or with `depends_on`, each step in the row after the last one that it depends on.
fn layers(steps: &[Arc<Step>]) -> Vec<Vec<&Step>> {
    if steps.iter().all(|step| step.depends_on.is_empty()) {
        return steps.iter().map(|step| vec![&**step]).collect();
    }
    let (mut placed, mut rest) = (std::collections::HashSet::new(), Vec::from_iter(steps.iter().map(|step| &**step)));
    std::iter::from_fn(|| {
        let ready: Vec<_> =
            rest.extract_if(.., |step| step.depends_on.iter().all(|edge| placed.contains(&edge.step))).collect();
        placed.extend(ready.iter().map(|step| &step.id));
        if ready.is_empty() { None } else { Some(ready) }
    })
    .collect()
}
