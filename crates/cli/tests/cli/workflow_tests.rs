//! `rondo test`.

use rondo_testkit::{ModelServer, Project, Ran, Reply};
use serde_json::{Value, json};

use crate::project;

/// A job with an agent in a fan-out, a command that would leave a trace, and an approval.
fn audit() -> Project {
    let project = project();
    project.activity(
        "inspect",
        "type: agent_loop
tools: [orbit.task.show]
output_schema_json: {type: object, required: [risk], properties: {risk: {type: integer}}}",
    );
    project.shell("publish", "touch published");
    project.job(
        "audit",
        "default_input: {files: [a, b]}
output: '{{ steps.each.output }}'
steps:
  - id: each
    fan_in: {join: {mode: all}}
    fan_out:
      items: '{{ input.files }}'
      worker: {id: look, target: 'activity:inspect', retry: {max_attempts: 2}, default_input: {file: '{{ item }}'}}
  - {id: gate, when: '{{ steps.each.output.0.risk > 5 }}', spec: {type: approval}}
  - {id: publish, target: 'activity:publish'}",
    );
    project
}

fn test(project: &Project, text: &str) -> Ran {
    project.write(".orbit/tests/t.yaml", text);
    project.rondo(&["test"])
}

/// Records the last run, and gives the test's text once it has passed.
fn record(project: &Project) -> String {
    let report = project.json(&["test", "--record", "last", "--crash"]);
    project.read(report["tests"][0]["file"].as_str().unwrap())
}

#[test]
fn a_test_runs_nothing_stores_nothing_and_lists_what_it_did_not_reach() {
    let project = audit();
    project.job("other", "steps: [{id: a, target: 'activity:publish'}]");
    let text = "\u{feff}name: low risk\r\njob: audit\r\nreplies: {look: {output: {risk: 1}, after_seconds: 86400}, publish: {}}\r\n";
    test(&project, text).exits(0).prints("ok     audit: low risk").prints("in audit: gate").prints("no test: other");
    assert!(!project.path().join("published").exists());
    assert_eq!(project.json(&["runs"]), json!([]));

    let report = project.json(&["test", "--crash"]);
    assert_eq!((&report["passed"], &report["unreached"]), (&json!(1), &json!({"audit": ["gate"]})));
    assert!(report["tests"][0]["stops"].as_u64() > Some(8), "{report}");
}

#[test]
fn replies_go_by_path_and_attempt_and_an_agent_gets_its_tasks_tools() {
    test(
        &audit(),
        "job: audit
tasks: [{title: Audit, required_tools: [orbit.search]}]
replies:
  look: {output: {risk: 9}}
  each[1]/look: [{fail: overloaded}, {output: {risk: 2}}]
  gate: {decision: reject, comment: Too risky}
expect:
  status: failed
  error: Too risky
  ran: [look, look, gate]
  steps:
    each: {output: [{risk: 9}, {risk: 2.0}]}
    each[1]/look: {attempts: 2, input: {file: b}, tools: [orbit.search, orbit.task.show], tasks: [{id: TASK-1}]}
    gate: {output: {decision: rejected}}
    publish: {status: pending}",
    )
    .exits(0);
}

#[test]
fn each_unmet_expectation_fails_with_its_line_and_a_diff() {
    let project = audit();
    let start = "job: audit\nreplies: {look: {output: {risk: 1}}, publish: {}}\nexpect:\n  ";
    for (expect, shown) in [
        ("status: failed", "+status: completed"),
        ("output: [{risk: 1}, {risk: 2}]", "risk: 2"),
        ("output: [{risk: 1}]", "+- risk: 1"),
        ("error: boom", "-error: boom"),
        ("ran: [look, publish]", "+- look"),
        ("steps: {look: {input: {file: a}}}", "+  file: b"),
        ("steps: {look: {input: {path: b}}}", "+  file: b"),
        ("steps: {look: {tools: []}}", "orbit.task.show"),
        ("steps: {look: [{attempts: 1}]}", "is expected 1 times, and occurs 2"),
        ("steps: {gate: {status: completed}}", "+status: skipped"),
    ] {
        test(&project, &format!("{start}{expect}"))
            .exits(1)
            .prints(".orbit/tests/t.yaml:4:")
            .prints(shown)
            .prints("1 failed");
    }
    let report = project.rondo(&["test", "--json"]).exits(1).json();
    assert_eq!((&report["ok"], &report["tests"][0]["problems"][0]["line"]), (&json!(false), &json!(4)));
}

