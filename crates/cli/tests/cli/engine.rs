//! What must not derail a run: impatient people, slow expressions and edits to the configuration.

use rondo_testkit::{Project, Signal, wait_until};

use crate::project;

/// Takes minutes, and little memory. It needs two equal lists, since one is compared with itself at once.
const SLOW: &str =
    "{{ ([[iteration | default(1)] * 90000, [iteration | default(1)] * 90000] * 45000) | sort | length > 0 }}";

fn with_slow_step(keys: &str) -> Project {
    let project = project();
    project.shell("mark", ": > began");
    let slow = format!("{{id: slow, target: 'activity:mark', when: '{SLOW}', {keys}}}");
    project.job("job", &format!("steps: [{{id: first, target: 'activity:mark'}}, {slow}]"));
    project
}

#[test]
fn a_slow_expression_times_out_with_its_step() {
    with_slow_step("timeout_seconds: 0.2").rondo(&["run", "job"]).exits(1).tells("timed out while this was worked out");
}

#[test]
fn a_run_in_a_slow_expression_can_be_cancelled_with_or_without_its_engine() {
    for is_killed in [false, true] {
        let project = with_slow_step("");
        let engine = project.spawn(&["run", "job"]);
        project.wait_for_file("began");
        wait_until("only the engine is left", || project.processes().len() == 1);
        if is_killed {
            engine.signal(Signal::KILL);
        }
        project.rondo(&["cancel", "last"]).exits(0);
        assert_eq!(project.show("last")["status"], "cancelled");
    }
}

#[test]
fn a_second_ctrl_c_cannot_lose_the_cancellation() {
    let project = project();
    project.shell("held", ": > began; until [ -e go ]; do sleep 0.05; done");
    project.job("job", "steps: [{id: held, target: 'activity:held'}]");
    let engine = project.spawn(&["run", "job"]);
    project.wait_for_file("began");
    // While the store is locked, nothing of the first press can be on disk when the second comes.
    let other = rusqlite::Connection::open(project.home().join("store/rondo.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    for _ in 0..5 {
        engine.signal(Signal::INT);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    drop(other);
    engine.wait().exits(130);
    wait_until("its step has stopped", || project.processes().is_empty());
    project.write("go", "");
    project.rondo(&["tick"]).exits(0);
    wait_until("the run ends", || !project.show("last")["finished_at"].is_null());
    assert_eq!(project.show("last")["status"], "cancelled");
}

#[test]
fn a_half_edited_configuration_does_not_fail_a_run_that_is_under_way() {
    let project = project();
    project.write(".orbit/config.toml", "workflow.check = 'echo checked >> checks'");
    project.shell("edit", "echo '[workflow' > .orbit/config.toml");
    let check = "target: 'activity:workflow_check'";
    let steps = format!(
        "[{{id: edit, target: 'activity:edit'}}, {{id: a, {check}}}, {{id: ask, spec: {{type: approval}}}}, {{id: b, {check}}}]"
    );
    project.job("job", &format!("steps: {steps}"));
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("checks"), "checked\nchecked\n");
    project.rondo(&["run", "job"]).exits(2).tells("config.toml");
}

#[test]
fn time_for_which_the_engine_is_suspended_counts_against_no_timeout() {
    let project = project();
    let held = "{id: held, target: 'activity:sleep', default_input: {seconds: 0.5}}";
    let steps = format!("[{{id: first, run: ': > began'}}, {held}, {{id: last, run: 'true'}}]");
    project.job("job", &format!("budget: {{max_duration_seconds: 4}}\nsteps: {steps}"));
    let engine = project.spawn(&["run", "job"]);
    wait_until("it sleeps", || engine.stderr().contains("held: started"));
    engine.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(5));
    engine.signal(Signal::CONT);
    engine.wait().exits(0);
    assert!(project.show("last")["idle_ms"].as_u64() >= Some(5000));
}
