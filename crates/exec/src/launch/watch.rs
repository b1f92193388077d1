//! Watches what a launch does to the files, and acts on what cannot be committed.

use std::time::Duration;

use rondo_git::{Author, Writer, Writing, Written, some_of};
use rondo_machine::{
    Chore, Code, Continuation, Ending, Evidence, Failure, Launch, Omission, Outcome, Part, Reason, StepPath, Work,
};
use rondo_spec::activity::{Access, Kind};

use crate::Context;
use crate::actions::{self, Files};

/// What a launch has to do with the files.
enum Involvement {
    None,
    /// It judges them, so its outcome names the checkpoint that it was about.
    Reads,
    Writes(Writer),
    /// It takes its own checkpoints, and its outcome names the last.
    Delivers,
}

/// Does `work`, and names in its outcome the checkpoint that it left or was about.
pub fn watch(context: &Context, work: impl FnOnce() -> Outcome) -> Result<Outcome, Failure> {
    let involvement = involvement(&context.request.launch);
    let tracker = if matches!(involvement, Involvement::None) { None } else { context.watched()? };
    let Some(tracker) = tracker else { return Ok(work()) };
    if matches!(involvement, Involvement::Delivers) {
        let outcome = work();
        let last = tracker.repo().last_checkpoint(tracker.name()).unwrap_or_default();
        return Ok(Outcome { checkpoint: last.map(|last| Box::new(last.reference(tracker.name()))), ..outcome });
    }
    let Involvement::Writes(writer) = involvement else {
        let checkpoint = Some(Box::new(tracker.checkpoint()?.checkpoint.reference(tracker.name())));
        return Ok(Outcome { checkpoint, ..work() });
    };
    let mut writing = tracker.begin(writer)?;
    if matches!(context.reason(), Some(Reason::LeftOut(_))) {
        writing.note_told();
    }
    if let Some(seen) = writing.seen() {
        context.found.first_look.get_or_init(|| seen.clone());
    }
    let mut outcome = work();
    if context.found.was_confined.get() == Some(&true) {
        writing.note_confined();
    }
    // What the work has cost stays on record, whatever becomes of its files.
    let written = match outcome.ending {
        Ending::Failed { .. } => writing.end(),
        _ => end_finished(context, writer, &writing),
    };
    let written = written.unwrap_or_else(|failure| Written { refusal: Some(failure), ..Written::default() });
    outcome.checkpoint = written.checkpoint.as_ref().map(|left| Box::new(left.reference(tracker.name())));
    if let Some(places) = &written.ignored {
        context.record(Evidence::IgnoredFiles(places.clone()));
    }
    for file in &written.newly_left_out {
        context.activity(&format!("left out of the change: {} {}", file.path, file.reason));
    }
    if let Ending::Done(output) = &outcome.ending
        && let Some(instead) = objection(context, written)
    {
        outcome.ending = match instead {
            Ending::Failed { error, .. } => Ending::Failed { error, output: Some(output.clone()) },
            again => again,
        };
    }
    Ok(outcome)
}

/// Takes stock after work that is done, which a full disk must not fail: it would be done again.
fn end_finished(context: &Context, writer: Writer, writing: &Writing) -> Result<Written, Failure> {
    loop {
        match writing.end() {
            Err(failure) if is_for_want_of_room(&failure) => {
                // The next look finds a command's files as it does a dead writer's. What an agent did to the branch
                // can only be seen now, and a worker's checkpoint is needed elsewhere.
                if !writer.is_agent && context.request.hosted.is_none() {
                    return Ok(Written::default());
                }
                context.activity("the disk is full; waiting for room to keep what the step wrote");
                context.stop.sleep(Duration::from_secs(2)).map_err(|_| failure)?;
            }
            ended => return ended,
        }
    }
}

/// Git tells the cause only in the system's words.
fn is_for_want_of_room(failure: &Failure) -> bool {
    let said = format!("{failure} {}", failure.stderr.as_deref().unwrap_or_default());
    ["No space left on device", "Disk quota exceeded", "Out of diskspace"].iter().any(|words| said.contains(words))
}

