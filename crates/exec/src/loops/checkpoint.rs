//! The parts of a loop that call no model: begin, apply and finish.

use std::path::PathBuf;
use std::{fs, io};

use rondo_machine::{Code, Ending, Failure};

use super::record::{Applied, Begun, Finished};
use super::scene::{Scene, damaged};
use crate::git::{Include, Repo, some_of};
use crate::{Context, plan};

const SUBJECT_LENGTH: usize = 72;

pub(super) fn begin(context: &Context) -> Result<Ending, Failure> {
    let repo = Repo::open(&context.request.folder)?.within(context);
    let tree = repo.write_tree()?;
    if context.request.worktree.is_none() && !own_trees(context).join(&tree).exists() {
        let dirty = repo.dirty_files()?;
        if !dirty.is_empty() {
            let place = repo.root().display();
            let message = format!("a loop needs a clean tree, and {place} has uncommitted work: {}", some_of(&dirty));
            return Err(Failure::new(Code::Setup, message)
                .with_hint("commit or stash it and resume the run, or give the job `isolation: worktree`"));
        }
    }
    context.done(&Begun { tree })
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
    let request = &scene.context.request;
    let tree = scene.repo.write_tree()?;
    let changed_files = scene.own_changes(&tree, &[])?;
    // Unapproved work never lands on a branch of the user's.
    let commit_sha = if request.may_commit && (approved || request.worktree.is_some()) {
        commit(scene, &changed_files, approved)?
    } else {
        let folder = own_trees(scene.context);
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&tree), ""))?;
        None
    };
    scene.context.done(&Finished {
        result: scene.result(),
        commit_sha,
        changed_files: &changed_files,
        iterations: scene.written.len(),
        reviews: &scene.reviews,
    })
}

/// Names the uncommitted trees that this run's loops left, on which its later loops may begin.
fn own_trees(context: &Context) -> PathBuf {
    context.dir.with_file_name("loops").join(&context.request.run_id)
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
