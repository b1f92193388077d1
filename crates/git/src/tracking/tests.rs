//! The tracker, on real repositories.

use rondo_machine::{LeftOut, Omission};
use rondo_testkit::TestRepo;

use super::*;

const SECRET: &str = "sk-decoy-0123456789";
const STEP: Writer = Writer { author: Author::Step, is_agent: false };
const AGENT: Writer = Writer { author: Author::Step, is_agent: true };

fn tracker(test: &TestRepo, owner: Owner) -> Tracker {
    let secrets = Secrets::new([SECRET.to_owned()]).unwrap();
    let options = TrackerOptions { owner, secrets, public: Secrets::default(), base: None, untracked_start: None };
    Repo::open(test.path()).unwrap().track("run", options).unwrap()
}

fn as_writer(tracker: &Tracker, writer: Writer, work: impl FnOnce()) -> Written {
    let writing = tracker.begin(writer).unwrap();
    work();
    writing.end().unwrap()
}

fn commit(tracker: &Tracker, message: &str, key: &str) -> Result<Option<Commit>, Failure> {
    let writing = tracker.begin(Writer { author: Author::Git, is_agent: false }).unwrap();
    let commit = tracker.commit(NewCommit { only: None, message, key, is_bookkeeping: false }, writing.seen());
    writing.end().unwrap();
    commit
}

fn change(tracker: &Tracker) -> Vec<String> {
    let now = tracker.checkpoint().unwrap().checkpoint;
    tracker.repo.changed_files(&now.fork, &now.tree).unwrap()
}

#[test]
fn a_commit_holds_only_what_steps_wrote_and_happens_once() {
    let test = TestRepo::new();
    test.commit(".gitignore", "*.log\n");
    test.commit("old", "x");
    for name in ["staged", "untracked", "README.md"] {
        test.write(name, "new");
    }
    test.git(&["add", "staged"]);
    let tracker = tracker(&test, Owner::User);
    as_writer(&tracker, STEP, || {
        fs::remove_file(test.path().join("old")).unwrap();
        for name in ["*", ":(top)-é x", "a.log"] {
            test.write(name, "new");
        }
    });

    let first = commit(&tracker, "#1 --amend $(id)", "run/step").unwrap().unwrap();
    assert_eq!(first.files, ["*", ":(top)-é x", "old"]);
    assert_eq!(test.git(&["log", "-1", "--format=%s"]), "#1 --amend $(id)");
    let status = test.git(&["status", "--porcelain"]);
    assert_eq!(status, " M README.md\nA  staged\n?? untracked");

    // As if the process had died between the commit and bringing the index up to date.
    test.git(&["reset", "--quiet", "HEAD~", "--", "old"]);
    let again = commit(&tracker, "again", "run/step").unwrap().unwrap();
    assert_eq!(again, Commit { fresh: false, ..first });
    assert_eq!(test.git(&["status", "--porcelain"]), status);
    assert_eq!(commit(&tracker, "other", "run/ste").unwrap(), None);
}

#[test]
fn a_first_commit_works() {
    let test = TestRepo::empty("main");
    let tracker = tracker(&test, Owner::User);
    as_writer(&tracker, STEP, || test.write("a", "x"));
    assert_eq!(commit(&tracker, "First", "k").unwrap().unwrap().files, ["a"]);
}

#[test]
fn a_refusing_hook_is_named_and_sees_no_undeclared_variable() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::User);
    test.hook("pre-commit", "echo \"lint: bad [$CARGO_MANIFEST_DIR]\"; exit 3");
    as_writer(&tracker, STEP, || test.write("a", "x"));
    let error = commit(&tracker, "Add", "k").unwrap_err();
    assert_eq!(error.message, "the pre-commit hook refused the commit: lint: bad []");
    assert_eq!(test.git(&["status", "--porcelain"]), "?? a");
}

#[test]
fn work_that_a_hook_takes_away_is_put_back() {
    for (hook, is_committed) in [
        ("git reset -q --hard; exit 1", false),
        ("git stash -q -u; exit 1", false),
        ("git stash -q; echo more >> edited; echo more >> README.md; exit 1", false),
        ("git checkout -- .; rm diary", true),
    ] {
        let test = TestRepo::new();
        ["edited", "deleted"].iter().for_each(|name| drop(test.commit(name, "old")));
        ["README.md", "diary"].iter().for_each(|name| test.write(name, "mine"));
        let tracker = tracker(&test, Owner::User);
        test.hook("pre-commit", hook);
        as_writer(&tracker, STEP, || {
            ["edited", "sub/new"].iter().for_each(|name| test.write(name, "new"));
            fs::remove_file(test.path().join("deleted")).unwrap();
        });

        let expected = if is_committed { Ok(true) } else { Err(Code::SentBack) };
        assert_eq!(commit(&tracker, "Add", "k").map(|it| it.is_some()).map_err(|it| it.code), expected, "{hook}");
        let files = ["README.md", "diary", "edited", "sub/new"].map(|name| test.read(name));
        assert_eq!(files, ["mine", "mine", "new", "new"], "{hook}");
        assert_eq!(change(&tracker), ["deleted", "edited", "sub/new"], "{hook}");
    }
}