#[test]
fn a_missing_or_unused_reply_fails_the_test() {
    let project = audit();
    for (rest, shown) in [
        ("{look: {output: {risk: 1}}}", "`publish` ran, and has no reply"),
        ("{look: {output: {risk: 9}}}", "`gate` ran, and has no reply"),
        ("{look: [{output: {risk: 1}}]}", "`each[1]/look` ran, and `look` has no reply 2"),
        ("{look: {output: {risk: 1}}, publish: [{}, {}]}", "reply 2 of `publish` was never asked for"),
        ("{look: {output: {risk: 1}}, publish: {}, 'each[7]/look': {fail: x}}", "`each[7]/look` was never asked for"),
        ("{look: {output: {risk: 1}}, publish: {fail: disk full}}", "`publish` failed: disk full"),
        ("{look: {output: {risk: 1}}, publish: {}}\nresumes: 1", "the run needed 0"),
    ] {
        test(&project, &format!("job: audit\nreplies: {rest}")).exits(1).prints(shown);
    }
    test(&project, "job: ship\ninput: {task_id: TASK-4}\nreplies: {worktree: {output: {workspace_path: w, check: c}}, preflight: {output: {report: '', check_files: []}}}")
        .exits(1)
        .prints("the task `TASK-4`, which this test does not have");
    test(&project, "job: direct\ninput: {prompt: x}\nreplies: {direct/plan: {output: {}}}")
        .exits(1)
        .prints("nothing would change");
}

#[test]
fn a_requirement_that_the_policy_forbids_fails_the_step_as_in_a_real_run() {
    let text = "job: activity:agent_implement
tasks: [{title: Ship it, required_tools: [orbit.workflow.ship]}]
expect: {status: failed, error: orbit.workflow.ship}";
    test(&project(), text).exits(0);
}

#[test]
fn mistakes_in_a_test_are_reported_together_by_test_and_by_check() {
    let project = audit();
    project.write(".orbit/tests/sound.yaml", "job: activity:publish\nreplies: {publish: {}}");
    let text = "job: audit
replies:
  lok: {}
  look: {output: {risk: high}}
  each: {}
  gate: {decision: aprove}
  publish[0]: {}
expect: {staus: failed}
---
job: audti
---
job: refine
replies: {refine/review-reviwer: {}}";
    project.write(".orbit/tests/t.yaml", text);
    for command in ["test", "check"] {
        let report = project.rondo(&[command, "--json"]).exits(2).json();
        let found = report["diagnostics"].as_array().unwrap();
        let lines: Vec<_> = found.iter().map(|diagnostic| diagnostic["line"].as_u64().unwrap()).collect();
        assert_eq!(lines, [3, 4, 5, 6, 7, 8, 10, 12, 13], "{report:#}");
    }
    let ran = project.rondo(&["test"]).exits(2).prints("ok     activity:publish").tells("breaks the output schema");
    ["look", "approve", "status", "audit", "review-reviewer"]
        .iter()
        .fold(ran, |ran, meant| ran.tells(&format!("did you mean `{meant}`")));
}

#[test]
fn no_tests_or_a_broken_job_is_never_a_pass() {
    let project = project();
    project.rondo(&["test"]).exits(2).tells("there are no tests");
    project.rondo(&["test", "absent.yaml"]).exits(2).tells("no such file");
    project.job("broken", "steps: [{id: a, target: 'activity:absent'}]");
    test(&project, "job: broken").exits(2).tells("broken.yaml");
    assert_eq!(project.rondo(&["test", "--json"]).json()["untested_jobs"], json!([]));
}

