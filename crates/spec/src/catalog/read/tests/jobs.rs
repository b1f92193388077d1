//! A job's fields, its five bodies and their modifiers.

use super::*;
use crate::activity::{Access, Kind};
use crate::job::{Backoff, Body, Budget, Isolation, Job, Join, JoinMode, Retry, Target};

fn read(fields: &str) -> Job {
    catalog(&job("j", fields)).job("j").unwrap().clone()
}

#[track_caller]
fn assert_steps(cases: &[(&str, &str)]) {
    for (fields, expected) in cases {
        let fields = fields.replace("NOP", "target: activity:nop").replace("ALL", "join: {mode: all}");
        assert_says(&job("j", &format!("steps: [{{id: s, {fields}}}]")), &[expected]);
    }
}

#[test]
fn a_job_has_its_defaults_and_keeps_what_is_written() {
    let steps = "steps: [{id: s, target: activity:nop}]";
    let plain = read(steps);
    assert_eq!((plain.max_active_runs, plain.disabled, plain.subroutine, plain.isolation), (1, false, false, None));
    let fields = format!(
        "{{state: disabled, kind: subroutine, max_active_runs: 0, isolation: worktree, default_input: {{a: 1}}, \
         budget: {{max_cost_usd: 2, max_tokens: 9}}, recovery_activity: edit, failure_activity: look, {steps}}}"
    );
    let catalog = catalog(&document("Job", "j", &fields));
    let full = catalog.job("j").unwrap();
    assert_eq!((full.max_active_runs, full.disabled, full.subroutine), (0, true, true));
    assert_eq!((full.isolation, full.default_input["a"].as_u64()), (Some(Isolation::Worktree), Some(1)));
    assert_eq!(full.budget, Budget { max_cost_usd: Some(2.0), max_tokens: Some(9), max_duration_seconds: None });
    assert_eq!((full.recovery_activity.as_deref(), full.failure_activity.as_deref()), (Some("edit"), Some("look")));
}

#[test]
fn mistakes_beside_the_steps_are_reported() {
    for (fields, expected) in [
        ("recovery_activity: nope", "unknown activity `nope`"),
        ("failure_activity: activity:nop", "takes a bare name"),
        ("budget: {max_cost_usd: 0}", "above 0"),
        ("default_input: [1]", "must be a map"),
        ("owns_task_worktree: true", "warning: `owns_task_worktree` has no effect"),
    ] {
        assert_says(&job("j", &format!("{fields}, steps: [{{id: s, target: activity:nop}}]")), &[expected]);
    }
    assert_says(&document("Job", "j", "{steps: []}"), &["needs `state`", "needs at least one entry"]);
}

#[test]
fn modifiers_are_kept() {
    let job = read(
        "steps: [{id: a, target: activity:nop, when: false, timeout_seconds: 0.25, continue_on_error: true, \
         retry: {max_attempts: 3}}, {id: b, target: activity:nop, timeout_seconds: 0}]",
    );
    let (a, b) = (&job.steps[0], &job.steps[1]);
    assert_eq!((a.timeout_ms, b.timeout_ms, a.continue_on_error), (Some(250), None, true));
    assert_eq!(a.when.as_ref().unwrap().source(), "false");
    let retry =
        Retry { max_attempts: 3, initial_backoff_ms: 1000, backoff_cap_ms: 60_000, backoff: Backoff::Exponential };
    assert_eq!(a.retry, Some(retry));
}

#[test]
fn blocks_keep_their_settings() {
    let job = read(
        "steps: [{id: f, fan_in: {join: {mode: quorum, n: 2, cancel_rest: true}, collect: all}, fan_out: {items: [1, 2], \
         max_workers: 0, worker: {id: l, loop: {max_iterations: 2, break_when: true, on_exhausted: fail, \
         steps: [{id: p, parallel: {join: {mode: quorum, n: 1}, branches: []}}]}}}}]",
    );
    let Body::FanOut(fan_out) = &job.steps[0].body else { panic!("not a fan-out") };
    assert_eq!(fan_out.join, Join { mode: JoinMode::Quorum(2), cancel_rest: true });
    assert_eq!((fan_out.max_workers, fan_out.collect.as_deref()), (1, Some("all")));
    assert!(
        matches!(&fan_out.worker.body, Body::Loop(repeat) if repeat.fail_when_exhausted && repeat.max_iterations == 2)
    );
}

