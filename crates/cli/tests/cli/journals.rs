//! Runs that earlier binaries recorded still replay, read the same, and finish.
//!
//! Each `fixtures/journals-SET` holds a file `JOB.STATUS.txt` for each recording, and never changes. A release records
//! a set of its own with `scripts/record-journals`. Every set is tested, without today's built-in jobs and examples.

mod archive;
mod corners;
mod jobs;
mod record;
mod recording;
mod repository;
mod scripted;
mod times;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::recording::{Observed, Recording};
use self::scripted::Scripted;
use crate::{FIXTURES, RONDO, sql};

/// The name of the file that lists the built-in jobs and examples of a set's release, one on each line.
const SHIPPED: &str = "jobs.list";

/// The places in a run's JSON that hold Rondo's own sentences, which a later release may reword.
const PROSE: [&str; 3] = [".error.message", ".error.hint", ".waiting.reason"];

/// The folders of all sets of recordings.
pub fn sets() -> Vec<PathBuf> {
    let mut sets = entries(Path::new(FIXTURES));
    sets.retain(|set| set.file_name().unwrap().to_string_lossy().starts_with("journals-"));
    sets
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// The files, in any set, whose name ends like this.
fn recordings(ending: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = sets().iter().flat_map(|set| entries(set)).collect();
    files.retain(|file| file.to_string_lossy().ends_with(ending));
    files
}

fn restore(file: &Path) -> (Scripted, Recording) {
    println!("restoring {}", file.display());
    let schema = fs::read_to_string(file.with_file_name(archive::SCHEMA)).unwrap();
    archive::restore(&fs::read_to_string(file).unwrap(), &schema, Path::new(RONDO))
}

/// Restores each recording of this status, compares it with what its binary saw, and finishes it.
fn replay_and_finish(status: &str) {
    let files = recordings(&format!(".{status}.txt"));
    assert!(!files.is_empty());
    for file in files {
        let (project, recording) = restore(&file);
        for recorded in &recording.runs {
            let observed = Observed::of(&project, recorded.id());
            assert_includes(&observed.shown, &recorded.shown, "show");
            for step in &recorded.kept {
                assert!(observed.kept.contains(step), "a resume no longer keeps `{step}`");
            }
        }
        assert_includes(&recording.finish(&project), &recording.result, "result");
    }
}

/// Asserts that the two are equal, except that an object in `actual` may have more keys, and [`PROSE`] other words.
#[track_caller]
fn assert_includes(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected) in expected {
                let actual = actual.get(key).unwrap_or_else(|| panic!("{place} has no `{key}`"));
                assert_includes(actual, expected, &format!("{place}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_includes(actual, expected, &format!("{place}[{index}]"));
            }
        }
        (Value::String(actual), Value::String(_)) if PROSE.iter().any(|ending| place.ends_with(ending)) => {
            assert!(!actual.is_empty(), "{place} is empty");
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[test]
fn completed_runs_replay_and_a_resume_launches_nothing() {
    replay_and_finish("completed");
}

#[test]
fn failed_runs_replay_and_finish() {
    replay_and_finish("failed");
}

#[test]
fn cancelled_runs_replay_and_finish() {
    replay_and_finish("cancelled");
}

#[test]
fn waiting_runs_replay_and_finish() {
    replay_and_finish("waiting");
}

#[test]
fn interrupted_runs_replay_and_finish() {
    replay_and_finish("interrupted");
}

/// The other tests rely on this: `show` reads rows, so only the dry run proves that a journal replays.
#[test]
fn a_dry_resume_replays_even_a_completed_run() {
    let (project, recording) = restore(&recordings("/hello.completed.txt")[0]);
    sql::load(&project, "UPDATE events SET body = replace(body, 'greet', 'other') WHERE body LIKE '{\"finished\"%'");
    let ran = project.rondo(&["resume", &recording.run, "--dry-run"]);
    assert_ne!(ran.code, 0, "{ran}");
    ran.tells("event");
}

#[test]
fn every_built_in_job_and_example_of_a_release_is_recorded_in_every_status() {
    for set in sets() {
        for job in fs::read_to_string(set.join(SHIPPED)).unwrap().lines() {
            for status in jobs::STATUSES {
                let file = set.join(format!("{job}.{status}.txt"));
                assert!(file.exists(), "{} is missing", file.display());
            }
        }
    }
}
