//! Steps with `isolation: worktree`.

use super::*;

/// A fan-out over `count` items, whose worker `w` has these fields.
fn each(count: u32, workers: u32, join: &str, worker: &str) -> String {
    format!(
        "{{id: each, fan_in: {{join: {{{join}}}}}, fan_out: {{items: '{{{{ range({count}) | list }}}}',
           max_workers: {workers}, worker: {{id: w, isolation: worktree, {worker}}}}}}}"
    )
}

impl Run {
    /// Has each item's change be its number.
    fn numbering(self, count: u32) -> Self {
        (0..count).fold(self, |run, at| run.on(&format!("each[{at}]/w/@change"), [done(json!(at)), done(json!(at))]))
    }

    fn chores(&self) -> impl Iterator<Item = (&str, &Chore)> {
        self.world.launches.iter().filter_map(|launch| match &launch.work {
            Work::Chore(chore) => Some((launch.path.as_str(), &**chore)),
            _ => None,
        })
    }

    /// The changes of each merge that was launched.
    fn merges(&self) -> Value {
        let of = |changes: &[Payload]| Value::from_iter(changes.iter().map(|change| self.load(Some(change))));
        let merges = self.chores().filter_map(|(_, chore)| match chore {
            Chore::Merge { changes, .. } => Some(of(changes)),
            _ => None,
        });
        merges.collect()
    }

    /// The lanes that `path` entered, or that all steps did.
    fn lanes(&self, path: &str) -> Vec<u32> {
        let entered = self.chores().filter(|(at, _)| at.starts_with(path) && at.ends_with("@worktree"));
        entered.map(|(_, chore)| chore.lane().unwrap().number).collect()
    }

    fn count(&self, name: &str) -> usize {
        self.world.launches.iter().filter(|launch| launch.path.name() == name).count()
    }
}

#[test]
fn a_step_is_entered_once_for_all_its_attempts_and_then_merged() {
    let run = start(
        "output: '{{ steps.a.change }}', steps: [{id: a, isolation: worktree, retry: {max_attempts: 2}, do: work}]",
    );
    let run = run.on("a", [fail()]).on("a/@change", [done(json!("mine"))]).go();
    assert_eq!(run.launched(), "a/@start a/@worktree a a a/@change a/@merge a/@remove");
    assert_eq!((run.output(), run.merges()), (json!("mine"), json!([["mine"]])));
}

#[test]
fn branches_are_merged_in_declared_order_whichever_ends_first() {
    let branch = |id: &str, more: &str| format!("{{id: {id}, isolation: worktree, {more} do: work}}");
    let branches = [branch("z", ""), branch("apart", "merge: false,"), branch("bad", ""), branch("a", "")].join(",");
    let mut run = start(&format!(
        "output: '{{{{ steps.p.changes }}}}', steps: [{{id: p, parallel: {{join: {{mode: any}}, branches: [{branches}]}}}}]"
    ));
    for id in ["z", "apart", "bad", "a"] {
        run = run.on(&format!("p/{id}/@change"), [done(json!(id))]);
    }
    let run = run.on("p/z", [ok().after(5)]).on("p/bad", [fail()]).go();
    assert_eq!((run.merges(), run.output()), (json!([["z", "a"]]), json!(["z", "apart", null, "a"])));
    assert_eq!((run.count("@start"), run.count("@change"), run.count("@remove")), (1, 4, 4));
}

#[test]
fn of_200_items_in_four_lanes_a_resume_runs_only_the_one_that_failed() {
    let run = start(&format!("steps: [{}]", each(200, 4, "mode: all", "do: work"))).numbering(200);
    let run = run.on("each[77]/w", [fail()]).go();
    assert_eq!((run.fault(), run.merges()), (at("each[77]/w", Code::Failed), json!([])));
    assert_eq!((run.lanes("").into_iter().max(), run.count("@remove")), (Some(3), 4));

    let run = run.resume();
    assert_eq!((run.count("w"), run.count("@start"), run.merges()), (201, 1, json!([Vec::from_iter(0..200)])));
    let Some((_, Chore::Enter { kept, .. })) = run.chores().filter(|(path, _)| path.ends_with("@worktree")).last()
    else {
        panic!("it enters no lane");
    };
    assert_eq!(run.load(kept.as_ref()), 77, "it goes on from the files that it left");
}

