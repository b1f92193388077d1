//! From `pr_prepare` to `pr_promote`. `pr_open` needs `gh`, and is tested with the whole program.

use super::*;

/// The steps of a pull request's job up to the push, each fed by the one before.
fn publish(run: &Run) -> Result<Value, Failure> {
    let prepared = run.act("pr_prepare", json!({}))?;
    let rebased = run.act("git_rebase", prepared.clone())?;
    assert_eq!(run.act("git_rebase", prepared.clone())?, rebased);
    assert_eq!(rebased["rewritten"], prepared["sync_required"]);
    let input = json!({
        "rewrite_performed": rebased["rewritten"],
        "rewrite_head_before": rebased["head_sha_before"],
        "expected_remote_sha": rebased["remote_sha_before"],
    });
    run.act("git_push", input)
}

fn advance_base(repo: &TestRepo, name: &str) {
    repo.commit(name, "x");
    repo.git(&["push", "--quiet", "origin", "main"]);
}

#[test]
fn a_branch_is_pushed_once_and_again_after_a_rebase() {
    let repo = TestRepo::new();
    let remote = repo.add_remote();
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "x");
    assert_eq!(publish(&run).unwrap()["decision"], "performed");
    assert_eq!(publish(&run).unwrap()["decision"], "reused");

    advance_base(&repo, "b");
    let prepared = run.act("pr_prepare", json!({})).unwrap();
    assert_eq!((&prepared["commits_behind"], &prepared["commits_ahead"]), (&json!(1), &json!(1)));
    assert_eq!(publish(&run).unwrap()["force_with_lease"], true);
    assert_eq!(git(&remote, &["ls-tree", "--name-only", "rondo/r1"]), "README.md\na\nb");
}

#[test]
fn a_push_never_discards_somebody_elses_commit() {
    let repo = TestRepo::new();
    let remote = repo.add_remote();
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "x");
    let theirs = run.commit("theirs", "x");
    publish(&run).unwrap();
    run.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    advance_base(&repo, "b");

    assert_fails(publish(&run), Code::Conflict, "this push would discard");
    assert_eq!(git(&remote, &["rev-parse", "rondo/r1"]), theirs);
}

#[test]
fn the_base_can_be_pushed_from_a_worktree_after_the_merge() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    let sha = run.commit("a", "x");
    let push = |branch| run.act("git_push", json!({"branch": branch}));
    assert_fails(push("main"), Code::Setup, "no remote");
    let remote = repo.add_remote();
    repo.git(&["remote", "set-url", "origin", "../origin.git"]);
    assert_fails(push("--mirror"), Code::InvalidInput, "not a valid branch");
    run.act("git_merge", json!({})).unwrap();
    push("main").unwrap();
    assert_eq!(git(&remote, &["rev-parse", "main"]), sha);

    fs::remove_dir_all(remote).unwrap();
    assert_fails(push("main"), Code::Failed, "cannot read the remote `origin`");
}

#[test]
fn promotion_comments_once() {
    let repo = TestRepo::new();
    let mut run = Run::in_checkout(&repo, "r1");
    run.add_task(json!({"title": "One"}));
    run.set_up(json!({"task_id": "TASK-1"}));
    assert_fails(run.act("pr_promote", json!({})), Code::InvalidInput, "no pull request");
    for key in ["performed_task_ids", "reused_task_ids"] {
        assert_eq!(run.act("pr_promote", json!({"pr_number": 7})).unwrap()[key], json!(["TASK-1"]));
    }
    let task = run.first_task();
    assert_eq!((task.status, task.comments.len(), &*task.comments[0].text), (Status::Review, 1, "Pull request #7"));
}
