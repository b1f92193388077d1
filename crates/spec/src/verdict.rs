//! Steps that succeed and still say no, and which of them their job does not act on.

mod releases;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub(crate) use self::releases::Children;
use self::releases::{Moment, Releases};
use crate::activity::{Activity, Kind};
use crate::expr::{Condition, Read, StepField, Subject, Template};
use crate::frozen::{CALL, CHECK, DELIVERING, FrozenJob, GUARD};
use crate::job::{Body, Edge, Loop, Sequence, Step, descend};

/// What an activity gives a verdict on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// `workflow_check`.
    Check,
    /// An agent whose schema requires a flag called `approved`.
    Review,
    /// `invoke_and_wait`.
    Child,
    /// A quiz with right answers and no `pass_score`.
    Quiz,
}

impl Verdict {
    pub fn of(activity: &Activity) -> Option<Self> {
        match &activity.kind {
            Kind::Action(action) if action.action == CHECK => Some(Self::Check),
            Kind::Action(action) if action.action == CALL => Some(Self::Child),
            Kind::Agent(_) => {
                let schema = activity.output_schema.as_ref()?.as_json();
                let is_required = schema["required"].as_array()?.contains(&"approved".into());
                (is_required && schema["properties"]["approved"]["type"] == "boolean").then_some(Self::Review)
            }
            Kind::Quiz(quiz) if quiz.pass_score.is_none() && quiz.scored().next().is_some() => Some(Self::Quiz),
            _ => None,
        }
    }

    fn of_step(frozen: &FrozenJob, step: &Step) -> Option<Self> {
        Self::of(frozen.called_by(step)?)
    }

    /// Whether this key of the output may tell which way the verdict went. Any that is not known to be silent may.
    fn shows_in(self, key: &str) -> bool {
        let silent: &[&str] = match self {
            Self::Check => &["ran"],
            Self::Review => &["summary"],
            Self::Child => &["run_id", "finished_at", "duration_ms", "skipped"],
            Self::Quiz => &["decision", "decided_by", "comment"],
        };
        !silent.contains(&key)
    }
}

/// The steps whose no would otherwise have no effect: see the fields of [`FrozenJob`] with these names.
#[derive(Default)]
pub(crate) struct Unheeded {
    pub must_pass: BTreeSet<String>,
    pub binding_reviews: BTreeSet<String>,
    pub calls_before_release: BTreeSet<String>,
    pub open: OpenVerdicts,
}

/// The steps of a job that leave it to the job's caller to act on a no.
#[derive(Default)]
pub struct OpenVerdicts {
    /// The ids of the calls and quizzes whose verdict it reads and does not decide on.
    pub only_shown: BTreeSet<String>,
    /// The ids of the calls whose child's own output it does not decide on.
    pub unweighed_calls: BTreeSet<String>,
}

/// A place that reads a step's output.
#[derive(Clone, Copy)]
struct Reader<'a> {
    /// The key that it takes, if that is spelt out.
    key: Option<&'a str>,
    /// When the job decides on it. Unset if it is only shown.
    decides_at: Option<Moment>,
}

/// The readers of each step, by its id.
#[derive(Default)]
struct Readers<'a>(HashMap<&'a str, Vec<Reader<'a>>>);

/// Finds the verdicts that nothing reads, and those that nothing decides on before the next merge or push.
pub(crate) fn unheeded(frozen: &FrozenJob, children: Children) -> Unheeded {
    let top = frozen.job.in_running_order();
    let steps = Vec::from_iter(top.iter().flat_map(|step| descend(std::slice::from_ref(*step))));
    let mut readers = Readers::direct(frozen, &steps);
    // A job may exist to give a review or an answer. A check or a child that has failed is a failure there too.
    if let Some(last) = top.last().filter(|_| frozen.job.output.is_none()).map(|step| last_within(step))
        && matches!(Verdict::of_step(frozen, last), Some(Verdict::Review | Verdict::Quiz))
    {
        readers.add(&last.id, Reader { key: None, decides_at: None });
    }
    for step in top.iter().rev() {
        readers.hand_on(frozen, step);
    }

    let (mut found, releases) = (Unheeded::default(), Releases::of(frozen, &steps, children));
    for (at, step) in steps.iter().enumerate() {
        let Some(verdict) = Verdict::of_step(frozen, step) else { continue };
        let next_release = releases.next(at, step);
        let mut telling = readers.of(&step.id);
        telling.retain(|reader| reader.key.is_none_or(|key| verdict.shows_in(key)));
        // Children that each deliver their own work may be judged together, after the last of them.
        let deadline = if releases.is_of_own_work(step) { releases.next_own(at) } else { next_release };
        let decides =
            |reader: &Reader| reader.decides_at.is_some_and(|at| deadline.is_none_or(|release| at <= release));
        let is_decided = telling.iter().any(decides);
        let weighs_output = telling.iter().any(|reader| reader.key == Some("output") && decides(reader));
        if verdict == Verdict::Child && !weighs_output && !step.continue_on_error {
            found.open.unweighed_calls.insert(step.id.clone());
            found.calls_before_release.extend(next_release.map(|_| step.id.clone()));
        }
        let list = match verdict {
            _ if telling.is_empty() => &mut found.must_pass,
            _ if is_decided || step.continue_on_error => continue,
            Verdict::Child | Verdict::Quiz if next_release.is_some() => &mut found.must_pass,
            Verdict::Child | Verdict::Quiz => &mut found.open.only_shown,
            Verdict::Review => &mut found.binding_reviews,
            // A delivery runs a failed check again by itself.
            Verdict::Check => continue,
        };
        list.insert(step.id.clone());
    }
    found
}

