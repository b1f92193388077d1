//! A launch from the moment that somebody takes it to its result.

use std::sync::Arc;

use rondo_exec::WorktreeName;
use rondo_machine::{Code, Event, Failure, Outcome, Pause};
use rondo_runtime::Result;
use rondo_runtime::engine::{Account, guarded, run_here};
use rondo_runtime::lock::POLL;
use rondo_store::{Files, Signal};

use super::Coordinator;
use super::loaded::{LoadedRun, Pending, Taken, cut_off};
use super::place::Place;
use crate::threads::LaunchThread;
use crate::wire::{Begun, Claim, LaunchResult, Needs, Order, Wanted};

impl Coordinator {
    /// Gives a launch to the worker that asks for it, if it may have it. `has` is all that the worker can serve.
    pub fn begin(&self, claim: &Claim, has: &[Needs]) -> Result<Begun> {
        self.with_run(&claim.run, |loaded| loaded.begin(claim, has))
    }

    /// Tells a worker whether to go on with a launch. That it asks also ends its silence.
    pub(crate) fn wanted(&self, claim: &Claim) -> Result<Wanted> {
        self.with_run(&claim.run, |loaded| {
            let wanted = loaded.wanted(claim);
            if loaded.claimed(claim).is_some_and(|pending| pending.silent_since.is_some()) {
                loaded.placed(claim.launch, &claim.host);
                loaded.commit()?;
            }
            Ok(wanted)
        })
    }

    /// Takes a launch's result. One from a host that was given up is discarded.
    pub fn report(&self, claim: &Claim, mut result: LaunchResult) -> Result<()> {
        self.with_run(&claim.run, |loaded| {
            let Some(taken) = loaded.claimed(claim).and_then(|it| it.taken.as_ref()) else { return Ok(()) };
            let saved = [(&taken.worktree, result.files), (&taken.callers_worktree, result.callers_files)];
            let saved =
                Vec::from_iter(saved.into_iter().filter_map(|(name, files)| Some((name.as_ref()?.as_str(), files))));
            let mut has_moved = false;
            for (name, _) in &saved {
                has_moved |= self.store.placement(name)?.host.as_ref() != Some(&claim.host);
            }
            if has_moved {
                loaded.end(claim.launch, cut_off(), Vec::new())?;
            } else {
                loaded.preparer.note_quota(taken.account.as_ref(), &mut result.outcome);
                loaded.end(claim.launch, result.outcome, saved)?;
            }
            if result.is_unattended {
                self.store.nudge(&claim.run)?;
            }
            Ok(())
        })
    }

    /// Carries out an action that works on the store. If this fails, the launch is offered again.
    pub(crate) fn attend(self: &Arc<Self>, run: &str, launch: u64) -> Arc<LaunchThread> {
        let (this, id) = (self.clone(), run.to_owned());
        self.threads.attach(run, launch, move |thread| {
            if this.attend_here(&id, launch).is_err() || thread.has_lost_activity() {
                std::thread::sleep(POLL);
                let _ = this.store.nudge(&id);
            }
        })
    }

    fn attend_here(&self, run: &str, id: u64) -> Result<()> {
        let begun = self.with_run(run, |loaded| {
            if loaded.is_reported(id)? {
                return Ok(None);
            }
            let Some(pending) = loaded.pending.get_mut(&id) else { return Ok(None) };
            pending.taken = Some(Taken::default());
            let preparer = &loaded.preparer;
            Ok(Some((preparer.request(&pending.launch), preparer.host(&pending.launch), pending.stop.clone())))
        })?;
        let Some((request, host, stop)) = begun else { return Ok(()) };
        let outcome = guarded(|| run_here(|| request, self.runtime.home().launch_dir(run, id), host, &stop));
        self.with_run(run, |loaded| loaded.end(id, outcome, Vec::new()))
    }
}

impl LoadedRun {
    /// The launch, if it is under way on the host that claims it.
    pub(super) fn claimed(&self, claim: &Claim) -> Option<&Pending> {
        let is_own = |taken: &Taken| taken.host.as_ref() == Some(&claim.host);
        self.pending.get(&claim.launch).filter(|pending| pending.taken.as_ref().is_some_and(is_own))
    }

