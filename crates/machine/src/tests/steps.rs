//! Sequences, data flow, and what any step can have: `when`, retries, hooks and people.

use super::*;

#[test]
fn steps_run_in_order_and_the_last_output_is_the_jobs() {
    let run = start("steps: [{id: a, do: work}, {id: b, do: work, default_input: {from: '{{ steps.a.output.x }}'}}]");
    let run = run.on("a", [done(json!({"x": [7]}))]).go();
    assert_eq!(run.launched(), "a b");
    assert_eq!(run.input_of("a"), json!({"n": 1}));
    assert_eq!(run.output(), json!({"from": [7]}));
}

#[test]
fn a_skipped_step_has_a_status_and_no_output() {
    let run = start(
        "steps: [{id: a, when: '{{ input.n }} == 2', parallel: {join: {mode: all}, branches: [{id: b, do: work}]}}],
         output: ['{{ steps.a.status }}', '{{ steps.b.status }}', '{{ steps.b.output | default(0) }}', '{{ run_id }}']",
    );
    let run = run.go();
    assert_eq!((run.launched().as_str(), run.output()), ("", json!(["skipped", "skipped", 0, "run-1"])));
}

#[test]
fn a_large_output_is_kept_as_a_blob_and_still_read() {
    let run = start("steps: [{id: a, do: work, default_input: {s: '{{ range(9000) | list }}'}}], output: '{{ steps.a.output.s.8999 }}'").go();
    assert!(matches!(run.step("a").output, Some(Payload::Blob(_))));
    assert_eq!(run.output(), json!(8999));
}

#[test]
fn a_missing_value_or_unfit_input_fails_the_step_before_it_launches() {
    for (step, code) in [
        ("do: work, default_input: {x: '{{ input.absent }}'}", Code::Expression),
        ("do: work, when: '{{ input.absent }}'", Code::Expression),
        ("do: picky", Code::InvalidInput),
    ] {
        let run = start(&format!("steps: [{{id: a, retry: {{max_attempts: 3}}, {step}}}]")).go();
        assert_eq!((run.launched().as_str(), run.fault()), ("", at("a", code)));
    }
}

#[test]
fn a_failure_ends_the_run_and_a_resume_goes_on_from_it() {
    let run = start("steps: [{id: a, do: work}, {id: b, do: work}, {id: c, do: work}]").on("b", [fail()]).go();
    assert_eq!(run.fault(), at("b", Code::Failed));
    let mut run = run.resume();
    assert_eq!((run.launched().as_str(), run.step("b").attempts), ("a b b c", 2));
    assert!(run.sim.apply(Event::Resumed).is_err(), "a completed run cannot be resumed");
}

#[test]
fn a_tolerated_failure_is_readable_and_final() {
    let run = start(
        "steps: [{id: a, do: work, continue_on_error: true}, {id: b, do: work}],
         output: ['{{ steps.a.status }}', '{{ steps.a.error }}', '{{ steps.b.error }}']",
    );
    let run = run.on("a", [fail()]).on("b", [fail()]).go().resume();
    assert_eq!((run.launched().as_str(), run.output()), ("a b b", json!(["failed", "boom", null])));
}

#[test]
fn retries_stop_at_max_attempts_and_wait_no_longer_than_their_bound() {
    for (strategy, starts) in [("exponential", [0, 100, 300, 700, 1200]), ("linear", [0, 100, 300, 600, 1000])] {
        let retry =
            format!("max_attempts: 5, initial_backoff_ms: 100, backoff_cap_ms: 500, backoff_strategy: {strategy}");
        let run = start(&format!("steps: [{{id: a, do: work, retry: {{{retry}}}}}]")).on("a", vec![fail(); 6]).go();
        assert_eq!((run.fault(), run.starts("a")), (at("a", Code::Failed), starts.into()));
        assert_eq!(run.resume().step("a").attempts, 7, "a resume gives the retries back");
    }
}

#[test]
fn a_failure_that_cannot_end_differently_is_not_retried() {
    for code in [Code::Authentication, Code::Policy, Code::Setup, Code::InvalidInput] {
        let run = start("steps: [{id: a, do: work, retry: {max_attempts: 3}}]").on("a", [fail_as(code)]).go();
        assert_eq!((run.launched().as_str(), run.fault()), ("a", at("a", code)));
    }
}

