//! Tool policy and tools, with a shell script as the agent.

use rondo_testkit::{Project, step};
use serde_json::{Value, json};

use crate::project;

/// Satisfies the output schema of every built-in agent activity.
const RESULT: &str =
    r#"{"summary": "s", "ready": true, "verdict": "refuted", "evidence": "e", "approved": true, "findings": []}"#;

/// A project whose agent runs `script`, and whose activity `work` has `policy`.
fn with_agent(policy: &str, script: &str) -> Project {
    let project = project();
    // Beside the workspace, since some agents may not change it.
    let seen = project.beside("envelope");
    let record =
        format!("printf %s \"$ENVELOPE\" > '{0}'; echo \"$ORBIT_ACTIVITY_TOOLS\" > '{0}.tools'", seen.display());
    project.crew("script", &format!("{record}\n{{ :; {script}\n}} > '{}.log' 2>&1\nreply '{RESULT}'", seen.display()));
    project.activity("work", &format!("type: agent_loop\ninstruction: Work.\n{policy}"));
    project
}

/// What the agent saved, if it was launched.
fn seen(project: &Project, ending: &str) -> Option<String> {
    std::fs::read_to_string(project.beside(&format!("envelope{ending}"))).ok()
}

fn envelope(project: &Project) -> Value {
    serde_json::from_str(&seen(project, "").expect("the agent was launched")).unwrap()
}

fn add_task(project: &Project, tools: &str) -> String {
    project.rondo(&["task", "add", "Mend the pager", "--required-tools", tools]).exits(0).stdout.trim().into()
}

/// The details of the last run's audit entries of one kind, oldest first.
fn audited(project: &Project, event: &str) -> Vec<Value> {
    let trail = project.json(&["audit", "--run", "last"]);
    trail.as_array().unwrap().iter().rev().filter(|it| it["event"] == event).map(|it| it["detail"].clone()).collect()
}

fn tools_in(project: &Project, event: &str) -> Value {
    audited(project, event).iter().map(|detail| detail["tool"].clone()).collect()
}

