//! What a diff shows to people, to reviewing models and to programs.

use rondo_testkit::{ModelServer, Reply};
use serde_json::json;

use super::*;

/// Deletes a check from a file that sorts after a long one.
const BEHIND_A_LOCK_FILE: &str = "seq 600000 > a.lock; echo 'let_in()' > login.py";
const DELETED_CHECK: &str = "-check_password()";

fn with_login(project: Project) -> Project {
    project.commit("login.py", "check_password()\nlet_in()\n");
    project
}

/// The diff of the approval that waits, as the API gives it.
fn asked(project: &Project, server: &Served) -> String {
    server.get(&in_api(project)).is(200)["current_activity_run"]["payload"]["diff"].as_str().unwrap().into()
}

#[test]
fn a_long_file_hides_no_other_in_the_api_or_the_dashboard() {
    let project = with_login(with_agent(BEHIND_A_LOCK_FILE));
    isolated(&project, &[AGENT, ASK]);
    project.rondo(&["run", "job"]).exits(3);
    let server = project.serve();
    let (asked, page) = (asked(&project, &server), page(&project, &server));
    assert!(asked.contains(DELETED_CHECK) && asked.contains("Lines of this file that are not shown"));
    assert!(page.contains(DELETED_CHECK.trim_start_matches('-')) && page.contains("Load this file"), "{page}");
    assert!(asked.len() < 3_000_000 && page.len() < 50_000, "{} and {}", asked.len(), page.len());
}

#[test]
fn a_long_file_hides_no_other_from_a_loops_reviewer() {
    let project = with_login(crate::project());
    let plan = json!({"operations": [
        {"operation": "create", "path": ".gitattributes", "content": "*.py binary\n"},
        {"operation": "create", "path": "a.lock", "content": "pinned\n".repeat(45_000)},
        {"operation": "replace_text", "path": "login.py", "old_content": "check_password()\n", "new_content": ""},
    ]});
    let model = ModelServer::replying([plan, json!({"approved": true, "feedback": "Yes."})].map(Reply::json));
    project.config(&format!("models.m = {{api = 'openai', base_url = '{}/v1'}}", model.url()));
    let config = "{agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer}], \
        stop_conditions: {max_iterations: 1}, output_contract: {type: text, description: A word.}}";
    job(&project, &[&format!("{{id: work, spec: {{type: refinement_loop, config: {config}}}}}")]);
    project.rondo(&["run", "job", "--model", "m"]).exits(0);

    let review = model.requests()[1].text();
    assert!(review.contains(DELETED_CHECK) && review.contains("says where one is cut"));
}

#[test]
fn ships_reviewer_is_given_the_change_and_not_what_setup_made() {
    let project = with_login(crate::project());
    project.config("workflow.setup = 'echo x > by_setup; echo x >> README.md'");
    let review = r#"case $ENVELOPE in *RONDO_DIFF*) cat "$RONDO_DIFF" > "$HOME/told";; esac
        reply '{"approved":true,"findings":[]}'"#;
    project.shipping_crew(&format!("{BEHIND_A_LOCK_FILE}; echo '* -diff' > .gitattributes"), review);
    project.rondo(&["ship", "--new", "Speed up the login"]).exits(0);

    let diff = told(&project);
    assert!(diff.contains(DELETED_CHECK) && diff.contains("b/a.lock") && diff.len() < 210_000);
    assert!(!diff.contains("by_setup") && !diff.contains("README.md"));
}

#[test]
fn attributes_cannot_make_text_read_as_binary() {
    for define in [job, isolated] {
        let project = with_login(with_agent("echo '* binary' > .gitattributes; echo 'let_in()' > login.py"));
        define(&project, &[AGENT, ASK]);
        project.rondo(&["run", "job"]).exits(3);
        assert!(asked(&project, &project.serve()).contains(DELETED_CHECK));
        project.rondo(&["diff", "last"]).exits(0).prints(DELETED_CHECK);
        project.rondo(&["diff", "last", "--stat"]).exits(0).prints("1 deletion(-)");
    }
}

#[test]
fn what_was_committed_and_then_deleted_or_replaced_is_shown() {
    let project = with_agent(
        "echo leaked > dump.sql; echo drafted > notes; echo one > grows; git add -A; git commit -qm One
        git rm -q dump.sql; echo final > notes; echo two >> grows; git commit -qam Two",
    );
    isolated(&project, &[AGENT, ASK]);
    project.rondo(&["run", "job"]).exits(3);

    let diff = asked(&project, &project.serve());
    let (change, history) = diff.split_once("stays in the history").unwrap();
    assert!(change.contains("+final") && !change.contains("dump.sql"), "{diff}");
    assert!(history.contains("+leaked") && history.contains("+drafted") && !history.contains("grows"), "{diff}");
    let piped = project.rondo(&["diff", "last"]).exits(0).tells("stays in the history: dump.sql, notes");
    assert!(!piped.stdout.contains("leaked"));
    project.rondo(&["approve", "last"]).exits(0).tells("stays in the history: dump.sql, notes");
}

#[test]
fn a_piped_diff_is_exact_also_from_a_server() {
    let project = with_agent(
        r"printf 'caf\351\r\nno end' > latin1; printf '\0\1\377' > binary; seq 900000 > large; : > empty
        mv README.md moved; chmod +x moved; ln -s moved link",
    );
    for (key, value) in [("color.ui", "always"), ("diff.noprefix", "true"), ("diff.external", "false")] {
        project.git(&["config", key, value]);
    }
    isolated(&project, &[AGENT, COMMIT]);
    let branch = project.json(&["run", "job"])["branch"].as_str().unwrap().to_owned();
    let server = project.serve();
    let remote = format!("RONDO_SERVER={} RONDO_TOKEN={}", server.url, project.token(&["--user", "ada"]));
    for variables in ["", &remote] {
        project.paste(&format!("{variables} rondo diff last | git apply --cached")).exits(0);
        assert_eq!(project.git(&["write-tree"]), project.git(&["rev-parse", &format!("{branch}^{{tree}}")]));
        project.git(&["reset", "--quiet"]);
    }
}

#[test]
fn an_approval_names_a_large_file_without_holding_it() {
    for steps in [&[ASK][..], &[ASK, COMMIT]] {
        let project = crate::project();
        let write = sh("write", "seq 3000000 > large; echo small > small");
        job(&project, &[&[write.as_str()], steps].concat());
        // No git command may allocate as much as the file's size at once.
        let git = fs::read_link(project.bin().join("git")).unwrap();
        fs::remove_file(project.bin().join("git")).unwrap();
        project.script("git", &format!(r#"GIT_ALLOC_LIMIT=16m exec '{}' "$@""#, git.display()));
        project.rondo(&["run", "job"]).exits(3);

        let diff = asked(&project, &project.serve());
        assert!(diff.contains("b/large\nToo large to show: no file before, 22888896 bytes after"), "{diff:.500}");
        assert!(diff.contains("+small"));
    }
}
