//! Any agent that speaks the Agent Client Protocol on its standard streams.

use std::path::{Component, Path};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, EnvVariable, HttpHeader, InitializeRequest, LoadSessionRequest, McpCapabilities, McpServer,
    McpServerHttp, McpServerSse, McpServerStdio, NewSessionRequest, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome,
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigValueId, SessionId, SessionNotification,
    SetSessionConfigOptionRequest, TextContent, ToolCallUpdateFields, ToolKind,
};
use agent_client_protocol::{
    Agent, Channel, Client, Error, ErrorCode, TransportFrame, on_receive_notification, on_receive_request,
};
use rondo_machine::{Code, Failure};
use rondo_sandbox::process::{Flow, Stdin};
use rondo_spec::activity::Access;

use super::acp_progress::Progress;
use super::gemini_records::Records;
use super::invocation::{Invocation, SERVER};
use super::monitor::Monitor;
use super::{Driver, Listens};
use crate::answer::FinalMessage;
use crate::mcp_servers::{Address, Program, Server, Transport, left_out};
use crate::refusal::Refusal;
use crate::report::{AgentError, TurnReport};
use crate::transcript::Event;

/// The driver for any agent that speaks the protocol.
pub const DRIVER: Driver = Driver {
    run: |invocation| converse(invocation, invocation.command(), invocation.crew().model.as_deref(), None),
    interface: None,
    session_files: None,
    listens: Listens::AfterToolCall,
    package: None,
    login: "log the crew's program in, or list its key under `[execution] env.pass`",
    reports_cost: false,
    counts_live: false,
    reports_when_interrupted: false,
    keys: &[],
    routes: &[],
};

/// Runs one turn. `model` is set as a session option; it is `None` if `command` already names it.
pub(super) fn converse(
    invocation: &Invocation,
    command: Command,
    model: Option<&str>,
    records: Option<Records>,
) -> Result<TurnReport, Failure> {
    let progress = Mutex::new(Progress::new(records));
    let session = Session { invocation, model, progress, monitor: Mutex::default() };
    let (ours, transport) = Channel::duplex();
    let (mut outgoing, incoming) = ours.into_parts();
    let (to_agent, stdin) = mpsc::channel();
    // The connection is async and the child is supervised synchronously, so messages cross between two threads.
    let write = async move {
        while let Ok(frame) = outgoing.recv().await {
            if let TransportFrame::Single(message) = frame {
                _ = to_agent.send(format!("{}\n", serde_json::json!(message)).into_bytes());
            }
        }
    };
    let finished = std::thread::scope(|scope| {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let session = &session;
        scope.spawn(move || runtime.block_on(async { tokio::join!(session.connect(transport), write) }));
        let on_line = &mut move |line: &str| {
            if let Ok(message) = serde_json::from_str(line) {
                _ = incoming.unbounded_send(TransportFrame::Single(message));
            }
            Flow::Continue
        };
        invocation.run(command, Stdin::Channel(stdin), on_line, &mut || session.note(|_| {}))
    });

    session.note(|progress| _ = progress.close());
    let mut report = session.progress().take_report();
    // The protocol has no word for a server that failed to start.
    if matches!(report.end, Some(Ok(_)))
        && invocation.runner.mcp_server().is_some()
        && !invocation.runner.mcp_connected()
    {
        report.fail(AgentError::no_tools("it never started the MCP server"));
    }
    report.settle(invocation.name(), &finished);
    Ok(report)
}

/// Rondo's side of one connection to an agent.
struct Session<'a> {
    invocation: &'a Invocation<'a>,
    model: Option<&'a str>,
    progress: Mutex<Progress>,
    monitor: Mutex<Monitor>,
}

