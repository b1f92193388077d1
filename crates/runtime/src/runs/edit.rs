//! Approving the files as a person has just mended them: where they are, or on a copy.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use rondo_git::{TreeEntry, fingerprint};
use rondo_machine::{Edit, EditResult, Event, FileContent, FilesToApprove, Payload, StepPath};
use serde::{Deserialize, Serialize};

use super::decide::check_comment;
use super::questions::open_question;
use super::{Decided, Decision, Question, decide, questions};
use crate::access::{self, Role};
use crate::engine::{self, Editor};
use crate::lock::POLL;
use crate::{Caller, Error, Result, Run, RunStatus};

/// The most that a copy of the files holds.
const MOST_BYTES: u64 = 32 << 20;
/// How long a step may take to ask about the edited files. It may be waiting for a worker.
const PATIENCE: Duration = Duration::from_secs(300);

/// A copy of the files that an approval is about.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FilesToEdit {
    /// The number of the question.
    pub question: u64,
    pub tree: String,
    /// The files that the run has changed or added.
    pub changed: Vec<FileContent>,
    /// The others, if they were asked for and all fit.
    pub unchanged: Vec<FileContent>,
    /// The paths of what the tree holds besides: links, submodules, files under a filter, and files that are not given.
    pub omitted: Vec<String>,
}

/// What a person has changed in such a copy.
#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EditedFiles {
    /// The `tree` of the copy.
    pub tree: String,
    /// The files to write or delete.
    pub files: Vec<FileContent>,
    #[serde(default)]
    #[schema(max_length = 4000)]
    pub comment: Option<String>,
}

/// An approval whose files may be edited now.
struct Editable {
    step: StepPath,
    number: u64,
    files: FilesToApprove,
}

/// Whether the run's files are on the machine of its store, so that they can be edited where they are.
pub fn has_local_files(run: &Run) -> bool {
    engine::of(run).files().are_local()
}

/// Lets a person edit the files of an approval, and gives `decision` on the result. If anything else may have written
/// meanwhile, the decision is outdated like any other.
pub fn decide_after_editing(caller: &Caller, run: &Run, decision: &Decision, edit: Editor) -> Result<Decided> {
    let (runtime, engine) = (&caller.runtime, engine::of(run));
    let events_before = runtime.store.journal_length(run.key)?;
    let Editable { step, number, files } = editable(caller, run, decision)?;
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
    let (number, _) = ask_anew(caller, run, &step, number, None)?;
    if fingerprint(&folder)? != as_left {
        return Err(Error::refused("the files changed again after the edit, so they were not approved")
            .with_hint(format!("look at `rondo diff {}`, then decide again", run.id)));
    }
    decide(caller, &runtime.stored_run(&run.id)?, &on_question(number))
}

/// Gives a copy of the changed files of an approval and, with `all`, of the others too.
pub fn files_to_edit(caller: &Caller, run: &Run, decision: &Decision, all: bool) -> Result<FilesToEdit> {
    let Editable { number, files, .. } = editable_as_copy(caller, run, decision)?;
    let (repo, start) = engine::of(run).files().asked_tree(&caller.runtime, run, &files)?;
    let start = match start {
        Some(start) if repo.resolve(&start)?.is_some() => start,
        _ => repo.head_tree()?,
    };
    let changed_paths = BTreeSet::from_iter(repo.changed_files(&start, &files.tree)?);
    let entries = repo.entries_of(&files.tree)?;
    let plain_files = entries.iter().filter(|entry| entry.is_plain);
    let (mut changed, mut unchanged): (Vec<_>, Vec<_>) = plain_files.partition(|it| changed_paths.contains(&it.path));
    let size = |entry: &&TreeEntry| entry.size.unwrap_or_default();
    if !all || changed.iter().chain(&unchanged).map(size).sum::<u64>() > MOST_BYTES {
        unchanged.clear();
    }
    let mut room = MOST_BYTES;
    changed.retain(|entry| room.checked_sub(size(entry)).inspect(|left| room = *left).is_some());
    let given = BTreeSet::from_iter(changed.iter().chain(&unchanged).map(|entry| &entry.path));
    Ok(FilesToEdit {
        question: number,
        omitted: entries.iter().map(|entry| &entry.path).filter(|path| !given.contains(path)).cloned().collect(),
        changed: repo.contents_of(&changed)?,
        unchanged: repo.contents_of(&unchanged)?,
        tree: files.tree,
    })
}

