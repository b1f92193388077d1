//! The store's own promises: formats, admission and signals.

use std::path::Path;

use rondo_machine::{Blobs, Event};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Isolation, Job};

use super::*;

fn run(store: &Store, id: &str, once: Option<&str>) -> Option<Run> {
    let workspace = store.register_workspace(Path::new("/project"), 0).unwrap().id;
    let job = Job { name: "job".into(), ..Job::default() };
    let job = FrozenJob {
        format: 1,
        job,
        isolation: Isolation::None,
        activities: [].into(),
        casts: [].into(),
        repair: None,
        must_pass: [].into(),
        binding_reviews: [].into(),
        calls_before_release: Default::default(),
        leaves_work_behind: false,
    };
    let (setup, status) = (&RunSetup::default(), RunStatus::Queued);
    store
        .create_run(&NewRun {
            id,
            workspace: &workspace,
            parent: None,
            drain: None,
            once,
            job: &job,
            setup,
            status,
            now: 0,
        })
        .unwrap()
}

fn scratch() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    (dir, store)
}

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let (dir, store) = scratch();
    store.read().pragma_update(None, "user_version", 99).unwrap();
    drop(store);
    let before = std::fs::read(dir.path().join("rondo.db")).unwrap();
    assert!(matches!(Store::open(dir.path()), Err(Error::TooNew { found: 99, .. })));
    assert_eq!(std::fs::read(dir.path().join("rondo.db")).unwrap(), before);
}

#[test]
fn runs_are_admitted_in_order_and_dead_ones_hold_no_slot() {
    let (_dir, store) = scratch();
    let [a, b, c] = ["a", "b", "c"].map(|id| run(&store, id, None).unwrap());
    assert!(!store.admit(&b, 1, |_| true).unwrap(), "a is ahead");
    assert!(store.admit(&a, 1, |_| true).unwrap());
    assert!(!store.admit(&c, 2, |_| true).unwrap(), "a runs and b is ahead");
    assert!(store.admit(&b, 1, |id| id != "a").unwrap());
}

#[test]
fn a_run_with_the_same_once_is_not_created_again() {
    let (_dir, store) = scratch();
    assert!(run(&store, "a", Some("slot")).is_some());
    assert!(run(&store, "b", Some("slot")).is_none());
    assert_eq!(store.run_created_once("slot").unwrap().unwrap().id, "a");
}

#[test]
fn a_question_takes_one_answer() {
    let (_dir, store) = scratch();
    let key = run(&store, "a", None).unwrap().key;
    let answer = [Event::Outdated { path: "gate".into(), question: 7, edit: None }];
    assert!(store.post(key, &answer, false, 0).unwrap());
    assert!(!store.post(key, &answer, false, 0).unwrap());
    assert_eq!(store.signals(key).unwrap().len(), 1);
}

#[test]
fn a_run_that_would_rest_with_a_signal_waiting_stays_queued() {
    let (_dir, store) = scratch();
    let key = run(&store, "a", None).unwrap().key;
    store.post(key, &[Event::CancelRequested], true, 0).unwrap();
    let summary = Summary::of(RunStatus::Waiting);
    let batch = Batch { run: key, length: 0, entries: &[], records: &[], taken: &[], summary: Some(&summary), now: 1 };
    assert!(store.append(&batch).unwrap());
    assert_eq!(store.run("a").unwrap().unwrap().status, RunStatus::Queued);
}

#[test]
fn a_damaged_run_reads_as_failed_and_the_others_still_list() {
    let (_dir, store) = scratch();
    for id in ["a", "b"] {
        run(&store, id, None);
    }
    store.read().execute("UPDATE runs SET setup = '{oops' WHERE id = 'a'", []).unwrap();
    let statuses: Vec<_> = store.runs(&RunFilter::default()).unwrap().iter().map(|run| run.status).collect();
    assert_eq!(statuses, [RunStatus::Queued, RunStatus::Failed]);
}

#[test]
fn a_blob_is_read_back_and_its_name_cannot_leave_the_folder() {
    let (_dir, store) = scratch();
    let blob = store.blobs.put(b"large").unwrap();
    assert_eq!(store.blobs.get(&blob).unwrap(), b"large");
    assert!(store.blobs.get(&rondo_machine::BlobRef("../rondo.db".into())).is_err());
}

#[test]
fn a_log_that_was_lengthened_gives_back_every_commit_after_a_crash() {
    let (dir, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::open(dir.path()).unwrap();
    store.read().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let writes = crate::MANY_WRITES + 3;
    (0..writes).for_each(|number| store.nudge(&number.to_string()).unwrap());
    for name in ["rondo.db", "rondo.db-wal"] {
        std::fs::copy(dir.path().join(name), crashed.path().join(name)).unwrap();
    }
    assert!(std::fs::read(crashed.path().join("rondo.db-wal")).unwrap().ends_with(&[0; 100_000]));
    assert_eq!(Store::open(crashed.path()).unwrap().nudges().unwrap().len() as u64, writes);
}
