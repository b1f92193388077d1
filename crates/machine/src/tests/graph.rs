//! Jobs ordered by `depends_on`.

use super::*;

const BUILD_OR_EXPLAIN: &str = "steps: [
    {id: ship, do: work, depends_on: [{step: test}]},
    {id: test, do: work, depends_on: [{step: build}]},
    {id: explain, do: work, depends_on: [{step: build, condition: failure}]},
    {id: build, do: work},
    {id: docs, do: work}]";

#[test]
fn the_first_ready_step_in_written_order_runs_next() {
    let run = start(BUILD_OR_EXPLAIN).go();
    assert_eq!((run.launched().as_str(), run.step("explain").status), ("build test ship docs", StepStatus::Skipped));
}

#[test]
fn a_handled_failure_skips_all_the_way_down_and_does_not_fail_the_run() {
    let run = start(BUILD_OR_EXPLAIN).on("build", [fail()]).go();
    assert_eq!((run.launched().as_str(), run.result().status()), ("build explain docs", StepStatus::Completed));
    assert_eq!(run.step("ship").status, StepStatus::Skipped);
}

#[test]
fn an_unhandled_failure_fails_the_run_after_all_else_and_a_resume_decides_its_skips_anew() {
    let run = start(BUILD_OR_EXPLAIN).on("test", [fail()]).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("build test docs", at("test", Code::Failed)));
    assert_eq!(run.resume().launched(), "build test docs test ship");
}

#[test]
fn a_resume_leaves_a_handled_failure_alone() {
    let run = start(BUILD_OR_EXPLAIN).on("build", [fail()]).on("explain", [fail()]).go();
    assert_eq!(run.fault(), at("explain", Code::Failed));
    assert_eq!(run.resume().launched(), "build explain docs explain");
}

#[test]
fn a_handler_that_does_not_run_handles_nothing() {
    for guard in ["when: false, depends_on: [", "depends_on: [{step: b, condition: failure},"] {
        let steps = format!(
            "{{id: a, do: work}}, {{id: b, do: work}}, {{id: c, do: work, {guard} {{step: a, condition: failure}}]}}"
        );
        let run = start(&format!("steps: [{steps}]")).on("a", [fail()]).go();
        assert_eq!((run.launched().as_str(), run.fault()), ("a b", at("a", Code::Failed)));
    }
}