#[test]
fn items_that_failed_in_one_lane_take_turns_in_it_on_a_resume() {
    let run = start(&format!("steps: [{}]", each(3, 2, "mode: all", "do: work"))).on("each[0]/w", [ok().after(9)]);
    let run = run.on("each[1]/w", [fail(), ok().after(1)]).on("each[2]/w", [fail()]).go().resume();
    assert_eq!((run.lanes("each[1]"), run.lanes("each[2]")), (vec![1, 1], vec![1, 1]));
    assert!(run.starts("each[2]/w")[1] > run.starts("each[1]/w")[1]);
}

#[test]
fn a_resume_after_a_conflict_repeats_only_the_merge() {
    let run = start("steps: [{id: a, isolation: worktree, do: work}]");
    let run = run.on("a", [done(json!("paid for"))]).on("a/@merge", [fail_as(Code::Conflict)]).go();
    assert_eq!(run.fault(), at("a/@merge", Code::Conflict));
    let other_work = job("steps: [{id: a, isolation: worktree, do: mend}]");
    assert_eq!(run.sim.machine.plan_reload(&other_work), Err(vec![ReloadConflict::Changed("a".into())]));

    let repairing = job("steps: [{id: a, isolation: worktree, merge: repair, do: work}]");
    let run = run.on("a/@merge", [fail_as(Code::SentBack)]).then(Event::Reloaded { job: repairing }).resume();
    assert!(run.launched().ends_with("a/@remove a/@merge a/@merge/@recovery a/@merge"), "{}", run.launched());
    assert_eq!((run.count("a"), run.output()), (1, json!("paid for")));
}

#[test]
fn each_conflict_gets_four_repairs() {
    let run = start(&format!("steps: [{}]", each(2, 2, "mode: all", "merge: repair, do: work")));
    let codes = [Code::SentBack, Code::SentBack, Code::Overtaken].into_iter().chain([Code::SentBack; 4]);
    let run = run.on("each/@merge", codes.map(fail_as)).go();
    assert_eq!((run.fault(), run.count("@recovery")), (at("each/@merge", Code::SentBack), 2 + 4));
}

#[test]
fn a_block_whose_failure_is_excused_merges_the_items_that_succeeded() {
    let block = each(3, 2, "mode: all", "do: work").replacen('{', "{continue_on_error: true, ", 1);
    let run = start(&format!("steps: [{block}]")).numbering(3).on("each[1]/w", [fail()]).go();
    assert_eq!(run.merges(), json!([[0, 2]]));
}

#[test]
fn a_step_that_times_out_or_loses_a_race_keeps_its_change_and_is_not_merged() {
    for (join, worker) in [("mode: any, cancel_rest: true", "do: work"), ("mode: any", "timeout_seconds: 3, do: work")]
    {
        let run = start(&format!("steps: [{}]", each(2, 2, join, worker))).numbering(2);
        let run = run.on("each[0]/w", [ok().after(9)]).on("each[1]/w", [ok().after(1)]).go();
        assert_eq!((run.output_of("each[0]/w/@change"), run.merges()), (json!(0), json!([[1]])));
    }
}

#[test]
fn a_cancelled_step_keeps_its_lane_for_the_resume() {
    let run = start("steps: [{id: a, isolation: worktree, do: work}]").on("a/@worktree", [ok()]);
    let mut run = run.on("a", [ok().after(9)]).past("a/@worktree");
    run.sim.apply(Event::CancelRequested).unwrap();
    assert_eq!(run.go().resume().launched(), "a/@start a/@worktree a a/@change a/@merge a/@remove");
}

#[test]
fn a_lane_with_files_that_no_branch_holds_is_neither_used_again_nor_removed() {
    let mut kept = ok();
    kept.outcome.folder = Some(Box::new(FolderChange::Occupied));
    let run = start(&format!("steps: [{}]", each(3, 1, "mode: all", "do: work"))).on("each[0]/w/@change", [kept]).go();
    assert_eq!((run.lanes(""), run.count("@remove")), (vec![0, 1, 1], 1));
}