    fn wanted(&self, claim: &Claim) -> Wanted {
        match self.pending.get(&claim.launch) {
            None => Wanted::Gone,
            Some(pending) if pending.taken.is_some() && self.claimed(claim).is_none() => Wanted::Gone,
            Some(pending) if pending.stop.is_requested() => Wanted::Stop,
            Some(_) => Wanted::GoOn,
        }
    }

    fn begin(&mut self, claim: &Claim, has: &[Needs]) -> Result<Begun> {
        let id = claim.launch;
        if self.is_reported(id)? {
            return Ok(Begun::Gone);
        }
        let Some(pending) = self.pending.get_mut(&id) else { return Ok(Begun::Gone) };
        match pending.bound_to.clone() {
            Some(host) if host == claim.host => pending.heard(),
            Some(host) if pending.is_overdue => return self.move_off(id, &host, "has been silent for too long"),
            _ => {}
        }
        let prepared = match self.wanted(claim) {
            Wanted::Gone => return Ok(Begun::Gone),
            Wanted::Stop => Err(Failure::cancelled()),
            Wanted::GoOn => self.prepare(&self.pending[&id].launch),
        };
        let (mut request, mut place) = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => {
                self.end(id, failure.into(), Vec::new())?;
                return Ok(Begun::Gone);
            }
        };
        let is_first = self.claimed(claim).is_none();
        let worktree = place.own_worktree().cloned();
        if place.is_on_server || place.host.as_ref().is_some_and(|host| *host != claim.host) {
            if !is_first {
                self.end(id, cut_off(), Vec::new())?;
            }
            return Ok(Begun::Gone);
        }
        if !has.contains(&place.needs) {
            if worktree.as_ref().is_some_and(|name| self.is_used_by_others(name, id)) {
                return Ok(Begun::NotYet);
            }
            return self.move_off(id, &claim.host, "lacks the step's crew or repository");
        }
        let worktree = worktree.or_else(|| place.name_copy(&claim.host));
        if is_first {
            let account = Account::of(&request);
            if let Some(instead) = self.hold_back(id, account.as_ref())? {
                return Ok(instead);
            }
            let Some(_locks) = place.try_locks(&self.preparer, &request)? else { return Ok(Begun::NotYet) };
            let spending = self.pending.values().filter(|pending| pending.launch.work.calls_model()).count();
            let Some(share) = self.preparer.reserve_share(&request, spending)? else {
                return Ok(Begun::NotYet);
            };
            // Another run may have spent the rest in the meantime.
            if (share.cost_usd.is_some() || share.tokens.is_some())
                && let Some(instead) = self.hold_back(id, account.as_ref())?
            {
                return Ok(instead);
            }
            if !self.take_worktrees(id, &mut place, &claim.host)? {
                return Ok(Begun::Gone);
            }
            if let Some(event) = self.preparer.announce(&request)? {
                self.journal.apply(event);
            }
            if let Some(pending) = self.pending.get_mut(&id) {
                let (host, callers_worktree) = (Some(claim.host.clone()), place.callers_worktree().cloned());
                pending.taken = Some(Taken { host, worktree, callers_worktree, account, share, _locks });
            }
        }
        request.share =
            self.claimed(claim).and_then(|it| it.taken.as_ref()).map(|taken| taken.share).unwrap_or_default();
        self.placed(id, &claim.host);
        self.commit()?;
        // A crew's keys stay where they are configured.
        if let Some(call) = &mut request.agent {
            call.crew.env.clear();
        }
        let Place { needs, worktree, caller, within, .. } = place;
        Ok(Begun::Order(Box::new(Order { request, repo: needs.repo, worktree, caller, within })))
    }

    /// Gives `host` the launch's worktrees, and tells whether it has them all. A child run may have been quicker.
    fn take_worktrees(&self, id: u64, place: &mut Place, host: &str) -> Result<bool> {
        // A child's worktree goes to the caller's that it is merged into.
        if let (Some(own), Some(_)) = (place.own_worktree(), place.callers_worktree())
            && let Some(other) = self.store.placement(own.as_str())?.host.filter(|other| other != host)
        {
            let refusal = self.refusal_to_move(own, &other, "does not have the worktree to merge into")?;
            self.store.free_worktree(own.as_str(), &other)?;
            if let Some(failure) = refusal {
                return self.end(id, failure.into(), Vec::new()).map(|()| false);
            }
        }
        let callers = place.caller.iter_mut().filter(|caller| caller.is_target).map(|caller| &mut caller.hosted);
        for hosted in callers.chain(&mut place.worktree) {
            let record = self.store.take_worktree(hosted.name.as_str(), host)?;
            if record.host.as_deref() != Some(host) {
                return Ok(false);
            }
            if hosted.generation.is_some() {
                hosted.generation = Some(record.generation);
            }
        }
        Ok(true)
    }

    /// Whether a launch other than `id` is under way in a worktree.
    fn is_used_by_others(&self, name: &WorktreeName, id: u64) -> bool {
        let others = self.pending.values().filter(|pending| pending.launch.id != id);
        others.filter_map(|pending| pending.taken.as_ref()).any(|taken| taken.worktree.as_ref() == Some(name))
    }

    /// Holds a launch back for the budget or for its account's quota, which it may have run into while it was queued.
    fn hold_back(&mut self, id: u64, account: Option<&Account>) -> Result<Option<Begun>> {
        let run_key = self.preparer.run.key;
        if account.is_some() && self.store.signals(run_key)?.iter().any(tells_of_spending) {
            return Ok(Some(Begun::NotYet));
        }
        self.journal.share_budget()?;
        self.commit()?;
        let now = self.preparer.runtime.now();
        let pause = match account {
            _ if self.journal.machine.overspent().is_some() => Some(Pause::until(now)),
            Some(account) => self.preparer.held_back(account)?,
            None => None,
        };
        let (Some(Pause { until, said, .. }), Some(pending)) = (pause, self.pending.get(&id)) else { return Ok(None) };
        let event = Event::Deferred { path: pending.launch.path.clone(), launch: id, until, said };
        self.store.report(run_key, id, &event, Vec::new(), now)?;
        Ok(Some(Begun::Gone))
    }

    /// Takes a launch and its worktree from `host`, for the next cycle to offer to others.
    fn move_off(&self, id: u64, host: &str, why: &str) -> Result<Begun> {
        let pending = &self.pending[&id];
        let place = self.place_of(&pending.launch);
        let mut refusal = None;
        for name in place.own_worktree().into_iter().chain(place.callers_worktree()) {
            refusal = refusal.or(self.refusal_to_move(name, host, why)?);
        }
        if let Some(failure) = refusal {
            self.end(id, failure.into(), Vec::new())?;
        } else if pending.taken.is_some() || pending.continues_conversation() {
            self.end(id, cut_off(), Vec::new())?;
        }
        for name in place.own_worktree().into_iter().chain(place.callers_worktree()) {
            self.store.free_worktree(name.as_str(), host)?;
        }
        Ok(Begun::Gone)
    }

    /// The failure of a launch that takes a worktree from `host`, if that has files which no checkpoint holds.
    fn refusal_to_move(&self, name: &WorktreeName, host: &str, why: &str) -> Result<Option<Failure>> {
        let record = self.store.placement(name.as_str())?;
        if !record.is_unsaved || record.host.as_deref() != Some(host) {
            return Ok(None);
        }
        let message = format!("worker {host} {why}, and the run's latest files are only there, in worktrees/{name}");
        let hint = "a resume goes on elsewhere without them; the earlier steps' logs say why they were not saved, \
                    unless the workspace has no git remote";
        Ok(Some(Failure::new(Code::Setup, message).with_hint(hint)))
    }

    /// Whether the store holds the launch's end.
    fn is_reported(&self, id: u64) -> Result<bool> {
        Ok(self.store.answer_to(self.preparer.run.key, id)?.is_some())
    }

    /// Leaves the launch's end in the store for the next cycle, with what became of its worktrees' files.
    fn end(&self, id: u64, outcome: Outcome, saved: Vec<(&str, Files)>) -> Result<()> {
        let Some(pending) = self.pending.get(&id) else { return Ok(()) };
        let event = Event::Finished { path: pending.launch.path.clone(), launch: id, outcome };
        Ok(self.store.report(self.preparer.run.key, id, &event, saved, self.preparer.runtime.now())?)
    }
}

/// Whether a signal holds usage that the machine has yet to count.
fn tells_of_spending(signal: &Signal) -> bool {
    matches!(&signal.entry.event, Event::Finished { outcome, .. } if !outcome.usage.is_zero())
}
