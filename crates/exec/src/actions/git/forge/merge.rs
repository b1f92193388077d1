//! Has the forge merge a pull request: for `pr_wait`, and for `git_merge` with `strategy: pr_merge`.

use std::time::Duration;

use rondo_git::forge::{ForgeResult, Merge, MergeQueue, Mergeable, PullState};
use rondo_machine::{Code, DeliveryEvidence, DeliveryWay, Ending, Evidence, Failure};
use rondo_spec::config::MergeMethod;
use serde::Deserialize;
use serde_json::json;

use super::base_remote;
use super::verdict::{self, Verdict, names_of};
use super::watch::{Look, Next, Pause, watch};
use crate::actions::git::wanted;
use crate::landing::{Delivery, PassedCheck, as_git};
use crate::{Context, actions};

/// How often it looks at what no glance shows: the merge queue, and why a merge is refused.
const UNSEEN: Duration = Duration::from_secs(600);
const AT_ONCE: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    method: Option<MergeMethod>,
}

/// `git_merge`: merges the branch's pull request as soon as the forge's own rules allow it.
pub fn run(context: &Context, delivery: &Delivery) -> Result<Ending, Failure> {
    let branch = as_git(context, || delivery.committed_branch(None))?;
    watch(context, |look| {
        let (head, mut check) = (look.repo.first_commit_made()?, None);
        if look.glance.pull.state == PullState::Open {
            let queue = look.forge.merge_queue(look.glance.pull.number)?;
            if let Some(pause) = in_queue(look, &queue)? {
                return pause.into();
            }
            if let Some(pause) = obstacle(look, &head, &queue)? {
                return pause.into();
            }
            check = delivery.check_squash()?;
            if let Some(pause) = merge(look, &queue, delivery, check.as_ref())? {
                return pause.into();
            }
        }
        require_merged(look)?;
        Ok(Next::Done(json!({
            "merged": true,
            "head": branch,
            "head_sha": head,
            "head_tree": look.repo.tree_of(&head)?,
            "base": delivery.base(),
            "delivered": null,
            "check": check,
        })))
    })
}

/// What `git_merge` has to wait for. Fails where only another commit would help.
fn obstacle(look: &Look, head: &str, queue: &MergeQueue) -> Result<Option<Pause>, Failure> {
    let pull = &look.glance.pull;
    let refuse = |why: String, hint: &str| {
        let failure = Failure::new(Code::Conflict, format!("pull request {} {why}", pull.number));
        Err(failure.with_hint(format!("{hint}, then resume the run")))
    };
    if pull.head_sha != head {
        if look.repo.remote_tip(&look.repo.require_remote()?, &pull.head)?.as_deref() == Some(head) {
            return Ok(Some(unseen_push()));
        }
        return refuse(format!("is at {:.10}, and the step's branch is not", pull.head_sha), "push or pull the branch");
    }
    Ok(match (pull.mergeable, verdict::of(&look.glance.checks, Some(&[]))) {
        _ if pull.is_draft => Some(draft()),
        (Mergeable::Yes, _) => None,
        (Mergeable::Unknown, _) => Some(unknown_mergeability()),
        (Mergeable::Behind, _) if queue.is_required => None,
        (Mergeable::Conflict | Mergeable::Behind, _) => {
            return refuse(
                format!("must be brought up to date with `{}`", pull.base),
                "rebase its branch and push that",
            );
        }
        (Mergeable::Blocked, Verdict::Stopped(checks)) => {
            return refuse(format!("has not passed {}", names_of(&checks)), "mend that or run it again");
        }
        (Mergeable::Blocked, Verdict::Running(checks)) => Some(Pause::for_machine(names_of(&checks))),
        (Mergeable::Blocked, _) if queue.is_required => None,
        (Mergeable::Blocked, _) => Some(protection(look)),
    })
}

pub(super) fn unseen_push() -> Pause {
    Pause::for_machine("GitHub to see the latest push")
}

pub(super) fn draft() -> Pause {
    Pause::for_person("the draft to be marked as ready")
}

