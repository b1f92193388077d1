//! The names of the folders under the worktrees' root.

use std::fmt;
use std::path::Path;

use rondo_machine::Lane;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The part that names a run's stand-in for the checkout.
const CHECKOUT: &str = "checkout";
/// How the part that names a lane begins.
const LANE: &str = "lane";
/// How many characters of a step's path go into the name of its branch.
const PATH_IN_BRANCH: usize = 60;

/// The name of a worktree: `RUN`, `RUN-PART`, or either with `+COPY` for a copy. It is stored as that text.
///
/// A run's id holds none of `-`, `+` and `.`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct WorktreeName {
    /// The whole name.
    text: String,
    run_id: String,
    /// Which of the run's worktrees it is. Unset for the run's own.
    part: Option<String>,
}

impl WorktreeName {
    /// The run's own worktree.
    pub fn of_run(run_id: &str) -> Self {
        Self::new(run_id, None)
    }

    /// The worktree that one step of a run makes. `key` tells it from those of the run's other steps.
    pub fn of_step(run_id: &str, key: &str) -> Self {
        Self::new(run_id, Some(&hex::encode(&Sha256::digest(key)[..5])))
    }

    /// A worktree that the run's isolated steps use in turn.
    pub fn of_lane(run_id: &str, Lane { step, number }: &Lane) -> Self {
        Self::new(run_id, Some(&format!("{LANE}{number}-{}", hex::encode(&Sha256::digest(step)[..5]))))
    }

    pub fn is_lane(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.starts_with(LANE))
    }

    /// The branch of the isolated step at `path`, such as `rondo/RUN-each-3-migrate-1a2b3c4d`.
    pub fn branch_of_isolated(run_id: &str, path: &str) -> String {
        let words = path.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| !word.is_empty());
        let mut readable: String = words.map(|word| format!("{word}-")).collect();
        readable.truncate(PATH_IN_BRANCH);
        Self::new(run_id, Some(&(readable + &hex::encode(&Sha256::digest(path)[..4])))).branch()
    }

    /// The worktree that stands in for the user's checkout, which no worker has.
    pub fn of_checkout(run_id: &str) -> Self {
        Self::new(run_id, Some(CHECKOUT))
    }

    /// The name of the worktree at `path`, or of the one that the file at `path` lies beside, such as its lock.
    pub fn of_path(path: &Path) -> Self {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        Self::from(file_name.split('.').next().unwrap_or_default().to_owned())
    }

    /// The name of a copy of this worktree. `key` tells it from other copies.
    pub fn copy(&self, key: &str) -> Self {
        let original = self.original();
        Self { text: format!("{original}+{}", hex::encode(&Sha256::digest(key)[..4])), ..original }
    }

    /// The worktree that this is a copy of, or else this one.
    pub fn original(&self) -> Self {
        Self::new(&self.run_id, self.part.as_deref())
    }

    /// The id of the run that made it.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The branch that Rondo gives it, unless a step names another.
    pub fn branch(&self) -> String {
        format!("rondo/{self}")
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name of a worktree that is no copy.
    fn new(run_id: &str, part: Option<&str>) -> Self {
        let text = match part {
            Some(part) => format!("{run_id}-{part}"),
            None => run_id.to_owned(),
        };
        Self { text, run_id: run_id.to_owned(), part: part.map(str::to_owned) }
    }
}

impl From<String> for WorktreeName {
    fn from(text: String) -> Self {
        let original = text.split('+').next().unwrap_or_default();
        let original = match original.split_once('-') {
            Some((run_id, part)) => Self::new(run_id, Some(part)),
            None => Self::new(original, None),
        };
        Self { text, ..original }
    }
}

impl From<WorktreeName> for String {
    fn from(name: WorktreeName) -> Self {
        name.text
    }
}

impl AsRef<Path> for WorktreeName {
    fn as_ref(&self) -> &Path {
        Path::new(&self.text)
    }
}

impl fmt::Display for WorktreeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_name_is_stored_as_its_text_and_read_back() {
        for (name, text) in [
            (WorktreeName::of_run("r1"), "r1"),
            (WorktreeName::of_step("r1", "abc"), "r1-ba7816bf8f"),
            (WorktreeName::of_checkout("r1"), "r1-checkout"),
            (WorktreeName::of_checkout("r1").copy("abc"), "r1-checkout+ba7816bf"),
        ] {
            assert_eq!(json!(name), text);
            let read: WorktreeName = serde_json::from_value(json!(text)).unwrap();
            assert_eq!((read.run_id(), &read), ("r1", &name));
        }
    }

    #[test]
    fn a_copy_and_a_file_beside_a_worktree_lead_to_the_original() {
        for file in ["r1-checkout", "r1-checkout.lock", "r1-checkout+01234567", "r1-checkout+01234567.json"] {
            let name = WorktreeName::of_path(&Path::new("/data/worktrees").join(file));
            assert_eq!(name.original(), WorktreeName::of_checkout("r1"), "{file}");
        }
    }
}
