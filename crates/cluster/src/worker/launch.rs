//! One launch on a worker: begin it or take it up, send its logs, save its files, and report.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rondo_exec::{HostedWorktree, Request, step_process};
use rondo_machine::{Checkpoint, Code, Failure, Mail, Outcome, Work};
use rondo_runtime::Result;
use rondo_runtime::engine::{LockWaiter, guarded, run_here};
use rondo_runtime::lock::POLL;
use rondo_sandbox::{Stop, logs};
use rondo_store::Files;

use super::link::read;
use super::{RemoteHost, Worker};
use crate::threads::LaunchThread;
use crate::wire::{Begun, Claim, LaunchResult, Wanted};

/// How often logs are sent, and how often the server is asked again for a launch.
const BEAT: Duration = Duration::from_millis(250);
/// At every how many beats the server is asked for an agent's mail.
const BEATS_FOR_MAIL: u32 = 2;
/// At every how many beats it is asked whether it still wants the launch. That is how a cancellation arrives.
const BEATS_FOR_WANTED: u32 = 3;
const LOG_PIECE: u64 = 1 << 20;
/// The pause after a refusal, which would otherwise come again at once, and the time that a stopped step has to save.
const BACK_OFF: Duration = Duration::from_secs(5);
/// In seconds, while the remote cannot be reached.
const PAUSES_BETWEEN_SAVES: [u64; 7] = [1, 2, 5, 15, 30, 60, 120];
const LONGEST_SAVE: Duration = Duration::from_secs(600);
/// How long a launch that another worker could take waits for a seat here.
const HAND_BACK: Duration = Duration::from_secs(1);

/// A launch that was offered to this worker.
struct OfferedLaunch<'a> {
    worker: &'a Worker,
    claim: Claim,
    dir: PathBuf,
    stop: Stop,
    /// It came by a queue that other workers poll too.
    is_shared: bool,
    /// Set once it is known to run an agent, which may get mail.
    has_agent: AtomicBool,
}

/// Sees a launch through. Its folder stays until the server has its result.
pub(super) fn attend(worker: &Worker, run: String, launch: u64, is_shared: bool, thread: &LaunchThread) {
    let dir = worker.home.launch_dir(&run, launch);
    let this = OfferedLaunch {
        worker,
        claim: Claim { run, launch, host: worker.host.clone() },
        dir,
        stop: Stop::default(),
        is_shared,
        has_agent: AtomicBool::new(false),
    };
    match this.see_through(thread) {
        Ok(()) => drop(fs::remove_dir_all(&this.dir)),
        Err(error) => {
            tracing::error!(%error, run = this.claim.run, launch, "cannot attend a launch");
            std::thread::sleep(BACK_OFF);
        }
    }
}

