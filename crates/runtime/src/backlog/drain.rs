//! Ships several tasks, each as soon as nothing stands in its way.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rondo_sandbox::Stop;
use rondo_spec::task::{Status, Task};

use super::ship::{Shipper, Start};
use crate::runs::Created;
use crate::tasks::{self, board::Board};
use crate::{Error, Result, Run};

/// How often to look again at what other processes hold.
const PAUSE: Duration = Duration::from_millis(250);

/// The tasks to ship.
#[derive(Debug, Clone)]
pub enum Selection {
    /// In this order.
    Tasks(Vec<String>),
    /// With those that join it meanwhile.
    Backlog,
}

#[derive(Debug, Default)]
pub struct Shipped {
    /// Newest first.
    pub runs: Vec<Run>,
    /// What kept a task's run from being created or driven.
    pub errors: Vec<Error>,
    /// Why each task that never started was waiting.
    pub held: Vec<String>,
}

impl Shipper {
    /// Ships the selected tasks, `concurrency` at a time, until none can start.
    /// `drive` takes each run to its rest, on a thread of its own. `waiting` hears once why a task waits.
    pub fn drain(
        &self,
        selection: &Selection,
        concurrency: usize,
        cancel: &Stop,
        drive: &(dyn Fn(&Task, Created) -> Result<Run> + Sync),
        waiting: &dyn Fn(&str),
    ) -> Result<Shipped> {
        let named = match selection {
            Selection::Tasks(ids) => Some(ids.iter().map(|id| self.shippable(id)).collect::<Result<Vec<_>>>()?),
            Selection::Backlog => None,
        };
        let (mut shipped, mut tried, mut held) = (Shipped::default(), HashSet::new(), BTreeMap::new());
        let (sender, ended) = mpsc::channel();
        thread::scope(|scope| -> Result<()> {
            let (mut active, mut idle_passes) = (0, 0);
            // Two, since another process's run may end in the middle of a pass.
            while idle_passes < 2 {
                let board = Board::of(&self.caller.runtime, &self.workspace)?;
                let candidates = named.as_ref().map_or_else(|| board.backlog(), |tasks| tasks.iter().collect());
                held.retain(|id, _| candidates.iter().any(|task| task.id == *id));
                let mut passing = false;
                for task in candidates {
                    if active >= concurrency || cancel.is_requested() || tried.contains(&task.id) {
                        continue;
                    }
                    let start = match self.hold(&board, task)? {
                        Some(hold) => Ok(Start::Held(hold)),
                        None => self.try_start(&task.id),
                    };
                    match start {
                        Ok(Start::Held(hold)) => {
                            passing |= hold.passing;
                            if held.insert(task.id.clone(), hold.reason.clone()).is_none()
                                && (hold.passing || active > 0)
                            {
                                waiting(&hold.reason);
                            }
                            continue;
                        }
                        Ok(Start::Created(created)) => {
                            let (task, sender) = (task.clone(), sender.clone());
                            scope.spawn(move || drop(sender.send(drive(&task, *created))));
                            active += 1;
                        }
                        // Another process that drains the same backlog has taken it.
                        Err(_) if named.is_none() && self.has_left_backlog(task) => {}
                        Err(error) => shipped.errors.push(error),
                    }
                    held.remove(&task.id);
                    tried.insert(task.id.clone());
                }
                idle_passes = if active == 0 && !passing { idle_passes + 1 } else { 0 };
                let result = match idle_passes {
                    0 if active >= concurrency => ended.recv().ok(),
                    0 => ended.recv_timeout(PAUSE).ok(),
                    _ => None,
                };
                active -= usize::from(result.is_some());
                match result {
                    Some(Ok(run)) => shipped.runs.push(run),
                    Some(Err(error)) => shipped.errors.push(error),
                    None => {}
                }
            }
            Ok(())
        })?;
        shipped.runs.sort_by_key(|run| std::cmp::Reverse(run.key));
        shipped.held = held.into_values().collect();
        Ok(shipped)
    }

    /// Starts each task's run in the background. One that would have to wait is not started; none starting is an error.
    pub fn detach(&self, ids: &[String]) -> Result<Shipped> {
        let mut shipped = Shipped::default();
        for task in ids.iter().map(|id| self.shippable(id)).collect::<Result<Vec<_>>>()? {
            let started = self.try_start(&task.id).and_then(|start| match start {
                Start::Created(created) => created.handle.detach(),
                Start::Held(hold) => Err(Error::refused(hold.reason)),
            });
            match started {
                Ok(run) => shipped.runs.insert(0, run),
                Err(error) => shipped.errors.push(error),
            }
        }
        if shipped.runs.is_empty() && !shipped.errors.is_empty() { Err(shipped.errors.remove(0)) } else { Ok(shipped) }
    }

    fn has_left_backlog(&self, task: &Task) -> bool {
        !tasks::get(&self.caller, &self.workspace, &task.id).is_ok_and(|now| now.status == Status::Backlog)
    }
}
