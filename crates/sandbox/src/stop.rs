//! A request to stop, shared between threads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rondo_machine::Failure;

/// A flag that asks work to stop. Clones share it, and it is never lowered again.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

/// What the clones of a [`Stop`] have in common.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

/// The flag, and the callbacks that wait for it.
#[derive(Default)]
struct State {
    requested: bool,
    watches_made: u64,
    watchers: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

/// A callback registered with [`Stop::watch`]. Dropping it withdraws the callback.
#[must_use]
pub struct Watch {
    stop: Stop,
    id: u64,
}

impl Stop {
    /// Asks the work to stop: wakes every sleeper and calls every watcher.
    pub fn request(&self) {
        let mut state = self.state();
        state.requested = true;
        let watchers = std::mem::take(&mut state.watchers);
        drop(state);
        self.0.changed.notify_all();
        for wake in watchers.into_values() {
            wake();
        }
    }

    /// Whether a stop has been requested.
    pub fn is_requested(&self) -> bool {
        self.state().requested
    }

    /// Sleeps for `duration`, unless a stop is requested first.
    pub fn sleep(&self, duration: Duration) -> Result<(), Failure> {
        let waited = self.0.changed.wait_timeout_while(self.state(), duration, |state| !state.requested);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.requested { Err(Failure::cancelled()) } else { Ok(()) }
    }

    /// Calls `wake` when a stop is requested, or now if one was. It must not block.
    pub fn watch(&self, wake: impl FnOnce() + Send + 'static) -> Watch {
        let mut state = self.state();
        state.watches_made += 1;
        let id = state.watches_made;
        if state.requested {
            drop(state);
            wake();
        } else {
            state.watchers.insert(id, Box::new(wake));
        }
        Watch { stop: self.clone(), id }
    }

    /// Locks the shared state.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stop.state().watchers.remove(&self.id);
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stop").field(&self.is_requested()).finish()
    }
}
