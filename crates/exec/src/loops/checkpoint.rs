//! The parts of a loop that call no model: begin, apply and finish.

use std::io;

use rondo_machine::{Code, Ending, Failure};

use super::record::{Applied, Begun, Finished};
use super::scene::{Scene, damaged};
use crate::git::{Include, Repo, some_of};
use crate::{Context, plan};

const SUBJECT_LENGTH: usize = 72;

pub(super) fn begin(context: &Context) -> Result<Ending, Failure> {
    let repo = Repo::open(&context.request.folder)?.within(context);
    if !is_runs_own(context, &repo) {
        let mut dirty = repo.dirty_files()?;
        // What has changed in the checkout since the run was created counts as the work of its earlier steps.
        if repo.root() == context.request.workspace.canonicalize()? {
            dirty.retain(|file| context.request.dirty_at_start.contains(file));
        }
        if !dirty.is_empty() {
            let place = repo.root().display();
            let message = format!("a loop needs a clean tree, and {place} has uncommitted work: {}", some_of(&dirty));
            return Err(Failure::new(Code::Setup, message)
                .with_hint("commit or stash it and resume the run, or give the job `isolation: worktree`"));
        }
    }
    context.done(&Begun { tree: repo.write_tree()? })
}

/// Whether Rondo made this working tree, so that nothing in it is the user's.
fn is_runs_own(context: &Context, repo: &Repo) -> bool {
    context.request.worktrees_root.canonicalize().is_ok_and(|worktrees| repo.root().starts_with(worktrees))
}

pub(super) fn apply(scene: &Scene) -> Result<Ending, Failure> {
    let written = scene.written.last().ok_or_else(|| damaged("its plan"))?;
    let changes = written.changes.iter().map(|change| change.try_map(|blob| scene.context.host.get(blob)));
    plan::apply(&scene.folder, &changes.collect::<io::Result<Vec<_>>>()?)?;

    let tree = scene.repo.write_tree()?;
    let changed_files = scene.own_changes(&tree, &[])?;
    let diff = scene.repo.diff_paths(&scene.begun.tree, &tree, &changed_files)?;
    scene.context.done(&Applied { changed_files, diff, tree })
}

pub(super) fn finish(scene: &Scene, approved: bool) -> Result<Ending, Failure> {
    let tree = scene.repo.write_tree()?;
    let changed_files = scene.own_changes(&tree, &[])?;
    // Unapproved work never lands on a branch of the user's.
    let commits = scene.context.request.may_commit && (approved || is_runs_own(scene.context, &scene.repo));
    let commit_sha = if commits { commit(scene, &changed_files, approved)? } else { None };
    scene.context.done(&Finished {
        result: scene.result(),
        commit_sha,
        changed_files: &changed_files,
        iterations: scene.written.len(),
        reviews: &scene.reviews,
    })
}

fn commit(scene: &Scene, files: &[String], approved: bool) -> Result<Option<String>, Failure> {
    let request = &scene.context.request;
    // After a resume, the attempt that was kept gives way to this commit.
    let kept = format!("{}/{}/keep", request.run_id, scene.work.step);
    scene.repo.retract(&kept)?;
    if files.is_empty() {
        return Ok(None);
    }
    let given = scene.written.iter().rev().find_map(|written| written.plan.commit_message.clone());
    let message = given.unwrap_or_else(|| {
        let request = scene.request();
        request.trim().lines().next().unwrap_or(&scene.work.activity.name).chars().take(SUBJECT_LENGTH).collect()
    });
    let (message, key) = if approved {
        (message, request.step_key())
    } else {
        (format!("NOT APPROVED: {message}\n\nThe loop ran out of rounds or tokens. This is its last attempt."), kept)
    };
    match scene.repo.commit(Include::Paths(files), &message, &key)? {
        Some(commit) => Ok(Some(commit.sha)),
        // Somebody else has committed the change already.
        None => scene.repo.head(),
    }
}
