//! `pr_failure_handoff`.

use rondo_testkit::step;
use serde_json::json;

use super::{Hosted, text};

/// A job that writes a file, takes `middle`, and opens a pull request.
fn define(hosted: &Hosted, middle: &str) {
    hosted.job(
        "job",
        &format!(
            "failure_activity: pr_failure_handoff
steps:
  - {{id: worktree, target: 'activity:worktree_setup'}}
  - {{id: work, run: echo half > work}}
  - {{id: middle, {middle}}}
  - {{id: commit, target: 'activity:git_commit'}}
  - {{id: push, target: 'activity:git_push'}}
  - {{id: open, target: 'activity:pr_open'}}"
        ),
    );
}

#[test]
fn a_failed_runs_work_goes_to_one_draft_that_its_resume_takes_up() {
    let hosted = Hosted::new();
    define(&hosted, r#"run: 'test -e "$HOME/go" && echo whole > work'"#);
    let task = hosted.add_task(json!({"title": "Fix it"}));

    let run = hosted.rondo(&["run", "job", "--task", &task, "--json"]).exits(1).json();
    hosted.rondo(&["resume", "last"]).exits(1);

    let branch = run["branch"].as_str().unwrap();
    assert_eq!((&run["error"]["step"], &hosted.task(&task)["status"]), (&json!("middle"), &json!("blocked")));
    assert_eq!(hosted.at_remote(&["show", &format!("{branch}:work")]), "half");
    let [pull] = &hosted.github.pull_requests()[..] else { panic!("{:#?}", hosted.github.pull_requests()) };
    assert_eq!(pull["isDraft"], true);
    let [comment] = &pull["comments"].as_array().unwrap()[..] else { panic!("{pull:#}") };
    assert!(text(&comment["body"]).contains("failed in `middle`"), "{comment}");
    assert!(!text(&comment["body"]).contains(text(&run["error"]["message"])), "{comment}");

    std::fs::write(hosted.user_home().join("go"), "").unwrap();
    let resumed = hosted.json(&["resume", "last"]);
    let opened = &resumed["output"];
    assert_eq!(
        (&opened["pr_reused"], &opened["head"], &opened["base"]),
        (&json!(true), &json!(branch), &json!("main"))
    );
    assert_eq!(hosted.at_remote(&["show", &format!("{branch}:work")]), "whole");
    let pull = hosted.github.item(1);
    assert!(text(&pull["body"]).contains(&format!("commit {:.12}", text(&pull["headRefOid"]))), "{pull:#}");
    assert!(text(&pull["comments"][1]["body"]).contains("has since finished"), "{pull:#}");
}

#[test]
fn work_that_a_person_has_rejected_is_not_published() {
    let hosted = Hosted::new();
    define(&hosted, "approve: Is this right?");
    hosted.rondo(&["run", "job"]).exits(3);

    let run = hosted.rondo(&["reject", "last", "--json"]).exits(1).json();

    assert_eq!(step(&run, "@failure")["output"]["decision"], "skipped_refused");
    assert_eq!(hosted.at_remote(&["branch", "--format=%(refname:short)"]), "main");
}
