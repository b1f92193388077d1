//! Repairing a job in the middle of a run.

use rondo_testkit::Project;
use serde_json::json;

use crate::project;

/// A job of shell steps, given as ids and scripts.
fn define(project: &Project, steps: &[(&str, &str)]) {
    let step = |(id, script): &(&str, &str)| json!({"id": id, "spec": {"type": "deterministic", "action": "local_shell", "config": {"script": script}}});
    project.job("job", &format!("state: enabled\nsteps: {}", json!(Vec::from_iter(steps.iter().map(step)))));
}

fn failed_at_a_typo() -> Project {
    let project = project();
    define(&project, &[("build", "echo build >> log"), ("publish", "ehco publish >> log")]);
    project.rondo(&["run", "job"]).exits(1);
    project
}

#[test]
fn a_reload_mends_the_failed_step_and_keeps_the_finished_one() {
    let project = failed_at_a_typo();
    define(&project, &[("build", "echo build >> log"), ("publish", "echo publish >> log"), ("tell", "test -e told")]);
    project.rondo(&["resume", "last"]).exits(1).tells("ehco");

    let plan = project.json(&["resume", "last", "--reload", "--dry-run"]);
    assert_eq!((&plan["kept"], &plan["will_run"]), (&json!(["build"]), &json!(["publish", "tell"])));
    assert_eq!(project.read("log"), "build\n");

    project.rondo(&["resume", "last", "--reload"]).exits(1).tells("tell");
    // The reload is in the journal, so a later resume has the new steps without the file.
    std::fs::remove_dir_all(project.path().join(".orbit")).unwrap();
    project.write("told", "");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.read("log"), "build\npublish\n");
}

#[test]
fn a_reload_refuses_and_names_a_changed_or_displaced_finished_step() {
    let project = failed_at_a_typo();
    define(&project, &[("lint", "true"), ("build", "echo other >> log"), ("publish", "echo publish >> log")]);
    let refused = project.rondo(&["resume", "last", "--reload"]).exits(1);
    refused.tells("finished step `build` was changed").tells("`lint` was inserted before step `build`");
    assert_eq!((project.read("log").as_str(), &project.show("last")["status"]), ("build\n", &json!("failed")));
}
