//! Jobs made of git and task actions, and `rondo gc`.

use std::fs;
use std::path::PathBuf;

use rondo_testkit::{Project, git, step};
use serde_json::{Value, json};

use crate::project;

/// The output of one built-in activity.
fn act(project: &Project, name: &str, input: Value) -> Value {
    project.json(&["run", &format!("activity:{name}"), "--input-json", &input.to_string()])["output"].clone()
}

#[test]
fn a_bundle_of_tasks_is_committed_merged_and_its_base_pushed() {
    let project = project();
    let remote = project.add_remote();
    project.shipping_crew(r#"touch "$ORBIT_TASK_ID""#, ":");
    let ids = ["One", "Two"].map(|title| project.add_task(json!({"title": title})));
    project.job(
        "bundle",
        r#"
        default_input: {task_ids: []}
        steps:
          - {id: tree, target: "activity:worktree_setup"}
          - id: each
            loop:
              items: "{{ input.task_ids }}"
              max_iterations: 9
              steps:
                - id: implement
                  target: activity:agent_implement
                  default_input: {task_id: "{{ item }}", workspace_path: "{{ steps.tree.output.workspace_path }}"}
          - {id: commit, target: "activity:git_commit", default_input: {workspace_path: "{{ steps.tree.output.workspace_path }}"}}
          - {id: merge, target: "activity:git_merge", default_input: {workspace_path: "{{ steps.tree.output.workspace_path }}"}}
          - id: push
            target: activity:git_push
            default_input: {workspace_path: "{{ steps.tree.output.workspace_path }}", branch: main}"#,
    );

    let run = project.json(&["run", "bundle", "--task", &ids[0], "--task", &ids[1]]);

    assert_eq!(step(&run, "commit")["output"]["committed_task_ids"], json!(ids));
    assert_eq!(git(&remote, &["ls-tree", "--name-only", "main"]), "README.md\nTASK-1\nTASK-2");
    assert!(git(&remote, &["log", "-1", "--format=%B"]).contains("- One [TASK-1]\n- Two [TASK-2]"));
}

#[test]
fn a_commit_in_the_checkout_leaves_the_users_files_out() {
    let project = project();
    project.shell("generate", "touch generated");
    project.job("j", "steps: [{id: a, target: 'activity:generate'}, {id: b, target: 'activity:git_commit'}]");
    project.write("README.md", "mine");
    assert_eq!(project.json(&["run", "j"])["output"]["committed_files"], json!(["generated"]));
    assert_eq!(project.git(&["status", "--porcelain"]), " M README.md\n?? .orbit/");
}

#[test]
fn a_reservation_holds_off_others_until_it_is_released() {
    let project = project();
    project.add_task(json!({"title": "One", "context_files": ["dir:src"]}));
    project.add_task(json!({"title": "Two", "context_files": ["src/a.rs"], "priority": "high"}));
    project.add_task(json!({"title": "Three", "dependencies": ["TASK-1"]}));
    let reserve = |id: &str| act(&project, "reserve_locks", json!({"task_ids": [id]}));
    let ready = |input| act(&project, "list_backlog_tasks", input)["bundles"].clone();
    assert_eq!(ready(json!({})), json!([["TASK-2"], ["TASK-1"]]));
    assert_eq!(ready(json!({"max_tasks": 1, "task_ids": ["TASK-1", "TASK-3"]})), json!([["TASK-1"]]));

    let held = reserve("TASK-1");
    assert_eq!(held["reserved_files"], json!(["dir:src"]));
    let refused = reserve("TASK-2");
    assert_eq!((&refused["reserved"], &refused["conflicts"][0]["task_id"]), (&json!(false), &json!("TASK-1")));
    assert_eq!(reserve("TASK-3")["waiting_on_deps"], json!(["TASK-1"]));
    assert_eq!(ready(json!({})), json!([]));

    assert_eq!(act(&project, "release_locks", json!({"reservation_id": held["reservation_id"]}))["released"], true);
    assert_eq!(act(&project, "reserve_locks", json!({"task_ids": ["TASK-2"], "ttl_seconds": 1}))["reserved"], true);
    rondo_testkit::wait_until("it expires", || reserve("TASK-1")["reserved"] == true);
}

#[test]
fn gc_removes_a_clean_folder_that_has_long_been_unused() {
    let project = project();
    project.config("workflow.check = 'true'");
    project.job("j", "isolation: worktree\nsteps: [{id: edit, run: touch new}, {id: land, target: 'activity:land'}]");
    project.rondo(&["run", "j"]).exits(0);
    project.rondo(&["gc"]).exits(0);
    assert!(project.git(&["worktree", "list"]).contains("checks"));
    project.rondo(&["gc", "--older-than", "0"]).exits(0).prints("/clean");
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn gc_removes_only_what_no_run_needs_and_a_ref_holds() {
    let project = project();
    project.shell("edit", r#"echo log; touch new; [ "$INPUT_END" = loose ] || { git add new; git commit -qm New; }"#);
    project.shell("verdict", r#"[ "$INPUT_END" != fail ]"#);
    project.job(
        "j",
        r#"
        isolation: worktree
        steps:
          - {id: edit, target: "activity:edit"}
          - {id: ask, when: "{{ input.end }} == wait", spec: {type: approval}}
          - {id: verdict, target: "activity:verdict"}"#,
    );
    let runs = ["done", "loose", "fail", "wait"]
        .map(|end| project.rondo(&["run", "j", "--json", "--input", &format!("end={end}")]).json());
    let left = || runs.each_ref().map(|run| PathBuf::from(run["worktree"].as_str().unwrap()).exists());
    let done = runs[0]["id"].as_str().unwrap();

    project
        .rondo(&["gc", "--dry-run"])
        .exits(0)
        .prints("Would remove 1 worktree, 0 merged branches")
        .prints("uncommitted changes to new");
    project.rondo(&["gc", "--older-than", "1"]).exits(0);
    assert_eq!(left(), [true; 4]);
    project.rondo(&["gc"]).exits(0);
    assert_eq!(left(), [false, true, true, true]);
    project.rondo(&["logs", done]).exits(0).prints("log");

    let stray = project.home().join("store/blobs").join("0".repeat(64));
    fs::File::create(&stray).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let swept = project.json(&["gc", "--failed", "--older-than", "0"]);
    assert_eq!(left(), [false, true, false, true]);
    assert_eq!((swept["logs"].as_array().unwrap().len(), stray.exists()), (3, false));
    project.rondo(&["diff", done]).exits(0).prints("b/new");
    assert_eq!(project.show(done)["status"], "completed");
    project.rondo(&["approve", runs[3]["id"].as_str().unwrap()]).exits(0);

    let [failed, worktree, branch] = ["id", "worktree", "branch"].map(|key| runs[2][key].as_str().unwrap());
    project.rondo(&["resume", failed]).exits(1).tells(&format!("git worktree add '{worktree}' BRANCH"));
    project.git(&["worktree", "add", worktree, branch]);
    project.rondo(&["resume", failed]).exits(1).tells("exited with code 1");
}
