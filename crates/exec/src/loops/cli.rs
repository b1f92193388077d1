//! A turn on a CLI harness, where the agent reads and edits the folder with its own tools.

use rondo_git::{Changes, DiffLimit, some_of};
use rondo_machine::{Code, Ending, Failure, Outcome, Reason};
use rondo_spec::activity::Access;

use super::record::Written;
use super::state::LoopState;
use super::turn::{Role, Setback, Turn, again};
use super::{contract, prompt};
use crate::agents::{self, TurnRequest};
use crate::plan::{MAX_BYTES, MAX_OPERATIONS, Plan, UnusableReply, path, reply};

pub(super) fn take(turn: &Turn) -> Result<Outcome, Failure> {
    let state = &turn.state;
    let access = if turn.role == Role::Writer { Access::Write } else { Access::ReadOnly };
    if access == Access::ReadOnly {
        // What an earlier launch of this turn changed is still there, and must not pass on a resume.
        refuse_changes(turn, "files changed before the read-only turn")?;
    }
    let head = state.repo.head()?;
    let prompt = format!("{}\n\n{}", prompt::system(turn), prompt::task(turn));
    let result = agents::turn(state.context, &TurnRequest { prompt: &prompt, access, schema: None });

    let conversation = result.conversation.clone();
    Ok(result.conclude(|answer| {
        if state.repo.head()? != head {
            let message = format!("a commit was made during the turn of `{}`; only Rondo commits", turn.player.id);
            return Err(Failure::new(Code::Policy, message)
                .with_hint(format!("look at `git log` in {}, then resume the run", state.folder.display())));
        }
        match understand(turn, &answer.text) {
            Ok(ending) => Ok(ending),
            Err(Setback::Unusable(UnusableReply(why))) => Ok(again(Reason::Repair(why), conversation)),
            Err(Setback::Failure(failure)) => Err(failure),
        }
    }))
}

fn understand(turn: &Turn, text: &str) -> Result<Ending, Setback> {
    if turn.role != Role::Writer {
        refuse_changes(turn, "files changed during the read-only turn")?;
    }
    let keys = turn.role.keys();
    match turn.role {
        Role::Proposer => turn.propose(reply::object(text, keys)?),
        Role::Reviewer => turn.review(&reply::object(text, keys)?),
        // The edits are the work. Closing in prose is no fault unless the contract wants a `result`.
        Role::Writer => write(turn, Plan::from_object(reply::any_object(text, keys)?.unwrap_or_default())?),
    }
}

fn refuse_changes(turn: &Turn, what: &str) -> Result<(), Failure> {
    let state = &turn.state;
    let files = state.repo.changed_files(state.tree(), &state.tree_now()?)?;
    if files.is_empty() {
        return Ok(());
    }
    Err(Failure::new(Code::Policy, format!("{what} of `{}`: {}", turn.player.id, some_of(&files))).with_hint(format!(
        "in {}, delete new files and put others back with `git restore --source={} FILE`, then resume the run",
        state.repo.root().display(),
        state.tree()
    )))
}

fn write(turn: &Turn, plan: Plan) -> Result<Ending, Setback> {
    let state = &turn.state;
    let tree = state.tree_now()?;
    let changed_files = state.repo.changed_files(state.tree(), &tree)?;
    let diff = checked_diff(state, &changed_files, &tree)?;
    let changed = !state.own_changes(&tree, &changed_files)?.is_empty();
    contract::check(&state.contract.shape, plan.result.as_ref(), changed, |file| state.folder.join(file).is_file())?;

    let (agent, plan) = (turn.player.id.clone(), Plan { operations: Vec::new(), ..plan });
    Ok(state.context.done(&Written { agent, plan, changed_files, diff: Some(diff), changes: Vec::new() })?)
}

/// The agent's edits, held to the paths and limits of a plan.
fn checked_diff(state: &LoopState, files: &[String], tree: &str) -> Result<String, Setback> {
    if files.len() > MAX_OPERATIONS {
        let why = format!("{} files changed, such as {}; the limit is 1,000", files.len(), some_of(files));
        return Err(UnusableReply(why).into());
    }
    for file in files {
        path::resolve(state.repo.root(), file)
            .map_err(|why| UnusableReply(format!("{why}; undo your change to it")))?;
    }
    let diff = Changes::between(state.repo.clone(), state.tree(), tree).readable()?;
    if diff.size > MAX_BYTES as u64 {
        return Err(UnusableReply("the change is over the limit of 16 MiB".into()).into());
    }
    Ok(diff.abridged(DiffLimit::STORED)?)
}
