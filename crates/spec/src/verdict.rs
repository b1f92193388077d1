//! Steps that succeed and still say no, and which of them nothing in their job listens to.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::activity::{Activity, Kind};
use crate::expr::{Condition, Read, StepField, Subject, Template};
use crate::frozen::{DELIVERING, FrozenJob};
use crate::job::{Body, Edge, Job, Step, descend};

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
            Kind::Action(action) if action.action == "workflow_check" => Some(Self::Check),
            Kind::Action(action) if action.action == "invoke_and_wait" => Some(Self::Child),
            Kind::Agent(_) => {
                let schema = activity.output_schema.as_ref()?.as_json();
                let is_required = schema["required"].as_array()?.contains(&"approved".into());
                (is_required && schema["properties"]["approved"]["type"] == "boolean").then_some(Self::Review)
            }
            Kind::Quiz(quiz) if quiz.pass_score.is_none() && quiz.scored().next().is_some() => Some(Self::Quiz),
            _ => None,
        }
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

/// The ids of the steps whose verdict nothing in the job reads. In case of doubt it counts as read.
pub(crate) fn unread(frozen: &FrozenJob) -> BTreeSet<String> {
    let job = &frozen.job;
    let mut keys_read: HashMap<&str, Vec<Option<&str>>> = HashMap::new();
    for read in job.all_steps().flat_map(|step| reads_of(step)).chain(job.output.iter().flat_map(Template::reads)) {
        if let Subject::Step { id, field: StepField::Output } = &read.subject {
            keys_read.entry(id).or_default().push(read.key.as_deref());
        }
    }
    let is_fed = |step: &&Arc<Step>| job.feeds(step) && matches!(&step.body, Body::Call(call) if call.input.is_none());
    for dependency in job.steps.iter().filter(is_fed).flat_map(|step| &step.depends_on) {
        keys_read.entry(&dependency.step).or_default().push(None);
    }
    if job.output.is_none() {
        for step in may_end(frozen, &in_running_order(job)) {
            keys_read.entry(&step.id).or_default().push(None);
        }
    }

    // Parents come first, so what is read of a block reaches the steps whose output it hands on.
    let mut unread = BTreeSet::new();
    for step in job.all_steps() {
        let keys = keys_read.get(step.id.as_str()).cloned().unwrap_or_default();
        match &step.body {
            Body::Call(call) => {
                let verdict = frozen.activity(&call.target).and_then(|activity| Verdict::of(activity));
                let is_read = |verdict: Verdict| keys.iter().any(|key| key.is_none_or(|key| verdict.shows_in(key)));
                if verdict.is_some_and(|verdict| !is_read(verdict)) {
                    unread.insert(step.id.clone());
                }
            }
            Body::Sequence(sequence) if sequence.output.is_none() => {
                for last in may_end(frozen, &Vec::from_iter(&sequence.steps)) {
                    keys_read.entry(&last.id).or_default().extend(&keys);
                }
            }
            Body::FanOut(fan_out) => {
                if !keys.is_empty() || fan_out.collect.as_deref().is_some_and(|name| keys_read.contains_key(name)) {
                    keys_read.entry(&fan_out.worker.id).or_default().push(None);
                }
            }
            Body::Sequence(_) | Body::Parallel(_) | Body::Loop(_) => {}
        }
    }
    unread
}

/// What the step's own conditions and templates read.
fn reads_of(step: &Step) -> Vec<&Read> {
    let (templates, break_when) = match &step.body {
        Body::Call(call) => {
            let message = call.continues.as_ref().and_then(|continues| continues.message.as_ref());
            (vec![call.input.as_ref(), message], None)
        }
        Body::Parallel(_) => (Vec::new(), None),
        Body::FanOut(fan_out) => (vec![Some(&fan_out.items)], None),
        Body::Sequence(sequence) => (vec![sequence.output.as_ref()], None),
        Body::Loop(repeat) => (
            vec![repeat.items.as_ref(), repeat.exhausted_message.as_ref(), repeat.output.as_ref()],
            repeat.break_when.as_ref(),
        ),
    };
    let of_conditions = step.when.iter().chain(break_when).flat_map(Condition::reads);
    templates.into_iter().flatten().flat_map(Template::reads).chain(of_conditions).collect()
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

/// The top-level steps as they take their turns: each time the first whose dependencies have had theirs.
fn in_running_order(job: &Job) -> Vec<&Arc<Step>> {
    let mut dependents: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, step) in job.steps.iter().enumerate() {
        for dependency in &step.depends_on {
            dependents.entry(&dependency.step).or_default().push(at);
        }
    }
    let mut awaited = Vec::from_iter(job.steps.iter().map(|step| step.depends_on.len()));
    let mut ready = BTreeSet::from_iter((0..awaited.len()).filter(|at| awaited[*at] == 0));
    let mut order = Vec::new();
    while let Some(step) = ready.pop_first().map(|at| &job.steps[at]) {
        order.push(step);
        for &at in dependents.get(step.id.as_str()).into_iter().flatten() {
            awaited[at] -= 1;
            if awaited[at] == 0 {
                ready.insert(at);
            }
        }
    }
    order
}
