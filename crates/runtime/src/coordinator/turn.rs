//! One run in the server's memory, and a turn of it.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::time::{Duration, Instant};

use rondo_exec::{Request, Stop};
use rondo_machine::{Command, Continuation, Ending, Event, Failure, Launch, Outcome, Reason, Standing};

use super::place::Place;
use super::{Plan, Start, Turn};
use crate::dispatch::Setting;
use crate::turner::Turner;
use crate::wire::Hello;
use crate::{Error, Result, RunStatus, Runtime};

/// Temporal allows a workflow 2,000 pending activities.
const MAX_IN_FLIGHT: usize = 500;
/// How long a launch goes untaken before its step says what it waits for.
const WORTH_TELLING: Duration = Duration::from_secs(2);

pub(super) struct Live {
    pub setting: Setting,
    pub turner: Turner,
    /// The launches that the machine waits for.
    pub pending: BTreeMap<u64, Pending>,
}

pub(super) struct Pending {
    pub launch: Launch,
    /// Requested when the machine asks for the launch to stop.
    pub stop: Stop,
    /// Set once somebody has begun it.
    pub taken: Option<Taken>,
    /// The host that has it, its files or its conversation, as of its last offer.
    pub bound_to: Option<String>,
    /// When an activity for it first timed out, if that host has not been heard of since.
    pub silent_since: Option<Instant>,
    /// That has lasted for so long that any worker may take over.
    pub is_overdue: bool,
    wait: Option<Wait>,
}

struct Wait {
    needs: String,
    /// Unset once the step says so.
    untold_since: Option<Instant>,
}

impl Pending {
    /// Its host is there.
    pub fn heard(&mut self) {
        (self.silent_since, self.is_overdue) = (None, false);
    }
}

pub(super) struct Taken {
    /// Unset for the server itself.
    pub host: Option<String>,
    pub site: Option<String>,
    pub account: Option<String>,
    pub _turns: Vec<File>,
}

impl Live {
    pub fn load(runtime: &Runtime, id: &str) -> Result<Self> {
        let run = runtime.stored_run(id)?;
        if run.setup.on_workers.is_none() {
            return Err(Error::refused(format!("run {id} is not one that workers carry out")));
        }
        let (setting, turner) = (Setting::new(runtime, &run)?, Turner::load(runtime, &run)?);
        let mut live = Self { setting, turner, pending: BTreeMap::new() };
        if run.status == RunStatus::InProgress {
            live.commit()?;
        }
        Ok(live)
    }

    pub fn is_at_work(&self) -> bool {
        self.turner.machine.standing() == Standing::Working && self.turner.has_slot()
    }

    pub fn turn(&mut self, turn: &Turn, hello: &Hello) -> Result<Plan> {
        let mut plan = Plan::default();
        self.turner.share_budget()?;
        self.turner.take_signals()?;
        loop {
            self.turner.advance()?;
            if self.commit()? {
                self.turner.take_signals()?;
                continue;
            }
            let ended = self.offer(turn, hello, &mut plan.start)?;
            if ended.is_empty() {
                break;
            }
            for (id, outcome) in ended {
                let path = self.pending[&id].launch.path.clone();
                self.turner.apply(Event::Finished { path, launch: id, outcome });
            }
        }
        plan.stop = self.pending.iter().filter(|(_, it)| it.stop.is_requested()).map(|(id, _)| *id).collect();
        plan.wake_at = self.turner.next_timer();
        plan.ended = matches!(self.turner.machine.standing(), Standing::Ended(_));
        Ok(plan)
    }

