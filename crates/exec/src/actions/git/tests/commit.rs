//! `git_commit`.

use rondo_machine::{Continuation, Reason};

use super::*;

#[test]
fn it_commits_once_under_the_title_of_the_worktrees_task() {
    let repo = TestRepo::new();
    let mut run = Run::in_checkout(&repo, "r1");
    run.add_task(json!({"title": "--amend `x` $(y) é"}));
    let base = run.set_up(json!({"task_id": "TASK-1"}))["base_sha"].clone();
    run.write("a b ж", "x");
    let input = json!({"job_run_id": "r1", "base_sha": base, "allow_moved_head": false});

    let output = run.act("git_commit", input.clone()).unwrap();

    assert_eq!((&output["committed_files"], &output["committed_task_ids"]), (&json!(["a b ж"]), &json!(["TASK-1"])));
    assert_eq!(run.act("git_commit", input).unwrap(), output);
    assert_eq!(run.git(&["log", "--format=%s", "main.."]), "--amend `x` $(y) é [TASK-1]");
}

#[test]
fn locks_are_cleared_only_after_the_step_was_cut_off() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.write("a", "x");
    for lock in ["index.lock", "HEAD.lock", "refs/heads/rondo/r1.lock"] {
        fs::write(run.git_path(lock), "").unwrap();
    }
    assert_fails(run.act("git_commit", json!({})), Code::Failed, ".lock");

    let mut bench = Bench::action("git_commit", json!({}), json!({}));
    bench.request.launch.continuation = Some(Continuation { reason: Reason::CutOff, conversation: None });
    assert_eq!(run.launch(bench).unwrap()["committed_files"], json!(["a"]));
}

#[test]
fn no_change_is_a_failure_unless_it_was_declared() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.add_task(json!({"title": "Look", "tags": ["no-diff-expected"]}));
    for input in [json!({}), json!({"no_change_reason": " "}), json!({"no_change_reason": null})] {
        assert_fails(run.act("git_commit", input), Code::Failed, "nothing to commit");
    }
    for input in [json!({"allow_empty": true}), json!({"no_change_reason": "Done"}), json!({"task_id": "TASK-1"})] {
        assert_eq!(run.act("git_commit", input).unwrap()["skipped_no_diff_expected"], true);
    }
}

#[test]
fn an_agents_own_commit_counts_unless_the_step_forbids_it() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.write("README.md", "x");
    run.git(&["commit", "--quiet", "--all", "--message", "Mine"]);
    assert_eq!(run.act("git_commit", json!({})).unwrap()["decision"], "already_committed");
    assert_fails(run.act("git_commit", json!({"allow_moved_head": false})), Code::Policy, "has made commits");
}

#[test]
fn per_task_commits_follow_context_files() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.add_task(json!({"title": "One", "context_files": ["file:a"]}));
    run.add_task(json!({"title": "Two", "context_files": ["dir:untouched"]}));
    run.write("a", "x");
    run.write("ab", "x");
    let commit = |scope| run.act("git_commit", json!({"scope": scope, "task_ids": ["TASK-1", "TASK-2"]})).unwrap();

    let output = commit("per_task");
    assert_eq!((&output["committed_files"], &output["skipped_task_ids"]), (&json!(["a"]), &json!(["TASK-2"])));
    assert_eq!(commit("per_task_finalize")["committed_files"], json!(["ab"]));
}

#[test]
fn in_the_checkout_it_leaves_out_the_users_own_work() {
    let repo = TestRepo::new();
    repo.write("mine", "x");
    repo.git(&["add", "mine"]);
    let mut run = Run::in_checkout(&repo, "r1");
    run.request.dirty_at_start = vec!["mine".into()];
    run.request.may_commit = false;
    run.write("generated", "x");
    assert_eq!(run.act("git_commit", json!({})).unwrap()["committed"], false);

    run.request.may_commit = true;
    assert_eq!(run.act("git_commit", json!({"message": "Generate"})).unwrap()["committed_files"], json!(["generated"]));
    assert_eq!(repo.git(&["status", "--porcelain"]), "A  mine");
}

#[test]
fn a_hook_that_hangs_ends_with_the_steps_timeout() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    repo.hook("pre-commit", "sleep 600");
    run.write("a", "x");
    let mut bench = Bench::action("git_commit", json!({}), json!({}));
    bench.request.launch.timeout_ms = Some(300);
    assert_fails(run.launch(bench), Code::Timeout, "git commit");
    assert_eq!(run.git(&["status", "--porcelain"]), "?? a");
}