impl OfferedLaunch<'_> {
    /// Carries the launch out while a second thread keeps in touch with the server, and then reports its result.
    fn see_through(&self, thread: &LaunchThread) -> Result<()> {
        let (done, mut sent) = (Stop::default(), [0; logs::ALL.len()]);
        let ended = std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut beats, mut mail) = (0_u32, Mail::default());
                while done.sleep(BEAT).is_ok() {
                    beats = beats.wrapping_add(1);
                    if beats.is_multiple_of(BEATS_FOR_MAIL) && self.has_agent.load(Ordering::Relaxed) {
                        // It is tried again in a moment.
                        let _ = self.fetch_mail(&mut mail);
                    }
                    if let Ok(false) = self.keep_in_touch(beats, &mut sent) {
                        self.stop.request();
                    }
                }
            });
            let ended = self.carry_out();
            done.request();
            ended
        })?;
        let Some(result) = ended else { return Ok(()) };
        // A log that a proxy refuses must not hold back the result.
        let _ = self.send_logs(&mut sent);
        if !step_process::delivered(&self.dir).is_empty() {
            self.exchange_mail()?;
        }
        let result = LaunchResult { is_unattended: thread.has_lost_activity(), ..result };
        self.worker.link.ask("report", &(&self.claim, result))
    }

    /// Tells the server which messages have reached the agent, and gives the mail that it has for it.
    fn exchange_mail(&self) -> Result<Option<Mail>> {
        self.worker.link.ask("mail", &(&self.claim, step_process::delivered(&self.dir)))
    }

    /// Passes the server's mail on to the agent, if it differs from what was `known`.
    fn fetch_mail(&self, known: &mut Mail) -> Result<()> {
        if let Some(mail) = self.exchange_mail()?.filter(|mail| mail != known) {
            step_process::tell(&self.dir, &mail)?;
            *known = mail;
        }
        Ok(())
    }

    /// Sends the new logs, and gives whether the server still wants the launch.
    fn keep_in_touch(&self, beats: u32, sent: &mut [u64]) -> Result<bool> {
        if !self.send_logs(sent)? {
            return Ok(false);
        }
        if !beats.is_multiple_of(BEATS_FOR_WANTED) {
            return Ok(true);
        }
        Ok(self.worker.link.ask::<Wanted>("wanted", &self.claim)? == Wanted::GoOn)
    }

    /// Runs the launch or takes it up, and saves its files. Gives `None` if it is not this host's to carry out.
    fn carry_out(&self) -> Result<Option<LaunchResult>> {
        let (request, _seat) = match step_process::begun(&self.dir) {
            Some(request) => (Ok(request), None),
            None => match self.begin()? {
                Some((request, seat)) => (request, Some(seat)),
                None => return Ok(None),
            },
        };
        let result = |outcome: Outcome, files, callers_files| LaunchResult {
            outcome,
            files,
            callers_files,
            is_unattended: false,
        };
        let request = match request {
            Ok(request) => request,
            Err(failure) => return Ok(Some(result(failure.into(), Files::NothingToSave, Files::NothingToSave))),
        };
        self.has_agent.store(request.agent.is_some(), Ordering::Relaxed);
        tracing::info!(run = self.claim.run, step = request.launch.path.as_str(), "launch");
        let run = || {
            guarded(|| match request.launch.work {
                Work::Activity(_) if rondo_exec::runs_in_process(&request.launch) => {
                    let host = Arc::new(RemoteHost::of(self.worker.link.clone(), &request));
                    run_here(|| Ok(request.clone()), self.dir.clone(), host, &self.stop)
                }
                _ => step_process::run(&self.dir, || Ok(request.clone()), &self.stop),
            })
        };
        let outcome = match request.launch.attachment() {
            Some(id) => self.worker.relaying(&self.claim, id, run)?,
            None => run(),
        };
        let callers_files = request.in_callers_worktree().map(|there| self.save(&there)).unwrap_or_default();
        Ok(Some(result(outcome, self.save(&request), callers_files)))
    }

    /// Takes one of the seats of `--capacity`, and asks the server for the launch. The seat is given back while the
    /// server has the launch wait.
    fn begin(&self) -> Result<Option<(Result<Request, Failure>, File)>> {
        let Worker { home, link, serves, capacity, .. } = self.worker;
        loop {
            let began = Instant::now();
            let pause = || {
                if self.is_shared && began.elapsed() > HAND_BACK {
                    return Err(Failure::cancelled());
                }
                self.stop.sleep(POLL)
            };
            let waiter = LockWaiter { home, launch_dir: &self.dir, pause: &pause };
            let seat = match waiter.crew_seat("", capacity.get()) {
                // The server ends a launch that it has given this host and then stopped.
                Err(_) if self.stop.is_requested() => {
                    link.ask::<Begun>("begin", &(&self.claim, serves))?;
                    return Ok(None);
                }
                Err(failure) if failure.code == Code::Cancelled => return Ok(None),
                seat => seat?,
            };
            match link.ask("begin", &(&self.claim, serves))? {
                Begun::Order(order) => return Ok(Some((self.worker.localize(*order), seat))),
                Begun::Gone => return Ok(None),
                Begun::NotYet => drop(seat),
            }
            std::thread::sleep(BEAT);
        }
    }

    /// Pushes a checkpoint of the launch's worktree. A step whose files cannot be saved has been paid for all the same,
    /// so the run goes on, on this host only.
    fn save(&self, request: &Request) -> Files {
        let Some(worktree) = request.hosted_worktree() else { return Files::NothingToSave };
        let mut pauses = PAUSES_BETWEEN_SAVES.into_iter().map(Duration::from_secs);
        loop {
            match self.try_save(worktree, request) {
                Ok(Some(checkpoint)) => return Files::Saved(Box::new(checkpoint)),
                Ok(None) if worktree.holds_loose_files(request) => return Files::Unsaved,
                Ok(None) => return Files::NothingToSave,
                Err(failure) if failure.code == Code::Io && self.wait_for_remote(&failure, pauses.next()) => {}
                Err(Failure { message, stderr, .. }) => {
                    tracing::warn!(error = message, run = self.claim.run, "cannot save a checkpoint");
                    let (host, said) = (&self.claim.host, stderr.unwrap_or_default());
                    self.note(
                        format!("the files could not be saved, and are only on {host}: {message}\n{said}").trim_end(),
                    );
                    return Files::Unsaved;
                }
            }
        }
    }

    /// Lets `pause` pass after a save has failed, and gives whether to try again.
    fn wait_for_remote(&self, failure: &Failure, pause: Option<Duration>) -> bool {
        let Some(pause) = pause else { return false };
        tracing::warn!(error = failure.message, run = self.claim.run, "waiting for the git remote");
        self.stop.sleep(pause).is_ok()
    }

    /// Saves once, on a thread that can be left behind, since a remote may never answer.
    fn try_save(&self, worktree: &HostedWorktree, request: &Request) -> Result<Option<Checkpoint>, Failure> {
        let (sender, saved) = mpsc::channel();
        let (worktree, request) = (worktree.clone(), request.clone());
        std::thread::Builder::new().spawn(move || drop(sender.send(worktree.save(&request))))?;
        let began = Instant::now();
        loop {
            let is_last = self.stop.is_requested() || began.elapsed() > LONGEST_SAVE;
            match saved.recv_timeout(BACK_OFF) {
                Ok(saved) => return saved,
                Err(RecvTimeoutError::Timeout) if !is_last => {}
                Err(_) => return Err(Failure::new(Code::Timeout, "git did not finish in time")),
            }
        }
    }

    /// Adds a line to the step's log.
    fn note(&self, text: &str) {
        let log = File::options().append(true).create(true).open(self.dir.join(logs::STDERR));
        let _ = log.and_then(|mut log| writeln!(log, "rondo: {text}"));
    }

    /// Sends what each log has gained beyond `sent`, and gives whether the server still takes them.
    fn send_logs(&self, sent: &mut [u64]) -> Result<bool> {
        let Claim { run, launch, host } = &self.claim;
        for (name, offset) in logs::ALL.iter().zip(sent) {
            let Ok(mut log) = File::open(self.dir.join(name)) else { continue };
            let end = log.metadata()?.len();
            while *offset < end {
                let mut piece = Vec::new();
                log.seek(SeekFrom::Start(*offset))?;
                (&log).take(LOG_PIECE).read_to_end(&mut piece)?;
                let route = format!("log?run={run}&launch={launch}&host={host}&name={name}&offset={offset}");
                let Some(length) = read(&self.worker.link.send(&route, &piece)?)? else { return Ok(false) };
                *offset = length;
            }
        }
        Ok(true)
    }
}
