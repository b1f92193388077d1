//! Where an isolated step starts, and what it has changed since.

use rondo_git::{Repo, some_of};
use rondo_machine::{Cautions, Code, Failure, FolderChange, LeftOut, StepPath};
use serde::{Deserialize, Serialize};

use crate::{Context, Request, WorktreeName};

/// The files that isolated steps start from.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub commit: String,
    /// Those of the enclosing folder's that hold for the steps' worktrees too.
    pub cautions: Cautions,
}

/// What `steps.ID.change` reads.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    pub branch: String,
    pub tree: String,
    pub files: Vec<String>,
    /// The path of the step.
    pub step: String,
    /// The commit that the step started from.
    pub base: String,
    pub commit: String,
    /// The files that a person or a recovery has changed since an approval. Unset if there was none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_since_approval: Option<Vec<String>>,
    /// What the step, and those merged into it, wrote and `tree` lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

impl Change {
    /// Makes sure that `repo` has its commits, and takes in what a person has since committed on its branch.
    pub fn bring_to(mut self, context: &Context, repo: &Repo) -> Result<Self, Failure> {
        repo.check_branch_name(&self.branch)?;
        let run = WorktreeName::from(self.branch.trim_start_matches("rondo/").to_owned());
        for commit in [&self.commit, &self.base] {
            if commit.is_empty() || !commit.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                return Err(Failure::new(Code::InvalidInput, format!("`{commit}` in a change is not a commit's id"))
                    .with_hint("pass `steps.ID.change` as it is"));
            }
            repo.require_commit(context.request.hosted.as_ref().map(|_| run.run_id()), commit)?;
        }
        // A worker's own branches mean nothing to anyone.
        if context.request.hosted.is_none()
            && let Some(tip) = repo.tip(&self.branch)?
            && tip != self.commit
        {
            if !repo.holds(&tip, &self.base)? {
                let message = format!("`{}` no longer starts where step `{}` did", self.branch, self.step);
                let hint =
                    format!("put it back with `git branch -f {} {}`, then resume the run", self.branch, self.commit);
                return Err(Failure::new(Code::Conflict, message).with_hint(hint));
            }
            if let Some(changed) = &mut self.changed_since_approval {
                changed.extend(repo.changed_files(&self.commit, &tip)?);
            }
            (self.tree, self.files) = (repo.tree_of(&tip)?, repo.changed_files(&self.base, &tip)?);
            self.commit = tip;
        }
        Ok(self)
    }
}

/// The path of the step that the launch is a chore of.
fn step_of(request: &Request) -> StepPath {
    request.launch.path.parent().unwrap_or_default()
}

/// The branch of the step that the launch is a chore of.
pub(super) fn branch_of(request: &Request) -> String {
    WorktreeName::branch_of_isolated(&request.run_id, step_of(request).as_str())
}

/// Carries out `Chore::Start`.
pub(super) fn record_start(context: &Context) -> Result<Start, Failure> {
    let (tracker, request) = (context.tracker()?, &context.request);
    let repo = tracker.repo();
    let head = repo.first_commit_made()?;
    let present = tracker.present_files()?;
    let at = present.checkpoint;
    // The commit also marks the files as a run's work, on which `setup` may not reach every host.
    let commit = if at.fork == head && present.tree == repo.head_tree()? {
        head
    } else {
        repo.record_start(&present.tree, &head, step_of(request).as_str(), &request.step_key())?
    };
    if request.hosted.is_some() {
        repo.share_commit(&request.run_id, None, &commit)?;
    }
    let changed_since_asked = at.cautions.changed_since_asked.map(|_| Vec::new());
    let cautions = Cautions { changed_since_asked, made_by_check: at.cautions.made_by_check, ..Cautions::default() };
    Ok(Start { commit, cautions })
}

/// Carries out `Chore::Keep`.
pub(super) fn keep(context: &Context, start: Start) -> Result<Change, Failure> {
    let (tracker, request) = (context.tracker()?, &context.request);
    let (repo, branch, step) = (tracker.repo(), branch_of(request), step_of(request));
    let (commit, at) = tracker.keep_on(&branch, &format!("Keep the change of `{step}`"), &request.step_key())?;
    let has_open_conflict = at.cautions.merges.values().any(|merge| !merge.marked.is_empty());
    if has_open_conflict || !at.left_out.is_empty() {
        tracker.stay_on(&branch)?;
        context.found.folder_change.get_or_init(|| FolderChange::Occupied);
    }
    if !at.left_out.is_empty() {
        let files = some_of(&Vec::from_iter(at.left_out.iter().map(|file| file.path.clone())));
        context.activity(&format!("{} stays, as it has the only copy of {files}", repo.root().display()));
    }
    if request.hosted.is_some() {
        repo.share_commit(&request.run_id, Some(&branch), &commit)?;
    }
    let own = at.left_out.into_iter().chain(tracker.dropped_files()?);
    let mut left_out = Vec::from_iter(own.map(|file| LeftOut { step: Some(step.to_string()), ..file }));
    left_out.extend(at.cautions.left_behind);
    LeftOut::condense(&mut left_out);
    Ok(Change {
        branch,
        files: repo.changed_files(&start.commit, &commit)?,
        tree: at.tree,
        step: step.to_string(),
        base: start.commit,
        commit,
        changed_since_approval: at.cautions.changed_since_asked,
        left_out,
    })
}
