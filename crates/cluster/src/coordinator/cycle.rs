//! One cycle of a run: feed its machine what has happened, and tell its workflow which launches to offer, and to whom.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rondo_machine::{Event, Failure, Millis, Outcome, Standing};
use rondo_runtime::Result;
use serde::{Deserialize, Serialize};

use super::loaded::{LoadedRun, Pending, cut_off};
use super::place::Place;
use crate::wire::Hello;

/// Temporal allows a workflow 2,000 pending activities.
const MAX_IN_FLIGHT: usize = 500;

/// What a workflow brings to a cycle.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cycle {
    pub run: String,
    /// Launches that have an activity.
    pub in_flight: Vec<u64>,
    /// Launches whose activity timed out: it was not taken within its `patience_ms`, or its heartbeats ceased.
    pub unanswered: Vec<u64>,
}

/// What a cycle asks of the workflow. Histories hold it, so a field that is added needs a default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub start: Vec<Start>,
    pub stop: Vec<u64>,
    pub wake_at: Option<Millis>,
    pub ended: bool,
}

/// An activity to start, which offers a launch to those who poll `queue`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    pub launch: u64,
    /// For people who read the history.
    pub step: String,
    pub queue: String,
    /// How long it may go untaken. Set when only one host can take it.
    pub patience_ms: Option<u64>,
    /// After this long without a heartbeat, it is offered to its host again.
    #[serde(default)]
    pub silence_ms: u64,
    /// It is started only to be stopped.
    pub stopping: bool,
}

/// What a cycle does with a launch that has no activity.
enum Offer {
    Start(Start),
    End(Outcome),
}

impl LoadedRun {
    /// Takes the run's signals and timers, and plans the activities that its workflow lacks.
    pub(super) fn cycle(&mut self, cycle: &Cycle, hello: &Hello) -> Result<Plan> {
        let mut plan = Plan::default();
        self.journal.share_budget()?;
        self.journal.take_signals()?;
        loop {
            self.journal.advance()?;
            if self.commit()? {
                self.journal.take_signals()?;
                continue;
            }
            let ended = self.offer_all(cycle, hello, &mut plan.start);
            if ended.is_empty() {
                break;
            }
            for (id, outcome) in ended {
                let path = self.pending[&id].launch.path.clone();
                self.journal.apply(Event::Finished { path, launch: id, outcome });
            }
        }
        plan.stop = self.pending.iter().filter(|(_, it)| it.stop.is_requested()).map(|(id, _)| *id).collect();
        plan.wake_at = self.journal.next_timer();
        plan.ended = matches!(self.journal.machine.standing(), Standing::Ended(_));
        Ok(plan)
    }

    /// Adds to `starts` what the workflow lacks, and gives the launches that end here instead.
    fn offer_all(&mut self, cycle: &Cycle, hello: &Hello, starts: &mut Vec<Start>) -> Vec<(u64, Outcome)> {
        let in_flight: HashSet<_> = cycle.in_flight.iter().collect();
        let offered: HashSet<_> = starts.iter().map(|start| start.launch).collect();
        let mut ended = Vec::new();
        // They are taken out, so that each can be changed while the rest of the run is read.
        let mut all = std::mem::take(&mut self.pending);
        for (&id, pending) in &mut all {
            if pending.stop.is_requested() && pending.taken.is_none() {
                ended.push((id, Failure::cancelled().into()));
                continue;
            }
            if in_flight.contains(&id) || offered.contains(&id) || in_flight.len() + starts.len() >= MAX_IN_FLIGHT {
                continue;
            }
            match self.offer(pending, cycle.unanswered.contains(&id), hello) {
                Offer::Start(start) => starts.push(start),
                Offer::End(outcome) => ended.push((id, outcome)),
            }
        }
        self.pending = all;
        ended
    }

    /// Chooses the queue for one launch. `is_unanswered` says that its last activity timed out.
    fn offer(&self, pending: &mut Pending, is_unanswered: bool, hello: &Hello) -> Offer {
        let (place, host) = match self.destination(pending) {
            Ok(found) => found,
            Err(failure) => return Offer::End(failure.into()),
        };
        let host_timeout = Duration::from_secs(hello.temporal.host_timeout_seconds.into());
        if is_unanswered && host.is_some() && (pending.taken.is_some() || host == pending.bound_to) {
            // Never overdue at the first timeout, which may be that of a Temporal that was down.
            pending.is_overdue = pending.silent_since.get_or_insert_with(Instant::now).elapsed() >= host_timeout;
        } else if host != pending.bound_to {
            pending.heard();
        }
        let stopping = pending.stop.is_requested();
        if pending.is_overdue && stopping {
            return Offer::End(cut_off());
        }
        let mut patience_ms = None;
        let (queue, waits_for) = match &host {
            // Its host may yet come back, so it is given up only when another worker answers.
            Some(host) if pending.is_overdue => {
                (hello.queues.of_needs(&place.needs), Some(format!("worker {host}, or {}", place.needs)))
            }
            Some(host) => {
                patience_ms = Some((host_timeout / 2).as_millis() as u64);
                (hello.queues.of_host(host), Some(format!("worker {host}")))
            }
            None if place.is_on_server => (hello.queues.of_server(), None),
            None => (hello.queues.of_needs(&place.needs), Some(place.needs.to_string())),
        };
        // A launch that is under way is offered again for many harmless reasons. A silence is not one.
        let is_waiting = pending.taken.is_none() || pending.silent_since.is_some();
        pending.wait_for(if is_waiting { waits_for } else { None });
        pending.bound_to = host;
        let launch = &pending.launch;
        let silence_ms = (host_timeout * 2).as_millis() as u64;
        Offer::Start(Start {
            launch: launch.id,
            step: launch.path.to_string(),
            queue,
            patience_ms,
            silence_ms,
            stopping,
        })
    }

    /// Where a launch can run, and the host that it is tied to, if any.
    fn destination(&self, pending: &Pending) -> Result<(Place, Option<String>), Failure> {
        if let Some(taken) = &pending.taken {
            return Ok((self.place_of(&pending.launch), taken.host.clone()));
        }
        let (_, place) = self.prepare(&pending.launch)?;
        let mut host = place.host.clone();
        // A vendor's CLI keeps its conversation on the host where it began.
        if host.is_none() && place.needs.crew.is_some() && pending.continues_conversation() {
            host = self.journal.machine.last_host(&pending.launch.path).map(|(host, _)| host.to_owned());
        }
        Ok((place, host))
    }
}
