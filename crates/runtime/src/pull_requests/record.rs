//! What is kept of a pull request.

use rondo_exec::actions::{Follower, PullRequestNews, Waiting};
use rondo_git::forge::{Check, Project, PullRequest, PullState};
use rondo_machine::Millis;
use rondo_spec::task::{Actor, Status};
use rondo_store::PullRequestRow;
use serde::{Deserialize, Serialize};

use crate::{Result, Run, Runtime};

/// The key of the note that says that [`adopt_released`] has been done.
const ADOPTED: &str = "adopted";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub workspace: String,
    pub project: Project,
    pub pull: PullRequest,
    pub checks: Vec<Check>,
    pub tasks: Vec<String>,
    /// The runs that have worked on it. The last is the latest.
    pub runs: Vec<String>,
    pub waiters: Vec<Waiter>,
    /// Set if the latest run sees it through.
    pub follower: Option<Follower>,
    /// The state for which its tasks were last moved.
    pub settled: PullState,
    /// The key of the last comment that said that its run had stopped.
    pub told_of_stop: Option<String>,
    pub looked_at: Millis,
    /// Whether a list has shown that it has changed since.
    pub has_changed: bool,
    /// Why the last look failed.
    pub problem: Option<String>,
    /// Whether it has been closed for so long that nobody is expected to reopen it.
    pub is_given_up: bool,
}

/// A step that waits for news of the pull request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Waiter {
    pub run: String,
    /// The key of the event that wakes it.
    pub key: String,
    pub waiting: Waiting,
}

impl PullRequestRow for Tracked {
    fn is_watched(&self) -> bool {
        let is_over = self.pull.state == PullState::Merged || self.is_given_up;
        !is_over || self.settled != self.pull.state || !self.waiters.is_empty()
    }

    fn owners(&self) -> Vec<&str> {
        self.runs.iter().chain(&self.tasks).map(String::as_str).collect()
    }
}

impl Tracked {
    fn new(workspace: &str, project: Project, pull: PullRequest) -> Self {
        Self {
            workspace: workspace.into(),
            project,
            pull,
            checks: Vec::new(),
            tasks: Vec::new(),
            runs: Vec::new(),
            waiters: Vec::new(),
            follower: None,
            settled: PullState::Open,
            told_of_stop: None,
            looked_at: 0,
            has_changed: false,
            problem: None,
            is_given_up: false,
        }
    }

    /// The id of the run that last worked on it.
    pub fn run(&self) -> &str {
        self.runs.last().map_or("", String::as_str)
    }

    /// What the forge's answers about it are kept under.
    pub fn subject(&self) -> String {
        format!("{} {}", self.workspace, self.pull.url)
    }

    /// Takes in a look, unless one that was made later has got here first.
    pub fn see(&mut self, pull: PullRequest, checks: Option<Vec<Check>>, now: Millis) {
        (self.looked_at, self.has_changed, self.problem) = (now, false, None);
        if self.pull.state == PullState::Merged || self.pull.updated_at > pull.updated_at {
            return;
        }
        match checks {
            Some(checks) if pull.state == PullState::Open => self.checks = checks,
            _ if pull.head_sha != self.pull.head_sha => self.checks.clear(),
            _ => {}
        }
        self.is_given_up &= pull.state == PullState::Closed;
        self.pull = pull;
    }

    /// Makes `run` the latest to work on it. The tasks are then moved anew for a merge or a closing, which may have been
    /// seen while they were that run's.
    fn join(&mut self, run: &str) {
        if self.run() != run {
            self.runs.retain(|other| other != run);
            self.runs.push(run.into());
            (self.follower, self.settled) = (None, PullState::Open);
        }
    }

    /// Changes its row as that is now, and gives the result.
    pub fn change(&self, runtime: &Runtime, change: impl FnOnce(&mut Self)) -> Result<Self> {
        Ok(runtime.store.change_pull_request(&self.workspace, &self.pull.url, |stored| {
            let mut row = stored.unwrap_or_else(|| self.clone());
            change(&mut row);
            row
        })?)
    }
}

/// Notes that `run` takes up the task's latest pull request, before any of its steps has looked at that.
pub(crate) fn take_up(runtime: &Runtime, run: &Run, task: &str) -> Result<()> {
    match runtime.store.pull_requests_of::<Tracked>(&run.workspace, task)?.pop() {
        Some(row) => row.change(runtime, |row| row.join(&run.id)).map(drop),
        None => Ok(()),
    }
}

/// Takes in what a step of the run `run` has seen.
pub(crate) fn take_news(runtime: &Runtime, workspace: &str, run: &str, news: PullRequestNews) -> Result<()> {
    let PullRequestNews { project, pull, tasks, checks, key, waiting, follower } = news;
    let row = Tracked::new(workspace, project, pull.clone()).change(runtime, |row| {
        row.see(pull, checks, runtime.now());
        row.join(run);
        for task in tasks {
            if !row.tasks.contains(&task) {
                row.tasks.push(task);
            }
        }
        row.waiters.retain(|waiter| waiter.key != key);
        row.waiters.extend(waiting.map(|waiting| Waiter { run: run.into(), key, waiting }));
        row.follower = follower.or(row.follower.take());
    })?;
    if row.follower.is_some() {
        super::tasks::hand_over(runtime, &row)?;
        super::tasks::settle(runtime, &row)?;
    }
    Ok(())
}

/// Whether the step that the event `key` wakes is waiting for what a person must do on a pull request.
pub(crate) fn awaits_person(runtime: &Runtime, run: &Run, key: &str) -> Result<bool> {
    let rows: Vec<Tracked> = runtime.store.pull_requests_of(&run.workspace, &run.id)?;
    Ok(rows.iter().flat_map(|row| &row.waiters).any(|waiter| waiter.key == key && !waiter.waiting.is_soon))
}

/// Begins to watch the pull requests that the first release opened, which only left a comment on their tasks.
pub(crate) fn adopt_released(runtime: &Runtime) -> Result<()> {
    if runtime.store.forge_note(ADOPTED)? {
        return Ok(());
    }
    for workspace in runtime.store.workspaces()? {
        for task in runtime.store.tasks(&workspace.id, &[Status::Review])? {
            let told = task.comments.iter().rev().find_map(|comment| {
                let Actor::Engine(run) = &comment.by else { return None };
                let url = comment.text.strip_prefix("Pull request: ")?.split(' ').next()?.trim_end_matches('.');
                Some((run, url, Project::of_page(url)?)).filter(|_| task.job_run_id.as_ref() == Some(run))
            });
            let Some((run, url, (project, number))) = told else { continue };
            let pull = PullRequest { number, url: url.into(), ..PullRequest::default() };
            Tracked::new(&workspace.id, project, pull).change(runtime, |row| {
                if row.runs.is_empty() {
                    row.runs.push(run.clone());
                }
                if !row.tasks.contains(&task.id) {
                    row.tasks.push(task.id.clone());
                }
            })?;
        }
    }
    Ok(runtime.store.set_forge_note(ADOPTED, &true)?)
}
