//! Moving a checkout and copying commits, on real repositories.

use std::fs;
use std::os::unix::fs::symlink;

use rondo_machine::Failure;
use rondo_testkit::TestRepo;

use super::files::Plan;
use super::{Opened, Replayed};
use crate::Repo;

fn shell(repo: &TestRepo, script: &str) -> String {
    let mut command = std::process::Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(repo.path()).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

/// Commits what `script` does on a new branch, goes back to `main`, and gives the commit.
fn branch(repo: &TestRepo, name: &str, script: &str) -> String {
    shell(repo, &format!("git switch -qc {name}; {script}; git add -A; git commit -qm {name}; git switch -q main"));
    repo.git(&["rev-parse", name])
}

fn fast_forward(repo: &TestRepo, to: &str) -> Result<(), Failure> {
    let open = Repo::open(repo.path()).unwrap();
    open.fast_forward("main", &repo.git(&["rev-parse", "main"]), to, &open.lock().unwrap())
}

/// All that a person can see of the checkout, and what Rondo may have left in its git folder.
fn state(repo: &TestRepo) -> String {
    let files = "find . -name .git -prune -o -print | sort; find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cat";
    shell(repo, &format!("git status --porcelain=2 --branch; {files}; find .git -name '*.lock' -o -name '*rondo*'"))
}

/// A repository, and a commit that changes its files in every way.
fn with_every_kind_of_change() -> (TestRepo, String) {
    let repo = TestRepo::new();
    shell(
        &repo,
        "mkdir -p folder/deep gone; for f in edited deleted file mode folder/deep/a gone/a; do echo old > $f; done
        ln -s gone link; git add -A; git commit -qm Start",
    );
    let to = branch(
        &repo,
        "next",
        r#"echo new > edited; rm -r deleted file folder gone link; mkdir -p file link new/deep; chmod +x mode
        for f in file/a folder link/a new/deep/a; do echo new > $f; done; ln -s edited new/link"#,
    );
    (repo, to)
}

#[test]
fn a_move_leaves_what_git_would() {
    let ((ours, to), (theirs, _)) = (with_every_kind_of_change(), with_every_kind_of_change());
    fast_forward(&ours, &to).unwrap();
    theirs.git(&["merge", "--quiet", "--ff-only", "next"]);
    let without_commit = |repo: &TestRepo| state(repo).split_once('\n').unwrap().1.to_owned();
    assert_eq!(without_commit(&ours), without_commit(&theirs));
    assert_eq!(ours.git(&["rev-parse", "HEAD", "ORIG_HEAD"]), ours.git(&["rev-parse", "next", "next~"]));
    assert_eq!(ours.git(&["diff-files", "--name-only"]), "");
}

#[test]
fn a_filter_or_hook_that_fails_leaves_the_checkout_as_it_was() {
    let fill_disk = "git config filter.f.smudge 'head -c 2; false'; git config filter.f.clean cat
        git config filter.f.required true; echo 'folder filter=f' > .git/info/attributes";
    let veto = "printf '#!/bin/sh\\nexit 1' > .git/hooks/reference-transaction; chmod +x .git/hooks/*";
    // The reflog is written after the files have been exchanged.
    let no_room_for_the_reflog = "ln -sf /dev/full .git/logs/refs/heads/main";
    let faults = [fill_disk, veto].into_iter().chain(cfg!(target_os = "linux").then_some(no_room_for_the_reflog));
    for fault in faults {
        let (repo, to) = with_every_kind_of_change();
        shell(&repo, &format!("echo mine > README.md; git add README.md; {fault}"));
        let before = state(&repo);
        assert!(fast_forward(&repo, &to).is_err(), "{fault}");
        assert_eq!(state(&repo), before, "{fault}");
    }
}

#[test]
fn an_exchange_is_undone_from_every_point_and_a_later_edit_stays() {
    let (repo, to) = with_every_kind_of_change();
    let (open, before) = (Repo::open(repo.path()).unwrap(), state(&repo));
    let stage = || Plan::of(&open, "main", &to).unwrap().stage(&open, &to).unwrap();
    for file in repo.git(&["diff", "--name-only", "--no-renames", "--diff-filter=d", "main", &to]).lines() {
        let exchange = stage();
        fs::remove_file(repo.path().join(".rondo-moving/new").join(file)).unwrap();
        assert!(exchange.carry_out().is_err());
        exchange.undo().unwrap();
        super::files::Exchange::clear(repo.path()).unwrap();
        // A folder that was made for the missing file holds nothing, so git does not see it.
        shell(&repo, "rm -rf new");
        assert_eq!(state(&repo), before, "{file}");
    }
    let exchange = stage();
    exchange.carry_out().unwrap();
    repo.write("edited", "mine");
    exchange.undo().unwrap();
    assert_eq!((repo.git(&["status", "--porcelain"]), repo.read("edited")), (" M edited".into(), "mine".into()));
}

#[test]
fn nothing_of_the_users_is_displaced_or_written_through() {
    let outside = tempfile::tempdir().unwrap();
    for (mine, named) in [
        ("echo mine > folder/deep/ignored; echo ignored > .git/info/exclude", "folder/deep/ignored"),
        ("echo mine > new", "new"),
        ("git update-index --assume-unchanged edited; echo my own > edited", "edited"),
        ("", "new"),
    ] {
        let (repo, to) = with_every_kind_of_change();
        shell(&repo, mine);
        if mine.is_empty() {
            symlink(outside.path(), repo.path().join("new")).unwrap();
        }
        let before = state(&repo);
        let refusal = fast_forward(&repo, &to).unwrap_err();
        assert!(refusal.message.contains(named), "{refusal}");
        assert_eq!(state(&repo), before);
    }
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_commit_cannot_put_a_link_where_the_new_files_are_kept() {
    let repo = TestRepo::new();
    let to = branch(&repo, "next", "ln -s .git .rondo-moving");
    let before = state(&repo);
    assert!(fast_forward(&repo, &to).unwrap_err().message.contains("a name that Rondo needs"));
    assert_eq!(state(&repo), before);
}

#[test]
fn a_base_that_is_being_rebased_stays() {
    let (repo, to) = with_every_kind_of_change();
    shell(&repo, "git rebase -q --exec false HEAD~ || true");
    assert!(fast_forward(&repo, &to).unwrap_err().message.contains("being rebased"));
}

#[test]
fn a_copy_keeps_its_author_and_follows_a_rename_and_touches_nothing() {
    let repo = TestRepo::new();
    shell(&repo, "seq 20 > a; git add a; git commit -qm Start");
    let start = repo.git(&["rev-parse", "main"]);
    shell(
        &repo,
        "git switch -qc mine; echo 21 >> a; git commit -qam 'Mine\n\nWhy' --author 'É <e@x>' --date '2001-02-03 +0100'",
    );
    shell(&repo, "git switch -q main; git mv a b; git commit -qm Rename");
    let (open, before) = (Repo::open(repo.path()).unwrap(), state(&repo));
    let [head, onto] = ["mine", "main"].map(|name| repo.git(&["rev-parse", name]));

    let Replayed::Commit(copy) = open.replay(&start, &head, &onto).unwrap() else { panic!() };

    let show = |commit: &str| repo.git(&["log", "-1", "--format=%an %ae %ai %B", commit]);
    assert_eq!((show(&copy), state(&repo)), (show(&head), before));
    assert!(repo.git(&["show", &format!("{copy}:b")]).ends_with("21"));
    assert_eq!(open.replay(&start, &head, &copy).unwrap(), Replayed::Commit(copy));
}

#[test]
fn what_a_person_resolved_in_a_merge_commit_outlasts_a_rebase() {
    let repo = TestRepo::new();
    branch(&repo, "mine", "echo mine > README.md");
    repo.commit("README.md", "theirs\n");
    shell(
        &repo,
        "git switch -q mine; git merge -q main || true; echo both > README.md; git commit -qam Merge; git switch -q main",
    );
    let onto = repo.commit("later", "x");
    repo.git(&["switch", "--quiet", "mine"]);
    let open = Repo::open(repo.path()).unwrap();
    assert!(open.rebase("mine", "main", &onto, &open.lock().unwrap()).unwrap().is_none());
    assert_eq!((repo.read("README.md"), repo.git(&["rev-parse", "HEAD~"])), ("both\n".into(), onto));
}

#[test]
fn a_file_that_one_side_deleted_gets_markers_and_a_binary_one_is_left_to_a_person() {
    for (mine, theirs, expected) in [
        ("echo mine > README.md", "git rm -q README.md", Opened::Marked(vec!["README.md".into()])),
        ("rm README.md", "echo theirs > README.md", Opened::Marked(vec!["README.md".into()])),
        (r"printf 'a\0' > README.md", r"printf 'b\0' > README.md", Opened::NotText),
    ] {
        let repo = TestRepo::new();
        let head = branch(&repo, "mine", mine);
        shell(&repo, &format!("{theirs}; git commit -qam Theirs; git switch -q mine"));
        let (open, onto) = (Repo::open(repo.path()).unwrap(), repo.git(&["rev-parse", "main"]));
        let lock = open.lock().unwrap();
        let conflict = open.rebase("mine", "main", &onto, &lock).unwrap().unwrap();
        assert_eq!(open.open_conflict("mine", "main", &onto, &conflict, &lock).unwrap(), expected);
        assert_eq!(repo.git(&["status", "--porcelain", "--branch"]), "## mine");
        match expected {
            Opened::Marked(files) => assert_eq!(open.marked_files(&onto, "HEAD").unwrap(), files),
            _ => assert_eq!(repo.git(&["rev-parse", "HEAD"]), head),
        }
    }
}

#[test]
fn only_new_markers_count_and_an_attribute_allows_them() {
    let repo = TestRepo::new();
    repo.commit("known", "<<<<<<< a\n>>>>>>> b\n");
    repo.commit(".gitattributes", "fixture conflict-marker-size=32\n");
    let from = repo.git(&["rev-parse", "main"]);
    repo.git(&["mv", "known", "moved"]);
    repo.git(&["commit", "--quiet", "--message", "Move"]);
    repo.commit("heading.rst", "Heading\n=======\n>>> print(1)\n");
    repo.commit("fixture", "<<<<<<< a\n");
    repo.commit("half", "kept\n>>>>>>> b\r\n");
    assert_eq!(Repo::open(repo.path()).unwrap().marked_files(&from, "HEAD").unwrap(), ["half"]);
}