    /// Adds to `starts` what the workflow lacks, and gives the launches that end here instead.
    fn offer(&mut self, turn: &Turn, hello: &Hello, starts: &mut Vec<Start>) -> Result<Vec<(u64, Outcome)>> {
        let (mut ended, in_flight) = (Vec::new(), HashSet::<_>::from_iter(&turn.in_flight));
        let host_timeout = Duration::from_secs(hello.temporal.host_timeout_seconds.into());
        let offered: HashSet<_> = starts.iter().map(|start| start.launch).collect();
        for (&id, pending) in &mut self.pending {
            let stopping = pending.stop.is_requested();
            if stopping && pending.taken.is_none() {
                ended.push((id, Failure::cancelled().into()));
                continue;
            }
            if in_flight.contains(&id) || offered.contains(&id) || in_flight.len() + starts.len() >= MAX_IN_FLIGHT {
                continue;
            }
            let last_host = self.turner.machine.last_host(&pending.launch.path).map(|(host, _)| host.to_owned());
            let (place, host) = match (&pending.taken, prepare(&self.setting, &self.turner, &pending.launch)) {
                (Some(taken), prepared) => (prepared.map(|(_, place)| place).unwrap_or_default(), taken.host.clone()),
                (None, Err(failure)) => {
                    ended.push((id, failure.into()));
                    continue;
                }
                (None, Ok((_, place))) => {
                    // A vendor's CLI keeps its conversation on the host where it began.
                    let goes_on = pending.launch.continuation.as_ref().is_some_and(|it| it.conversation.is_some());
                    let host = place.host.clone().or(last_host.filter(|_| goes_on && place.needs.crew.is_some()));
                    (place, host)
                }
            };
            // Never overdue at the first timeout, which may be that of a Temporal that was down.
            if host.is_some() && turn.unanswered.contains(&id) && (pending.taken.is_some() || host == pending.bound_to)
            {
                pending.is_overdue = pending.silent_since.get_or_insert_with(Instant::now).elapsed() >= host_timeout;
            } else if host != pending.bound_to {
                pending.heard();
            }
            if pending.is_overdue && stopping {
                ended.push((id, cut_off()));
                continue;
            }
            let (queue, waits_for) = match &host {
                // Its host may yet come back, so it is given up only when another worker answers.
                Some(host) if pending.is_overdue => {
                    (hello.queues.of_needs(&place.needs), Some(format!("worker {host}, or {}", place.needs)))
                }
                Some(host) => (hello.queues.of_host(host), Some(format!("worker {host}"))),
                None if place.is_on_server => (hello.queues.of_server(), None),
                None => (hello.queues.of_needs(&place.needs), Some(place.needs.to_string())),
            };
            // A launch that is under way is offered again for many harmless reasons. A silence is not one.
            let waits_for = waits_for.filter(|_| pending.taken.is_none() || pending.silent_since.is_some());
            pending.wait = waits_for.map(|needs| {
                pending
                    .wait
                    .take_if(|wait| wait.needs == needs)
                    .unwrap_or(Wait { needs, untold_since: Some(Instant::now()) })
            });
            let patience_ms = (host.is_some() && !pending.is_overdue).then_some((host_timeout / 2).as_millis() as u64);
            starts.push(Start { launch: id, step: pending.launch.path.to_string(), queue, patience_ms, stopping });
            pending.bound_to = host;
        }
        Ok(ended)
    }

    pub fn tell_of_waits(&mut self) -> Result<()> {
        for (&launch, pending) in &mut self.pending {
            if let Some(Wait { needs, untold_since }) = &mut pending.wait
                && untold_since.take_if(|since| since.elapsed() > WORTH_TELLING).is_some()
            {
                self.turner.apply(Event::Unplaced { path: pending.launch.path.clone(), launch, needs: needs.clone() });
            }
        }
        self.commit().map(drop)
    }

    /// Notes that `host` is at work on a launch, which ends its wait.
    pub fn placed(&mut self, id: u64, host: &str) {
        if let Some(pending) = self.pending.get_mut(&id) {
            pending.heard();
            pending.wait = None;
            self.turner.apply(Event::Placed { path: pending.launch.path.clone(), launch: id, host: host.into() });
        }
    }

    /// Gives whether signals are waiting.
    pub fn commit(&mut self) -> Result<bool> {
        let Setting { runtime, run, loop_folders, .. } = &self.setting;
        if let Standing::Ended(_) = self.turner.machine.standing() {
            runtime.bring_home(run, self.turner.status())?;
        }
        let committed = self.turner.commit()?;
        loop_folders.release(&committed.records);
        // Only now, so that whoever takes the next turn at a folder or seat finds what these spent.
        self.pending.retain(|id, pending| self.turner.machine.awaits(&pending.launch.path, *id));
        let limit = self.turner.machine.job().job.max_active_runs;
        if limit > 0 && committed.status.is_some_and(|status| !status.needs_engine()) {
            runtime.store.nudge_next_in_line(run, limit)?;
        }
        for command in committed.due {
            match command {
                Command::Launch(launch) if self.turner.machine.awaits(&launch.path, launch.id) => self.add(*launch),
                Command::Stop { launch } => self.pending.get(&launch).into_iter().for_each(|it| it.stop.request()),
                _ => {}
            }
        }
        Ok(committed.signalled)
    }

    fn add(&mut self, launch: Launch) {
        if self.pending.contains_key(&launch.id) {
            return;
        }
        self.setting.loop_folders.expect(&launch);
        // It was begun before this server started, and has had its turns all along.
        let taken =
            self.turner.machine.last_host(&launch.path).filter(|(_, is_under_way)| *is_under_way).map(|(host, _)| {
                let mut taken = Taken { host: Some(host.into()), site: None, account: None, _turns: Vec::new() };
                if let Ok((request, place)) = prepare(&self.setting, &self.turner, &launch) {
                    taken._turns = place.try_turns(&self.setting, &request).ok().flatten().unwrap_or_default();
                    (taken.site, taken.account) =
                        (place.own_site().map(String::from), crate::dispatch::account(&request));
                }
                taken
            });
        let pending = Pending {
            launch,
            stop: Stop::default(),
            taken,
            bound_to: None,
            silent_since: None,
            is_overdue: false,
            wait: None,
        };
        self.pending.insert(pending.launch.id, pending);
    }
}

pub(super) fn prepare(setting: &Setting, turner: &Turner, launch: &Launch) -> Result<(Request, Place), Failure> {
    let request = setting.request(launch)?;
    let place = Place::of(setting, turner.machine.job(), &request)?;
    Ok((request, place))
}

/// The machine launches it again under a new number, so that nothing more from the old one counts.
pub(super) fn cut_off() -> Outcome {
    Ending::Again(Continuation { reason: Reason::CutOff, conversation: None }).into()
}
