//! What a fork keeps that no checkpoint holds, and what it says that it cannot keep.

use std::fs;

use super::{file_of, id, job, project};

#[test]
fn a_commit_by_hand_on_a_kept_changes_branch_is_adopted_by_the_fork_too() {
    let project = project();
    job(
        &project,
        r#"isolation: worktree
steps:
  - {id: up, isolation: worktree, merge: false, run: 'echo up > up'}
  - {id: gate, run: 'test -e "$HOME/go"'}
  - {id: adopt, target: 'activity:git_adopt', default_input: {change: '{{ steps.up.change }}'}}"#,
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    let branch = project.git(&["branch", "--list", "--format=%(refname:short)", &format!("*{}-up*", id(&origin))]);
    let mend = project.user_home().join("mend");
    let mend = mend.to_str().unwrap();
    project.git(&["worktree", "add", mend, branch.trim()]);
    fs::write(format!("{mend}/hand"), "mended").unwrap();
    project.git(&["-C", mend, "add", "hand"]);
    project.git(&["-C", mend, "commit", "-m", "Mend"]);
    project.git(&["worktree", "remove", mend]);
    fs::write(project.user_home().join("go"), "").unwrap();
    project.rondo(&["resume", id(&origin)]).exits(0);

    let fork = project.json(&["fork", id(&origin), "--from", "adopt"]);
    let again = project.json(&["fork", id(&fork), "--from", "adopt"]);

    for run in [fork, again] {
        assert_eq!(["up", "hand"].map(|name| file_of(&run, name)), ["up\n", "mended"]);
    }
}

#[test]
fn ignored_files_of_kept_steps_are_named_and_hold_the_fork_back() {
    let project = project();
    project.commit(".gitignore", "dist/\n__pycache__/\n*.log\n");
    project.commit("pyproject.toml", "");
    project.config("workflow.setup = 'touch setup.log'\nworkflow.check = 'touch check.log'");
    job(
        &project,
        r#"isolation: worktree
steps:
  - {id: cache, run: 'mkdir __pycache__; touch __pycache__/a v'}
  - {id: check, target: 'activity:workflow_check'}
  - {id: build, run: 'mkdir dist; head -c 9 /dev/zero > dist/a.whl'}
  - {id: list, run: 'ls dist > manifest || true'}
  - {id: out, run: 'test -e "$HOME/go"'}
  - {id: land, target: 'activity:land', default_input: {message: Work}}"#,
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    fs::write(project.user_home().join("go"), "").unwrap();

    let fork = project.rondo(&["fork", id(&origin), "--from", "list"]).exits(3);
    fork.tells("git ignores: dist/a.whl. If a later step needs them, fork from `build`");

    let whole = project.rondo(&["fork", id(&origin), "--from", "build"]).exits(0);
    assert!(!whole.stderr.contains("lacks"), "{}", whole.stderr);
    assert_eq!(project.read("manifest"), "a.whl\n");
}

#[test]
fn finished_items_that_will_run_again_are_counted_first() {
    let project = project();
    job(
        &project,
        "isolation: worktree
steps:
  - id: each
    fan_in: {join: {mode: all}}
    fan_out: {items: [w, x, y, z], max_workers: 1, worker: {id: item, run: 'true'}}",
    );
    project.json(&["run", "job"]);

    let fork = project.rondo(&["fork", "last", "--from", "each[1]/item"]).exits(0);

    fork.tells("will run again, 2 in all: each[2]/item, each[3]/item");
}
