//! Whole launches, with shell scripts in place of the agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rondo_agents::{AgentCall, locate};
use rondo_spec::activity::Kind;
use rondo_spec::config::{Crew, Effort, Provider};
use serde_json::Value;

use super::*;
use crate::testing::Bench;

const SUCCESS: &str = r#"echo '{"schemaVersion":1,"status":"success","result":{"n":1},"usage":{"input_tokens":7}}'"#;
const CLAUDE_OPENS: &str = r#"echo '{"type":"system","subtype":"init","session_id":"new"}'"#;
const CLAUDE_ANSWERS: &str = r#"echo '{"type":"result","subtype":"success","result":"Done."}'"#;

/// `script` finds a folder outside the working one in `$OUT`.
fn bench(provider: Provider, access: Access, script: &str) -> Bench {
    let agent = Agent { instruction: "Count the files.".into(), ..plain_agent(access) };
    let mut bench = Bench::activity(Kind::Agent(agent), json!({}));
    let mut crew = Crew::of(provider);
    crew.command = ["sh", "-c", script, "sh"].map(String::from).into();
    crew.env.insert("OUT".into(), bench.dir.display().to_string());
    // A gateway that the shell exports is not for these scripts.
    crew.env.extend(rondo_agents::setting_variables().into_iter().map(|name| (name.into(), String::new())));
    bench.request.launch.timeout_ms = Some(60_000);
    bench.request.agent = Some(AgentCall {
        crew_name: "test".into(),
        crew,
        fallback_for: None,
        policy: Default::default(),
        tasks: Vec::new(),
    });
    bench
}

fn crew(bench: &mut Bench) -> &mut Crew {
    &mut bench.request.agent.as_mut().unwrap().crew
}

fn continuing(bench: &mut Bench, reason: Reason, session: &str, last_reply: Option<&str>) {
    let mut conversation = Conversation::new(crew(bench).provider);
    conversation.session = Some(session.into());
    conversation.last_reply = last_reply.map(String::from);
    let conversation = Some(Payload::inline(&json!(conversation)));
    bench.request.launch.continuation = Some(Continuation { reason, conversation });
}

#[test]
fn success_takes_both_an_answer_and_a_clean_exit() {
    let failure = |provider, script: &str| bench(provider, Access::Write, script).failure().0;
    assert_eq!(failure(Provider::Command, "echo Done.").code, Code::InvalidOutput);
    assert!(failure(Provider::Claude, CLAUDE_OPENS).message.contains("without an answer"));
    let crashed = failure(Provider::Command, &format!("{SUCCESS}; echo broken >&2; exit 3"));
    assert!(crashed.message.contains("code 3") && crashed.stderr.unwrap().contains("broken"));
}

#[test]
fn a_response_may_follow_logs_or_span_lines() {
    let spread = r#"printf '{\r\n "schemaVersion": 1, "status": "success",\r\n "result": {"n": 1}\r\n}'"#;
    for script in [&format!("echo starting; echo '{{}}'; {SUCCESS}"), spread] {
        assert_eq!(bench(Provider::Command, Access::Write, script).output(), json!({"n": 1}));
    }
}

#[test]
fn an_unconfined_read_only_step_that_changes_the_tree_fails_and_keeps_its_usage() {
    assert_eq!(bench(Provider::Command, Access::ReadOnly, SUCCESS).output(), json!({"n": 1}));
    let bench = bench(Provider::Command, Access::ReadOnly, &format!("echo x > new.txt; {SUCCESS}"));
    let outcome = crate::execute(&bench.context());
    assert!(matches!(outcome.ending, Ending::Failed { error: Failure { code: Code::Policy, .. }, .. }));
    assert_eq!(outcome.usage, Usage::call(7, 0, None));
    assert_eq!(outcome.facts.unwrap().confinement.unwrap(), "none");
}

#[test]
fn an_effort_that_the_provider_lacks_is_refused_before_launch() {
    let mut bench = bench(Provider::Gemini, Access::Write, "echo ran > $OUT/ran");
    crew(&mut bench).effort = Some(Effort::High);
    assert_eq!(bench.failure().0.code, Code::Setup);
    assert_eq!(bench.log("ran"), "");
}

