//! Brings the changes of isolated steps into the step's folder, in order. They arrive as uncommitted work.
//!
//! All are merged apart from the folder first, so a conflict leaves it as it was. Only for a repair does it get the
//! changes up to the one that conflicts, with markers. Its checkpoint then says from where the next launch goes on.

use std::collections::BTreeSet;

use rondo_git::{Combined, Owner, some_of};
use rondo_machine::{Cautions, Code, Failure, LeftOut, MergeProgress};
use serde::{Deserialize, Serialize};

use super::Change;
use crate::Context;
use crate::landing::files::digest;

/// How many of the files that merged steps have left behind a checkpoint names.
const MOST_LEFT_BEHIND: usize = 50;

/// The output of a merge.
#[derive(Serialize)]
pub(crate) struct Merged {
    /// The folder's files afterwards.
    tree: String,
    /// The files that the changes are about.
    files: BTreeSet<String>,
    branches: Vec<MergedBranch>,
}

/// The branch of a change that was merged, and the commit at which its step left it.
#[derive(Serialize, Deserialize)]
pub struct MergedBranch {
    pub branch: String,
    pub commit: String,
}

pub(crate) fn merge(context: &Context, changes: Vec<Change>, takes_repairs: bool) -> Result<Merged, Failure> {
    let tracker = context.tracker()?;
    let (repo, root) = (tracker.repo(), tracker.repo().root().display());
    let commits = Vec::from_iter(changes.iter().map(|change| change.commit.as_str())).join(" ");
    let key = digest(format!("{} {commits}", context.request.step_key()));
    let branches =
        changes.iter().map(|it| MergedBranch { branch: it.branch.clone(), commit: it.commit.clone() }).collect();
    let changes = changes.into_iter().map(|change| change.bring_to(context, repo)).collect::<Result<Vec<_>, _>>()?;

    tracker.undo_cut_off_merge()?;
    let present = tracker.present_files()?;
    let earlier = present.checkpoint.cautions.merges.get(&key);
    let MergeProgress { merged, marked } = earlier.cloned().unwrap_or_default();
    let unresolved = repo.still_marked(&marked, &present.tree)?;
    if !unresolved.is_empty() {
        return Err(Failure::new(
            Code::SentBack,
            format!("there are still conflict markers in {}", some_of(&unresolved)),
        )
        .with_stderr(format!("These files still have conflict markers:\n{}", unresolved.join("\n")))
        .with_hint(format!("resolve them in {root}, then resume the run")));
    }

    let (mut tree, mut progress) = (present.tree.clone(), MergeProgress { merged, marked: Vec::new() });
    let mut sent_back = None;
    while let (Some(change), None) = (changes.get(progress.merged), &sent_back) {
        let before = &changes[..progress.merged];
        progress.merged += 1;
        tree = match repo.combine(&tree, &change.base, &change.commit)? {
            Combined::Tree(tree) => tree,
            // Rondo puts no markers in a person's checkout.
            Combined::Conflict { files, marked: Some(tree) } if takes_repairs && tracker.owner() == Owner::Rondo => {
                let code = if earlier.is_some() { Code::Overtaken } else { Code::SentBack };
                let details = format!("These files now have conflict markers:\n{}", files.join("\n"));
                let failure = Failure::new(code, conflict(change, before, &files)).with_stderr(details);
                sent_back = Some(failure.with_hint(format!("resolve the markers in {root}, then resume the run")));
                progress.marked = files;
                tree
            }
            Combined::Conflict { files, .. } => {
                let outcome = if earlier.is_some() { "nothing more was merged" } else { "nothing was merged" };
                let message = format!("{}; {outcome}", conflict(change, before, &files));
                return Err(Failure::new(Code::Conflict, message).with_hint(remedy(context, change)));
            }
        };
    }

    let is_remembered = earlier.is_some() || sent_back.is_some();
    let arriving = &changes[merged..progress.merged];
    tracker.write_merged(&present, &tree, |cautions| {
        arriving.iter().for_each(|change| pass_on_approval(change, cautions));
        cautions.left_behind.extend(arriving.iter().flat_map(|change| change.left_out.clone()));
        LeftOut::condense(&mut cautions.left_behind);
        cautions.left_behind.truncate(MOST_LEFT_BEHIND);
        if is_remembered {
            cautions.merges.insert(key, progress);
        }
    })?;
    match sent_back {
        Some(failure) => Err(failure),
        None => Ok(Merged { tree, branches, files: changes.into_iter().flat_map(|change| change.files).collect() }),
    }
}

/// Has a delivery ask again about what a person or a recovery did to `change` after an approval.
fn pass_on_approval(change: &Change, cautions: &mut Cautions) {
    if let Some(files) = &change.changed_since_approval {
        let known = cautions.changed_since_asked.get_or_insert_default();
        known.extend(files.iter().cloned());
        known.sort();
        known.dedup();
    }
}

/// Says that `change` conflicts in `files`, and with which of those `before` it.
fn conflict(change: &Change, before: &[Change], files: &[String]) -> String {
    let rivals = before.iter().filter(|other| other.files.iter().any(|file| files.contains(file)));
    let rivals = Vec::from_iter(rivals.map(|other| format!("`{}`", other.step)));
    let with =
        if rivals.is_empty() { "the folder's own edits".into() } else { format!("that of {}", some_of(&rivals)) };
    format!("the change of `{}` conflicts with {with} in {}", change.step, some_of(files))
}

fn remedy(context: &Context, change: &Change) -> String {
    let repair = "In a run's worktree, `merge: repair` has an agent resolve conflicts in text";
    if context.request.hosted.is_some() {
        return format!("the change stays on the branch `{}`. {repair}", change.branch);
    }
    format!(
        "commit a version that merges in `git worktree add FOLDER {}`, then resume the run. {repair}",
        change.branch
    )
}
