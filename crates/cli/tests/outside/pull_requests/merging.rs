//! What a merge needs, how it is made, and where a pull request goes.

use rondo_testkit::{GitHub, git, wait_until};
use serde_json::json;

use super::{Hosted, text};

#[test]
fn only_the_commit_that_is_green_and_approved_is_merged_and_never_past_protection() {
    let hosted = Hosted::new();
    hosted.script("notify", r#"cat >> "$HOME/told"; echo >> "$HOME/told""#);
    hosted.config("notify.command = ['notify']");
    let branch = hosted.ship("merged")["branch"].clone();
    hosted.github.tell("settings", json!({"methods": ["merge"], "required_checks": ["test", "deploy"]}));
    hosted.pass();
    hosted.approve();
    let head = hosted.push_as_person(&hosted.github.remote(), text(&branch), "notes", "");
    hosted.tell("review", json!({"state": "APPROVED", "by": "mallory"}));
    hosted.tell("review", json!({"state": "APPROVED", "by": "helper[bot]"}));
    hosted.pass();
    hosted.tick_until_waiting(0, &format!("an approval of commit {head:.10}"));
    wait_until("a person is told that they are needed", || {
        let told = std::fs::read_to_string(hosted.user_home().join("told")).unwrap_or_default();
        let is_about_it =
            |event: &&str| event.contains(&format!("for an approval of commit {head:.10} (pull request 1)"));
        told.lines().filter(is_about_it).any(|event| event.contains(r#""needs_person":true"#))
    });

    hosted.tell("review", json!({"state": "CHANGES_REQUESTED", "by": "grace"}));
    hosted.approve();
    hosted.tick_until_waiting(0, "grace, who asked for changes");
    hosted.tell("draft", json!({}));
    hosted.tell("review", json!({"state": "APPROVED", "by": "grace"}));
    hosted.tick_until_waiting(0, "the draft");
    hosted.tell("ready", json!({}));
    hosted.tick_until_waiting(0, "the protection of `main`");
    assert_eq!(hosted.count("PUT", "/merge"), 0);

    hosted.tell("ci", json!({"name": "deploy", "conclusion": "success"}));
    hosted.tick_until_status("completed");
    assert_eq!(hosted.at_remote(&["rev-parse", "main^2"]), head);
}

#[test]
fn with_no_approval_needed_a_mend_is_reviewed_and_a_merge_queue_is_entered_once() {
    let hosted = Hosted::new();
    hosted.config("workflow.pull_requests.approvals = 0");
    hosted.github.tell("settings", json!({"merge_queue": true}));
    hosted.ship("merged");
    hosted.tell("ci", json!({"conclusion": "failure"}));
    hosted.tick_until_waiting(1, "any check");
    assert_eq!(hosted.launches(), "implement review mend vet");
    hosted.pass();
    hosted.tick_until_waiting(1, "merge queue");

    hosted.tell("dequeue", json!({}));
    let failed = hosted.tick_until_status("failed");
    assert!(text(&failed["error"]["message"]).contains("taken out of the merge queue"), "{failed:#}");
    hosted.rondo(&["resume", "last", "--detach"]).exits(0);
    hosted.tick_until_waiting(1, "merge queue");
    hosted.tell("merge", json!({}));
    assert_eq!(hosted.tick_until_status("completed")["output"]["merged"], true);
}

#[test]
fn a_green_pull_request_that_would_break_its_base_is_repaired_first() {
    let hosted = Hosted::new();
    hosted.config("workflow.check = 'test ! -e work -o ! -e theirs -o -e adapted'");
    hosted.agent(r#"[ "$name" != @recovery ] || touch adapted"#);
    hosted.ship("merged");
    hosted.push_as_person(&hosted.github.remote(), "main", "theirs", "");
    hosted.pass();
    hosted.approve();
    hosted.tick_until_waiting(1, "any check");
    let pull = hosted.github.item(1);
    assert_eq!(hosted.at_remote(&["diff", "--name-only", "main", text(&pull["headRefOid"])]), "adapted\nwork");
    assert_eq!(pull["state"], "OPEN");
}

#[test]
fn a_jobs_own_check_holds_for_a_pull_request_when_it_is_opened_and_when_it_is_merged() {
    let hosted = Hosted::new();
    hosted.agent(
        r#"[ "$name" != @recovery ] || touch adapted
        [ "$name" != fix-agent ] || until [ -e "$HOME/go" ]; do sleep 0.05; done"#,
    );
    hosted.github.tell("settings", json!({"required_checks": ["test"]}));
    hosted.job(
        "j",
        "isolation: worktree
steps:
  - {id: fix, agent: Fix., until: 'test ! -e theirs -o -e adapted'}
  - {id: land, target: 'activity:land', default_input: {mode: pr, message: Fix}}
  - {id: merge, target: 'activity:git_merge', default_input: {strategy: pr_merge}}",
    );
    hosted.rondo(&["run", "j", "--detach"]).exits(0);
    rondo_testkit::wait_until("the agent works", || hosted.user_home().join("launches").exists());
    hosted.push_as_person(&hosted.github.remote(), "main", "theirs", "");
    std::fs::write(hosted.user_home().join("go"), "").unwrap();
    hosted.tick_until_waiting(0, "the protection");
    let head = hosted.github.item(1)["headRefOid"].clone();
    assert_eq!(hosted.at_remote(&["diff", "--name-only", "main", text(&head)]), "adapted\nwork");

    hosted.push_as_person(&hosted.github.remote(), "main", "newer", "");
    hosted.pass();
    let failed = hosted.tick_until_status("failed");
    assert!(text(&failed["error"]["message"]).contains("has moved since the pull request passed"), "{failed}");
    assert_eq!(hosted.github.item(1)["state"], "OPEN");
}

#[test]
fn pr_merge_waits_for_required_checks_and_uses_a_method_that_is_allowed() {
    let hosted = Hosted::new();
    hosted.github.tell("settings", json!({"methods": ["rebase"], "required_checks": ["test"]}));
    hosted.job(
        "j",
        "isolation: worktree
steps:
  - {id: edit, run: touch new}
  - {id: land, target: 'activity:land', default_input: {mode: pr}}
  - {id: say, target: 'activity:pr_comment', default_input: {body: Ready}}
  - {id: merge, target: 'activity:git_merge', default_input: {strategy: pr_merge}}",
    );
    hosted.github.tell("fault", json!({"on": "POST /comments", "kind": "lost_reply"}));
    hosted.rondo(&["run", "j", "--detach"]).exits(0);
    hosted.tick_until_waiting(0, "the protection");
    hosted.tell("ci", json!({}));
    hosted.tick_until_waiting(0, "the check `test`");
    hosted.pass();
    assert_eq!(hosted.tick_until_status("completed")["output"]["merged"], true);
    let pull = hosted.github.item(1);
    assert_eq!((&pull["merge"]["method"], &pull["merge"]["past_protection"]), (&json!("rebase"), &json!(false)));
    assert_eq!(pull["comments"].as_array().unwrap().len(), 1);
}

#[test]
fn a_clone_of_a_fork_opens_a_pull_request_there_or_upstream_and_says_which() {
    let hosted = Hosted::on(GitHub::hosting_fork);
    let within = hosted.rondo(&["ship", "--new", "One"]).exits(0);
    within.tells("will be opened in tester/widgets. For one to acme/widgets, set").prints("tester/widgets/pull/1");

    let newer = hosted.push_as_person(&hosted.github.remote(), "main", "newer", "");
    hosted.config("workflow.pull_requests.remote = 'upstream'");
    let ship = ["ship", "--new", "Two", "--until", "green", "--detach"];
    hosted.rondo(&ship).exits(0).tells("will go from tester/widgets to acme/widgets");
    let branch = hosted.tick_until_waiting(0, "any check")["branch"].clone();
    hosted.tell("ci", json!({"number": 2, "conclusion": "failure"}));
    hosted.tick_until_waiting(1, "any check");

    let pull = hosted.github.item(2);
    assert!(text(&pull["url"]).ends_with("acme/widgets/pull/2") && pull["source"] == "tester/widgets", "{pull}");
    assert_eq!(git(&hosted.beside("origin.git"), &["rev-parse", &format!("{}~2", text(&branch))]), newer);
    assert_eq!(hosted.at_remote(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn an_approvals_text_is_answered_first_and_the_receipt_follows_a_persons_push() {
    let hosted = Hosted::new();
    let branch = hosted.ship("merged")["branch"].clone();
    hosted.github.tell("settings", json!({"required_approvals": 2}));
    let head = hosted.push_as_person(&hosted.github.remote(), text(&branch), "notes", "");
    hosted.pass();
    hosted.tick_until_waiting(0, "an approval");
    assert!(text(&hosted.github.item(1)["body"]).contains(&format!("commit {head:.12}")));

    hosted.agent(&format!("{}; exit", rondo_testkit::Project::REPLIES));
    hosted.tell("review", json!({"state": "APPROVED", "by": "mallory"}));
    hosted.tell("review", json!({"state": "APPROVED", "body": "Fine, but is the print needed?"}));
    hosted.tick_until_waiting(1, "the protection");
    assert!(hosted.heard().contains("is the print needed?"));
    hosted.tell("review", json!({"state": "APPROVED", "by": "grace"}));
    hosted.tick_until_status("completed");

    let pull = hosted.github.item(1);
    assert_eq!((pull["comments"].as_array().unwrap().len(), &pull["headRefOid"]), (1, &json!(head)));
    for receipt in [text(&pull["body"]), &hosted.rondo(&["receipt", "last"]).stdout] {
        assert!(receipt.contains("approved by github:ada") && receipt.contains("CI        passed: test"), "{receipt}");
    }
}

#[test]
fn a_wait_is_told_once_and_a_pull_request_that_is_left_to_merge_needs_a_person() {
    let hosted = Hosted::new();
    hosted.script("notify", r#"cat >> "$HOME/told""#);
    hosted.config("notify.command = ['notify']");
    let told = || std::fs::read_to_string(hosted.user_home().join("told")).unwrap_or_default();
    hosted.ship("green");
    wait_until("the wait is told", || told().contains("any check"));
    hosted.tell("comment", json!({"body": "Any news?", "by": "mallory"}));
    hosted.tick_until("it has looked", |run| {
        run["status"] == "waiting" && run["pull_requests"][0]["ignored"][0] == "mallory"
    });
    wait_until("all is told", || hosted.processes().is_empty());
    hosted.pass();
    hosted.tick_until_status("completed");
    wait_until("the end is told", || told().contains("run.completed"));

    let told = told();
    let [wait] = Vec::from_iter(told.lines().filter(|event| event.contains("any check")))[..] else { panic!("{told}") };
    assert!(
        wait.contains("widgets/pull/1") && told.lines().last().unwrap().contains(r#""needs_person":true"#),
        "{told}"
    );
}