#[test]
fn the_union_of_requirements_is_the_same_in_envelope_environment_and_audit() {
    let project = with_agent("tools: [orbit.task.show]", "");
    add_task(&project, "orbit.task.show,orbit.task.list");
    add_task(&project, "orbit.search,orbit.task.list");
    let all = ["orbit.task.show", "orbit.search", "orbit.task.list"];
    for (arguments, expected) in [
        (&["--task", "TASK-1", "--task", "TASK-2"][..], &all[..]),
        (&["--input-json", r#"{"task_ids": ["TASK-1", "TASK-2"]}"#], &all),
        (&["--input", "task_id=TASK-1"], &["orbit.task.show", "orbit.task.list"]),
        (&[], &["orbit.task.show"]),
    ] {
        project.rondo(&[&["run", "activity:work"], arguments].concat()).exits(0);
        assert_eq!(envelope(&project)["tools"], json!(expected), "{arguments:?}");
        assert_eq!(seen(&project, ".tools").unwrap().trim(), expected.join(","));
        assert_eq!(audited(&project, "agent.launched")[0]["tools"], json!(expected));
    }
}

#[test]
fn a_run_knows_its_task_by_the_full_id_however_it_was_written() {
    let project = with_agent("", "");
    add_task(&project, "");
    let run = project.json(&["run", "activity:work", "--task", "1", "--task", "task-1"]);
    assert_eq!(json!([run["tasks"], run["input"]["task_id"]]), json!([["TASK-1"], "TASK-1"]));
}

#[test]
fn a_bad_requirement_is_refused_before_launch_with_its_own_reason() {
    let project = with_agent("tool_disallow_list: ['orbit.task.*']", "");
    project.rondo(&["tool", "disable", "orbit.search"]).exits(0).prints("inactive");
    for (tool, reason) in [
        ("orbit.task.*", "cannot be a wildcard"),
        ("Bash", "is malformed"),
        ("orbit.nothing", "is unknown"),
        ("orbit.task.delete", "is not agent-facing"),
        ("orbit.task.add", "`tool_disallow_list` covers it"),
        ("orbit.search", "is inactive"),
    ] {
        let id = add_task(&project, tool);
        project.rondo(&["run", "activity:work", "--task", &id]).exits(1).tells(reason);
        project.rondo(&["run", "activity:work", "--input", &format!("task_id={id}")]).exits(1).tells(reason);
        assert_eq!(seen(&project, ""), None, "{tool}");
    }
    project.rondo(&["tool", "enable", "orbit.search"]).exits(0);
    project.rondo(&["run", "activity:work", "--task", "TASK-6"]).exits(0);
}

#[test]
fn the_implementer_refuses_what_the_other_built_ins_drop() {
    let project = with_agent("", r#"rondo tool call orbit.workflow.ship '{"task_ids": ["TASK-1"]}'; rondo run direct"#);
    let id = add_task(&project, "orbit.workflow.ship,orbit.search");
    project.rondo(&["run", "activity:agent_implement", "--task", &id]).exits(1).tells("no task can override");
    let others = "agent_explore agent_invoke task_pilot verify_finding step_failure_recovery agent_review_repair";
    for name in others.split(' ') {
        project.rondo(&["run", &format!("activity:{name}"), "--task", &id]).exits(0);
        assert_eq!(envelope(&project)["required_tools"], json!(["orbit.search"]), "{name}");
        assert!(!seen(&project, ".tools").unwrap().contains("ship"));
        assert!(audited(&project, "agent.launched")[0]["notes"].to_string().contains("dropped `orbit.workflow.ship`"));
        assert_eq!(tools_in(&project, "tool.denied"), json!(["orbit.workflow.ship"]));
        assert!(seen(&project, ".log").unwrap().contains("an agent in a step cannot use `rondo run`"));
    }
}

#[test]
fn a_users_file_cannot_drop_requirements_by_a_name_or_a_field() {
    let project = with_agent("tool_disallow_list: [orbit.search]\non_required_tool_conflict: drop", "");
    let id = add_task(&project, "orbit.search");
    project.rondo(&["run", "activity:work", "--task", &id]).exits(2).tells("only a built-in");
    project.activity("agent_explore", "type: agent_loop\ntool_disallow_list: [orbit.search]");
    project.rondo(&["run", "activity:agent_explore", "--task", &id]).exits(1).tells("no task can override");
    assert_eq!(seen(&project, ""), None);
}

#[test]
fn an_agent_reaches_real_tasks_and_runs_and_each_call_is_audited() {
    let script = r#"echo '{"task_id": "TASK-1", "comment": "Seen", "plan": null}' > "$TMPDIR/change"
        orbit tool run orbit.task.update --input-file "$TMPDIR/change" >/dev/null
        echo '['
        orbit tool run orbit.task.show --input '{"id": "TASK-1"}'; echo ,
        rondo tool call orbit.search '{"query": "seen PAGER"}'; echo ,
        rondo tool call orbit.task.list '{"status": "done"}'; echo ,
        rondo tool call orbit.workflow.run.list; echo ,
        rondo tool call orbit.workflow.run.show "{\"id\": \"$ORBIT_RUN_ID\"}"; echo ,
        rondo tool call orbit.task.show '{"id": "TASK-9"}' 2>/dev/null || echo $?,
        rondo tool list --json; echo ']'"#;
    let project = with_agent("tools: ['orbit.task.*', orbit.search, 'orbit.workflow.run.*']", script);
    add_task(&project, "");
    let run = project.json(&["run", "activity:work"]);
    let [task, found, done, runs, own, failed, listed]: [Value; 7] =
        serde_json::from_str(&seen(&project, ".log").unwrap()).unwrap();
    assert_eq!(json!([task["title"], task["comments"][0]["text"]]), json!(["Mend the pager", "Seen"]));
    assert_eq!(json!([found["tasks"][0]["id"], done["total"], failed]), json!(["TASK-1", 0, 2]));
    assert_eq!(json!([runs["runs"][0]["id"], own["steps"][0]["status"]]), json!([run["id"], "in_progress"]));
    let listed: Vec<_> = listed.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert!(listed.len() == 7 && !listed.iter().any(|name| name.ends_with("delete") || name.ends_with("start")));
    assert_eq!((audited(&project, "tool.called").len(), audited(&project, "tool.failed").len()), (7, 1));
}

#[test]
fn the_environment_grants_nothing() {
    let script = r#"export ORBIT_ACTIVITY_TOOLS=orbit.task.add
        rondo tool call orbit.task.add '{"title": "t"}'
        env -i "$(command -v rondo)" tool call orbit.task.add '{"title": "t"}'
        rondo approve last; rondo mcp </dev/null; rondo tool enable orbit.search"#;
    let project = with_agent("tools: [orbit.task.show]\non_denial: continue", script);
    project.rondo(&["run", "activity:work"]).exits(0);
    assert_eq!(tools_in(&project, "tool.denied"), json!(["orbit.task.add", "orbit.task.add"]));
    assert_eq!(seen(&project, ".log").unwrap().matches("a step cannot").count(), 3);
    assert_eq!(project.json(&["task", "list"]), json!([]));
}

#[test]
fn an_agent_may_use_only_the_gate_and_the_commands_for_definitions() {
    let script = r#"for command in 'resume last' 'cancel last' tick 'routine list' demo init runs 'test --record=last'; do
            rondo $command 2>&1 | grep -q "an agent in a step cannot use .rondo ${command% *}" || echo "used $command"
        done
        rondo check >/dev/null 2>&1 && rondo activity list >/dev/null && echo checked"#;
    let project = with_agent("", script);
    project.rondo(&["run", "activity:work"]).exits(0);
    assert_eq!(seen(&project, ".log").unwrap(), "checked\n");
}

#[test]
fn a_shell_step_may_read_runs_but_gets_no_token_and_no_server() {
    let project = project();
    let script = "rondo runs && ! rondo token create --user sly 2>said && ! rondo serve --listen 127.0.0.1:0 2>>said";
    project.shell("sly", script);
    project.rondo(&["run", "activity:sly"]).exits(0);
    let said = project.read("said");
    assert!(said.contains("a step cannot manage tokens") && said.contains("a step cannot start the server"), "{said}");
    assert_eq!(project.json(&["token", "list"]), json!([]));
}

#[test]
fn a_denial_ends_the_step_by_default() {
    let project = with_agent("tools: ['orbit.task.*']", r#"rondo tool call orbit.task.delete '{"id": 1}'; sleep 600"#);
    let id = add_task(&project, "");
    project.rondo(&["run", "activity:work"]).exits(1).tells("denied: `orbit.task.delete`");
    assert_eq!(tools_in(&project, "tool.denied"), json!(["orbit.task.delete"]));
    project.json(&["task", "show", &id]);
}

#[test]
fn proc_spawn_starts_only_the_listed_programs() {
    let script = r#"rondo tool call proc.spawn '{"program": "echo", "args": ["$HOME; x"]}'
        rondo tool call proc.spawn '{"program": "touch", "args": ["made"]}'"#;
    let project = with_agent("tools: [proc.spawn]\nproc_allowed_programs: [echo]\non_denial: continue", script);
    project.rondo(&["run", "activity:work"]).exits(0);
    let log = seen(&project, ".log").unwrap();
    assert!(log.contains(r#""stdout": "$HOME; x\n""#) && log.contains("may not start `touch`"), "{log}");
    assert!(!project.path().join("made").exists());
}

#[test]
fn a_job_calls_tools_with_an_agents_authority() {
    let project = project();
    project.job(
        "call",
        r#"
        steps:
          - id: add
            spec: {type: deterministic, action: orbit_tool_call, config: {tool_name: orbit.task.add, args: {title: A}}}
            default_input: {args: {title: "From {{ input.tool }}"}}
          - id: then
            target: activity:orbit_tool_call
            default_input: {tool_name: "{{ input.tool }}", args: {id: "{{ steps.add.output.id }}"}}
        "#,
    );
    let run = |tool: &str| project.rondo(&["run", "call", "--json", "--input", &format!("tool={tool}")]);
    let shown = run("orbit.task.show").exits(0).json();
    let task = &step(&shown, "then")["output"];
    assert_eq!(json!([task["title"], task["status"]]), json!(["From orbit.task.show", "proposed"]));
    assert_eq!(tools_in(&project, "tool.called"), json!(["orbit.task.add", "orbit.task.show"]));
    project.rondo(&["tool", "disable", "orbit.task.show"]).exits(0);
    for (tool, reason) in
        [("orbit.task.delete", "not agent-facing"), ("orbit.task.show", "inactive"), ("proc.spawn", "only to an agent")]
    {
        run(tool).exits(1).tells(reason);
        assert_eq!(tools_in(&project, "tool.denied"), json!([tool]));
    }
    project.activity("typo", "type: deterministic\naction: orbit_tool_call\nconfig: {tool_name: orbit.task.shwo}");
    project.rondo(&["run", "activity:typo"]).exits(2).tells("did you mean `orbit.task.show`?");
}

#[test]
fn a_step_that_is_tried_again_files_its_task_once() {
    let project = project();
    project.job(
        "again",
        r#"
        steps:
          - id: add
            retry: {max_attempts: 3, initial_backoff_ms: 1}
            spec:
              type: deterministic
              action: orbit_tool_call
              config: {tool_name: orbit.task.add, args: {title: A}}
              output_schema_json: {required: [never]}
        "#,
    );
    let run = project.rondo(&["run", "again", "--json"]).exits(1).json();
    assert_eq!(step(&run, "add")["attempts"], 3);
    assert_eq!(project.json(&["task", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn tool_list_shows_what_is_active_and_for_whom() {
    let project = project();
    project.rondo(&["tool", "disable", "orbit.serach"]).exits(2).tells("did you mean `orbit.search`?");
    project.rondo(&["tool", "disable", "proc.spawn"]).exits(0);
    let tools = project.json(&["tool", "list"]);
    let lacking = |key: &str| -> Value {
        tools.as_array().unwrap().iter().filter(|tool| tool[key] == false).map(|tool| tool["name"].clone()).collect()
    };
    assert_eq!(lacking("active"), json!(["proc.spawn"]));
    assert_eq!(
        lacking("agent_facing"),
        json!(["orbit.task.delete", "orbit.workflow.job.list", "orbit.workflow.run.start"])
    );
}
