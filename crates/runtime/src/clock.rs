//! The time, as use cases and engines read it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rondo_machine::{Failure, Millis};
use rondo_sandbox::Stop;

/// The system's clock, or one that a test moves by hand.
#[derive(Debug, Clone, Default)]
pub enum Clock {
    #[default]
    System,
    /// Stands still until it is advanced. Clones share one time.
    Manual(Arc<ManualTime>),
}

#[derive(Debug)]
pub struct ManualTime {
    now: AtomicI64,
    /// How many pauses have begun.
    pauses: AtomicU64,
}

impl Clock {
    /// A manual clock that shows `start`.
    pub fn manual(start: Timestamp) -> Self {
        Self::Manual(Arc::new(ManualTime { now: start.as_millisecond().into(), pauses: 0.into() }))
    }

    pub fn now(&self) -> Millis {
        match self {
            Self::System => Timestamp::now().as_millisecond(),
            Self::Manual(time) => time.now.load(Ordering::SeqCst),
        }
    }

    /// Lets `duration` pass: the system's clock by sleeping, and a manual one at once.
    pub fn advance(&self, duration: Duration) {
        match self {
            Self::System => std::thread::sleep(duration),
            Self::Manual(time) => {
                time.now.fetch_add(duration.as_millis() as Millis, Ordering::SeqCst);
            }
        }
    }

    /// Pauses between two looks at something that a step waits for. It fails if `stop` is requested meanwhile.
    pub(crate) fn pause(&self, duration: Duration, stop: &Stop) -> Result<(), Failure> {
        if let Self::Manual(time) = self {
            time.pauses.fetch_add(1, Ordering::SeqCst);
        }
        stop.sleep(duration)
    }

    /// How many pauses have begun on a manual clock. A test tells from it that a waiting step has looked again.
    pub fn pauses(&self) -> u64 {
        match self {
            Self::System => 0,
            Self::Manual(time) => time.pauses.load(Ordering::SeqCst),
        }
    }
}

/// Converts a stored time. One that is out of range reads as the latest possible.
pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or(Timestamp::MAX)
}
