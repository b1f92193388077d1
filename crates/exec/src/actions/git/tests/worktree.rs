//! Making, surveying and removing worktrees.

use rondo_git::{Deletion, Removal, fingerprint, remove_worktree};
use rondo_machine::FilesToApprove;

use super::*;

#[test]
fn planning_names_a_missing_repository_or_first_commit() {
    let (plain, empty) = (tempfile::tempdir().unwrap(), TestRepo::empty("main"));
    let refusal = |folder| plan_worktree(folder, Path::new("trees"), "r1").unwrap_err().message;
    assert!(refusal(plain.path()).contains("needs a git repository"));
    assert!(refusal(empty.path()).contains("no commits"));
}

#[test]
fn a_worktree_gets_its_copies_and_is_set_up_once() {
    let repo = TestRepo::on("trunk");
    repo.commit(".gitignore", ".env*\ncache/\n*.log\n");
    for name in [".env.test", ".env.production", "cache/a/b", "README.md"] {
        repo.write(name, "mine");
    }
    let mut run = Run::planned(&repo, "r1");
    run.request.workflow.copy = vec![".env.test".into(), "cache".into(), "absent".into()];
    run.request.workflow.setup = Some("echo no network >&2; exit 7".into());
    assert_fails(run.make_worktree(), Code::Failed, "[workflow] setup failed");

    run.request.workflow.setup = Some("cat .env.test cache/a/b >> setup.log".into());
    assert_eq!(run.make_worktree().unwrap()["base"], "trunk");
    run.write("README.md", "the agent's");
    run.make_worktree().unwrap();

    assert_eq!(fs::read_to_string(run.folder().join("setup.log")).unwrap(), "minemine");
    assert!(!run.folder().join(".env.production").exists());
    assert_eq!(run.git(&["status", "--porcelain", "--branch"]), "## rondo/r1\n M README.md");
    assert_eq!(repo.read("README.md"), "mine");
}

#[test]
fn a_copy_that_would_be_committed_is_refused() {
    let repo = TestRepo::new();
    repo.write("secret", "x");
    let mut run = Run::planned(&repo, "r1");
    run.request.workflow.copy = vec!["secret".into()];
    assert_fails(run.make_worktree(), Code::Setup, "secret, which the run would commit");
    run.request.workflow.copy = vec!["../outside".into()];
    assert_fails(run.make_worktree(), Code::Setup, "../outside");
}

#[test]
fn a_worktree_that_was_cut_off_at_any_stage_is_finished() {
    let repo = TestRepo::new();
    for (stage, removed, added) in [("a", "index", "index.lock"), ("b", "index", "locked"), ("c", "HEAD", "locked")] {
        let run = Run::isolated(&repo, stage);
        let (removed, added) = (run.git_path(removed), run.git_path(added));
        fs::remove_file(removed).unwrap();
        fs::write(added, "").unwrap();
        fs::remove_file(run.folder().join("README.md")).unwrap();

        run.make_worktree().unwrap();
        assert_eq!(run.git(&["status", "--porcelain", "--branch"]), format!("## rondo/{stage}"));
    }
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 4);
}

#[test]
fn setup_starts_from_the_fetched_base_and_takes_its_tasks() {
    let repo = TestRepo::on("trunk");
    repo.add_remote();
    let ahead = repo.commit("pushed", "x");
    repo.git(&["push", "--quiet", "origin", "trunk"]);
    repo.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    repo.git(&["update-ref", "refs/remotes/origin/trunk", "HEAD"]);
    let mut run = Run::in_checkout(&repo, "r1");
    run.add_task(json!({"title": "One"}));

    let first = run.set_up(json!({"task_ids": ["TASK-1"], "base": ""}));
    assert_eq!((&first["base_ref"], &first["base_sha"]), (&json!("origin/trunk"), &json!(ahead)));
    assert_eq!(first["head_ref"], "orbit/r1");
    assert_eq!((run.first_task().status, run.first_task().job_run_id), (Status::InProgress, Some("r1".into())));

    repo.commit("later", "x");
    repo.git(&["push", "--quiet", "--force", "origin", "trunk"]);
    assert_eq!(run.set_up(json!({"task_ids": ["TASK-1"]})), first);
}