#[test]
fn a_step_has_exactly_one_body() {
    assert_steps(&[
        ("when: true", "step `s` has no body"),
        ("traget: activity:nop", "did you mean `target`?"),
        ("spec: {type: approval}, NOP", "two bodies, `spec` and `target`"),
        ("target: nop", "did you mean `activity:nop`?"),
        ("target: activity:nopp", "unknown activity `nopp`…did you mean `nop`?"),
        ("NOP, fan_in: {ALL}", "`fan_in` goes with `fan_out` only"),
        ("fan_out: {items: [], worker: {id: w, NOP}}", "needs `fan_in`"),
        ("default_input: {}, parallel: {ALL, branches: []}", "goes with `target`, `spec`, `agent`"),
    ]);
}

#[test]
fn mistakes_in_modifiers_are_errors() {
    assert_steps(&[
        ("NOP, session: main", "error: …`session` is retired"),
        ("NOP, role: reviewer", "error: …`crew`"),
        ("NOP, timeout: 3", "did you mean `timeout_seconds`?"),
        ("NOP, timeout_seconds: -1", "must be a number from 0"),
        ("NOP, when: 3", "must be a condition"),
        ("NOP, when: ~", "must be a condition"),
        ("NOP, continue_on_error: yes", "must be `true` or `false`"),
        ("NOP, retry: {max_attempts: 0}", "at least 1"),
        ("NOP, retry: {max_attempts: 99999999999}", "at most 4294967295"),
        ("NOP, retry: {max_attempts: 2, initial_backoff_ms: 9, backoff_cap_ms: 8}", "is below"),
        ("NOP, default_input: [1]", "must be a map"),
        ("NOP, default_input: {a: [{b: 'x {{ input.a'}]}", "w.yaml:5:89: error"),
    ]);
}

#[test]
fn mistakes_in_blocks_are_errors() {
    assert_steps(&[
        ("parallel: {branches: []}", "needs `join`"),
        ("parallel: {join: {mode: quorum, n: 2}, branches: [{id: a, NOP}]}", "quorum of 2 can never be reached"),
        ("fan_out: {items: [1], worker: {id: w, NOP}}, fan_in: {join: {mode: quorum, n: 2}}", "never be reached"),
        ("parallel: {join: {mode: quorum}, branches: []}", "needs `n`"),
        ("parallel: {join: {mode: any, n: 1}, branches: []}", "`mode: quorum` only"),
        ("parallel: {ALL, branches: [{id: s, NOP}]}", "duplicate step id `s`"),
        ("parallel: {ALL, branches: [{id: 'a[0]', NOP}]}", "cannot be an id"),
        ("fan_out: {items: [], worker: {id: w, NOP}}, fan_in: {ALL, collect: w}", "duplicate step id `w`"),
        ("fan_out: {items: {}, worker: {id: w, NOP}}, fan_in: {ALL}", "must be a list"),
        ("loop: {steps: [{id: a, NOP}]}", "needs `max_iterations`"),
        ("loop: {max_iterations: '{{ input.n }}', steps: [{id: a, NOP}]}", "takes no template"),
        ("loop: {max_iterations: 1, steps: []}", "needs at least one entry"),
        ("loop: {max_iterations: 1, items: [1, 2], steps: [{id: a, NOP}]}", "there are 2 items"),
    ]);
    let items = "0,".repeat(100_001);
    assert_steps(&[(
        &format!("fan_in: {{ALL}}, fan_out: {{worker: {{id: w, NOP}}, items: [{items}]}}"),
        "limit of 100000",
    )]);
}

#[test]
fn a_loop_that_may_not_converge_must_say_what_happens_then() {
    assert_steps(&[
        (
            "loop: {max_iterations: 2, items: [1], break_when: true, steps: [{id: a, NOP}]}",
            "warning: …`on_exhausted: fail`",
        ),
        (
            "loop: {max_iterations: 2, on_exhausted: fail, steps: [{id: a, NOP}]}",
            "warning: `on_exhausted` has no effect",
        ),
    ]);
}

