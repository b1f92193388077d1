//! Calls through the socket of a real gate, while a shell plays the agent.

use std::path::Path;

use rondo_agents::{AgentCall, Runner};
use rondo_machine::{Code, Failure};
use rondo_sandbox::process::{Finished, Flow, Options};
use rondo_spec::activity::{Access, Agent, Kind, OnDenial, Programs};
use rondo_spec::config::{Crew, Provider};
use rondo_spec::policy::{Effective, ToolPolicy};
use serde_json::json;

use super::runner::AgentRunner;
use crate::gate::{Client, Tools};
use crate::testing::{Bench, wait_for_file};

struct Step {
    bench: Bench,
    agent: Agent,
}

impl Step {
    fn new(on_denial: OnDenial, programs: Programs) -> Self {
        let tools = vec!["orbit.task.show".to_owned(), "proc.spawn".to_owned()];
        let agent = Agent {
            instruction: String::new(),
            policy: ToolPolicy::Allow(tools.clone()),
            on_denial,
            programs,
            access: Access::Write,
            provider: None,
            model: None,
            effort: None,
            wall_clock_timeout_seconds: 600,
            idle_timeout_seconds: None,
            mcp_servers: None,
        };
        let mut bench = Bench::activity(Kind::Agent(agent.clone()), json!({}));
        let policy = Effective { tools: tools.clone(), callable: tools, ..Effective::default() };
        let crew = Crew::of(Provider::Command);
        bench.request.agent =
            Some(AgentCall { crew_name: "crew".into(), crew, fallback_for: None, policy, tasks: Vec::new() });
        Self { bench, agent }
    }

    fn lenient() -> Self {
        Self::new(OnDenial::Continue, Programs::Only(vec!["sh".into()]))
    }

