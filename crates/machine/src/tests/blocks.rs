//! `parallel`, `fan_out` and `loop`.

use super::*;

fn three_branches(join: &str, more: &str) -> Run {
    let branches = "{id: a, do: work}, {id: b, do: work}, {id: c, do: work}";
    start(&format!("steps: [{{id: p, {more} parallel: {{join: {{{join}}}, branches: [{branches}]}}}}]"))
}

fn fan_out(items: &str, join: &str, worker: &str) -> Run {
    start(&format!(
        "steps: [{{id: f, fan_in: {{join: {{{join}}}, collect: all}},
           fan_out: {{items: {items}, max_workers: 2, worker: {{id: w, {worker}}}}}}}], output: '{{{{ steps.all.output }}}}'"
    ))
}

const ECHO: &str = "do: work, default_input: '{{ [iteration, item] }}'";

fn outcomes(run: &Run) -> Vec<String> {
    let branches = run.output_of("p");
    branches.as_array().unwrap().iter().map(|branch| branch["outcome"].as_str().unwrap().into()).collect()
}

#[test]
fn a_join_waits_for_every_branch_and_counts_the_successes() {
    for (join, status) in [
        ("mode: all", StepStatus::Failed),
        ("mode: any", StepStatus::Completed),
        ("mode: quorum, n: 2", StepStatus::Completed),
        ("mode: quorum, n: 3", StepStatus::Failed),
    ] {
        let run =
            three_branches(join, "").on("p/a", [fail()]).on("p/b", [ok().after(3)]).on("p/c", [ok().after(5)]).go();
        assert_eq!((run.result().status(), run.sim.now), (status, 5 * SECOND), "{join}");
        assert_eq!(outcomes(&run), ["failed", "success", "success"]);
    }
}

#[test]
fn cancel_rest_stops_the_others_once_the_outcome_is_certain() {
    let run = three_branches("mode: any, cancel_rest: true", "");
    let run = run.on("p/a", [fail()]).on("p/b", [ok().after(3)]).on("p/c", [ok().after(5)]).go();
    assert_eq!((run.result().status(), run.sim.now), (StepStatus::Completed, 3 * SECOND));
    assert_eq!(outcomes(&run), ["failed", "success", "cancelled"]);
    assert_eq!(run.step("p").tally, Some(Tally { done: 1, failed: 1, total: 3 }));

    let run =
        three_branches("mode: all, cancel_rest: true", "").on("p/a", [ok().after(5)]).on("p/b", [fail().after(1)]).go();
    assert_eq!((run.fault(), run.sim.now), (at("p/b", Code::Failed), SECOND));
    assert_eq!(run.resume().launched(), "p/a p/b p/c p/a p/b");
}

#[test]
fn a_retried_block_runs_only_what_did_not_finish() {
    let run = three_branches("mode: all", "retry: {max_attempts: 3},").on("p/b", [fail(), fail()]).go();
    assert_eq!(run.launched(), "p/a p/b p/c p/b p/b");
    assert_eq!(outcomes(&run), ["success"; 3]);
}

#[test]
fn a_tolerated_branch_is_not_run_again_with_its_block() {
    let run = start(
        "steps: [{id: p, parallel: {join: {mode: all},
         branches: [{id: a, do: work, continue_on_error: true}, {id: b, do: work}]}}]",
    );
    let run = run.on("p/a", [fail()]).on("p/b", [fail()]).go().resume();
    assert_eq!((run.launched().as_str(), run.result().status()), ("p/a p/b p/b", StepStatus::Completed));
}

#[test]
fn empty_blocks_succeed_under_any_join() {
    assert_eq!(start("steps: [{id: p, parallel: {join: {mode: any}, branches: []}}]").go().output(), json!([]));
    assert_eq!(fan_out("[]", "mode: quorum, n: 2", ECHO).go().output(), json!([]));
}

#[test]
fn a_fan_out_keeps_to_max_workers_and_collects_in_item_order() {
    let run = fan_out("[x, y, z]", "mode: all", ECHO);
    let run = run.on("f[0]/w", [done(json!("slow")).after(9)]).on("f[1]/w", [done(json!("quick")).after(2)]).go();
    assert_eq!(run.starts("f[2]/w"), [2 * SECOND]);
    assert_eq!(run.output(), json!(["slow", "quick", [2, "z"]]));
    assert_eq!(run.step("f").tally, Some(Tally { done: 3, failed: 0, total: 3 }));
}

#[test]
fn a_failed_or_skipped_item_is_collected_as_null() {
    let run = fan_out("[x, y, z]", "mode: any", &format!("when: '{{{{ item }}}} != y', {ECHO}"));
    assert_eq!(run.on("f[0]/w", [fail()]).go().output(), json!([null, null, [2, "z"]]));
}

#[test]
fn resume_skips_finished_fan_out_items() {
    let run = fan_out("[x, y, z]", "mode: all", ECHO).on("f[1]/w", [fail()]).go();
    assert_eq!(run.fault(), at("f[1]/w", Code::Failed));
    let run = run.resume();
    assert_eq!(run.launched(), "f[0]/w f[1]/w f[2]/w f[1]/w");
    assert_eq!(run.output(), json!([[0, "x"], [1, "y"], [2, "z"]]));
}

