//! Replay takes the journal's word, also where today's rules would have decided otherwise.

use super::*;

/// A machine that has replayed `journal` for the job `spec`.
#[track_caller]
fn replayed(spec: &str, journal: &[Entry]) -> Machine {
    let mut machine = Machine::new(job(spec)).unwrap();
    for entry in journal {
        machine.replay(entry).unwrap();
    }
    machine
}

fn stored(run: &Run) -> Vec<StepRecord> {
    run.sim.records().into_iter().cloned().collect()
}

/// The run as a release would have stored it that numbers launches, questions and steps in hundreds.
fn in_hundreds(run: &Run) -> (Vec<Entry>, Vec<StepRecord>) {
    let mut journal = run.sim.journal.clone();
    for entry in &mut journal {
        if let Event::Finished { launch: number, .. }
        | Event::Decided { question: number, .. }
        | Event::Outdated { question: number, .. } = &mut entry.event
        {
            *number *= 100;
        }
    }
    let mut records = stored(run);
    for record in &mut records {
        record.serial *= 100;
        for launch in &mut record.launches {
            launch.id *= 100;
        }
        if let Some(Wait::Person { question, .. }) = &mut record.wait {
            *question *= 100;
        }
    }
    (journal, records)
}

fn open_launches(machine: &Machine) -> Vec<(String, u64)> {
    let mut launches = Vec::new();
    for command in machine.outstanding() {
        if let Command::Launch(launch) = command {
            launches.push((launch.path.to_string(), launch.id));
        }
    }
    launches
}

fn finished(path: &str, launch: u64) -> Entry {
    Entry { at: 0, event: Event::Finished { path: path.into(), launch, outcome: ok().outcome } }
}

#[test]
fn a_recorded_reload_stands_although_it_would_be_refused_today() {
    let spec = "steps: [{id: a, do: work}, {id: b, do: work}, {id: c, do: work}]";
    let changed = spec.replace("a, do: work", "a, do: mend");
    let removed = spec.replace("{id: a, do: work}, ", "");
    let preceded = spec.replace("[", "[{id: y, do: work}, {id: z, do: work}, ");
    for new in [changed, removed, preceded] {
        let mut run = start(spec).on("b", [fail()]).go();
        assert!(run.sim.machine.plan_reload(&job(&new)).is_err());
        run.sim.take_as_recorded(Event::Reloaded { job: job(&new) }).unwrap();
        run.sim.restart(0).unwrap();
        assert_eq!(run.sim.machine.job(), &job(&new));
        assert_eq!(run.resume().launched(), "a b b c");
    }
}

#[test]
fn a_recorded_reload_that_has_no_place_for_work_under_way_is_a_mismatch() {
    let spec = "steps: [{id: q, do: quiz}]";
    let mut machine = replayed(spec, &start(spec).go().sim.journal);
    let reload = Entry { at: 0, event: Event::Reloaded { job: job("steps: [{id: z, do: work}]") } };
    assert_eq!(machine.replay(&reload), Err(Mismatch::Event { kind: "reloaded", step: "q".into() }));
    assert_eq!(machine.job(), &job(spec));
}

#[test]
fn a_recorded_timer_stands_although_it_is_not_due_today() {
    let spec = "steps: [{id: a, do: work, retry: {max_attempts: 2}}]";
    let mut journal = start(spec).on("a", [fail()]).go().sim.journal;
    assert!(journal.iter().any(|entry| matches!(entry.event, Event::Woke { .. }) && entry.at > 0));
    for entry in &mut journal {
        entry.at = 0;
    }
    assert!(matches!(replayed(spec, &journal).standing(), Standing::Ended(StepResult::Completed(_))));
}

#[test]
fn a_recorded_share_stands_although_it_tells_nothing_new() {
    let spec = "steps: [{id: q, do: quiz}]";
    let mut machine = replayed(spec, &start(spec).go().sim.journal);
    let shared = Entry { at: 0, event: Event::Shared(SharedBudget::default()) };
    assert!(machine.apply(&shared).is_err());
    assert_eq!(machine.replay(&shared), Ok(()));
}

#[test]
fn numbers_come_from_the_events_and_new_ones_lie_above_them() {
    let spec = "steps: [{id: a, do: work}, {id: q, do: quiz}, {id: b, do: work}]";
    let (journal, _) = in_hundreds(&start(spec).on("q", [ok()]).on("b", [fail()]).go());
    let mut machine = replayed(spec, &journal);
    machine.apply(&Entry { at: 0, event: Event::Resumed }).unwrap();
    let launches = machine.take_records().remove(0).launches;
    assert_eq!(Vec::from_iter(launches.iter().map(|launch| launch.id)), [300, 301]);
}

