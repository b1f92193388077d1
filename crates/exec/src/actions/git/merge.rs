//! `git_merge`.

use rondo_git::forge::GitHub;
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::delivery::{self, Way};
use super::land::with_delivered;
use super::working_tree;
use crate::landing::{Delivery, as_git};
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    strategy: Strategy,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    #[default]
    FastForward,
    PrMerge,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { strategy } = actions::input(context)?;
    let mut delivery =
        delivery::begin(context, Way { is_remote: strategy == Strategy::PrMerge, takes_repairs: false })?;
    context.done(&match strategy {
        Strategy::FastForward => {
            let (branch, delivered) = delivery.merge()?;
            with_delivered(json!({"merged": true, "head": branch, "base": delivery.base()}), Some(&delivered))
        }
        Strategy::PrMerge => merge_pull_request(context, &delivery)?,
    })
}

/// Has GitHub squash the branch's pull request. `merged` is false if that has only put it in a merge queue.
fn merge_pull_request(context: &Context, delivery: &Delivery) -> Result<Value, Failure> {
    let (repo, base) = (working_tree(context)?, delivery.base());
    let branch = as_git(context, || delivery.committed_branch())?;
    let (github, head) = (GitHub::of(&repo), repo.first_commit_made()?);
    let found = github.pull_request(&branch, base)?.ok_or_else(|| {
        Failure::new(Code::Failed, format!("no pull request from `{branch}` into `{base}` is open"))
            .with_hint("put a `pr_open` step before this one")
    })?;
    let (mut merged, mut check) = (true, None);
    if !found.is_merged() {
        check = delivery.check_squash()?;
        github.merge_pull_request(found.number, &head)?;
        merged = github.pull_request(&branch, base)?.is_some_and(|after| after.is_merged());
    }
    // GitHub makes the commit, so Rondo cannot name it.
    Ok(json!({
        "merged": merged,
        "head": branch,
        "head_sha": head,
        "head_tree": repo.tree_of(&head)?,
        "base": base,
        "delivered": null,
        "check": check,
    }))
}
