//! `git_merge`.

use std::process::Command;

use super::*;

fn merge(run: &Run) -> Result<Value, Failure> {
    run.act("git_merge", json!({}))
}

#[test]
fn it_rebases_and_updates_the_checkout_around_the_users_work() {
    let repo = TestRepo::on("trunk");
    let run = Run::isolated(&repo, "r1");
    run.commit("новый файл", "ours\n");
    repo.commit("theirs", "theirs\n");
    repo.write("README.md", "unstaged");
    repo.write("staged", "x");
    repo.git(&["add", "staged"]);

    let output = merge(&run).unwrap();

    assert_eq!(output["head_sha"], repo.git(&["rev-parse", "trunk"]));
    assert_eq!(repo.read("новый файл"), "ours\n");
    assert_eq!(repo.git(&["status", "--porcelain"]), " M README.md\nA  staged");
    repo.commit("later", "later\n");
    assert_eq!(merge(&run).unwrap(), output);
    assert_eq!(repo.git(&["rev-list", "--count", "trunk"]), "4");
    assert!(run.diff().contains("+ours") && !run.diff().contains("+theirs"));
}

#[test]
fn a_base_that_is_not_checked_out_moves_alone() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    let sha = run.commit("a", "x");
    repo.git(&["switch", "--quiet", "--create", "elsewhere"]);
    merge(&run).unwrap();
    assert_eq!(repo.git(&["rev-parse", "main"]), sha);
    assert!(!repo.path().join("a").exists());
    assert_fails(
        Run::in_checkout(&repo, "r2").act("git_merge", json!({"base": "elsewhere"})),
        Code::InvalidInput,
        "itself",
    );
}

#[test]
fn a_conflict_names_its_files_and_changes_nothing() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    let (ours, theirs) = (run.commit("é x", "ours"), repo.commit("é x", "theirs"));
    assert_fails(merge(&run), Code::Conflict, "conflicts with `main` in é x");
    assert_eq!(repo.git(&["rev-parse", "rondo/r1", "main"]), format!("{ours}\n{theirs}"));
    assert_eq!(run.git(&["status", "--porcelain", "--branch"]), "## rondo/r1");
}

#[test]
fn it_refuses_to_overwrite_edited_deleted_untracked_or_ignored_files() {
    let repo = TestRepo::new();
    repo.commit("deleted", "x");
    let run = Run::isolated(&repo, "r1");
    for name in ["README.md", "deleted", "untracked", "ignored"] {
        run.commit(name, "ours");
        repo.write(name, "mine");
    }
    repo.write(".git/info/exclude", "ignored");
    fs::remove_file(repo.path().join("deleted")).unwrap();
    let before = repo.git(&["status", "--porcelain=2", "--branch"]);

    assert_fails(merge(&run), Code::Conflict, "uncommitted README.md, deleted, untracked, ignored in");
    assert_eq!(repo.git(&["status", "--porcelain=2", "--branch"]), before);
    assert_eq!(repo.read("ignored"), "mine");
}

#[test]
fn uncommitted_work_in_the_worktree_is_refused_and_kept() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.write("loose", "x");
    assert_fails(merge(&run), Code::Failed, "uncommitted changes to loose");
    assert!(run.folder().join("loose").exists());
}

#[test]
fn its_own_cut_off_rebase_is_aborted_and_a_persons_is_not() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "x");
    repo.commit("b", "x");
    let stopped = Command::new("git").args(["rebase", "--exec", "false", "main"]).current_dir(run.folder()).output();
    assert!(!stopped.unwrap().status.success());
    assert_fails(merge(&run), Code::Conflict, "a rebase is unfinished");

    for left_behind in ["rondo-rebasing", "index.lock"] {
        fs::write(run.git_path(left_behind), "").unwrap();
    }
    merge(&run).unwrap();
    assert_eq!(repo.git(&["ls-files"]), "README.md\na\nb");
}

#[test]
fn a_fast_forward_that_was_cut_off_before_the_branch_moved_is_finished() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    let sha = run.commit("README.md", "ours");
    repo.git(&["read-tree", "-m", "-u", "HEAD", &sha]);
    merge(&run).unwrap();
    assert_eq!((repo.git(&["rev-parse", "HEAD"]), repo.git(&["status", "--porcelain"])), (sha, String::new()));
}

#[test]
fn thirty_two_runs_at_once_all_land() {
    let repo = &TestRepo::new();
    std::thread::scope(|scope| {
        for id in (0..32).map(|number| format!("r{number}")) {
            scope.spawn(move || {
                let run = Run::isolated(repo, &id);
                run.commit(&id, "x");
                merge(&run).unwrap();
                assert_eq!(run.act("worktree_remove", json!({})).unwrap()["removed"], true);
            });
        }
    });
    assert_eq!(repo.git(&["rev-list", "--count", "main"]), "33");
    assert_eq!((repo.git(&["ls-files"]).lines().count(), repo.git(&["status", "--porcelain"])), (33, String::new()));
}

#[test]
fn a_commit_that_the_user_took_off_the_base_does_not_come_back() {
    for (rewrite, count_and_files) in
        [(["reset", "--hard", "HEAD^"], "3 README.md a"), (["commit", "--amend", "--all"], "4 README.md a oops")]
    {
        let repo = TestRepo::new();
        repo.commit("README.md", "second");
        let dropped = repo.commit("oops", "secret");
        let run = Run::isolated(&repo, "r1");
        run.commit("a", "x");
        repo.write("oops", "mended");
        repo.git(&[&["-c", "core.editor=true"], rewrite.as_slice()].concat());

        let output = merge(&run).unwrap();

        let commits = repo.git(&["rev-list", "main"]);
        assert_eq!(
            format!("{} {}", commits.lines().count(), repo.git(&["ls-files"]).replace('\n', " ")),
            count_and_files
        );
        assert!(!commits.contains(&dropped));
        assert!(run.diff().contains("+x") && !run.diff().contains("oops"));
        assert_eq!(merge(&run).unwrap(), output);
    }
}

#[test]
fn commits_that_the_base_never_had_land_with_the_branch() {
    let repo = TestRepo::new();
    repo.git(&["switch", "--quiet", "--create", "feature"]);
    repo.commit("groundwork", "x");
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "x");
    run.act("git_merge", json!({"base": "main"})).unwrap();
    assert_eq!(repo.git(&["ls-tree", "--name-only", "main"]), "README.md\na\ngroundwork");
}
