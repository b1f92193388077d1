//! One run of an agent's program: what every provider needs to start it and follow it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rondo_machine::Failure;
use rondo_spec::activity::Access;
use rondo_spec::config::Crew;
use serde_json::Value;

use super::conversation::Conversation;
use super::envelope::Envelope;
use super::provider;
use super::report::{Fault, Report};
use crate::Enclosure;
use crate::process::{self, Finished, Flow, Options, Stdin};

/// The name under which agents know Rondo's MCP server.
pub const SERVER: &str = "rondo";

/// Codex refuses a longer prompt, and few models could read one.
const MESSAGE_LIMIT: usize = 1 << 20;
pub(crate) const DEFAULT_IDLE_SECONDS: u64 = 30 * 60;
/// How long a program has to exit after its last word.
const GRACE: Duration = Duration::from_secs(10);

pub struct Call<'a> {
    pub envelope: &'a Envelope<'a>,
    pub program: PathBuf,
    pub room: &'a Enclosure<'a>,
    pub conversation: Conversation,
}

impl Call<'_> {
    pub fn crew(&self) -> &Crew {
        &self.envelope.dispatch.crew
    }

    pub fn name(&self) -> &str {
        self.crew().command.first().map_or(self.crew().provider.name(), String::as_str)
    }

    /// What the provider's own permission mode must hold the agent to. `None` where the sandbox does it.
    pub fn restraint(&self) -> Option<Access> {
        (!self.room.is_confined()).then_some(self.envelope.agent.access)
    }

    /// What to send to a model. One that is too long for a message goes into a file, which the message names.
    pub fn prompt(&self) -> Result<String, Failure> {
        let prompt = self.envelope.to_prompt(&self.conversation);
        if prompt.len() <= MESSAGE_LIMIT {
            return Ok(prompt);
        }
        let file = self.room.scratch().join("request.txt");
        fs::write(&file, &prompt)?;
        Ok(format!(
            "Your request is too long for a message. It is in this file of {} bytes, which may have very long lines:\n\
             {}\nRead its beginning and its end first, search the rest as you need, and do what it asks.",
            prompt.len(),
            file.display()
        ))
    }

    /// The crew's program with the crew's arguments and environment.
    pub fn command(&self) -> Command {
        let (crew, dispatch) = (self.crew(), self.envelope.dispatch);
        let mut command = process::command(self.envelope.context, &self.program);
        command.args(crew.command.iter().skip(1)).env("ORBIT_AGENT_NAME", crew.provider.name());
        command.envs(provider::driver(crew.provider).state_variables(crew));
        if let Some(model) = &crew.model {
            command.env("ORBIT_AGENT_MODEL", model);
        }
        if let [task] = &dispatch.tasks[..]
            && let Some(id) = task["id"].as_str()
        {
            command.env("ORBIT_TASK_ID", id).env("ORBIT_ACTIVE_TASK_ID", id);
        }
        command.envs(&crew.env);
        command
    }

    pub fn run(
        &self,
        command: Command,
        stdin: Stdin,
        on_line: &mut dyn FnMut(&str) -> Flow,
    ) -> Result<Finished, Failure> {
        let Envelope { context, agent, .. } = self.envelope;
        let idle = agent.idle_timeout_seconds.or(context.request.execution.idle_timeout_seconds);
        let limit = |seconds| (seconds > 0).then(|| Duration::from_secs(seconds));
        let options = Options {
            stdin,
            timeout: limit(agent.wall_clock_timeout_seconds),
            idle_timeout: limit(idle.unwrap_or(DEFAULT_IDLE_SECONDS)),
            on_line: Some(on_line),
            ..Options::default()
        };
        self.room.run(command, options)
    }

    /// Runs a program that reads `input` and prints one JSON event to a line. The report is not yet settled.
    pub fn follow(
        &self,
        command: Command,
        input: String,
        mut read: impl FnMut(&Value, &mut Report),
    ) -> (Report, Result<Finished, Failure>) {
        let mut report = Report::default();
        let finished = self.run(command, Stdin::Bytes(input.into_bytes()), &mut |line| {
            let had_session = report.session.is_some();
            if let Ok(event) = serde_json::from_str(line) {
                read(&event, &mut report);
            }
            if !had_session {
                self.save_session(&mut report);
            }
            report.activity.drain(..).for_each(|line| self.envelope.context.activity(&line));
            match &report.end {
                None => Flow::Continue,
                Some(_) if report.is_hopeless => Flow::EndAfter(Duration::ZERO),
                Some(_) => Flow::EndAfter(GRACE),
            }
        });
        (report, finished)
    }

    /// Lets a launch that is cut off continue the report's session.
    pub fn save_session(&self, report: &mut Report) {
        let Some(session) = &report.session else { return };
        let mut conversation = self.conversation.clone();
        conversation.session = Some(session.clone());
        if let Err(failure) = self.envelope.context.save_conversation(&serde_json::json!(conversation)) {
            report.abort(Fault::Failed(failure));
        }
    }
}
