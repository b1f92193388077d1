//! Runs to record for the parts of the machine that no built-in job or example reaches.

use rondo_testkit::{step, wait_until};
use serde_json::json;

use super::record::Unfinished;
use super::recording::steps_with_a_result;
use super::scripted::Scripted;

/// One scenario, which leaves a run of `job` in `status`.
pub struct Corner {
    pub job: &'static str,
    pub status: &'static str,
    pub run: fn(&Scripted) -> Unfinished,
}

pub const ALL: [Corner; 13] = [
    Corner { job: "reloaded", status: "waiting", run: reloaded_and_then_waiting },
    Corner { job: "recovery", status: "waiting", run: retried_and_recovered },
    Corner { job: "recovery", status: "failed", run: recovery_did_not_help },
    Corner { job: "recovery", status: "interrupted", run: killed_during_recovery },
    Corner { job: "backoff", status: "interrupted", run: killed_between_attempts },
    Corner { job: "deadline_ahead", status: "waiting", run: approval_before_its_deadline },
    Corner { job: "deadline_passed", status: "waiting", run: approval_past_its_deadline },
    Corner { job: "questions", status: "waiting", run: one_of_two_questions_decided },
    Corner { job: "fan_out", status: "interrupted", run: killed_with_items_in_flight },
    Corner { job: "fan_out", status: "cancelled", run: cancelled_with_items_in_flight },
    Corner { job: "parent", status: "interrupted", run: killed_with_its_child },
    Corner { job: "parent", status: "waiting", run: child_spent_the_budget },
    Corner { job: "quota", status: "waiting", run: out_of_quota },
];

