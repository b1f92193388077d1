//! What a run knows about its files: its worktrees, their checkpoints, and what a person is asked about.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::BlobRef;

/// A worktree that Rondo made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// The branch that it started from; unset if `HEAD` was detached.
    pub base: Option<String>,
    pub base_sha: String,
}

/// What a step did to the folder of the steps after it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderChange {
    /// It made this worktree.
    Entered(Worktree),
    /// It removed the worktree at this path.
    Left(PathBuf),
    /// It readied this worktree for the isolated step that it belongs to.
    Isolated(Worktree),
    /// It found files in that step's worktree that no branch can hold, so no other step may have the worktree.
    Occupied,
}

/// A working tree at one moment: all that is needed to rebuild it, on any host.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counts the worktree's checkpoints, since parallel launches may report theirs out of order.
    pub serial: u64,
    /// Unset while `HEAD` is detached.
    pub branch: Option<String>,
    /// Where the branch's own work starts.
    pub fork: String,
    /// The commit that is checked out. Before a repository's first, it is the empty tree.
    pub head: String,
    /// The files of `head`, with the uncommitted part of the change.
    pub tree: String,
    /// The commit that holds all of these, and the checkpoints before. Unset while there is no work.
    pub commit: Option<String>,
    /// The tasks that it was set up for.
    pub tasks: Vec<String>,
    /// The first files that steps wrote and that `tree` cannot hold as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(default, skip_serializing_if = "Cautions::is_empty")]
    pub cautions: Cautions,
}

/// What stands between a checkpoint and its delivery.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cautions {
    /// The first files that a person or a recovery has changed since a person was last asked. Unset if nobody was.
    pub changed_since_asked: Option<Vec<String>>,
    /// The branch that an agent, or the user in their checkout, switched away from.
    pub left_branch: Option<String>,
    /// Commits of other branches that an agent brought in.
    pub borrowed_commits: Vec<String>,
    /// The new files that the check makes on the untouched base, and the new folders that hold them. They stay out of
    /// the change when a step makes them too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub made_by_check: Vec<String>,
    /// How far each merge of isolated changes has come that met a conflict here, by its key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub merges: BTreeMap<String, MergeProgress>,
    /// The first files that isolated steps wrote and that did not come here with their changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<LeftOut>,
}

/// A merge of several changes that stops for repairs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeProgress {
    /// How many of the changes are in the files.
    pub merged: usize,
    /// The files in which the last of those has left conflict markers.
    pub marked: Vec<String>,
}

/// The checkpoint that a launch left or, if it only read, the one that it was about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CheckpointRef {
    /// The name of the working tree.
    pub worktree: String,
    pub tree: String,
    /// A commit that has this tree.
    pub commit: String,
}

/// A file that a step wrote and that cannot be committed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: Omission,
    /// The isolated step in whose worktree it was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// Why a file cannot be committed. It displays as words that follow the file's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    #[strum(to_string = "holds the value of a secret, or a `[masked:…]` that stands for one")]
    Secret,
    #[strum(to_string = "was also changed by the user")]
    ChangedByBoth,
    #[strum(to_string = "is another git repository")]
    Repository,
    #[strum(to_string = "is ignored by git")]
    Ignored,
    #[strum(to_string = "is inside a submodule")]
    InSubmodule,
    #[strum(to_string = "belongs to what `setup`, `copy` or the check made")]
    Generated,
    /// An isolated step made it, and no agent is known to have. So its worktree is not kept for it.
    #[strum(to_string = "is not tracked by git, so it is not merged")]
    Dropped,
    /// No step wrote it. Only a question names such a file, since it is there and its diff is not shown.
    #[strum(to_string = "was changed by `setup` or by you, and not by a step")]
    NotTheRuns,
}

/// The files as a person is asked about them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilesToApprove {
    pub folder: String,
    /// The tree of the change. Outside a git repository, a digest of the folder.
    pub tree: String,
    /// A diff from where the work began. Unset outside a git repository.
    pub diff: Option<BlobRef>,
    /// The name of the working tree whose checkpoint `tree` is. Unset where `tree` is the folder's fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    /// A digest of what the submodules hold outside their commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submodules: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// Set when a delivery asks again: the files that have changed since the last approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_since_approval: Vec<String>,
    /// Set when a fork, or a run that has forks, asks before anything leaves its worktree: why it must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_because: Option<String>,
    /// Set when a delivery asks because a person's edit fails a check: what that check printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_check: Option<String>,
    /// Set when the question before was answered with a person's [`crate::Edit`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<EditResult>,
}

/// What became of a person's edit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditResult {
    /// The files of the question before, with the edit and no other change, come to this tree.
    Written(String),
    /// Why it was not written, or not alone.
    Refused(String),
}

/// How a run's writes to the user's checkout are told from the user's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckoutTracking {
    /// The run whose change they are part of: this one, or the first above it that works there.
    pub owner: String,
    /// Whether each step that may write is watched. Only a job that commits or starts other runs needs that.
    pub is_watched: bool,
    /// Whether steps may have written before anything watched them, as in a run from a store of format 1.
    pub began_unwatched: bool,
}

impl CheckoutTracking {
    /// That of the run with this id, given what is stored with it.
    pub fn of(stored: Option<&Self>, run_id: &str) -> Self {
        stored.cloned().unwrap_or_else(|| Self { owner: run_id.into(), is_watched: true, began_unwatched: true })
    }
}

impl Checkpoint {
    /// This checkpoint of the working tree called `worktree`, as a launch names it.
    pub fn reference(&self, worktree: &str) -> CheckpointRef {
        let commit = self.commit.as_ref().unwrap_or(&self.head).clone();
        CheckpointRef { worktree: worktree.into(), tree: self.tree.clone(), commit }
    }

    /// What steps wrote and `tree` lacks, here or in the worktrees of the isolated steps that were merged.
    pub fn all_left_out(&self) -> Vec<LeftOut> {
        [&self.left_out[..], &self.cautions.left_behind].concat()
    }
}

impl LeftOut {
    pub fn new(path: impl Into<String>, reason: Omission) -> Self {
        Self { path: path.into(), reason, step: None }
    }

    /// The words that follow the file's name.
    pub fn why(&self) -> String {
        match &self.step {
            Some(step) => format!("{} [{step}]", self.reason),
            None => self.reason.to_string(),
        }
    }

    /// Keeps the first mention of each file and reason, as many items may write the same. Dropped files come last.
    pub fn condense(files: &mut Vec<Self>) {
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert((file.path.clone(), file.reason)));
        files.sort_by_key(|file| file.reason == Omission::Dropped);
    }
}

impl Cautions {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Omission {
    /// Whether the change is not whole without the file, so that nothing may be committed.
    pub fn stops_commit(self) -> bool {
        matches!(self, Self::Secret | Self::ChangedByBoth | Self::Repository)
    }
}
