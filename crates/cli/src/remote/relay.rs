//! A client's terminal, as the server's copy of the binary reaches it: by frames on its own stdout.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};

use rondo_exec::attach::Input;
use rondo_machine::Bytes;
use rondo_runtime::lock::locked;

use super::wire::Frame;
use crate::terminal::{Keyboard, Screen, Terminal};

pub struct RelayedTerminal {
    screen: Screen,
    /// Each frame comes with a sender that is dropped once it is written.
    outbox: Sender<(Frame, Sender<()>)>,
    /// Whether output waits until it is written. A client that has stopped reading must not hold up a run.
    waits_for_reader: AtomicBool,
    /// Takes the lines that the client sends. Unset once it is gone.
    keyboard: Mutex<Option<Sender<Option<String>>>>,
    typed: Mutex<Receiver<Option<String>>>,
    /// Takes the client's keys while its terminal is lent.
    lent: Mutex<Option<Sender<Option<Input>>>>,
    /// Where the client's definition lies. Output names the file without this, as the client knows it.
    sent_folder: OnceLock<String>,
}

impl RelayedTerminal {
    /// Starts the thread that writes frames.
    pub fn start(screen: Screen) -> Self {
        let ((outbox, frames), (keyboard, typed)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || write_frames(frames));
        Self {
            screen,
            outbox,
            waits_for_reader: AtomicBool::new(true),
            keyboard: Mutex::new(Some(keyboard)),
            typed: Mutex::new(typed),
            lent: Mutex::default(),
            sent_folder: OnceLock::new(),
        }
    }

    /// Passes on a line that the client sent. `None` is its Ctrl-D.
    pub fn type_line(&self, line: Option<String>) {
        if let Some(keyboard) = &*locked(&self.keyboard) {
            let _ = keyboard.send(line);
        }
    }

    /// Ends the read that is under way, and all later ones.
    pub fn end_input(&self) {
        *locked(&self.keyboard) = None;
        *locked(&self.lent) = None;
    }

    /// Passes on what came from the client's terminal while that is lent.
    pub fn pass_on(&self, input: Option<Input>) {
        if let Some(lent) = &*locked(&self.lent) {
            let _ = lent.send(input);
        }
    }

    /// Lets output queue up from now on, in place of waiting for the client to read it.
    pub fn stop_waiting_for_reader(&self) {
        self.waits_for_reader.store(false, Ordering::SeqCst);
    }

    /// Leaves `folder` out of all paths in the output from now on.
    pub fn hide_folder(&self, folder: String) {
        self.sent_folder.get_or_init(|| folder);
    }

    /// Sends a frame. The last one is always waited for.
    pub fn send(&self, frame: Frame) {
        let must_wait = matches!(frame, Frame::Exit(_)) || self.waits_for_reader.load(Ordering::SeqCst);
        let (sender, written) = mpsc::channel();
        if self.outbox.send((frame, sender)).is_ok() && must_wait {
            let _ = written.recv();
        }
    }

    fn without_sent_folder(&self, text: &str) -> String {
        match self.sent_folder.get() {
            Some(folder) => text.replace(folder, ""),
            None => text.into(),
        }
    }
}

impl Terminal for RelayedTerminal {
    fn screen(&self) -> Screen {
        self.screen
    }

    fn write_stdout(&self, data: &[u8]) -> io::Result<()> {
        self.send(match str::from_utf8(data) {
            Ok(text) => Frame::Stdout(self.without_sent_folder(text)),
            Err(_) => Frame::StdoutBytes(data.into()),
        });
        Ok(())
    }

    fn write_stderr(&self, text: &str) {
        self.send(Frame::Stderr(self.without_sent_folder(text)));
    }

    fn read_line(&self) -> Option<String> {
        let typed = locked(&self.typed);
        // A line that came unasked was typed before the question was shown.
        typed.try_iter().for_each(drop);
        self.send(Frame::ReadLine);
        typed.recv().ok()?
    }

    fn discard_typed(&self) {
        self.send(Frame::DiscardTyped);
    }

    fn lend(&self) -> io::Result<Keyboard> {
        let (sender, keys) = mpsc::channel();
        // A client that is gone already sends nothing.
        if let Some(_still_there) = &*locked(&self.keyboard) {
            *locked(&self.lent) = Some(sender);
        }
        self.send(Frame::Lend);
        Ok(keys)
    }

    fn show(&self, printed: &[u8]) -> io::Result<()> {
        self.send(Frame::Show(Bytes(printed.into())));
        Ok(())
    }

    fn take_back(&self) {
        self.send(Frame::TakeBack);
    }
}

/// Writes each frame to stdout as a line. A client that is gone stops nothing here.
fn write_frames(frames: Receiver<(Frame, Sender<()>)>) {
    for (frame, _written) in frames {
        let line = serde_json::to_string(&frame).unwrap_or_default() + "\n";
        let _ = io::stdout().write_all(line.as_bytes());
    }
}
