//! The receipt at the end of a pull request's body, which follows each push.

use rondo_git::Repo;
use rondo_git::forge::{Forge, ForgeResult};
use rondo_machine::{CheckPlace, DeliveryEvidence, DeliveryWay, Evidence, Failure};
use rondo_spec::text::fit;

use super::watch::Look;
use crate::Context;
use crate::actions::git::pull_request::BODY_LIMIT;
use crate::landing::clean::{Checked, CleanFolder, DEFAULT_TIMEOUT};
use crate::markdown::fenced;

/// How the text of a receipt begins.
const HEADING: &str = "Receipt of run ";
/// What stands in its place in the draft of a run that has failed.
pub const PLACEHOLDER: &str = "_Rondo has not finished this work, so it has no receipt yet._";

/// Why a step that watches a pull request looks at its receipt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// Anyone may have pushed.
    Push,
    /// The run has found it green, or has merged it.
    End,
}

/// The commit that a pull request from `head` holds, which is the remote's. `None` if that is unknown here.
/// It also records the check that this commit has passed.
pub fn delivery(context: &Context, repo: &Repo, head: &str, base: &str) -> Result<Option<Evidence>, Failure> {
    let Some(tip) = repo.remote_tip(&repo.require_remote()?, head)? else { return Ok(None) };
    let Some(commit) = repo.resolve(&tip)? else { return Ok(None) };
    // `land` has checked it in this same launch, whose output comes too late for the pull request's body.
    let checked = CleanFolder::of(context, DEFAULT_TIMEOUT)?.and_then(|folder| folder.remembered(&commit));
    if let Some(checked) = checked.filter(Checked::passed) {
        context.record(checked.evidence(CheckPlace::CleanFolder));
    }
    Ok(Some(Evidence::Delivery(DeliveryEvidence {
        worktree: context.tracker()?.name().into(),
        way: DeliveryWay::PullRequest,
        branch: Some(base.into()),
        tree: repo.tree_of(&commit)?,
        commit,
        own_commit: None,
        left_out: context.tracker()?.left_out()?,
    })))
}

/// The receipt for `delivery`, in a fence.
pub fn text(context: &Context, delivery: &Evidence) -> Result<String, Failure> {
    let text = context.host.receipt([context.evidence(), vec![delivery.clone()]].concat())?;
    Ok(fenced(&fit(&text, BODY_LIMIT / 4)))
}

/// Puts the receipt for `delivery` in place of the one that the pull request's body has. A body without one stays so.
pub fn renew(context: &Context, forge: &Forge, number: u64, delivery: &Evidence) -> ForgeResult<()> {
    let receipt = text(context, delivery)?;
    forge.edit_body(number, |body| with_receipt(body, &receipt))
}

/// Renews a receipt that is about another commit than the pull request's, and at the end also one of the run's own.
pub(super) fn follow(Look { context, repo, forge, glance, .. }: &Look, occasion: Occasion) -> ForgeResult<()> {
    let pull = &glance.pull;
    let Some(delivery) = delivery(context, repo, &pull.head, &pull.base)? else { return Ok(()) };
    let receipt = text(context, &delivery)?;
    forge.edit_body(pull.number, |body| {
        let is_current = body.contains(&format!(": commit {:.12}", pull.head_sha));
        let is_own = body.contains(&format!("{HEADING}{}", context.request.run_id));
        with_receipt(body, &receipt).filter(|_| !is_current || (is_own && occasion == Occasion::End))
    })
}

/// `body` with `receipt` in place of its last one, and all that people have written around that.
fn with_receipt(body: &str, receipt: &str) -> Option<String> {
    if body.contains(PLACEHOLDER) {
        return Some(fit(&body.replacen(PLACEHOLDER, receipt, 1), BODY_LIMIT));
    }
    // An edit in a browser changes the ends of the lines.
    let lines = Vec::from_iter(body.lines());
    let is_fence = |line: &str| line.len() >= 3 && line.bytes().all(|byte| byte == b'`');
    let first = lines.windows(2).rposition(|pair| is_fence(pair[0]) && pair[1].starts_with(HEADING))?;
    let last = first + 1 + lines[first + 1..].iter().position(|line| *line == lines[first])?;
    let before = String::from_iter(lines[..first].iter().map(|line| format!("{line}\n")));
    let after = String::from_iter(lines[last + 1..].iter().map(|line| format!("\n{line}")));
    let room = BODY_LIMIT.checked_sub(receipt.chars().count() + after.chars().count() + 2).filter(|room| *room > 0)?;
    let before = if before.chars().count() > room { fit(&before, room) + "\n\n" } else { before };
    Some(format!("{before}{receipt}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_receipt_is_replaced() {
        let body = "Why\r\n\r\n````\r\nReceipt of run a\r\n```\r\n````\r\n\r\nA note";
        assert_eq!(with_receipt(body, "NEW").unwrap(), "Why\n\nNEW\n\nA note");
        assert_eq!(with_receipt("Mine\n```\ncode\n```", "NEW"), None);
        let full =
            with_receipt(&format!("{}\n```\nReceipt of run a\n```", "é".repeat(65_500)), &"N".repeat(900)).unwrap();
        assert!(full.chars().count() == BODY_LIMIT && full.contains("é…\n\nNN"));
    }
}
