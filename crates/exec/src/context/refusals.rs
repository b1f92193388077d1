//! What the sandbox has kept a launch's commands from.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rondo_machine::AuditEvent;
use rondo_sandbox::network::Refusal;
use rondo_spec::config::Destination;

use super::Context;

/// How many refusals one launch tells of, and how many hosts it asks a person for at once.
const MOST_TOLD: usize = 100;
const MOST_LACKING: usize = 10;

/// The refusals of one launch.
#[derive(Default)]
pub(crate) struct Refusals {
    told: Mutex<BTreeSet<Refusal>>,
    /// What its latest check, hook or `setup` was refused, unless that succeeded or a person has refused it too.
    lacking: Mutex<BTreeSet<Destination>>,
}

impl Refusals {
    pub fn add_lacking(&self, to: Destination) {
        let mut lacking = locked(&self.lacking);
        if lacking.len() < MOST_LACKING {
            lacking.insert(to);
        }
    }

    pub fn lacking(&self) -> Vec<Destination> {
        locked(&self.lacking).iter().cloned().collect()
    }

    pub fn forget_lacking(&self) {
        locked(&self.lacking).clear();
    }
}

impl Context {
    /// Puts a refusal in the transcript and the audit trail, once.
    pub(crate) fn tell_of(&self, refusal: &Refusal) {
        let mut told = locked(&self.refusals.told);
        if told.len() == MOST_TOLD || !told.insert(refusal.clone()) {
            return;
        }
        self.activity(&refusal.to_string());
        let Refusal { to, is_local } = refusal;
        let event = AuditEvent::HostRefused { host: to.host.to_string(), port: to.port, is_local: *is_local };
        if let Err(failure) = self.host.audit(event) {
            self.activity(&format!("not recorded in the audit trail: {failure}"));
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
