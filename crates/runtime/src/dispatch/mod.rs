//! Gives each launch a thread, which prepares it, hands it to `exec`, and reports back.

pub(crate) mod crew;
mod prepare;
mod turns;

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rondo_exec::{Context, Host, Request, Stop, step_process};
use rondo_machine::{Code, Command, Event, Failure, Launch, Millis, Outcome, StepRecord};

pub(crate) use self::prepare::{Setting, account};
pub(crate) use self::turns::Waiter;
use crate::lock::POLL;
use crate::{Result, Run, Runtime, now};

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

struct Shared {
    setting: Setting,
    reports: Sender<Report>,
    /// Whether the budget was used up at the last commit.
    overspent: AtomicBool,
}

impl Dispatcher {
    pub fn new(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (sender, reports) = mpsc::channel();
        let shared = Shared { setting: Setting::new(runtime, run)?, reports: sender, overspent: AtomicBool::default() };
        Ok(Self { shared: Arc::new(shared), reports, running: HashMap::new(), idle: Vec::new(), kept: Vec::new() })
    }

    pub fn carry_out(&mut self, commands: Vec<Command>) {
        // Stops come first, so that a launch that is stopped in the same batch never starts.
        let (mut launches, mut instant) = (Vec::new(), Vec::new());
        for command in commands {
            match command {
                Command::Launch(launch) if rondo_exec::is_instant(&launch) => instant.push((launch, Stop::default())),
                Command::Launch(launch) if !self.running.contains_key(&launch.id) => {
                    self.shared.setting.loop_folders.expect(&launch);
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

    pub fn release(&self, records: &[StepRecord]) {
        self.shared.setting.loop_folders.release(records);
    }
}

/// What preparing a launch leaves for its end.
#[derive(Default)]
struct Prepared {
    /// Held until the launch is over.
    locks: Vec<File>,
    account: Option<String>,
    /// Set instead of launching when that account is out of quota, or the budget has been used up meanwhile.
    deferred_until: Cell<Option<Millis>>,
}

impl Shared {
    /// Nobody listens once the driver has gone.
    fn report(&self, report: Report) {
        let _ = self.reports.send(report);
    }

    /// Waits until the driver has counted all that has been spent so far, in parent and child runs too.
    fn catch_up(&self) {
        let (sender, dropped) = mpsc::channel::<()>();
        self.report(Report::Keep(Box::new(sender)));
        let _ = dropped.recv();
    }

    fn attend(&self, launch: &Launch, stop: &Stop) {
        let mut prepared = Prepared::default();
        let outcome = guarded(|| self.execute(&mut prepared, launch, stop));
        let (path, id) = (launch.path.clone(), launch.id);
        if let Some(until) = prepared.deferred_until.get() {
            return self.report(Report::Event(Event::Deferred { path, launch: id, until }));
        }
        self.setting.note_quota(prepared.account.as_deref(), &outcome);
        self.report(Report::Event(Event::Finished { path, launch: id, outcome }));
        // Whoever takes the next turn must find what this one spent.
        if !prepared.locks.is_empty() {
            self.report(Report::Keep(Box::new(prepared.locks)));
        }
    }

    fn execute(&self, prepared: &mut Prepared, launch: &Launch, stop: &Stop) -> Outcome {
        let Setting { runtime, run, .. } = &self.setting;
        let dir = runtime.home.launch_dir(&run.id, launch.id);
        let request = || self.prepare(prepared, launch, stop);
        if rondo_exec::runs_in_process(launch) {
            run_here(request, dir, Arc::new(self.setting.host(launch)), stop)
        } else {
            step_process::run(&dir, request, stop)
        }
    }

    fn prepare(&self, prepared: &mut Prepared, launch: &Launch, stop: &Stop) -> Result<Request, Failure> {
        // The error only ends the preparation; it is never reported.
        let defer = |until| {
            prepared.deferred_until.set(Some(until));
            Err(Failure::new(Code::Failed, "the launch was put off"))
        };
        // The machine looks at the budget again at once, and holds the step back.
        let keep_to_budget = || if self.overspent.load(Ordering::SeqCst) { defer(now()) } else { Ok(()) };
        // A loop activity that waits for more budget keeps its folder, so nothing may go on waiting for it.
        let pause = || stop.sleep(POLL).and_then(|()| keep_to_budget());
        let request = self.setting.request(launch)?;
        prepared.account = account(&request);
        prepared.locks = self.setting.take_turns(&request, &request.folder, &pause)?;
        // Last, because the wait for a turn is when another step runs into a limit.
        if let Some(account) = &prepared.account {
            self.catch_up();
            keep_to_budget()?;
            self.setting.runtime.store.paused_until(account, now())?.map_or(Ok(()), defer)?;
        }
        if let Some(event) = self.setting.announce(&request)? {
            self.reports.send(Report::Event(event)).map_err(|_| Failure::cancelled())?;
        }
        Ok(request)
    }
}

/// Carries out a launch on this thread.
pub(crate) fn run_here(
    request: impl FnOnce() -> Result<Request, Failure>,
    dir: PathBuf,
    host: Arc<dyn Host>,
    stop: &Stop,
) -> Outcome {
    if stop.is_requested() {
        return Failure::cancelled().into();
    }
    let context = request().and_then(|request| Context::new(request, dir, host, stop.clone()));
    context.map_or_else(Outcome::from, |context| rondo_exec::execute(&context))
}

/// A panic fails the one launch.
pub(crate) fn guarded(launch: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(launch))
        .unwrap_or_else(|_| Failure::new(Code::Failed, "Rondo itself failed while running this step").into())
}
