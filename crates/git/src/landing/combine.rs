//! Merges changes as trees, and puts the result in a working tree without moving its branch or touching its index.

use std::fs;
use std::io;
use std::path::PathBuf;

use rondo_machine::{Cautions, Code, Failure};
use serde::{Deserialize, Serialize};

use super::conflicts::mark_all;
use super::files::{Exchange, Plan};
use super::replay::Merge;
use crate::{Author, PresentFiles, Repo, Tracker, Writer, remove_all, some_of};

/// The file in a working tree's git folder that describes the exchange under way.
const NOTE: &str = "rondo-merging.json";
/// What conflict markers call the files that a change is merged into.
const MERGED_SO_FAR: &str = "the other changes";
/// A merge stands for the steps whose changes it brings.
const WRITER: Writer = Writer { author: Author::Step, is_agent: false };

/// What came of [`Repo::combine`].
#[derive(Debug, PartialEq, Eq)]
pub enum Combined {
    Tree(String),
    /// These files conflict. `marked` is the tree with markers in them, if all of them are text.
    Conflict {
        files: Vec<String>,
        marked: Option<String>,
    },
}

/// All that is needed to undo an exchange.
#[derive(Serialize, Deserialize)]
struct Note {
    files: Exchange,
    cautions: Cautions,
}

impl Repo {
    /// Gives the tree `onto` what was changed between `from` and `to`. No working tree is touched.
    pub fn combine(&self, onto: &str, from: &str, to: &str) -> Result<Combined, Failure> {
        let merge = Merge::of(self, [onto, from, to], [MERGED_SO_FAR, "this change"])?;
        if merge.is_clean {
            return Ok(Combined::Tree(merge.tree()?));
        }
        let files = merge.conflicts()?;
        let is_text = !files.is_empty() && mark_all(&merge, MERGED_SO_FAR)?;
        Ok(Combined::Conflict { files, marked: if is_text { Some(merge.tree()?) } else { None } })
    }
}

impl Tracker {
    /// Exchanges the `present` files for those of the tree `to`, all or none, as a step's work. `amend` changes the
    /// cautions along with them.
    pub fn write_merged(
        &self,
        present: &PresentFiles,
        to: &str,
        amend: impl FnOnce(&mut Cautions),
    ) -> Result<(), Failure> {
        let written = self.exchange(present, to, amend);
        if written.is_err() {
            self.undo_cut_off_merge()?;
        }
        Exchange::clear(self.repo().root())?;
        let missing = self.differences_among(&written?, to)?;
        if missing.is_empty() {
            return Ok(());
        }
        let (files, root) = (some_of(&missing), self.repo().root().display());
        Err(Failure::new(
            Code::Conflict,
            format!("{files} was merged into {root}, but would be left out of commits there"),
        )
        .with_hint("if git ignores it, run `git add --force` on it; then resume the run"))
    }

    /// Puts back the files and cautions of a [`Self::write_merged`] that did not get to its end.
    pub fn undo_cut_off_merge(&self) -> Result<(), Failure> {
        let file = self.note_file()?;
        let Ok(bytes) = fs::read(&file) else { return Ok(()) };
        let Note { files, cautions } = serde_json::from_slice(&bytes).map_err(io::Error::from)?;
        let writing = self.begin(WRITER)?;
        if files.is_staged() {
            files.undo()?;
        }
        writing.end()?;
        self.amend_cautions(|now| *now = cautions)?;
        remove_all(&file)?;
        Ok(Exchange::clear(self.repo().root())?)
    }

    /// Does the exchange, and gives the files that it was about.
    fn exchange(
        &self,
        present: &PresentFiles,
        to: &str,
        amend: impl FnOnce(&mut Cautions),
    ) -> Result<Vec<String>, Failure> {
        let (repo, root) = (self.repo(), self.repo().root());
        let changed = repo.changed_files(&present.tree, to)?;
        let mut plan = Plan::over_uncommitted(repo, &present.tree, to, &present.generated)?;
        plan.in_the_way.extend(present.withheld.iter().filter(|file| changed.contains(file)).cloned());
        if !plan.in_the_way.is_empty() {
            let message = format!("merging would overwrite {} in {}", some_of(&plan.in_the_way), root.display());
            return Err(Failure::new(Code::Conflict, format!("{message}; nothing was merged"))
                .with_hint("move that away, then resume the run"));
        }
        let files = plan.stage(repo, to)?;
        let edited = self.differences_among(&changed, &present.tree)?;
        let note = Note { files, cautions: present.checkpoint.cautions.clone() };
        let note_file = self.note_file()?;
        rondo_sandbox::files::replace(&note_file, &serde_json::to_vec(&note).map_err(io::Error::from)?)?;
        self.amend_cautions(amend)?;

        let writing = self.begin(WRITER)?;
        if !edited.is_empty() || !plan.still_holds(root) {
            writing.end()?;
            let message = format!("files in {} were edited during the merge; nothing was merged", root.display());
            return Err(Failure::new(Code::Conflict, message).with_hint("resume the run to merge again"));
        }
        note.files.carry_out()?;
        remove_all(&note_file)?;
        Exchange::clear(root)?;
        writing.end()?;
        Ok(changed)
    }

    /// Those of `files` that are now not as `tree` has them.
    fn differences_among(&self, files: &[String], tree: &str) -> Result<Vec<String>, Failure> {
        let files: std::collections::HashSet<_> = files.iter().collect();
        let mut differing = self.repo().changed_files(&self.present_files()?.tree, tree)?;
        differing.retain(|file| files.contains(file));
        Ok(differing)
    }

    fn note_file(&self) -> Result<PathBuf, Failure> {
        self.repo().git_path(NOTE)
    }
}