#[test]
fn a_loop_is_tested_without_its_model_being_configured() {
    let project = project();
    project.job(
        "local",
        "model_id: mine
steps:
  - id: ask
    spec:
      type: direct_loop
      config:
        agents: [{persona_id: engineer, role: generator, model_id: theirs}]
        stop_conditions: {max_iterations: 1}
        output_contract: {type: json, description: A count, schema: {type: integer}}",
    );
    let text = |result| {
        format!(
            "job: local\nreplies: {{ask/plan: {{output: {{result: {result}}}}}}}\nexpect: {{output: {{result: 3}}}}"
        )
    };
    test(&project, &text("3")).exits(0);
    test(&project, &text("three")).exits(1).prints("output contract's schema");
}

#[test]
fn a_recorded_run_replays_its_retries_decision_and_resume_and_notices_a_changed_job() {
    let project = audit();
    let odd = json!(["007", "no", "null", "a: b\n\t#c \n", " é\u{1b}[0m\r\n", "<<", "{{ x }}", 1.5e300, {"<<": {"1": null}}, ""]);
    project.write("answer.json", &json!({"risk": 9, "odd": odd}).to_string());
    project.crew("mine", r#"mkdir failed-once 2>/dev/null && exit 1; reply "$(cat answer.json)""#);
    project.shell("publish", "test -e ready");
    project.rondo(&["task", "add", "Audit", "--required-tools", "orbit.search"]).exits(0);
    project.rondo(&["run", "audit", "--task", "TASK-1"]).exits(3);
    let waiting = record(&project);
    assert!(waiting.contains("decision: none") && waiting.contains("status: waiting"), "{waiting}");
    project.rondo(&["test", "--record", "last"]).exits(1).tells("never replaced");
    std::fs::remove_dir_all(project.path().join(".orbit/tests")).unwrap();

    project.rondo(&["approve", "last", "--comment", "Fine"]).exits(1);
    project.write("ready", "");
    project.rondo(&["resume", "last"]).exits(0);
    let text = record(&project);
    for part in ["resumes: 1", "comment: Fine", "orbit.search", "fail:"] {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
    // JSON is YAML, so this holds what was recorded against the real output.
    let (replies, _) = text.split_once("\nexpect:").unwrap();
    test(&project, &format!("{replies}\nexpect: {}", json!({"output": project.show("last")["output"]}))).exits(0);

    let job = ".orbit/resources/audit.yaml";
    project.write(job, &project.read(job).replace("file: '{{ item }}'", "file: '{{ iteration }}'"));
    project.rondo(&["test"]).exits(1).prints("`each[0]/look` differs in `input`");
}

#[test]
fn a_recorded_refinement_replays_turn_by_turn() {
    let plan = |operation: Value| Reply::json(json!({"operations": [operation], "commit_message": "Greet"}));
    let server = ModelServer::replying([
        Reply::text("not a plan"),
        plan(json!({"operation": "create", "path": "hi.txt", "content": "hi"})),
        Reply::json(json!({"approved": false, "feedback": "Louder"})),
        plan(json!({"operation": "replace", "path": "hi.txt", "content": "HI"})),
        Reply::json(json!({"approved": true})),
    ]);
    let project = project();
    project.config(&format!("[models.m]\napi = 'openai'\nbase_url = '{}/v1'", server.url()));
    project.rondo(&["run", "refine", "--input", "prompt=Greet", "--model", "m"]).exits(0);
    let text = record(&project);
    assert!(text.contains("unusable:") && text.contains("feedback: Louder") && !text.contains("apply"), "{text}");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn a_recorded_race_has_the_same_winner() {
    let project = project();
    project.shell("slow", "sleep 600");
    project.shell("quick", "sleep 0.2");
    let branches =
        "[{id: a, target: 'activity:slow'}, {id: q, spec: {type: approval}}, {id: b, target: 'activity:quick'}]";
    project.job(
        "race",
        &format!("steps: [{{id: p, parallel: {{join: {{mode: any, cancel_rest: true}}, branches: {branches}}}}}]"),
    );
    project.rondo(&["run", "race"]).exits(0);
    assert!(record(&project).contains("status: cancelled"));
}
