//! Rounds and their limits, `--continue`, people's pushes, and what becomes of tasks.

use rondo_testkit::wait_until;
use serde_json::json;

use super::{Hosted, text};

#[test]
fn continue_takes_up_the_open_pull_request_and_keeps_a_push_that_comes_during_a_round() {
    let hosted = Hosted::new();
    let branch = hosted.json(&["ship", "--new", "Fix it"])["branch"].clone();
    hosted.rondo(&["ship", "TASK-1"]).exits(1).tells("has an open pull request").tells("--continue");
    hosted.tell("review", json!({"state": "CHANGES_REQUESTED", "body": "Say more"}));
    let resolved = hosted.tell("comment", json!({"body": "SETTLED", "path": "work", "line": 1}));
    hosted.tell("resolve", json!({"thread": resolved}));
    hosted.agent(
        r#"touch "$HOME/at-work"; until [ -e "$HOME/go" ]; do sleep 0.1; done
        [ "$name" != @recovery ] || sed -i '/^[<=>]/d' work"#,
    );

    hosted.json(&["tool", "call", "orbit.workflow.ship", r#"{"task_ids": ["TASK-1"], "continue": true}"#]);
    hosted.tick_until("the agent is at work", |_| hosted.user_home().join("at-work").exists());
    let by_hand = hosted.push_as_person(&hosted.github.remote(), text(&branch), "work", "implement\nby hand\n");
    std::fs::write(hosted.user_home().join("go"), "").unwrap();
    hosted.tick_until_waiting(1, "any check");
    hosted.pass();
    let run = hosted.tick_until_status("completed");

    let [pull] = &hosted.github.pull_requests()[..] else { panic!("{:#?}", hosted.github.pull_requests()) };
    let head = text(&pull["headRefOid"]);
    assert_eq!(hosted.at_remote(&["show", &format!("{head}:work")]), "implement\nby hand\nmend\n@recovery");
    assert_eq!(hosted.at_remote(&["merge-base", &by_hand, head]), by_hand);
    assert!(text(&pull["comments"][0]["body"]).contains("#review-") && pull["comments"][1].is_null(), "{pull:#}");
    assert!(hosted.heard().contains("Say more") && !hosted.heard().contains("SETTLED"));
    let task = hosted.task("TASK-1");
    assert_eq!((&task["status"], &task["job_run_id"]), (&json!("review"), &run["id"]));
}

#[test]
fn what_a_person_takes_off_the_branch_stays_off_it() {
    let hosted = Hosted::new();
    let branch = hosted.ship("green")["branch"].clone();
    let rewrite = |file: &str| {
        hosted.at_remote(&["branch", "--force", "side", "main"]);
        let commit = hosted.push_as_person(&hosted.github.remote(), "side", file, "");
        hosted.at_remote(&["branch", "--force", text(&branch), &commit]);
        commit
    };
    let first = rewrite("first");
    hosted.tell("ci", json!({"conclusion": "failure"}));
    hosted.tick_until_waiting(1, "any check");
    assert_eq!(hosted.at_remote(&["rev-parse", &format!("{}~", text(&branch))]), first);

    hosted.agent(r#"touch "$HOME/at-work"; until [ -e "$HOME/go" ]; do sleep 0.1; done"#);
    hosted.tell("ci", json!({"conclusion": "failure"}));
    hosted.tick_until("the agent is at work", |_| hosted.user_home().join("at-work").exists());
    let second = rewrite("second");
    std::fs::write(hosted.user_home().join("go"), "").unwrap();
    let failed = hosted.tick_until_status("failed");
    assert!(text(&failed["error"]["message"]).contains("was rewritten"), "{failed:#}");
    assert_eq!(hosted.at_remote(&["rev-parse", text(&branch)]), second);
}

#[test]
fn a_pull_request_whose_rounds_or_budget_have_run_out_is_told_so_once() {
    let hosted = Hosted::new();
    let job = hosted.rondo(&["job", "show", "ship"]).exits(0).stdout;
    hosted.write(".orbit/resources/jobs/ship.yaml", &job.replace("max_iterations: 7", "max_iterations: 2"));
    let said =
        || Vec::from_iter(hosted.github.item(1)["comments"].as_array().unwrap().iter().map(|it| it["body"].clone()));
    let fail = || hosted.tell("ci", json!({"conclusion": "failure"}));
    hosted.ship("merged");
    fail();
    hosted.tick_until_waiting(1, "any check");
    fail();
    let failed = hosted.tick_until("it says so", |run| run["status"] == "failed" && !said().is_empty());
    assert!(text(&failed["error"]["message"]).contains("pull/1 still needs work"), "{failed:#}");
    hosted.rondo(&["tick"]).exits(0);
    assert!(said().len() == 1 && text(&said()[0]).contains("it has used all its rounds"), "{:?}", said());

    // This agent reports no tokens, which uses up any such budget.
    hosted.rondo(&["ship", "TASK-1", "--continue", "--budget", "max_tokens=1"]).exits(3).tells("more budget");
    assert!(said().len() == 2 && text(&said()[1]).contains("it has used up its budget"), "{:?}", said());
    assert_eq!(hosted.launches(), "implement review mend mend");
}

#[test]
fn the_tick_moves_a_task_on_when_a_person_closes_reopens_or_merges_its_pull_request() {
    let hosted = Hosted::new();
    hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
    for (verb, status) in [("close", "blocked"), ("reopen", "review"), ("merge", "done")] {
        hosted.tell(verb, json!({}));
        hosted.rondo(&["tick"]).exits(0).prints("pull/1 was");
        assert_eq!(hosted.task("TASK-1")["status"], status);
    }
    hosted.rondo(&["task", "show", "TASK-1"]).prints("pull/1 (merged)");
    let requests = hosted.github.requests().len();
    assert_eq!((hosted.json(&["tick"]), hosted.github.requests().len()), (json!([]), requests));
}

#[test]
fn a_task_is_moved_on_if_the_tick_sees_the_end_of_its_pull_request_before_the_run_that_took_it_up() {
    for (verb, exit, status) in [("merge", 0, "done"), ("close", 1, "blocked")] {
        let hosted = Hosted::new();
        hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
        hosted.config(r#"workflow.setup = 'touch "$HOME/held"; until test -e "$HOME/go"; do sleep 0.05; done'"#);
        let ship = hosted.spawn(&["ship", "TASK-1", "--continue"]);
        wait_until("the run sets up", || hosted.user_home().join("held").exists());

        hosted.tell(verb, json!({}));
        hosted.rondo(&["tick"]).exits(0);
        std::fs::write(hosted.user_home().join("go"), "").unwrap();

        ship.wait().exits(exit);
        assert_eq!(hosted.task("TASK-1")["status"], status);
    }
}

#[test]
fn a_task_goes_on_with_its_pull_request_after_a_run_has_failed_to_take_that_up() {
    let hosted = Hosted::new();
    hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
    hosted.config("workflow.setup = 'false'");
    hosted.rondo(&["ship", "TASK-1", "--continue"]).exits(1);
    for (verb, status) in [("close", "blocked"), ("reopen", "review"), ("merge", "done")] {
        hosted.tell(verb, json!({}));
        hosted.rondo(&["tick"]).exits(0).prints("pull/1 was");
        assert_eq!(hosted.task("TASK-1")["status"], status);
    }
}

#[test]
fn a_run_that_has_failed_to_take_up_its_pull_request_can_be_resumed() {
    let hosted = Hosted::new();
    hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
    hosted.config("workflow.setup = 'false'");
    hosted.rondo(&["ship", "TASK-1", "--continue", "--until", "merged"]).exits(1);
    hosted.config("workflow.setup = 'true'");
    hosted.pass();
    hosted.approve();
    hosted.rondo(&["resume", "last"]).exits(0);
    assert_eq!(hosted.task("TASK-1")["status"], "done");
}

#[test]
fn a_closing_blocks_a_task_that_was_sent_back_and_not_one_that_is_to_start_afresh() {
    for (comment, status) in [(&["--comment", "Say more"][..], "blocked"), (&[], "backlog")] {
        let hosted = Hosted::new();
        hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
        hosted.rondo(&[&["task", "update", "TASK-1", "--status", "backlog"], comment].concat()).exits(0);
        hosted.tell("close", json!({}));
        hosted.rondo(&["tick"]).exits(0).prints("pull/1 was closed");
        assert_eq!(hosted.task("TASK-1")["status"], status);
    }
}

#[test]
fn a_task_that_the_first_release_left_in_review_is_moved_on_too() {
    let hosted = Hosted::new();
    hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
    let store = rusqlite::Connection::open(hosted.home().join("store/rondo.db")).unwrap();
    store.execute_batch("DELETE FROM pull_request_owners; DELETE FROM pull_requests; DELETE FROM forge_notes").unwrap();
    hosted.tell("merge", json!({}));
    hosted.rondo(&["tick"]).exits(0);
    assert_eq!(hosted.task("TASK-1")["status"], "done");
}

#[test]
fn a_run_fails_when_its_pull_request_is_closed_and_goes_on_once_it_is_reopened() {
    let hosted = Hosted::new();
    hosted.ship("green");
    hosted.tell("close", json!({}));
    let failed = hosted.tick_until_status("failed");
    assert!(text(&failed["error"]["message"]).contains("closed without being merged"), "{failed:#}");
    assert_eq!(hosted.task("TASK-1")["status"], "blocked");
    hosted.tell("reopen", json!({}));
    hosted.pass();
    hosted.rondo(&["resume", "last"]).exits(0);
    assert_eq!(hosted.task("TASK-1")["status"], "review");
}

#[test]
fn a_ship_job_of_the_users_own_is_not_asked_to_follow_what_it_would_ignore() {
    let hosted = Hosted::new();
    hosted.job("ship", "steps: [{id: only, run: 'true'}]");
    hosted.rondo(&["ship", "--new", "One", "--until", "merged"]).exits(1).tells("does not follow a pull request");
    hosted.rondo(&["ship", "--new", "One", "--until", "green", "--mode", "local"]).exits(2);
    assert_eq!(hosted.json(&["task", "list"]), json!([]));
    hosted.rondo(&["ship", "--new", "One"]).exits(0);
}

#[test]
fn an_agent_that_changes_nothing_for_a_failure_is_paid_once() {
    let hosted = Hosted::new();
    hosted.ship("green");
    hosted.agent(r#"reply '{"summary":"The runner lacks a compiler"}'; exit"#);
    hosted.tell("ci", json!({"conclusion": "failure"}));
    let failed = hosted.tick_until_status("failed");
    assert!(text(&failed["error"]["message"]).contains("test: The runner lacks a compiler"), "{failed:#}");
    assert_eq!(hosted.launches(), "implement review mend");
    hosted.pass();
    hosted.rondo(&["resume", "last"]).exits(0);
}

#[test]
fn a_run_that_was_cut_off_before_it_had_its_task_takes_it_itself() {
    let hosted = Hosted::new();
    hosted.rondo(&["ship", "--new", "Fix it"]).exits(0);
    hosted.pass();
    // This makes the run that `--continue` does, and leaves the task as it is.
    let input = json!({"task_id": "TASK-1", "mode": "pr", "until": "green", "pull_request": "1"}).to_string();
    let run = hosted.json(&["run", "ship", "--task", "TASK-1", "--input-json", &input]);
    let task = hosted.task("TASK-1");
    assert_eq!((&task["status"], &task["job_run_id"]), (&json!("review"), &run["id"]));
}
