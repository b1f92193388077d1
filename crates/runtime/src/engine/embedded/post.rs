//! Carries mail to the agents of open launches, and finds out which messages have arrived.

use std::collections::{BTreeMap, BTreeSet};

use rondo_exec::step_process;
use rondo_machine::{Event, Mail, StepPath};

use crate::Home;

/// The mail of one run's open launches.
pub(super) struct Post {
    home: Home,
    run_id: String,
    launches: BTreeMap<u64, Addressee>,
}

struct Addressee {
    path: StepPath,
    /// The ids of the messages that have yet to arrive.
    awaited: BTreeSet<String>,
    /// Mail that could not be written yet, as on a full disk.
    unsent: Option<Mail>,
}

impl Post {
    pub fn new(home: &Home, run_id: &str) -> Self {
        Self { home: home.clone(), run_id: run_id.into(), launches: BTreeMap::new() }
    }

    /// Waits for the arrival of the messages that a launch begins with.
    pub fn expect(&mut self, path: &StepPath, launch: u64, mail: &Mail) {
        if !mail.queued.is_empty() {
            self.launches.insert(launch, Addressee::new(path, mail));
        }
    }

    /// Gives a launch new mail.
    pub fn send(&mut self, path: &StepPath, launch: u64, mail: Mail) {
        let mut addressee = Addressee::new(path, &mail);
        if step_process::tell(&self.home.launch_dir(&self.run_id, launch), &mail).is_err() {
            addressee.unsent = Some(mail);
        }
        self.launches.insert(launch, addressee);
    }

    /// The events for the messages that have arrived since. A launch that is no longer open is looked at this last time.
    pub fn arrivals(&mut self, is_open: impl Fn(u64) -> bool) -> Vec<Event> {
        let mut events = Vec::new();
        self.launches.retain(|&launch, Addressee { path, awaited, unsent }| {
            let dir = self.home.launch_dir(&self.run_id, launch);
            unsent.take_if(|mail| step_process::tell(&dir, mail).is_ok());
            let arrived = step_process::delivered(&dir).into_iter().filter(|id| awaited.remove(id));
            events.extend(arrived.map(|id| Event::Delivered { path: path.clone(), id }));
            is_open(launch) && (!awaited.is_empty() || unsent.is_some())
        });
        events
    }
}

impl Addressee {
    fn new(path: &StepPath, mail: &Mail) -> Self {
        let awaited = mail.queued.iter().map(|message| message.id.clone()).collect();
        Self { path: path.clone(), awaited, unsent: None }
    }
}
