//! The git layer, on real repositories.

use std::fs;
use std::time::Instant;

use rondo_machine::Code;
use rondo_sandbox::{Environment, Supervision};
use rondo_testkit::TestRepo;

use super::*;

fn repo() -> (TestRepo, Repo) {
    let test = TestRepo::new();
    let repo = Repo::open(test.path()).unwrap();
    (test, repo)
}

#[test]
fn finds_the_root_and_branches_from_a_subfolder() {
    let test = TestRepo::on("trunk");
    test.write("a/b/file", "x");
    let repo = Repo::open(&test.path().join("a/b")).unwrap();
    assert_eq!(repo.root(), test.path());
    assert_eq!(repo.default_branch().unwrap().as_deref(), Some("trunk"));
    assert_eq!(repo.dirty_files().unwrap(), ["a/b/file"]);

    test.add_remote();
    test.git(&["switch", "--quiet", "--create", "main"]);
    assert_eq!(repo.branch().unwrap().as_deref(), Some("main"));
    assert_eq!(repo.default_branch().unwrap().as_deref(), Some("trunk"));
    assert_eq!(repo.resolve("--all").unwrap(), None);
}

#[test]
fn a_tree_holds_untracked_files_and_leaves_the_index_alone() {
    let (test, repo) = repo();
    test.commit(".gitignore", "*.log\n");
    test.write("новый файл.txt", "привет\n");
    test.write("build.log", "noise");
    let index = fs::read(test.path().join(".git/index")).unwrap();

    let tree = repo.write_tree().unwrap();

    assert_eq!(fs::read(test.path().join(".git/index")).unwrap(), index);
    assert_eq!(repo.changed_files("HEAD", &tree).unwrap(), ["новый файл.txt"]);
    let changes = crate::Changes::between(repo, "HEAD", &tree);
    assert!(changes.diff(crate::DiffLimit::STORED).unwrap().contains("+++ b/новый файл.txt\t\n@@ -0,0 +1 @@\n+привет"));
    assert!(changes.diffstat().unwrap().ends_with("1 file changed, 1 insertion(+)"));
}

#[test]
fn a_fingerprint_follows_content_and_not_ignored_files() {
    let (test, plain) = (TestRepo::new(), tempfile::tempdir().unwrap());
    fs::create_dir(test.path().join("sub")).unwrap();
    for folder in [plain.path(), &test.path().join("sub"), test.path()] {
        fs::write(folder.join(".gitignore"), "*.log\n").unwrap();
        fs::write(folder.join("a"), "one").unwrap();
        let first = fingerprint(folder).unwrap();
        fs::write(folder.join("b.log"), "noise").unwrap();
        assert_eq!(fingerprint(folder).unwrap(), first);
        fs::write(folder.join("a"), "two").unwrap();
        assert_ne!(fingerprint(folder).unwrap(), first);
        fs::write(folder.join("a"), "one").unwrap();
        assert_eq!(fingerprint(folder).unwrap(), first);
    }
    assert_eq!(list_files(plain.path()).unwrap(), [".gitignore", "a"]);
    assert_eq!(list_files(&test.path().join("sub")).unwrap(), [".gitignore", "a"]);
}

#[test]
fn the_lock_excludes_other_worktrees_until_dropped() {
    let (test, repo) = repo();
    let linked = test.beside("linked");
    test.git(&["worktree", "add", "--quiet", linked.to_str().unwrap()]);
    let other = Repo::open(&linked).unwrap();
    assert_eq!(other.main_root().unwrap(), test.path());

    let hurried = GitOptions {
        environment: Environment { folder: linked, declared: Vec::new(), variables: Vec::new() },
        supervision: Supervision { deadline: Some(Instant::now()), ..Supervision::logging_to(test.beside("logs")) },
        hook_confiner: None,
        was_cut_off: false,
    };

    let held = repo.lock().unwrap();
    assert_eq!(other.clone().with_options(hurried).lock().unwrap_err().code, Code::Timeout);
    drop(held);
    other.lock().unwrap();
}