#[test]
fn a_program_that_cannot_be_run_is_named_with_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    let mut crew = Crew::of(Provider::Codex);
    crew.env.insert("PATH".into(), folder.path().display().to_string());
    let program = folder.path().join("codex");
    fs::write(&program, "").unwrap();
    assert!(locate(&crew).unwrap_err().hint.unwrap().contains("npm install -g @openai/codex"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(locate(&crew), Ok(program));
}

#[test]
fn the_session_is_saved_while_the_agent_still_works() {
    let script = format!("{CLAUDE_OPENS}; until grep -qs '\"session\":\"new\"' $OUT/*; do sleep 0.05; done");
    let bench = bench(Provider::Claude, Access::Write, &format!("{script}; {CLAUDE_ANSWERS}"));
    assert_eq!(bench.output(), json!({"final_message": "Done."}));
}

#[test]
fn a_cut_off_agent_continues_its_session() {
    let script = format!("echo \"$@\" > $OUT/args; head -n 1 > $OUT/prompt; {CLAUDE_OPENS}; {CLAUDE_ANSWERS}");
    let mut bench = bench(Provider::Claude, Access::Write, &script);
    continuing(&mut bench, Reason::CutOff, "old", None);
    bench.output();
    assert!(bench.log("args").contains("--resume old --permission-mode acceptEdits"));
    assert!(bench.log("prompt").contains(r#""content":"You were interrupted."#));
}

#[test]
fn a_repair_whose_session_is_gone_starts_afresh_with_the_whole_request() {
    let script =
        format!("case \"$*\" in *--resume*) exit 1;; esac; head -n 1 > $OUT/prompt; {CLAUDE_OPENS}; {CLAUDE_ANSWERS}");
    let mut bench = bench(Provider::Claude, Access::Write, &script);
    continuing(&mut bench, Reason::Repair("too vague".into()), "old", Some("A few."));
    assert_eq!(crate::execute(&bench.context()).facts.unwrap().session_id.unwrap(), "new");
    for part in ["Count the files.", "A few.", "too vague"] {
        assert!(bench.log("prompt").contains(part), "{part}");
    }
}

#[test]
fn a_prompt_too_long_for_a_message_arrives_intact_in_a_file() {
    let script =
        format!(r#"cp "$(head -n 1 | grep -o '/[^\\]*request.txt')" $OUT/prompt; {CLAUDE_OPENS}; {CLAUDE_ANSWERS}"#);
    let bench = bench(Provider::Claude, Access::Write, &script);
    let prompt = "Größe 文字\n".repeat(700_000);
    let result = turn(&bench.context(), &TurnRequest { prompt: &prompt, access: Access::Write, schema: None });
    assert_eq!(result.answer.unwrap().text, "Done.");
    assert!(bench.log("prompt").starts_with(&prompt));
}

#[test]
fn a_model_reads_the_task_and_the_input_once() {
    for input in [json!({"check": "make all"}), json!({"prompt": "make all"})] {
        let mut bench = bench(Provider::Claude, Access::Write, &format!("head -n 1 > $OUT/prompt; {CLAUDE_ANSWERS}"));
        bench.request.launch.input = Payload::inline(&input);
        bench.request.agent.as_mut().unwrap().tasks = vec![json!({"title": "Mend the fence"})];
        bench.output();
        assert_eq!(["make all", "Mend the fence"].map(|part| bench.log("prompt").matches(part).count()), [1, 1]);
    }
}

#[test]
fn silence_during_a_command_is_no_idleness() {
    let item = |stage| format!(r#"echo '{{"type":"item.{stage}","item":{{"id":"1","type":"command_execution"}}}}'"#);
    let end = r#"echo '{"type":"item.completed","item":{"type":"agent_message","text":"Done."}}'; echo '{"type":"turn.completed"}'"#;
    let mut bench = bench(
        Provider::Codex,
        Access::Write,
        &format!("test $1 = exec || exit 0; {}; sleep 3; {}; {end}", item("started"), item("completed")),
    );
    bench.request.execution.idle_timeout_seconds = Some(2);
    crew(&mut bench).env.insert("CODEX_HOME".into(), "/nonexistent".into());
    assert_eq!(bench.output(), json!({"final_message": "Done."}));
}

/// An ACP agent that offers a model option and logs what it is sent.
const ACP_AGENT: &str = r#"
while read -r line; do
    printf '%s\n' "$line" >> "$OUT/received"
    id=$(printf '%s\n' "$line" | sed -E 's/.*"id":("[^"]*"|[0-9]+).*/\1/')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":1}' ;;
    *session/new*) result='{"sessionId":"s","configOptions":[{"id":"m","name":"Model","category":"model",
        "type":"select","currentValue":"small","options":[]}]}' ;;
    *set_config_option*) result='{"configOptions":[]}' ;;
    *session/prompt*)
        echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Done."}}}}'
        result='{"stopReason":"end_turn"}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done"#;

#[test]
fn an_acp_agent_is_given_the_crews_model() {
    let mut bench = bench(Provider::Acp, Access::Write, ACP_AGENT);
    crew(&mut bench).model = Some("big".into());
    assert_eq!(bench.output(), json!({"final_message": "Done."}));
    let received: Value = serde_json::from_str(bench.log("received").lines().nth(2).unwrap()).unwrap();
    assert_eq!((&received["params"]["configId"], &received["params"]["value"]), (&json!("m"), &json!("big")));
}

#[test]
fn an_acp_agent_without_the_crews_effort_is_never_prompted() {
    let mut bench = bench(Provider::Acp, Access::Write, ACP_AGENT);
    crew(&mut bench).effort = Some(Effort::High);
    assert!(bench.failure().0.message.contains("effort `high`"));
    assert!(!bench.log("received").contains("session/prompt"));
}

#[test]
fn an_acp_agent_that_never_starts_the_mcp_server_fails() {
    let mut bench = bench(Provider::Acp, Access::Write, ACP_AGENT);
    bench.request.agent.as_mut().unwrap().policy.callable = vec!["orbit.task.show".into()];
    assert!(bench.failure().0.message.contains("could not reach Rondo's tools"));
}

#[test]
fn an_acp_agent_that_dies_is_reported_with_its_stderr() {
    let (failure, _) = bench(Provider::Acp, Access::Write, "echo broken >&2; exit 3").failure();
    assert!(failure.message.contains("code 3") && failure.stderr.unwrap().contains("broken"));
}
