//! The clean folder, on real repositories.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rondo_machine::Work;
use rondo_sandbox::process::TAG;
use rondo_sandbox::process::tree::folder_tag;
use rondo_testkit::TestRepo;
use serde_json::json;

use super::clean::{Checked, CleanFolder, Verdict, check_commit};
use crate::testing::Bench;

/// A launch in `repo`, whose check adds a line to the file `checks` beside the repository and then runs `check`.
fn launch(repo: &TestRepo, check: &str) -> Bench {
    let mut bench = Bench::new(Work::RecordFiles, json!({}));
    (bench.request.workspace, bench.request.folder) = (repo.path().into(), repo.path().into());
    bench.request.worktrees_root = repo.beside("worktrees");
    bench.request.workflow.check = Some(format!("echo >> '{}'; {check}", repo.beside("count").display()));
    bench
}

fn count(repo: &TestRepo) -> usize {
    fs::read_to_string(repo.beside("count")).unwrap_or_default().len()
}

fn check(bench: &Bench, commit: &str) -> Checked {
    check_commit(&bench.context(), commit).unwrap().unwrap()
}

#[test]
fn a_pass_is_remembered_until_the_commit_a_setting_or_a_copied_file_changes() {
    let repo = TestRepo::new();
    repo.commit(".gitignore", ".env\n");
    repo.write(".env", "bad");
    let mut bench = launch(&repo, "cat .env; echo why >&2; grep -q good .env");
    bench.request.workflow.copy = vec![".env".into()];
    let first = check(&bench, "main");
    assert!(matches!(&first.verdict, Verdict::Failed { output, .. } if output == "badwhy"), "{first:?}");
    assert_eq!(count(&repo), 2, "a failure is tried again");
    assert_eq!((check(&bench, "main"), count(&repo)), (first, 3));

    repo.write(".env", "good");
    assert!(check(&bench, "main").passed());
    assert_eq!((check(&bench, "main").passed(), count(&repo)), (true, 4));
    bench.request.workflow.setup = Some("true".into());
    check(&bench, "main");
    let commit = repo.commit("a", "x");
    let last = check(&bench, "main");
    assert_eq!((last.commit, last.tree, count(&repo)), (commit, repo.git(&["rev-parse", "main^{tree}"]), 6));
}

#[test]
fn nothing_of_the_checkout_an_earlier_commit_or_an_earlier_check_is_left() {
    let repo = TestRepo::new();
    repo.commit(".gitignore", "dist/\n.venv/\n");
    repo.commit("old", "x");
    repo.write("uncommitted", "x");
    let litter = "mkdir -p dist .venv empty && touch dist/a loose .venv/pyvenv.cfg .venv/CACHEDIR.TAG && chmod 500 dist \
        && git init -q nested && git update-index --skip-worktree README.md && echo edited > README.md \
        && git switch -qc litter";
    let first = check(&launch(&repo, litter), "main");
    assert_eq!((first.verdict, first.made), (Verdict::Passed, vec!["loose".to_owned(), "nested/".into()]));
    let before = repo.git(&["rev-parse", "main"]);
    repo.git(&["rm", "--quiet", "old"]);
    repo.git(&["commit", "--quiet", "--message", "Remove"]);

    let second = check(&launch(&repo, "LC_ALL=C ls -A; cat README.md; false"), "main");

    let Verdict::Failed { output, .. } = second.verdict else { panic!("{second:?}") };
    assert_eq!(output, ".git\n.gitignore\nREADME.md\n# Test");
    assert_eq!(repo.git(&["rev-parse", "litter"]), before);
}

#[test]
fn build_caches_and_the_times_of_unchanged_files_stay_but_finished_programs_go() {
    let repo = TestRepo::new();
    let build = "mkdir -p target/debug/.fingerprint target/debug/deps; cd target; \
        touch CACHEDIR.TAG debug/program debug/deps/object";
    assert!(check(&launch(&repo, build), "main").passed());
    repo.commit("a", "x");
    let warm = "test -e target/debug/deps/object -a ! -e target/debug/program -a ! README.md -nt target/CACHEDIR.TAG";
    assert!(check(&launch(&repo, warm), "main").passed());
}

#[test]
fn setup_runs_anew_for_each_commit() {
    let repo = TestRepo::new();
    repo.commit(".gitignore", "installed/\n");
    repo.commit("manifest", "left right");
    let mut bench = launch(&repo, "test -e installed/left");
    bench.request.workflow.setup = Some("mkdir -p installed; cd installed; touch $(cat ../manifest)".into());
    assert!(check(&bench, "main").passed());
    repo.commit("manifest", "right");
    assert!(!check(&bench, "main").passed());
}

#[test]
fn a_check_that_cannot_start_is_told_apart_and_not_remembered() {
    let repo = TestRepo::new();
    let mut bench = launch(&repo, "no-such-program");
    for _ in 0..2 {
        assert!(matches!(check(&bench, "main").verdict, Verdict::CouldNotStart(why) if why.message.contains("127")));
    }
    bench.request.workflow.setup = Some("exit 3".into());
    assert!(matches!(check(&bench, "main").verdict, Verdict::CouldNotStart(why) if why.message.contains("setup")));
    assert_eq!(count(&repo), 2);
}

#[test]
fn launches_that_ask_at_once_share_one_check() {
    let repo = &TestRepo::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(check(&launch(repo, "sleep 0.2"), "main").passed()));
        }
    });
    assert_eq!(count(repo), 1);
}

#[test]
fn a_check_that_hangs_has_failed() {
    let repo = TestRepo::new();
    let bench = launch(&repo, "sleep 600");
    let context = bench.context();
    let folder = CleanFolder::of(&context, Duration::from_millis(50)).unwrap().unwrap();
    let checked = folder.check_once("main", |_| true).unwrap();
    assert!(matches!(checked.verdict, Verdict::Failed { summary, .. } if summary.contains("timed out")));
}

#[test]
fn what_a_killed_holder_left_running_is_ended_first() {
    let repo = TestRepo::new();
    check(&launch(&repo, "true"), "main");
    let home = fs::read_dir(repo.beside("checks")).unwrap().next().unwrap().unwrap().path();
    let dead = repo.beside("dead launch");
    fs::write(home.join("lock"), dead.to_str().unwrap()).unwrap();
    let tag = format!("{}/1/", folder_tag(&dead));
    let mut orphan = Command::new("sleep").arg("600").env(TAG, tag).process_group(0).spawn().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| check(&launch(&repo, ":"), "main"));
        assert!(!orphan.wait().unwrap().success());
    });
}

#[test]
fn a_submodule_is_as_clean_as_the_rest_and_follows_its_link() {
    let (repo, library) = (TestRepo::new(), TestRepo::new());
    repo.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "--quiet",
        "add",
        library.path().to_str().unwrap(),
        "lib",
    ]);
    repo.git(&["commit", "--quiet", "--message", "Add"]);
    assert!(check(&launch(&repo, "touch lib/litter && rm lib/README.md"), "main").passed());
    assert!(check(&launch(&repo, "test ! -e lib/litter -a -e lib/README.md"), "main").passed());
    library.commit("new", "x");
    repo.git(&["-C", "lib", "pull", "--quiet"]);
    repo.git(&["commit", "--quiet", "--all", "--message", "Move"]);
    assert!(check(&launch(&repo, "test -e lib/new"), "main").passed());
}
