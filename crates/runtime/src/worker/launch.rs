//! One launch on a worker: begin it or take it up, send its logs, save its files, and report.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rondo_exec::git::Site;
use rondo_exec::{Request, Stop, logs, step_process};
use rondo_machine::{Checkpoint, Code, Failure, Outcome, Work};
use rondo_store::Files;

use super::link::read;
use super::{RemoteHost, Worker};
use crate::Result;
use crate::dispatch::{Waiter, guarded, run_here};
use crate::jobs::Job;
use crate::lock::POLL;
use crate::wire::{Begun, Claim, Report, Wanted};

/// How often logs are sent, a doubt is put to the server, and a turn is asked for again.
const BEAT: Duration = Duration::from_millis(250);
const LOG_PIECE: u64 = 1 << 20;
/// The pause after a refusal, which would otherwise come again at once, and the time that a stopped step has to save.
const BACK_OFF: Duration = Duration::from_secs(5);
/// In seconds, while the remote cannot be reached.
const PAUSES_BETWEEN_SAVES: [u64; 7] = [1, 2, 5, 15, 30, 60, 120];
const LONGEST_SAVE: Duration = Duration::from_secs(600);
/// How long a launch that another worker could take waits for a seat here.
const HAND_BACK: Duration = Duration::from_secs(1);

struct Attendance<'a> {
    worker: &'a Worker,
    claim: Claim,
    dir: PathBuf,
    stop: Stop,
    /// It came by a queue that other workers poll too.
    is_shared: bool,
}

pub(super) fn attend(worker: &Worker, run: String, launch: u64, is_shared: bool, job: &Job) {
    let dir = worker.home.launch_dir(&run, launch);
    let this = Attendance {
        worker,
        claim: Claim { run, launch, host: worker.host.clone() },
        dir,
        stop: Stop::default(),
        is_shared,
    };
    match this.see_through(job) {
        Ok(()) => drop(fs::remove_dir_all(&this.dir)),
        Err(error) => {
            tracing::error!(%error, run = this.claim.run, launch, "cannot attend a launch");
            std::thread::sleep(BACK_OFF);
        }
    }
}

impl Attendance<'_> {
    fn see_through(&self, job: &Job) -> Result<()> {
        let (done, mut sent) = (Stop::default(), [0; logs::ALL.len()]);
        let ended = std::thread::scope(|scope| {
            scope.spawn(|| {
                while done.sleep(BEAT).is_ok() {
                    let is_wanted = self.send_logs(&mut sent).and_then(|is_own| {
                        Ok(is_own
                            && (!job.is_doubted()
                                || self.worker.link.ask::<Wanted>("wanted", &self.claim)? == Wanted::GoOn))
                    });
                    if is_wanted.is_ok_and(|is_wanted| !is_wanted) {
                        self.stop.request();
                    }
                }
            });
            let ended = self.carry_out();
            done.request();
            ended
        })?;
        let Some((outcome, files)) = ended else { return Ok(()) };
        // A log that a proxy refuses must not hold back the result.
        let _ = self.send_logs(&mut sent);
        self.worker.link.ask("report", &(&self.claim, Report { outcome, files, is_unattended: job.is_doubted() }))
    }

    /// `None` if the launch is not this host's to carry out.
    fn carry_out(&self) -> Result<Option<(Outcome, Files)>> {
        let (request, _seat) = match step_process::begun(&self.dir) {
            Some(request) => (Ok(request), None),
            None => match self.begin()? {
                Some((request, seat)) => (request, Some(seat)),
                None => return Ok(None),
            },
        };
        let request = match request {
            Ok(request) => request,
            Err(failure) => return Ok(Some((failure.into(), Files::NothingToSave))),
        };
        tracing::info!(run = self.claim.run, step = request.launch.path.as_str(), "launch");
        let outcome = guarded(|| match request.launch.work {
            Work::Activity(_) if rondo_exec::runs_in_process(&request.launch) => {
                let host = Arc::new(RemoteHost::of(self.worker.link.clone(), &request));
                run_here(|| Ok(request.clone()), self.dir.clone(), host, &self.stop)
            }
            _ => step_process::run(&self.dir, || Ok(request.clone()), &self.stop),
        });
        Ok(Some((outcome, self.save(&request))))
    }

    /// The seat is one of `--capacity`. It is given back while the server has the launch wait.
    fn begin(&self) -> Result<Option<(Result<Request, Failure>, File)>> {
        let Worker { home, link, serves, capacity, .. } = self.worker;
        loop {
            let began = Instant::now();
            let pause = || match self.is_shared && began.elapsed() > HAND_BACK {
                true => Err(Failure::cancelled()),
                false => self.stop.sleep(POLL),
            };
            let seat = match (Waiter { home, launch_dir: &self.dir, pause: &pause }).crew_seat("", capacity.get()) {
                // The server ends a launch that it has given this host and then stopped.
                Err(_) if self.stop.is_requested() => {
                    return link.ask("begin", &(&self.claim, serves)).map(|_: Begun| None);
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

    /// A step whose files cannot be saved has been paid for all the same, so the run goes on, on this host only.
    fn save(&self, request: &Request) -> Files {
        let Some(site) = request.hosted_worktree() else { return Files::NothingToSave };
        if let Ok(Some(files)) = site.stray_changes(request) {
            self.note(&format!(
                "items of this fan-out changed {files} in a copy of the checkout, which no later step sees. \
                 To keep such changes, give the job `isolation: worktree`"
            ));
        }
        let mut pauses = PAUSES_BETWEEN_SAVES.into_iter().map(Duration::from_secs);
        loop {
            match self.try_save(site, request) {
                Ok(Some(checkpoint)) => return Files::Saved(checkpoint),
                Ok(None) if site.holds_loose_files(request) => return Files::Unsaved,
                Ok(None) => return Files::NothingToSave,
                Err(failure)
                    if failure.code == Code::Io && pauses.next().is_some_and(|it| self.stop.sleep(it).is_ok()) => {}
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

    /// On a thread that can be left behind, since a remote may never answer.
    fn try_save(&self, site: &Site, request: &Request) -> Result<Option<Checkpoint>, Failure> {
        let ((sender, saved), site, request) = (mpsc::channel(), site.clone(), request.clone());
        std::thread::Builder::new().spawn(move || drop(sender.send(site.save(&request))))?;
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

    fn note(&self, text: &str) {
        let log = File::options().append(true).create(true).open(self.dir.join(logs::STDERR));
        let _ = log.and_then(|mut log| writeln!(log, "rondo: {text}"));
    }

    /// Gives whether the server still takes them.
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
