//! The built-in loops run the workspace's check.

use super::*;

/// Passes on the base, and fails for a greeting that is wrong.
const CHECK: &str = "workflow.check = '! grep helo greeting'";

fn replace(path: &str, content: &str) -> Reply {
    Reply::json(json!({"operations": [{"operation": "replace", "path": path, "content": content}]}))
}

fn parts(run: &Value, name: &str) -> Vec<String> {
    let turns = step(run, name)["turns"].as_array().unwrap().iter();
    turns.map(|turn| format!("{} {}", turn["id"].as_str().unwrap(), turn["status"].as_str().unwrap())).collect()
}

#[test]
fn no_built_in_loop_completes_while_the_check_fails() {
    for job in ["direct", "refine", "roundtable"] {
        let server = ModelServer::start(|request| match request.text().contains("# The change so far") {
            true => replace("greeting", "helo again"),
            false => create("greeting", "helo"),
        });
        let project = project("openai", &server);
        project.config(CHECK);

        let run = run(&project, job, 1);

        let when = if job == "refine" { " in all 3 rounds" } else { "" };
        assert_eq!(
            run["error"]["message"],
            format!("the check failed{when}: `! grep helo greeting` exited with code 1")
        );
        assert!(run["error"]["stderr"].as_str().unwrap().starts_with("helo"));
        assert!(commits(&project, &run).starts_with("NOT APPROVED"));
        assert!(!server.requests().iter().any(is_review));
    }
}

#[test]
fn a_refinement_feeds_a_failure_back_and_reviews_only_what_passes() {
    let server = ModelServer::replying([create("greeting", "helo"), replace("greeting", "hello"), verdict(true, "")]);
    let project = project("openai", &server);
    project.config(CHECK);

    let run = run(&project, "refine", 0);

    assert!(server.requests()[1].text().contains("exited with code 1.\n\nhelo"));
    assert_eq!(on_branch(&project, &run, "greeting"), "hello");
    assert_eq!(
        parts(&run, "refine").join(", ").replace(" completed", ""),
        "begin, plan, apply, check failed, plan, apply, check, review-reviewer, commit"
    );
    let delivered = &project.json(&["receipt", "last"])["deliveries"][0];
    assert_eq!((&delivered["checks"][0]["passed"], &delivered["reviews"][0]["approved"]), (&json!(true), &json!(true)));
    project.rondo(&["test", "--record", "last"]).exits(0);
    project.rondo(&["test"]).exits(0);
}

#[test]
fn a_resume_tells_a_direct_loop_why_the_check_failed() {
    let server = ModelServer::replying([create("greeting", "helo"), replace("greeting", "hello")]);
    let project = project("openai", &server);
    project.config(CHECK);
    run(&project, "direct", 1);
    let run = project.json(&["resume", "last"]);
    assert!(server.requests()[1].text().contains("exited with code 1.\n\nhelo"));
    assert_eq!(commits(&project, &run), "Add greeting");
}

#[test]
fn what_the_check_reformats_is_reviewed_and_committed_and_its_new_files_are_not() {
    let server = ModelServer::replying([create("greeting", "hello"), verdict(true, "")]);
    let project = project("openai", &server);
    project.config("workflow.check = 'touch report; [ ! -e greeting ] || echo formatted > README.md'");

    let run = run(&project, "refine", 0);

    assert!(server.requests()[1].text().contains("+formatted"));
    assert_eq!(run["output"]["changed_files"], json!(["README.md", "greeting"]));
    assert_eq!(on_branch(&project, &run, "README.md"), "formatted");
}

#[test]
fn an_answer_that_changes_nothing_needs_no_passing_check() {
    let server = ModelServer::replying([Reply::json(json!({"result": "SQLite"}))]);
    let project = project("openai", &server);
    project.config("workflow.check = 'echo the pager is $(echo broken); false'");

    let run = run(&project, "direct", 0);

    assert!(parts(&run, "direct").contains(&"check skipped".into()));
    assert!(server.requests()[0].text().contains("the pager is broken"));
}

#[test]
fn a_check_that_cannot_start_is_refused_before_any_call() {
    let server = ModelServer::replying([]);
    let project = project("openai", &server);
    project.config("workflow.check = 'run-the-tests'");
    project.rondo(&start("refine")).exits(1).tells("check cannot start");
    assert_eq!(server.requests().len(), 0);
}
