//! Where steps work.

use std::fs;

use rondo_testkit::{Running, step};

use super::*;

#[test]
fn steps_after_worktree_setup_work_in_its_worktree_until_it_is_removed() {
    let project = with_agent("echo x > made");
    let start = head(&project);
    job(&project, &[SET_UP, AGENT, COMMIT, REMOVE, &sh("after", "pwd -P")]);
    let run = project.json(&["run", "job"]);

    assert_eq!(head(&project), start);
    assert!(!project.path().join("made").exists());
    assert_eq!(project.git(&["show", &format!("{}:made", run["branch"].as_str().unwrap())]), "x");
    assert_eq!(step(&run, "after")["output"]["stdout"].as_str().unwrap().trim(), project.path().to_str().unwrap());
}

#[test]
fn a_worktree_is_inherited_down_the_tree_and_not_sideways_or_out_of_it() {
    let project = crate::project();
    let inside = format!(
        "{{id: passes, loop: {{items: [1], max_iterations: 1, steps: [{SET_UP}, {{id: both, parallel: {{join: {{mode: all}}, branches: [{}]}}}}]}}}}",
        sh("deep", "touch deep")
    );
    let beside = format!(
        "{{id: pair, parallel: {{join: {{mode: all}}, branches: [{}]}}}}",
        SET_UP.replace("id: tree", "id: other")
    );
    job(&project, &[&inside, &beside, &sh("after", "touch after")]);
    project.rondo(&["run", "job"]).exits(0);

    assert!(worktree(&project).join("deep").exists());
    assert_eq!(["deep", "after"].map(|name| project.path().join(name).exists()), [false, true]);
}

#[test]
fn a_child_works_in_its_parents_files_or_starts_its_own_worktree_from_them() {
    let project = with_agent("echo broken > README.md");
    project.job("shared", &format!("steps: [{}]", sh("read", "cat README.md; touch by_child")));
    project.job("apart", &format!("isolation: worktree\nsteps: [{}]", sh("read", "cat README.md; touch kept_apart")));
    let call =
        |job: &str| format!("{{id: {job}, target: 'activity:invoke_and_wait', default_input: {{job_name: {job}}}}}");
    isolated(&project, &[AGENT, &call("shared"), &call("apart"), COMMIT]);
    let run = project.json(&["run", "job"]);

    for child in ["shared", "apart"] {
        assert_eq!(step(&run, child)["output"]["output"]["stdout"], "broken\n");
    }
    assert_eq!(step(&run, "commit")["output"]["committed_files"], serde_json::json!(["README.md", "by_child"]));
}

#[test]
fn a_childs_own_worktree_merges_into_its_parents_and_not_past_it() {
    let project = with_agent("echo x > by_parent");
    let start = head(&project);
    project.job("apart", &format!("isolation: worktree\nsteps: [{}, {COMMIT}, {MERGE}]", sh("add", "touch by_child")));
    isolated(&project, &[AGENT, "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: apart}}"]);
    let run = project.json(&["run", "job"]);

    assert_eq!(step(&run, "call")["output"]["status"], "succeeded", "{run:#}");
    assert_eq!(head(&project), start);
    assert_eq!(project.git(&["diff", "--name-only", "main", run["branch"].as_str().unwrap()]), "by_child\nby_parent");
}

#[test]
fn steps_start_in_the_workspaces_subfolder_of_any_worktree_and_the_change_covers_the_repository() {
    let project = with_agent("echo x > here; echo x > ../../above");
    project.commit("services/api/app", "x");
    project.commit(".gitignore", ".env\n.orbit\n");
    project.write("services/api/.env", "PORT=1");
    project.config("workflow.copy = ['.env']\nworkflow.setup = 'test -f app && test -f .env'");
    let start = head(&project);
    job(&project, &[SET_UP, AGENT, COMMIT, MERGE, REMOVE]);
    fs::rename(project.path().join(".orbit"), project.path().join("services/api/.orbit")).unwrap();
    let mut command = project.command(&["run", "job", "--json"]);
    let run = Running::start(command.current_dir(project.path().join("services/api"))).wait().exits(0).json();

    assert_eq!(merged_since(&project, &start), "above services/api/here");
    assert!(step(&run, "tree")["output"]["workspace_path"].as_str().unwrap().ends_with("/services/api"));
    assert_eq!(step(&run, "remove")["output"]["removed"], true);
}

#[test]
fn a_run_whose_worktree_was_deleted_is_rebuilt_from_its_checkpoint() {
    let project = with_agent("echo work > made; rm README.md");
    project.config("workflow.setup = 'touch by_setup'");
    let start = head(&project);
    isolated(&project, &[AGENT, ASK, &sh("uses", "test -f by_setup"), COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    fs::remove_dir_all(worktree(&project)).unwrap();
    project.git(&["worktree", "prune"]);
    project.git(&["gc", "--quiet", "--prune=now"]);

    project.rondo(&["diff", "last"]).exits(0).prints("+work");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "README.md made");
}

#[test]
fn each_launch_that_may_write_names_its_checkpoint_until_gc_lets_them_go() {
    let project = with_agent("echo one > made");
    isolated(&project, &[AGENT, &sh("more", "echo two > made"), COMMIT]);
    let run = project.json(&["run", "job"]);
    project.git(&["gc", "--quiet", "--prune=now"]);
    for (id, text) in [("work", "one"), ("more", "two")] {
        let commit = step(&run, id)["launches"][0]["checkpoint"]["commit"].as_str().unwrap();
        assert_eq!(project.git(&["show", &format!("{commit}:made")]), text);
    }

    project.rondo(&["gc"]).exits(0);
    assert_ne!(project.git(&["for-each-ref", "refs/rondo/runs"]), "");
    project.rondo(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(project.git(&["for-each-ref", "refs/rondo/runs"]), "");
}