#[test]
fn open_launches_questions_and_steps_take_their_recorded_numbers() {
    let spec = "steps: [{id: p, parallel: {join: {mode: all}, branches: [{id: a, do: work}, {id: q, do: quiz}]}},
                {id: b, do: work}]";
    let (journal, records) = in_hundreds(&start(spec));
    let mut machine = replayed(spec, &journal);
    machine.reconcile(&records).unwrap();
    assert_eq!(open_launches(&machine), [("p/a".into(), 100)]);

    let decided = Event::Decided { path: "p/q".into(), question: 200, ending: ok().outcome.ending };
    machine.apply(&Entry { at: 0, event: decided }).unwrap();
    machine.apply(&finished("p/a", 100)).unwrap();
    assert_eq!(open_launches(&machine), [("b".into(), 201)]);
    let records = machine.take_records();
    assert_eq!(Vec::from_iter(records.iter().map(|record| record.serial)), [100, 200, 300, 301]);
    assert_eq!(records[1].launches[0].id, 100);
}

#[test]
fn an_event_that_does_not_fit_is_named_and_changes_nothing() {
    let spec = "steps: [{id: a, do: work}, {id: b, do: work}]";
    let mut machine = replayed(spec, &start(spec).sim.journal);
    let before = format!("{machine:?}");
    let mismatch = machine.replay(&Entry { at: HOUR, ..finished("b", 7) }).unwrap_err();
    assert_eq!(
        mismatch.to_string(),
        "the journal has the event `finished` for step `b`, which this release of Rondo does not expect there"
    );
    assert_eq!(format!("{machine:?}"), before);
}

#[test]
fn a_step_that_is_recorded_as_finished_is_not_launched_again() {
    let spec = "steps: [{id: a, do: work}]";
    let mut machine = replayed(spec, &start(spec).sim.journal);
    let before = format!("{machine:?}");
    let (_, records) = in_hundreds(&start(spec).go());
    assert_eq!(
        machine.reconcile(&records).unwrap_err().to_string(),
        "step `a` is recorded as completed, but this release of Rondo finds it launched after reading the journal"
    );
    assert_eq!(format!("{machine:?}"), before);
}

#[test]
fn a_step_that_is_recorded_as_under_way_must_be_under_way() {
    let spec = "steps: [{id: a, do: work}, {id: q, do: quiz}]";
    let (launched, asking) = (start(spec), start(spec).go());
    let mismatch = |journal: &[Entry], records: &[StepRecord]| match replayed(spec, journal).reconcile(records) {
        Err(Mismatch::Record { step, recorded, replayed }) => (step.to_string(), recorded, replayed),
        other => panic!("{other:?}"),
    };
    assert_eq!(mismatch(&[], &stored(&launched)), ("a".into(), StepState::Launched, StepState::NotStarted));
    assert_eq!(
        mismatch(&asking.sim.journal, &stored(&launched)),
        ("a".into(), StepState::Launched, StepState::Ended(StepStatus::Completed))
    );
    assert_eq!(
        mismatch(&asking.sim.journal, &stored(&asking)[..1]),
        ("q".into(), StepState::NotStarted, StepState::Asking)
    );
}

#[test]
fn a_hook_that_ends_just_before_a_reload_removes_its_activity_is_no_mismatch() {
    let spec = "failure_activity: alarm, steps: [{id: a, do: work}]";
    let run = start(spec).on("a", [fail()]).go();
    let mut journal = run.sim.journal.clone();
    let hook_ends = journal.pop().unwrap();
    let reload = Entry { at: 0, event: Event::Reloaded { job: job("steps: [{id: a, do: work}]") } };

    let mut machine = Machine::new(job(spec)).unwrap();
    for entry in &journal {
        machine.apply(entry).unwrap();
    }
    let before_the_end = machine.take_records();
    machine.apply(&hook_ends).unwrap();
    machine.apply(&reload).unwrap();
    let hook = machine.take_records().pop().unwrap();
    assert_eq!((hook.path.as_str(), hook.status), (StepPath::FAILURE, StepStatus::Completed));

    // Stores of format 1 may lack that last record.
    journal.extend([hook_ends, reload]);
    assert_eq!(replayed(spec, &journal).reconcile(&before_the_end), Ok(()));
}

#[test]
fn a_reader_gets_the_records_that_each_replayed_event_changed() {
    let spec = "steps: [{id: a, do: work}, {id: b, do: work}]";
    let mut machine = Machine::new(job(spec)).unwrap();
    let mut told = Vec::new();
    for entry in in_hundreds(&start(spec).go()).0 {
        let records = machine.replay_with_records(&entry).unwrap();
        told.push(Vec::from_iter(records.iter().map(|it| format!("{} {}", it.path, it.status.name()))).join(", "));
    }
    assert_eq!(told, ["a in_progress", "a completed, b in_progress", "b completed"]);
}
