//! A turn on the `louie` harness: one call to the model's API, whose answer is a plan for Rondo to apply.

use std::collections::BTreeMap;

use rondo_agents::model::{self, Message, ModelError, ModelReply, ModelRequest};
use rondo_agents::transcript::{self, Event};
use rondo_git::some_of;
use rondo_machine::{BlobRef, Code, Ending, Facts, Failure, Outcome, Payload, Reason, Usage};
use rondo_spec::Object;
use rondo_spec::config::ModelConfig;
use rondo_spec::loops::Shape;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::Written;
use super::snapshot::{self, Ask, Page, Shown, Snapshot};
use super::turn::{Role, Setback, Turn, again};
use super::{contract, prompt};
use crate::plan::{self, Change, Operation, Plan, UnusableReply, reply};

/// How often one turn may ask for more files.
pub(super) const MAX_ASKS: u32 = 5;
/// The bytes of prompt for each token of a model's context: three for a token of code, in three quarters of it. The
/// rest is for the reply.
const PROMPT_BYTES_PER_TOKEN: f64 = 2.25;
/// The least room in which a snapshot is of any use.
const SMALLEST_SNAPSHOT: usize = 500;

/// What followed the first message. That one is built afresh by each launch.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Conversation {
    messages: Vec<Message>,
    asks: u32,
    /// The parts of files that the messages hold.
    #[serde(default)]
    shown: Shown,
    /// How many bytes of prompt fit, once the server has turned a longer one down.
    #[serde(default)]
    room: Option<usize>,
    /// How many launches in a row the provider has put off.
    #[serde(default)]
    put_off: u32,
}

pub(super) fn take(turn: &Turn, endpoint: &ModelConfig) -> Result<Outcome, Failure> {
    let (state, context) = (&turn.state, turn.state.context);
    let earlier = context.request.launch.continuation.as_ref().and_then(|earlier| earlier.conversation.clone());
    let mut conversation: Conversation =
        earlier.as_ref().map(|saved| saved.load(&*context.host)).transpose()?.unwrap_or_default();

    let (system, task) = (prompt::system(turn), prompt::task(turn));
    let rooms = [endpoint.context_tokens.map(|tokens| room_in(tokens.get())), conversation.room];
    let room = rooms.into_iter().flatten().min().unwrap_or(usize::MAX);
    let taken = system.len() + task.len() + conversation.messages.iter().map(|it| it.text().len()).sum::<usize>();
    let free = room.saturating_sub(taken);
    if free < SMALLEST_SNAPSHOT {
        return Err(too_long(turn, &format!("about {room} bytes fit, and it has {taken} without any file")));
    }
    let snapshot = Snapshot::of(&state.folder)?.within(free);
    let Page { text, mut shown } = snapshot.render(&subject(turn));
    shown.add(conversation.shown.clone());
    let first = format!("{text}\n\n{task}");
    let review_schema = review_schema();
    let request = ModelRequest {
        endpoint,
        system: &system,
        messages: &[&[Message::User(first)], conversation.messages.as_slice()].concat(),
        closed_schema: if turn.role == Role::Reviewer { Some(&review_schema) } else { None },
        max_output_tokens: state.work.tokens_left,
        time_ms: context.request.share.time_ms,
        put_off: conversation.put_off,
        idle_timeout_seconds: context.request.execution.idle_timeout_seconds,
        round: state.iteration(),
        agent: &turn.player.id,
    };
    let mut facts =
        Facts { provider: Some("louie".into()), model: Some(turn.player.requested_model.clone()), ..Facts::default() };
    let (reply, usage) = model::call(&context.supervision(), &request);
    let go_on =
        |reason, conversation: &Conversation| Ok(again(reason, Some(Payload::store(conversation, &*context.host)?)));
    let ending = match reply {
        Ok(reply) => {
            facts.notes.extend(reply.note.clone());
            conversation.put_off = 0;
            // What the model asks for takes the place of half the snapshot, which the next launch builds smaller.
            hear(turn, &snapshot.within(free.saturating_sub(reply.text.len()) / 2), &shown, conversation, reply, usage)
        }
        Err(ModelError::Quota(pause)) => {
            conversation.put_off += 1;
            go_on(Reason::Quota(pause), &conversation)
        }
        Err(ModelError::OutOfBudget) => go_on(Reason::Budget, &conversation),
        Err(ModelError::TooLong { context_tokens, said }) => {
            let sent = request.bytes() as usize;
            let halved = taken + sent.saturating_sub(taken).min(snapshot::BUDGET) / 2;
            let room = context_tokens.map(room_in).filter(|room| *room < sent * 9 / 10).unwrap_or(halved);
            if room < taken + SMALLEST_SNAPSHOT {
                Err(too_long(turn, &said))
            } else {
                facts.notes.push(format!("the prompt was too long, so the snapshot is cut to {} bytes", room - taken));
                conversation.room = Some(room);
                go_on(Reason::MoreContext, &conversation)
            }
        }
        Err(ModelError::Failure(failure)) => Err(failure),
    };
    let mut outcome = Outcome { usage, ..ending.unwrap_or_else(Ending::from).into() };
    outcome.facts = Some(facts.into());
    Ok(outcome)
}