#[test]
fn workers_get_their_own_worktrees_and_bad_names_are_refused() {
    let repo = TestRepo::new();
    let mut run = Run::in_checkout(&repo, "r1");
    let [first, second] = ["each[0]/tree", "each[1]/tree"].map(|path| {
        run.request.launch.path = path.into();
        assert_eq!(run.set_up(json!({"base_sync": "remote"}))["base_ref"], "main");
        run.folder().file_name().unwrap().to_str().unwrap().to_owned()
    });
    assert!(first != second && first.starts_with("r1-"));

    run.request.launch.path = "other".into();
    assert_fails(run.act("worktree_setup", json!({"base": "--detach"})), Code::InvalidInput, "not a valid branch");
    assert_fails(run.act("worktree_setup", json!({"branch_prefix": "-a b"})), Code::InvalidInput, "not a valid branch");
    assert_fails(run.act("worktree_setup", json!({"base": "trunk"})), Code::Setup, "`trunk` does not exist");
}

#[test]
fn a_survey_shows_committed_and_untracked_work_and_notices_later_edits() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.commit("committed", "one\n");
    run.write("untracked", "two\n");

    let files: FilesToApprove =
        serde_json::from_value(run.launch(Bench::new(Work::RecordFiles, json!({}))).unwrap()).unwrap();

    let diff = String::from_utf8(run.host.get(&files.diff.unwrap()).unwrap()).unwrap();
    assert!(diff.contains("+one") && diff.contains("+two"), "{diff}");
    assert_eq!(files.tree, fingerprint(run.folder()).unwrap());
    run.write("untracked", "2wo\n");
    assert_ne!(files.tree, fingerprint(run.folder()).unwrap());
    assert_eq!(Bench::new(Work::RecordFiles, json!({})).output()["diff"], Value::Null);
}

#[test]
fn removal_keeps_work_that_no_ref_holds() {
    let repo = TestRepo::new();
    repo.commit(".gitignore", "*.log\n");
    let run = Run::isolated(&repo, "r1");
    let kept_for = || run.act("worktree_remove", json!({})).unwrap()["reason"].as_str().unwrap().to_owned();
    run.write("build.log", "noise");
    run.write("new", "work\n");
    assert!(kept_for().contains("uncommitted changes to new"));
    run.git(&["switch", "--quiet", "--detach"]);
    run.commit("new", "work\n");
    assert!(kept_for().contains("no branch holds"));
    run.git(&["switch", "--quiet", "--force-create", "rondo/r1"]);

    assert_eq!(remove_worktree(run.folder(), Deletion::DryRun).unwrap(), Removal::Removed);
    assert!(run.folder().exists());
    // As if a removal had been cut off.
    fs::rename(run.folder(), run.folder().with_extension("removing")).unwrap();
    for _ in 0..2 {
        assert_eq!(run.act("worktree_remove", json!({})).unwrap(), json!({"removed": true}));
    }
    assert_eq!(fs::read_dir(&run.request.worktrees_root).unwrap().count(), 0);
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
    assert!(run.diff().contains("+work"));
    assert_fails(Run::in_checkout(&repo, "r2").act("worktree_remove", json!({})), Code::InvalidInput, "not a worktree");
}

#[test]
fn a_large_worktree_is_out_of_the_way_at_once_and_its_files_follow() {
    let repo = TestRepo::new();
    repo.commit(".gitignore", "node_modules/\n");
    let run = Run::isolated(&repo, "r1");
    fs::create_dir(run.folder().join("node_modules")).unwrap();
    for file in 0..5001 {
        fs::write(run.folder().join(format!("node_modules/{file}")), "").unwrap();
    }

    assert_eq!(run.act("worktree_remove", json!({})).unwrap(), json!({"removed": true}));

    assert!(!run.folder().exists());
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
    let left = || fs::read_dir(&run.request.worktrees_root).unwrap().count();
    rondo_testkit::wait_until("its files are gone", || left() == 0);
}

#[test]
fn a_repository_made_inside_a_worktree_is_neither_committed_as_a_link_nor_removed() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.git(&["clone", "--quiet", ".", "lib"]);
    assert_fails(run.act("git_commit", json!({})), Code::Failed, "would leave out: lib/");

    run.git(&["add", "lib"]);
    run.git(&["commit", "--quiet", "--message", "An agent's own commit"]);
    assert_eq!(run.act("worktree_remove", json!({})).unwrap()["removed"], false);
    assert!(run.folder().join("lib/README.md").exists());
}
