//! Which checks make a pull request green, and whose fault a failed one is.

use serde_json::json;

use super::{Hosted, text};

#[test]
fn a_command_in_the_foreground_stays_until_every_check_has_passed() {
    let hosted = Hosted::new();
    let ship = hosted.spawn(&["ship", "--new", "Fix it", "--until", "green", "--json"]);
    let waits_for = |words: &str| {
        rondo_testkit::wait_until(words, || ship.stderr().contains(&format!("waiting for {words}")));
    };
    waits_for("any check");
    hosted.tell("status", json!({"name": "jenkins", "state": "pending"}));
    // More than a page of them.
    for number in 0..101 {
        hosted.tell("ci", json!({"name": format!("a{number}"), "conclusion": (number < 100).then_some("skipped")}));
    }
    waits_for("the checks `a100`, `jenkins`");
    hosted.tell("ci", json!({"name": "a100", "conclusion": "success"}));
    waits_for("the check `jenkins`");
    hosted.tell("status", json!({"name": "jenkins", "state": "success"}));

    let ended = ship.wait().exits(0).tells("will be opened in acme/widgets").tells("Pull request http");
    assert!(!ended.stderr.contains("git merge"), "{ended}");
    assert_eq!((&ended.json()["output"]["merged"], &hosted.github.item(1)["state"]), (&json!(false), &json!("OPEN")));
    assert_eq!(hosted.task("TASK-1")["status"], "review");
}

#[test]
fn a_first_pass_is_not_green_while_other_checks_may_yet_begin() {
    let hosted = Hosted::new();
    hosted.config("workflow.pull_requests.settle_seconds = 600");
    hosted.ship("green");
    hosted.pass();
    hosted.tick_until_waiting(0, "checks that may yet begin until ");
}

#[test]
fn a_failure_that_looks_flaky_is_run_again_once_and_then_goes_to_the_agent() {
    let hosted = Hosted::new();
    hosted.ship("green");
    let flake = || hosted.tell("ci", json!({"conclusion": "failure", "log": "npm ERR! ECONNRESET"}));
    flake();
    hosted.github.tell("fault", json!({"on": "POST /rerun-failed-jobs", "kind": "lost_reply"}));
    hosted.tick_until_waiting(0, "the check `test`");
    assert_eq!(hosted.launches(), "implement review");

    flake();
    hosted.tick_until_waiting(1, "any check");
    assert_eq!((hosted.count("POST", "/rerun"), hosted.launches().as_str()), (1, "implement review mend"));
    // It is the conversation in which the change was written.
    assert!(hosted.heard().rsplit("schemaVersion\":1,\"instruction").next().unwrap().contains("follow_up"));
}

#[test]
fn a_failure_that_the_base_has_too_is_waited_out_and_hides_no_comment() {
    let hosted = Hosted::new();
    hosted.ship("green");
    let fail = |branch: Option<&str>| {
        hosted.tell("ci", json!({"conclusion": "failure", "log": "OF THE BASE", "branch": branch}))
    };
    fail(Some("main"));
    fail(None);
    hosted.tell("comment", json!({"body": "Add a note"}));
    hosted.tick_until_waiting(1, "any check");
    fail(None);
    hosted.tick_until_waiting(1, "`main` to be mended");

    let mended = hosted.push_as_person(&hosted.github.remote(), "main", "mend", "");
    hosted.tick_until_waiting(2, "any check");
    hosted.pass();
    let run = hosted.tick_until_status("completed");

    assert_eq!(hosted.at_remote(&["merge-base", "main", text(&run["output"]["commit_sha"])]), mended);
    assert!(hosted.launches() == "implement review mend" && !hosted.heard().contains("OF THE BASE"));
    assert_eq!(hosted.github.item(1)["comments"].as_array().unwrap().len(), 2);
}
