//! The actions that read from the forge and wait for it, and what they share with `pr_open`, `land` and `git_merge`.

pub(super) mod comment;
pub(super) mod issue;
pub(super) mod merge;
mod news;
pub(super) mod receipt;
mod triage;
pub(super) mod update;
mod verdict;
pub(super) mod wait;
mod watch;

use rondo_git::Repo;
use rondo_git::forge::{Forge, ForgeResult, PullRequest, PullState};
use rondo_machine::{Code, Failure};
use rondo_spec::config::PullRequests;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(super) use self::news::tell_of;
pub use self::news::{Follower, PullRequestNews, TELL_OF_PULL_REQUEST, Waiting};
pub use self::watch::past_rate_limits;
use super::Base;
use crate::Context;

/// The forge that gets the pull requests of `repo`.
pub(super) fn forge_of(context: &Context, repo: &Repo) -> Result<Forge, Failure> {
    base_remote(context, repo)?;
    Forge::of(repo, &context.request.workflow.pull_requests)
}

/// The remote that has the base of a pull request. It is not the one that gets the branch, if that is a fork.
pub fn base_remote(context: &Context, repo: &Repo) -> Result<String, Failure> {
    let Some(name) = &context.request.workflow.pull_requests.remote else { return repo.require_remote() };
    if !repo.remotes()?.contains(name) {
        if context.request.hosted.is_none() {
            return Err(Failure::new(Code::Setup, format!("the repository has no remote `{name}`"))
                .with_hint("add it with `git remote add`, or change `remote` under [workflow.pull_requests]"));
        }
        Forge::of(repo, &PullRequests::default())?.add_parent_remote(name)?;
    }
    Ok(name.clone())
}

/// The input that names a pull request.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(deserialize_with = "number")]
    pr_number: Option<u64>,
}

/// The number of the pull request that the input names, else of the one from the step's branch.
fn number_of(context: &Context, repo: &Repo, forge: &Forge) -> ForgeResult<u64> {
    if let Some(number) = crate::actions::input::<Named>(context)?.pr_number {
        return Ok(number);
    }
    let (branch, base) = (repo.branch()?.unwrap_or_else(|| "HEAD".into()), Base::name(context, repo)?);
    let found = forge.pull_request_from(&branch, &base)?.ok_or_else(|| {
        Failure::new(Code::Failed, format!("no pull request from `{branch}` into `{base}` is open"))
            .with_hint("put a `pr_open` step before this one")
    })?;
    Ok(found.number)
}

/// A number, also as the text that `pr_open` gives. A blank is the same as leaving the key out.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let given = Value::deserialize(deserializer)?;
    if given.is_null() || given == "" {
        return Ok(None);
    }
    let number = given.as_u64().or_else(|| given.as_str()?.trim().parse().ok());
    number.map(Some).ok_or_else(|| serde::de::Error::custom(format!("{given} is not the number of a pull request")))
}

/// Refuses a pull request whose branch is not at the repository's own remote. Anyone may have written its code.
fn require_own(forge: &Forge, pull: &PullRequest) -> ForgeResult<()> {
    if pull.state != PullState::Open || forge.is_from_source(pull)? {
        return Ok(());
    }
    let message =
        format!("the branch of pull request {} is not in the repository that this one pushes to", pull.number);
    Err(Failure::new(Code::Policy, message).with_hint("Rondo works only on pull requests from its own remote").into())
}
