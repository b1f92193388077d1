//! What an action tells the store about a pull request, so that the tick can watch it and people can see it.

use rondo_git::Repo;
use rondo_git::forge::{Check, Forge, Project, PullRequest, Seen};
use rondo_machine::Failure;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Context;
use crate::actions::git::tasks;

/// The call that brings a [`PullRequestNews`] to the host. It is no tool of an agent's.
pub const TELL_OF_PULL_REQUEST: &str = "rondo.tell_of_pull_request";

/// A pull request as a step has just seen it.
#[derive(Debug, Serialize, Deserialize)]
pub struct PullRequestNews {
    pub project: Project,
    pub pull: PullRequest,
    /// The ids of the tasks that it is for.
    pub tasks: Vec<String>,
    /// Unset if the step has not looked at them.
    pub checks: Option<Vec<Check>>,
    /// The key of the event that wakes the step.
    pub key: String,
    /// Set if the step now waits for that event.
    pub waiting: Option<Waiting>,
    /// Set by a step that sees the pull request through to its end.
    pub follower: Option<Follower>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waiting {
    /// The launch that ended in this wait.
    pub launch: u64,
    /// It reads on from "waiting for".
    pub about: String,
    /// What the step has decided on. It is woken when that has changed.
    pub seen: Seen,
    /// Whether it waits for a machine, and not for a person.
    pub is_soon: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Follower {
    /// How often the pull request has gone back to the run.
    pub rounds: u32,
    /// The accounts whose comments were kept from the agent.
    pub ignored: Vec<String>,
    /// Whether the run has nothing more to do for it.
    pub is_done: bool,
}

impl PullRequestNews {
    pub(super) fn of(context: &Context, repo: &Repo, forge: &Forge, pull: &PullRequest) -> Result<Self, Failure> {
        Ok(Self {
            project: forge.project().clone(),
            pull: pull.clone(),
            tasks: tasks::of(context, repo)?.into_iter().map(|task| task.id).collect(),
            checks: None,
            key: key_of(context),
            waiting: None,
            follower: None,
        })
    }

    pub(super) fn tell(&self, context: &Context) -> Result<(), Failure> {
        context.host.call_tool(TELL_OF_PULL_REQUEST, json!(self)).map(drop)
    }
}

/// Tells of a pull request that the step has opened or pushed to.
pub fn tell_of(context: &Context, repo: &Repo, forge: &Forge, pull: &PullRequest) -> Result<(), Failure> {
    PullRequestNews::of(context, repo, forge, pull)?.tell(context)
}

/// What tells this step from all others, as the key of an event or of a comment.
pub(super) fn key_of(context: &Context) -> String {
    format!("step-{:.16}", crate::landing::files::digest(context.request.step_key()))
}
