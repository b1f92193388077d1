//! A journal that does not fit this release's machine.

use rondo_machine::{Entry, Event};
use rondo_store::Batch;

use super::{ASKS, HOUR, World, approve};
use crate::runs::{self, Resume};
use crate::schedule::{TickAction, tick};
use crate::{ErrorKind, Run, RunStatus};

/// Appends an event that only another release's machine could have taken, and gives its number.
fn append_foreign_event(world: &World, run: &Run) -> u64 {
    let store = &world.runtime().store;
    let (length, now) = (store.journal_length(run.key).unwrap(), world.runtime().now());
    let entries = &[Entry { at: now, event: Event::Woke { path: "elsewhere".into() } }];
    store.append(&Batch { run: run.key, length, entries, records: &[], taken: &[], summary: None, now }).unwrap();
    length + 1
}

#[test]
fn a_mismatch_names_its_event_and_changes_nothing() {
    let world = World::new();
    world.job("asks", ASKS);
    let run = world.run("asks");
    let number = append_foreign_event(&world, &run);

    let errors = [
        approve(&world.caller, &run).unwrap_err(),
        runs::resume(&world.caller, &run, Resume::default()).unwrap_err(),
        runs::cancel(&world.caller, &run).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind, ErrorKind::JournalMismatch);
        for part in [&format!("event {number}"), "`woke`", "`elsewhere`"] {
            assert!(error.message.contains(part), "{}", error.message);
        }
    }
    let store = &world.runtime().store;
    assert_eq!(world.status(&run), RunStatus::Waiting);
    assert_eq!(store.journal_length(run.key).unwrap(), number);
    assert!(store.signals(run.key).unwrap().is_empty());
    assert_eq!(runs::questions(&world.caller, &run).unwrap().len(), 1);
}

#[test]
fn a_tick_reports_a_mismatch_and_leaves_the_run_waiting() {
    let world = World::new();
    world.job("asks", "steps: [{id: ask, timeout_seconds: 60, spec: {type: approval}}]");
    let run = world.run("asks");
    append_foreign_event(&world, &run);
    world.clock.advance(HOUR);

    let ticked = tick(&world.caller, world.runtime().timestamp(), false).unwrap();
    assert_eq!(Vec::from_iter(ticked.iter().map(|done| done.action)), [TickAction::Problem]);
    assert_eq!(world.status(&run), RunStatus::Waiting);
}
