//! `continue`, messages, questions and attaching.

use super::*;

/// A launch that succeeds and leaves this conversation.
fn leaving(conversation: &str) -> Answer {
    let mut answer = ok();
    answer.outcome.conversation = Some(Payload::inline(&json!(conversation)));
    answer
}

fn steer(path: &str, id: &str) -> Event {
    let message = Message { id: id.into(), by: "ann".into(), text: "Left.".into(), answers: None };
    Event::Steered { path: path.into(), attempt: 1, message }
}

fn asking() -> Answer {
    again(Reason::Asked(AgentQuestion { question: "Which?".into(), options: Vec::new() }))
}

impl Run {
    /// The conversation that each launch of a step was given.
    fn conversations(&self, id: &str) -> Value {
        let launches = self.world.launches.iter().filter(|launch| launch.path.name() == id);
        launches.map(|launch| self.load(launch.continuation.as_ref().and_then(|it| it.conversation.as_ref()))).collect()
    }

    /// Loses the engine, and has another take up the run.
    fn crash(mut self) -> Self {
        self.sim.restart(0).unwrap();
        self
    }
}

#[test]
fn steps_that_continue_one_step_each_get_the_conversation_as_the_last_left_it() {
    let steps = "steps: [{id: a, do: work}, {id: other, do: work}, {id: b, do: work, continue: a},
        {id: l, loop: {max_iterations: 2, on_exhausted: continue, steps: [{id: c, do: work, continue: a}]}}]";
    let run = start(steps).on("a", [leaving("a")]).on("b", [leaving("ab")]).on("l[0]/c", [leaving("abc")]).go();
    assert_eq!(json!(["other", "b", "c"].map(|id| run.conversations(id))), json!([[null], ["a"], ["ab", "abc"]]));
    let kept: Vec<_> = run.world.launches.iter().map(|launch| launch.keeps_conversation).collect();
    assert_eq!(kept, [true, false, true, true, true]);
}

#[test]
fn each_item_continues_its_own_conversation() {
    let steps = "steps: [{id: f, fan_in: {join: {mode: all}}, fan_out: {items: [x, y],
        worker: {id: w, steps: [{id: a, do: work}, {id: b, do: work, continue: a}]}}}]";
    let run = start(steps).on("f[0]/w/a", [leaving("x").after(2)]).on("f[1]/w/a", [leaving("y").after(1)]).go();
    assert_eq!(run.conversations("b"), json!(["y", "x"]));
}

#[test]
fn a_step_never_starts_afresh_in_place_of_continuing_a_skipped_one() {
    let run = start("steps: [{id: a, do: work, when: false}, {id: b, do: work, continue: a}]").go();
    assert_eq!((run.fault(), run.launched().as_str()), (at("b", Code::Setup), ""));
}

#[test]
fn a_message_waits_through_a_crash_for_its_own_step_and_is_delivered_once() {
    let steps = "steps: [{id: a, do: work, retry: {max_attempts: 2}}, {id: b, do: work}]";
    let mut run = start(steps).on("a", [fail(), ok()]).past("a");
    run.sim.apply(steer("a", "one")).unwrap();
    assert!(run.sim.apply(steer("a", "one")).is_err(), "a repeat");
    assert!(run.sim.apply(steer("b", "early")).is_err());
    let mut run = run.crash().go();
    assert_eq!(run.world.launches.iter().map(|launch| launch.mail.queued.len()).collect::<Vec<_>>(), [0, 1, 0]);
    let kinds = run.sim.journal.iter().map(|entry| entry.event.kind());
    assert_eq!(
        kinds.filter(|kind| matches!(*kind, "steered" | "delivered")).collect::<Vec<_>>(),
        ["steered", "delivered"]
    );
    assert!(run.step("a").messages[0].delivered_at.is_some());
    assert!(run.sim.apply(steer("a", "late")).is_err());
}