fn first_decision(readers: &[Reader<'_>]) -> Option<Moment> {
    readers.iter().filter_map(|reader| reader.decides_at).min()
}

impl<'a> Readers<'a> {
    /// What the job's conditions and templates name. `steps` are all of its steps, in running order.
    fn direct(frozen: &'a FrozenJob, steps: &[&'a Arc<Step>]) -> Self {
        let mut readers = Self::default();
        readers.add_reads(frozen.job.output.iter().flat_map(Template::reads), None);
        for (at, &step) in steps.iter().enumerate() {
            readers.add_reads(step.when.iter().flat_map(Condition::reads), Some(Moment::before(at)));
            match &step.body {
                Body::Call(call) => {
                    // A guard, or a person who is asked, can stop the job over what it is given.
                    let can_stop = frozen.called_by(step).is_some_and(|it| it.runs(GUARD) || it.kind == Kind::Approval);
                    let decides_at = can_stop.then_some(Moment::before(at));
                    let message = call.continues.iter().flat_map(|continues| &continues.message);
                    readers.add_reads(call.input.iter().chain(message).flat_map(Template::reads), decides_at);
                    if frozen.job.feeds(step) && call.input.is_none() {
                        for dependency in &step.depends_on {
                            readers.add(&dependency.step, Reader { key: None, decides_at });
                        }
                    }
                }
                Body::FanOut(fan_out) => readers.add_reads(fan_out.items.reads(), None),
                Body::Loop(repeat) => {
                    let after_pass = Moment::after_pass(at, step);
                    readers.add_reads(repeat.break_when.iter().flat_map(Condition::reads), Some(after_pass));
                    let templates = repeat.items.iter().chain(&repeat.exhausted_message);
                    readers.add_reads(templates.flat_map(Template::reads), None);
                }
                Body::Sequence(_) | Body::Parallel(_) => {}
            }
        }
        readers
    }

    /// Passes the readers of `step`, and of the blocks inside it, on to the steps that give their output. Later steps
    /// come first, since a block's `output` may name an earlier block.
    fn hand_on(&mut self, frozen: &FrozenJob, step: &'a Step) {
        let mut own = self.of(&step.id);
        match &step.body {
            Body::Sequence(Sequence { output: Some(output), .. }) | Body::Loop(Loop { output: Some(output), .. }) => {
                self.add_reads(output.reads(), first_decision(&own));
            }
            Body::Sequence(sequence) => {
                for last in may_end(frozen, &Vec::from_iter(&sequence.steps)) {
                    self.0.entry(&last.id).or_default().extend(&own);
                }
            }
            Body::FanOut(fan_out) => {
                own.extend(fan_out.collect.iter().flat_map(|name| self.of(name)));
                if !own.is_empty() {
                    self.add(&fan_out.worker.id, Reader { key: None, decides_at: first_decision(&own) });
                }
            }
            Body::Call(_) | Body::Parallel(_) | Body::Loop(_) => {}
        }
        for child in step.children().iter().rev() {
            self.hand_on(frozen, child);
        }
    }

    fn add_reads(&mut self, reads: impl IntoIterator<Item = &'a Read>, decides_at: Option<Moment>) {
        for read in reads {
            if let Subject::Step { id, field: StepField::Output } = &read.subject {
                self.add(id, Reader { key: read.key.as_deref(), decides_at });
            }
        }
    }

    fn add(&mut self, step: &'a str, reader: Reader<'a>) {
        self.0.entry(step).or_default().push(reader);
    }

    fn of(&self, step: &str) -> Vec<Reader<'a>> {
        self.0.get(step).cloned().unwrap_or_default()
    }
}

/// The step that runs last in `step`, if that hands on its output as it is, and else `step` itself.
fn last_within(step: &Step) -> &Step {
    match &step.body {
        Body::Sequence(Sequence { output: None, steps, .. }) => steps.last().map_or(step, |last| last_within(last)),
        Body::FanOut(fan_out) => last_within(&fan_out.worker),
        _ => step,
    }
}

/// Those of `steps` that may be the last to complete, and so give the output. One that is followed by a delivery is left
/// out even if that may be skipped, since an output comes too late to prevent it.
fn may_end<'a>(frozen: &FrozenJob, steps: &[&'a Arc<Step>]) -> Vec<&'a Arc<Step>> {
    let delivers = |step: &Arc<Step>| frozen.runs_action(step, &DELIVERING);
    let (mut candidates, mut always_complete) = (Vec::new(), HashSet::new());
    for step in steps.iter().copied() {
        let always_runs = step.when.is_none()
            && step.depends_on.iter().all(|it| it.condition == Edge::Success && always_complete.contains(&it.step));
        if always_runs || descend(std::slice::from_ref(step)).any(delivers) {
            candidates.clear();
        }
        if always_runs && !step.continue_on_error {
            always_complete.insert(&step.id);
        }
        candidates.push(step);
    }
    candidates
}
