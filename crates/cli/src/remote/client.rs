//! The side where the person is. It opens no store.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rondo_runtime::{Error, ErrorKind, Result};
use rondo_sandbox::process::inside_step;
use rondo_spec::catalog::MAX_FILE_BYTES;

use super::connection::{CommandStream, Connection, is_outage, variable};
use super::wire::{Frame, Message, Request};
use super::workspace::remotes;
use crate::arguments::read_file;
use crate::edit_copy::Scratch;
use crate::editor;
use crate::exit::Exit;
use crate::interrupt::ctrl_c;
use crate::terminal::{self, Screen, format::quoted, warn};

const RETRY: Duration = Duration::from_millis(500);
/// How long a server may be away before the client leaves.
const PATIENCE: Duration = Duration::from_secs(300);

/// What of the person's own a command may use. A server gets nothing that the command does not need.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Borrows {
    Nothing,
    /// Every key, and the whole screen.
    Terminal,
    Editor,
}

/// What the threads that wait for the keyboard share with the one that reads the reply.
struct Session {
    connection: Connection,
    /// The id of the command on the server, while there is a connection.
    command: Mutex<Option<String>>,
    is_cancelled: AtomicBool,
    is_reading: AtomicBool,
    borrows: Borrows,
}

/// The server that `RONDO_SERVER` names. A step's commands never go to one.
pub fn server() -> Option<String> {
    let server = variable("RONDO_SERVER")?;
    if inside_step() { None } else { Some(server) }
}

/// Has `server` carry out this process's arguments, which name `files`. With `drives`, Ctrl-C is passed on to it.
pub fn run(server: &str, files: &[&str], drives: bool, borrows: Borrows) -> Result<Exit> {
    let connection = Connection::to(server)?;
    if borrows == Borrows::Editor {
        editor::configured()?;
    }
    let read = |file: &str| match String::from_utf8(read_file(file, MAX_FILE_BYTES)?) {
        Ok(text) => Ok((file.to_owned(), text)),
        Err(_) => {
            Err(Error::file(Path::new(file), &"it is not UTF-8 text of at most 8 MiB").with_hint("save it as UTF-8"))
        }
    };
    let mut request = Request {
        arguments: std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect(),
        files: files.iter().copied().map(read).collect::<Result<_>>()?,
        workspace: variable("RONDO_WORKSPACE"),
        remotes: remotes(Path::new(".")),
        screen: Screen::current(),
        follow: None,
    };
    let session = Arc::new(Session {
        connection,
        command: Mutex::default(),
        is_cancelled: AtomicBool::default(),
        is_reading: AtomicBool::default(),
        borrows,
    });
    // From here on the server may have begun a run, which Ctrl-C must not leave behind.
    let _watch = if drives {
        let session = session.clone();
        Some(ctrl_c()?.watch(move || drop(std::thread::spawn(move || session.cancel()))))
    } else {
        None
    };
    let mut reply = session.connection.start(&request)?;
    request.files.clear();
    loop {
        session.attach(Some(reply.id.clone()));
        let shown = session.show(&mut reply, &mut request, drives);
        terminal::current().take_back();
        if let Some(exit) = shown? {
            return Ok(exit);
        }
        session.attach(None);
        let lost = format!("the connection to {} was lost", session.connection.url);
        reply = match &request.follow {
            Some(run) if !terminal::has_said() => session.reconnect(&request, &lost, &quoted(run))?,
            _ if drives => {
                let hint = "runs that had begun go on, and no more begin; `rondo runs` lists them";
                return Err(Error::new(ErrorKind::Internal, lost).with_hint(hint));
            }
            _ => {
                let hint =
                    "no run was stopped by this; the command may already have had its effect, or can be repeated";
                return Err(Error::new(ErrorKind::Internal, lost).with_hint(hint));
            }
        };
    }
}