#[test]
fn a_question_holds_no_launch_costs_no_time_and_its_answer_goes_to_the_same_conversation() {
    let mut run = start("steps: [{id: a, do: work, timeout_seconds: 10}]").on("a", [asking()]).go().crash();
    let Some(Wait::Person { question, asked: Some(_), .. }) = run.step("a").wait else { panic!("nobody is asked") };
    assert!(run.is_waiting());
    run.sim.now += HOUR;
    let decision = json!({"decision": "approved", "comment": "This.", "decided_by": "ann"});
    let run = run.then(Event::Decided { path: "a".into(), question, ending: Ending::Done(Payload::inline(&decision)) });
    assert_eq!(
        (run.output(), run.conversations("a"), run.step("a").attempts),
        (json!({"n": 1}), json!([null, "so far"]), 1)
    );
    let answer = &run.world.launches[1].mail.queued[0];
    assert_eq!((answer.text.as_str(), answer.answers.as_deref()), ("This.", Some("Which?")));
    run.crash();
}

#[test]
fn a_question_that_is_rejected_fails_its_step_without_a_retry() {
    let run = start("steps: [{id: a, do: work, retry: {max_attempts: 2}}]");
    let run = run.on("a", [asking(), fail_as(Code::Rejected)]).go();
    assert_eq!((run.fault(), run.launched().as_str()), (at("a", Code::Rejected), "a"));
}

fn attach(id: &str) -> Event {
    Event::Attached { path: "a".into(), attachment: Attachment { id: id.into(), by: "ann".into() } }
}

/// A run whose agent pauses for a person at once. `answers` are for the launches after that.
fn attached(fields: &str, answers: impl IntoIterator<Item = Answer>) -> Run {
    let run = start(&format!("{fields} steps: [{{id: a, do: work, timeout_seconds: 10}}]"));
    let mut run = run.on("a", [again(Reason::Attached)]).on("a", answers);
    while run.sim.records().iter().all(|step| step.launches.is_empty()) {
        assert!(run.sim.advance(&mut run.world));
    }
    run.sim.apply(attach("one")).unwrap();
    run
}

#[test]
fn a_person_has_the_conversation_in_a_launch_that_is_paid_for_and_costs_no_time() {
    let conversation = Some(Payload::inline(&json!("talked")));
    let talk = at_once(Ending::Again(Continuation { reason: Reason::Attached, conversation }));
    let mut run = attached("budget: {max_duration_seconds: 60},", [talk.after(3600).using(7, None), ok().after(9)]);
    assert!(run.sim.apply(attach("two")).is_err(), "one person at a time");
    assert_eq!(run.step("a").wait, Some(Wait::Attached { by: "ann".into() }));

    let run = run.crash().go();

    assert_eq!((run.output(), run.conversations("a")), (json!({}), json!([null, "so far", "talked"])));
    let launches = run.world.launches.iter().map(|launch| (launch.attachment(), launch.mail.must_pause));
    assert_eq!(Vec::from_iter(launches), [(None, true), (Some("one"), true), (None, false)]);
    assert_eq!((run.sim.machine.usage().tokens(), run.sim.machine.worked_ms()), (7, 9000));
}

#[test]
fn an_interface_that_fails_leaves_the_step_to_go_on_and_one_that_spends_the_budget_holds_it() {
    let run = attached("", [fail(), ok()]).go();
    assert_eq!((run.output(), run.conversations("a")), (json!({}), json!([null, "so far", "so far"])));

    let run = attached("budget: {max_tokens: 5},", [again(Reason::Attached).using(7, None)]).go();
    assert!(matches!(run.step("a").wait, Some(Wait::Budget(_))));
}

#[test]
fn no_interface_opens_for_a_person_who_has_left() {
    let run = attached("", [ok()]).then(Event::Detached { path: "a".into(), id: "one".into() });
    assert_eq!(Vec::from_iter(run.world.launches.iter().map(Launch::attachment)), [None, None]);
}

#[test]
fn an_optional_continue_begins_anew_if_its_step_was_skipped() {
    let spec = |optional| {
        format!(
            "steps: [{{id: a, do: work, when: 'false'}}, {{id: b, do: work, continue: {{step: a, optional: {optional}}}}}]"
        )
    };
    assert_eq!(start(&spec(false)).go().fault(), at("b", Code::Setup));
    let run = start(&spec(true)).go();
    assert!(run.result().fault().is_none() && run.world.launches[0].continues.is_none());
}
