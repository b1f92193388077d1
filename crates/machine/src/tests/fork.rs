//! Making a new run from a part of another.

use super::*;

impl<W: World> Run<W> {
    /// `first_job` is the one that the run began with.
    pub(super) fn past_of(&self, first_job: &Arc<FrozenJob>) -> Past {
        Past::read(first_job.clone(), self.sim.journal.clone()).unwrap()
    }

    /// The fork that keeps `cut`, an hour later and before its first launch.
    pub(super) fn forked<V: World>(&self, past: &Past, cut: &Cut, world: V) -> Run<V> {
        let mut journal = cut.entries.clone();
        journal.push(cut.mark("run-1", self.sim.now + HOUR));
        let records = Inheritance::of(past.first_job.clone(), &journal).unwrap().records;
        let mut sim = Simulation::new(past.first_job.clone(), "run-2", self.blobs).unwrap();
        sim.begin_with(journal, records).unwrap();
        Run { sim, blobs: self.blobs, world }
    }
}

fn fork(run: &Run, spec: &str, from: &str) -> Run {
    let past = run.past_of(&job(spec));
    run.forked(&past, &past.cut(&past.find(from).unwrap().point(), past.job()).unwrap(), Script::default())
}

/// Where a fork of a run of `old` begins under `new`, and what it launches.
fn reloaded(run: &Run, old: &str, new: &str) -> (String, String) {
    let past = run.past_of(&job(old));
    let point = past.first_change(&job(new)).unwrap();
    let fork = run.forked(&past, &past.cut(&point, &job(new)).unwrap(), Script::default()).go();
    fork.output();
    (point.step.to_string(), fork.launched())
}

#[test]
fn a_fork_reads_what_came_before_and_spends_only_on_what_follows() {
    let spec = "budget: {max_tokens: 25}, steps: [{id: a, do: work},
                {id: l, loop: {max_iterations: 2, on_exhausted: continue, steps: [{id: b, do: work}, {id: c, do: work}]}},
                {id: d, do: work, default_input: {v: '{{ steps.a.output }}'}}]";
    let run = start(spec).on("a", [done(json!("kept")).using(20, None).after(9)]).go();
    let fork = fork(&run, spec, "l[1]/c").on("l[1]/c", [ok().using(20, None).after(2)]).go();
    assert_eq!((fork.launched().as_str(), fork.output()), ("l[1]/c d", json!({"v": "kept"})));
    let machine = &fork.sim.machine;
    assert_eq!((machine.usage().tokens(), machine.worked_ms(), machine.idle_ms()), (20, 2000, 0));
}

#[test]
fn branches_that_began_before_the_step_are_kept_and_leave_it_its_time() {
    let spec = "steps: [{id: p, timeout_seconds: 10,
                parallel: {join: {mode: all}, branches: [{id: a, do: work}, {id: b, do: work}, {id: c, do: work}]}}]";
    let run = start(spec).on("p/a", [ok().after(8)]).go();
    let fork = fork(&run, spec, "b").on("p/b", [ok().after(8)]).go();
    assert_eq!((fork.launched().as_str(), fork.result().status()), ("p/b p/c", StepStatus::Completed));
}

#[test]
fn later_items_that_completed_are_kept_and_those_that_failed_run_again_in_turn() {
    for workers in [1, 2] {
        let spec = format!(
            "steps: [{{id: f, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [a, b, c, d, e], max_workers: {workers},
             worker: {{id: w, do: work, default_input: {{v: '{{{{ item }}}}'}}}}}}}}]"
        );
        let run = start(&spec).on("f[3]/w", [fail()]).go();
        let past = run.past_of(&job(&spec));
        let point = past.find("f[1]/w").unwrap().point();
        let cut = past.cut_keeping(&point, past.job(), &past.later_siblings(&point)).unwrap();

        let fork = run.forked(&past, &cut, Script::default()).on("f[1]/w", [done(json!({"v": "new"})).after(1)]).go();

        assert_eq!(fork.launched(), "f[1]/w f[3]/w");
        assert_eq!(fork.output(), Value::from_iter(["a", "new", "c", "d", "e"].map(|v| json!({ "v": v }))));
        assert_eq!(fork.starts("f[3]/w")[0] - fork.starts("f[1]/w")[0], if workers == 1 { SECOND } else { 0 });
    }
}

#[test]
fn a_cut_tells_whether_a_kept_conversation_is_still_to_be_continued() {
    let spec = "steps: [{id: a, do: work}, {id: b, do: work, continue: a}, {id: c, do: work}]";
    let mut talk = ok();
    talk.outcome.conversation = Some(Payload::inline(&json!("so far")));
    let past = start(spec).on("a", [talk.clone()]).on("b", [talk]).go().past_of(&job(spec));
    let continues = |id| past.cut(&past.find(id).unwrap().point(), past.job()).unwrap().continues_conversation;
    assert_eq!(["a", "b", "c"].map(continues), [false, true, false]);
}

#[test]
fn a_branch_that_would_stop_the_step_runs_again_beside_it() {
    let spec = "steps: [{id: p, parallel: {join: {mode: any, cancel_rest: true},
                branches: [{id: a, do: work}, {id: b, do: work}]}}]";
    let run = start(spec).on("p/a", [ok().after(1)]).on("p/b", [ok().after(5)]).go();
    assert_eq!(fork(&run, spec, "b").go().launched(), "p/a p/b");
}

#[test]
fn a_turn_of_a_loop_activity_is_a_place_to_fork() {
    let spec = "steps: [{id: r, do: refine}]";
    assert_eq!(fork(&start(spec).go(), spec, "r[0]/review-y").go().launched(), "r[0]/review-y r[0]/commit");
}

#[test]
fn new_definitions_start_a_fork_where_they_first_differ() {
    let old = "steps: [{id: a, do: work}, {id: s, steps: [{id: b, do: work}, {id: c, do: work}]}, {id: d, do: work}]";
    let run = start(old).go();
    for (from, to, step, launched) in [
        ("c, do: work", "c, do: mend", "s/c", "s/c d"),
        ("{id: c", "{id: new, do: work}, {id: c", "s/new", "s/new s/c d"),
        ("work}]}", "work}, {id: new, do: work}]}", "s/new", "s/new d"),
        ("d, do: work}", "d, do: work}, {id: new, do: work}", "new", "new"),
        (", {id: c, do: work}", "", "s/c", "d"),
        ("id: s,", "id: s, timeout_seconds: 5,", "s", "s/b s/c d"),
        ("steps: [{id: a", "output: other, steps: [{id: a", "", ""),
    ] {
        assert_eq!(reloaded(&run, old, &old.replace(from, to)), (step.into(), launched.into()), "{to}");
    }
    assert_eq!(run.past_of(&job(old)).first_change(&job(old)), None);

    let failed = start(old).on("s/b", [fail()]).go();
    assert_eq!(reloaded(&failed, old, &old.replace("d, do: work", "d, do: mend")), ("s/b".into(), "s/b s/c d".into()));
}

#[test]
fn a_fork_keeps_no_step_that_its_definitions_change() {
    let old = "steps: [{id: a, do: work}, {id: b, do: work}, {id: c, do: work}]";
    let past = start(old).go().past_of(&job(old));
    for id in ["a", "b"] {
        let new = job(&old.replace(&format!("{id}, do: work"), &format!("{id}, do: mend")));
        let conflicts = past.cut(&past.find("c").unwrap().point(), &new).unwrap_err();
        assert_eq!(conflicts, [ReloadConflict::Changed(id.into())]);
    }
}
