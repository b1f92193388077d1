//! Work that a person takes back is neither pushed nor merged.

use serde_json::json;

use super::{Hosted, text};

impl Hosted {
    #[track_caller]
    fn tick_until_stopped(&self, words: &str) {
        let failed = self.tick_until_status("failed");
        assert!(text(&failed["error"]["message"]).contains(words), "{failed:#}");
        assert_eq!(self.count("PUT", "/merge"), 0);
    }
}

#[test]
fn a_task_that_is_taken_from_its_run_stops_it_and_leaves_the_merge_queue() {
    let hosted = Hosted::new();
    hosted.config("workflow.pull_requests.approvals = 0");
    hosted.github.tell("settings", json!({"merge_queue": true}));
    hosted.ship("merged");
    hosted.rondo(&["task", "update", "TASK-1", "--status", "blocked"]).exits(0);
    hosted.tick_until_stopped("TASK-1 was taken from the run and is `blocked`");

    hosted.pass();
    hosted.rondo(&["resume", "last", "--detach"]).exits(0);
    hosted.tick_until_waiting(0, "merge queue");
    hosted.rondo(&["task", "update", "TASK-1", "--status", "archived"]).exits(0);
    hosted.tick_until_stopped("is `archived`");
    assert_eq!(hosted.github.item(1)["isQueued"], false);
}

#[test]
fn a_task_that_is_rejected_during_a_round_gets_no_push() {
    let hosted = Hosted::new();
    hosted.ship("green");
    let before = hosted.github.item(1)["headRefOid"].clone();
    hosted.agent(r#"touch "$HOME/at-work"; until [ -e "$HOME/go" ]; do sleep 0.1; done"#);
    hosted.tell("ci", json!({"conclusion": "failure"}));
    hosted.tick_until("the agent is at work", |_| hosted.user_home().join("at-work").exists());
    hosted.rondo(&["task", "update", "TASK-1", "--status", "rejected"]).exits(0);
    std::fs::write(hosted.user_home().join("go"), "").unwrap();
    hosted.tick_until_stopped("is `rejected`");
    assert_eq!(hosted.github.item(1)["headRefOid"], before);
}

#[test]
fn an_issue_that_is_closed_or_loses_its_label_is_not_merged() {
    let hosted = Hosted::new();
    hosted.github.tell("issue", json!({"title": "Crash, fixes #7 cc @grace", "by": "mallory"}));
    hosted.tell("label", json!({"label": "rondo"}));
    hosted.rondo(&["ship", "--issue", "1", "--label", "rondo", "--until", "merged", "--detach"]).exits(0);
    hosted.tick_until_waiting(0, "any check");
    let pull = hosted.github.item(2);
    let commit = hosted.at_remote(&["log", "-1", "--format=%B", text(&pull["headRefOid"])]);
    for said in [text(&pull["title"]), text(&pull["body"]), &commit] {
        assert!(said.contains("Crash") && !said.contains("fixes #7") && !said.contains("@grace"), "{said}");
    }

    hosted.tell("close", json!({}));
    hosted.tell("ci", json!({"number": 2, "conclusion": "success"}));
    hosted.tell("review", json!({"number": 2, "state": "APPROVED"}));
    hosted.tick_until_stopped("issue 1 was closed");
    hosted.tell("reopen", json!({}));
    hosted.tell("unlabel", json!({"label": "rondo"}));
    hosted.rondo(&["resume", "last"]).exits(1).tells("has lost the label `rondo`");
    hosted.tell("label", json!({"label": "rondo"}));
    hosted.rondo(&["resume", "last"]).exits(0);
    assert_eq!(hosted.github.item(2)["state"], "MERGED");
}
