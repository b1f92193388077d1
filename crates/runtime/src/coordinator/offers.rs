//! A launch from the moment that somebody takes it to its report.

use std::sync::Arc;

use rondo_machine::{Code, Event, Failure, Outcome};
use rondo_store::Files;

use super::Coordinator;
use super::turn::{Live, Taken, cut_off, prepare};
use crate::dispatch::{Setting, account, guarded, run_here};
use crate::jobs::Job;
use crate::wire::{Begun, Claim, Needs, Order, Report, Wanted};
use crate::{Result, now};

impl Coordinator {
    /// `has` is all that the worker can serve.
    pub fn begin(&self, claim: &Claim, has: &[Needs]) -> Result<Begun> {
        self.with_run(&claim.run, |live| live.begin(claim, has))
    }

    pub fn wanted(&self, claim: &Claim) -> Result<Wanted> {
        self.with_run(&claim.run, |live| {
            let wanted = live.wanted(claim);
            if live.own(claim).is_some_and(|pending| pending.silent_since.is_some()) {
                live.placed(claim.launch, &claim.host);
                live.commit()?;
            }
            Ok(wanted)
        })
    }

    /// A report from a host that was given up is discarded.
    pub fn report(&self, claim: &Claim, report: Report) -> Result<()> {
        self.with_run(&claim.run, |live| {
            let Some(Taken { site, account, .. }) = live.own(claim).and_then(|it| it.taken.as_ref()) else {
                return Ok(());
            };
            let record = site.as_ref().map(|site| self.runtime.store.site(site)).transpose()?;
            if record.is_some_and(|record| record.host.as_ref() != Some(&claim.host)) {
                live.end(claim.launch, cut_off(), None)?;
            } else {
                live.setting.note_quota(account.as_deref(), &report.outcome);
                live.end(claim.launch, report.outcome, site.as_deref().map(|site| (site, report.files)))?;
            }
            if report.is_unattended {
                self.runtime.store.nudge(&claim.run)?;
            }
            Ok(())
        })
    }

    /// Carries out an action that works on the store. If this fails, the launch is offered again.
    pub fn attend(self: &Arc<Self>, run: &str, launch: u64) -> Arc<Job> {
        let (this, id) = (self.clone(), run.to_owned());
        self.jobs.attach(run, launch, move |job| {
            if this.attend_here(&id, launch).is_err() || job.is_doubted() {
                std::thread::sleep(crate::lock::POLL);
                let _ = this.runtime.store.nudge(&id);
            }
        })
    }

    fn attend_here(&self, run: &str, id: u64) -> Result<()> {
        let begun = self.with_run(run, |live| {
            let is_open = !live.is_reported(id)?;
            Ok(live.pending.get_mut(&id).filter(|_| is_open).map(|pending| {
                pending.taken = Some(Taken { host: None, site: None, account: None, _turns: Vec::new() });
                (live.setting.request(&pending.launch), live.setting.host(&pending.launch), pending.stop.clone())
            }))
        })?;
        let Some((request, host, stop)) = begun else { return Ok(()) };
        let outcome = guarded(|| run_here(|| request, self.runtime.home.launch_dir(run, id), Arc::new(host), &stop));
        self.with_run(run, |live| live.end(id, outcome, None))
    }
}

impl Live {
    /// The launch, if it is under way on the host that claims it.
    pub(super) fn own(&self, claim: &Claim) -> Option<&super::turn::Pending> {
        let is_own = |taken: &Taken| taken.host.as_ref() == Some(&claim.host);
        self.pending.get(&claim.launch).filter(|pending| pending.taken.as_ref().is_some_and(is_own))
    }

    fn wanted(&self, claim: &Claim) -> Wanted {
        match self.pending.get(&claim.launch) {
            None => Wanted::Gone,
            Some(pending) if pending.taken.is_some() && self.own(claim).is_none() => Wanted::Gone,
            Some(pending) if pending.stop.is_requested() => Wanted::Stop,
            Some(_) => Wanted::GoOn,
        }
    }

