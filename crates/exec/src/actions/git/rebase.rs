//! `pr_prepare` finds where a branch stands, and `git_rebase` brings it up to date.

use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Base, given, working_tree};
use crate::{Context, actions, worktrees};

pub fn prepare(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let repo = working_tree(context)?;
    let head = repo.settled_branch(&repo.lock()?)?;
    context.tracker()?.require_committed(None)?;
    let remote_sha = repo.remote_tip(&repo.require_remote()?, &head)?;
    let base = Base::synced(context, &repo)?;
    let behind = repo.count("HEAD", &base.sha)?;
    context.done(&json!({
        "phase": "prepare",
        "decision": if behind > 0 { "sync_required" } else { "already_fresh" },
        "head": head,
        "head_sha": repo.head()?,
        "base": base.name,
        "base_ref": base.reference,
        "base_sha": base.sha,
        "remote_sha": remote_sha,
        "commits_behind": behind,
        "commits_ahead": repo.count(&base.sha, "HEAD")?,
        "sync_required": behind > 0,
    }))
}

/// What `pr_prepare` found.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    head: Option<String>,
    #[serde(deserialize_with = "given")]
    head_sha: Option<String>,
    #[serde(deserialize_with = "given")]
    base_ref: Option<String>,
    #[serde(deserialize_with = "given")]
    base_sha: Option<String>,
    #[serde(deserialize_with = "given")]
    remote_sha: Option<String>,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let input: Input = actions::input(context)?;
    let repo = working_tree(context)?;
    let base = match &input.base_sha {
        Some(pinned) => {
            let unknown = || Failure::new(Code::InvalidInput, format!("`base_sha` names no commit: {pinned}"));
            let name = Base::name(context, &repo)?;
            let sha = repo.resolve(pinned)?.ok_or_else(unknown)?;
            Base { reference: input.base_ref.unwrap_or_else(|| name.clone()), name, sha }
        }
        None => Base::synced(context, &repo)?,
    };
    let lock = repo.lock()?;
    let head = repo.settled_branch(&lock)?;
    if let Some(wanted) = input.head.filter(|wanted| *wanted != head) {
        return Err(Failure::new(
            Code::InvalidInput,
            format!("{} is on `{head}`, not `{wanted}`", repo.root().display()),
        )
        .with_hint(format!("run `git switch {wanted}` there, then resume the run")));
    }
    let before = input.head_sha.map_or_else(|| repo.first_commit_made(), Ok)?;
    if repo.needs_rebase(&head, &base.reference, &base.sha)? {
        context.tracker()?.require_committed(None)?;
    }
    if let Some(conflict) = repo.rebase(&head, &base.reference, &base.sha, &lock)? {
        return Err(conflict.failure);
    }
    drop(lock);
    worktrees::follow_links(context)?;
    let after = repo.first_commit_made()?;
    context.done(&json!({
        "phase": "rebase",
        "decision": if after == before { "skipped_current" } else { "performed" },
        "rewritten": after != before,
        "head": head,
        "head_sha": after,
        "head_sha_before": before,
        "base": base.name,
        "base_ref": base.reference,
        "base_sha": base.sha,
        "remote_sha_before": input.remote_sha,
    }))
}
