//! The forge: issues, pull requests, checks and reviews.
//!
//! The types in `model` say nothing of which forge it is. The rest of this folder is GitHub, reached through `gh api`, and
//! nothing outside it knows GitHub's routes or words. Whatever is read from here and may reach an agent has passed `trust`.

mod checks;
mod comments;
mod edits;
mod error;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod http;
mod issues;
mod locate;
mod merge;
mod model;
mod pulls;
mod text;
mod trust;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;

use rondo_machine::Failure;
use rondo_spec::config::PullRequests;

pub use self::error::{ForgeError, ForgeResult};
pub use self::http::Answers;
pub use self::locate::Project;
pub use self::model::*;
pub use self::pulls::NewPullRequest;
pub use self::text::{closing_line, quiet};
use crate::Repo;

/// The variables from which `gh` takes its token.
pub const TOKEN_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// One project on the forge, as a working tree reaches it.
pub struct Forge {
    repo: Repo,
    /// The project that gets pull requests.
    project: Project,
    /// The one that branches are pushed to, which may be a fork of it.
    source: Project,
    settings: PullRequests,
    /// What earlier requests were answered, and what those of this value have been.
    earlier: RefCell<Answers>,
    answers: RefCell<Answers>,
    requests: Cell<u32>,
    hourly_allowance: Cell<Option<u32>>,
    writers: RefCell<HashMap<String, bool>>,
    own_login: OnceCell<String>,
}

impl Forge {
    /// The project to which the pull requests of `repo` go.
    pub fn of(repo: &Repo, settings: &PullRequests) -> Result<Self, Failure> {
        let (project, source) = locate::projects(repo, settings.remote.as_deref())?;
        Ok(Self { source, ..Self::at(repo, project, settings) })
    }

    /// A project that [`Self::of`] has found before.
    pub fn at(repo: &Repo, project: Project, settings: &PullRequests) -> Self {
        Self {
            repo: repo.clone(),
            source: project.clone(),
            project,
            settings: settings.clone(),
            earlier: RefCell::default(),
            answers: RefCell::default(),
            requests: Cell::new(0),
            hourly_allowance: Cell::new(None),
            writers: RefCell::default(),
            own_login: OnceCell::new(),
        }
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Where a pull request would go, as a sentence for a person.
    pub fn destination(&self) -> Result<String, Failure> {
        let Self { project, source, .. } = self;
        if project != source {
            return Ok(format!("The pull request will go from {source} to {project}."));
        }
        let mut sentence = format!("The pull request will be opened in {project}.");
        if self.settings.remote.is_none()
            && let Some(upstream) = locate::of_remote(&self.repo, "upstream")?.filter(|other| other != project)
        {
            sentence += &format!(" For one to {upstream}, set `remote = \"upstream\"` under [workflow.pull_requests].");
        }
        Ok(sentence)
    }

    /// Does `work` with conditional requests: what has not changed since `answers` costs none of the allowance. Afterwards
    /// `answers` holds what `work` has read.
    pub fn remembering<T>(&self, answers: &mut Answers, work: impl FnOnce(&Self) -> T) -> T {
        self.earlier.replace(std::mem::take(answers));
        self.answers.take();
        let result = work(self);
        *answers = self.answers.take();
        result
    }

    /// How many requests it has sent since the last call of this.
    pub fn take_request_count(&self) -> u32 {
        self.requests.take()
    }

    /// How many requests the forge takes in an hour, if it has said.
    pub fn hourly_allowance(&self) -> Option<u32> {
        self.hourly_allowance.get()
    }

    /// All that a decision on a pull request rests on, but for its comments.
    pub fn glance(&self, number: u64) -> ForgeResult<Glance> {
        let pull = self.pull_request(number)?;
        if pull.state != PullState::Open {
            return Ok(Glance { pull, checks: Vec::new(), base_checks: Vec::new(), reviews: Vec::new() });
        }
        let checks = self.checks(&pull.head_sha, &pull.head, &pull.source)?;
        let base_checks = if checks.iter().any(|check| check.state == CheckState::Failed) {
            self.base_checks(&self.branch_tip(&pull.base)?, &pull.base)?
        } else {
            Vec::new()
        };
        Ok(Glance { reviews: self.reviews(number)?, pull, checks, base_checks })
    }
}
