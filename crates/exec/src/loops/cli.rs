//! A turn on a CLI harness, where the agent reads and edits the folder with its own tools.

use rondo_machine::{Code, Ending, Failure, Outcome, Reason};
use rondo_spec::activity::Access;

use super::record::Written;
use super::scene::Scene;
use super::turn::{Role, Setback, Turn, again};
use super::{contract, prompt};
use crate::agent;
use crate::git::some_of;
use crate::plan::{Fault, MAX_BYTES, MAX_OPERATIONS, Plan, path, reply};

pub(super) fn take(turn: &Turn) -> Result<Outcome, Failure> {
    let scene = &turn.scene;
    let access = if turn.role == Role::Writer { Access::Write } else { Access::ReadOnly };
    if access == Access::ReadOnly {
        // What an earlier launch of this turn changed is still there, and must not pass on a resume.
        refuse_changes(turn, "files changed before the read-only turn")?;
    }
    let head = scene.repo.head()?;
    let prompt = format!("{}\n\n{}", prompt::system(turn), prompt::task(turn));
    let turned = agent::turn(scene.context, &agent::Turn { prompt: &prompt, access, schema: None });

    let conversation = turned.conversation.clone();
    Ok(turned.conclude(|answer| {
        if scene.repo.head()? != head {
            let message = format!("a commit was made during the turn of `{}`; only Rondo commits", turn.player.id);
            return Err(Failure::new(Code::Policy, message)
                .with_hint(format!("look at `git log` in {}, then resume the run", scene.folder.display())));
        }
        match understand(turn, &answer.text) {
            Ok(ending) => Ok(ending),
            Err(Setback::Fault(Fault(why))) => Ok(again(Reason::Repair(why), conversation)),
            Err(Setback::Failure(failure)) => Err(failure),
        }
    }))
}

fn understand(turn: &Turn, text: &str) -> Result<Ending, Setback> {
    if turn.role != Role::Writer {
        refuse_changes(turn, "files changed during the read-only turn")?;
    }
    let object = reply::object(text, turn.role.keys());
    match turn.role {
        Role::Proposer => turn.propose(object?),
        Role::Reviewer => turn.review(&object?),
        // The edits are the work. Closing in prose is no fault unless the contract wants a `result`.
        Role::Writer => write(turn, Plan::from_object(object.unwrap_or_default())?),
    }
}

fn refuse_changes(turn: &Turn, what: &str) -> Result<(), Failure> {
    let scene = &turn.scene;
    let files = scene.repo.changed_files(scene.tree(), &scene.repo.write_tree()?)?;
    if files.is_empty() {
        return Ok(());
    }
    Err(Failure::new(Code::Policy, format!("{what} of `{}`: {}", turn.player.id, some_of(&files))).with_hint(format!(
        "in {}, delete new files and put others back with `git restore --source={} FILE`, then resume the run",
        scene.repo.root().display(),
        scene.tree()
    )))
}

fn write(turn: &Turn, plan: Plan) -> Result<Ending, Setback> {
    let scene = &turn.scene;
    let tree = scene.repo.write_tree()?;
    let changed_files = scene.repo.changed_files(scene.tree(), &tree)?;
    let diff = checked_diff(scene, &changed_files, &tree)?;
    let changed = !scene.own_changes(&tree, &changed_files)?.is_empty();
    contract::check(&scene.contract.shape, plan.result.as_ref(), changed, |file| scene.folder.join(file).is_file())?;

    let (agent, plan) = (turn.player.id.clone(), Plan { operations: Vec::new(), ..plan });
    Ok(scene.context.done(&Written { agent, plan, changed_files, diff: Some(diff), changes: Vec::new() })?)
}

/// The agent's edits, held to the paths and limits of a plan.
fn checked_diff(scene: &Scene, files: &[String], tree: &str) -> Result<String, Setback> {
    if files.len() > MAX_OPERATIONS {
        let why = format!("{} files changed, such as {}; the limit is 1,000", files.len(), some_of(files));
        return Err(Fault(why).into());
    }
    for file in files {
        path::resolve(scene.repo.root(), file).map_err(|why| Fault(format!("{why}; undo your change to it")))?;
    }
    let diff = scene.repo.diff(scene.tree(), tree)?;
    if diff.len() > MAX_BYTES {
        return Err(Fault("the change is over the limit of 16 MiB".into()).into());
    }
    Ok(diff)
}
