//! The repository's hooks.

use std::os::unix::fs::PermissionsExt;

use rondo_testkit::{ModelServer, Reply};
use serde_json::json;

use super::*;

const CONVENTIONAL: &str = r#"head -1 "$1" | grep -q '^fix: ' || { echo 'write type: subject'; exit 1; }"#;

#[test]
fn hooks_in_an_ignored_folder_run_in_a_worktree() {
    let project = with_agent("echo x > made");
    project.write(".husky/_/.gitignore", "*");
    project.write(".husky/_/pre-commit", "#!/bin/sh\necho \"refusing $(git diff --cached --name-only)\"; exit 1\n");
    fs::set_permissions(project.path().join(".husky/_/pre-commit"), fs::Permissions::from_mode(0o755)).unwrap();
    project.git(&["config", "core.hooksPath", ".husky/_"]);
    isolated(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(1).tells("the pre-commit hook refused the commit: refusing made");
}

#[test]
fn a_refusal_in_the_checkout_is_overcome_as_its_hint_says() {
    let project = crate::project();
    project.hook("pre-commit", "! grep -q untidy made");
    project.job("job", &format!("steps: [{{id: write, run: 'echo untidy > made; echo x > other'}}, {COMMIT}]"));
    project.rondo(&["run", "job"]).exits(1).tells("and commit the files that you edit, then resume the run");

    project.commit("made", "tidy");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.git(&["show", "HEAD:made", "HEAD:other"]).replace('\n', ""), "tidyx");
}

#[test]
fn what_a_hook_reformats_is_staged_again_once() {
    for exit in ["exit 1", "exit 0"] {
        let project = with_agent("echo untidy > made");
        project.hook("pre-commit", &format!("grep -q untidy made || exit 0; echo tidy > made; {exit}"));
        let start = head(&project);
        isolated(&project, &[AGENT, ASK, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(3);
        project.rondo(&["approve", "last"]).exits(0);
        assert_eq!((project.read("made").as_str(), project.git(&["rev-parse", "main~"])), ("tidy\n", start));
    }
    let project = with_agent("echo x > made");
    project.hook("pre-commit", "echo again >> made; exit 1");
    isolated(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(1).tells("the pre-commit hook refused");
    assert_eq!(fs::read_to_string(worktree(&project).join("made")).unwrap(), "x\nagain\nagain\n");
}

#[test]
fn a_hook_cannot_add_the_users_files_to_a_commit() {
    let project = with_agent("echo x > made");
    let start = head(&project);
    project.hook("pre-commit", "git add diary");
    project.write("diary", "private");
    job(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(1).tells("a hook added files that the run did not write").tells("diary");
    assert_eq!(head(&project), start);
}

#[test]
fn a_hook_that_refuses_the_message_is_answered_with_commit_message() {
    let project = with_agent("echo x > made");
    project.hook("pre-commit", "true");
    project.hook("commit-msg", CONVENTIONAL);
    project.rondo(&["task", "add", "--title", "Mend the pager"]).exits(0);
    isolated(
        &project,
        &[AGENT, "{id: commit, target: 'activity:git_commit', default_input: {task_id: TASK-1}}", MERGE],
    );
    project
        .rondo(&["run", "job"])
        .exits(1)
        .tells("the commit-msg hook refused the commit's message")
        .tells("`commit_message`");

    project.config("workflow.commit_message = 'fix: {{ title | lower }} ({{ task_id }})'");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "fix: mend the pager (TASK-1)");
}

#[test]
fn a_commit_message_that_cannot_be_filled_in_is_refused_before_a_run() {
    let project = with_agent("true");
    project.config("workflow.commit_message = 'fix: {{ subject }}'");
    isolated(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(2).tells("it can name `title`, `task_id` and `run_id`");
}

#[test]
fn an_unapproved_attempt_is_kept_past_the_hooks() {
    let project = crate::project();
    project.hook("commit-msg", CONVENTIONAL);
    let plan = json!({"operations": [{"operation": "create", "path": "attempt", "content": "x"}]});
    let model = ModelServer::replying([plan, json!({"approved": false, "feedback": "No."})].map(Reply::json));
    project.config(&format!("models.m = {{api = 'openai', base_url = '{}/v1'}}", model.url()));
    let config = "{agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer}], \
        stop_conditions: {max_iterations: 1}, output_contract: {type: text, description: A word.}}";
    job(&project, &[&format!("{{id: work, spec: {{type: refinement_loop, config: {config}}}}}")]);
    let run = project.rondo(&["run", "job", "--model", "m", "--json"]).exits(1).json();
    assert_eq!(project.git(&["show", &format!("{}:attempt", run["branch"].as_str().unwrap())]), "x");
}

#[test]
fn what_is_written_beside_the_change_during_its_commit_is_left_out_and_kept() {
    let project = with_agent("echo x > made");
    let start = head(&project);
    // Rondo cannot tell these edits from those of a person who works in the worktree while the hook runs.
    project.hook("pre-commit", "echo edited > README.md; mkdir -p notes; echo new > notes/today");
    isolated(&project, &[AGENT, "{id: land, target: 'activity:land'}"]);

    project.rondo(&["run", "job"]).exits(0).tells("set aside");

    assert_eq!(merged_since(&project, &start), "made");
    let kept = ["1/README.md", "1/notes/today"].map(|file| fs::read_to_string(set_aside(&project).join(file)).unwrap());
    assert_eq!(kept, ["edited\n", "new\n"]);
}