pub(super) fn unknown_mergeability() -> Pause {
    Pause::for_machine("GitHub to work out whether it can be merged")
}

pub(super) fn protection(look: &Look) -> Pause {
    Pause::for_person(format!("the reviews or checks that the protection of `{}` asks for", look.glance.pull.base))
}

fn finishing() -> Pause {
    Pause::for_machine("GitHub to finish the merge").at_most(AT_ONCE)
}

/// Notes that the merge queue has it, so that a later look can tell that it was taken out.
fn queued(look: &mut Look) -> Pause {
    look.memo.was_queued = true;
    Pause::for_machine("GitHub's merge queue").at_most(UNSEEN)
}

/// The wait of a pull request that is in the merge queue. Fails if it was taken out, as for a failed check there.
pub(super) fn in_queue(look: &mut Look, queue: &MergeQueue) -> Result<Option<Pause>, Failure> {
    if !queue.is_still_open {
        return Ok(Some(finishing()));
    }
    if queue.holds_it {
        return Ok(Some(queued(look)));
    }
    if look.memo.was_queued {
        let pull = &look.glance.pull;
        return Err(Failure::new(
            Code::Rejected,
            format!("pull request {} was taken out of the merge queue", pull.number),
        )
        .with_hint(format!("{} says why; resume the run to queue it again", pull.url)));
    }
    Ok(None)
}

/// Asks for the merge of the commit that was looked at, and has passed `check` on the base. Gives what to wait for if that has not merged it.
pub(super) fn merge(
    look: &mut Look,
    queue: &MergeQueue,
    delivery: &Delivery,
    check: Option<&PassedCheck>,
) -> ForgeResult<Option<Pause>> {
    let Input { method } = actions::input(look.context)?;
    let number = look.glance.pull.number;
    // The local check may have taken long, and a review or a check may have changed meanwhile.
    let latest = look.forge.glance(number)?;
    // A merge queue itself checks what the base has gained since.
    let has_base_moved = match check.filter(|_| !queue.is_required) {
        Some(check) => !look.repo.holds(&check.commit, &delivery.base_tip()?)?,
        None => false,
    };
    let is_known = queue.is_required || latest.pull.mergeable != Mergeable::Unknown;
    if has_base_moved || !is_known || latest.seen().is_news_after(&look.glance.seen()) {
        return Ok(Some(Pause::for_machine("another look").at_most(AT_ONCE)));
    }
    wanted::require(look.context)?;
    Ok(Some(match look.forge.merge(&latest.pull, queue, method)? {
        Merge::Done => {
            look.glance.pull = look.forge.pull_request(number)?;
            if look.glance.pull.state == PullState::Merged {
                return Ok(None);
            }
            finishing()
        }
        Merge::Queued => queued(look),
        Merge::Overtaken => Pause::for_machine("another look").at_most(5 * AT_ONCE),
        Merge::Refused(why) => Pause::for_person(format!("GitHub to allow the merge ({why})")).at_most(UNSEEN),
    }))
}

/// Fails if the pull request was closed. Of a merged one it records the commit that the base moved to.
pub(super) fn require_merged(look: &Look) -> Result<(), Failure> {
    let Look { context, repo, glance, .. } = look;
    let pull = &glance.pull;
    if pull.state != PullState::Merged {
        return Err(Failure::new(
            Code::Rejected,
            format!("pull request {} was closed without being merged", pull.number),
        )
        .with_hint(format!("to go on, reopen {} and resume the run", pull.url)));
    }
    // The merge stands whether or not its commit can be fetched. A receipt that lacks it only claims less.
    let _ = repo.fetch(&base_remote(context, repo)?, &pull.base);
    if let Some(commit) = pull.merge_commit.as_ref().map(|commit| repo.resolve(commit)).transpose()?.flatten() {
        context.record(Evidence::Delivery(DeliveryEvidence {
            worktree: context.tracker()?.name().into(),
            way: DeliveryWay::Merged,
            branch: Some(pull.base.clone()),
            tree: repo.tree_of(&commit)?,
            commit,
            own_commit: None,
            left_out: context.tracker()?.left_out()?,
        }));
    }
    Ok(())
}
