//! The time, as use cases and engines read it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rondo_machine::Millis;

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
}

impl Clock {
    /// A manual clock that shows `start`.
    pub fn manual(start: Timestamp) -> Self {
        Self::Manual(Arc::new(ManualTime { now: start.as_millisecond().into() }))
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
}

/// Converts a stored time. One that is out of range reads as the latest possible.
pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or(Timestamp::MAX)
}
