//! Watches a child from start to end. A thread serves each pipe, and one loop decides.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use rondo_machine::{Code, Failure};

use super::output::{Lines, Recorder};
use super::tree::{Tree, interrupt};
use super::{End, Finished, Flow, Options, Stdin, TAG};
use crate::{Stop, Supervision, logs};

/// How long a child has to exit once its dialogue is over.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// How long to wait for the pipes to close after the tree has gone. Only a process that escaped it holds them.
const DRAIN: Duration = Duration::from_secs(2);
/// How often [`Options::on_tick`] is called.
const TICK: Duration = Duration::from_millis(100);

/// What the threads around a child tell the loop that decides.
enum Event {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    PipeClosed,
    DialogueOver,
    Exited(io::Result<ExitStatus>),
    StopRequested,
}

/// Runs `command` until it exits or has to be ended, then ends all that it started.
pub fn run(supervision: &Supervision, mut command: Command, options: Options) -> Result<Finished, Failure> {
    if supervision.stop.is_requested() {
        return Err(Failure::cancelled());
    }
    let Options { stdin, timeout, idle_timeout, on_line, on_tick, keep, keep_whole, aside, logs_stdout } = options;
    let mut tree = Tree::of_next_child(&supervision.dir, !aside);
    command.env(TAG, &tree.tag);
    let is_piped = !matches!(stdin, Stdin::Terminal(_));
    if let Stdin::Terminal(terminal) = &stdin {
        command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal.try_clone()?);
    } else {
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.stdin(if matches!(stdin, Stdin::Closed) { Stdio::null() } else { Stdio::piped() });
    }
    let started = Instant::now();
    let child = command.spawn().map_err(|error| cannot_start(&command, &error))?;
    tree.group = i32::try_from(child.id()).ok().filter(|_| is_piped);

    // Bounded, so that a child that outruns the disk waits for it.
    let (sender, events) = sync_channel(16);
    let waker = sender.clone();
    // When the channel is full, the loop is about to wake anyway.
    let _watch = supervision.stop.watch(move || drop(waker.try_send(Event::StopRequested)));
    let recorder = |name| {
        let log = if aside || (name == logs::STDOUT && !logs_stdout) { None } else { Some(supervision.log(name)) };
        Recorder::new(supervision.secrets.stream(), log, keep, keep_whole)
    };
    let mut watcher = Watcher {
        events,
        stdout: recorder(logs::STDOUT),
        stderr: recorder(logs::STDERR),
        lines: Lines::default(),
        on_line,
        on_tick,
        last_tick: started,
        open_pipes: if is_piped { 2 } else { 0 },
        last_output: started,
        dismiss_at: None,
        uninterrupted_group: tree.group,
        status: None,
        error: None,
    };
    watcher.error = serve(child, stdin, &sender).err();

    let own_deadline = timeout.and_then(|timeout| started.checked_add(timeout));
    let deadline = [own_deadline, supervision.deadline].into_iter().flatten().min();
    let end = watcher.until_end(&supervision.stop, deadline, idle_timeout);
    let duration = started.elapsed();
    tree.end(|pause| watcher.pump(Instant::now() + pause, |_| false));
    watcher.pump(Instant::now() + DRAIN, |watcher| watcher.open_pipes == 0);
    watcher.finish(end, duration)
}

/// The loop that decides: what it knows of the child so far.
struct Watcher<'a> {
    events: Receiver<Event>,
    stdout: Recorder,
    stderr: Recorder,
    lines: Lines,
    on_line: Option<&'a mut dyn FnMut(&str) -> Flow>,
    on_tick: Option<&'a mut dyn FnMut() -> Flow>,
    last_tick: Instant,
    open_pipes: u8,
    last_output: Instant,
    dismiss_at: Option<Instant>,
    /// The child's process group, until it has been interrupted.
    uninterrupted_group: Option<i32>,
    status: Option<ExitStatus>,
    /// The first failure on this side, such as a full disk.
    error: Option<io::Error>,
}

