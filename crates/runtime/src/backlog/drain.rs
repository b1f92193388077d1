//! Ships several tasks, each as soon as nothing stands in its way.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rondo_machine::{Code, reached};
use rondo_sandbox::Stop;
use rondo_spec::job::Budget;
use rondo_spec::task::{Status, Task};

use super::ship::{Shipper, Start};
use crate::access::Role;
use crate::runs::{self, Created};
use crate::tasks::{self, board::Board, holding};
use crate::{Caller, Error, Result, Run, Workspace, definitions, random_hex};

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

/// The runs that failed before their work began, or through no fault of it. They tell whether more would only do the same.
#[derive(Default)]
struct Refusals {
    /// The ids of those since the last run that got further.
    in_a_row: Vec<String>,
    has_any_run_worked: bool,
    /// The run that found the base failing the check, unless one has completed since.
    at_red_base: Option<String>,
}

impl Refusals {
    /// How many in a row end a drain that has been working. Fewer may be a registry that was away for a moment.
    const TOLERATED: usize = 3;

    fn note(&mut self, run: &Run, was_refused: bool) {
        if was_refused {
            self.in_a_row.push(run.id.clone());
        } else {
            (self.in_a_row, self.has_any_run_worked) = (Vec::new(), true);
        }
        match run.result.as_ref().map(|result| result.fault()) {
            Some(Some(fault)) if fault.failure.code == Code::RedBase => self.at_red_base = Some(run.id.clone()),
            Some(None) => self.at_red_base = None,
            _ => {}
        }
    }

    /// Why `task` would only be paid for and then stopped.
    fn why_in_vain(&self, task: &Task) -> Option<String> {
        let run = self.at_red_base.as_ref().filter(|_| !task.mends_base())?;
        Some(format!("run {run} found that the base fails the check"))
    }

    fn why_halted(&self) -> Option<String> {
        let last =
            self.in_a_row.last().filter(|_| !self.has_any_run_worked || self.in_a_row.len() >= Self::TOLERATED)?;
        Some(format!("run {last} could not begin its work, and no other would"))
    }
}

/// Begins a drain, whose runs share `budget`, and gives its id.
pub fn begin_drain(caller: &Caller, workspace: &Workspace, budget: Budget) -> Result<String> {
    caller.check(Role::Operator, &workspace.id)?;
    runs::check_budget(budget)?;
    let id = random_hex::<5>()?;
    caller.runtime.store.create_drain(&id, &workspace.id, budget, caller.runtime.now())?;
    Ok(id)
}

/// Has every drain of the workspace start no more tasks. The runs that they have started go on.
pub fn stop_drains(caller: &Caller, workspace: &Workspace) -> Result<()> {
    caller.check(Role::Operator, &workspace.id)?;
    Ok(caller.runtime.store.stop_drains(&workspace.id)?)
}

impl Shipper {
    /// The ids of the tasks in the backlog, in the order in which a drain would try them.
    pub fn backlog(&self) -> Result<Vec<String>> {
        Ok(Board::of(&self.caller.runtime, &self.workspace)?.backlog().iter().map(|task| task.id.clone()).collect())
    }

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
        let mut refusals = Refusals::default();
        let (sender, ended) = mpsc::channel();
        thread::scope(|scope| -> Result<()> {
            let (mut active, mut idle_passes) = (0, 0);
            // Two, since another process's run may end in the middle of a pass.
            while idle_passes < 2 {
                let board = Board::of(&self.caller.runtime, &self.workspace)?;
                let candidates = named.as_ref().map_or_else(|| board.backlog(), |tasks| tasks.iter().collect());
                held.retain(|id, _| candidates.iter().any(|task| task.id == *id));
                let halt = self.why_halted()?.or_else(|| refusals.why_halted());
                let mut passing = false;
                let mut left: BTreeMap<String, Vec<&str>> = BTreeMap::new();
                for task in candidates {
                    if let Some(why) = halt.clone().or_else(|| refusals.why_in_vain(task))
                        && !tried.contains(&task.id)
                    {
                        held.remove(&task.id);
                        left.entry(why).or_default().push(task.id.as_str());
                        continue;
                    }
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
                                // This pass may have started the very task that is in the way.
                                let now = self.hold(&Board::of(&self.caller.runtime, &self.workspace)?, task)?;
                                waiting(&now.unwrap_or(hold).reason);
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
                shipped.held = left.into_iter().map(|(why, ids)| format!("{}: {why}", ids.join(", "))).collect();
                idle_passes = if active == 0 && !passing { idle_passes + 1 } else { 0 };
                let result = match idle_passes {
                    0 if active >= concurrency => ended.recv().ok(),
                    0 => ended.recv_timeout(PAUSE).ok(),
                    _ => None,
                };
                active -= usize::from(result.is_some());
                match result {
                    Some(Ok(run)) => {
                        let fault = run.result.as_ref().and_then(|result| result.fault());
                        let was_refused = fault.map(|fault| holding::was_refused(&self.caller.runtime, &run, fault));
                        refusals.note(&run, was_refused.transpose()?.unwrap_or(false));
                        shipped.runs.push(run);
                    }
                    Some(Err(error)) => shipped.errors.push(error),
                    None => {}
                }
            }
            Ok(())
        })?;
        shipped.runs.sort_by_key(|run| std::cmp::Reverse(run.key));
        shipped.held.extend(held.into_values());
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

    /// Why the drain may start no more tasks: its check has changed, it was told to stop, or its budget has run out.
    fn why_halted(&self) -> Result<Option<String>> {
        let runtime = &self.caller.runtime;
        // A task that has landed, or a switch of branch, may have weakened it.
        let config = definitions::config(&self.caller, &self.workspace);
        if self.check.is_some() && config.is_ok_and(|config| config.workflow.check != self.check) {
            return Ok(Some("`[workflow] check` is no longer what it was when shipping began".into()));
        }
        let Some(id) = &self.request.drain else { return Ok(None) };
        let Some(drain) = runtime.store.drain(id)? else { return Ok(None) };
        if drain.is_stopped {
            return Ok(Some("`rondo ship --stop` was given".into()));
        }
        let (budget, spent) = (drain.budget, runtime.store.spent_by_drain(id)?);
        if budget.max_cost_usd.is_some() && spent.unpriced_calls > 0 {
            return Ok(Some("a call did not report its cost, so the budget cannot be kept".into()));
        }
        if budget.max_tokens.is_some() && spent.uncounted_calls > 0 {
            return Ok(Some("a call did not report its tokens, so the budget cannot be kept".into()));
        }
        Ok(reached(budget, spent, (runtime.now() - drain.created_at).max(0).unsigned_abs() / 1000))
    }

    fn has_left_backlog(&self, task: &Task) -> bool {
        !tasks::get(&self.caller, &self.workspace, &task.id).is_ok_and(|now| now.status == Status::Backlog)
    }
}