#[test]
fn a_loop_without_items_fails_by_default_when_it_runs_out() {
    let job = read(
        "steps: [{id: l, loop: {max_iterations: 2, break_when: false, steps: [{id: a, target: 'activity:nop'}]}}]",
    );
    assert!(matches!(&job.steps[0].body, Body::Loop(repeat) if repeat.fail_when_exhausted));
}

#[test]
fn a_number_that_would_lose_digits_is_refused_in_data() {
    assert_steps(&[
        ("NOP, default_input: {python: [3.9, 3.10, 1.0, 0.5, 0]}", "error: `3.10` would be read as the number 3.1"),
        ("NOP, default_input: {sha: 1234e56}", "`1234e56` would be read as"),
        ("NOP, default_input: {n: [1e3, 0.00000001, 100.0, -.5]}", "`1e3` would be read as the number 1000.0"),
        ("NOP, default_input: {n: 0x1F}", "the number 31"),
        ("NOP, default_input: {n: 1.23456789012345678901}", "the number 1.2345678901234567"),
        ("NOP, default_input: {mode: 0755}", "the number 755…write `\"0755\"`"),
        ("NOP, default_input: {id: 123456789012345678901}", "`123456789012345678901` would be read as"),
    ]);
}

#[test]
fn a_written_input_must_hold_what_the_activity_requires() {
    assert_steps(&[("target: activity:nap, default_input: {second: 1}", "lacks `seconds`…is `second` meant")]);
    let inputs = ["", "default_input: {seconds: 1}", "default_input: '{{ input.nap }}'"];
    for input in inputs {
        assert_says(&job("j", &format!("steps: [{{id: s, target: activity:nap, {input}}}]")), &[]);
    }
}

#[test]
fn a_step_may_narrow_but_not_widen_an_activity() {
    let catalog = catalog(&job("j", "steps: [{id: s, target: activity:edit, fsProfile: reviewer}]"));
    let Body::Call(call) = &catalog.job("j").unwrap().steps[0].body else { panic!("not a call") };
    let Target::Inline(narrowed) = &call.target else { panic!("not narrowed") };
    let shared = catalog.activity("edit").unwrap();
    assert!(matches!(&narrowed.kind, Kind::Agent(agent) if agent.access == Access::ReadOnly));
    assert!(matches!(&shared.kind, Kind::Agent(agent) if agent.access == Access::Write));
    assert_eq!(narrowed.id, shared.id);
    assert_steps(&[("target: activity:look, fsProfile: implementer", "error: a step cannot widen")]);
}

#[test]
fn writing_beside_an_approval_is_a_warning() {
    let (gate, edit) = ("{id: g, target: activity:gate}", "{id: e, target: activity:edit}");
    let both = format!("{{id: l, loop: {{max_iterations: 1, steps: [{edit}, {gate}]}}}}");
    let warning = "warning: step `e` may change files while step `g` waits";
    assert_steps(&[
        (&format!("parallel: {{ALL, branches: [{gate}, {edit}]}}"), warning),
        (&format!("parallel: {{ALL, branches: [{edit}, {gate}]}}"), warning),
        (&format!("fan_in: {{ALL}}, fan_out: {{items: [1, 2], worker: {both}}}"), warning),
    ]);
    let quiet = format!(
        "steps: [{{id: p, parallel: {{join: {{mode: all}}, branches: [{both}, {{id: r, target: activity:look}}]}}}}]"
    );
    assert_says(&job("j", &quiet), &[]);
}

#[test]
fn every_mistake_is_reported_at_once_in_the_order_of_the_file() {
    let text = "\
schemaVersion: 2
kind: Job
metadata:
  name: release
spec:
  state: enabeld
  steps:
    - id: build
      target: activity:nope
      retry: {max_attempts: 0}
    - id: publish
      id: again
      spec: {type: agent_loop, tool: []}
      default_input:
        sha: \"é {{ steps.build.status }} {{ steps.biuld.output.commit_sha }}\"
";
    assert_says(
        text,
        &[
            "w.yaml:6:10: …did you mean `enabled`?",
            "w.yaml:9:15: error: unknown activity",
            "w.yaml:10:29: ",
            "w.yaml:12:7: error: duplicate key `id`",
            "w.yaml:13:32: …did you mean `tools`?",
            "w.yaml:15:45: error: step `publish` reads `steps.biuld`, which does not exist (did you mean `build`?)",
        ],
    );
}
