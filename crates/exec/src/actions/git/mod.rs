//! The git and pull-request actions, and the inputs that they share. Each looks at what has happened before acting.

mod adopt;
mod commit;
pub(super) mod delivery;
mod forge;
mod handoff;
mod land;
mod merge;
mod pull_request;
mod push;
mod rebase;
mod tasks;
#[cfg(test)]
mod tests;
pub(super) mod wanted;
mod worktree;

use rondo_git::Repo;
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::vocabulary::ActionInfo;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::forge::{Follower, PullRequestNews, TELL_OF_PULL_REQUEST, Waiting};
pub(super) use self::forge::{base_remote, past_rate_limits};
pub(crate) use self::land::refuse_failing_repair;
pub use self::wanted::is_taken_from;
pub use self::worktree::worktree_name;
use super::{ActionDef, Files, Place};
use crate::Context;

// It only reads the checkout, so many may run at once.
pub const WORKTREE_SETUP: ActionDef =
    ActionDef { takes_folder_alone: false, ..action("worktree_setup", false, Files::Untouched, worktree::setup) };
pub const WORKTREE_REMOVE: ActionDef = action("worktree_remove", true, Files::Untouched, worktree::remove);
pub const COMMIT: ActionDef = action("git_commit", false, Files::Delivers, commit::run);
pub const MERGE: ActionDef = action("git_merge", true, Files::Delivers, merge::run);
pub const LAND: ActionDef = action(rondo_spec::frozen::LAND, true, Files::Delivers, land::run);
pub const ADOPT: ActionDef = action(rondo_spec::frozen::ADOPT, true, Files::Merges, adopt::adopt);
pub const CHANGE_DIFFS: ActionDef =
    ActionDef { takes_folder_alone: false, ..action("change_diffs", false, Files::Untouched, adopt::diffs) };
pub const REBASE: ActionDef = action("git_rebase", true, Files::Moves, rebase::run);
pub const PUSH: ActionDef = action("git_push", false, Files::Delivers, push::run);
pub const PR_PREPARE: ActionDef = action("pr_prepare", false, Files::Moves, rebase::prepare);
pub const PR_OPEN: ActionDef = action("pr_open", false, Files::Untouched, pull_request::open);
pub const PR_PROMOTE: ActionDef = action("pr_promote", false, Files::Untouched, pull_request::promote);
pub const PR_HANDOFF: ActionDef = action("pr_failure_handoff", false, Files::Delivers, handoff::run);
pub const PR_WAIT: ActionDef = action("pr_wait", true, Files::Delivers, forge::wait::run);
pub const PR_COMMENT: ActionDef = action("pr_comment", false, Files::Untouched, forge::comment::run);
pub const ISSUE_GET: ActionDef = action("issue_get", false, Files::Untouched, forge::issue::run);

const fn action(
    name: &'static str,
    writes: bool,
    files: Files,
    run: fn(&Context, &Value) -> Result<Ending, Failure>,
) -> ActionDef {
    let info = ActionInfo { writes, ..ActionInfo::plain(name) };
    ActionDef { info, place: Place::StepProcess, files, takes_folder_alone: true, run }
}

/// The branch that the step's work is meant for.
pub(super) fn base_name(context: &Context, repo: &Repo) -> Result<String, Failure> {
    Base::name(context, repo)
}

/// The working tree that the step works in.
fn working_tree(context: &Context) -> Result<Repo, Failure> {
    Ok(context.tracker()?.repo().clone())
}

/// Text, where a blank is the same as leaving the key out: jobs pass `""` for an input that was not given.
fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.trim().is_empty()))
}

/// The inputs that name the branch on which work starts and lands.
#[derive(Default, Deserialize)]
#[serde(default)]
struct BaseInput {
    #[serde(deserialize_with = "given")]
    base: Option<String>,
    #[serde(deserialize_with = "given")]
    base_branch: Option<String>,
    base_sync: Sync,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sync {
    #[default]
    #[serde(alias = "")]
    Remote,
    Local,
}

struct Base {
    name: String,
    /// `origin/main` or `main`.
    reference: String,
    sha: String,
}

impl Base {
    /// The input's, else the one that the step's worktree started from, else the workspace's.
    fn name(context: &Context, repo: &Repo) -> Result<String, Failure> {
        let (input, request): (BaseInput, _) = (super::input(context)?, &context.request);
        let own = request.worktree.as_ref().map(|own| own.base.clone());
        let name = match (input.base.or(input.base_branch), own, &request.workflow.base_branch) {
            (Some(name), ..) => Some(name),
            (None, Some(started_from), _) => started_from,
            (None, None, Some(name)) => Some(name.clone()),
            (None, None, None) => Repo::open(&request.workspace)?.default_branch()?,
        };
        let name = name.ok_or_else(|| {
            Failure::new(Code::InvalidInput, "there is no base branch, since the checkout was not on a branch")
                .with_hint("give the step a `base` input")
        })?;
        repo.check_branch_name(&name)?;
        Ok(name)
    }

    fn local(repo: &Repo, name: String) -> Result<Self, Failure> {
        repo.first_commit_made()?;
        let sha = repo.tip(&name)?.ok_or_else(|| {
            Failure::new(Code::Setup, format!("the base branch `{name}` does not exist here"))
                .with_hint("create it, or name another in the `base` input or in [workflow] base_branch")
        })?;
        Ok(Self { reference: name.clone(), name, sha })
    }

    /// Fetched first, unless `base_sync` is `local` or no remote has it.
    fn synced(context: &Context, repo: &Repo) -> Result<Self, Failure> {
        let name = Self::name(context, repo)?;
        let remote = match repo.remote()? {
            Some(_) if super::input::<BaseInput>(context)?.base_sync == Sync::Remote => {
                Some(forge::base_remote(context, repo)?)
            }
            // A worker's own branches mean nothing to anyone.
            remote => remote.filter(|_| context.request.hosted.is_some()),
        };
        if let Some(remote) = remote
            && let Some(sha) = repo.fetch(&remote, &name)?
        {
            return Ok(Self { reference: format!("{remote}/{name}"), name, sha });
        }
        Self::local(repo, name)
    }
}

/// The name of the branch that a ship would start from and land on, and its commit.
pub(crate) fn local_base(context: &Context) -> Result<(String, String), Failure> {
    let checkout = context.open_repo(&context.request.workspace)?;
    let Base { name, sha, .. } = Base::local(&checkout, Base::name(context, &checkout)?)?;
    Ok((name, sha))
}
