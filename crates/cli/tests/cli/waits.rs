//! Runs that wait for an event or for a child, and hold no process meanwhile.

use rondo_testkit::{Project, Running, step, wait_until};
use serde_json::{Value, json};

use crate::project;

const WAIT: &str = "target: 'activity:wait_for_event', default_input: {key: deploy}";

fn rest(project: &Project) -> Value {
    project.wait_for_status("last", "waiting");
    wait_until("no process is left", || project.processes().is_empty());
    project.show("last")
}

#[test]
fn a_detached_run_waits_without_a_process_and_a_signal_takes_it_up() {
    let project = project();
    project.job("job", &format!("steps: [{{id: wait, {WAIT}}}]"));
    project.json(&["run", "job", "--detach"]);
    assert_eq!(step(&rest(&project), "wait")["waiting"], json!({"for": "event", "key": "deploy", "until": null}));
    project.rondo(&["show", "last"]).prints("rondo signal");
    project.rondo(&["signal", "last", "delpoy"]).exits(0).prints("no step waits now. It waits for `deploy`");
    rest(&project);
    project.rondo(&["signal", "last", "deploy", r#"{"ok": true}"#]).exits(0);
    assert_eq!(project.wait_for_status("last", "completed")["output"]["payload"], json!({"ok": true}));
    project.rondo(&["signal", "last", "deploy", r#"{"ok": true}"#]).exits(0).prints("dropped");
    project.rondo(&["signal", "last", "deploy"]).exits(1).tells("already completed");
}

#[test]
fn a_command_in_the_foreground_stays_with_its_run() {
    let project = project();
    project.job("job", &format!("steps: [{{id: wait, {WAIT}}}]\noutput: '{{{{ steps.wait.output.payload }}}}'"));
    let engine = project.spawn(&["run", "job"]);
    let id = project.wait_for_status("last", "waiting")["id"].as_str().unwrap().to_owned();
    let server = project.serve();
    let reply = server.post(&format!("pipelines/job/runs/{id}/signals"), json!({"key": "deploy", "payload": "live"}));
    assert_eq!(reply.is(200)["is_repeat"], false);
    engine.wait().exits(0).prints("live");
}

#[test]
fn early_events_are_kept_in_order_and_repeats_are_dropped() {
    let project = project();
    let waits = ["a", "b", "c"].map(|id| format!("{{id: {id}, {WAIT}}}")).join(", ");
    let last = format!("{{id: d, timeout_seconds: 0.1, continue_on_error: true, {WAIT}}}");
    project.job("job", &format!("steps: [{{id: ask, approve: 'Go?'}}, {waits}, {last}]"));
    project.rondo(&["run", "job"]).exits(3);
    for (arguments, is_repeat) in
        [(&["1"][..], false), (&["1"], true), (&["2"], false), (&["1", "--id", "again"], false)]
    {
        assert_eq!(project.json(&[&["signal", "last", "deploy"][..], arguments].concat())["is_repeat"], is_repeat);
    }
    rest(&project);
    let run = project.json(&["approve", "last"]);
    assert_eq!(["a", "b", "c"].map(|id| step(&run, id)["output"]["payload"].clone()), [1, 2, 1]);
    assert_eq!(step(&run, "d")["error"]["message"], "no event `deploy` came in time");
}

/// A parent that calls `child`, guards its result, and gives its output. `keys` are more of the parent's.
fn family(child_steps: &str, keys: &str) -> Project {
    let project = project();
    project.job("child", &format!("steps: [{child_steps}]"));
    project.job(
        "parent",
        &format!(
            "steps:
- {{id: before, run: 'echo once >> launches'}}
- {{id: call, target: 'activity:invoke_and_wait', default_input: {{job_name: child}}}}
- {{id: guard, target: 'activity:pipeline_success_guard', default_input: {{result: '{{{{ steps.call.output }}}}'}}}}
output: '{{{{ steps.call.output.output.stdout }}}}'
{keys}"
        ),
    );
    project
}

fn child_of(project: &Project) -> String {
    project.show("last")["children"][0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_parent_waits_with_its_child_and_goes_on_when_that_is_approved() {
    let project = family("{id: ask, approve: 'Ship it?'}, {id: work, run: printf done}", "");
    let ran = project.rondo(&["run", "parent"]).exits(3).tells("Ship it?");
    let child = child_of(&project);
    ran.tells(&format!("rondo approve {child}"));
    assert_eq!(step(&rest(&project), "call")["waiting"], json!({"for": "child", "run_id": child}));
    project.rondo(&["approve", "last"]).exits(1).tells(&format!("it waits for its child {child}"));
    project.rondo(&["approve", &child]).exits(0);
    assert_eq!(project.wait_for_status("last", "completed")["output"], "done");
}

#[test]
fn a_child_that_waits_is_cancelled_when_its_step_is() {
    let project = family("{id: ask, approve: 'Ship it?'}", "");
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    let race = format!("{{branches: [{call}, {{id: wait, {WAIT}}}], join: {{mode: any, cancel_rest: true}}}}");
    project.job("parent", &format!("steps: [{{id: race, parallel: {race}}}]"));
    project.rondo(&["run", "parent"]).exits(3);
    project.rondo(&["signal", "last", "deploy"]).exits(0);
    assert_eq!(project.wait_for_status("last", "completed")["children"][0]["status"], "cancelled");
}

#[test]
fn resuming_a_parent_takes_its_mended_childs_result_or_resumes_the_child() {
    for is_resumed_first in [true, false] {
        let project = family("{id: work, run: cat mended}", "");
        project.rondo(&["run", "parent"]).exits(1);
        project.rondo(&["resume", "last"]).exits(1).tells("exited with code 1");
        project.write("mended", "well");
        if is_resumed_first {
            project.rondo(&["resume", &child_of(&project)]).exits(0);
        }
        let run = project.json(&["resume", "last"]);
        assert_eq!((&run["output"], run["children"].as_array().unwrap().len()), (&json!("well"), 1));
        assert_eq!(project.read("launches"), "once\n");
    }
}

#[test]
fn a_queued_run_names_the_run_ahead_of_it() {
    let project = project();
    project.job("job", "steps: [{id: held, run: ': > began; until [ -e go ]; do sleep 0.05; done'}]");
    let first = project.json(&["run", "job", "--detach"])["id"].as_str().unwrap().to_owned();
    project.wait_for_file("began");
    let second = project.spawn(&["run", "job"]);
    wait_until("it says why it is queued", || second.stderr().contains(&format!("for its turn after `{first}`")));
    assert_eq!(project.show("last")["queued_behind"], json!([first]));
    project.rondo(&["show", "last"]).prints("`max_active_runs`");
    project.write("go", "");
    second.wait().exits(0);
}

#[test]
fn a_run_is_woken_only_by_a_process_that_has_its_variables() {
    for is_parent in [false, true] {
        let project = family("{id: ask, approve: 'Go?'}", "");
        project.config("execution.env.pass = ['DEPLOY']");
        let wait =
            if is_parent { "target: 'activity:invoke_and_wait', default_input: {job_name: child}" } else { WAIT };
        project.job("job", &format!("steps: [{{id: wait, {wait}}}, {{id: use, run: 'printf %s ${{#DEPLOY}}'}}]"));
        let with_it = |arguments: &[&str]| Running::start(project.command(arguments).env("DEPLOY", "12345678")).wait();
        with_it(&["run", "job", "--detach"]).exits(0);
        rest(&project);
        if is_parent {
            project.rondo(&["approve", &child_of(&project)]).exits(0).tells("that has DEPLOY");
        } else {
            project.rondo(&["signal", "last", "deploy"]).exits(0).prints("that has DEPLOY");
        }
        rest(&project);
        with_it(&["tick"]).exits(0);
        assert_eq!(project.wait_for_status("last", "completed")["output"]["stdout"], "8");
    }
}

#[test]
fn a_run_that_a_shell_step_signals_outlives_that_step() {
    let project = project();
    project.job(
        "job",
        &format!("steps: [{{id: wait, {WAIT}}}, {{id: held, run: 'until [ -e go ]; do sleep 0.05; done'}}]"),
    );
    project.job("send", r#"steps: [{id: send, run: 'rondo signal "$INPUT_RUN" deploy'}]"#);
    let id = project.json(&["run", "job", "--detach"])["id"].as_str().unwrap().to_owned();
    rest(&project);
    project.rondo(&["run", "send", "--input", &format!("run={id}")]).exits(0).prints("when this step has ended");
    project.write("go", "");
    project.wait_for_status(&id, "completed");
}

#[test]
fn reloading_a_parent_reloads_its_failed_child() {
    let project = family("{id: work, run: 'false'}", "");
    project.rondo(&["run", "parent"]).exits(1);
    project.job("child", "steps: [{id: work, run: printf edited}]");
    assert_eq!(project.json(&["resume", "last", "--reload"])["output"], "edited");
}

#[test]
fn a_step_that_was_skipped_over_a_childs_failure_runs_once_the_child_has_succeeded() {
    for is_resumed_first in [true, false] {
        let project = family("{id: work, run: cat mended}", "");
        project.job(
            "parent",
            "steps:
- {id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}
- {id: publish, when: '{{ steps.call.output.status }} == succeeded', run: 'echo publish >> log'}
- {id: always, run: 'echo always >> log'}
- {id: guard, target: 'activity:pipeline_success_guard', default_input: {result: '{{ steps.call.output }}'}}
- {id: last, run: 'echo last >> log'}",
        );
        project.rondo(&["run", "parent"]).exits(1);
        project.write("mended", "well");
        if is_resumed_first {
            project.rondo(&["resume", &child_of(&project)]).exits(0);
        }
        project.rondo(&["resume", "last"]).exits(0);
        assert_eq!(project.read("log"), "always\npublish\nlast\n");
    }
}
