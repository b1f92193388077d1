//! Timeouts, quota and budgets.

use super::*;

const TIMED_LOOP: &str = "{id: l, timeout_seconds: 10, loop: {max_iterations: 2, steps: [{id: a, do: work}]}}";

fn quota(until: Millis) -> Answer {
    again(Reason::Quota(crate::Pause::until(until)))
}

fn raise(budget: Value) -> Event {
    Event::BudgetSet { budget: serde_json::from_value(budget).unwrap(), accepts_by_limit: true }
}

#[test]
fn a_timeout_bounds_each_attempt() {
    let run = start("steps: [{id: a, do: work, timeout_seconds: 10, retry: {max_attempts: 2}}]");
    let run = run.on("a", [ok().after(11), ok().after(9)]).go();
    assert_eq!((run.result().status(), run.starts("a")), (StepStatus::Completed, vec![0, 11 * SECOND]));
}

#[test]
fn a_blocks_timeout_spans_its_steps_and_starts_anew_on_resume() {
    let run = start(&format!("steps: [{TIMED_LOOP}]"))
        .on("l[0]/a", [ok().after(6)])
        .on("l[1]/a", vec![ok().after(6); 2])
        .go();
    assert_eq!((run.fault(), run.sim.now), (at("l[1]/a", Code::Timeout), 10 * SECOND));
    assert_eq!(run.resume().result().status(), StepStatus::Completed);
}

#[test]
fn nothing_inside_a_block_outlasts_its_timeout() {
    for step in [
        "do: work, continue_on_error: true, retry: {max_attempts: 9, initial_backoff_ms: 60000}",
        "do: work, recovery_activity: mend, retry: {max_attempts: 9, initial_backoff_ms: 60000}",
    ] {
        let run = start(&format!("steps: [{}]", TIMED_LOOP.replace("do: work", step)));
        let run = run.on("l[0]/a", [fail()]).go();
        assert_eq!((run.fault(), run.sim.now), (at("l[0]/a", Code::Timeout), 10 * SECOND), "{step}");
        assert!(run.world.launches.len() <= 1, "{step}");
    }
}

#[test]
fn a_decision_after_the_timeout_is_too_late() {
    let run = start("steps: [{id: g, do: gate, timeout_seconds: 10}]").on("g", [ok().after(11)]).go();
    assert_eq!(run.fault(), at("g", Code::Timeout));
}

#[test]
fn time_without_an_engine_counts_against_no_timeout_or_budget() {
    let mut run = start(&format!("budget: {{max_duration_seconds: 10}}, steps: [{TIMED_LOOP}]"));
    run.sim.restart(HOUR).unwrap();
    assert_eq!(run.on("l[1]/a", [ok().after(9)]).go().result().status(), StepStatus::Completed);
}

#[test]
fn quota_parks_a_step_and_then_continues_its_conversation_with_no_retry_spent() {
    let mut run = start("steps: [{id: a, do: work, timeout_seconds: 10}]").on("a", [quota(HOUR).after(4)]).past("a");
    assert!(run.is_waiting());
    assert_eq!(run.step("a").wait, Some(Wait::Quota { until: HOUR, said: None, is_overload: false }));
    assert!(run.sim.apply(Event::Woke { path: "a".into() }).is_err(), "it is not time yet");
    let run = run.go();
    let next = &run.world.launches[1];
    assert_eq!((run.starts("a"), next.attempt, next.timeout_ms), (vec![0, HOUR], 1, Some(6000)));
    assert!(next.continuation.as_ref().is_some_and(|continuation| continuation.conversation.is_some()));
}

#[test]
fn time_without_quota_counts_against_no_block_while_another_branch_works() {
    let run = start(&format!(
        "steps: [{{id: p, parallel: {{join: {{mode: all}}, branches: [{TIMED_LOOP}, {{id: b, do: work}}]}}}}]"
    ));
    let run = run.on("p/b", [ok().after(7200)]).on("p/l[0]/a", [quota(HOUR).after(4)]).go();
    assert_eq!(
        (run.result().status(), run.world.launches.last().unwrap().timeout_ms),
        (StepStatus::Completed, Some(6000))
    );
}

