//! Finds out, before a run spends anything, whether its steps can have their `secrets`.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_exec::step_secrets::{require_allowed, require_maskable, require_set};
use rondo_spec::activity::{Activity, Kind};
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Edge, Step};
use rondo_spec::loops::Scope;

use crate::{Error, Result, Runtime, Workspace, definitions, engine};

/// A run whose steps are to be looked at.
pub(super) struct Survey<'a> {
    pub runtime: &'a Runtime,
    pub workspace: &'a Workspace,
    pub config: &'a Config,
    pub scope: &'a Scope,
}

/// What the steps of a run, and of the jobs that it names, ask for.
#[derive(Default)]
pub(super) struct Found {
    /// The names of the secrets that this process has.
    pub names: BTreeSet<String>,
    pub warnings: Vec<String>,
    children: BTreeSet<String>,
}

impl Survey<'_> {
    /// Refuses a run in which a step is sure to lack a secret, and warns where one may. Leaves out the steps in `finished`.
    pub fn check(&self, job: &FrozenJob, finished: &[String]) -> Result<Found> {
        let mut found = Found::default();
        // A worker has its own variables and settings, and looks at them before each launch.
        if engine::configured(self.config).runs_agents_here() {
            require_maskable(&self.config.execution.env)?;
            let steps: Vec<_> = job.job.steps.iter().filter(|step| !finished.contains(&step.id)).cloned().collect();
            self.walk(job, &steps, true, &mut found)?;
        }
        Ok(found)
    }

    /// `is_reached` says that no condition of the steps around `steps` can skip them.
    fn walk(&self, job: &FrozenJob, steps: &[Arc<Step>], is_reached: bool, found: &mut Found) -> Result<()> {
        for step in steps {
            let follows_failure = step.depends_on.iter().any(|dependency| dependency.condition == Edge::Failure);
            let is_needed = is_reached && step.when.is_none() && !follows_failure && !step.continue_on_error;
            match job.called_by(step) {
                Some(activity) => {
                    self.check_step(step, &activity.kind, is_needed, found)?;
                    if let Some(child) = self.child_of(step, activity, found) {
                        self.walk(&child, &child.job.steps, is_needed, found)?;
                    }
                }
                None => self.walk(job, step.children(), is_needed, found)?,
            }
        }
        Ok(())
    }

    fn check_step(&self, step: &Step, kind: &Kind, is_needed: bool, found: &mut Found) -> Result<()> {
        let env = &self.config.execution.env;
        for name in step.secrets() {
            if require_set(name).is_ok() {
                found.names.insert(name.clone());
            }
            if env.pass.contains(name) || env.secrets.contains(name) {
                found.warnings.push(format!(
                    "step `{}` has {name} as its own secret, but `[execution] env` gives it to every step and agent",
                    step.id
                ));
            }
            if let Err(failure) = require_allowed(name, kind, env).and_then(|()| require_set(name)) {
                let message = format!("step `{}`: {}", step.id, failure.message);
                if is_needed {
                    return Err(Error { message, ..failure.into() });
                }
                found.warnings.push(format!("{message}, so that step will fail if it runs"));
            }
        }
        Ok(())
    }

    /// The job that the step starts, if its name is written out and has not been met before.
    fn child_of(&self, step: &Step, activity: &Activity, found: &mut Found) -> Option<FrozenJob> {
        let name = step.child_job().filter(|_| activity.starts_run())?;
        if !found.children.insert(name.into()) {
            return None;
        }
        // What else is wrong with it is reported when it is started.
        Some(definitions::freeze(self.runtime, self.workspace, name, self.scope, self.config).ok()?.0)
    }
}
