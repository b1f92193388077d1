//! Continuing human activities.

use rondo_testkit::{Client, step};
use serde_json::{Value, json};

use super::{after, approval, create, decision, id_in, pipeline, reaches, shell, start, text};
use crate::project;

/// A run that waits at an approval before its work, and that approval.
fn gated(server: &Client) -> (String, Value) {
    let steps = [approval("gate"), after(&[("gate", "success")], shell("work", "echo x >> count"))];
    let run = start(server, &pipeline(server, "p", &steps), json!("Ship it?"));
    let asking = reaches(server, &run, "waiting")["current_activity_run"].take();
    (run, asking)
}

#[test]
fn a_repeated_decision_gets_the_stored_reply_and_a_stale_token_is_refused() {
    let project = project();
    let server = project.serve();
    let (run, asking) = gated(&server);
    let seen = ["executor", "state", "next_action", "token_revision"].map(|key| &asking[key]);
    assert_eq!(json!(seen), json!(["human", "awaiting_human_decision", "submit_human_decision", 0]));
    assert_eq!(asking["payload"]["request"]["prompt"], "Ship it?");

    let bob = server.bearing(&project.token(&["--user", "bob", "--role", "approver"]));
    let (path, body) = decision(&asking, "one", json!({ "decision": "approved", "comment": "Fine." }));
    let with = |pointer: &str, value: Value| {
        let mut body = body.clone();
        *body.pointer_mut(pointer).unwrap() = value;
        bob.post(&path, body)
    };
    with("/continuation_token", json!("guess")).fails(409, "activity_run_token_conflict");
    with("/result/action", json!("apply_operations")).fails(409, "activity_run_invalid_transition");
    with("/result/comment", json!("x".repeat(4001))).fails(422, "activity_run_validation_error");
    let reply = bob.post(&path, body.clone()).is(200);
    let seen = ["status", "next_action", "token_revision", "continuation_token"].map(|key| &reply[key]);
    assert_eq!((json!(seen), &reply["output"]["decided_by"]), (json!(["completed", "none", 1, null]), &json!("bob")));

    reaches(&server, &run, "completed");
    assert_eq!(with("/result/decision", json!("rejected")).is(200), reply);
    with("/idempotency_key", json!("two")).fails(409, "activity_run_token_conflict");
    // As if the server had died between the decision and its reply.
    let store = rusqlite::Connection::open(project.home().join("store/rondo.db")).unwrap();
    assert_eq!(store.execute("UPDATE receipts SET reply = NULL", []).unwrap(), 1);
    assert_eq!(bob.post(&path, body).is(200)["output"], reply["output"]);
    assert_eq!(project.read("count"), "x\n");
}

#[test]
fn of_racing_decisions_one_wins_and_its_repeats_agree() {
    let project = project();
    let server = project.serve();
    let (_, asking) = gated(&server);
    let client: &Client = &server;
    let answers = std::thread::scope(|scope| {
        let send = |verdict| {
            let (path, body) = decision(&asking, verdict, json!({ "decision": verdict }));
            scope.spawn(move || client.post(&path, body))
        };
        ["approved", "rejected"]
            .repeat(3)
            .into_iter()
            .map(send)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect::<Vec<_>>()
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    assert_eq!(won.len(), 3, "{answers:?}");
    assert!(won.iter().all(|answer| answer.text == won[0].text) && lost.iter().all(|answer| answer.status == 409));
}

#[test]
fn a_rejection_is_final_and_fails_the_step() {
    let project = project();
    let server = project.serve();
    let (run, asking) = gated(&server);
    let (path, body) = decision(&asking, "key", json!({ "decision": "rejected", "comment": "Not yet." }));
    assert_eq!(server.post(&path, body).is(200)["state"], "failed");
    let run = reaches(&server, &run, "failed");
    assert_eq!(run["error"]["message"], "rejected by alice: Not yet.");
    assert_eq!(step(&run, "work")["status"], "skipped");
}

#[test]
fn an_approval_of_files_that_have_since_changed_is_asked_again() {
    let project = project();
    let server = project.serve();
    let (run, asking) = gated(&server);
    project.write("late.txt", "slipped in\n");
    let (path, body) = decision(&asking, "key", json!({ "decision": "approved" }));
    let error = server.post(&path, body.clone()).fails(409, "activity_run_token_conflict");
    assert_eq!(error["details"]["reason"], "files_changed");
    let again = reaches(&server, &run, "waiting")["current_activity_run"].take();
    assert!(text(&again["payload"]["diff"]).contains("+slipped in"));
    assert_eq!((&again["id"], &again["token_revision"]), (&asking["id"], &json!(1)));
    server.post(&path, body).fails(409, "activity_run_token_conflict");

    project.rondo(&["approve", id_in(&run)]).exits(0);
    let (path, body) = decision(&again, "key", json!({ "decision": "approved" }));
    server.post(&path, body).fails(409, "activity_run_token_conflict");
}

#[test]
fn a_quiz_that_runs_alone_is_answered_and_scored() {
    let project = project();
    let server = project.serve();
    let quiz =
        json!({ "pass_score": 1, "questions": [{ "id": "q", "prompt": "?", "options": ["a", "b"], "answer": "b" }] });
    let activity = json!({ "name": "exam", "description": "", "type": "quiz", "config": { "quiz": quiz } });
    let runs = create(&server, "activities", activity) + "/runs";
    let asking = reaches(&server, &create(&server, &runs, json!({})), "waiting");
    assert_eq!(asking["payload"]["quiz"]["questions"][0].get("answer"), None);
    let answer = |choice: &str| {
        let (path, body) = decision(&asking, "key", json!({ "decision": "approved", "answers": { "q": choice } }));
        server.post(&path, body)
    };
    answer("c").fails(422, "activity_run_validation_error");
    assert_eq!(answer("b").is(200)["output"]["score"], 1.0);
}
