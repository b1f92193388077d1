//! Which harness and model take a turn, and what a CLI's turn is held to.

use super::*;

/// Stands in for Claude Code, to misbehave as a real one cannot be made to. `script` has the prompt in `$PROMPT`.
fn play_claude(project: &Project, script: &str) {
    let end = r#"printf '{"type":"result","subtype":"success","is_error":false,"session_id":"s","result":"%s"}\n' "$(printf %s "$ANSWER" | sed 's/"/\\"/g')""#;
    project.script("claude", &format!("read -r PROMPT\n{script}\n{end}"));
    project.config("execution.sandbox = 'off'\nuser = {harness = 'claude_cli', model_id = 'users'}");
}

#[test]
fn the_nearest_scope_gives_each_agent_its_model() {
    let server = ModelServer::start(|request| if is_review(request) { verdict(true, "") } else { create("a", "x") });
    let project = crate::project();
    project.rondo(&start("refine")).exits(1).tells("--model");
    for name in ["users", "jobs", "flags", "activitys", "agents"] {
        add_model(&project, name, "openai", &server);
    }
    project.config("user.model_id = 'users'");
    let agents = format!("[{ENGINEER}, {{persona_id: reviewer, role: reviewer, model_id: agents}}]");
    let config = format!("{{agents: {agents}, stop_conditions: {{max_iterations: 1}}, output_contract: {TEXT}}}");

    for (on_activity, on_job, flags, expected) in [
        ("", "", &[][..], "users"),
        ("", "model_id: jobs", &[], "jobs"),
        ("", "model_id: jobs", &["--model", "flags"], "flags"),
        ("model_id: activitys", "model_id: jobs", &["--model", "flags"], "activitys"),
    ] {
        project.activity("work", &format!("type: refinement_loop\nconfig: {config}\n{on_activity}"));
        project.job("job", &format!("steps: [{{id: work, target: 'activity:work'}}]\n{on_job}"));
        project.rondo(&[&start("job"), flags].concat()).exits(0);
        let requests = server.requests();
        let models: Vec<_> = requests[requests.len() - 2..].iter().map(ModelRequest::model).collect();
        assert_eq!(models, [expected, "agents"]);
    }
}

#[test]
fn the_nearest_scope_gives_the_harness() {
    let server = ModelServer::start(|_| create("by-louie", "x"));
    let project = project("openai", &server);
    play_claude(&project, r#"touch "by-claude-$ORBIT_AGENT_MODEL"; ANSWER=Done."#);
    let config = format!("{{agents: [{ENGINEER}], stop_conditions: {{max_iterations: 1}}, output_contract: {TEXT}}}");

    let through_louie = ["--harness", "louie", "--model", "local"];
    for (on_activity, flags, expected) in [
        ("", &[][..], "by-claude-users"),
        ("", &through_louie, "by-louie"),
        ("harness: claude_cli", &through_louie, "by-claude-local"),
    ] {
        project.activity("work", &format!("type: direct_loop\nconfig: {config}\n{on_activity}"));
        let run = project.rondo(&[&start("activity:work"), flags].concat()).exits(0).json();
        assert_eq!(run["output"]["changed_files"], json!([expected]));
    }
}

#[test]
fn a_clis_edits_are_held_to_the_path_rules() {
    let project = crate::project();
    play_claude(
        &project,
        r#"case $PROMPT in *symlink*) rm link ;; *) ln -s README.md link; echo x > kept ;; esac
           ANSWER='{"commit_message": "Keep it"}'"#,
    );
    let run = run(&project, "direct", 0);
    assert_eq!((&run["output"]["changed_files"], commits(&project, &run).as_str()), (&json!(["kept"]), "Keep it"));
}

#[test]
fn a_cli_that_only_says_it_is_done_or_that_commits_fails() {
    for (script, fault) in
        [("", "nothing would change"), ("touch a; git add a; git commit -qm a", "only Rondo commits")]
    {
        let project = crate::project();
        play_claude(&project, &format!("{script}\nANSWER=Done."));
        project.rondo(&start("direct")).exits(1).tells(fault);
    }
}

#[test]
fn a_review_or_proposal_that_changes_a_file_fails_also_when_resumed() {
    for job in ["refine", "roundtable"] {
        let project = crate::project();
        play_claude(
            &project,
            r#"case $PROMPT in *"change nothing yourself"*) echo x > smuggled ;; *) echo x > a ;; esac
               ANSWER='{"approved": true}'"#,
        );
        assert_eq!(run(&project, job, 1)["error"]["code"], "policy");
        let run = project.rondo(&["resume", "last", "--json"]).exits(1).tells("smuggled").json();
        assert_eq!(commits(&project, &run), "");
    }
}