#[test]
fn recovery_runs_once_after_the_retries_and_earns_one_more_try() {
    let spec =
        "steps: [{id: a, do: work, retry: {max_attempts: 2}, recovery_activity: mend, default_input: {task_id: T}}]";
    let run = start(spec).on("a", [fail(), fail()]).go();
    assert_eq!((run.launched().as_str(), run.output()), ("a a a/@recovery a", json!({"task_id": "T"})));
    assert_eq!(
        run.input_of("a/@recovery"),
        json!({"failed_step_id": "a", "failed_step_path": "a", "activity_name": "work", "error_message": "boom",
               "stderr": "", "run_id": "run-1", "attempt": 2, "max_attempts": 2, "task_id": "T"})
    );
    assert_eq!(start(spec).on("a", vec![fail(); 9]).go().launched(), "a a a/@recovery a");
    let run = start(spec).on("a", [fail(), fail()]).on("a/@recovery", [fail_as(Code::Io)]).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("a a a/@recovery", at("a", Code::Failed)));
}

#[test]
fn the_jobs_recovery_serves_activities_and_not_the_blocks_around_them() {
    let run = start("recovery_activity: mend, steps: [{id: l, loop: {max_iterations: 1, steps: [{id: a, do: work}]}}]");
    assert_eq!(run.on("l[0]/a", [fail(), fail()]).go().launched(), "l[0]/a l[0]/a/@recovery l[0]/a");
}

#[test]
fn the_failure_activity_runs_once_for_each_failure_and_changes_nothing() {
    let run = start("failure_activity: alarm, steps: [{id: a, do: work}, {id: b, do: work}]");
    let run =
        run.on("b", [fail(), fail()]).on("@failure", [ok().using(5, None), fail_as(Code::Io).using(6, None)]).go();
    let input = run.input_of("@failure");
    assert_eq!([&input["failed_step_id"], &input["pipeline"]], [&json!("b"), &json!({"a": {"n": 1}})]);
    let run = run.resume();
    assert_eq!((run.launched().as_str(), run.fault()), ("a b @failure b @failure", at("b", Code::Failed)));
    assert_eq!(run.step("@failure").usage.tokens(), 11);
}

#[test]
fn an_output_that_cannot_be_rendered_fails_the_run_like_a_step() {
    let run = start("failure_activity: alarm, output: '{{ steps.a.output.absent }}', steps: [{id: a, do: work}]").go();
    assert_eq!((run.launched().as_str(), run.fault()), ("a @failure", at("", Code::Expression)));
}

#[test]
fn a_cancelled_run_ends_only_when_its_launches_have_and_runs_no_hook() {
    let run = start(
        "failure_activity: alarm, recovery_activity: mend, steps: [{id: p, continue_on_error: true, parallel:
         {join: {mode: any}, branches: [{id: a, do: work}, {id: b, do: work, retry: {max_attempts: 2}}]}}]",
    );
    let mut run = run.on("p/b", [ok().after(9)]).past("p/b");
    run.sim.apply(Event::CancelRequested).unwrap();
    assert!(run.sim.machine.is_stopping());
    let run = run.go();
    assert_eq!(run.result().status(), StepStatus::Cancelled);
    assert_eq!(run.resume().launched(), "p/a p/b p/b");
}

#[test]
fn a_step_that_fails_while_it_is_stopped_is_cancelled_and_runs_again() {
    let run = start(
        "steps: [{id: p, continue_on_error: true, parallel: {join: {mode: all}, branches: [{id: a, do: work},
         {id: b, do: work, retry: {max_attempts: 2}}]}}, {id: c, do: work, depends_on: [{step: p, condition: failure}]}]",
    );
    let run = run.on("p/b", [fail()]).past("p/b").then(Event::CancelRequested);
    assert_eq!(run.step("p/b").status, StepStatus::Cancelled);
    assert_eq!(run.resume().launched(), "p/a p/b p/b");
}

