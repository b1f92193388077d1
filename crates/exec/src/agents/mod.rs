//! Runs agent CLIs: an `agent_loop` activity, or one turn for a loop activity.

mod change;
#[cfg(test)]
mod gate_tests;
pub(crate) mod login;
mod mcp_servers;
mod runner;
#[cfg(test)]
mod tests;
mod writable;

use rondo_agents::{AgentProgram, Answer, Conversation, Envelope, PersonsTerminal, Runner};
use rondo_git::fingerprint;
use rondo_machine::{Code, Continuation, Ending, Facts, Failure, Outcome, Payload, Reason, Usage, Work};
use rondo_spec::activity::{Access, Agent, OnDenial, Programs};
use rondo_spec::policy::ToolPolicy;
use rondo_spec::schema::Schema;
use serde_json::json;

use self::runner::AgentRunner;
use crate::Context;
use crate::attach::terminal;

/// How many characters of a note the journal keeps.
const LONGEST_NOTE: usize = 500;

/// A prompt for the launch's crew.
pub struct TurnRequest<'a> {
    /// The whole request, also when the launch continues a conversation.
    pub prompt: &'a str,
    pub access: Access,
    pub schema: Option<&'a Schema>,
}

/// How a turn ended.
pub struct TurnResult {
    /// The answer. Without one, the launch has failed or is to be launched again.
    pub answer: Result<Answer, Ending>,
    pub conversation: Option<Payload>,
    pub usage: Usage,
    pub facts: Facts,
}

impl TurnResult {
    /// The launch's outcome, which keeps the usage and facts whatever `finish` makes of the answer.
    pub fn conclude(self, finish: impl FnOnce(Answer) -> Result<Ending, Failure>) -> Outcome {
        let ending = match self.answer {
            Ok(answer) => finish(answer).unwrap_or_else(Ending::from),
            Err(ending) => ending,
        };
        Outcome { usage: self.usage, facts: Some(Box::new(self.facts)), ..ending.into() }
    }
}

/// Carries out an `agent_loop` activity.
pub fn run(context: &Context, agent: &Agent) -> Outcome {
    if let Some(attachment) = context.request.launch.attachment() {
        return open_for_person(context, agent, attachment).unwrap_or_else(Outcome::from);
    }
    let schema = match &context.request.launch.work {
        Work::Activity(activity) => activity.output_schema.as_ref(),
        _ => None,
    };
    converse(context, agent, None, schema)
        .conclude(|answer| context.done(&answer.structured.unwrap_or_else(|| json!({"final_message": answer.text}))))
}

/// Has the launch's crew answer one prompt, without Rondo's tools.
pub fn turn(context: &Context, turn: &TurnRequest) -> TurnResult {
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
        mcp_servers: None,
    }
}

/// What a launch leaves behind however it ends.
#[derive(Default)]
struct Record {
    conversation: Option<Payload>,
    usage: Usage,
    facts: Facts,
}

/// Takes one turn of `agent`. `prompt` stands in for the envelope where a vendor's CLI reads it.
fn converse(context: &Context, agent: &Agent, prompt: Option<&str>, schema: Option<&Schema>) -> TurnResult {
    let mut record = Record::default();
    let answer = envelope(context, agent, prompt, schema)
        .and_then(|envelope| run_program(context, &envelope, &mut record))
        .unwrap_or_else(|failure| Err(failure.into()));
    // A note may quote a command that the agent was refused.
    for note in &mut record.facts.notes {
        *note = context.secrets.mask_text(note).chars().take(LONGEST_NOTE).collect();
    }
    TurnResult { answer, conversation: record.conversation, usage: record.usage, facts: record.facts }
}

