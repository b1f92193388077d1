//! What a live run needs outlasts every clean-up, and a move of its repository.

use rondo_runtime::runs::{self, NewRun};
use rondo_runtime::{Caller, Home, Runtime, access};

use super::by_hand::*;
use super::*;

const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

#[test]
fn a_run_that_has_not_begun_keeps_its_start_commit() {
    let project = crate::project();
    isolated(&project, &[&sh("read", "cat README.md")]);
    let caller = Caller::local(&Runtime::open(Home::at(&project.home())).unwrap(), "tester");
    let workspace = access::workspace_at(&caller, project.path()).unwrap();
    runs::create(&caller, &workspace, &NewRun { source: "job".into(), prepared: true, ..NewRun::default() }).unwrap();
    project.rondo(&["gc", "--failed", "--older-than", "0"]).exits(0);
    by_hand(&project, project.path(), &format!("echo amended > README.md; git commit -qa --amend -m Other; {PRUNE}"));

    assert_eq!(project.json(&["resume", "last"])["output"]["stdout"], "# Test\n");
    project.rondo(&["gc", "--older-than", "0"]).exits(0).prints("Removed the checkpoints of");
    assert_eq!(project.git(&["for-each-ref", "refs/rondo/runs"]), "");
}

#[test]
fn the_checks_edits_outlast_a_prune_while_no_checkpoint_holds_them() {
    let project = with_agent("echo x > made");
    project.config("workflow.check = 'echo formatted >> README.md; touch -t 202001010000 README.md'");
    let start = head(&project);
    isolated(&project, &[CHECK, ASK, AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    by_hand(&project, project.path(), PRUNE);
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "README.md made");
}

#[test]
fn a_detached_child_keeps_its_finished_parents_worktree_and_checkpoints() {
    let project = with_agent("echo x > made");
    project.job("child", &format!("steps: [{ASK}, {}]", sh("read", "cat made")));
    isolated(
        &project,
        &[AGENT, COMMIT, "{id: call, target: 'activity:invoke_detached', default_input: {job_name: child}}"],
    );
    let run = project.json(&["run", "job"]);
    let child = run["children"][0]["id"].as_str().unwrap();
    project.wait_for_status(child, "waiting");

    project.rondo(&["gc", "--older-than", "0"]).exits(0).prints(&format!("run {child} is waiting"));
    assert!(worktree(&project).exists());
    assert_eq!(project.json(&["approve", child])["output"]["stdout"], "x\n");
    project.rondo(&["gc", "--older-than", "0"]).exits(0);
    assert!(!worktree(&project).exists());
}

#[test]
fn a_worktree_is_not_removed_under_a_step_that_is_at_work_there() {
    let project = crate::project();
    let slow = sh("slow", r#"touch "$HOME/begun"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#);
    project.job("child", &format!("steps: [{slow}]"));
    let call = "{id: call, target: 'activity:invoke_detached', default_input: {job_name: child}}";
    isolated(&project, &[call, &sh("wait", r#"until [ -e "$HOME/begun" ]; do sleep 0.05; done"#), REMOVE]);
    assert_eq!(project.json(&["run", "job"])["output"]["reason"], "a step is still at work in it");
}

#[test]
fn a_worktree_that_git_pruned_while_it_was_out_of_reach_is_taken_up_again() {
    let project = with_agent("echo x > made");
    let start = head(&project);
    isolated(&project, &[AGENT, ASK, COMMIT, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(3);
    let away = "mv ../rondo-home/worktrees ../away; git worktree prune; mv ../away ../rondo-home/worktrees";
    by_hand(&project, project.path(), away);

    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "made");
    assert!(!worktree(&project).exists());
}

/// How many runs and tasks Rondo knows in `folder`.
fn known_in(project: &Project, folder: &std::path::Path) -> [usize; 2] {
    let count = |words: &[&str]| rondo_in(project, folder, words).exits(0).json().as_array().unwrap().len();
    [count(&["runs", "--json"]), count(&["task", "list", "--json"])]
}

#[test]
fn runs_and_tasks_go_with_a_moved_repository_and_not_to_a_copy_or_a_newcomer() {
    for (steps, newcomer_first) in [(&[SET_UP, AGENT, ASK, COMMIT, MERGE][..], true), (&[AGENT, ASK, COMMIT], false)] {
        let project = with_agent("echo x > made");
        job(&project, steps);
        project.rondo(&["task", "add", "Mine"]).exits(0);
        let run = project.rondo(&["run", "job", "--json"]).exits(3).json();
        let (old, copy, moved) = (project.path(), project.beside("copy"), project.beside("moved"));
        by_hand(&project, old, r#"cp -r . ../copy; here=$PWD; cd ..; mv "$here" moved; git clone -q moved "$here""#);

        if newcomer_first {
            assert_eq!(known_in(&project, old), [0, 0]);
        }
        assert_eq!(known_in(&project, &copy), [0, 0]);
        let refused = rondo_in(&project, &copy, &["approve", run["id"].as_str().unwrap()]);
        assert!(refused.stderr.contains("is no longer at"), "{}", refused.stderr);
        assert_eq!([known_in(&project, &moved), known_in(&project, old)], [[1, 1], [0, 0]]);
        rondo_in(&project, &moved, &["approve", "last"]).exits(0);
        assert_eq!(by_hand(&project, &moved, "git show main:made"), "x");
        assert!(!old.join("made").exists());
    }
}
