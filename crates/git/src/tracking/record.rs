//! What is known of who wrote which file of a working tree, and the rules that follow from that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use rondo_machine::{Checkpoint, LeftOut, Omission};
use serde::{Deserialize, Serialize};

use super::path::{Paths, TreePath};
use super::{Author, Owner};

/// How many files a checkpoint names as left out, or as unseen by a person.
pub(super) const MAX_NAMED: usize = 50;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The number of the index that goes with it. Zero before the first look.
    pub index: u64,
    pub checkpoint: Option<Checkpoint>,
    /// What steps wrote and, in a worktree of Rondo's, what people did.
    pub written: Paths,
    /// The tracked files that the check has edited.
    pub checked: Paths,
    /// The files and folders that setup and the check made. They are no part of the change.
    pub made: Paths,
    /// Those of them that are single files which git does not ignore, and when each last changed.
    pub generated: BTreeMap<TreePath, SystemTime>,
    /// The files that differ from `HEAD` through nothing that is part of the change: the user's work, or setup's edits.
    pub foreign: Paths,
    /// The files of the change that differ from `HEAD`.
    pub uncommitted: Paths,
    /// What git ignored at the last look.
    pub ignored: Paths,
    /// Those of them, and of what setup made, in which steps have written.
    #[serde(skip_serializing_if = "Paths::is_empty")]
    pub ignored_by_steps: Paths,
    /// In a worktree of Rondo's, the untracked files and folders that setup or the check has left, and when.
    pub furnished: BTreeMap<TreePath, SystemTime>,
    /// There too, from when to when setup was at work, and the check.
    pub setup_times: Times,
    pub check_times: Times,
    /// What steps wrote that cannot be committed.
    pub omitted: BTreeMap<TreePath, Omission>,
    /// For each that was found to hold a secret, the fingerprint of the secrets that were known then.
    pub withheld_under: BTreeMap<TreePath, String>,
    /// Those of them that an agent has been told of.
    pub told: Paths,
    /// The objects that files of the change were until the user edited them. None for one that a step had deleted.
    pub steps_versions: BTreeMap<TreePath, Option<String>>,
}

/// Stretches of time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Times(Vec<Range<SystemTime>>);

impl Times {
    pub fn add(&mut self, stretch: Range<SystemTime>) {
        self.0.push(stretch);
    }

    pub fn contains(&self, time: SystemTime) -> bool {
        self.0.iter().any(|stretch| stretch.contains(&time))
    }
}

/// An edit that a look has found.
pub(super) struct Edit {
    pub path: TreePath,
    pub author: Author,
    /// Whether the file was unknown until now.
    pub is_new: bool,
}

impl Record {
    /// Notes who made an edit, and gives whether the file is part of the change.
    pub fn note(&mut self, owner: Owner, Edit { path, author, is_new }: &Edit) -> bool {
        match (author, owner) {
            (Author::Person, Owner::User)
                if self.uncommitted.contains(path) || self.steps_versions.contains_key(path) =>
            {
                self.omitted.insert(path.clone(), Omission::ChangedByBoth);
            }
            (Author::Person, Owner::User) => {
                self.written.remove(path);
                self.checked.remove(path);
            }
            (Author::Git | Author::Setup, _) => {}
            (Author::Check, _) => {
                let is_users = owner == Owner::User && self.foreign.contains(path);
                if !is_new && !is_users && !self.written.contains(path) {
                    self.checked.insert(path.clone());
                }
            }
            (Author::Step | Author::Recovery | Author::Person, _) => {
                if owner == Owner::User && self.foreign.contains(path) {
                    self.omitted.insert(path.clone(), Omission::ChangedByBoth);
                }
                self.checked.remove(path);
                self.written.insert(path.clone());
            }
        }
        self.written.contains(path) || self.checked.contains(path)
    }

    /// Whether the file's content must stay out of every commit, a checkpoint included.
    pub fn is_withheld(&self, path: &TreePath) -> bool {
        self.omitted.get(path) == Some(&Omission::Secret)
    }

    /// The omitted files, those that stop a commit first.
    pub fn left_out(&self) -> Vec<LeftOut> {
        let mut all: Vec<_> = self.omitted.iter().collect();
        all.sort_by_key(|(_, reason)| !reason.stops_commit());
        all.into_iter().take(MAX_NAMED).map(|(path, reason)| LeftOut::new(path.to_string(), *reason)).collect()
    }
}