#[test]
fn a_commit_from_which_a_hook_has_unstaged_a_part_is_taken_back() {
    let test = TestRepo::new();
    let (tracker, head) = (tracker(&test, Owner::Rondo), test.git(&["rev-parse", "HEAD"]));
    test.hook("pre-commit", "git stash -q; git stash pop -q");
    as_writer(&tracker, STEP, || ["README.md", "new"].iter().for_each(|name| test.write(name, "new")));
    assert!(commit(&tracker, "Add", "k").unwrap_err().message.ends_with("taken back: README.md"));
    assert_eq!(test.git(&["rev-parse", "HEAD"]), head);
    assert_eq!(change(&tracker), ["README.md", "new"]);
}

#[test]
fn a_commit_from_which_a_passing_hook_has_stashed_files_is_taken_back_and_they_are_restored() {
    for hook in [
        "git stash -q",
        "git stash -q -- README.md",
        "git stash -q; echo more >> README.md; git add -u",
        "git reset -q --hard",
        "git checkout HEAD -- README.md",
    ] {
        let test = TestRepo::new();
        let (tracker, head) = (tracker(&test, Owner::Rondo), test.git(&["rev-parse", "HEAD"]));
        test.hook("pre-commit", hook);
        as_writer(&tracker, STEP, || ["README.md", "new"].iter().for_each(|name| test.write(name, "new")));
        let message = commit(&tracker, "Add", "k").unwrap_err().message;
        assert!(message.contains("taken back: README.md"), "{hook}: {message}");
        assert_eq!(test.git(&["rev-parse", "HEAD"]), head);
        assert_eq!((change(&tracker), test.read("README.md")), (vec!["README.md".into(), "new".into()], "new".into()));
    }
}

#[test]
fn the_only_edit_is_restored_if_a_hook_has_stashed_it_and_rewritten_the_file() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    test.hook("pre-commit", "git stash -q; echo more >> README.md; git add -u");
    as_writer(&tracker, STEP, || test.write("README.md", "new"));
    commit(&tracker, "Add", "k").unwrap_err();
    assert_eq!(test.read("README.md"), "new");
}

#[test]
fn an_edit_to_an_operator_is_no_formatting() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    test.hook("pre-commit", "git checkout HEAD -- README.md");
    as_writer(&tracker, STEP, || ["README.md", "new"].iter().for_each(|name| test.write(name, "# !Test\n")));
    assert_eq!(commit(&tracker, "Add", "k").unwrap_err().code, Code::SentBack);
    assert_eq!(test.read("README.md"), "# !Test\n");
}

#[test]
fn a_formatter_may_undo_the_change_to_one_file() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    test.hook("pre-commit", "echo '# Test' > README.md; git add README.md");
    as_writer(&tracker, STEP, || ["README.md", "new"].iter().for_each(|name| test.write(name, "#  Test")));
    commit(&tracker, "Add", "k").unwrap();
    assert_eq!(test.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "new");
}

#[test]
fn a_missing_identity_says_how_to_set_one() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::User);
    test.git(&["config", "user.name", ""]);
    as_writer(&tracker, STEP, || test.write("a", "x"));
    let error = commit(&tracker, "Add", "k").unwrap_err();
    assert_eq!(error.code, Code::Setup);
    assert!(error.hint.unwrap().contains("user.email"));
}

#[test]
fn checkpoints_leave_the_users_index_alone_and_store_none_of_their_files() {
    let test = TestRepo::new();
    test.write("diary", "private");
    let index = fs::read(test.path().join(".git/index")).unwrap();
    let tracker = tracker(&test, Owner::User);
    as_writer(&tracker, STEP, || test.write("work", "x"));

    assert_eq!(change(&tracker), ["work"]);
    assert_eq!(fs::read(test.path().join(".git/index")).unwrap(), index);
    let objects = test.git(&["cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]);
    assert!(!objects.contains(&test.git(&["hash-object", "diary"])));
    test.git(&["gc", "--quiet", "--prune=now"]);
    assert_eq!(test.git(&["show", "refs/rondo/runs/run:work"]), "x");
}

#[test]
fn the_checks_edits_count_but_never_alone() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    as_writer(&tracker, Writer { author: Author::Check, is_agent: false }, || {
        test.write("README.md", "formatted");
        test.write("report.xml", "passed");
    });
    assert_eq!(change(&tracker), [""; 0]);
    as_writer(&tracker, AGENT, || test.write("work", "x"));
    assert_eq!(change(&tracker), ["README.md", "work"]);
}

#[test]
fn a_secret_is_found_across_the_pieces_of_a_large_file_and_excused_where_the_base_has_it() {
    let test = TestRepo::new();
    test.commit("fixture", SECRET);
    let tracker = tracker(&test, Owner::Rondo);
    let written = as_writer(&tracker, AGENT, || {
        test.write("fixture", &format!("{SECRET}\nmore"));
        test.write("large", &format!("{}{SECRET}", "x".repeat((1 << 20) - 5)));
    });
    assert_eq!(written.newly_left_out, [LeftOut::new("large", Omission::Secret)]);
    assert_eq!(change(&tracker), ["fixture"]);
    assert_eq!(as_writer(&tracker, AGENT, || {}).newly_left_out, []);
}

#[test]
fn what_changes_long_after_a_writer_died_is_not_its_work() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::User);
    for (file, minutes_dead, expected) in [("users", 5, &[][..]), ("steps", 0, &["steps"])] {
        let writing = tracker.begin(STEP).unwrap();
        // A copy of its file has no lock on it, as when its process is gone.
        let dead = tracker.writers_dir().join("dead");
        fs::copy(&writing.presence.file, &dead).unwrap();
        fs::remove_file(&writing.presence.file).unwrap();
        let last_pulse = std::time::SystemTime::now() + std::time::Duration::from_secs(60)
            - std::time::Duration::from_secs(60 * minutes_dead);
        File::open(&dead).unwrap().set_modified(last_pulse).unwrap();
        test.write(file, "x");
        assert_eq!(change(&tracker), expected);
    }
}

