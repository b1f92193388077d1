//! Gives each launch a thread, which prepares it, hands it to `exec`, and reports back.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use rondo_exec::{Request, step_process};
use rondo_machine::{Code, Command, Event, Failure, Launch, Outcome, Pause, Share, StepRecord};
use rondo_sandbox::Stop;

use super::post::Post;
use crate::engine::{Account, Preparer, guarded, run_here};
use crate::lock::POLL;
use crate::{Result, Run, Runtime};

/// The launches of one run that are under way, and the threads that attend them.
pub(super) struct Dispatcher {
    shared: Arc<Shared>,
    messages: Receiver<Message>,
    running: HashMap<u64, (Stop, LaunchThread)>,
    /// Those of them that call a model.
    spending: HashSet<u64>,
    /// Threads are used again, since starting one costs as much as the rest of a quick step.
    idle: Vec<LaunchThread>,
    /// What [`Message::Keep`] brought, until the next commit.
    kept: Vec<Box<dyn Send>>,
    post: Post,
}

/// A thread that attends one launch at a time, and ends when this is dropped.
type LaunchThread = Sender<(Box<Launch>, Stop)>;

/// What a launch's thread tells the driver.
enum Message {
    Event(Box<Event>),
    /// A value to drop once all that was sent before it is on disk.
    Keep(Box<dyn Send>),
}

/// What the launches' threads have in common.
struct Shared {
    preparer: Preparer,
    messages: Sender<Message>,
    /// Whether the budget was used up at the last commit.
    overspent: AtomicBool,
    /// How many open launches call a model.
    spending_launches: AtomicUsize,
    /// Held by the one launch that keeps asking for a share of the budget, while others wait behind it.
    asking_for_share: Mutex<()>,
}

/// What preparing a launch leaves for its end.
#[derive(Default)]
struct Prepared {
    /// Held until the launch is over.
    locks: Vec<File>,
    account: Option<Account>,
    /// Set instead of launching when that account is out of quota, or the budget has been used up meanwhile.
    deferred: RefCell<Option<Pause>>,
}

impl Dispatcher {
    pub fn new(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (sender, messages) = mpsc::channel();
        let shared = Shared {
            preparer: Preparer::new(runtime, run)?,
            messages: sender,
            overspent: AtomicBool::default(),
            spending_launches: AtomicUsize::default(),
            asking_for_share: Mutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            messages,
            running: HashMap::new(),
            spending: HashSet::new(),
            idle: Vec::new(),
            kept: Vec::new(),
            post: Post::new(&runtime.home, &run.id),
        })
    }

    /// Starts and stops launches. Stops are seen to first, so that a launch that is stopped in the same batch never
    /// starts.
    pub fn carry_out(&mut self, commands: Vec<Command>) {
        let mut for_threads = Vec::new();
        let mut instant = Vec::new();
        for command in commands {
            match command {
                Command::Launch(launch) if rondo_exec::is_instant(&launch) => instant.push((launch, Stop::default())),
                Command::Launch(launch) if !self.running.contains_key(&launch.id) => {
                    match self.assign_thread(&launch) {
                        Ok(()) => for_threads.push(launch),
                        Err(error) => self.shared.finish(&launch, Failure::from(error).into()),
                    }
                }
                Command::Tell { path, launch, mail } => self.post.send(&path, launch, *mail),
                Command::Stop { launch } => {
                    if let Some((stop, _)) = self.running.get(&launch) {
                        stop.request();
                    } else if let Some((_, stop)) = instant.iter().find(|(unstarted, _)| unstarted.id == launch) {
                        stop.request();
                    }
                }
                _ => {}
            }
        }
        self.shared.spending_launches.store(self.spending.len(), Ordering::SeqCst);
        for launch in for_threads {
            let (stop, thread) = &self.running[&launch.id];
            // A thread catches its launch's panic, so it is there for as long as its sender is.
            let _ = thread.send((launch, stop.clone()));
        }
        for (launch, stop) in &instant {
            self.shared.attend(launch, stop);
        }
    }

    fn assign_thread(&mut self, launch: &Launch) -> io::Result<()> {
        self.shared.preparer.loop_folders.expect(launch);
        self.post.expect(&launch.path, launch.id, &launch.mail);
        let thread = match self.idle.pop() {
            Some(thread) => thread,
            None => self.new_thread()?,
        };
        self.running.insert(launch.id, (Stop::default(), thread));
        if launch.work.calls_model() {
            self.spending.insert(launch.id);
        }
        Ok(())
    }

    fn new_thread(&self) -> io::Result<LaunchThread> {
        let shared = self.shared.clone();
        let (thread, launches): (LaunchThread, _) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            for (launch, stop) in launches {
                shared.attend(&launch, &stop);
            }
        })?;
        Ok(thread)
    }

    /// Waits for one message, and takes with it all that are ready, so that they share a commit. `None` if none came.
    pub fn receive(&mut self, patience: Duration) -> Option<Vec<Event>> {
        let first = self.messages.recv_timeout(patience).ok()?;
        let mut events = Vec::new();
        for message in std::iter::once(first).chain(self.messages.try_iter()) {
            match message {
                Message::Event(event) => {
                    if let Event::Finished { launch, .. } | Event::Deferred { launch, .. } = &*event
                        && let Some((_, thread)) = self.running.remove(launch)
                    {
                        self.idle.push(thread);
                        self.spending.remove(launch);
                    }
                    events.push(*event);
                }
                Message::Keep(value) => self.kept.push(value),
            }
        }
        Some(events)
    }

    /// The events for the messages that have reached their agents. They come before those that were just received, among
    /// which may be their launch's end.
    pub fn deliveries(&mut self) -> Vec<Event> {
        self.post.arrivals(|launch| self.running.contains_key(&launch))
    }

    /// Lets go of what was kept for the commit. Call it when all that was received is on disk.
    pub fn settle(&mut self, overspent: bool) {
        self.shared.overspent.store(overspent, Ordering::SeqCst);
        self.kept.clear();
    }

    /// Frees the folders of the loop activities that these records show to have ended.
    pub fn release(&self, records: &[StepRecord]) {
        self.shared.preparer.loop_folders.release(records);
    }
}

