//! A step that waits for news, and then looks for itself.

use super::*;

fn waits(again_in_ms: Option<u64>) -> Answer {
    let memo = Payload::inline(&json!("so far"));
    at_once(Ending::Wait(Awaited::News { key: "k".into(), about: "the checks".into(), again_in_ms, memo }))
}

fn news(id: &str) -> Event {
    Event::Signalled { key: "k".into(), id: id.into(), output: Payload::inline(&json!("forged")) }
}

#[test]
fn an_event_only_has_the_step_look_again_also_if_it_came_early_or_the_engine_restarted() {
    let mut run = start("steps: [{id: a, do: work}]").on("a", [waits(None), waits(None), done(json!("found"))]);
    run = run.then(news("early"));
    assert!(run.is_waiting() && run.launched() == "a a");
    run.sim.restart(HOUR).unwrap();
    run = run.then(news("late"));
    assert_eq!(run.output(), json!("found"));
    let woken = Continuation { reason: Reason::Woken, conversation: Some(Payload::inline(&json!("so far"))) };
    assert_eq!(run.world.launches[2].continuation, Some(woken));
}

#[test]
fn it_looks_again_at_its_own_time_until_the_steps_timeout() {
    let answers = [waits(Some(4000)), waits(Some(4000)), waits(Some(4000))];
    let run = start("steps: [{id: a, do: work, timeout_seconds: 10}]").on("a", answers).go();
    let starts = run.starts("a");
    assert_eq!(Vec::from_iter(starts.iter().map(|at| at - starts[0])), [0, 4 * SECOND, 8 * SECOND]);
    assert_eq!(run.result().fault().unwrap().failure.message, "timed out waiting for the checks");
}