    fn begin(&mut self, claim: &Claim, has: &[Needs]) -> Result<Begun> {
        let (id, store) = (claim.launch, self.setting.runtime.store.clone());
        let is_reported = self.is_reported(id)?;
        let Some(pending) = self.pending.get_mut(&id).filter(|_| !is_reported) else { return Ok(Begun::Gone) };
        match pending.bound_to.clone() {
            Some(host) if host == claim.host => pending.heard(),
            Some(host) if pending.is_overdue => return self.move_off(id, &host, "has been silent for too long"),
            _ => {}
        }
        let wanted = self.wanted(claim);
        if wanted == Wanted::Gone {
            return Ok(Begun::Gone);
        }
        let launch = &self.pending[&id].launch;
        let prepared = match wanted {
            Wanted::Stop => Err(Failure::cancelled()),
            _ => prepare(&self.setting, &self.turner, launch),
        };
        let (mut request, mut place) = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return self.end(id, failure.into(), None).map(|()| Begun::Gone),
        };
        let (is_first, site) = (self.own(claim).is_none(), place.own_site().map(String::from));
        if place.host.as_ref().is_some_and(|host| *host != claim.host) || place.is_on_server {
            return if is_first { Ok(Begun::Gone) } else { self.end(id, cut_off(), None).map(|()| Begun::Gone) };
        }
        if !has.contains(&place.needs) {
            let mut others =
                self.pending.iter().filter(|(other, _)| **other != id).filter_map(|(_, it)| it.taken.as_ref());
            if site.is_some() && others.any(|taken| taken.site == site) {
                return Ok(Begun::NotYet);
            }
            return self.move_off(id, &claim.host, "lacks the step's crew or repository");
        }
        if is_first {
            let account = account(&request);
            if let Some(instead) = self.hold_back(id, account.as_deref())? {
                return Ok(instead);
            }
            let Some(_turns) = place.try_turns(&self.setting, &request)? else { return Ok(Begun::NotYet) };
            if let (Some(name), Some(site)) = (&site, &mut place.site) {
                let record = store.take_site(name, &claim.host)?;
                // A child run may have been quicker.
                if record.host.as_ref() != Some(&claim.host) {
                    return Ok(Begun::Gone);
                }
                site.generation = Some(record.tenure);
            }
            self.setting.announce(&request)?.into_iter().for_each(|event| self.turner.apply(event));
            let taken = Taken { host: Some(claim.host.clone()), site, account, _turns };
            self.pending.entry(id).and_modify(|pending| pending.taken = Some(taken));
        }
        self.placed(id, &claim.host);
        self.commit()?;
        // A crew's keys stay where they are configured.
        request.agent.iter_mut().for_each(|call| call.crew.env.clear());
        Ok(Begun::Order(Box::new(Order { request, repo: place.needs.repo, site: place.site, within: place.within })))
    }

    /// Holds a launch back for the budget or for its account's quota, which it may have run into while it was queued.
    fn hold_back(&mut self, id: u64, account: Option<&str>) -> Result<Option<Begun>> {
        let Setting { runtime, run, .. } = &self.setting;
        let (store, run) = (runtime.store.clone(), run.key);
        let is_spending = |signal: &rondo_store::Signal| matches!(&signal.entry.event, Event::Finished { outcome, .. } if !outcome.usage.is_zero());
        if account.is_some() && store.signals(run)?.iter().any(is_spending) {
            return Ok(Some(Begun::NotYet));
        }
        self.turner.share_budget()?;
        self.commit()?;
        let until = match account {
            _ if self.turner.machine.overspent().is_some() => Some(now()),
            Some(account) => store.paused_until(account, now())?,
            None => None,
        };
        let Some((until, pending)) = until.zip(self.pending.get(&id)) else { return Ok(None) };
        let event = Event::Deferred { path: pending.launch.path.clone(), launch: id, until };
        store.report(run, id, &event, None, now())?;
        Ok(Some(Begun::Gone))
    }

    /// Takes a launch and its site from `host`, for the next turn to offer to others.
    fn move_off(&mut self, id: u64, host: &str, why: &str) -> Result<Begun> {
        let (store, pending) = (&self.setting.runtime.store, &self.pending[&id]);
        let place = prepare(&self.setting, &self.turner, &pending.launch).map(|(_, place)| place).unwrap_or_default();
        let site = place.own_site().filter(|_| place.host.as_deref() == Some(host));
        if let Some(site) = site
            && store.site(site)?.is_unsaved
        {
            let message =
                format!("worker {host} {why}, and the run's latest files are only there, in worktrees/{site}");
            let hint = "a resume goes on elsewhere without them; the earlier steps' logs say why they were not saved, \
                        unless the workspace has no git remote";
            self.end(id, Failure::new(Code::Setup, message).with_hint(hint).into(), None)?;
        } else if pending.taken.is_some()
            || pending.launch.continuation.as_ref().is_some_and(|it| it.conversation.is_some())
        {
            self.end(id, cut_off(), None)?;
        }
        site.map(|site| store.free_site(site, host)).transpose()?;
        Ok(Begun::Gone)
    }

    fn is_reported(&self, id: u64) -> Result<bool> {
        Ok(self.setting.runtime.store.answer_to(self.setting.run.key, id)?.is_some())
    }

    /// Leaves the launch's end for the next turn.
    fn end(&self, id: u64, outcome: Outcome, saved: Option<(&str, Files)>) -> Result<()> {
        let Some(pending) = self.pending.get(&id) else { return Ok(()) };
        let event = Event::Finished { path: pending.launch.path.clone(), launch: id, outcome };
        Ok(self.setting.runtime.store.report(self.setting.run.key, id, &event, saved, now())?)
    }
}
