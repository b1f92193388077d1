//! Forks of random runs, from every step.

use super::*;

/// Takes a fork to its end through restarts, and checks that it has spent only on its own launches.
fn finish_fork(run: &Run<Dice>, past: &Past, cut: &Cut, seed: u64) -> Run<Dice> {
    let is_kept = |ended: Option<usize>| ended.is_some_and(|position| cut.keeps(position));
    // A later item that is kept whole may have had the lane of one that runs again.
    let is_whole = |it: &crate::PastLaunch| {
        let step = it.launch.path.parent().and_then(|step| past.find(step.as_str()));
        step.is_some_and(|step| step.has_completed && is_kept(step.ended))
    };
    let kept = past.launches.iter().filter(|it| is_kept(it.ended) && !is_whole(it));
    let lanes = kept.filter_map(|crate::PastLaunch { launch, .. }| match &launch.work {
        Work::Chore(chore) if let Chore::Enter { lane, .. } = &**chore => Some((lane.clone(), launch.path.parent()?)),
        _ => None,
    });
    let dice = Dice::new(seed, lanes.collect());
    let mut fork = run.forked(past, cut, dice);
    while fork.cycle() {
        if fork.sim.journal.len().is_multiple_of(7) {
            fork.sim.restart(0).unwrap();
        }
    }
    let mut spent = Usage::default();
    for (position, entry) in fork.sim.journal.iter().enumerate() {
        if let Event::Finished { launch, outcome, .. } = &entry.event {
            if position > cut.entries.len() {
                spent += outcome.usage;
            } else {
                assert!(!fork.world.launches.contains(launch), "launch {launch} was numbered again");
            }
        }
    }
    assert_eq!(fork.sim.machine.usage(), spent);
    fork.result();
    fork
}

#[test]
fn a_fork_from_any_step_runs_that_step_and_repeats_none_that_it_keeps() {
    let (mut forks, mut with_branches, mut with_later) = (0, 0, 0);
    for_each_job(|job, seed| {
        let run = Run::seeded(job, seed).finish();
        let past = run.past_of(job);
        for step in &past.steps {
            let later = past.later_siblings(&step.point());
            let cut = match past.cut_keeping(&step.point(), job, &later) {
                Ok(cut) => cut,
                Err(conflicts) => {
                    assert_eq!(conflicts, [ReloadConflict::NothingLeft]);
                    let was_resumed = past.journal[step.began..].iter().any(|entry| entry.event == Event::Resumed);
                    assert!(step.ended == Some(step.began) || was_resumed, "`{}` did not end the run", step.path);
                    continue;
                }
            };
            let is_of_step = |entry: &Entry| entry.event.path().is_some_and(|path| path.is_within(&step.path));
            assert!(!cut.entries.iter().any(is_of_step), "`{}` was kept", step.path);
            assert_eq!(cut.entries[..=step.began], run.sim.journal[..=step.began]);
            let fork = finish_fork(&run, &past, &cut, seed + 1).finish();
            forks += 1;
            with_later += u32::from(later.iter().any(|it| it.ended.is_some_and(|position| cut.keeps(position))));
            with_branches += u32::from(cut.entries.len() > step.began + 1);

            let past = fork.past_of(job);
            if let Some(Ok(cut)) = past.steps.last().map(|last| past.cut(&last.point(), job)) {
                finish_fork(&fork, &past, &cut, seed + 2).finish();
            }
        }
    });
    assert!(forks > 100 && with_branches > 5, "only {forks} forks were made, {with_branches} with kept branches");
    assert!(with_later > 5, "only {with_later} forks kept a later branch or item");
}

#[test]
fn a_fork_of_a_reloaded_run_takes_changed_definitions_from_where_they_first_differ() {
    let (mut forks, mut refused) = (0, 0);
    for_each_job(|job, seed| {
        let (edits, mut rng) = (edits_of(seed), Rng::with_seed(seed));
        for is_reloaded in [false, true] {
            let mut run = Run::seeded(job, seed);
            while run.cycle() {
                if is_reloaded && rng.u32(..8) == 0 {
                    let _ = run.sim.apply(Event::Reloaded { job: edits[rng.usize(..edits.len())].clone() });
                }
            }
            let past = run.past_of(job);
            for edit in edits.iter().filter(|edit| !past.differs_throughout(edit)) {
                let Some(point) = past.first_change(edit) else { continue };
                match past.cut(&point, edit) {
                    Ok(cut) => {
                        assert_eq!(finish_fork(&run, &past, &cut, seed + 1).sim.machine.job(), edit);
                        forks += 1;
                    }
                    Err(_) => refused += 1,
                }
            }
        }
    });
    assert!(forks > 100 && refused * 10 < forks, "{forks} forks were made, and {refused} refused");
}