impl Watcher<'_> {
    /// Takes events until the child has exited or has to be ended, and says which.
    fn until_end(&mut self, stop: &Stop, deadline: Option<Instant>, idle_timeout: Option<Duration>) -> End {
        loop {
            // A shutdown signals the child and this process together; the child has not failed.
            if let Some(status) = self.status
                && (status.success() || !stop.is_requested())
            {
                return End::Exited(status);
            }
            if stop.is_requested() && self.dismiss_at.is_some() {
                return End::Dismissed;
            }
            if stop.is_requested() || self.error.is_some() {
                return End::Stopped;
            }
            let next_tick = self.tick();
            let limit = self.next_limit(deadline, idle_timeout);
            if let Some((at, end)) = limit
                && at <= Instant::now()
            {
                return end;
            }
            let event = match limit.map(|(at, _)| at).into_iter().chain(next_tick).min() {
                Some(at) => self.events.recv_timeout(at.saturating_duration_since(Instant::now())).ok(),
                None => self.events.recv().ok(),
            };
            if let Some(event) = event {
                self.take(event);
            }
        }
    }

    /// Calls the tick callback if that is due, and gives when it is due next.
    fn tick(&mut self) -> Option<Instant> {
        let on_tick = self.on_tick.as_mut()?;
        if self.last_tick.elapsed() >= TICK {
            let flow = on_tick();
            self.obey(flow);
            self.last_tick = Instant::now();
        }
        Some(self.last_tick + TICK)
    }

    /// Does what a callback wants.
    fn obey(&mut self, flow: Flow) {
        match flow {
            Flow::Continue => {}
            Flow::Busy => (self.last_output, self.dismiss_at) = (Instant::now(), None),
            Flow::EndAfter(grace) => {
                let at = Instant::now() + grace;
                self.dismiss_at = Some(self.dismiss_at.map_or(at, |earlier| earlier.min(at)));
            }
            Flow::Interrupt(grace) => {
                if let (Some(group), None) = (self.uninterrupted_group.take(), self.status) {
                    interrupt(group);
                }
                self.obey(Flow::EndAfter(grace));
            }
        }
    }

    /// When the child has to be ended next, and why. Once it is dismissed, timeouts no longer count.
    fn next_limit(&self, deadline: Option<Instant>, idle_timeout: Option<Duration>) -> Option<(Instant, End)> {
        if let Some(at) = self.dismiss_at {
            return Some((at, End::Dismissed));
        }
        let idle_at = idle_timeout.and_then(|timeout| self.last_output.checked_add(timeout));
        match (deadline, idle_at) {
            (Some(deadline), Some(idle_at)) if idle_at < deadline => Some((idle_at, End::Idle)),
            (Some(deadline), _) => Some((deadline, End::TimedOut)),
            (None, Some(idle_at)) => Some((idle_at, End::Idle)),
            (None, None) => None,
        }
    }

    /// Takes events until `done` holds or the time `until` has come.
    fn pump(&mut self, until: Instant, done: impl Fn(&Self) -> bool) {
        while !done(self)
            && let Some(left) = until.checked_duration_since(Instant::now())
            && let Ok(event) = self.events.recv_timeout(left)
        {
            self.take(event);
        }
    }

    /// Handles one event.
    fn take(&mut self, event: Event) {
        let mut result = Ok(());
        match event {
            Event::Stdout(chunk) => {
                self.last_output = Instant::now();
                result = self.stdout.push(&chunk);
                self.offer_lines(&chunk);
            }
            Event::Stderr(chunk) => {
                self.last_output = Instant::now();
                result = self.stderr.push(&chunk);
            }
            Event::PipeClosed => self.open_pipes -= 1,
            Event::DialogueOver => _ = self.dismiss_at.get_or_insert(Instant::now() + EXIT_WAIT),
            Event::Exited(Ok(status)) => self.status = Some(status),
            Event::Exited(Err(error)) => result = Err(error),
            Event::StopRequested => {}
        }
        if self.error.is_none() {
            self.error = result.err();
        }
    }

    /// Gives the callback each line of stdout that `chunk` completes.
    fn offer_lines(&mut self, chunk: &[u8]) {
        let Some(on_line) = &mut self.on_line else { return };
        let mut flows = Vec::new();
        self.lines.push(chunk, |line| flows.push(on_line(line)));
        for flow in flows {
            self.obey(flow);
        }
    }

    /// The result, once the child's tree is gone.
    fn finish(mut self, end: End, duration: Duration) -> Result<Finished, Failure> {
        // The last line may lack its ending.
        self.offer_lines(b"\n");
        match self.error {
            Some(error) => Err(error.into()),
            None => Ok(Finished { end, stdout: self.stdout.finish()?, stderr: self.stderr.finish()?, duration }),
        }
    }
}

/// Starts a thread for each pipe, and one that waits for the child. None is joined, since a process that escaped the
/// tree could hold its pipe for ever.
fn serve(mut child: Child, stdin: Stdin, events: &SyncSender<Event>) -> io::Result<()> {
    let start = |work: Box<dyn FnOnce(SyncSender<Event>) + Send>| {
        let events = events.clone();
        thread::Builder::new().spawn(move || work(events)).map(drop)
    };
    if let Some(pipe) = child.stdin.take() {
        start(Box::new(move |events| feed(pipe, stdin, &events)))?;
    }
    if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
        start(Box::new(move |events| forward(stdout, Event::Stdout, &events)))?;
        start(Box::new(move |events| forward(stderr, Event::Stderr, &events)))?;
    }
    start(Box::new(move |events| drop(events.send(Event::Exited(child.wait())))))
}

/// Writes the child's input. A child need not read all its input, so a failed write is no error.
fn feed(mut pipe: ChildStdin, stdin: Stdin, events: &SyncSender<Event>) {
    match stdin {
        Stdin::Closed | Stdin::Terminal(_) => {}
        Stdin::Bytes(bytes) => _ = pipe.write_all(&bytes),
        Stdin::Messages(messages) => messages.iter().for_each(|message| _ = pipe.write_all(&message)),
        Stdin::Channel(messages) => {
            for message in messages {
                _ = pipe.write_all(&message);
            }
            _ = events.send(Event::DialogueOver);
        }
    }
}

/// Sends what comes through `pipe` as events, until it closes.
fn forward(mut pipe: impl Read, event: fn(Vec<u8>) -> Event, events: &SyncSender<Event>) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(count @ 1..) if events.send(event(buffer[..count].to_vec())).is_ok() => {}
            _ => break,
        }
    }
    _ = events.send(Event::PipeClosed);
}

/// The failure for a command that could not be started, with the likely remedy.
pub fn cannot_start(command: &Command, error: &io::Error) -> Failure {
    let program = command.get_program().display();
    if let Some(folder) = command.get_current_dir().filter(|folder| !folder.is_dir()) {
        return Failure::new(Code::Setup, format!("cannot start `{program}`: there is no folder {}", folder.display()));
    }
    let failure = |code| Failure::new(code, format!("cannot start `{program}`: {error}"));
    match error.kind() {
        io::ErrorKind::NotFound => failure(Code::Setup).with_hint("install it, or put its folder on PATH"),
        io::ErrorKind::PermissionDenied => failure(Code::Setup).with_hint("make it executable with `chmod +x`"),
        io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong => failure(Code::InvalidInput),
        _ => failure(Code::Io),
    }
}