#[test]
fn cancel_rest_starts_no_further_items() {
    let run = fan_out("[a, b, c, d]", "mode: any, cancel_rest: true", ECHO).on("f[0]/w", [ok().after(9)]).go();
    assert_eq!((run.launched().as_str(), run.output()), ("f[0]/w f[1]/w", json!([null, [1, "b"], null, null])));
}

#[test]
fn a_quorum_above_the_number_of_items_fails_before_any_runs() {
    let run = fan_out("'{{ [1] }}'", "mode: quorum, n: 2", ECHO).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("", at("f", Code::InvalidInput)));
}

#[test]
fn each_worker_reads_its_own_steps_and_keeps_its_item_inside_a_loop() {
    let worker = "loop: {max_iterations: 2, steps: [{id: a, do: work, default_input: {v: '{{ item }}{{ iteration }}'}},
                  {id: b, do: work, default_input: {v: '{{ steps.a.output.v }}'}}]}";
    let run = fan_out("[x, y]", "mode: all", worker).go();
    for (path, value) in [("f[0]/w[0]/b", "x0"), ("f[1]/w[0]/b", "y0"), ("f[0]/w[1]/b", "x1"), ("f[1]/w[1]/b", "y1")] {
        assert_eq!(run.input_of(path)["v"], value);
    }
}

#[test]
fn a_loop_ends_when_break_when_holds_and_its_last_pass_stays_readable() {
    let run = start(
        "output: ['{{ steps.l.output }}', '{{ steps.a.output.i }}'], steps: [{id: l, loop: {max_iterations: 5,
         on_exhausted: fail, break_when: '{{ steps.a.output.i == 2 and iteration == 2 }}',
         steps: [{id: a, do: work, default_input: {i: '{{ iteration }}'}}]}}]",
    );
    assert_eq!(run.go().output(), json!([{"iterations": 3, "broke": true}, 2]));
}

#[test]
fn a_step_skipped_in_this_pass_does_not_show_the_last_one() {
    let run = start(
        "output: '{{ steps.a.output | default(0) }}',
         steps: [{id: l, loop: {max_iterations: 2, steps: [{id: a, do: work, when: '{{ iteration }} == 0'}]}}]",
    );
    assert_eq!(run.go().output(), 0);
}

#[test]
fn an_exhausted_loop_fails_if_told_to_and_then_gets_more_passes() {
    let spec = |more: &str, policy: &str| {
        format!(
            "steps: [{{id: l, {more} loop: {{max_iterations: 2, on_exhausted: {policy},
             break_when: '{{{{ iteration }}}} == 2', steps: [{{id: a, do: work}}]}}}}]"
        )
    };
    assert_eq!(start(&spec("", "continue")).go().output(), json!({"iterations": 2, "broke": false}));
    let run = start(&spec("", "fail")).go();
    assert_eq!(run.fault(), at("l", Code::Exhausted));
    for run in [run.resume(), start(&spec("retry: {max_attempts: 2},", "fail")).go()] {
        assert_eq!(run.launched(), "l[0]/a l[1]/a l[2]/a");
        assert_eq!(run.output(), json!({"iterations": 3, "broke": true}));
    }
}

#[test]
fn a_loop_goes_through_its_items_and_resumes_inside_a_pass() {
    let spec = |max: u32| {
        format!(
            "steps: [{{id: l, loop: {{max_iterations: {max}, on_exhausted: fail, items: '{{{{ [7, 8] }}}}',
             steps: [{{id: a, do: work}}, {{id: b, do: work, default_input: {{v: '{{{{ item }}}}'}}}}]}}}}]"
        )
    };
    let run = start(&spec(2)).on("l[1]/b", [fail()]).go().resume();
    assert_eq!(run.launched(), "l[0]/a l[0]/b l[1]/a l[1]/b l[1]/b");
    assert_eq!((run.input_of("l[1]/b"), run.output()), (json!({"v": 8}), json!({"iterations": 2, "broke": false})));
    let run = start(&spec(1)).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("", at("l", Code::InvalidInput)));
}

#[test]
fn finished_items_and_passes_leave_no_state_behind() {
    let worker = "loop: {max_iterations: 3, steps: [{id: a, do: work}]}";
    let mut run = fan_out("'{{ range(300) | list }}'", "mode: all", worker);
    let mut most = 0;
    while run.sim.advance(&mut run.world) {
        most = most.max(run.sim.machine.state.nodes.iter().count());
    }
    assert_eq!((run.world.launches.len(), most), (900, 6));
}

#[test]
fn a_job_nested_to_the_limit_survives_storage_and_a_reload() {
    let nested = |note: &str| {
        let mut step = format!("{{id: a, do: work, default_input: {{note: {note}}}}}");
        for level in 0..rondo_spec::limits::MAX_NESTING {
            step = format!("{{id: p{level}, parallel: {{join: {{mode: all}}, branches: [{step}]}}}}");
        }
        job(&format!("steps: [{step}]"))
    };
    let path = String::from_iter((0..32).rev().map(|level| format!("p{level}/"))) + "a";
    let run = Run::new(nested("old"), &json!({}), Script::default()).on(&path, [fail()]).go();
    let mut run = run.then(Event::Reloaded { job: nested("new") });
    run.sim.restart(0).unwrap();
    assert_eq!(run.sim.machine.job(), &nested("new"));
    assert_eq!(run.resume().output_of(&path), json!({"note": "new"}));
}
