//! `git_push`.

use rondo_git::Repo;
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{delivery, given, tasks, wanted, working_tree};
use crate::landing::clean::CleanFolder;
use crate::landing::{self, Judgement, PassedCheck, as_git};
use crate::{Context, actions, hosts, step_checks};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    branch: Option<String>,
    skip_check: bool,
    rewrite_performed: bool,
    #[serde(deserialize_with = "given")]
    rewrite_head_before: Option<String>,
    #[serde(deserialize_with = "given")]
    expected_remote_sha: Option<String>,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let input: Input = actions::input(context)?;
    let repo = working_tree(context)?;
    let remote = repo.require_remote()?;
    let branch = input.branch.map_or_else(|| as_git(context, || repo.settled_branch(&repo.lock()?)), Ok)?;
    repo.check_branch_name(&branch)?;
    if repo.branch()?.as_ref() == Some(&branch) {
        context.tracker()?.require_clean_history()?;
    }
    let missing = || Failure::new(Code::InvalidInput, format!("there is no branch `{branch}` to push"));
    let local = repo.tip(&branch)?.ok_or_else(missing)?;
    repo.refuse_recorded_start(&local, None)?;
    let check = if input.skip_check { None } else { check(context, &repo, &branch, &local)? };
    wanted::require_still(context, &wanted::purpose(context, &tasks::of(context, &repo)?))?;

    // One run at a time pushes a shared branch, such as the base. Each pushes its own freely.
    let _lock = if repo.fork(&branch)?.is_none() { Some(repo.lock()?) } else { None };
    let before = repo.remote_tip(&remote, &branch)?;
    let holds = |descendant: &str, ancestor: &str| -> Result<bool, Failure> {
        Ok(repo.resolve(descendant)?.is_some()
            && repo.resolve(ancestor)?.is_some()
            && repo.holds(descendant, ancestor)?)
    };
    let pushed = before.as_ref().map_or(Ok(false), |before| holds(before, &local))?;
    // Force replaces only commits that the branch held before its rebase, never somebody else's.
    let lease = match (input.expected_remote_sha, &input.rewrite_head_before) {
        _ if pushed || !input.rewrite_performed => None,
        (Some(expected), Some(rewritten)) if !holds(rewritten, &expected)? => None,
        (expected, _) => expected,
    };
    if !pushed {
        as_git(context, || repo.push_at(&remote, &branch, &local, lease.as_deref()))?;
    }
    context.done(&json!({
        "phase": "push",
        "decision": if pushed { "reused" } else { "performed" },
        "branch": branch,
        "local_sha": local,
        "remote_sha_before": before,
        "force_with_lease": lease.is_some(),
        "check": check,
    }))
}

/// Fails unless `commit`, the tip of `branch`, is free of conflict markers and passes the checks.
fn check(context: &Context, repo: &Repo, branch: &str, commit: &str) -> Result<Option<PassedCheck>, Failure> {
    let fork = repo.fork(branch)?;
    if let Some(fork) = &fork {
        let marked = repo.marked_files(fork, commit)?;
        if !marked.is_empty() {
            return Err(landing::markers(repo, &marked));
        }
    }
    let (tree, timeout) = (repo.tree_of(commit)?, delivery::check_timeout(context)?);
    // The job's own checks are about the branch that it has worked on.
    if step_checks::are_due(context, &tree) && repo.branch()?.as_deref() == Some(branch) {
        as_git(context, || context.tracker()?.require_committed(None))?;
        if let Some(failed) = step_checks::run_due(context, &tree, timeout)? {
            return Err(failed.on_own_files(context)?);
        }
    }
    let Some(folder) = CleanFolder::of(context, timeout)? else { return Ok(None) };
    match landing::judge(&folder, commit, fork.as_deref())? {
        Judgement::Passed(evidence) => Ok(Some(evidence)),
        Judgement::Failed(checked) => {
            hosts::ask_for(context, &checked.lacking);
            Err(landing::failed_check(repo, &checked, ""))
        }
        Judgement::BaseIsRed { base, .. } => Err(landing::red_base("the base", &base)),
    }
}
