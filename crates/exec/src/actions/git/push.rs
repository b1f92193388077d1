//! `git_push`.

use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{given, working_tree};
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    branch: Option<String>,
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
    let lock = repo.lock()?;
    let branch = input.branch.map_or_else(|| repo.settled_branch(&lock), Ok)?;
    // One run at a time pushes a shared branch, such as the base. Each pushes its own freely.
    let _lock = if repo.fork(&branch)?.is_none() {
        Some(lock)
    } else {
        drop(lock);
        None
    };
    repo.check_branch_name(&branch)?;
    if repo.branch()?.as_ref() == Some(&branch) {
        context.tracker()?.require_clean_history()?;
    }
    let missing = || Failure::new(Code::InvalidInput, format!("there is no branch `{branch}` to push"));
    let local = repo.tip(&branch)?.ok_or_else(missing)?;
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
        repo.push(&remote, &branch, lease.as_deref())?;
    }
    context.done(&json!({
        "phase": "push",
        "decision": if pushed { "reused" } else { "performed" },
        "branch": branch,
        "local_sha": local,
        "remote_sha_before": before,
        "force_with_lease": lease.is_some(),
    }))
}
