//! What a person is asked to approve: before an approval step, and again before a delivery that the approval no longer covers.

use rondo_git::{Changes, DiffLimit, FilesNow, Repo, Tracker, fingerprint};
use rondo_machine::{Code, Continuation, Ending, Failure, FilesToApprove, LeftOut, Omission, Outcome, Payload, Reason};
use rondo_spec::frozen::LAND;

use crate::{Context, Request, actions, landing};

/// How many of the files that are not the run's a question names.
const MAX_OTHERS: usize = 20;

/// Carries out `Work::RecordFiles`.
pub fn record_files(context: &Context) -> Result<Outcome, Failure> {
    let Some(tracker) = context.watched()? else { return Ok(context.done(&as_they_are(context)?)?.into()) };
    let now = tracker.checkpoint_for_question()?;
    let checkpoint = Some(Box::new(now.checkpoint.reference(tracker.name())));
    Ok(Outcome { checkpoint, ..context.done(&describe(context, tracker, now)?)?.into() })
}

/// The files where the run tracks no change of its own: a plain folder, or the checkout under a job that commits nothing.
/// Later steps will work on all that is there, so all of it is shown.
fn as_they_are(context: &Context) -> Result<FilesToApprove, Failure> {
    let Request { folder, start_commit, .. } = &context.request;
    let Some(repo) = Repo::find(folder)? else {
        let (tree, folder) = (fingerprint(folder)?, folder.to_string_lossy().into_owned());
        return Ok(FilesToApprove { folder, tree, ..FilesToApprove::default() });
    };
    // `workspace_path` may lead to another repository.
    let start = match start_commit {
        Some(commit) if repo.resolve(commit)?.is_none() => repo.head()?,
        known => known.clone(),
    };
    let (folder, submodules) = (repo.root().to_string_lossy().into_owned(), repo.submodules_digest()?);
    let changes = Changes::untracked(repo, start.as_deref())?;
    let diff = Some(context.host.put(changes.diff(DiffLimit::STORED)?.as_bytes())?);
    let tree = changes.tree().to_owned();
    Ok(FilesToApprove {
        folder,
        tree,
        diff,
        submodules,
        edit: context.found.edit.get().cloned(),
        ..FilesToApprove::default()
    })
}

/// The question that a delivery must ask first, if a person or a recovery has changed the files since an approval.
pub fn ask_again(context: &Context) -> Result<Option<Ending>, Failure> {
    let tracker = context.tracker()?;
    let now = match &context.request.launch.continuation {
        Some(Continuation { reason: Reason::Approved, conversation: Some(files) }) => {
            tracker.note_approved(&files.load::<FilesToApprove>(&*context.host)?.tree)?
        }
        _ if !tracker.was_asked_about()? => return Ok(None),
        _ => tracker.checkpoint()?,
    };
    let changed_since_approval = now.checkpoint.cautions.changed_since_asked.clone().unwrap_or_default();
    if changed_since_approval.is_empty() {
        return Ok(None);
    }
    let files = FilesToApprove { changed_since_approval, ..describe(context, tracker, now)? };
    Ok(Some(Ending::Ask(Payload::store(&files, &*context.host)?)))
}

/// The question of a fork that is held back, for the reason `why`, from letting anything leave its worktree.
pub fn ask_to_leave(context: &Context, why: &str) -> Result<Ending, Failure> {
    let files = match context.watched()? {
        Some(tracker) => describe(context, tracker, tracker.checkpoint_for_question()?)?,
        None => as_they_are(context)?,
    };
    Ok(Ending::Ask(Payload::store(&FilesToApprove { held_because: Some(why.into()), ..files }, &*context.host)?))
}

/// How a delivery ends whose files fail a check since a person's edit. At first it fails. A resume that finds them no
/// better asks about them, which lets a person mend them from anywhere.
pub fn after_failed_check(context: &Context, failure: Failure) -> Result<Ending, Failure> {
    if context.request.launch.attempt == 1 || context.reason() == Some(&Reason::Approved) {
        return Err(failure);
    }
    let tracker = context.tracker()?;
    let report = [Some(failure.message), failure.stderr].into_iter().flatten().collect::<Vec<_>>().join("\n");
    let files = FilesToApprove { failed_check: Some(report), ..describe(context, tracker, tracker.checkpoint()?)? };
    Ok(Ending::Ask(Payload::store(&files, &*context.host)?))
}

/// Fails as the delivering `action` would over conflict markers, so that nobody is asked to approve them.
pub fn refuse_markers(context: &Context, action: &str) -> Result<(), Failure> {
    let Some(tracker) = context.watched()?.filter(|_| actions::leaves_worktree(action)) else { return Ok(()) };
    let (repo, now) = (tracker.repo(), tracker.preview()?.checkpoint);
    let marked = if repo.head()?.is_some() { repo.marked_files(&now.fork, &now.tree)? } else { Vec::new() };
    if marked.is_empty() {
        return Ok(());
    }
    let failure = landing::markers(repo, &marked);
    // Only `land` commits what is then repaired.
    Err(if action == LAND { Failure { code: Code::SentBack, ..failure } } else { failure })
}

/// One checkpoint gives both the diff and the tree, so that what is shown is what is approved.
fn describe(context: &Context, tracker: &Tracker, now: FilesNow) -> Result<FilesToApprove, Failure> {
    let changes = Changes::at(tracker.repo().clone(), &now.checkpoint);
    let others = now.foreign.into_iter().take(MAX_OTHERS).map(|path| LeftOut::new(path, Omission::NotTheRuns));
    let left_out = now.checkpoint.all_left_out().into_iter().chain(others).collect();
    Ok(FilesToApprove {
        folder: context.request.folder.to_string_lossy().into_owned(),
        diff: Some(context.host.put(changes.diff(DiffLimit::STORED)?.as_bytes())?),
        edit: context.found.edit.get().cloned(),
        tree: now.checkpoint.tree,
        worktree: Some(tracker.name().into()),
        submodules: now.submodules,
        left_out,
        changed_since_approval: Vec::new(),
        held_because: None,
        failed_check: None,
    })
}