#[test]
fn two_repairs_continue_the_conversation_and_spend_no_retry() {
    let repair = || again(Reason::Repair("not JSON".into()));
    let run = start("steps: [{id: a, do: work}]").on("a", [repair(), repair()]).go();
    assert_eq!((run.step("a").status, run.step("a").attempts), (StepStatus::Completed, 1));
    assert_eq!(run.load(run.world.launches[2].continuation.as_ref().unwrap().conversation.as_ref()), "so far");
    let run = start("steps: [{id: a, do: work}]").on("a", vec![repair(); 3]).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("a a a", at("a", Code::InvalidOutput)));
}

#[test]
fn a_step_that_is_always_cut_off_is_given_up() {
    let run = start("steps: [{id: a, do: work}]").on("a", vec![again(Reason::CutOff); 99]).go();
    assert_eq!((run.world.launches.len(), run.fault()), (6, at("a", Code::Failed)));
}

#[test]
fn other_branches_go_on_while_a_person_is_asked() {
    let run =
        start("steps: [{id: p, parallel: {join: {mode: all}, branches: [{id: q, do: quiz}, {id: a, do: work}]}}]").go();
    assert!(run.is_waiting());
    assert_eq!((run.launched().as_str(), run.step("p/q").status), ("p/a", StepStatus::Waiting));
}

#[test]
fn a_question_takes_one_decision_and_none_once_it_is_outdated() {
    let decide = |question| Event::Decided { path: "g".into(), question, ending: done(json!("yes")).outcome.ending };
    let number = |run: &Run| match run.step("g").wait {
        Some(Wait::Person { question, files: Some(_), .. }) => question,
        _ => panic!("no question about files"),
    };
    let run = start("steps: [{id: g, do: gate}]").go();
    let first = number(&run);
    let mut run = run.then(Event::Outdated { path: "g".into(), question: first, edit: None });
    let second = number(&run);
    assert_eq!(run.launched(), "g g", "the files are surveyed again");
    assert!(run.sim.apply(decide(first)).is_err());
    let mut run = run.then(decide(second));
    assert!(run.sim.apply(decide(second)).is_err());
    assert_eq!(run.output(), "yes");
}

#[test]
fn a_wait_for_a_host_spends_no_attempt_and_none_of_the_steps_time() {
    let lacking = at_once(Ending::AskHosts(vec!["new.test".parse().unwrap()]));
    // The second answer is the person's.
    let run = start("steps: [{id: a, do: work, timeout_seconds: 5}]").on("a", [lacking, ok().after(60), ok()]).go();
    assert!(run.sim.journal.iter().any(|entry| matches!(entry.event, Event::Decided { .. }) && entry.at >= 60_000));
    assert_eq!(
        (run.launched().as_str(), run.step("a").status, run.step("a").attempts),
        ("a a", StepStatus::Completed, 1)
    );
}

#[test]
fn a_rejection_keeps_its_output_for_the_next_pass_and_is_not_retried_or_recovered_from() {
    let run = start(
        "recovery_activity: mend, steps: [{id: l, loop: {max_iterations: 3, on_exhausted: fail,
         break_when: '{{ steps.g.status }} == completed', steps: [
           {id: a, do: work, default_input: {note: '{{ steps.g.output | default(0) }}'}},
           {id: g, do: gate, continue_on_error: true, retry: {max_attempts: 2}}]}}]",
    );
    let no = Ending::Failed { error: Failure::new(Code::Rejected, "no"), output: Some(Payload::inline(&json!("why"))) };
    let run = run.on("l[0]/g", [at_once(no)]).on("l[1]/g", [ok()]).go();
    assert_eq!(run.launched(), "l[0]/a l[0]/g l[1]/a l[1]/g");
    assert_eq!([run.input_of("l[0]/a"), run.input_of("l[1]/a")], [json!({"note": 0}), json!({"note": "why"})]);
}

#[test]
fn the_worktree_is_made_first_and_once() {
    let run = start("isolation: worktree, steps: [{id: a, do: work}]").on("@worktree", [fail()]).on("a", [fail()]);
    assert_eq!(run.go().resume().resume().launched(), "@worktree @worktree a a");
}
