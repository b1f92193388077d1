//! The step process's side of the gate.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::thread;

use rondo_agents::transcript;
use rondo_machine::{AuditEvent, Code, Failure};
use rondo_sandbox::Stop;
use rondo_spec::activity::{Agent, OnDenial, Programs};
use serde_json::{Value, json};

use super::{Ask, Tool, ask, own_tool, resolve, spawn};
use crate::spawner::Spawner;
use crate::{Context, actions};

/// The longest tool call, in bytes.
const REQUEST_LIMIT: u64 = 8 << 20;
/// Longer arguments are audited by their size.
const AUDIT_LIMIT: usize = 4096;

/// A socket on which one agent's tool calls are served, until it is dropped.
pub(crate) struct Gate {
    state: Arc<GateState>,
    socket: PathBuf,
}

/// What the gate shares with the threads that serve its calls.
struct GateState {
    on_denial: OnDenial,
    programs: Programs,
    spawner: Arc<Spawner>,
    /// Set while the agent runs. Each call holds it for reading, so clearing it waits for them.
    running: RwLock<Option<Context>>,
    fatal_denial: OnceLock<Failure>,
    met_relay: AtomicBool,
    closed: AtomicBool,
}

impl Gate {
    /// Listens on `socket`, with the policy of `agent`.
    pub fn open(socket: PathBuf, agent: &Agent, spawner: Arc<Spawner>) -> Result<Self, Failure> {
        let listener = UnixListener::bind(&socket)
            .map_err(|error| Failure::new(Code::Io, format!("cannot listen on {}: {error}", socket.display())))?;
        let state = Arc::new(GateState {
            on_denial: agent.on_denial,
            programs: agent.programs.clone(),
            spawner,
            running: RwLock::default(),
            fatal_denial: OnceLock::new(),
            met_relay: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        });
        let listening = state.clone();
        thread::Builder::new().spawn(move || listen(&listener, &listening))?;
        Ok(Self { state, socket })
    }

    /// Whether an MCP relay has said hello.
    pub fn has_met_relay(&self) -> bool {
        self.state.met_relay.load(Ordering::Relaxed)
    }

    /// Admits calls while `agent` runs. The context that it gets is also stopped by a terminating denial.
    pub fn serve_during<T>(
        &self,
        context: &Context,
        agent: impl FnOnce(&Context) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let inner = Context { stop: Stop::default(), ..context.clone() };
        let stop = inner.stop.clone();
        let _watch = context.stop.watch(move || stop.request());
        let set_running = |to| *self.state.running.write().unwrap_or_else(PoisonError::into_inner) = to;
        set_running(Some(inner.clone()));
        let result = agent(&inner);
        // Ends the programs that `proc.spawn` is still running.
        inner.stop.request();
        set_running(None);
        match self.state.fatal_denial.get() {
            Some(denial) => Err(denial.clone()),
            None => result,
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        // Wakes the listening thread, so that it leaves.
        let _ = UnixStream::connect(&self.socket);
    }
}

/// Serves each connection on a thread of its own, until the gate is closed.
fn listen(listener: &UnixListener, state: &Arc<GateState>) {
    for stream in listener.incoming().take_while(|_| !state.closed.load(Ordering::SeqCst)).flatten() {
        let state = state.clone();
        // A caller that hangs up, or gets no thread, learns of it from its own end of the socket.
        let _ = thread::Builder::new().spawn(move || state.converse(stream));
    }
}

impl GateState {
    /// Reads one request from `stream`, and writes its answer.
    fn converse(&self, mut stream: UnixStream) -> io::Result<()> {
        let mut request = Vec::new();
        (&stream).take(REQUEST_LIMIT).read_to_end(&mut request)?;
        let refuse = |why: String| Err(Failure::new(Code::InvalidInput, why));
        let reply = if io::copy(&mut stream, &mut io::sink())? > 0 {
            refuse(format!("a tool call is limited to {} MiB", REQUEST_LIMIT >> 20))
        } else {
            serde_json::from_slice(&request).map_or_else(|error| refuse(error.to_string()), |ask| self.answer(ask))
        };
        stream.write_all(&serde_json::to_vec(&reply)?)
    }