/// Runs the crew's program, and fills in `record` as far as it gets. The inner error asks for another launch.
fn run_program(context: &Context, envelope: &Envelope, record: &mut Record) -> Result<Result<Answer, Ending>, Failure> {
    let &Envelope { agent, dispatch, .. } = envelope;
    let folder = &context.request.folder;
    record.facts = dispatch.facts();
    if let Some(Reason::Repair(why)) = envelope.reason {
        record.facts.notes.push(format!("repair turn: {why}"));
    }

    let env = &context.request.execution.env;
    rondo_agents::check_route(&dispatch.crew_name, &dispatch.crew, env)?;
    let program = AgentProgram::find(&dispatch.crew, folder)?;
    let runner = AgentRunner::open(context, agent, &program)?;
    let _ = context.found.was_confined.set(runner.is_confined());
    record.facts.confinement = Some(runner.confinement().to_string());
    let is_watched = agent.access == Access::ReadOnly && !runner.is_confined();
    let tree_before = if is_watched { Some(fingerprint(folder)?) } else { None };

    let conversation = conversation(context, envelope, &mut record.facts.notes)?;
    let servers = mcp_servers::of(context, agent, runner.is_confined(), &mut record.facts.notes)?;
    let ended = program.take_turn(envelope, &runner, conversation, &servers, &mut record.facts)?;
    record.usage = ended.usage;

    if let Some(before) = tree_before
        && fingerprint(folder)? != before
    {
        let message = format!("the step is read-only, but files in {} changed while it ran", folder.display());
        return Err(Failure::new(Code::Policy, message)
            .with_hint("look at the changes; if the agent is meant to edit, remove `fsProfile: reviewer`"));
    }

    let conversation = Payload::store(&ended.conversation, &*context.host)?;
    record.conversation = Some(context.found.conversation.get_or_init(|| conversation).clone());
    let answer = match context.found.question.get() {
        Some(question) if ended.can_go_on() => Err(Reason::Asked(question.clone())),
        _ if ended.can_go_on() && runner.mail().must_pause => Err(Reason::Attached),
        _ => ended.answer(envelope, env)?,
    };
    Ok(answer.map_err(|reason| Ending::Again(Continuation { reason, conversation: record.conversation.clone() })))
}

/// Opens the launch's conversation for the person who holds `attachment`, in the sandbox that its turns have.
fn open_for_person(context: &Context, agent: &Agent, attachment: &str) -> Result<Outcome, Failure> {
    let envelope = envelope(context, agent, None, None)?;
    let dispatch = envelope.dispatch;
    rondo_agents::check_route(&dispatch.crew_name, &dispatch.crew, &context.request.execution.env)?;
    let program = AgentProgram::find(&dispatch.crew, &context.request.folder)?;
    let runner = AgentRunner::open(context, agent, &program)?;
    let _ = context.found.was_confined.set(runner.is_confined());
    let conversation = conversation(context, &envelope, &mut Vec::new())?;
    let servers = mcp_servers::of(context, agent, runner.is_confined(), &mut Vec::new())?;
    let open = |terminal: PersonsTerminal| program.open_interface(&envelope, &runner, conversation, &servers, terminal);
    let Some(closed) = terminal::lend(context, attachment, open)? else {
        return Err(Failure::new(Code::Failed, "the person had left before the interface was opened"));
    };
    let facts = Facts {
        confinement: Some(runner.confinement().to_string()),
        session_id: closed.conversation.session.clone(),
        notes: closed.notes,
        ..dispatch.facts()
    };
    let conversation = Payload::store(&closed.conversation, &*context.host)?;
    let conversation = Some(context.found.conversation.get_or_init(|| conversation).clone());
    let ending = Ending::Again(Continuation { reason: Reason::Attached, conversation });
    Ok(Outcome { usage: closed.usage, facts: Some(Box::new(facts)), ..ending.into() })
}

fn envelope<'a>(
    context: &'a Context,
    agent: &'a Agent,
    prompt: Option<&'a str>,
    schema: Option<&'a Schema>,
) -> Result<Envelope<'a>, Failure> {
    let request = &context.request;
    let no_crew = || Failure::new(Code::Setup, "the step was dispatched without a crew");
    Ok(Envelope {
        agent,
        dispatch: request.agent.as_ref().ok_or_else(no_crew)?,
        run_id: &request.run_id,
        step: request.launch.path.as_str(),
        input: &context.input,
        prompt,
        schema,
        reason: context.reason(),
        continues: request.launch.continues.as_deref(),
    })
}

/// The conversation that the launch continues, or else a new one.
fn conversation(context: &Context, envelope: &Envelope, notes: &mut Vec<String>) -> Result<Conversation, Failure> {
    let saved = match &context.request.launch.continuation {
        Some(Continuation { conversation: Some(saved), .. }) => {
            serde_json::from_value(saved.load(&*context.host)?).ok()
        }
        _ => None,
    };
    Conversation::for_turn(saved, envelope, notes)
}
