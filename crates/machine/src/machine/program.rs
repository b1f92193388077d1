//! A frozen job, indexed for the machine.

use std::sync::Arc;

use foldhash::HashMap;
use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Edge, Step};

/// A name in a frozen job that leads nowhere.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the frozen job lacks `{0}`, which it refers to")]
pub struct Unresolved(String);

#[derive(Debug)]
pub(crate) struct Program {
    pub frozen: Arc<FrozenJob>,
    pub is_graph: bool,
    steps: HashMap<String, Arc<Step>>,
    /// The `depends_on` entries that name a step: the position of the step that has each, and its condition.
    dependents: HashMap<String, Vec<(usize, Edge)>>,
    /// For each step that shares a conversation, the id of the step that begins it.
    conversations: HashMap<String, String>,
}

impl Program {
    /// Indexes a job, and checks once that every name resolves, so that later lookups cannot fail.
    pub fn new(frozen: Arc<FrozenJob>) -> Result<Self, Unresolved> {
        let job = &frozen.job;
        if let Some(step) = job.all_steps().find(|step| step.target().is_some() && frozen.called_by(step).is_none()) {
            return Err(Unresolved(step.id.clone()));
        }
        if let Some(name) = job.hooks().chain(&frozen.repair).find(|name| !frozen.activities.contains_key(*name)) {
            return Err(Unresolved(name.clone()));
        }
        let lacks_cast =
            |found: &&Arc<Activity>| matches!(found.kind, Kind::Loop(_)) && !frozen.casts.contains_key(&found.id);
        if let Some(activity) = frozen.all_activities().find(lacks_cast) {
            return Err(Unresolved(activity.name.clone()));
        }
        let steps = job.all_steps().map(|step| (step.id.clone(), step.clone())).collect();
        let mut dependents = HashMap::<_, Vec<_>>::default();
        for (at, step) in job.steps.iter().enumerate() {
            for dependency in &step.depends_on {
                dependents.entry(dependency.step.clone()).or_default().push((at, dependency.condition));
            }
        }
        let conversations = conversations(&steps);
        Ok(Self { is_graph: job.is_graph(), steps, dependents, conversations, frozen })
    }

    /// The id of the step that begins the conversation of step `id`, if any step or pass goes on in that.
    pub fn conversation_of(&self, id: &str) -> Option<&str> {
        self.conversations.get(id).map(String::as_str)
    }

    /// The top-level steps that depend on `id`, by position, each with its condition.
    pub fn dependents(&self, id: &str) -> &[(usize, Edge)] {
        self.dependents.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn step(&self, id: &str) -> Option<&Arc<Step>> {
        self.steps.get(id)
    }

    pub fn activity_of(&self, step: &Step) -> Option<Arc<Activity>> {
        self.frozen.called_by(step).cloned()
    }
}

/// Follows each `continue` back to the step that begins its conversation.
fn conversations(steps: &HashMap<String, Arc<Step>>) -> HashMap<String, String> {
    let mut first_steps = HashMap::default();
    for step in steps.values().filter(|step| step.continues().is_some()) {
        let earlier =
            std::iter::successors(Some(step), |step| Step::agent_of(steps.get(step.continues()?.step.as_ref()?)?));
        // The check of a job refuses a circle, which would otherwise have no end.
        let first = &earlier.take(steps.len()).last().unwrap_or(step).id;
        first_steps.insert(step.id.clone(), first.clone());
        first_steps.insert(first.clone(), first.clone());
    }
    first_steps
}