impl Session<'_> {
    /// Locks what is known of the turn.
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes what is known of the turn, acts on it, and says what is to become of the program.
    fn note(&self, change: impl FnOnce(&mut Progress)) -> Flow {
        let progress = &mut *self.progress();
        change(progress);
        if let Some(records) = &mut progress.records {
            let share = self.invocation.runner.share();
            // Under a budget, the agent's next request waits until its last call has been counted.
            if share.limits_spending() {
                records.wait_for_calls(&mut progress.report);
            } else {
                records.catch_up(&mut progress.report);
            }
        }
        let flow =
            self.monitor.lock().unwrap_or_else(PoisonError::into_inner).look(self.invocation, &mut progress.report);
        if progress.has_call_to_record() { Flow::Continue } else { flow }
    }

    /// Takes the turn over `transport`, and answers the agent's requests meanwhile.
    async fn connect(&self, transport: Channel) {
        let unanswered = Mutex::new(Vec::new());
        let ended = Client
            .v1()
            .on_receive_notification(
                async |notification: SessionNotification, _| {
                    self.note(|progress| progress.update(notification.update));
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async |request: RequestPermissionRequest, responder, _| {
                    // An agent that is being ended gets no answer, which it would take to the model.
                    if self.progress().report.is_hopeless {
                        unanswered.lock().unwrap_or_else(PoisonError::into_inner).push(responder);
                        return Ok(());
                    }
                    responder.respond(self.decide(&request))
                },
                on_receive_request!(),
            )
            .connect_with(transport, async |agent| self.take_turn(&agent).await)
            .await;
        match ended {
            // How the child ended says more.
            Err(error) if agent_client_protocol::is_incoming_transport_closed(&error) => {}
            Err(error) => self.progress().report.fail(classify(&error)),
            Ok(()) => {}
        }
    }

    /// Opens the session, sets its model and effort, and sends the prompt.
    async fn take_turn(&self, agent: &ConnectionTo<Agent>) -> Result<(), Error> {
        let (id, mut options) = self.open(agent).await?;
        // The model comes first, since it decides which efforts there are.
        for (category, setting, wanted) in [
            (SessionConfigOptionCategory::Model, "model", self.model),
            (
                SessionConfigOptionCategory::ThoughtLevel,
                "effort",
                self.invocation.crew().effort.map(|effort| effort.name()),
            ),
        ] {
            let Some(wanted) = wanted else { continue };
            let set = match options.iter().find(|option| option.category.as_ref() == Some(&category)) {
                Some(option) => {
                    let value = SessionConfigValueId::new(wanted);
                    let request = SetSessionConfigOptionRequest::new(id.clone(), option.id.clone(), value);
                    agent.send_request(request).block_task().await.map_err(|error| error.message)
                }
                None => Err("it offers no such setting".into()),
            };
            match set {
                Ok(response) => options = response.config_options,
                Err(why) => {
                    let message = format!("`{}` cannot use the {setting} `{wanted}`: {why}", self.invocation.name());
                    let hint = format!("change or remove the crew's `{setting}`");
                    self.progress().report.fail(AgentError::Failed(Failure::new(Code::Setup, message).with_hint(hint)));
                    return Ok(());
                }
            }
        }
        if !self.invocation.sends_prompt {
            self.progress().report.end = Some(Ok(FinalMessage::Text(String::new())));
            return Ok(());
        }
        let history = std::mem::take(&mut self.progress().replayed);
        self.invocation.mailbox.note_history(history);
        let prompt = match self.invocation.prompt() {
            Ok(prompt) => vec![ContentBlock::Text(TextContent::new(prompt))],
            Err(failure) => {
                self.progress().report.fail(AgentError::Failed(failure));
                return Ok(());
            }
        };
        self.note(|progress| progress.report.session = Some(id.to_string()));
        let response = agent.send_request(PromptRequest::new(id, prompt)).block_task().await?;
        self.note(|progress| progress.finish(&response));
        Ok(())
    }

    /// Loads the conversation's session or makes a new one. Gives its id and the options that it offers.
    async fn open(&self, agent: &ConnectionTo<Agent>) -> Result<(SessionId, Vec<SessionConfigOption>), Error> {
        let hello = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        let folder = self.invocation.runner.folder();
        let mut servers = Vec::new();
        if let Some([program, args @ ..]) = self.invocation.runner.mcp_server() {
            servers.push(McpServer::Stdio(McpServerStdio::new(SERVER, program).args(args.into())));
        }
        for server in &self.invocation.servers {
            match offer(server, &hello.agent_capabilities.mcp_capabilities) {
                Some(offered) => servers.push(offered),
                None => self.progress().report.note(left_out(&server.name, "the agent does not speak its transport")),
            }
        }
        if let Some(id) = self.invocation.conversation.session.as_deref().map(SessionId::new) {
            let request = LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers);
            Ok((id, agent.send_request(request).block_task().await?.config_options.unwrap_or_default()))
        } else {
            let opened = agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers)).block_task().await?;
            Ok((opened.session_id, opened.config_options.unwrap_or_default()))
        }
    }

    /// Answers a request for permission to call a tool.
    fn decide(&self, request: &RequestPermissionRequest) -> RequestPermissionResponse {
        let (folder, tool) = (self.invocation.runner.folder(), &request.tool_call.fields);
        let is_allowed = self
            .invocation
            .restraint()
            .is_none_or(|access| permits(tool, access, folder, self.invocation.runner.scratch()));
        if !is_allowed {
            let reason = format!("the step's access does not allow {}", tool.title.as_deref().unwrap_or("this call"));
            self.note(|progress| {
                progress.report.open_calls.remove(&request.tool_call.tool_call_id.to_string());
                progress.report.add(Event::Denial { reason });
            });
        }
        // Never "always", which an agent may write into the user's settings.
        let kind = if is_allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
        RequestPermissionResponse::new(match request.options.iter().find(|option| option.kind == kind) {
            Some(option) => {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
            }
            None => RequestPermissionOutcome::Cancelled,
        })
    }
}

