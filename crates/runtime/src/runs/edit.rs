//! Approving the files as a person has just mended them.

use std::path::Path;

use rondo_git::fingerprint;
use rondo_machine::{Event, StepPath};

use super::decide::{check_comment, open_question};
use super::{Decided, Decision, Question, decide, questions};
use crate::access::{self, Role};
use crate::engine::{self, Editor};
use crate::lock::POLL;
use crate::{Caller, Error, Result, Run, RunStatus};

/// Lets a person edit the files of an approval, and gives `decision` on the result. If anything else may have written
/// meanwhile, the decision is outdated like any other.
pub fn decide_after_editing(caller: &Caller, run: &Run, decision: &Decision, edit: Editor) -> Result<Decided> {
    caller.check(Role::Operator, &run.workspace)?;
    check_comment(decision)?;
    let (runtime, engine) = (&caller.runtime, engine::of(run));
    let events_before = runtime.store.journal_length(run.key)?;
    let Question { step, number, files, .. } = open_question(caller, run, decision)?;
    let Some(files) = files else {
        return Err(Error::invalid(format!("`{step}` asks about no files")).with_hint("leave out `--edit`"));
    };
    if runtime.stored_run(&run.id)?.status != RunStatus::Waiting {
        return Err(Error::refused("other steps are at work, and what they write would be approved unseen")
            .with_hint(format!("wait until `rondo show {}` says that the run is waiting", run.id)));
    }
    let on_question = |number| Decision { question: Some(number), ..decision.clone() };
    if engine.files().have_changed(runtime, run, &files)? {
        return decide(caller, run, &on_question(number));
    }

    engine.files().edit(runtime, run, &files, edit)?;
    let folder = access::after_moves(runtime, &run.workspace, Path::new(&files.folder))?;
    let as_left = fingerprint(&folder)?;
    let was_alone = runtime.store.journal_length(run.key)? == events_before;
    if !was_alone || !engine.files().have_changed(runtime, run, &files)? {
        return decide(caller, run, &on_question(number));
    }
    // The approval names a checkpoint, so the step records the files anew and asks about those.
    let outdated = Event::Outdated { path: step.clone(), question: number };
    let handle = engine::post(runtime, run, engine.claim(runtime, &run.id)?, &[outdated])?;
    handle.ok_or_else(|| Error::refused(format!("`{step}` has already been decided")))?.detach()?;
    let number = next_question(caller, run, &step)?;
    if fingerprint(&folder)? != as_left {
        return Err(Error::refused("the files changed again after the edit, so they were not approved")
            .with_hint(format!("look at `rondo diff {}`, then decide again", run.id)));
    }
    decide(caller, &runtime.stored_run(&run.id)?, &on_question(number))
}

/// Waits until `step` asks again, and gives the number of that question.
fn next_question(caller: &Caller, run: &Run, step: &StepPath) -> Result<u64> {
    loop {
        let is_at_work =
            matches!(engine::current(&caller.runtime, &run.id)?.status, RunStatus::Queued | RunStatus::InProgress);
        if let Some(question) = questions(caller, run)?.into_iter().find(|it| it.step == *step && it.files.is_some()) {
            return Ok(question.number);
        }
        if !is_at_work {
            return Err(Error::refused(format!("the edits are kept, but `{step}` has not asked about them"))
                .with_hint(format!("`rondo show {}` tells where the run stands", run.id)));
        }
        std::thread::sleep(POLL);
    }
}
