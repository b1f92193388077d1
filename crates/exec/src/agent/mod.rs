//! Runs agent CLIs: an `agent_loop` activity, or one turn for a loop activity.

mod answer;
mod call;
mod conversation;
mod envelope;
pub(crate) mod provider;
mod report;
#[cfg(test)]
mod tests;

use rondo_machine::{Code, Continuation, Ending, Facts, Failure, Outcome, Payload, Reason, Usage, Work};
use rondo_spec::activity::{Access, Agent, OnDenial, Programs};
use rondo_spec::policy::ToolPolicy;
use rondo_spec::schema::Schema;
use serde_json::json;

pub use answer::Answer;
pub use provider::{knows_cost, locate, locate_from};

use self::call::Call;
pub(crate) use self::call::DEFAULT_IDLE_SECONDS;
use self::conversation::Conversation;
use self::envelope::Envelope;
use self::report::{Fault, Report};
use crate::{AgentCall, Context, Enclosure, git};

/// How long to wait when a provider is out of quota and does not say until when.
const QUOTA_WAIT_MS: i64 = 5 * 60 * 1000;
/// How long to wait when the reset that a provider names has passed. Codex names only the minute.
const OVERDUE_WAIT_MS: i64 = 10 * 1000;

/// A prompt for the launch's crew.
pub struct Turn<'a> {
    /// The whole request, also when the launch continues a conversation.
    pub prompt: &'a str,
    pub access: Access,
    pub schema: Option<&'a Schema>,
}

/// How a turn ended.
pub struct Turned {
    /// Without an answer, the launch has failed or is to be launched again.
    pub answer: Result<Answer, Ending>,
    pub conversation: Option<Payload>,
    pub usage: Usage,
    pub facts: Facts,
}

impl Turned {
    /// The launch's outcome, which keeps the usage and facts whatever `finish` makes of the answer.
    pub fn conclude(self, finish: impl FnOnce(Answer) -> Result<Ending, Failure>) -> Outcome {
        let ending = match self.answer {
            Ok(answer) => finish(answer).unwrap_or_else(Ending::from),
            Err(ending) => ending,
        };
        Outcome { ending, usage: self.usage, facts: Some(Box::new(self.facts)) }
    }
}

pub fn run(context: &Context, agent: &Agent) -> Outcome {
    let schema = match &context.request.launch.work {
        Work::Activity(activity) => activity.output_schema.as_ref(),
        _ => None,
    };
    converse(context, agent, None, schema)
        .conclude(|answer| context.done(&answer.structured.unwrap_or_else(|| json!({"final_message": answer.text}))))
}

pub fn turn(context: &Context, turn: &Turn) -> Turned {
    converse(context, &plain_agent(turn.access), Some(turn.prompt), turn.schema)
}

/// An agent with no instruction and none of Rondo's tools.
fn plain_agent(access: Access) -> Agent {
    Agent {
        instruction: String::new(),
        policy: ToolPolicy::Allow(Vec::new()),
        on_denial: OnDenial::Continue,
        programs: Programs::Only(Vec::new()),
        access,
        provider: None,
        model: None,
        effort: None,
        wall_clock_timeout_seconds: Agent::DEFAULT_TIMEOUT_SECONDS,
        idle_timeout_seconds: None,
    }
}

/// What a launch leaves behind however it ends.
#[derive(Default)]
struct Record {
    conversation: Option<Payload>,
    usage: Usage,
    facts: Facts,
}

/// `prompt` stands in for the envelope where a vendor's CLI reads it.
fn converse(context: &Context, agent: &Agent, prompt: Option<&str>, schema: Option<&Schema>) -> Turned {
    let mut record = Record::default();
    let answer = match &context.request.agent {
        Some(dispatch) => {
            let envelope = Envelope { context, agent, dispatch, prompt, schema };
            launch(&envelope, &mut record).unwrap_or_else(|failure| Err(failure.into()))
        }
        None => Err(Failure::new(Code::Setup, "the step was dispatched without a crew").into()),
    };
    Turned { answer, conversation: record.conversation, usage: record.usage, facts: record.facts }
}

fn launch(envelope: &Envelope, record: &mut Record) -> Result<Result<Answer, Ending>, Failure> {
    let &Envelope { context, agent, dispatch, schema, .. } = envelope;
    let (crew, folder) = (&dispatch.crew, &context.request.folder);
    let driver = provider::driver(crew.provider);
    let reason = context.request.launch.continuation.as_ref().map(|continuation| &continuation.reason);
    record.facts = facts(dispatch, reason);

    provider::check(crew)?;
    let program = provider::locate_from(crew, folder)?;
    let room = Enclosure::open(context, agent, &driver.state_paths(crew))?;
    let unconfined = if driver.has_permission_modes { "provider" } else { "none" };
    record.facts.confinement = Some(if room.is_confined() { "bubblewrap" } else { unconfined }.into());
    let is_watched = agent.access == Access::ReadOnly && !room.is_confined();
    let tree_before = is_watched.then(|| git::fingerprint(folder)).transpose()?;

    let mut call = Call { envelope, program, room: &room, conversation: Conversation::of(context, crew.provider)? };
    let mut report = (driver.run)(&call)?;
    if call.conversation.session.is_some() && report.never_began() {
        record.facts.notes.push("the earlier conversation was gone, so a new one began".into());
        call.conversation.forget_session();
        report = (driver.run)(&call)?;
    }

    let mut conversation = call.conversation;
    record.usage = conversation.advance(&report, crew.price);
    record.facts.session_id = conversation.session.clone();
    let Report { end, notes, .. } = report;
    record.facts.notes.extend(notes);

    if let Some(before) = tree_before
        && git::fingerprint(folder)? != before
    {
        let message = format!("the step is read-only, but files in {} changed while it ran", folder.display());
        return Err(Failure::new(Code::Policy, message)
            .with_hint("look at the changes; if the agent is meant to edit, remove `fsProfile: reviewer`"));
    }

    let answer = match end.unwrap_or_else(|| Err(Fault::failed("the agent ended without an answer"))) {
        Ok(reply) => {
            conversation.last_reply = Some(reply.text().into_owned());
            reply.into_answer(schema)?.map_err(Reason::Repair)
        }
        Err(Fault::Quota { until }) => Err(Reason::Quota { until: quota_end(until, jiff::Timestamp::now()) }),
        Err(Fault::Authentication(detail)) => {
            let message = format!("crew `{}` is not logged in: {detail}", dispatch.crew_name);
            return Err(Failure::new(Code::Authentication, message).with_hint(driver.login));
        }
        Err(Fault::Failed(failure)) => return Err(failure),
    };
    record.conversation = Some(Payload::store(&conversation, &*context.host)?);
    Ok(answer.map_err(|reason| Ending::Again(Continuation { reason, conversation: record.conversation.clone() })))
}

fn facts(dispatch: &AgentCall, reason: Option<&Reason>) -> Facts {
    let mut facts = dispatch.facts();
    if let Some(Reason::Repair(why)) = reason {
        facts.notes.push(format!("repair turn: {why}"));
    }
    facts
}

/// Always in the future, so that a wrong clock cannot make a step relaunch without pause.
fn quota_end(named: Option<i64>, now: jiff::Timestamp) -> i64 {
    let now = now.as_millisecond();
    match named {
        Some(until) if until > now => until.min(jiff::Timestamp::MAX.as_millisecond()),
        Some(_) => now + OVERDUE_WAIT_MS,
        None => now + QUOTA_WAIT_MS,
    }
}