/// `server` in the protocol's terms, if the agent `can` reach it.
fn offer(Server { name, transport }: &Server, can: &McpCapabilities) -> Option<McpServer> {
    let headers =
        |address: &Address| address.headers.iter().map(|(name, value)| HttpHeader::new(name, value)).collect();
    match transport {
        Transport::Stdio(Program { command, args, env }) => {
            let env = env.iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
            Some(McpServer::Stdio(McpServerStdio::new(name, command).args(args.clone()).env(env)))
        }
        Transport::Http(at) if can.http => {
            Some(McpServer::Http(McpServerHttp::new(name, &at.url).headers(headers(at))))
        }
        Transport::Sse(at) if can.sse => Some(McpServer::Sse(McpServerSse::new(name, &at.url).headers(headers(at)))),
        Transport::Http(_) | Transport::Sse(_) => None,
    }
}

/// Whether an agent that has no sandbox around it may make this call.
pub(super) fn permits(tool: &ToolCallUpdateFields, access: Access, folder: &Path, scratch: &Path) -> bool {
    let paths: Vec<_> = tool.locations.iter().flatten().map(|location| folder.join(&location.path)).collect();
    let is_inside = |path: &Path| {
        !path.components().any(|part| part == Component::ParentDir)
            && (path.starts_with(folder) || path.starts_with(scratch))
    };
    match (tool.kind.unwrap_or_default(), access) {
        (ToolKind::Read | ToolKind::Search | ToolKind::Think | ToolKind::Fetch, _) => true,
        (_, Access::Write) => paths.iter().all(|path| is_inside(path)),
        // A call over MCP has no kind and names no file.
        (kind, Access::ReadOnly) => kind == ToolKind::Other && paths.is_empty(),
    }
}

/// Tells a used-up quota and a failed login from other errors. The protocol has a code for a missing login only; agents
/// pass on an HTTP status, or just its message.
pub(super) fn classify(error: &Error) -> AgentError {
    let details = error.data.as_ref().and_then(|data| data["details"].as_str());
    let said = details.map_or_else(|| error.message.clone(), |details| format!("{}: {details}", error.message));
    let lower = said.to_lowercase();
    let status = if error.code == ErrorCode::AUTH_REQUIRED { Some(401) } else { error.code.value().try_into().ok() };
    match Refusal::read(status, &said, None) {
        Some(refusal) => AgentError::Refused(refusal),
        None if ["api key", "api-key", "unauthorized"].iter().any(|words| lower.contains(words)) => {
            AgentError::unauthenticated(said)
        }
        None => AgentError::failed(format!("the agent failed: {said}")),
    }
}
