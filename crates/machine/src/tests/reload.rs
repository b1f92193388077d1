//! Taking new definitions in the middle of a run.

use super::*;

fn reload(run: Run, spec: &str) -> Run {
    let mut run = run.then(Event::Reloaded { job: job(spec) });
    run.sim.restart(0).unwrap();
    run
}

#[track_caller]
fn refusal(run: &mut Run, spec: &str) -> Vec<ReloadConflict> {
    assert!(run.sim.apply(Event::Reloaded { job: job(spec) }).is_err());
    run.sim.machine.plan_reload(&job(spec)).unwrap_err()
}

#[test]
fn a_typo_in_a_later_step_does_not_cost_the_earlier_ones() {
    let spec =
        "steps: [{id: a, do: work}, {id: b, do: work, default_input: {v: '{{ input.typo }}'}}, {id: c, do: work}]";
    let mended = spec.replace("typo", "n").replace("{id: b", "{id: new, do: work}, {id: b");
    let run = start(spec).go();
    let plan = run.sim.machine.plan_reload(&job(&mended)).unwrap();
    assert_eq!([plan.kept, plan.will_run, plan.changed].map(|ids| ids.join(" ")), ["a", "new b c", "new b"]);
    let run = reload(run, &mended).resume();
    assert_eq!((run.launched().as_str(), run.input_of("b")), ("a new b c", json!({"v": 1})));
}

#[test]
fn finished_steps_cannot_be_changed_removed_or_preceded() {
    use ReloadConflict::*;
    // A tolerated failure is as final as a success.
    for (first, answer) in [("{id: a, do: work}", ok()), ("{id: a, continue_on_error: true, do: work}", fail())] {
        let spec = format!("steps: [{first}, {{id: b, do: alarm}}]");
        let run = &mut start(&spec).on("a", [answer]).on("b", [fail()]).go();
        assert_eq!(refusal(run, &spec.replace("work", "mend")), [Changed("a".into())]);
        assert_eq!(refusal(run, "steps: [{id: b, do: work}]"), [Displaced("a".into())]);
        let inserted = Inserted { inserted: "z".into(), before: "a".into() };
        assert_eq!(refusal(run, &spec.replace("[", "[{id: z, do: work}, ")), [inserted]);
        assert_eq!(refusal(run, &format!("isolation: worktree, {spec}")), [Job("isolation")]);
    }
}

#[test]
fn a_mended_worker_serves_only_the_items_that_failed_and_the_items_stay() {
    let spec = "steps: [{id: f, fan_in: {join: {mode: all}},
                fan_out: {items: [x, y], worker: {id: w, do: work, default_input: {v: old}}}}]";
    let mut run = start(spec).on("f[1]/w", [fail()]).go();
    assert_eq!(refusal(&mut run, &spec.replace("x, y", "z")), [ReloadConflict::Regrouped("f".into())]);
    assert_eq!(reload(run, &spec.replace("old", "new")).resume().output(), json!([{"v": "old"}, {"v": "new"}]));
}

#[test]
fn a_block_with_nothing_finished_takes_new_items() {
    let spec = "steps: [{id: f, fan_in: {join: {mode: all}},
                fan_out: {items: [x], worker: {id: w, do: work, default_input: '{{ [item] }}'}}}]";
    let run = start(spec).on("f[0]/w", [fail()]).go();
    assert_eq!(reload(run, &spec.replace("[x]", "[y, z]")).resume().output(), json!([["y"], ["z"]]));
}

#[test]
fn a_waiting_step_takes_its_new_definition_and_a_loop_its_new_bound() {
    let spec = "steps: [{id: l, loop: {max_iterations: 1, steps: [{id: q, do: quiz, default_input: {v: old}}]}}]";
    let run = start(spec).go().on("l[0]/q", [ok()]).on("l[1]/q", [ok()]);
    let run = reload(run, &spec.replace("old", "new").replace(": 1", ": 2"));
    assert_eq!((run.input_of("l[0]/q"), run.step("l[0]/q").attempts), (json!({"v": "new"}), 1));
    assert_eq!(run.output()["iterations"], 2);
}

#[test]
fn work_under_way_keeps_its_branches_agents_and_hooks() {
    let spec = "steps: [{id: p, parallel: {join: {mode: all}, branches: [{id: q, do: quiz}]}}]";
    let more = spec.replace("quiz}", "quiz}, {id: z, do: work}");
    assert_eq!(refusal(&mut start(spec).go(), &more), [ReloadConflict::Regrouped("p".into())]);

    let run = &mut start("steps: [{id: r, do: refine}]").past("r[0]/review-x");
    assert_eq!(refusal(run, "steps: [{id: r, do: table}]"), [ReloadConflict::Regrouped("r".into())]);

    let run = start("budget: {max_tokens: 1}, failure_activity: alarm, steps: [{id: a, do: work}]");
    let run = &mut run.on("a", [fail().using(1, None)]).go();
    assert!(matches!(refusal(run, "steps: [{id: a, do: work}]")[..], [ReloadConflict::Job(_)]));
}

#[test]
fn a_raised_budget_in_the_definition_frees_the_run() {
    let spec = "budget: {max_tokens: 1}, steps: [{id: a, do: work}, {id: b, do: work}]";
    let run = start(spec).on("a", [ok().using(1, None)]).go();
    assert_eq!(reload(run, &spec.replace(": 1", ": 2")).launched(), "a b");
}

#[test]
fn a_graph_takes_new_steps_and_edges_anywhere() {
    let spec =
        "steps: [{id: a, do: work}, {id: b, do: work, depends_on: [{step: a, condition: failure}]}, {id: q, do: quiz}]";
    let run = start(spec).go().on("q", [ok()]);
    let new =
        spec.replace("failure", "success").replace("steps: [", "steps: [{id: z, do: work, depends_on: [{step: b}]}, ");
    let run = reload(run, &new.replace("quiz", "quiz, default_input: {v: 1}"));
    assert_eq!((run.launched().as_str(), run.result().status()), ("a b z", StepStatus::Completed));
}

#[test]
fn the_agents_of_a_worker_under_way_stay_although_an_earlier_item_has_failed() {
    let spec = "steps: [{id: f, fan_in: {join: {mode: all}}, fan_out: {items: [x, y], worker: {id: r, do: refine}}}]";
    let mut run = start(spec).on("f[0]/r[0]/plan", [fail()]).on("f[1]/r[0]/plan", [ok().after(5)]);
    run = run.past("f[0]/r[0]/plan");
    while run.step("f[0]/r").status != StepStatus::Failed {
        assert!(run.sim.advance(&mut run.world));
    }
    let new = spec.replace("refine", "table");
    assert_eq!(refusal(&mut run, &new), [ReloadConflict::Regrouped("r".into())]);

    // A journal of format 1 may hold such a reload.
    run.sim.take_as_recorded(Event::Reloaded { job: job(&new) }).unwrap();
    run.sim.restart(0).unwrap();
}