#[test]
fn a_deferred_launch_leaves_no_trace_and_starts_at_the_reset() {
    let run = start("steps: [{id: a, do: work}]");
    let mut machine = run.sim.machine;
    let deferred = Event::Deferred { path: "a".into(), launch: 1, until: HOUR, said: None };
    assert_eq!(
        machine.apply(&Entry { at: 0, event: deferred }),
        Ok(vec![Command::Wake { path: "a".into(), at: HOUR }])
    );
    machine.apply(&Entry { at: HOUR, event: Event::Woke { path: "a".into() } }).unwrap();
    let launches = machine.take_records().remove(0).launches;
    assert!(matches!(launches[..], [LaunchRecord { attempt: 1, started_at: HOUR, .. }]), "{launches:?}");
}

#[test]
fn nothing_launches_past_a_budget_until_it_is_raised() {
    for limit in ["max_tokens", "max_cost_usd", "max_duration_seconds"] {
        let run = start(&format!(
            "budget: {{{limit}: 10}}, steps: [{{id: a, do: work}}, {{id: b, do: work, timeout_seconds: 1}}]"
        ));
        let run = run.on("a", [fail().using(5, Some(5.0)).after(5), ok().using(5, Some(5.0)).after(5)]).go().resume();
        assert!(matches!(&run.step("b").wait, Some(Wait::Budget(why)) if why.contains(limit)), "{limit}");
        let mut run = run.then(raise(json!({ limit: 10 })));
        assert!(run.is_waiting() && run.launched() == "a a", "{limit}");
        run.sim.restart(HOUR).unwrap();
        let run = run.then(raise(json!({ limit: 12 })));
        assert_eq!(run.result().status(), StepStatus::Completed);
    }
}

#[test]
fn a_call_of_unknown_cost_stops_a_cost_budget_until_the_user_accepts_it() {
    let run = start("budget: {max_cost_usd: 10}, steps: [{id: a, do: work}, {id: b, do: work}]");
    let run = run.on("a", [ok().using(1, None)]).go();
    assert!(run.is_waiting());
    let run = run.then(raise(json!({"max_duration_seconds": 600, "max_tokens": 600})));
    assert_eq!(run.launched(), "a");
    assert_eq!(run.then(raise(json!({"max_cost_usd": 10}))).launched(), "a b");
}

#[test]
fn in_a_journal_of_the_first_release_any_new_limit_accepts_a_call_of_unknown_cost() {
    let run = start("budget: {max_cost_usd: 10}, steps: [{id: a, do: work}, {id: b, do: work}]");
    let budget = serde_json::from_value(json!({"max_tokens": 600})).unwrap();
    let run = run.on("a", [ok().using(1, None)]).go().then(Event::BudgetSet { budget, accepts_by_limit: false });
    assert_eq!(run.launched(), "a b");
}

#[test]
fn a_lifted_pause_ends_at_once() {
    let run = start("steps: [{id: a, do: work}]").on("a", [quota(HOUR)]).past("a").then(Event::PausesLifted);
    assert_eq!(run.starts("a"), [0, 0]);
}

#[test]
fn usage_adds_up_through_repairs_branches_and_blocks() {
    let run = start(&format!("steps: [{TIMED_LOOP}]"));
    let run = run.on("l[0]/a", [again(Reason::Repair("x".into())).using(1, Some(0.25)), ok().using(2, Some(0.25))]);
    let run = run.on("l[1]/a", [ok().using(4, Some(0.5))]).go();
    assert_eq!([run.step("l[0]/a").usage.tokens(), run.step("l").usage.tokens()], [3, 7]);
    assert_eq!(run.sim.machine.usage().cost_usd(), Some(1.0));
}

#[test]
fn what_child_runs_spend_and_parents_leave_holds_a_run_like_its_own_budget() {
    let spent_below = SharedBudget { below: Usage::call(10, 0, None), ..SharedBudget::default() };
    let left_above =
        SharedBudget { above: serde_json::from_value(json!({"max_tokens": 1})).unwrap(), ..SharedBudget::default() };
    for shared in [spent_below, left_above] {
        let run = start("budget: {max_tokens: 10}, steps: [{id: a, do: work}, {id: b, do: work}]");
        let run = run.on("a", [ok().using(1, None)]).then(Event::Shared(shared));
        assert!(run.is_waiting());
        assert_eq!(run.then(Event::Shared(SharedBudget::default())).launched(), "a b");
    }
}