/// Whether a launch may change the files or the commits of its folder.
pub fn may_write(launch: &Launch) -> bool {
    matches!(involvement(launch), Involvement::Writes(_) | Involvement::Delivers)
}

fn involvement(launch: &Launch) -> Involvement {
    let is_hook = [StepPath::RECOVERY, StepPath::FAILURE].iter().any(|hook| launch.path.has_step(hook));
    let step = if is_hook { Author::Recovery } else { Author::Step };
    let writes = |author, is_agent| Involvement::Writes(Writer { author, is_agent });
    match &launch.work {
        Work::Activity(activity) => match &activity.kind {
            Kind::Agent(agent) if agent.access == Access::ReadOnly => Involvement::Reads,
            Kind::Agent(_) => writes(step, true),
            Kind::Action(action) => match actions::find(&action.action).map(|found| found.files) {
                Some(Files::Writes) => writes(step, false),
                Some(Files::Checks) => writes(Author::Check, false),
                Some(Files::Moves) => writes(Author::Git, false),
                Some(Files::Delivers | Files::Merges) => Involvement::Delivers,
                Some(Files::Untouched) | None => Involvement::None,
            },
            _ => Involvement::None,
        },
        Work::Loop(work) => match &work.part {
            // A model's plan reaches the files only when it is applied.
            Part::Write(agent) if work.cast.roles.iter().any(|it| it.id == *agent && it.endpoint.is_some()) => {
                Involvement::None
            }
            Part::Write(_) | Part::Apply => writes(step, true),
            Part::Check => writes(Author::Check, false),
            Part::Review(_) => Involvement::Reads,
            Part::Finish { .. } => writes(Author::Git, false),
            Part::Begin | Part::Propose(_) => Involvement::None,
        },
        Work::Chore(chore) if matches!(**chore, Chore::Start | Chore::Merge { .. }) => Involvement::Delivers,
        Work::RecordFiles | Work::Worktree | Work::Chore(_) => Involvement::None,
    }
}

/// How a launch that has done its work ends instead, if what it wrote cannot stand. An agent is told, once.
fn objection(context: &Context, written: Written) -> Option<Ending> {
    if let Some(refusal) = written.refusal {
        return Some(refusal.into());
    }
    let conversation = context.found.conversation.get().cloned();
    if conversation.is_some() && !matches!(context.reason(), Some(Reason::LeftOut(_))) {
        let reason = Reason::LeftOut(advice(&written)?);
        return Some(Ending::Again(Continuation { reason, conversation }));
    }
    if written.taken_back.is_empty() || conversation.is_some() {
        return None;
    }
    let files = some_of(&written.taken_back);
    let message =
        format!("the step's commits held a secret, or what `setup` or the check made, and were taken back: {files}");
    let hint = "commit with a `git_commit` step, or have git ignore those files";
    Some(Failure::new(Code::Policy, message).with_hint(hint).into())
}

/// What to tell an agent about its files, if anything.
fn advice(written: &Written) -> Option<String> {
    let mut lines = Vec::new();
    if !written.taken_back.is_empty() {
        let files = some_of(&written.taken_back);
        lines.push(format!(
            "Your commits were taken back, because of {files}. Your edits are still there: leave committing to Rondo."
        ));
    }
    for file in &written.newly_left_out {
        let remedy = match file.reason {
            Omission::Secret => "Nothing is committed until you take the value out, or delete the file.",
            Omission::Repository => "Nothing is committed until you delete it, or its `.git` folder.",
            Omission::Ignored => {
                "It will not be committed. If it belongs to the change, move it or amend .gitignore; if not, delete it."
            }
            Omission::InSubmodule => "Your edit will not be committed. If the change needs it, say so.",
            Omission::Generated => {
                "It will not be committed. If it belongs to the change, as a first lock file may, save it once more now."
            }
            // Only the user can settle that.
            Omission::ChangedByBoth | Omission::NotTheRuns | Omission::Dropped => continue,
        };
        lines.push(format!("`{}` {}. {remedy}", file.path, file.reason));
    }
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}
