//! Comments on lines, from the command line and the API, and how a rejection reaches the next pass.

use std::fs;

use rondo_testkit::{Project, step};
use serde_json::{Value, json};

/// A run that waits at the first approval of a loop. `work` has the further keys of its agent's step.
fn waiting(work: &str) -> Project {
    let project = crate::project();
    project.crew("coder", r#"printf %s "$ENVELOPE" > "$HOME/heard"; printf 'one\ntwo\n' > 'a:b.txt'; reply 0"#);
    let steps = format!("[{{id: work, agent: Go., {work}}}, {{id: ask, approve: Good., continue_on_error: true}}]");
    let body = format!("{{max_iterations: 2, break_when: '{{{{ steps.ask.status }}}} == completed', steps: {steps}}}");
    project.job("job", &format!("isolation: worktree\nsteps: [{{id: rounds, loop: {body}}}]"));
    project.rondo(&["run", "job"]).exits(3);
    project
}

fn heard(project: &Project) -> Value {
    serde_json::from_str(&fs::read_to_string(project.user_home().join("heard")).unwrap()).unwrap()
}

const SAID: &str = "Nearly.\n\na:b.txt:2\n> two\nWhy: this?";

fn reject(project: &Project) {
    project.rondo(&["reject", "last", "--comment", "Nearly.", "--line", "a:b.txt:2: Why: this?"]).exits(3);
}

#[test]
fn a_job_that_passes_the_comment_on_has_its_agent_told_once() {
    let project = waiting(r#"default_input: {feedback: "{{ steps.ask.output.comment | default('') }}"}"#);
    project.rondo(&["reject", "last", "--line", "typo.txt:2: Why?"]).exits(2).tells("no file `typo.txt`");
    project.rondo(&["reject", "last", "--line", "a:b.txt"]).exits(2).tells("FILE:LINE: TEXT");
    reject(&project);
    let input = &heard(&project)["input"];
    assert_eq!((&input["feedback"], &input["rejection"]), (&json!(SAID), &Value::Null));
}

#[test]
fn an_agent_that_goes_on_with_a_message_is_told_in_that() {
    let project = waiting("continue: {step: work, message: Try again.}");
    reject(&project);
    let message = heard(&project)["follow_up"]["message"].as_str().unwrap().to_owned();
    assert!(message.starts_with("Try again.\n\ntester has rejected") && message.ends_with(SAID), "{message}");
}

#[test]
fn the_api_takes_comments_on_lines() {
    let project = waiting("");
    let (server, run) = (project.serve(), project.show("last"));
    let ask = step(&run, "rounds[0]/ask");
    let path = format!(
        "activities/{}/runs/{}",
        ask["activity_id"].as_str().unwrap(),
        ask["activity_run_id"].as_str().unwrap()
    );
    let token = server.get(&path).is(200)["continuation_token"].take();
    let comments = json!([{"path": "a:b.txt", "line": 2, "text": "Why: this?"}]);
    let result = json!({"action": "submit_human_decision", "decision": "rejected", "comment": "Nearly.", "line_comments": comments});
    server
        .post(
            &format!("{path}/continue"),
            json!({"continuation_token": token, "idempotency_key": "k", "result": result}),
        )
        .is(200);

    let run = project.wait_for_status("last", "waiting");
    let placed = json!([{"path": "a:b.txt", "line": 2, "side": "new", "text": "Why: this?", "quote": "two"}]);
    assert_eq!(step(&run, "rounds[0]/ask")["output"]["line_comments"], placed);
    assert!(heard(&project)["input"]["rejection"].as_str().unwrap().ends_with(SAID));
}

#[test]
fn an_item_hears_no_rejection_of_another() {
    let project = crate::project();
    project.crew("coder", r#"reply "$ENVELOPE""#);
    let worker = "{id: item, steps: [{id: work, agent: Go.}, {id: ask, approve: Good., continue_on_error: true}]}";
    let each = format!(
        "{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [a, b], max_workers: 1, worker: {worker}}}}}"
    );
    project.job("job", &format!("steps: [{{id: rounds, loop: {{max_iterations: 2, steps: [{each}]}}}}]"));
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["reject", "last", "--comment", "Only for a"]).exits(3);
    project.rondo(&["approve", "last"]).exits(3);
    let run = project.rondo(&["approve", "last", "--json"]).exits(3).json();
    let was_told = |pass, item| {
        step(&run, &format!("rounds[{pass}]/each[{item}]/item/work"))["output"].to_string().contains("Only for a")
    };
    assert_eq!([was_told(0, 1), was_told(1, 0), was_told(1, 1)], [false, true, false]);
}
