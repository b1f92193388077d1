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
        Ok(Self { is_graph: job.is_graph(), steps, dependents, frozen })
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
