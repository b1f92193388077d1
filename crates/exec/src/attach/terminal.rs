//! The pseudo-terminal of an interface, and the threads that carry its keys and its screen.
//!
//! It is nobody's controlling terminal, and confined code never holds the person's own.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rondo_agents::PersonsTerminal;
use rondo_machine::Failure;
use rondo_sandbox::{Secrets, Stop};
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, kill_current_process_group};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{Channel, Input, LEASE};
use crate::Context;

const TICK: Duration = Duration::from_millis(10);
/// How long the last of the screen may take, once the interface has ended.
const DRAIN: Duration = Duration::from_secs(1);

/// Reads what a person sends.
struct Keyboard {
    channel: Channel,
    offset: u64,
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    unread: VecDeque<Input>,
    heard_at: Instant,
}

/// Gives `work` a terminal for the person with the attachment `id`. `None` if they have left already.
pub(crate) fn lend<T>(
    context: &Context,
    id: &str,
    work: impl FnOnce(PersonsTerminal) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let channel = Channel::at(context.dir.parent().unwrap_or(&context.dir), id);
    let mut keyboard = Keyboard::of(channel.clone());
    let Some(Input::Terminal { kind, rows, columns }) = keyboard.next(&context.stop) else { return Ok(None) };
    let (ours, device) = open()?;
    resize(&ours, rows, columns);

    // Neither thread is joined, since a process that has escaped could hold the terminal for ever.
    let (screen, secrets, (showing, shown)) = (ours.try_clone()?, context.secrets.clone(), mpsc::channel());
    thread::Builder::new().spawn(move || show(screen, &channel, &secrets, showing))?;
    let over = Stop::default();
    let typing = over.clone();
    thread::Builder::new().spawn(move || {
        keyboard.type_into(ours, &typing);
        typing.request();
    })?;

    let worked = work(PersonsTerminal { device, kind: &kind, has_left: &|| over.is_requested() });
    over.request();
    let _ = shown.recv_timeout(DRAIN);
    worked.map(Some)
}

/// Makes a pseudo-terminal, and gives this side of it and the program's.
fn open() -> io::Result<(File, OwnedFd)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let name = ptsname(&ours, Vec::new())?;
    let device = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((ours.into(), device))
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    let _ = tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
    // The system tells only those whom the terminal controls. The interface is in this process's group.
    let _ = kill_current_process_group(Signal::WINCH);
}

/// Passes on what the interface prints, until it has ended. `_showing` is dropped then.
fn show(mut terminal: File, channel: &Channel, secrets: &Secrets, _showing: Sender<()>) {
    let mut printed = vec![0; 64 * 1024];
    loop {
        match terminal.read(&mut printed) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            // What nobody takes is read all the same, so that the interface is not held up as it ends.
            Ok(count @ 1..) => _ = channel.add_to_screen(&secrets.mask_bytes(&printed[..count])),
            _ => break,
        }
    }
}

impl Keyboard {
    fn of(channel: Channel) -> Self {
        Self { channel, offset: 0, unfinished: Vec::new(), unread: VecDeque::new(), heard_at: Instant::now() }
    }

    /// Passes on the person's keys and the size of their terminal, until they have left or `stop` is requested.
    fn type_into(&mut self, terminal: File, stop: &Stop) {
        // An interface that reads nothing must not keep this thread from noticing that the person has left.
        let (keys, typed) = mpsc::channel::<Vec<u8>>();
        let Ok(mut writer) = terminal.try_clone() else { return };
        let _ = thread::Builder::new().spawn(move || typed.iter().try_for_each(|keys| writer.write_all(&keys)));
        while let Some(input) = self.next(stop) {
            match input {
                Input::Terminal { rows, columns, .. } => resize(&terminal, rows, columns),
                Input::Keys(pressed) => _ = keys.send(pressed.0),
                Input::Alive => {}
            }
        }
    }

    /// Waits for the next input. `None` once the person has left, or `stop` is requested.
    fn next(&mut self, stop: &Stop) -> Option<Input> {
        while self.unread.is_empty() {
            let new = self.channel.input_from(self.offset).ok()?;
            if new.is_empty() {
                if self.heard_at.elapsed() > LEASE {
                    return None;
                }
                stop.sleep(TICK).ok()?;
                continue;
            }
            (self.offset, self.heard_at) = (self.offset + new.len() as u64, Instant::now());
            self.unfinished.extend(new);
            let whole = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let lines = Vec::from_iter(self.unfinished.drain(..whole));
            self.unread.extend(
                lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Input>(line).ok()),
            );
        }
        self.unread.pop_front()
    }
}
