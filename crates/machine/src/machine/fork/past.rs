//! A run's journal, with where in it each step and launch began and ended.

use std::sync::Arc;

use foldhash::HashMap;
use rondo_spec::frozen::FrozenJob;

use crate::simulation::ReplayError;
use crate::{Command, Entry, Event, Launch, Machine, Outcome, StepKind, StepPath, StepStatus};

/// What a run has done so far. Positions count the events of its journal from zero.
#[derive(Debug)]
pub struct Past {
    pub first_job: Arc<FrozenJob>,
    pub journal: Vec<Entry>,
    /// The steps that a fork can start at, in the order in which they first began.
    pub steps: Vec<PastStep>,
    /// In the order in which they began. Those that were put off are not here.
    pub launches: Vec<PastLaunch>,
    /// As the whole journal leaves it.
    pub(super) machine: Machine,
}

/// One instance of a step, or a part of a loop activity.
#[derive(Debug, Clone)]
pub struct PastStep {
    pub path: StepPath,
    pub kind: StepKind,
    /// The position of the event that led to its start.
    pub began: usize,
    /// The position of the event with which it last ended.
    pub ended: Option<usize>,
    pub has_completed: bool,
}

#[derive(Debug, Clone)]
pub struct PastLaunch {
    pub launch: Launch,
    /// The position of the event that led to it.
    pub began: usize,
    /// The position of its [`Event::Finished`].
    pub ended: Option<usize>,
}

/// Where a fork leaves the run that it is made from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForkPoint {
    /// The first step that the fork runs. Under new definitions, the other run may never have had it.
    pub step: StepPath,
    /// The position of the event that leads to that step.
    pub after: usize,
}

impl PastStep {
    pub fn point(&self) -> ForkPoint {
        ForkPoint { step: self.path.clone(), after: self.began }
    }
}

impl Past {
    pub fn read(first_job: Arc<FrozenJob>, journal: Vec<Entry>) -> Result<Self, ReplayError> {
        let mut machine = Machine::new(first_job.clone())?;
        let (mut steps, mut launches) = (Vec::<PastStep>::new(), Vec::<Option<PastLaunch>>::new());
        let (mut known, mut open) = (HashMap::<StepPath, usize>::default(), HashMap::<StepPath, usize>::default());
        for (position, entry) in journal.iter().enumerate() {
            match &entry.event {
                Event::Finished { path, launch, .. } => {
                    if let Some(past) = open.remove(path).and_then(|at| launches[at].as_mut()) {
                        (past.launch.id, past.ended) = (*launch, Some(position));
                    }
                }
                Event::Deferred { path, .. } => open.remove(path).into_iter().for_each(|at| launches[at] = None),
                Event::Forked { .. } => open.drain().for_each(|(_, at)| launches[at] = None),
                _ => {}
            }
            for command in machine.follow(entry)? {
                if let Command::Launch(launch) = command {
                    open.insert(launch.path.clone(), launches.len());
                    launches.push(Some(PastLaunch { launch: *launch, began: position, ended: None }));
                }
            }
            for record in machine.take_records() {
                if record.path.segments().any(|segment| segment.id.starts_with('@')) {
                    continue;
                }
                let at = *known.entry(record.path.clone()).or_insert_with(|| {
                    let (path, kind) = (record.path, record.kind);
                    steps.push(PastStep { path, kind, began: position, ended: None, has_completed: false });
                    steps.len() - 1
                });
                steps[at].has_completed = record.status == StepStatus::Completed;
                steps[at].ended = if record.status.has_ended() { steps[at].ended.or(Some(position)) } else { None };
            }
        }
        Ok(Self { first_job, journal, steps, launches: launches.into_iter().flatten().collect(), machine })
    }

    /// The job as of the run's latest reload.
    pub fn job(&self) -> &Arc<FrozenJob> {
        self.machine.job()
    }

    /// The step with this path, or else the first instance of the one with this id.
    pub fn find(&self, name: &str) -> Option<&PastStep> {
        let by_path = self.steps.iter().find(|step| step.path.as_str() == name);
        by_path.or_else(|| self.steps.iter().find(|step| step.path.name() == name))
    }

    /// The completed branches and items that began after the step at `point`, beside it or beside a block around it.
    pub fn later_siblings(&self, point: &ForkPoint) -> Vec<&PastStep> {
        let (mut blocks, mut entered, mut later) = (Vec::new(), Vec::new(), Vec::new());
        for step in &self.steps {
            let Some(parent) = step.path.parent() else { continue };
            if !point.step.is_within(&step.path) {
                if entered.contains(&parent) && step.has_completed && step.ended > Some(point.after) {
                    later.push(step);
                }
                continue;
            }
            if blocks.contains(&&parent) {
                entered.push(parent);
            }
            if matches!(step.kind, StepKind::FanOut | StepKind::Parallel) {
                blocks.push(&step.path);
            }
        }
        later
    }

    pub fn outcome_of(&self, launch: &PastLaunch) -> Option<&Outcome> {
        match &self.journal[launch.ended?].event {
            Event::Finished { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    /// The last step that an event up to `position` led to. Of several that began together, it is the outermost.
    pub fn last_step_up_to(&self, position: usize) -> Option<&PastStep> {
        let began = self.steps.iter().rfind(|step| step.began <= position)?.began;
        self.steps.iter().find(|step| step.began == began)
    }
}