/// Defines a job, and the activities that it may use: the shell step `work` and the agent `think`.
fn define(project: &Scripted, job: &str, spec: &str) {
    project.shell("work", r#"launched && printf 'did %s' "$RONDO_STEP""#);
    project.activity("think", "type: agent_loop");
    project.agent(r#"RESULT='{"idea":"plan"}'"#);
    project.job(job, spec);
}

fn finished_by(command: &'static [&'static str], output: &str) -> Unfinished {
    Unfinished { finish_with: vec![command], output: json!(output) }
}

/// The reload mends the failed step and adds two more.
fn reloaded_and_then_waiting(project: &Scripted) -> Unfinished {
    let first = "steps: [{id: build, target: 'activity:work'}, {id: publish, target: 'activity:typo'}]";
    project.shell("typo", "exit 127");
    define(project, "reloaded", first);
    project.rondo(&["run", "reloaded"]).exits(1);
    project.job(
        "reloaded",
        "
        steps:
          - {id: build, target: 'activity:work'}
          - {id: publish, target: 'activity:work'}
          - {id: gate, spec: {type: approval}}
          - {id: tell, target: 'activity:work'}
        output: '{{ steps.publish.output.stdout }}, {{ steps.tell.output.stdout }}'",
    );
    project.rondo(&["resume", "last", "--reload"]).exits(3);
    finished_by(&["approve"], "did publish, did tell")
}

/// `flaky` fails until the recovery agent has run.
fn define_recovery(project: &Scripted) {
    define(
        project,
        "recovery",
        "
        failure_activity: work
        steps:
          - id: flaky
            target: activity:flaky
            retry: {max_attempts: 2, initial_backoff_ms: 10}
            recovery_activity: think
          - {id: gate, spec: {type: approval}}
        output: '{{ steps.flaky.output.stdout }}'",
    );
    project.shell("flaky", "launched && test -e mended && printf recovered");
    project.agent("touch mended");
}

fn retried_and_recovered(project: &Scripted) -> Unfinished {
    define_recovery(project);
    project.rondo(&["run", "recovery"]).exits(3);
    finished_by(&["approve"], "recovered")
}

fn recovery_did_not_help(project: &Scripted) -> Unfinished {
    define_recovery(project);
    project.fail(&["flaky"]);
    project.rondo(&["run", "recovery"]).exits(1);
    Unfinished { finish_with: vec![&["resume"], &["approve"]], output: json!("recovered") }
}

fn killed_during_recovery(project: &Scripted) -> Unfinished {
    define_recovery(project);
    project.interrupt(&["run", "recovery"], "flaky/@recovery");
    Unfinished { finish_with: vec![&["resume"], &["approve"]], output: json!("recovered") }
}

fn killed_between_attempts(project: &Scripted) -> Unfinished {
    define(
        project,
        "backoff",
        "
        steps:
          - id: flaky
            target: activity:work
            retry: {max_attempts: 2, initial_backoff_ms: 600000, backoff_cap_ms: 600000}
        output: '{{ steps.flaky.output.stdout }}'",
    );
    project.fail(&["flaky"]);
    let engine = project.spawn(&["run", "backoff"]);
    project.wait_for_launch("flaky");
    wait_until("the step waits to retry", || step(&project.show("last"), "flaky")["waiting"]["for"] == "retry");
    engine.kill();
    finished_by(&["resume"], "did flaky")
}

fn run_timed_approval(project: &Scripted, job: &str, seconds: u32) {
    let gate = format!("{{id: gate, timeout_seconds: {seconds}, continue_on_error: true, spec: {{type: approval}}}}");
    let steps = format!("steps: [{gate}, {{id: after, target: 'activity:work'}}]");
    define(project, job, &format!("{steps}\noutput: 'the gate {{{{ steps.gate.status }}}}'"));
    project.rondo(&["run", job]).exits(3);
}

fn approval_before_its_deadline(project: &Scripted) -> Unfinished {
    run_timed_approval(project, "deadline_ahead", 86_400);
    finished_by(&["approve"], "the gate completed")
}

fn approval_past_its_deadline(project: &Scripted) -> Unfinished {
    run_timed_approval(project, "deadline_passed", 600);
    finished_by(&["resume"], "the gate failed")
}

/// The approval was outdated once, and then given. The quiz beside it is open.
fn one_of_two_questions_decided(project: &Scripted) -> Unfinished {
    define(
        project,
        "questions",
        "
        steps:
          - id: all
            parallel:
              join: {mode: all}
              branches:
                - {id: gate, spec: {type: approval}}
                - {id: quiz, spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: Which, answer: fish}]}}}}
                - {id: work, target: 'activity:work'}
          - {id: after, target: 'activity:work'}
        output: '{{ steps.after.output.stdout }}'",
    );
    project.rondo(&["run", "questions"]).exits(3);
    project.write("late.txt", "slipped in\n");
    project.rondo(&["approve", "last", "--step", "gate"]).exits(1);
    project.rondo(&["approve", "last", "--step", "gate"]).exits(3);
    finished_by(&["answer", "--answers", r#"{"word": "fish"}"#], "did after")
}

const IN_FLIGHT: [&str; 3] = ["each[1]/item", "each[2]/item", "each[3]/item"];
const FIVE_ITEMS: &str = "did each[0]/item, did each[1]/item, did each[2]/item, did each[3]/item, did each[4]/item";

/// Leaves the first item finished, three [`IN_FLIGHT`], and the last not started.
fn start_fan_out(project: &Scripted) -> rondo_testkit::Running {
    define(
        project,
        "fan_out",
        r#"
        steps:
          - id: each
            fan_out: {items: [a, b, c, d, e], max_workers: 3, worker: {id: item, target: 'activity:work'}}
            fan_in: {join: {mode: all}}
        output: "{{ steps.each.output | map(attribute='stdout') | join(', ') }}""#,
    );
    project.hang(&IN_FLIGHT);
    let engine = project.spawn(&["run", "fan_out"]);
    for item in IN_FLIGHT {
        project.wait_for_launch(item);
    }
    engine
}

/// One item outlives the engine and writes its result, which the journal therefore lacks.
fn killed_with_items_in_flight(project: &Scripted) -> Unfinished {
    start_fan_out(project).kill();
    project.hang(&IN_FLIGHT[1..]);
    wait_until("the item has a result", || steps_with_a_result(project).iter().any(|path| path == IN_FLIGHT[0]));
    finished_by(&["resume"], FIVE_ITEMS)
}

fn cancelled_with_items_in_flight(project: &Scripted) -> Unfinished {
    let engine = start_fan_out(project);
    project.rondo(&["cancel", "last"]);
    engine.wait().exits(130);
    finished_by(&["resume"], FIVE_ITEMS)
}

fn define_parent(project: &Scripted) {
    define(
        project,
        "parent",
        "
        steps: [{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}]
        output: '{{ steps.call.output.status }}: {{ steps.call.output.output.idea }}'",
    );
    let steps = "steps: [{id: first, target: 'activity:think'}, {id: second, target: 'activity:think'}]";
    project.job("child", &format!("kind: subroutine\n{steps}"));
}

fn killed_with_its_child(project: &Scripted) -> Unfinished {
    define_parent(project);
    project.interrupt(&["run", "parent"], "second");
    finished_by(&["resume"], "succeeded: plan")
}

fn child_spent_the_budget(project: &Scripted) -> Unfinished {
    define_parent(project);
    project.rondo(&["run", "parent", "--budget", "max_cost_usd=0.25"]).exits(3);
    finished_by(&["resume", "--budget", "max_cost_usd=5"], "succeeded: plan")
}

/// The quota comes back ten minutes after the recording.
fn out_of_quota(project: &Scripted) -> Unfinished {
    define(project, "quota", "steps: [{id: think, target: 'activity:think'}]\noutput: '{{ steps.think.output.idea }}'");
    let error = json!({"code": "quota", "message": "limit", "retry_after_seconds": 600});
    let refusal = json!({"schemaVersion": 1, "status": "failed", "error": error});
    project.agent(&format!(
        r#"[ -e limited ] || {{ touch limited; echo '{refusal}'; exit; }}
RESULT='{{"idea":"plan"}}'"#
    ));
    let engine = project.spawn(&["run", "quota"]);
    project.wait_for_status("last", "waiting");
    engine.kill();
    finished_by(&["resume"], "plan")
}
