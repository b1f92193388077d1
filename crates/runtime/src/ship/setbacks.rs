//! What becomes of a run's tasks when it fails, and when it is resumed.

use std::fs::File;

use jiff::Timestamp;
use rondo_machine::{Code, Fault};
use rondo_spec::task::{Actor, Status, Task, TaskPatch};

use super::JOB;
use crate::{Error, Result, Run, Runtime};

impl Runtime {
    /// Blocks the tasks that `run` has in progress. A driver calls it before recording the end, so a crash repeats it.
    pub fn block_tasks(&self, run: &Run, fault: &Fault) -> Result<()> {
        let is_own = |task: &Task| task.job_run_id.as_ref() == Some(&run.id);
        if !self.store.tasks(&run.workspace, &[Status::InProgress])?.iter().any(is_own) {
            return Ok(());
        }
        let (id, Fault { path, failure }) = (&run.id, fault);
        let mut lines = vec![match failure.code {
            Code::Cancelled => format!("Run {id} was cancelled."),
            _ if path.is_root() => format!("Run {id} failed: {failure}"),
            _ => format!("Run {id} failed in `{path}`: {failure}"),
        }];
        lines.extend(failure.hint.iter().map(|hint| format!("Hint: {hint}")));
        let setup = self.stored_run(id)?.setup;
        lines.extend(
            setup.shown_worktree().map(|it| format!("Its work is on `{}`, in {}", it.branch, it.path.display())),
        );
        lines.push(format!("Go on with `rondo resume {id}`."));
        let patch = TaskPatch { comment: Some(lines.join("\n")), ..TaskPatch::status(Status::Blocked) };
        self.store.write_tasks(&run.workspace, |table| {
            for task in table.list(&[Status::InProgress])?.iter().filter(|task| is_own(task)) {
                table.patch(task, patch.clone(), &Actor::Engine(id.clone()), Timestamp::now())?;
            }
            Ok(())
        })
    }

    /// Gives a run that has ended its tasks back. Hold the result until the run is open again.
    pub(crate) fn retake_tasks(&self, run: &Run) -> Result<File> {
        let turn = self.shipping_turn(&run.workspace)?;
        let mut due = Vec::new();
        for task in self.store.tasks(&run.workspace, &[])? {
            let own = task.job_run_id.as_ref() == Some(&run.id);
            let shipping = run.job == JOB && run.setup.tasks.contains(&task.id);
            match task.status {
                Status::Blocked | Status::Backlog if own => due.push(task),
                Status::InProgress | Status::Review | Status::Done if own => {}
                // Delivering now would deliver it twice, or against a person's decision.
                status if shipping => {
                    let since = match task.job_run_id.filter(|_| !own) {
                        Some(other) => format!("been taken up by run {other}"),
                        None => format!("become `{status}`"),
                    };
                    return Err(Error::refused(format!("run {} cannot go on: {} has since {since}", run.id, task.id))
                        .with_hint(format!("`rondo diff {}` still shows its work", run.id)));
                }
                _ => {}
            }
        }
        due.iter().try_for_each(|task| self.take_task(&run.workspace, task, &run.id))?;
        Ok(turn)
    }
}
