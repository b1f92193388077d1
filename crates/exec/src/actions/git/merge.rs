//! `git_merge`.

use rondo_git::Repo;
use rondo_git::forge::GitHub;
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Base, working_tree};
use crate::{Context, actions, worktrees};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    #[default]
    FastForward,
    PrMerge,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { strategy } = actions::input(context)?;
    let repo = working_tree(context)?;
    let base = Base::name(context, &repo)?;
    let lock = repo.lock()?;
    let branch = repo.settled_branch(&lock)?;
    if branch == base {
        return Err(Failure::new(
            Code::InvalidInput,
            format!("the step works on `{base}` itself, so there is nothing to merge"),
        )
        .with_hint("set `isolation: worktree` on the job, or give the step a `workspace_path`"));
    }
    context.tracker()?.require_committed()?;
    let merged = match strategy {
        Strategy::FastForward if context.request.hosted.is_some() => {
            repo.land_on_remote(&branch, &base, &lock)?;
            worktrees::follow_links(context)?;
            true
        }
        Strategy::FastForward => {
            let tip = Base::local(&repo, base.clone())?.sha;
            if !repo.holds(&tip, "HEAD")? {
                repo.rebase(&branch, &base, &tip, &lock)?;
                worktrees::follow_links(context)?;
                repo.fast_forward(&branch, &base, &tip, &lock)?;
            }
            true
        }
        Strategy::PrMerge => {
            drop(lock);
            merge_pull_request(&repo, &branch, &base)?
        }
    };
    context.done(&json!({"merged": merged, "head": branch, "head_sha": repo.head()?, "base": base}))
}

/// False if GitHub has only put it in a merge queue.
fn merge_pull_request(repo: &Repo, branch: &str, base: &str) -> Result<bool, Failure> {
    let github = GitHub::of(repo);
    let found = github.pull_request(branch, base)?.ok_or_else(|| {
        Failure::new(Code::Failed, format!("no pull request from `{branch}` into `{base}` is open"))
            .with_hint("put a `pr_open` step before this one")
    })?;
    if found.is_merged() {
        return Ok(true);
    }
    github.merge_pull_request(found.number, &repo.first_commit_made()?)?;
    Ok(github.pull_request(branch, base)?.is_some_and(|after| after.is_merged()))
}
