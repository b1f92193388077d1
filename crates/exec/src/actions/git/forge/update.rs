//! `land` with a `pr_number`: commits a round's work, checks it, and pushes it to a pull request that is open.

use rondo_git::forge::PullState;
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::json;

use super::watch::{Next, patiently};
use super::{receipt, require_own, tell_of};
use crate::actions::git::land::with_delivered;
use crate::actions::git::{commit, delivery, given, wanted};
use crate::landing::{Published, as_git_after_look};
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "super::number")]
    pr_number: Option<u64>,
    #[serde(deserialize_with = "given")]
    pr_head_sha: Option<String>,
    update_base: bool,
}

/// How the step ends, if its input names a pull request.
pub fn run_if_named(context: &Context) -> Result<Option<Ending>, Failure> {
    let Input { pr_number: Some(number), pr_head_sha, update_base } = actions::input(context)? else { return Ok(None) };
    let known = pr_head_sha.ok_or_else(|| {
        Failure::new(Code::InvalidInput, "`pr_number` needs `pr_head_sha`")
            .with_hint("give the step the `head_sha` that `pr_wait` gave")
    })?;
    let delivery = delivery::begin(context, delivery::Way { is_remote: true, takes_repairs: true })?;
    let ending = patiently(context, |repo, forge, _| {
        let pull = forge.pull_request(number)?;
        require_own(forge, &pull)?;
        if pull.state == PullState::Open {
            wanted::require(context)?;
        }
        let (branch, committed) = as_git_after_look(context, |seen| {
            let branch = delivery.branch()?;
            delivery.refuse_markers(seen)?;
            Ok((branch, commit::commit(context, commit::title_from(&context.input["prompt"]).as_deref(), seen)?))
        })?;
        let mut output = json!({
            "merged": false,
            "head": branch,
            "base": delivery.base(),
            "pr_url": pull.url,
            "pr_number": number.to_string(),
            "decision": if committed.is_skipped() { committed.decision.to_string() } else { "skipped_not_open".into() },
        });
        // A push would bring back a branch that was deleted with its pull request. The work stays on the step's own.
        if committed.is_skipped() || pull.state != PullState::Open {
            return Ok(Next::Done(with_delivered(output, None)));
        }
        output["committed_tree"] = repo.head_tree()?.into();
        repo.check_branch_name(&pull.head)?;
        let delivered = delivery.update(&Published { branch: &pull.head, known: &known, update_base })?;
        // It may have been merged during the check, and then no reply may say that it has this work.
        if forge.pull_request(number)?.state != PullState::Open {
            return Ok(Next::Done(with_delivered(output, None)));
        }
        output["decision"] = "updated".into();
        if let Some(evidence) = receipt::delivery(context, repo, &pull.head, &pull.base)? {
            receipt::renew(context, forge, number, &evidence)?;
            context.record(evidence);
        }
        tell_of(context, repo, forge, &pull)?;
        Ok(Next::Done(with_delivered(output, Some(&delivered))))
    });
    ending.map(Some)
}
