//! What the engine does for a run's expressions: it takes masks off, and does their work where it can be given up.

use std::cell::{OnceCell, RefCell};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use rondo_machine::{Code, Event, Failure, Support};
use rondo_sandbox::Secrets;
use rondo_spec::expr::Computation;
use rondo_spec::withheld::Masks;
use serde_json::Value;

use super::settings;
use crate::lock::POLL;
use crate::{Result, Run, Runtime};

/// The longest that an expression may take in a step without a timeout.
const LONGEST: Duration = Duration::from_secs(60);
const STACK_BYTES: usize = 8 << 20;

/// Work for the thread, and where to say that it is done.
type Order = (Computation, Sender<()>);

/// The [`Support`] of one run.
pub(super) struct Expressions {
    runtime: Runtime,
    run: Run,
    masks: Masks,
    /// Read when a mask is first met.
    secrets: OnceCell<Secrets>,
    /// The thread that does the work. It is left to itself when its work is given up.
    thread: RefCell<Option<Sender<Order>>>,
}

impl Expressions {
    pub fn new(runtime: &Runtime, run: &Run) -> Result<Self> {
        Ok(Self {
            runtime: runtime.clone(),
            run: run.clone(),
            masks: Masks::of(&runtime.store.identity()?),
            secrets: OnceCell::new(),
            thread: RefCell::default(),
        })
    }

    /// With none, masks stay on, and an expression that needs what is under one fails.
    fn secrets(&self) -> &Secrets {
        self.secrets.get_or_init(|| settings::secrets_of(&self.runtime, &self.run).unwrap_or_default())
    }

    fn is_to_be_cancelled(&self) -> bool {
        let signals = self.runtime.store.signals(self.run.key).unwrap_or_default();
        signals.iter().any(|signal| signal.entry.event == Event::CancelRequested)
    }
}

fn new_thread() -> std::io::Result<Sender<Order>> {
    let (thread, orders) = mpsc::channel::<Order>();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        for (work, done) in orders {
            work();
            let _ = done.send(());
        }
    })?;
    Ok(thread)
}

impl Support for Expressions {
    fn restore(&self, value: Value) -> Value {
        self.secrets().restore(value)
    }

    fn restore_guessed(&self, value: Value) -> Value {
        self.secrets().restore_guessed(value)
    }

    fn masks(&self) -> Masks {
        self.masks
    }

    fn seal(&self, value: Value) -> Value {
        self.secrets().seal(value)
    }

    fn compute(&self, work: Computation, timeout_ms: Option<u64>) -> Result<(), Failure> {
        let thread = match self.thread.take() {
            Some(thread) => thread,
            None if self.is_to_be_cancelled() => return Err(Failure::cancelled()),
            None => new_thread()?,
        };
        let (done, finished) = mpsc::channel();
        let _ = thread.send((work, done));
        let timeout = timeout_ms.map(Duration::from_millis);
        // Counted in pauses, so that time for which this process is suspended is left out.
        let mut waited = Duration::ZERO;
        loop {
            match finished.recv_timeout(POLL) {
                Ok(()) => break,
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::new(Code::Failed, "Rondo itself failed")),
                Err(RecvTimeoutError::Timeout) => waited += POLL,
            }
            if self.is_to_be_cancelled() {
                return Err(Failure::cancelled());
            }
            if timeout.is_some_and(|timeout| waited >= timeout) {
                return Err(Failure::new(Code::Timeout, "the step timed out while this was worked out"));
            }
            if waited >= LONGEST {
                let message =
                    format!("it takes longer than the limit of {} s; compute this in a step", LONGEST.as_secs());
                return Err(Failure::new(Code::Expression, message));
            }
        }
        self.thread.replace(Some(thread));
        Ok(())
    }
}