impl Shared {
    /// Tells the driver something, unless it has gone.
    fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    fn finish(&self, launch: &Launch, outcome: Outcome) {
        self.send(Message::Event(Box::new(Event::Finished { path: launch.path.clone(), launch: launch.id, outcome })));
    }

    /// Waits until the driver has counted all that has been spent so far, in parent and child runs too.
    fn catch_up(&self) {
        let (sender, dropped) = mpsc::channel::<()>();
        self.send(Message::Keep(Box::new(sender)));
        let _ = dropped.recv();
    }

    /// Sees a launch through, and tells the driver how it ended or that it was put off.
    fn attend(&self, launch: &Launch, stop: &Stop) {
        let mut prepared = Prepared::default();
        let mut outcome = guarded(|| self.execute(&mut prepared, launch, stop));
        if let Some(Pause { until, said, .. }) = prepared.deferred.take() {
            return self.send(Message::Event(Box::new(Event::Deferred {
                path: launch.path.clone(),
                launch: launch.id,
                until,
                said,
            })));
        }
        self.preparer.note_quota(prepared.account.as_ref(), &mut outcome);
        self.finish(launch, outcome);
        // Whoever takes these locks next must find what this launch spent.
        if !prepared.locks.is_empty() {
            self.send(Message::Keep(Box::new(prepared.locks)));
        }
    }

    fn execute(&self, prepared: &mut Prepared, launch: &Launch, stop: &Stop) -> Outcome {
        let Preparer { runtime, run, .. } = &self.preparer;
        let dir = runtime.home.launch_dir(&run.id, launch.id);
        let request = || self.prepare(prepared, launch, stop);
        if rondo_exec::runs_in_process(launch) {
            run_here(request, dir, self.preparer.host(launch), stop)
        } else {
            let outcome = step_process::run(&dir, request, stop);
            // If this fails, the tick takes them up.
            let _ = crate::engine::control::wake_signalled(runtime);
            outcome
        }
    }

    /// Waits until the budget has a share for the launch. `pause` lets a moment pass; its error ends the wait.
    fn wait_for_share(&self, request: &Request, pause: &dyn Fn() -> Result<(), Failure>) -> Result<Share, Failure> {
        let reserve = || self.preparer.reserve_share(request, self.spending_launches.load(Ordering::SeqCst));
        if let Some(share) = reserve()? {
            return Ok(share);
        }
        let _first_in_line = loop {
            match self.asking_for_share.try_lock() {
                Err(TryLockError::WouldBlock) => pause()?,
                held => break held,
            }
        };
        loop {
            if let Some(share) = reserve()? {
                return Ok(share);
            }
            pause()?;
        }
    }

    /// Makes the launch's request, and waits for its locks. It is put off if the budget or the quota runs out meanwhile.
    fn prepare(&self, prepared: &mut Prepared, launch: &Launch, stop: &Stop) -> Result<Request, Failure> {
        let runtime = &self.preparer.runtime;
        // The error only ends the preparation; it is never reported.
        let defer = |pause| {
            prepared.deferred.replace(Some(pause));
            Err(Failure::new(Code::Failed, "the launch was put off"))
        };
        // The machine looks at the budget again at once, and holds the step back.
        let keep_to_budget =
            || if self.overspent.load(Ordering::SeqCst) { defer(Pause::until(runtime.now())) } else { Ok(()) };
        // A loop activity that waits for more budget keeps its folder, so nothing may go on waiting for it.
        let pause = || {
            stop.sleep(POLL)?;
            keep_to_budget()
        };

        let mut request = self.preparer.request(launch)?;
        prepared.account = Account::of(&request);
        prepared.locks = self.preparer.take_locks(&request, &request.folder, &pause)?;
        // Last, because the wait for a lock is when another step runs into a limit.
        if let Some(account) = &prepared.account {
            request.share = self.wait_for_share(&request, &pause)?;
            self.catch_up();
            keep_to_budget()?;
            if let Some(pause) = self.preparer.held_back(account)? {
                defer(pause)?;
            }
        }
        if let Some(event) = self.preparer.announce(&request)? {
            self.messages.send(Message::Event(Box::new(event))).map_err(|_| Failure::cancelled())?;
        }
        Ok(request)
    }
}
