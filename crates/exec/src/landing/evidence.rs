//! What a delivery says about the commit that it delivered, and whose fault a failed check is.

use rondo_git::Repo;
use rondo_machine::{CheckEvidence, CheckPlace, Evidence, Failure};
use serde::{Deserialize, Serialize};

use super::clean::{Checked, CleanFolder};

/// What was delivered, as the output of `land` and `git_merge` gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    /// The last of the change's own commits, as it was delivered.
    pub head_sha: String,
    pub head_tree: String,
    /// What the base moved to, or what was pushed. After a batch it holds later changes too.
    pub delivered: Snapshot,
    /// The check that `delivered` passed. Unset if the workspace has none, or the base held the change already.
    pub check: Option<PassedCheck>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    pub tree: String,
}

/// A check that passed in the clean folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PassedCheck {
    pub command: String,
    pub commit: String,
    pub tree: String,
    /// Whether the same commit had failed it before.
    pub flaky: bool,
    /// Whether the base under it had failed the check. Unset if that was never checked.
    pub base_was_red: Option<bool>,
}

impl Delivered {
    /// The change that ends in the commit `head`, delivered as part of `commit`.
    pub(crate) fn new(repo: &Repo, head: &str, commit: &str, check: Option<PassedCheck>) -> Result<Self, Failure> {
        let delivered = Snapshot { commit: commit.into(), tree: repo.tree_of(commit)? };
        Ok(Self { head_sha: head.into(), head_tree: repo.tree_of(head)?, delivered, check })
    }
}

impl PassedCheck {
    /// As a receipt lists it.
    pub(crate) fn evidence(&self) -> Evidence {
        let Self { command, tree, flaky, .. } = self.clone();
        Evidence::Check(CheckEvidence {
            command,
            tree: Some(tree),
            place: CheckPlace::CleanFolder,
            failure: None,
            flaky,
        })
    }

    /// That of a commit on top of `base` that has `passed`.
    pub(super) fn of(folder: &CleanFolder, passed: Checked, base: Option<&str>) -> Self {
        let Checked { command, commit, tree, flaky, .. } = passed;
        let base_was_red = base.and_then(|base| folder.remembered(base)).map(|base| !base.passed());
        Self { command, commit, tree, flaky, base_was_red }
    }
}

/// What the check says of one commit.
pub(crate) enum Judgement {
    Passed(PassedCheck),
    /// It failed twice, and its base does not.
    Failed(Checked),
    /// It failed twice, and so does its base.
    BaseIsRed {
        commit: Checked,
        base: Box<Checked>,
    },
}

/// Checks `commit`, once more if it fails, and then the `base` under it.
pub(crate) fn judge(folder: &CleanFolder, commit: &str, base: Option<&str>) -> Result<Judgement, Failure> {
    let mut checked = folder.check_once(commit, Checked::passed)?;
    if !checked.passed() {
        checked = folder.check_once(commit, Checked::passed)?;
    }
    if checked.passed() {
        return Ok(Judgement::Passed(PassedCheck::of(folder, checked, base)));
    }
    Ok(match base.map(|base| failure_of_base(folder, base)).transpose()?.flatten() {
        Some(base) => Judgement::BaseIsRed { commit: checked, base: Box::new(base) },
        None => Judgement::Failed(checked),
    })
}

/// How `base` fails the check now, if it does so twice running. An earlier pass does not count: what the check needs, such
/// as a database, may have gone since, and no agent should be paid to look for that in its change.
pub(super) fn failure_of_base(folder: &CleanFolder, base: &str) -> Result<Option<Checked>, Failure> {
    let failed_last_time = folder.remembered(base).is_some_and(|last| !last.passed());
    let mut checked = folder.for_base().check_once(base, |_| false)?;
    if !checked.passed() && !failed_last_time {
        checked = folder.for_base().check_once(base, |_| false)?;
    }
    Ok(if checked.passed() { None } else { Some(checked) })
}
