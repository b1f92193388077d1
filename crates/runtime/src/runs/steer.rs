//! Messages to an agent that is under way.

use jiff::Timestamp;
use rondo_machine::{Entry, Event, Message, MessageRecord, PartKind, StepKind, StepPath, StepRecord, StepStatus};
use rondo_spec::suggest::listed;
use rondo_store::StepFilter;
use serde::{Deserialize, Serialize};

use crate::access::Role;
use crate::{
    Caller, Error, Result, Run, RunFilter, RunStatus, Subject, engine, random_hex, require_version, timestamp,
    version_of,
};

const MAX_ID_BYTES: usize = 64;

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    #[schema(min_length = 1, max_length = 4000)]
    pub text: String,
    /// The path or id of the agent's step, or of one around it. Needed when several agents are under way.
    #[serde(default)]
    pub step: Option<String>,
    /// Makes the request safe to repeat: a run takes one message with this id.
    #[serde(default)]
    #[schema(pattern = "^[A-Za-z0-9_-]{1,64}$")]
    pub id: Option<String>,
}

/// What a person told an agent.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct MessageView {
    pub id: String,
    pub step: StepPath,
    pub by: String,
    pub text: String,
    /// The agent's question, if this is the answer to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
    pub status: MessageStatus,
    pub queued_at: Timestamp,
    pub delivered_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageStatus {
    Queued,
    Delivered,
    /// The step ended without it.
    TooLate,
}

impl MessageView {
    /// `has_ended` is about its step.
    pub(super) fn of(step: &StepPath, record: MessageRecord, has_ended: bool) -> Self {
        let MessageRecord { message: Message { id, by, text, answers }, queued_at, delivered_at } = record;
        let status = match delivered_at {
            Some(_) => MessageStatus::Delivered,
            None if has_ended => MessageStatus::TooLate,
            None => MessageStatus::Queued,
        };
        let (queued_at, delivered_at) = (timestamp(queued_at), delivered_at.map(timestamp));
        Self { id, step: step.clone(), by, text, answers, status, queued_at, delivered_at }
    }
}

/// Queues a message for one of the run's agents. [`message`] tells what becomes of it.
pub fn steer(caller: &Caller, run: &Run, new: NewMessage) -> Result<MessageView> {
    queue(caller, run, new, None)
}

/// [`steer`], unless the message would go to another attempt than the one whose [`steering_version`] was `seen`.
pub fn steer_as_seen(caller: &Caller, run: &Run, seen: &str, new: NewMessage) -> Result<MessageView> {
    queue(caller, run, new, Some(seen))
}

/// The version of one attempt of an agent's step.
pub fn steering_version(caller: &Caller, run: &Run, path: &StepPath, attempt: u32) -> Result<String> {
    Ok(version_of(&(super::directions(caller, run)?, path, attempt)))
}

fn queue(
    caller: &Caller,
    run: &Run,
    NewMessage { text, step, id }: NewMessage,
    seen: Option<&str>,
) -> Result<MessageView> {
    caller.check(Role::Operator, &run.workspace)?;
    let runtime = &caller.runtime;
    check_text("text", &text)?;
    let id = match id {
        Some(id) if is_plain(&id) => id,
        Some(_) => return Err(Error::field("id", "it has 1 to 64 letters, digits, `-` and `_`")),
        None => random_hex::<4>()?,
    };
    if runtime.store.message(run.key, &id)?.is_none() {
        let (path, attempt) = addressee(caller, run, step.as_deref())?;
        if let Some(seen) = seen {
            require_version("the step", seen, &steering_version(caller, run, &path, attempt)?)?;
        }
        let message = Message { id: id.clone(), by: caller.name(), text, answers: None };
        let event = Event::Steered { path, attempt, message };
        runtime.store.post_message(run.key, &id, &event, runtime.now())?;
    }
    engine::wake(runtime, run)?;
    message(caller, run, &id)
}

/// The message with this id that [`steer`] queued, as it stands now.
pub fn message(caller: &Caller, run: &Run, id: &str) -> Result<MessageView> {
    caller.check(Role::Viewer, &run.workspace)?;
    let store = &caller.runtime.store;
    // Read before the step, which is written together with the taking of the event.
    let Some((Entry { at, event: Event::Steered { path, message, .. } }, is_taken)) = store.message(run.key, id)?
    else {
        return Err(Error::not_found(Subject::Message, id));
    };
    let step = latest_record(caller, run, &path)?;
    let has_ended = step.as_ref().is_none_or(|step| step.status.has_ended());
    Ok(match step.into_iter().flat_map(|step| step.messages).find(|known| known.message.id == id) {
        Some(known) => MessageView::of(&path, known, has_ended),
        None => {
            MessageView::of(&path, MessageRecord { message, queued_at: at, delivered_at: None }, has_ended || is_taken)
        }
    })
}

