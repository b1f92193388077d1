//! Hands this process's terminal over to an agent's interface: each key goes out as it is pressed.

use std::io::{self, Read, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rondo_exec::attach::{Input, LEASE};
use rondo_machine::Bytes;
use rondo_runtime::lock::locked;
use rondo_runtime::runs::check_terminal_kind;
use rustix::termios::{OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};
use signal_hook::iterator::Signals;

/// Undoes what an interface that was ended may have left on: the other screen, reports of the mouse and of focus,
/// bracketed paste, extended keys, a hidden cursor and colours.
const RESET: &str = "\x1b[?1047l\x1b[?1000;1002;1003;1004;1006;2004l\x1b[<u\x1b[>4;0m\x1b[?25h\x1b[0m\r\n";

/// The terminal's own settings, while it is lent.
static SETTINGS: Mutex<Option<Termios>> = Mutex::new(None);

/// What comes from a terminal that is lent. `None` says that the person has gone.
pub type Keyboard = Receiver<Option<Input>>;

/// From now on this process outlasts SIGINT, SIGTERM and SIGHUP, so it should end soon after [`take_back`].
pub(super) fn lend() -> io::Result<Keyboard> {
    let mut signals = Signals::new([SIGWINCH, SIGINT, SIGTERM, SIGHUP])?;
    let mut raw = tcgetattr(io::stdin())?;
    locked(&SETTINGS).get_or_insert_with(|| raw.clone());
    raw.make_raw();
    tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;

    let (sender, keyboard) = mpsc::channel();
    let _ = sender.send(Some(describe()));
    let [keys, pulse] = [sender.clone(), sender.clone()];
    thread::spawn(move || read_keys(&keys));
    thread::spawn(move || signals.forever().try_for_each(|signal| sender.send((signal == SIGWINCH).then(describe))));
    thread::spawn(move || {
        while pulse.send(Some(Input::Alive)).is_ok() {
            thread::sleep(LEASE / 10);
        }
    });
    Ok(keyboard)
}

/// Leaves the terminal as it was, if it is lent.
pub(super) fn take_back() {
    let Some(settings) = locked(&SETTINGS).take() else { return };
    let _ = io::stdout().write_all(RESET.as_bytes()).and_then(|()| io::stdout().flush());
    let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &settings);
    // Confined code can have the terminal answer a query, which the person's shell would read as keys.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

fn describe() -> Input {
    let kind = std::env::var("TERM").ok().filter(|kind| check_terminal_kind(kind).is_ok());
    let (rows, columns) = console::Term::stdout().size();
    Input::Terminal { kind: kind.unwrap_or_else(|| "xterm".into()), rows, columns }
}

fn read_keys(sender: &Sender<Option<Input>>) {
    let mut keys = vec![0; 64 * 1024];
    loop {
        match io::stdin().read(&mut keys) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(count @ 1..) if sender.send(Some(Input::Keys(Bytes(keys[..count].into())))).is_ok() => {}
            _ => break,
        }
    }
    let _ = sender.send(None);
}
