//! Tries a crew as a step would start it: with the same variables, in the same sandbox.

use rondo_agents::{AgentProgram, Envelope};
use rondo_machine::{Code, Continuation, Ending, Failure, Reason, Usage};
use rondo_spec::activity::{Access, Agent};

use super::runner::AgentRunner;
use super::{converse, plain_agent};
use crate::Context;

const TIMEOUT_SECONDS: u64 = 120;

fn agent() -> Agent {
    Agent { wall_clock_timeout_seconds: TIMEOUT_SECONDS, mcp_servers: Some(Vec::new()), ..plain_agent(Access::Write) }
}

/// Fails unless the launch's crew has a login. It calls no model.
pub fn check(context: &Context) -> Result<(), Failure> {
    let (request, agent) = (&context.request, &agent());
    let dispatch = request.agent.as_ref().ok_or_else(|| Failure::new(Code::Setup, "there is no crew to try"))?;
    rondo_agents::check_route(&dispatch.crew_name, &dispatch.crew, &request.execution.env)?;
    let program = AgentProgram::find(&dispatch.crew, &request.folder)?;
    let runner = AgentRunner::open(context, agent, &program)?;
    let (run_id, step, input) = (&request.run_id, request.launch.path.as_str(), &context.input);
    let envelope =
        Envelope { agent, dispatch, run_id, step, input, prompt: None, schema: None, reason: None, continues: None };
    program.check_login(&envelope, &runner, &request.execution.env)
}

/// Has the launch's crew answer a short prompt, and gives what that cost.
pub fn call(context: &Context) -> Result<Usage, Failure> {
    let turn = converse(context, &agent(), Some("Use no tool, and reply with the one word OK."), None);
    match turn.answer {
        Err(Ending::Failed { error, .. }) => Err(error),
        Err(Ending::Again(Continuation { reason: Reason::Quota(pause), .. })) => {
            Err(Failure::new(Code::Failed, format!("its provider puts calls off: {}", pause.said.unwrap_or_default())))
        }
        _ => Ok(turn.usage),
    }
}
