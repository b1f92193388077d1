//! The child runs that a run's steps wait for without a launch.

use std::collections::HashMap;

use rondo_machine::{Machine, StepPath, StepRecord, StepStatus, Wait};

use crate::{Result, Runtime};

/// The child of each step that has waited for one, until that step ends.
pub(super) struct AwaitedChildren(HashMap<StepPath, String>);

impl AwaitedChildren {
    pub fn of(machine: &Machine) -> Self {
        let child = |(path, wait): (&StepPath, Wait)| match wait {
            Wait::Child { run, .. } => Some((path.clone(), run)),
            _ => None,
        };
        Self(machine.waits().filter_map(child).collect())
    }

    /// Takes note of steps that changed, and cancels the child of each that was ended while it waited.
    pub fn follow(&mut self, runtime: &Runtime, records: &[StepRecord]) -> Result<()> {
        for record in records {
            if let Some(Wait::Child { run, .. }) = &record.wait {
                self.0.insert(record.path.clone(), run.clone());
            } else if record.status.has_ended()
                && let Some(child) = self.0.remove(&record.path)
                && record.status != StepStatus::Completed
                // It refuses only if it has ended by itself.
                && let Ok(handle) = super::cancel(runtime, &runtime.stored_run(&child)?)
            {
                handle.wait()?;
            }
        }
        Ok(())
    }
}
