//! One pass over the pull requests that are watched.
//!
//! One list for each project shows which have had a push, a comment, a review or a merge. It does not show checks, or a
//! conflict with a base that has moved, so each is also looked at in turn: often while it waits for a machine, and
//! seldom otherwise.

use std::collections::BTreeMap;

use rondo_git::forge::{Glance, Project, PullRequest, PullState};
use rondo_machine::{Failure, Millis, Payload};
use serde_json::Value;

use super::pace::{Poller, Urgency};
use super::record::{Tracked, Waiter, adopt_released};
use super::{stopped, tasks};
use crate::{Result, Runtime, Workspace, engine};

/// Every how many intervals a pull request is looked at while a step waits for a person, and while none waits.
const WAITING_FOR_A_PERSON: i64 = 10;
const UNATTENDED: i64 = 120;
/// How many are looked at in one pass, so that a tick stays short.
const MOST_LOOKS: usize = 12;
/// For how long a closed pull request is watched, in case it is reopened.
const CLOSED_MS: i64 = 14 * 86_400_000;

/// Something that a pass has done or run into.
pub(crate) struct Finding {
    pub workspace: String,
    pub run: Option<String>,
    pub detail: String,
    pub is_problem: bool,
}

struct Pass<'a> {
    runtime: &'a Runtime,
    now: Millis,
    pollers: BTreeMap<(String, Project), Poller<'a>>,
    findings: Vec<Finding>,
}