/// Writes an edit of such a copy into the run's files, wherever they are, and gives `decision` on the result. If the
/// files are no longer those that were copied, nothing is written and the decision is outdated like any other.
pub fn decide_with_edit(caller: &Caller, run: &Run, decision: &Decision, edit: Edit) -> Result<Decided> {
    let runtime = &caller.runtime;
    let Editable { step, number, files } = editable_as_copy(caller, run, decision)?;
    let mut paths = BTreeSet::new();
    for (at, file) in edit.files.iter().enumerate() {
        if !file.has_plain_path() || !paths.insert(&file.path) {
            let rule = "it is a path from the repository's root, without `.`, `..` or `.git`, and is given once";
            return Err(Error::field(&format!("files[{at}].path"), rule));
        }
    }
    if edit.tree != files.tree {
        return Err(Error::refused(format!("the edit is of other files than `{step}` asks about now"))
            .with_hint("get the files again, and edit those"));
    }
    let on_question = |number| Decision { question: Some(number), ..decision.clone() };
    if edit.files.is_empty() || engine::of(run).files().have_changed(runtime, run, &files)? {
        return decide(caller, run, &on_question(number));
    }
    let (number, files) = ask_anew(caller, run, &step, number, Some(Payload::store(&edit, &runtime.store.blobs)?))?;
    let why = match files.edit {
        Some(EditResult::Written(tree)) if tree == files.tree => {
            return decide(caller, &runtime.stored_run(&run.id)?, &on_question(number));
        }
        Some(EditResult::Refused(why)) => why,
        _ => "other files changed too".to_owned(),
    };
    Err(Error::refused(format!("nothing was approved: {why}"))
        .with_hint(format!("look at `rondo diff {}`, then decide again", run.id)))
}

fn editable(caller: &Caller, run: &Run, decision: &Decision) -> Result<Editable> {
    caller.check(Role::Operator, &run.workspace)?;
    check_comment(decision)?;
    let Question { step, number, files, .. } = open_question(caller, run, decision)?;
    let Some(files) = files else {
        return Err(Error::invalid(format!("`{step}` asks about no files")).with_hint("leave out `--edit`"));
    };
    if caller.runtime.stored_run(&run.id)?.status != RunStatus::Waiting {
        return Err(Error::refused("other steps are at work, and what they write would be approved unseen")
            .with_hint(format!("wait until `rondo show {}` says that the run is waiting", run.id)));
    }
    Ok(Editable { step, number, files })
}

fn editable_as_copy(caller: &Caller, run: &Run, decision: &Decision) -> Result<Editable> {
    let editable = editable(caller, run, decision)?;
    if editable.files.diff.is_none() {
        return Err(Error::refused(format!("`{}` asks about a folder outside git, which has no copy", editable.step))
            .with_hint(format!("edit {} on the machine that has it, then decide", editable.files.folder)));
    }
    Ok(editable)
}

/// Has `step` take in `edit`, if any, and ask again in place of the question `number`. Gives the new question's number
/// and files.
fn ask_anew(
    caller: &Caller,
    run: &Run,
    step: &StepPath,
    number: u64,
    edit: Option<Payload>,
) -> Result<(u64, FilesToApprove)> {
    let (runtime, began) = (&caller.runtime, Instant::now());
    let outdated = Event::Outdated { path: step.clone(), question: number, edit };
    let handle = engine::post(runtime, run, engine::of(run).claim(runtime, &run.id)?, &[outdated])?;
    handle.ok_or_else(|| Error::refused(format!("`{step}` has already been decided")))?.detach()?;
    loop {
        let is_at_work = matches!(engine::current(runtime, &run.id)?.status, RunStatus::Queued | RunStatus::InProgress);
        let mut asked = questions(caller, run)?.into_iter().filter(|question| question.step == *step);
        if let Some(found) = asked.find_map(|question| Some((question.number, question.files?))) {
            return Ok(found);
        }
        if !is_at_work || began.elapsed() > PATIENCE {
            return Err(Error::refused(format!("the edits are kept, but `{step}` has not asked about them"))
                .with_hint(format!("`rondo show {}` tells where the run stands", run.id)));
        }
        std::thread::sleep(POLL);
    }
}
