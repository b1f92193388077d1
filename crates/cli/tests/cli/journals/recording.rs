//! What a binary showed of a recorded run, and how the run is finished and judged.

use std::fs;

use rondo_testkit::Project;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::scripted::Scripted;

/// What the recording binary saw and did. The files that it worked on are kept beside this in the archive.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    /// The id of the run to finish.
    pub run: String,
    /// The commands that finish it, without its id. Each but the last leaves it waiting.
    pub finish_with: Vec<Vec<String>>,
    /// What [`Self::finish`] gave with the recording binary.
    pub result: Value,
    /// The run and its children, before they were finished.
    pub runs: Vec<Observed>,
}

/// What a binary says of one run.
#[derive(Serialize, Deserialize)]
pub struct Observed {
    /// From `show`.
    pub shown: Value,
    /// The steps that a resume keeps. They come from `resume --dry-run`, which replays the journal.
    pub kept: Vec<String>,
}

impl Observed {
    pub fn of(project: &Project, run: &str) -> Self {
        // The replay comes first, so that `show` would tell if it had changed anything.
        let mut plan = project.json(&["resume", run, "--dry-run"]);
        Self { shown: project.show(run), kept: serde_json::from_value(plan["kept"].take()).unwrap() }
    }

    pub fn id(&self) -> &str {
        self.shown["id"].as_str().unwrap()
    }
}

impl Recording {
    /// Finishes the run, asserts that nothing which had finished was launched again, and gives what came of it.
    pub fn finish(&self, project: &Scripted) -> Value {
        let had_a_result = steps_with_a_result(project);
        for (index, command) in self.finish_with.iter().enumerate() {
            let mut arguments: Vec<_> = command.iter().map(String::as_str).collect();
            arguments.push(&self.run);
            let is_last = index + 1 == self.finish_with.len();
            project.rondo(&arguments).exits(if is_last { 0 } else { 3 });
        }

        let mut launches = project.launches();
        launches.sort();
        for path in had_a_result {
            assert!(!launches.contains(&path), "`{path}` had left its result, and was launched again");
        }
        for recorded in &self.runs {
            let now = project.show(recorded.id());
            assert_eq!(now["status"], "completed");
            assert_completed_steps_are_kept(&recorded.shown, &now);
        }

        let run = project.show(&self.run);
        let tasks = project.json(&["task", "list"]);
        json!({
            "output": with_tree_for_commit(project, run["output"].clone()),
            "usage": run["usage"],
            "launches": launches,
            "branches": project.git(&["for-each-ref", "--format=%(refname) %(tree)", "refs/heads"]),
            "uncommitted": project.git(&["status", "--porcelain"]),
            "tasks": Vec::from_iter(tasks.as_array().unwrap().iter().map(|task| &task["status"])),
        })
    }
}

/// The paths of the steps whose process has left a successful result, whether or not the journal has it.
pub fn steps_with_a_result(project: &Project) -> Vec<String> {
    let read = |file: &std::path::Path| serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap();
    let mut paths = Vec::new();
    for entry in WalkDir::new(project.home().join("store")).into_iter().map(Result::unwrap) {
        if entry.file_name() == "result.json" && read(entry.path())["value"]["ending"].get("done").is_some() {
            let request = read(&entry.path().with_file_name("request.json"));
            paths.push(request["launch"]["path"].as_str().unwrap().to_owned());
        }
    }
    paths
}

/// Asserts that each step and turn that had completed still has the same launches and output.
fn assert_completed_steps_are_kept(before: &Value, after: &Value) {
    let after = steps_and_turns(after);
    for step in steps_and_turns(before).into_iter().filter(|step| step["status"] == "completed") {
        let path = &step["path"];
        let now = after.iter().find(|now| now["path"] == *path).unwrap_or_else(|| panic!("step {path} is gone"));
        super::assert_includes(now, step, &format!("the completed step {path}"));
    }
}

fn steps_and_turns(run: &Value) -> Vec<&Value> {
    let mut all = Vec::new();
    for step in run["steps"].as_array().unwrap() {
        all.push(step);
        if let Some(turns) = step["turns"].as_array() {
            all.extend(turns);
        }
    }
    all
}

/// Puts the commit's tree in place of an output's `commit_sha`, which depends on the time and the message.
fn with_tree_for_commit(project: &Project, mut output: Value) -> Value {
    if let Some(commit) = output["commit_sha"].as_str() {
        output["commit_sha"] = project.git(&["log", "-1", "--format=%T", commit]).into();
    }
    output
}