/// Looks at the pull requests that are due, wakes the steps that wait for those which have changed, and moves their tasks.
/// `wanted` is given the id of each one's run.
pub(crate) fn poll(runtime: &Runtime, now: Millis, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Finding>> {
    if !watched(runtime)?.iter().any(|row| wanted(row.run())) {
        return Ok(Vec::new());
    }
    let _lock = runtime.home.lock(Poller::LOCK)?;
    let mut pass = Pass { runtime, now, pollers: BTreeMap::new(), findings: Vec::new() };
    let mut projects = BTreeMap::<_, Vec<_>>::new();
    for row in watched(runtime)? {
        projects.entry((row.workspace.clone(), row.project.clone())).or_default().push(row);
    }
    let count = projects.len() as i64;
    for (key, rows) in projects.into_iter().filter(|(_, rows)| rows.iter().any(|row| wanted(row.run()))) {
        if let Err(error) = pass.list(&key, &rows, count) {
            pass.findings.push(Finding { workspace: key.0, run: None, detail: error.message, is_problem: true });
        }
    }
    let mut rows = Vec::new();
    for row in watched(runtime)?.into_iter().filter(|row| wanted(row.run())) {
        let row = without_idle_waiters(runtime, row)?;
        rows.push((pass.urgency(&row), row));
    }
    rows.sort_by_key(|(urgency, row)| (urgency.is_none(), *urgency, row.looked_at));
    for (index, (urgency, row)) in rows.into_iter().enumerate() {
        if let Err(error) = pass.attend(&row, urgency.filter(|_| index < MOST_LOOKS)) {
            pass.report(&row, format!("{}: {}", row.pull.url, error.message), true);
        }
    }
    Ok(pass.findings)
}

/// The task's latest pull request as it is now, if that is open. One that is known as closed is asked about only if it
/// `may_be_reopened`.
pub(crate) fn open_of_task(
    runtime: &Runtime,
    workspace: &Workspace,
    task: &str,
    may_be_reopened: bool,
) -> Result<Option<PullRequest>> {
    adopt_released(runtime)?;
    let Some(row) = runtime.store.pull_requests_of::<Tracked>(&workspace.id, task)?.pop() else { return Ok(None) };
    if row.pull.state == PullState::Merged || (row.pull.state == PullState::Closed && !may_be_reopened) {
        return Ok(None);
    }
    let poller = Poller::new(runtime, workspace, Some(&row.project), runtime.now())?;
    let pull = poller.forge.pull_request(row.pull.number).map_err(Failure::from)?;
    // A step that waits for it has yet to be woken.
    let row = row.change(runtime, |row| {
        row.see(pull, None, runtime.now());
        row.has_changed = !row.waiters.is_empty();
    })?;
    tasks::settle(runtime, &row)?;
    Ok(Some(row.pull).filter(|pull| pull.state == PullState::Open))
}

fn watched(runtime: &Runtime) -> Result<Vec<Tracked>> {
    Ok(runtime.store.watched_pull_requests()?)
}

/// `row` without the steps that have been woken already, or whose runs have ended.
fn without_idle_waiters(runtime: &Runtime, row: Tracked) -> Result<Tracked> {
    let mut idle = Vec::new();
    for waiter in &row.waiters {
        let run = runtime.stored_run(&waiter.run)?;
        if run.status.has_ended() || runtime.store.has_event(run.key, &waiter.key, &waiter.event_id())? {
            idle.push((waiter.key.clone(), waiter.event_id()));
        }
    }
    if idle.is_empty() {
        return Ok(row);
    }
    row.change(runtime, |row| row.waiters.retain(|waiter| !idle.contains(&(waiter.key.clone(), waiter.event_id()))))
}

impl Waiter {
    /// Each wait is ended by one event, however many passes find its news.
    fn event_id(&self) -> String {
        self.waiting.launch.to_string()
    }
}

impl Pass<'_> {
    /// Readies the poller for a project, and marks those of `rows` that its list shows to have changed. The `count`
    /// projects take turns.
    fn list(&mut self, key: &(String, Project), rows: &[Tracked], count: i64) -> Result<()> {
        let (runtime, (workspace, project)) = (self.runtime, key);
        // A workspace that has been deleted has nothing left to move on.
        let Some(workspace) = runtime.store.workspace(workspace)?.filter(|it| it.root.exists()) else { return Ok(()) };
        let poller = Poller::new(runtime, &workspace, Some(project), self.now)?;
        let poller = self.pollers.entry(key.clone()).or_insert(poller);
        let subject = format!("list {} {}/{project}", workspace.id, project.host);
        let listed_at: Millis = runtime.store.forge_note(&subject)?;
        let needs_list = rows.iter().any(|row| row.pull.state != PullState::Merged && !row.is_expecting());
        if !needs_list || (0..poller.interval_ms * count).contains(&(self.now - listed_at)) {
            return Ok(());
        }
        runtime.store.set_forge_note(&subject, &self.now)?;
        for listed in poller.ask(&subject, Urgency::News, |forge| forge.lately_changed())?.into_iter().flatten() {
            let is_newer = |row: &&Tracked| row.pull.number == listed.number && row.pull.updated_at < listed.updated_at;
            if let Some(row) = rows.iter().filter(|row| !row.has_changed).find(is_newer) {
                row.change(runtime, |row| row.has_changed = true)?;
            }
        }
        Ok(())
    }

    fn poller(&self, row: &Tracked) -> Option<&Poller<'_>> {
        self.pollers.get(&(row.workspace.clone(), row.project.clone()))
    }

    /// How urgent a look at it is. `None` if none is due.
    fn urgency(&self, row: &Tracked) -> Option<Urgency> {
        let (urgency, intervals) = match row.pull.state {
            _ if row.has_changed && row.problem.is_none() => return Some(Urgency::News),
            _ if row.has_changed || row.is_expecting() => (Urgency::Expected, 1),
            _ if !row.waiters.is_empty() => (Urgency::Routine, WAITING_FOR_A_PERSON),
            PullState::Open => (Urgency::Routine, UNATTENDED),
            PullState::Closed | PullState::Merged => return None,
        };
        let is_fresh = (0..self.poller(row)?.interval_ms * intervals).contains(&(self.now - row.looked_at));
        if is_fresh { None } else { Some(urgency) }
    }

    /// Does all that is due for one pull request, with a look at it if that has an `urgency`.
    fn attend(&mut self, row: &Tracked, urgency: Option<Urgency>) -> Result<()> {
        let (runtime, now) = (self.runtime, self.now);
        let mut row = row.clone();
        if let (Some(poller), Some(urgency)) = (self.poller(&row), urgency) {
            match poller.ask(&row.subject(), urgency, |forge| forge.glance(row.pull.number)) {
                Ok(Some(glance)) => row = self.take_in(&row, glance)?,
                Ok(None) => {}
                Err(error) => {
                    row.change(runtime, |row| (row.looked_at, row.problem) = (now, Some(error.message.clone())))?;
                    return Err(error);
                }
            }
        }
        for waiter in &row.waiters {
            if tasks::is_any_taken(runtime, &row, &waiter.run)? {
                self.wake(&row, waiter, format!("a task of {} was taken from its run", row.pull.url))?;
            }
        }
        if tasks::settle(runtime, &row)? {
            let how = match row.pull.state {
                PullState::Merged => "merged",
                PullState::Closed => "closed",
                PullState::Open => "reopened",
            };
            self.report(&row, format!("{} was {how}", row.pull.url), false);
        }
        if row.pull.state == PullState::Closed
            && !row.is_given_up
            && now - row.pull.updated_at.as_millisecond() > CLOSED_MS
        {
            row = row.change(runtime, |row| row.is_given_up = true)?;
        }
        // After a failure it is tried again only along with a look that has worked.
        if let Some(poller) = self.poller(&row).filter(|_| row.problem.is_none())
            && let Err(error) = stopped::tell(runtime, poller, &row)
        {
            row.change(runtime, |row| (row.has_changed, row.problem) = (true, Some(error.message.clone())))?;
            return Err(error);
        }
        Ok(())
    }

    /// Stores a look, and wakes the steps for which it is news.
    fn take_in(&mut self, row: &Tracked, glance: Glance) -> Result<Tracked> {
        let (runtime, seen) = (self.runtime, glance.seen());
        for waiter in row.waiters.iter().filter(|waiter| seen.is_news_after(&waiter.waiting.seen)) {
            self.wake(row, waiter, format!("{} has changed", row.pull.url))?;
        }
        row.change(runtime, |row| row.see(glance.pull, Some(glance.checks), self.now))
    }

    fn wake(&mut self, row: &Tracked, waiter: &Waiter, why: String) -> Result<()> {
        let runtime = self.runtime;
        let (run, nothing) = (runtime.stored_run(&waiter.run)?, Payload::inline(&Value::Null));
        if runtime.store.post_once(run.key, &waiter.key, &waiter.event_id(), nothing, runtime.now())? {
            self.report(row, why, false);
        }
        engine::wake(runtime, &run)?;
        Ok(())
    }

    fn report(&mut self, row: &Tracked, detail: String, is_problem: bool) {
        self.findings.push(Finding {
            workspace: row.workspace.clone(),
            run: Some(row.run().into()),
            detail,
            is_problem,
        });
    }
}

impl Tracked {
    /// Whether a step waits for a machine to change it.
    fn is_expecting(&self) -> bool {
        self.waiters.iter().any(|waiter| waiter.waiting.is_soon)
    }
}
