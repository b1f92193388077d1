//! Gives each launch a thread, which prepares it, hands it to `exec`, and reports back.

pub(crate) mod crew;
mod prepare;
mod turns;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rondo_exec::{Context, Stop, step_process};
use rondo_machine::{Code, Command, Ending, Event, Failure, Launch, Outcome, Part, Reason, StepRecord, Work};

use self::prepare::Preparation;
use self::turns::LoopFolders;
use crate::host::StepHost;
use crate::{Result, Run, Runtime, Workspace};

pub(crate) struct Dispatcher {
    shared: Arc<Shared>,
    reports: Receiver<Report>,
    running: HashMap<u64, (Stop, Worker)>,
    /// Threads are used again, since starting one costs as much as the rest of a quick step.
    idle: Vec<Worker>,
    kept: Vec<Box<dyn Send>>,
}

/// A thread that attends one launch at a time, and ends when this is dropped.
type Worker = Sender<(Box<Launch>, Stop)>;

/// What a launch's thread tells the driver.
enum Report {
    Event(Event),
    /// Dropped once all that was reported before it is on disk.
    Keep(Box<dyn Send>),
}

/// What all launches of a run have in common.
struct Shared {
    runtime: Runtime,
    run: Run,
    workspace: Workspace,
    loop_folders: LoopFolders,
    reports: Sender<Report>,
    /// Whether the budget was used up at the last commit.
    overspent: AtomicBool,
}

impl Dispatcher {
    pub fn new(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (sender, reports) = mpsc::channel();
        let shared = Shared {
            workspace: runtime.workspace_of(run)?,
            runtime: runtime.clone(),
            run: run.clone(),
            loop_folders: LoopFolders::default(),
            reports: sender,
            overspent: AtomicBool::default(),
        };
        Ok(Self { shared: Arc::new(shared), reports, running: HashMap::new(), idle: Vec::new(), kept: Vec::new() })
    }

    pub fn carry_out(&mut self, commands: Vec<Command>) {
        // Stops come first, so that a launch that is stopped in the same batch never starts.
        let (mut launches, mut instant) = (Vec::new(), Vec::new());
        for command in commands {
            match command {
                Command::Launch(launch) if rondo_exec::is_instant(&launch) => instant.push((launch, Stop::default())),
                Command::Launch(launch) if !self.running.contains_key(&launch.id) => {
                    if let Work::Loop(work) = &launch.work
                        && work.part != Part::Begin
                    {
                        self.shared.loop_folders.expect(&work.step);
                    }
                    match self.idle.pop().map_or_else(|| self.new_worker(), Ok) {
                        Ok(worker) => {
                            self.running.insert(launch.id, (Stop::default(), worker));
                            launches.push(launch);
                        }
                        Err(error) => {
                            let outcome = Failure::from(error).into();
                            self.shared.report(Report::Event(Event::Finished {
                                path: launch.path,
                                launch: launch.id,
                                outcome,
                            }));
                        }
                    }
                }
                Command::Stop { launch } => {
                    let unstarted = instant.iter().find(|(it, _)| it.id == launch).map(|(_, stop)| stop);
                    self.running.get(&launch).map(|(stop, _)| stop).or(unstarted).into_iter().for_each(Stop::request);
                }
                _ => {}
            }
        }
        for launch in launches {
            let (stop, worker) = &self.running[&launch.id];
            // A worker catches its launch's panic, so it is there for as long as its sender is.
            let _ = worker.send((launch, stop.clone()));
        }
        instant.iter().for_each(|(launch, stop)| self.shared.attend(launch, stop));
    }

    fn new_worker(&self) -> std::io::Result<Worker> {
        let (shared, (worker, launches)): (_, (Worker, _)) = (self.shared.clone(), mpsc::channel());
        let attend_each = move || launches.into_iter().for_each(|(launch, stop)| shared.attend(&launch, &stop));
        std::thread::Builder::new().spawn(attend_each).map(|_| worker)
    }

    /// Waits for one report, and takes with it all that are ready, so that they share a commit. `None` if none came.
    pub fn receive(&mut self, patience: Duration) -> Option<Vec<Event>> {
        let first = self.reports.recv_timeout(patience).ok()?;
        let mut events = Vec::new();
        for report in std::iter::once(first).chain(self.reports.try_iter()) {
            match report {
                Report::Event(event) => {
                    if let Event::Finished { launch, .. } | Event::Deferred { launch, .. } = &event {
                        self.idle.extend(self.running.remove(launch).map(|(_, worker)| worker));
                    }
                    events.push(event);
                }
                Report::Keep(value) => self.kept.push(value),
            }
        }
        Some(events)
    }

    /// Call it when all that was received is on disk.
    pub fn settle(&mut self, overspent: bool) {
        self.shared.overspent.store(overspent, Ordering::SeqCst);
        self.kept.clear();
    }

    /// Frees the folders that these steps held, if they have ended.
    pub fn release(&self, records: &[StepRecord]) {
        self.shared
            .loop_folders
            .release(records.iter().filter(|record| record.status.has_ended()).map(|record| &record.path));
    }
}

impl Shared {
    fn host(&self, launch: &Launch) -> StepHost {
        StepHost::new(self.runtime.clone(), self.workspace.clone(), &self.run.id, launch)
    }

    /// Nobody listens once the driver has gone.
    fn report(&self, report: Report) {
        let _ = self.reports.send(report);
    }

    fn is_overspent(&self) -> bool {
        self.overspent.load(Ordering::SeqCst)
    }

    /// Waits until the driver has counted all that has been spent so far, in parent and child runs too.
    fn catch_up(&self) {
        let (sender, dropped) = mpsc::channel::<()>();
        self.report(Report::Keep(Box::new(sender)));
        let _ = dropped.recv();
    }

    fn attend(&self, launch: &Launch, stop: &Stop) {
        let mut preparation = Preparation::new(self, launch, stop);
        let outcome = catch_unwind(AssertUnwindSafe(|| self.execute(&mut preparation, launch, stop)))
            .unwrap_or_else(|_| Failure::new(Code::Failed, "Rondo itself failed while running this step").into());
        let (path, id) = (launch.path.clone(), launch.id);
        if let Some(until) = preparation.deferred_until.get() {
            return self.report(Report::Event(Event::Deferred { path, launch: id, until }));
        }
        if let Ending::Again(continuation) = &outcome.ending
            && let Reason::Quota { until } = continuation.reason
            && let Some(account) = &preparation.account
        {
            // If this is lost, other steps only find the limit for themselves.
            let _ = self.runtime.store.pause_account(account, until);
        }
        self.report(Report::Event(Event::Finished { path, launch: id, outcome }));
        // Whoever takes the next turn must find what this one spent.
        if !preparation.locks.is_empty() {
            self.report(Report::Keep(Box::new(preparation.locks)));
        }
    }

    fn execute(&self, preparation: &mut Preparation, launch: &Launch, stop: &Stop) -> Outcome {
        let dir = self.runtime.home.launch_dir(&self.run.id, launch.id);
        if !rondo_exec::runs_in_process(launch) {
            return step_process::run(&dir, || preparation.request(), stop);
        }
        if stop.is_requested() {
            return Failure::cancelled().into();
        }
        let host = Arc::new(self.host(launch));
        let context = preparation.request().and_then(|request| Context::new(request, dir, host, stop.clone()));
        context.map_or_else(Outcome::from, |context| rondo_exec::execute(&context))
    }
}
