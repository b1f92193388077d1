//! Seeded random jobs, stopped or cancelled after every event.

mod dice;
mod forks;
mod jobs;
mod people;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::dice::Dice;
use self::jobs::{edits_of, spec_of};
use super::*;

/// `RONDO_SEEDS=2000 cargo test -p rondo-machine random` searches further.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("RONDO_SEEDS").map_or(24, |count| count.parse().unwrap())
}

/// Names the seed and its job when a check fails.
fn for_each_job(mut check: impl FnMut(&Arc<FrozenJob>, u64)) {
    for seed in seeds() {
        let spec = spec_of(seed);
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&job(&spec), seed)));
        assert!(checked.is_ok(), "seed {seed}: {spec}");
    }
}

#[test]
fn stopping_after_every_event_changes_nothing() {
    let (mut kinds, mut endings) = (BTreeSet::new(), BTreeSet::new());
    for_each_job(|job, seed| {
        let calm = Run::seeded(job, seed).finish();
        let mut run = Run::seeded(job, seed);
        while {
            run.sim.restart(0).unwrap();
            run.cycle()
        } {}
        assert_eq!(run.sim.journal, calm.sim.journal);
        assert_eq!((run.result(), run.sim.records()), (calm.result(), calm.sim.records()));
        kinds.extend(calm.sim.records().iter().map(|record| format!("{:?}", record.kind)));
        endings.insert(calm.result().status().name());
    });
    assert_eq!((kinds.len(), endings), (11, ["completed", "failed"].into()), "the jobs are varied: {kinds:?}");
}

/// All that a machine remembers but its counters, as text, since its nodes cannot be compared.
fn state_of(machine: &Machine) -> String {
    let state = &machine.state;
    let nodes = Vec::from_iter(state.nodes.iter());
    let rest = (&state.input, state.budget, state.shared, state.excused_calls, &state.clock, state.loads, &state.lanes);
    format!("{nodes:?} {rest:?} {:?}", machine.outstanding())
}

#[test]
fn replay_gives_the_live_state_of_a_release_that_numbers_alike_or_differently() {
    for_each_job(|job, seed| {
        for widest_gap in [0, 9] {
            let mut rng = Rng::with_seed(seed);
            let mut run = Run::seeded(job, seed);
            loop {
                let mut replayed = Machine::new(job.clone()).unwrap();
                for entry in &run.sim.journal {
                    replayed.replay(entry).unwrap();
                }
                replayed.reconcile(&Vec::from_iter(run.sim.records().into_iter().cloned())).unwrap();
                assert_eq!(state_of(&replayed), state_of(&run.sim.machine));
                let highest = run.world.launches.iter().max().copied().unwrap_or(0);
                assert!(replayed.state.last_number >= highest, "launch {highest} would be numbered again");

                // The live machine plays the other release, which leaves gaps between its numbers.
                run.sim.machine.state.last_number += rng.u64(..=widest_gap);
                run.sim.machine.state.next_serial += rng.u64(..=widest_gap);
                if !run.cycle() {
                    break;
                }
            }
        }
    });
}

#[test]
fn an_outage_cancellation_or_reload_after_any_event_repeats_no_finished_step() {
    for_each_job(|job, seed| {
        for events in 0..Run::seeded(job, seed).finish().sim.journal.len() {
            let mut run = Run::seeded(job, seed);
            for _ in 0..events {
                run.cycle();
            }
            if run.sim.apply(Event::CancelRequested).is_ok() && events % 2 == 0 {
                run.sim.restart(HOUR).unwrap();
            }
            let launches = run.world.launches.len();
            run = run.go();
            assert_eq!(run.world.launches.len(), launches, "a launch followed the cancellation");
            if events % 3 == 0 {
                run.sim.apply(Event::Reloaded { job: job.clone() }).unwrap();
            }
            run.finish();
        }
    });
}

#[test]
fn a_sound_run_is_no_mismatch_after_any_event() {
    let mut reloads = 0;
    for_each_job(|job, seed| {
        let edits = edits_of(seed);
        for round in 0..4 {
            let mut rng = Rng::with_seed(seed * 4 + round);
            let mut run = Run::seeded(job, seed + round);
            loop {
                match rng.u32(..24) {
                    0 => drop(run.sim.apply(Event::CancelRequested)),
                    1..8 => {
                        let job = edits[rng.usize(..edits.len())].clone();
                        reloads += u32::from(run.sim.apply(Event::Reloaded { job }).is_ok());
                    }
                    _ => {}
                }
                run.sim.restart(rng.i64(0..2) * SECOND).unwrap();
                if !run.cycle() {
                    break;
                }
            }
        }
    });
    assert!(reloads > 100, "only {reloads} reloads were accepted");
}

#[test]
fn a_run_goes_on_to_its_end_after_a_recorded_reload_that_would_be_refused_today() {
    let mut refused_today = 0;
    for_each_job(|job, seed| {
        let edits = edits_of(seed);
        for events in 0..Run::seeded(job, seed).finish().sim.journal.len() {
            let mut run = Run::seeded(job, seed);
            for _ in 0..events {
                run.cycle();
            }
            let job = edits[events % edits.len()].clone();
            let conflicts = run.sim.machine.plan_reload(&job).err().unwrap_or_default();
            // No machine can give a block other members while it waits for those that it began with.
            if conflicts.iter().any(|conflict| matches!(conflict, ReloadConflict::Regrouped(_))) {
                continue;
            }
            let is_allowed = conflicts.is_empty();
            let taken = run.sim.take_as_recorded(Event::Reloaded { job });
            assert!(taken.is_ok() || !is_allowed, "{taken:?}");
            refused_today += u32::from(taken.is_ok() && !is_allowed);
            while run.cycle() {}
            run.result();
            run.sim.restart(0).unwrap();
        }
    });
    assert!(refused_today > 50, "only {refused_today} such reloads were tried");
}