#[test]
fn steps_can_have_git_track_an_ignored_file_or_stop_tracking_one() {
    let test = TestRepo::new();
    test.commit("settings", "x");
    test.commit(".gitignore", "bundle.js\n");
    let tracker = tracker(&test, Owner::Rondo);
    as_writer(&tracker, STEP, || {
        test.write("bundle.js", "x");
        test.write(".gitignore", "bundle.js\nsettings\n");
        test.git(&["add", "--force", "bundle.js"]);
        test.git(&["rm", "--quiet", "--cached", "settings"]);
    });
    assert_eq!(commit(&tracker, "Track", "k").unwrap().unwrap().files, [".gitignore", "bundle.js", "settings"]);
    assert_eq!(test.git(&["ls-files"]), ".gitignore\nREADME.md\nbundle.js");
}

#[test]
fn a_new_file_leaves_the_change_when_a_later_step_has_git_ignore_it() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    as_writer(&tracker, AGENT, || test.write("scratch", "x"));
    let written = as_writer(&tracker, AGENT, || test.write(".gitignore", "scratch\n"));
    assert_eq!(change(&tracker), [".gitignore"]);
    assert_eq!(written.newly_left_out, [LeftOut::new("scratch", Omission::Ignored)]);
}

#[test]
fn a_folder_can_become_a_link() {
    let test = TestRepo::new();
    test.commit("old/file", "x");
    let tracker = tracker(&test, Owner::Rondo);
    as_writer(&tracker, STEP, || {
        fs::rename(test.path().join("old"), test.path().join("new")).unwrap();
        std::os::unix::fs::symlink("new", test.path().join("old")).unwrap();
    });
    assert_eq!(commit(&tracker, "Move", "k").unwrap().unwrap().files, ["new/file", "old", "old/file"]);
}

#[test]
fn a_branch_that_a_step_makes_does_not_excuse_its_commits() {
    for writer in [AGENT, STEP] {
        let test = TestRepo::new();
        let tracker = tracker(&test, Owner::Rondo);
        let written = as_writer(&tracker, writer, || {
            test.commit("settings", SECRET);
            test.git(&["branch", "backup"]);
        });
        assert_eq!(written.taken_back, ["settings"]);
    }
}

#[test]
fn an_edit_after_the_look_that_is_passed_on_is_neither_committed_nor_lost() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    let git = Writer { author: Author::Git, is_agent: false };
    as_writer(&tracker, STEP, || {
        test.write("work", "the step's");
    });

    let writing = tracker.begin(git).unwrap();
    test.write("work", "a person's, too late");
    let new = NewCommit { only: None, message: "Work", key: "key", is_bookkeeping: false };
    tracker.commit(new, writing.seen()).unwrap();
    writing.end().unwrap();
    assert_eq!(test.git(&["show", "HEAD:work"]), "the step's");
    assert_eq!(tracker.checkpoint().unwrap().uncommitted, ["work"]);

    commit(&tracker, "More", "other").unwrap();
    let writing = tracker.begin(git).unwrap();
    test.write("work", "later still");
    let failure = tracker.require_committed(writing.seen()).unwrap_err();
    assert!(failure.message.contains("uncommitted changes to work"), "{failure}");
    assert_eq!(test.read("work"), "later still");
}

#[test]
fn a_look_is_taken_anew_once_another_writer_has_been_at_work() {
    let test = TestRepo::new();
    let tracker = tracker(&test, Owner::Rondo);
    let writing = tracker.begin(Writer { author: Author::Git, is_agent: false }).unwrap();
    as_writer(&tracker, STEP, || {
        test.write("work", "the step's");
    });
    let new = NewCommit { only: None, message: "Work", key: "key", is_bookkeeping: false };
    assert_eq!(tracker.commit(new, writing.seen()).unwrap().unwrap().files, ["work"]);
}