    /// Makes `calls` while the agent waits, and then answers `flow`.
    fn run(&self, flow: Flow, mut calls: impl FnMut(Client)) -> Result<Finished, Failure> {
        let context = self.bench.context();
        let crew = Crew { command: vec!["sh".into()], ..Crew::of(Provider::Command) };
        let program = rondo_agents::AgentProgram::find(&crew, &context.request.folder).unwrap();
        let runner = AgentRunner::open(&context, &self.agent, &program).unwrap();
        let mut command = context.command("sh");
        command.args(["-c", r#"echo "$RONDO_GATE"; sleep 600"#]);
        let mut on_line = |socket: &str| {
            calls(Client::at(Path::new(socket)));
            flow
        };
        runner.run(command, Options { on_line: Some(&mut on_line), ..Options::default() })
    }

    fn calling(&self, calls: impl FnMut(Client)) {
        self.run(Flow::EndAfter(std::time::Duration::ZERO), calls).unwrap();
    }

    fn audited(&self) -> Vec<String> {
        let events = self.bench.host.audited.lock().unwrap();
        events.iter().map(|(event, detail)| format!("{event} {}", detail["tool"].as_str().unwrap())).collect()
    }
}

#[test]
fn only_listed_tools_are_offered_and_run_and_every_call_is_audited() {
    let step = Step::lenient();
    step.calling(|gate| {
        let names: Vec<_> = gate.list().unwrap().into_iter().map(|tool| tool.name).collect();
        assert_eq!(names, ["orbit.task.show", "proc.spawn"]);
        assert_eq!(gate.call("orbit_task_delete", json!({})).unwrap_err().code, Code::Policy);
        for spelling in ["orbit.task.show", "orbit_task_show"] {
            let result = gate.call(spelling, json!({"id": 1})).unwrap();
            assert_eq!(result, json!({"tool": "orbit.task.show", "arguments": {"id": 1}}));
        }
    });
    let called = "tool.called orbit.task.show";
    assert_eq!(step.audited(), ["tool.denied orbit.task.delete", called, called]);
}

#[test]
fn a_terminating_denial_ends_the_agent_and_shuts_the_gate() {
    let step = Step::new(OnDenial::Terminate, Programs::Only(Vec::new()));
    let ended = step.run(Flow::Continue, |gate| {
        gate.call("orbit.task.add", json!({})).unwrap_err();
        gate.call("orbit.task.show", json!({})).unwrap_err();
    });
    let failure = ended.unwrap_err();
    assert!(failure.code == Code::Policy && failure.message.contains("orbit.task.add"), "{failure:?}");
    assert_eq!(step.audited(), ["tool.denied orbit.task.add"]);
}

#[test]
fn proc_spawn_runs_a_listed_program_with_the_agents_environment() {
    let step = Step::lenient();
    step.calling(|gate| {
        let asked = json!({"program": "sh", "args": ["-c", "echo $ORBIT_ACTIVITY_TOOLS; exit 4"]});
        let result = gate.call("proc.spawn", asked).unwrap();
        assert_eq!((&result["stdout"], &result["exit_code"]), (&json!("orbit.task.show,proc.spawn\n"), &json!(4)));
        assert_eq!(gate.call("proc.spawn", json!({"program": "./sh"})).unwrap_err().code, Code::Policy);
        assert_eq!(gate.call("proc.spawn", json!({"program": 1})).unwrap_err().code, Code::InvalidInput);
    });
    let expected = ["called", "denied", "called", "failed"].map(|event| format!("tool.{event} proc.spawn"));
    assert_eq!(step.audited(), expected);
}

#[test]
fn a_disallowed_program_is_denied_by_any_path() {
    Step::new(OnDenial::Continue, Programs::AllBut(vec!["sh".into()])).calling(|gate| {
        assert_eq!(gate.call("proc.spawn", json!({"program": "/bin/sh"})).unwrap_err().code, Code::Policy);
        assert_eq!(gate.call("proc.spawn", json!({"program": "true"})).unwrap()["success"], true);
    });
}

#[test]
fn a_spawned_program_ends_with_the_agent() {
    let step = Step::lenient();
    let mut caller = None;
    step.calling(|gate| {
        let script = "trap ': > ended; exit' TERM; : > began; while :; do sleep 1; done";
        let asked = json!({"program": "sh", "args": ["-c", script]});
        caller = Some(std::thread::spawn(move || gate.call("proc.spawn", asked)));
        wait_for_file(&step.bench.request.folder.join("began"));
    });
    assert!(step.bench.request.folder.join("ended").exists());
    assert_eq!(caller.unwrap().join().unwrap().unwrap()["success"], false);
}

#[test]
fn a_call_past_the_size_limit_is_refused_and_the_gate_stays_open() {
    Step::lenient().calling(|gate| {
        let failure = gate.call("orbit.task.show", "x".repeat(9 << 20).into()).unwrap_err();
        assert!(failure.message.contains("8 MiB"), "{failure}");
        gate.call("orbit.task.show", json!({})).unwrap();
    });
}

#[test]
fn a_secret_in_arguments_reaches_neither_the_tool_nor_the_audit_trail() {
    let mut step = Step::lenient();
    step.bench.request.agent.as_mut().unwrap().crew.env.insert("API_KEY".into(), "sk-12345".into());
    step.calling(|gate| {
        let result = gate.call("orbit.task.show", json!({"note": "sk-12345"})).unwrap();
        assert!(result["arguments"]["note"].as_str().unwrap().starts_with("[masked:"), "{result}");
    });
    assert_eq!(step.bench.host.audited.lock().unwrap()[0].1["arguments"]["note"], "[masked]");
}

#[test]
fn proc_spawn_describes_its_arguments() {
    let expected = json!({
        "type": "object",
        "required": ["program"],
        "properties": {
            "program": {"type": "string", "description": "A program that the activity allows"},
            "args": {"type": "array", "items": {"type": "string"}},
            "timeout_ms": {"type": "integer", "description": "Ten minutes by default"},
        },
    });
    assert_eq!(crate::gate::own_tool("proc.spawn").unwrap().input_schema, expected);
}
