//! What a launch found out about the files, or did with them. Each finding names the tree that it is about.

use serde::{Deserialize, Serialize};

use crate::{Failure, LeftOut};

/// One entry of what a run's receipt is made from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Check(CheckEvidence),
    Review(ReviewEvidence),
    /// The repository's hooks changed these files while the working tree of this name was committed.
    HookEdits {
        worktree: String,
        files: Vec<String>,
    },
    Delivery(DeliveryEvidence),
    /// What the forge said of a pull request's commit with this tree: the checks that passed, and who approved it.
    Forge {
        tree: String,
        passed: Vec<String>,
        approved_by: Vec<String>,
    },
    /// All that steps have written in the launch's worktree by now and that git ignores, caches aside. No checkpoint
    /// holds it.
    IgnoredFiles(Vec<IgnoredPlace>),
}

/// An ignored file or folder, as it was at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IgnoredPlace {
    /// A folder's ends with `/`.
    pub path: String,
    /// A digest of the names, sizes and times of its files. Unset if it could not be taken.
    pub stamp: Option<String>,
}

/// One run of a check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckEvidence {
    pub command: String,
    /// The files as the check found them. Unset where the run tracks no change.
    pub tree: Option<String>,
    pub place: CheckPlace,
    /// Set if it did not pass. Its `stderr` is the end of all that the check printed.
    pub failure: Option<Failure>,
    /// Whether it passed on a commit on which it had failed before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
}

/// Where a check ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckPlace {
    /// Where the steps work, which may also hold files that are no part of the tree.
    WorkingFolder,
    /// In a folder that holds only a commit and what `setup` and `copy` make.
    CleanFolder,
    /// The same, on the commit that the work starts from.
    Base,
}

/// An agent's verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewEvidence {
    /// The files as the reviewer left them. Unset where the run tracks no change.
    pub tree: Option<String>,
    pub approved: bool,
    /// What it says must still change, each cut to a few lines.
    pub findings: Vec<String>,
}

/// A commit that the run made or sent somewhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryEvidence {
    /// The name of the working tree that it came from.
    pub worktree: String,
    pub way: DeliveryWay,
    /// The branch that it went to. Unset for a commit on a detached `HEAD`.
    pub branch: Option<String>,
    pub commit: String,
    pub tree: String,
    /// The last of the change's own commits, if later changes landed with it in `commit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_commit: Option<String>,
    /// What steps wrote and the commit lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

/// How far a commit went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryWay {
    Committed,
    Pushed,
    PullRequest,
    Merged,
}

impl Evidence {
    /// The same with `mask` applied to each text that a program or a model wrote.
    pub fn masked(mut self, mask: impl Fn(&str) -> String) -> Self {
        let mut texts: Vec<&mut String> = Vec::new();
        match &mut self {
            Self::Check(CheckEvidence { command, failure, .. }) => {
                texts.push(command);
                if let Some(Failure { code: _, message, hint, stderr }) = failure {
                    texts.push(message);
                    texts.extend([hint, stderr].into_iter().flatten());
                }
            }
            Self::Review(review) => texts.extend(&mut review.findings),
            Self::HookEdits { files, .. } => texts.extend(files),
            Self::IgnoredFiles(places) => texts.extend(places.iter_mut().map(|place| &mut place.path)),
            Self::Forge { passed, .. } => texts.extend(passed),
            Self::Delivery(_) => {}
        }
        for text in texts {
            *text = mask(text);
        }
        self
    }

    /// The last check among `all`.
    pub fn last_check(all: &[Self]) -> Option<&CheckEvidence> {
        all.iter().rev().find_map(|evidence| match evidence {
            Self::Check(check) => Some(check),
            _ => None,
        })
    }

    /// The review among `all`.
    pub fn review(all: &[Self]) -> Option<&ReviewEvidence> {
        all.iter().find_map(|evidence| match evidence {
            Self::Review(review) => Some(review),
            _ => None,
        })
    }
}
