//! The recorder, which `scripts/record-journals` runs.

use std::path::{Path, PathBuf};
use std::{env, fs};

use jiff::Timestamp;
use rondo_testkit::Project;
use serde_json::Value;

use super::recording::{Observed, Recording};
use super::scripted::Scripted;
use super::{SHIPPED, archive, assert_includes, corners, jobs};
use crate::{FIXTURES, RONDO, released, sql};

/// What a scenario expects of the run that it has left in its project.
pub struct Unfinished {
    /// The commands that finish the run, without the run's id.
    pub finish_with: Vec<&'static [&'static str]>,
    /// The run's output then, or some of its keys.
    pub output: Value,
}

#[test]
#[ignore = "writes a fixture; run it with scripts/record-journals"]
fn record_a_set() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let binary = PathBuf::from(variable("RONDO_RECORD_BINARY"));
    let set = format!("journals-{}", variable("RONDO_RECORD_SET"));
    let folder = Path::new(FIXTURES).join(&set);
    record_set(&binary, &folder, &Vec::from_iter(variable("RONDO_RECORD_JOBS").split_whitespace()));
    println!("Add this line to crates/cli/tests/fixtures/released.txt:");
    println!("{}  crates/cli/tests/fixtures/{set}", released::checksum(&folder));
}

#[test]
#[should_panic(expected = "is never written again")]
fn the_recorder_refuses_a_set_that_exists() {
    record_set(Path::new(RONDO), tempfile::tempdir().unwrap().path(), &[]);
}

#[test]
fn the_recorder_works_with_todays_binary() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("journals-new");
    record_set(Path::new(RONDO), &folder, &["fan_out"]);
    let files = ["fan_out.cancelled.txt", "fan_out.interrupted.txt", SHIPPED, archive::SCHEMA];
    assert_eq!(super::entries(&folder), files.map(|name| folder.join(name)));
}

/// Records the jobs in `only`, or all if it is empty. Nothing is written unless every recording succeeds.
fn record_set(binary: &Path, folder: &Path, only: &[&str]) {
    released::refuse_existing(folder);
    let is_wanted = |job: &str| only.is_empty() || only.contains(&job);
    let mut shipped = jobs::shipped(binary);
    shipped.retain(|name| is_wanted(name));
    let mut files = vec![(SHIPPED.to_owned(), shipped.iter().map(|name| format!("{name}\n")).collect())];
    let scenarios = jobs::all();
    for name in &shipped {
        let job = scenarios.iter().find(|job| job.name == name);
        let job = job.unwrap_or_else(|| panic!("`{name}` has no scenario: add one to journals/jobs.rs"));
        for status in jobs::STATUSES {
            files.push(record(binary, job.name, status, &|project| job.run_until(project, status)));
        }
    }
    for corner in corners::ALL.iter().filter(|corner| is_wanted(corner.job)) {
        files.push(record(binary, corner.job, corner.status, &corner.run));
    }
    for job in only {
        let is_known = shipped.iter().any(|name| name == job) || corners::ALL.iter().any(|corner| corner.job == *job);
        assert!(is_known, "`{job}` is no built-in job, example or corner");
    }
    let empty = Project::new(binary);
    empty.rondo(&["runs"]).exits(0);
    files.push((archive::SCHEMA.into(), sql::schema(&empty)));

    fs::create_dir(folder).unwrap();
    for (name, text) in files {
        fs::write(folder.join(name), text).unwrap();
    }
}

/// Runs one scenario, and gives the name and text of its file.
fn record(binary: &Path, job: &str, status: &str, scenario: &dyn Fn(&Scripted) -> Unfinished) -> (String, String) {
    let name = format!("{job}.{status}.txt");
    println!("recording {name}");
    let project = Scripted::new(binary);
    let unfinished = scenario(&project);
    project.kill_processes();
    let recorded_at = Timestamp::now();

    let listed = project.json(&["runs"]);
    let oldest_first = listed.as_array().unwrap().iter().rev();
    let runs: Vec<_> = oldest_first.map(|run| Observed::of(&project, run["id"].as_str().unwrap())).collect();
    assert_eq!([&runs[0].shown["job"], &runs[0].shown["status"]], [job, status]);
    let run = runs[0].id().to_owned();
    if status == "completed" {
        // Launch folders are a quarter of a recording's size, and only a run that goes on can need them.
        fs::remove_dir_all(project.home().join("store/runs").join(&run)).unwrap();
    }
    let owned = |command: &&[&str]| command.iter().map(|word| word.to_string()).collect();
    let finish_with = unfinished.finish_with.iter().map(owned).collect();
    let mut recording = Recording { run, finish_with, result: Value::Null, runs };

    // It is a restored copy that is finished, which shows that the archive holds all that the run needs.
    let draft = archive::save(&project, &recording, recorded_at);
    let (copy, restored) = archive::restore(&draft, &sql::schema(&project), binary);
    recording.result = restored.finish(&copy);
    assert_includes(&recording.result["output"], &unfinished.output, "output");

    let text = archive::save(&project, &recording, recorded_at);
    for path in [binary, &env::temp_dir()] {
        let line = text.lines().find(|line| line.contains(path.to_str().unwrap()));
        assert_eq!(line, None, "the recording holds a path of this machine");
    }
    // Lets a call of the model that still hangs end.
    project.hang(&[]);
    (name, text)
}