impl Session {
    /// Acts on each frame until the command ends. Gives `None` if the reply broke off.
    fn show(self: &Arc<Self>, reply: &mut CommandStream, request: &mut Request, drives: bool) -> Result<Option<Exit>> {
        let (lends, mut copy) = (self.borrows == Borrows::Terminal, None);
        while let Some(frame) = reply.next()? {
            match frame {
                Frame::Stdout(text) => terminal::relay_stdout(text.as_bytes()),
                Frame::StdoutBytes(data) => terminal::relay_stdout(&data),
                Frame::Stderr(text) => terminal::relay_stderr(&text),
                Frame::Run(id) => request.follow = Some(id),
                Frame::DiscardTyped if request.screen.is_attended => terminal::discard_typed(),
                Frame::ReadLine if request.screen.is_attended && drives => self.read_line(),
                Frame::Lend if lends => self.lend()?,
                Frame::Show(printed) if lends => terminal::current().show(&printed.0)?,
                Frame::TakeBack => terminal::current().take_back(),
                Frame::Edit(files) if self.borrows == Borrows::Editor => {
                    let (scratch, edits) = Scratch::edit(&editor::configured()?, &files)?;
                    copy = Some(scratch);
                    self.connection.tell(&reply.id, &Message::Edited(edits))?;
                }
                Frame::DiscardCopy => copy.take().into_iter().for_each(Scratch::discard),
                Frame::DiscardTyped | Frame::ReadLine | Frame::Lend | Frame::Show(_) | Frame::Edit(_) => {}
                Frame::Exit(exit) => return Ok(Some(exit)),
            }
            if !drives && !terminal::stdout_is_open() {
                return Ok(Some(Exit::Done));
            }
        }
        Ok(None)
    }

    /// Asks to follow `run` again, until the server is back or has been away too long.
    fn reconnect(&self, request: &Request, lost: &str, run: &str) -> Result<CommandStream> {
        warn(format!("{lost}. Run {run} goes on; trying to follow it again"));
        let began = Instant::now();
        loop {
            std::thread::sleep(RETRY);
            match self.connection.start(request) {
                Err(error) if is_outage(&error) && began.elapsed() < PATIENCE => {}
                started => {
                    let hint =
                        format!("`rondo show {run}` tells where it stands, and `rondo logs {run} -f` follows it");
                    return started.map_err(|error| error.with_hint(hint));
                }
            }
        }
    }

    /// Notes which command messages go to, and passes on a Ctrl-C that came while there was no connection.
    fn attach(&self, command: Option<String>) {
        *self.command.lock().unwrap_or_else(PoisonError::into_inner) = command;
        if self.is_cancelled.load(Ordering::SeqCst) {
            self.tell(&Message::CtrlC);
        }
    }

    fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        if !self.tell(&Message::CtrlC) {
            warn("the server has not heard the Ctrl-C yet. A second one leaves, and cancels nothing");
        }
    }

    /// Reads a line on a thread, and sends it. A read that is still under way serves the new request too.
    fn read_line(self: &Arc<Self>) {
        if !self.is_reading.swap(true, Ordering::SeqCst) {
            let session = self.clone();
            std::thread::spawn(move || {
                let line = terminal::read_line();
                let is_last = line.is_none();
                session.is_reading.store(false, Ordering::SeqCst);
                if !session.tell(&Message::Line(line)) && !is_last {
                    warn("that line did not reach the server");
                    session.read_line();
                }
            });
        }
    }

    /// Sends all that comes from the terminal, on a thread.
    fn lend(self: &Arc<Self>) -> Result<()> {
        let (session, keyboard) = (self.clone(), terminal::current().lend()?);
        std::thread::spawn(move || {
            for input in keyboard {
                // A key that is lost does not show, and is not sent again unseen.
                session.tell(&Message::Input(input));
            }
        });
        Ok(())
    }

    /// Sends a message, and gives whether it arrived.
    fn tell(&self, message: &Message) -> bool {
        let command = self.command.lock().unwrap_or_else(PoisonError::into_inner).clone();
        command.is_some_and(|command| self.connection.tell(&command, message).is_ok())
    }
}