/// Whether an agent is at work on the step at `path`, so that a message to it is on its way.
pub fn is_at_work(caller: &Caller, run: &Run, path: &StepPath) -> Result<bool> {
    caller.check(Role::Viewer, &run.workspace)?;
    let is_driven = engine::current(&caller.runtime, &run.id)?.status == RunStatus::InProgress;
    let is_launched = |step: StepRecord| step.status == StepStatus::InProgress && step.wait.is_none();
    Ok(is_driven && latest_record(caller, run, path)?.is_some_and(is_launched))
}

pub(super) fn latest_record(caller: &Caller, run: &Run, path: &StepPath) -> Result<Option<StepRecord>> {
    Ok(caller.runtime.store.steps(run.key, &StepFilter::default())?.into_iter().rfind(|step| step.path == *path))
}

/// Refuses what cannot be told to an agent.
pub(super) fn check_text(field: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() || text.chars().count() > Message::MAX_CHARS {
        let error = Error::field(field, "it must have from 1 to 4,000 characters");
        return Err(error.with_hint("put longer text in a file in the run's folder, and name that"));
    }
    Ok(())
}

fn is_plain(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

/// The step that takes a message for `step`, and its attempt: an agent that is under way, or else a loop whose agent
/// goes on in its conversation if there is another pass.
fn addressee(caller: &Caller, run: &Run, step: Option<&str>) -> Result<(StepPath, u32)> {
    let is_meant = |path: &StepPath| step.is_none_or(|step| is_at_or_inside(path, step));
    if !run.status.has_ended() && !agents_under_way(caller, run)?.iter().any(|record| is_meant(&record.path)) {
        let mut loops = engine::replay(&caller.runtime, run)?.machine.loops_that_take_messages();
        loops.retain(|(path, _)| is_meant(path));
        if loops.len() > 1 {
            let all = listed(loops.iter().map(|(path, _)| path));
            let message = format!("several agents are between their passes: {all}");
            return Err(Error::invalid(message).with_hint("name one by its path"));
        }
        if let Some(only) = loops.pop() {
            return Ok(only);
        }
    }
    agent_under_way(caller, run, step).map(|record| (record.path, record.attempts))
}

fn is_at_or_inside(path: &StepPath, step: &str) -> bool {
    path.is_within(&step.into()) || path.has_step(step)
}

fn agents_under_way(caller: &Caller, run: &Run) -> Result<Vec<StepRecord>> {
    let mut open = Vec::new();
    for status in [StepStatus::InProgress, StepStatus::Waiting] {
        let steps = caller.runtime.store.steps(run.key, &StepFilter::with_status(status))?;
        open.extend(steps.into_iter().filter(has_agent));
    }
    Ok(open)
}

/// The one agent that has begun and not ended, among those at or inside `step`.
pub(super) fn agent_under_way(caller: &Caller, run: &Run, step: Option<&str>) -> Result<StepRecord> {
    let store = &caller.runtime.store;
    let mut open = agents_under_way(caller, run)?;
    let all = listed(open.iter().map(|record| &record.path));
    if open.is_empty() {
        let children = store.runs(&RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?;
        let hint = match children.iter().find(|child| !child.status.has_ended()) {
            Some(child) => format!("its child {} is under way; give the same command for that", child.id),
            None if run.status.has_ended() => {
                format!("the run has ended; `rondo fork {} --note TEXT` tries again", run.id)
            }
            None => format!("try again once an agent has begun; `rondo show {}` tells where the run stands", run.id),
        };
        return Err(Error::refused(format!("no agent is under way in run {}", run.id)).with_hint(hint));
    }
    if let Some(step) = step {
        open.retain(|record| is_at_or_inside(&record.path, step));
    }
    match (open.pop(), open.is_empty()) {
        (Some(record), true) => Ok(record),
        (Some(_), false) => {
            Err(Error::invalid(format!("several agents are under way: {all}")).with_hint("name one by its path"))
        }
        (None, _) => Err(Error::refused(format!("no agent is under way in that step; under way now: {all}"))),
    }
}

/// Whether a step runs an agent's program. A loop's turn on a model's API has no crew, and nothing to steer.
pub fn has_agent(record: &StepRecord) -> bool {
    let has_crew = || record.launches.iter().any(|launch| launch.facts.as_ref().is_some_and(|it| it.crew.is_some()));
    record.attempts > 0
        && (record.kind == StepKind::Agent || (record.part.is_some_and(PartKind::is_turn) && has_crew()))
}
