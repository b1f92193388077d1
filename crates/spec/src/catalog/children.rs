//! Which steps merge or push through the child runs that they start.

use std::collections::HashSet;

use super::{Catalog, Runnable};
use crate::activity::{Activity, Kind};
use crate::frozen::RELEASING;
use crate::job::{Isolation, Job, Step, Target};

/// A job or an activity that a step starts by name.
enum Child<'a> {
    Job(&'a Job),
    Activity(&'a Activity),
}

impl Catalog {
    /// Whether `step` starts a run that may merge or push, by itself or through its own children. One whose job is
    /// known only at run time may.
    pub(super) fn may_release_through_child(&self, step: &Step) -> bool {
        self.reached_from(step, |_| true).any(|step| {
            self.releases(step)
                || (self.called_by(step).is_some_and(Activity::starts_run) && step.child_job().is_none())
        })
    }

    /// Whether `step` starts a run that works in the step's own folder, and merges or pushes what is there.
    pub(super) fn releases_own_folder_through_child(&self, step: &Step) -> bool {
        self.reached_from(step, |job| self.isolation_of(job) == Isolation::None).any(|step| self.releases(step))
    }

    /// Where a job works. One with a loop activity has a worktree unless it says otherwise.
    pub(super) fn isolation_of(&self, job: &Job) -> Isolation {
        let hooks = job.hooks().filter_map(|name| Some(&**self.activity(name).ok()?));
        let mut activities = job.all_steps().filter_map(|step| self.called_by(step)).chain(hooks);
        let has_loop = activities.any(|activity| matches!(activity.kind, Kind::Loop(_)));
        job.isolation.unwrap_or(if has_loop { Isolation::Worktree } else { Isolation::None })
    }

    /// `step` if it starts a run, and the steps of all the jobs that it leads to, as far as each `is_followed`.
    fn reached_from<'a>(
        &'a self,
        step: &'a Step,
        is_followed: impl Fn(&Job) -> bool,
    ) -> impl Iterator<Item = &'a Step> {
        let mut steps = Vec::from_iter(self.called_by(step).is_some_and(Activity::starts_run).then_some(step));
        let (mut seen, mut next) = (HashSet::new(), 0);
        while let Some(&step) = steps.get(next) {
            next += 1;
            if let Some(Child::Job(job)) = self.child_of(step)
                && is_followed(job)
                && seen.insert(&job.id)
            {
                steps.extend(job.all_steps().map(|step| &**step));
            }
        }
        steps.into_iter()
    }

    /// Whether `step` runs an action that merges or pushes, or starts a run of one.
    fn releases(&self, step: &Step) -> bool {
        let activity = match self.child_of(step) {
            Some(Child::Activity(activity)) => Some(activity),
            _ => self.called_by(step),
        };
        activity.is_some_and(|activity| RELEASING.iter().any(|action| activity.runs(action)))
    }

    /// What `step` starts, if that is written out and sound. What is wrong with it is reported when it is started.
    fn child_of(&self, step: &Step) -> Option<Child<'_>> {
        let name = step.child_job().filter(|_| self.called_by(step).is_some_and(Activity::starts_run))?;
        match Runnable::named(name) {
            Runnable::Activity(name) => Some(Child::Activity(self.activity(name).ok()?)),
            _ => Some(Child::Job(self.job(name).ok()?)),
        }
    }

    fn called_by<'a>(&'a self, step: &'a Step) -> Option<&'a Activity> {
        match step.target()? {
            Target::Catalog(name) => Some(self.activity(name).ok()?),
            Target::Inline(activity) => Some(activity),
        }
    }
}