/// How many bytes of prompt to send to a model with this context.
fn room_in(context_tokens: u64) -> usize {
    (context_tokens as f64 * PROMPT_BYTES_PER_TOKEN) as usize
}

/// The failure for a prompt that does not fit, however few files it shows.
fn too_long(turn: &Turn, detail: &str) -> Failure {
    let message = format!("the prompt does not fit the context of {}: {detail}", turn.player.requested_model);
    Failure::new(Code::InvalidInput, message).with_hint(
        "give the server a larger context and set the model's `context_tokens` to it, or make a smaller request",
    )
}

/// What a reviewer may reply: a verdict, or a request for more files.
fn review_schema() -> Value {
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let properties =
        json!({"approved": {"type": "boolean"}, "feedback": {"type": "string"}, "read_files": texts, "search": texts});
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

/// The text that the snapshot's files are ranked against.
fn subject(turn: &Turn) -> String {
    let state = &turn.state;
    let mut parts = state.changed_files().to_vec();
    if let Shape::Files(files) = &state.contract.shape {
        parts.extend_from_slice(files);
    }
    parts.push(state.request());
    parts.extend(state.reviews.iter().map(|review| review.feedback.clone()));
    parts.extend(state.proposals.iter().flat_map(|it| it.proposal.values()).map(ToString::to_string));
    parts.join("\n")
}

fn hear(
    turn: &Turn,
    snapshot: &Snapshot,
    shown: &Shown,
    mut conversation: Conversation,
    reply: ModelReply,
    usage: Usage,
) -> Result<Ending, Failure> {
    let spent = turn.state.work.tokens_left.is_some_and(|left| usage.tokens() >= left);
    let heard = match &reply.cut_off {
        // No repair follows: the machine sees that the tokens are spent, and keeps the last attempt.
        Some(_) if spent => {
            Err(UnusableReply("the reply was truncated at what was left of `max_tokens`".into()).into())
        }
        Some(why) => {
            return Err(Failure::new(Code::InvalidOutput, format!("the model's reply was truncated ({why})"))
                .with_hint("split the request into smaller changes, or use a model that allows longer replies"));
        }
        None if reply.text.trim().is_empty() => {
            return Err(Failure::new(Code::InvalidOutput, "the model's reply was empty")
                .with_hint("resume the run to ask again"));
        }
        None => understand(turn, &reply.text, conversation.asks, shown),
    };
    let (reason, answer) = match heard {
        Ok(Heard::Answer(ending)) => return Ok(ending),
        Ok(Heard::Ask(ask)) => {
            conversation.asks += 1;
            let Page { text, shown } = snapshot.answer(&ask);
            conversation.shown.add(shown);
            (Reason::MoreContext, prompt::more(&text, MAX_ASKS - conversation.asks))
        }
        Err(Setback::Unusable(UnusableReply(why))) => (Reason::Repair(why.clone()), prompt::repair(&why)),
        Err(Setback::Failure(failure)) => return Err(failure),
    };
    conversation.messages.extend([Message::Assistant(prompt::echo(&reply.text)), Message::User(answer)]);
    Ok(again(reason, Some(Payload::store(&conversation, &*turn.state.context.host)?)))
}

enum Heard {
    Answer(Ending),
    Ask(Ask),
}

fn understand(turn: &Turn, text: &str, asks: u32, shown: &Shown) -> Result<Heard, Setback> {
    let keys = if turn.role == Role::Proposer { Vec::new() } else { [turn.role.keys(), Ask::KEYS].concat() };
    let object = reply::object(text, &keys)?;
    // A proposal may use any key, so there only an object with nothing else asks.
    let may_ask = turn.role != Role::Proposer || object.keys().all(|key| Ask::KEYS.contains(&key.as_str()));
    if may_ask && let Some(ask) = Ask::from_object(&object)? {
        if asks >= MAX_ASKS {
            return Err(
                UnusableReply(format!("a turn may ask for more files {MAX_ASKS} times at most; answer now")).into()
            );
        }
        return Ok(Heard::Ask(ask));
    }
    Ok(Heard::Answer(match turn.role {
        Role::Proposer => turn.propose(object)?,
        Role::Reviewer => turn.review(&object)?,
        Role::Writer => write(turn, object, shown)?,
    }))
}

fn write(turn: &Turn, object: Object, shown: &Shown) -> Result<Ending, Setback> {
    let state = &turn.state;
    // The model may repeat a mask that it was shown, as in the diff.
    let Value::Object(object) = state.context.secrets.restore(object.into()) else {
        unreachable!("it stays an object")
    };
    let plan = Plan::from_object(object)?;
    let changes = plan::simulate(&state.folder, &plan.operations)?;
    let changed_files: Vec<_> = changes.iter().map(|change| state.in_repo(&change.path)).collect();
    let ignored = state.repo.ignored(&changed_files)?;
    if !ignored.is_empty() {
        let why = format!("git ignores {}, so the change could be neither reviewed nor committed", some_of(&ignored));
        return Err(UnusableReply(why).into());
    }
    refuse_unseen_replacements(&plan.operations, shown)?;
    let changes = changes.iter().map(|change| change.try_map(|content| state.context.store_file(content)));
    let changes: Vec<_> = changes.collect::<Result<_, _>>()?;

    let exists = |file: &str| {
        let place = state.folder.join(file);
        let change = changes.iter().find(|change| state.folder.join(&change.path) == place);
        change.map_or_else(|| place.is_file(), |change| change.after.is_some())
    };
    let earlier = state.written.iter().flat_map(|written| &written.changes);
    contract::check(&state.contract.shape, plan.result.as_ref(), leave_a_change(earlier.chain(&changes)), exists)?;
    for path in &changed_files {
        transcript::record(&state.context.supervision(), Event::FileEdit { path: path.clone() });
    }
    Ok(state.context.done(&Written { agent: turn.player.id.clone(), plan, changed_files, diff: None, changes })?)
}

/// Refuses to write over a file that the model has not seen to its end, since it cannot have kept the rest.
fn refuse_unseen_replacements(operations: &[Operation], shown: &Shown) -> Result<(), UnusableReply> {
    let mut created = Vec::new();
    for operation in operations {
        match operation {
            Operation::Create { path, .. } => created.push(path),
            Operation::Replace { path, .. } if !created.contains(&path) => {
                if let Some(line) = shown.first_gap(path) {
                    return Err(UnusableReply(format!(
                        "{path}: you have not seen the file from line {line} on, so `replace` would lose that; \
                         use `replace_text`, read `{path}:{line}` first, or `delete` and `create` it"
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// False also when later rounds undo all that the earlier ones did.
fn leave_a_change<'a>(changes: impl Iterator<Item = &'a Change<BlobRef>>) -> bool {
    let mut files = BTreeMap::new();
    for change in changes {
        files.entry(&change.path).or_insert((&change.before, &change.after)).1 = &change.after;
    }
    files.values().any(|(first, last)| first != last)
}
