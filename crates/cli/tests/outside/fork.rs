//! A fork through the real agent CLIs.

use std::fs;
use std::path::Path;

use rondo_testkit::Reply;
use serde_json::Value;

use crate::project;
use crate::vendor::{Vendor, model, on_each, turns};

on_each!(a_fork_goes_on_from_the_kept_files_in_a_session_of_its_own: claude = Claude, codex = Codex);

fn a_fork_goes_on_from_the_kept_files_in_a_session_of_its_own(vendor: Vendor) {
    let server = model([
        vendor.shell("echo one > log"),
        Reply::text("First pass done"),
        vendor.shell("echo astray >> log"),
        Reply::text("Went astray"),
        vendor.shell("echo two >> log; cat log"),
        Reply::text("Second pass done"),
    ]);
    let project = project();
    vendor.hire(&project, &server);
    project.write(
        ".orbit/resources/job.yaml",
        "steps: [{id: work, agent: Write the log, until: {run: grep -q two log, max_rounds: 2}}]",
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    let agents = |run: &Value| {
        Vec::from_iter(run["steps"].as_array().unwrap().iter().filter(|it| it["kind"] == "agent").cloned())
    };
    let second = agents(&origin)[1]["path"].as_str().unwrap().to_owned();

    let other_model = format!("{}-other", vendor.model());
    let fork = project.json(&["fork", "last", "--from", &second, "--note", "Count in words", "--model", &other_model]);

    let log = |run: &Value| fs::read_to_string(Path::new(run["worktree"].as_str().unwrap()).join("log")).unwrap();
    assert_eq!([log(&origin), log(&fork)], ["one\nastray\n", "one\ntwo\n"]);
    let turns = turns(&server);
    let told = turns[4].text();
    assert!(["Write the log", "Count in words", "First pass done"].iter().all(|words| told.contains(words)), "{told}");
    assert!(!told.contains("astray"), "{told}");
    assert_eq!((turns.len(), turns[4].model()), (6, other_model.as_str()));
    let session = |run: &Value| agents(run)[1]["launches"][0]["session_id"].as_str().unwrap().to_owned();
    assert_ne!(session(&fork), session(&origin));
    assert_eq!(fork["usage"]["input_tokens"], 200);
}
