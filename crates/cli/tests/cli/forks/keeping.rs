//! What a fork keeps that no checkpoint holds, and what it says that it cannot keep.

use std::fs;

use super::{calls, file_of, id, job, project};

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
fn ignored_files_of_kept_steps_come_along_for_as_long_as_they_are_as_they_were() {
    let project = project();
    project.commit(".gitignore", "dist/\nnode_modules/\n__pycache__/\n*.log\n");
    project.commit("pyproject.toml", "");
    project.config("workflow.setup = 'touch setup.log'\nworkflow.check = 'touch check.log'");
    job(
        &project,
        r#"isolation: worktree
steps:
  - {id: cache, run: 'mkdir __pycache__; touch __pycache__/a v gone.log'}
  - {id: check, target: 'activity:workflow_check'}
  - {id: build, run: 'rm gone.log; mkdir dist node_modules; head -c 9 /dev/zero > dist/a.whl; touch node_modules/m'}
  - {id: list, run: 'echo dist/* node_modules/* *.log > manifest; touch later.log'}
  - {id: commit, target: 'activity:git_commit', default_input: {message: Work}}"#,
    );
    let origin = project.json(&["run", "job"]);

    let fork = project.json(&["fork", id(&origin), "--from", "list"]);
    let again = project.json(&["fork", id(&fork), "--from", "commit"]);

    assert_eq!(file_of(&fork, "manifest"), "dist/a.whl node_modules/m setup.log\n");
    assert_eq!([file_of(&again, "dist/a.whl").len(), file_of(&again, "later.log").len()], [9, 0]);
    fs::write(format!("{}/dist/a.whl", origin["worktree"].as_str().unwrap()), "rebuilt").unwrap();
    let refused = project.rondo(&["fork", id(&origin), "--from", "list"]).exits(1);
    refused.tells("`build` wrote what git ignores").tells("(dist/)").tells("--from cache`");
}

#[test]
fn later_items_in_a_shared_folder_are_kept_unless_they_may_have_seen_what_runs_again() {
    for (agent, again) in [("read", "first each[1]/read"), ("write", "first each[1]/write, first each[2]/write")] {
        let project = project();
        job(
            &project,
            &format!(
                "isolation: worktree
steps:
  - id: each
    fan_in: {{join: {{mode: all}}}}
    fan_out: {{items: [x, y, z], max_workers: 1, worker: {{id: {agent}, agent: Go.}}}}"
            ),
        );
        project.json(&["run", "job"]);
        calls(&project);

        let fork = project.rondo(&["fork", "last", "--from", &format!("each[1]/{agent}")]).exits(0);

        assert_eq!(calls(&project), again);
        assert_eq!(
            fork.stderr.contains("will run again, 1 in all: each[2]/write"),
            agent == "write",
            "{}",
            fork.stderr
        );
    }
}
