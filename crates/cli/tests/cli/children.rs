//! Runs that start other runs.

use rondo_testkit::{Project, step, wait_until};

use crate::project;

fn family(child_script: &str, action: &str) -> Project {
    let project = project();
    project.shell("work", child_script);
    project.job("child", "state: enabled\nkind: subroutine\nsteps: [{id: work, target: 'activity:work'}]");
    project.job(
        "parent",
        &format!(
            "state: enabled\nsteps:
- {{id: call, target: 'activity:{action}', default_input: {{job_name: child, run_input: {{word: hello}}}}}}
- {{id: guard, target: 'activity:pipeline_success_guard', default_input: {{result: '{{{{ steps.call.output }}}}'}}}}"
        ),
    );
    project
}

const HELD: &str = "echo launch >> launches; until [ -e go ]; do sleep 0.05; done";

#[test]
fn a_child_shows_under_its_parent_and_gives_it_its_output() {
    let project = family("printf \"$INPUT_WORD\"", "invoke_and_wait");
    let run = project.json(&["run", "parent"]);
    let called = &step(&run, "call")["output"];
    assert_eq!((called["status"].as_str(), called["output"]["stdout"].as_str()), (Some("succeeded"), Some("hello")));
    assert_eq!(run["children"][0]["id"], called["run_id"]);
    project.rondo(&["run", "child"]).exits(1).tells("subroutine");
}

#[test]
fn a_childs_failure_is_data_until_the_guard_sees_it() {
    let project = family("exit 7", "invoke_and_wait");
    let run = project.rondo(&["run", "parent", "--json"]).exits(1).json();
    assert_eq!(step(&run, "call")["output"]["status"], "failed");
    assert_eq!(run["error"]["step"], "guard");
}

#[test]
fn a_killed_parent_waits_for_the_same_child() {
    let project = family(HELD, "invoke_and_wait");
    let engine = project.spawn(&["run", "parent"]);
    project.wait_for_file("launches");
    engine.kill();
    project.write("go", "");
    let run = project.json(&["resume", "last"]);
    assert_eq!((run["children"].as_array().unwrap().len(), project.read("launches").as_str()), (1, "launch\n"));
}

#[test]
fn cancelling_a_parent_ends_its_children_and_resuming_it_resumes_them() {
    let project = family(HELD, "invoke_and_wait");
    let engine = project.spawn(&["run", "parent"]);
    project.wait_for_file("launches");
    engine.kill();
    project.rondo(&["cancel", "last"]);
    assert_eq!(project.show("last")["children"][0]["status"], "cancelled");
    wait_until("no process is left", || project.processes().is_empty());
    project.write("go", "");
    assert_eq!(project.json(&["resume", "last"])["children"].as_array().unwrap().len(), 1);
}

#[test]
fn a_detached_child_is_cancelled_with_its_parent() {
    let project = family(HELD, "invoke_detached");
    project.job(
        "parent",
        "state: enabled\nsteps: [{id: call, target: 'activity:invoke_detached', default_input: {job_name: child}}, {id: gate, spec: {type: approval, config: {}}}]",
    );
    project.rondo(&["run", "parent"]).exits(3);
    project.wait_for_file("launches");
    project.rondo(&["cancel", "last"]);
    assert_eq!(project.show("last")["children"][0]["status"], "cancelled");
}

#[test]
fn runaway_recursion_is_refused() {
    let project = project();
    for (limit, runs, why) in [(1, 1, "wait for itself"), (0, 9, "at most 8 deep")] {
        project.job(
            "again",
            &format!(
                "state: enabled\nmax_active_runs: {limit}\nsteps:
- {{id: call, target: 'activity:invoke_and_wait', default_input: {{job_name: again}}}}
- {{id: guard, target: 'activity:pipeline_success_guard', default_input: {{result: '{{{{ steps.call.output }}}}'}}}}"
            ),
        );
        project.rondo(&["run", "again"]).exits(1).tells("runaway recursion").tells(why);
        assert_eq!(project.json(&["runs"]).as_array().unwrap().len(), runs);
    }
}
