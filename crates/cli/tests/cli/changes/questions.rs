//! A decision is about one question, wherever it is made.

use serde_json::json;

use super::*;

const QUIZ: &str = "{id: ask, spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: Which}]}}}}";

/// A job that asks in each of two passes.
fn asking_twice(step: &str) -> Project {
    let project = crate::project();
    let step = step.replace("id: ask", "id: ask, continue_on_error: true");
    job(&project, &[&format!("{{id: drafts, loop: {{max_iterations: 2, steps: [{step}]}}}}")]);
    project
}

#[test]
fn a_printed_command_does_not_decide_a_later_question() {
    for (step, verb) in [(ASK, "rondo approve"), (ASK, "rondo reject"), (QUIZ, "rondo answer")] {
        let project = asking_twice(step);
        let first = project.rondo(&["run", "job"]).exits(3).stderr;
        let second = project.rondo(&["reject", "last"]).exits(3).stderr;

        project.paste(offered(&first, verb)).exits(1).tells("that question is not open");
        assert_eq!(project.show("last")["status"], "waiting");
        project.paste(offered(&second, verb)).exits(0);
    }
}

#[test]
fn a_program_finds_the_questions_number_and_hints_name_it() {
    let project = asking_twice(ASK);
    let run = project.rondo(&["run", "job", "--json"]).exits(3).json();
    let number = rondo_testkit::step(&run, "drafts[0]/ask")["waiting"]["question"].to_string();
    project.rondo(&["answer", "last", "--answers", "{}"]).exits(2).tells(&format!("--question {number}`"));
    project.rondo(&["approve", "last", "--question", &number]).exits(3);
}

/// A run whose commit waits, because a recovery rewrote `made` after the approval.
fn asking_again() -> Project {
    let project = with_agent("echo approved > made; echo x > notes.private");
    project.commit(".gitignore", "*.private\n");
    project.shell("mend", "echo rewritten > made");
    let test = sh("test", "grep -q rewritten made").replace("id: test", "id: test, recovery_activity: mend");
    isolated(&project, &[AGENT, ASK, &test, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3).tells("notes.private is ignored by git");
    project.rondo(&["approve", "last"]).exits(3).tells("notes.private is ignored by git");
    project
}

#[test]
fn a_delivery_that_asks_again_is_answered_through_the_api() {
    let project = asking_again();
    let server = project.serve();
    let asking = server.get(&in_api(&project)).is(200)["current_activity_run"].take();
    assert_eq!((&asking["step"], &asking["next_action"]), (&json!("commit"), &json!("submit_human_decision")));
    assert!(asking["payload"]["diff"].as_str().unwrap().contains("+rewritten"));
    assert_eq!(asking["payload"]["left_out"], json!([{"path": "notes.private", "reason": "ignored"}]));

    let path =
        format!("activities/{}/runs/{}", asking["activity_id"].as_str().unwrap(), asking["id"].as_str().unwrap());
    let body = json!({
        "continuation_token": asking["continuation_token"],
        "idempotency_key": "once",
        "result": {"action": "submit_human_decision", "decision": "approved"},
    });
    let reply = server.post(&format!("{path}/continue"), body).is(200);
    assert_eq!((&reply["token_revision"], &reply["output"]["decision"] == "approved"), (&json!(1), false), "{reply}");
    project.wait_for_status("last", "completed");
    assert_eq!(project.read("made"), "rewritten\n");
}

#[test]
fn a_delivery_that_asks_again_is_answered_in_the_dashboard() {
    let project = asking_again();
    let server = project.serve();
    let page = page(&project, &server);
    for text in ["changed after the approval", "<code>rewritten</code>", "<code>notes.private</code> is ignored by git"]
    {
        assert!(page.contains(text), "{page}");
    }
    let decide = format!("/runs/{}/decide", project.show("last")["id"].as_str().unwrap());
    let browser = Browser::with_token(&server, &project.token(&["--user", "ada"]));
    browser.submit(&decide, &format!("verdict=approve&{}", browser.seen(&browser.review().unwrap(), "/decide")));
    project.wait_for_status("last", "completed");
    assert_eq!(project.read("made"), "rewritten\n");
}
