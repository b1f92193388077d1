//! Where a fork begins, and the nearest place that works when that one does not.

use std::sync::Arc;

use rondo_machine::{Cut, ForkPoint, StepPath};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::suggest::choices;

use super::files::KeptWorktree;
use super::isolated::Isolated;
use super::{NewFork, Origin, siblings};
use crate::{Error, Result, Subject};

/// How many steps back the search for one that works goes singly. After that it goes from block to block.
const SINGLE_STEPS_BACK: usize = 8;

/// The part of a run that a fork keeps.
pub(super) struct Kept {
    pub point: ForkPoint,
    pub cut: Cut,
    pub worktrees: Vec<KeptWorktree>,
    /// The worktrees that isolated steps are still in.
    pub lanes: Vec<KeptWorktree>,
    pub isolated: Isolated,
    /// Whether a person has approved something in the checkout.
    pub was_asked_in_checkout: bool,
}

/// Where a fork begins.
pub(super) struct Start {
    /// Unset if it begins with the job.
    pub kept: Option<Kept>,
    /// Its first step as it was named, by id or by path. Empty if none was.
    pub named: StepPath,
}

/// Why a fork cannot begin at some step.
pub(super) struct Obstacle {
    pub why: String,
    /// The position in the journal by which a step must have begun to be clear of it. Unset if none is.
    pub clear_up_to: Option<usize>,
}

impl Origin<'_> {
    /// Finds where the request has a fork begin that follows `job`.
    pub(super) fn start(&self, new: &NewFork, job: &Arc<FrozenJob>) -> Result<Start> {
        let (point, named) = match &new.from {
            Some(name) => (self.point_named(name, job)?, name.as_str().into()),
            None if new.reload && !self.past.differs_throughout(job) && !self.past.steps.is_empty() => {
                let point = self.past.first_change(job).filter(|_| job != self.past.job()).ok_or_else(|| {
                    Error::refused(format!("no step that run {} has come to is defined differently today", self.run.id))
                        .with_hint("name a step with `--from`, or leave out `--reload` to run all of it again")
                })?;
                let named = point.step.name().into();
                (point, named)
            }
            None => return Ok(Start { kept: None, named: StepPath::default() }),
        };
        match self.keep_up_to(&point, &named, job)? {
            Ok(kept) => Ok(Start { kept: Some(kept), named }),
            Err(obstacle) => Err(self.refusal(new, job, &point, obstacle)?),
        }
    }

    /// The start of the step with this id or path. One that only `job` has starts where that first differs.
    fn point_named(&self, name: &str, job: &Arc<FrozenJob>) -> Result<ForkPoint> {
        if let Some(step) = self.past.find(name) {
            return Ok(step.point());
        }
        let ids: Vec<_> = job.job.all_steps().map(|step| step.id.as_str()).collect();
        if !ids.contains(&StepPath::from(name).name()) {
            return Err(Error::not_found(Subject::Step, name).with_hint(choices(name, ids)));
        }
        let stopped = self.past.first_change(job);
        if let Some(point) = stopped.clone().filter(|point| point.step.name() == name) {
            return Ok(point);
        }
        let hint = match stopped.and_then(|point| self.past.last_step_up_to(point.after)) {
            Some(step) => format!("the nearest step that it did begin is `{}`", step.path),
            None => format!("`rondo show {}` lists the steps that it began", self.run.id),
        };
        Err(Error::refused(format!("run {} never began step `{name}`", self.run.id)).with_hint(hint))
    }

    /// What a fork at `point` keeps. If that was `named` by an id, each instance of the step runs again.
    fn keep_up_to(&self, point: &ForkPoint, named: &StepPath, job: &Arc<FrozenJob>) -> Result<Result<Kept, Obstacle>> {
        let cut = match self.past.cut(point, job) {
            Ok(cut) => cut,
            Err(conflicts) => {
                let change = self.past.first_change(job).filter(|_| !self.past.differs_throughout(job));
                let why = Vec::from_iter(conflicts.iter().map(ToString::to_string)).join("; ");
                return Ok(Err(Obstacle { why, clear_up_to: change.map(|point| point.after) }));
            }
        };
        let mut later = self.past.later_siblings(point);
        let instances = Vec::from_iter(self.past.steps.iter().filter(|step| step.path.name() == named.as_str()));
        later.retain(|sibling| !instances.iter().any(|step| step.path.is_within(&sibling.path)));
        if !later.is_empty() {
            let later = siblings::independent(&later, &self.survey(&cut)?.visits);
            if let Ok(wider) = self.past.cut_keeping(point, job, &later)
                && let Ok(kept) = self.files_at(point, wider, &later)?
            {
                return Ok(Ok(kept));
            }
        }
        self.files_at(point, cut, &[])
    }

    /// The error for a fork that cannot begin at `wanted`, with the nearest step before that at which it can.
    fn refusal(&self, new: &NewFork, job: &Arc<FrozenJob>, wanted: &ForkPoint, obstacle: Obstacle) -> Result<Error> {
        let id = &self.run.id;
        let error = Error::refused(format!("run {id} cannot be forked from `{}`: {}", wanted.step, obstacle.why));
        let reload = if new.reload { " --reload" } else { "" };
        let (mut tried, mut clear_up_to) = (wanted.clone(), obstacle.clear_up_to);
        for steps_back in 0.. {
            // The block around a step may have begun with the same event, and may work where the step does not.
            let nearest = match clear_up_to.and_then(|clear| self.past.last_step_up_to(clear.min(tried.after))) {
                Some(step) if step.point() == tried => {
                    tried.after.checked_sub(1).and_then(|before| self.past.last_step_up_to(before))
                }
                other => other,
            };
            let Some(mut step) = nearest else { break };
            if steps_back >= SINGLE_STEPS_BACK
                && let Some(block) = step.path.parent().and_then(|block| self.past.find(block.as_str()))
            {
                step = block;
            }
            match self.keep_up_to(&step.point(), &step.path, job)? {
                Ok(_) => {
                    let (path, quote) = (&step.path, if step.path.as_str().contains('[') { "'" } else { "" });
                    let command = format!("rondo fork {id} --from {quote}{path}{quote}{reload}");
                    let hint = format!("the nearest step that works is `{path}`: `{command}`");
                    return Ok(error.with_hint(hint).detail("nearest_step", path.as_str()));
                }
                Err(next) => (tried, clear_up_to) = (step.point(), next.clear_up_to),
            }
        }
        let hint = if new.reload && !self.past.differs_throughout(job) {
            "no step works; start a new run with `rondo run`".to_owned()
        } else {
            format!("no step works, but `rondo fork {id}{reload}` runs all of it again from the same commit")
        };
        Ok(error.with_hint(hint))
    }
}