    /// Answers one request, if the agent is still running.
    fn answer(&self, ask: Ask) -> Result<Value, Failure> {
        let running = self.running.read().unwrap_or_else(PoisonError::into_inner);
        let context = running.as_ref().filter(|context| !context.stop.is_requested()).ok_or_else(Failure::cancelled)?;
        let callable = context.request.agent.as_ref().map_or(&[][..], |call| &call.policy.callable);
        match ask {
            Ask::Hello => {
                self.met_relay.store(true, Ordering::Relaxed);
                Ok(Value::Null)
            }
            Ask::List => Ok(json!(callable.iter().filter_map(|name| describe(context, name)).collect::<Vec<_>>())),
            Ask::Call { name, arguments } => match resolve(&name, callable) {
                Some(name) => self.call(context, name, arguments),
                None => {
                    let name = describe(context, &name.replace('_', ".")).map_or(name, |tool| tool.name);
                    Err(self.deny(context, &name, &arguments, format!("`{name}` is not among this activity's tools")))
                }
            },
        }
    }

    /// Audits and runs a call of a listed tool.
    fn call(&self, context: &Context, name: &str, arguments: Value) -> Result<Value, Failure> {
        let spawning = if name == spawn::NAME {
            Some(actions::read::<spawn::Arguments>(&arguments, "the arguments"))
        } else {
            None
        };
        if let Some(Ok(asked)) = &spawning
            && !asked.is_allowed_by(&self.programs)
        {
            let reason = format!("this activity may not start `{}`", asked.program);
            return Err(self.deny(context, name, &arguments, reason));
        }
        // First, so that nothing happens off the record.
        context.host.audit(AuditEvent::ToolCalled { tool: name.into(), arguments: abridged(&arguments), by: None })?;
        let result = match spawning {
            Some(asked) => asked.and_then(|asked| asked.run(context, &self.spawner)),
            None if name == ask::NAME => ask::call(context, &arguments),
            None => context.host.call_tool(name, arguments),
        };
        if let Err(failure) = &result {
            context.host.audit(AuditEvent::ToolFailed { tool: name.into(), error: failure.message.clone() })?;
        }
        result
    }

    /// Audits a denial and gives its failure. Under `on_denial: terminate` it also ends the agent.
    fn deny(&self, context: &Context, name: &str, arguments: &Value, reason: String) -> Failure {
        let denial = Failure::new(Code::Policy, format!("denied: {reason}"));
        transcript::record(&context.supervision(), transcript::Event::Denial { reason: reason.clone() });
        let audited = context.host.audit(AuditEvent::ToolDenied {
            tool: name.into(),
            arguments: abridged(arguments),
            by: None,
            reason,
            on_denial: Some(self.on_denial),
        });
        if self.on_denial == OnDenial::Terminate {
            let hint = "allow it in the activity, or set `on_denial: continue` to let the agent go on without it";
            let _ = self.fatal_denial.set(denial.clone().with_hint(hint));
            context.stop.request();
        }
        audited.err().unwrap_or(denial)
    }
}

/// The tool of this name, if there is one.
fn describe(context: &Context, name: &str) -> Option<Tool> {
    if let Some(tool) = own_tool(name) {
        return Some(tool);
    }
    context.host.describe_tool(name).map(|(description, input_schema)| Tool {
        name: name.into(),
        description,
        input_schema,
    })
}

/// A value, or its size if it is long.
pub fn abridged(arguments: &Value) -> Value {
    match arguments.to_string().len() {
        size if size > AUDIT_LIMIT => format!("{size} bytes").into(),
        _ => arguments.clone(),
    }
}
