//! What the user does with git around a run.

use super::*;

const PAUSE: &str = "{id: pause, spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: Which}]}}}}";
const GO_ON: [&str; 4] = ["answer", "last", "--answers", r#"{"word": "go"}"#];

/// A run in the checkout that has edited `README.md` and made `made`, and waits before its commit.
fn waiting() -> Project {
    let project = with_agent("echo step >> README.md; echo x > made");
    job(&project, &[AGENT, PAUSE, COMMIT]);
    project.rondo(&["run", "job"]).exits(3);
    project
}

#[test]
fn a_file_that_git_takes_as_unchanged_is_watched_like_any_other() {
    for mark in ["--assume-unchanged", "--skip-worktree"] {
        let project = with_agent("echo step >> README.md; echo x > made");
        let start = head(&project);
        project.git(&["update-index", mark, "README.md"]);
        job(&project, &[AGENT, COMMIT]);
        project.rondo(&["run", "job"]).exits(0);
        assert_eq!(merged_since(&project, &start), "README.md made", "{mark}");

        project.git(&["update-index", mark, "README.md"]);
        project.write("README.md", "private\n");
        project.rondo(&["run", "job"]).exits(1).tells("both you and the run have changed README.md");
    }
}

#[test]
fn half_a_change_is_not_committed_while_the_user_has_stashed_the_other() {
    let project = waiting();
    let start = head(&project);
    project.git(&["stash", "--quiet"]);
    project.rondo(&GO_ON).exits(1).tells("both you and the run have changed README.md");
    assert_eq!(head(&project), start);

    project.git(&["stash", "pop", "--quiet"]);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "README.md made");
}

#[test]
fn a_user_who_discards_a_file_settles_that_by_committing_the_rest() {
    let project = waiting();
    project.git(&["restore", "README.md"]);
    project.rondo(&GO_ON).exits(1);
    project.git(&["add", "made"]);
    project.git(&["commit", "--quiet", "--message", "Only this"]);
    let resumed = project.rondo(&["resume", "last"]);
    assert!(!resumed.stderr.contains("both you"), "{}", resumed.stderr);
    assert_eq!(project.git(&["status", "--porcelain", "README.md", "made"]), "");
}

#[test]
fn nothing_is_committed_on_a_branch_that_the_user_has_switched_to() {
    let project = waiting();
    let start = head(&project);
    project.git(&["switch", "--quiet", "--create", "other"]);
    project.rondo(&GO_ON).exits(1).tells("git switch main");

    project.git(&["switch", "--quiet", "main"]);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(
        (merged_since(&project, &start), project.git(&["rev-parse", "other"])),
        ("README.md made".into(), start)
    );
}

#[test]
fn a_stash_that_an_agent_takes_is_neither_delivered_nor_lost() {
    for takes in ["git stash pop -q", "git stash apply -q", "git stash pop -q; git add -A; git commit -qm All"] {
        let project = with_agent(&format!("echo x > made; {takes}"));
        let start = head(&project);
        project.write("README.md", "private\n");
        project.write("draft", "private\n");
        project.git(&["stash", "push", "--quiet", "--message", "mine", "--include-untracked", "README.md", "draft"]);
        let stashes = project.git(&["stash", "list", "--format=%H %gs"]);
        isolated(&project, &[AGENT, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(1).tells("README.md").tells("draft");
        assert_eq!((head(&project), project.git(&["stash", "list", "--format=%H %gs"])), (start.clone(), stashes));

        rondo_testkit::git(&worktree(&project), &["checkout", "--quiet", "HEAD", "README.md"]);
        fs::remove_file(worktree(&project).join("draft")).unwrap();
        project.rondo(&["resume", "last"]).exits(0);
        assert_eq!(merged_since(&project, &start), "made", "{takes}");
    }
}

#[test]
fn a_stash_is_known_again_in_part_and_in_a_later_version_of_its_file() {
    let cases = [
        ("git stash pop -q; git checkout -q HEAD .", 0),
        ("git stash clear", 0),
        ("git stash pop -q; git checkout -q HEAD README.md", 1),
        ("git stash apply -q; git checkout -q HEAD README.md", 1),
    ];
    for (takes, code) in cases {
        let project = with_agent(&format!("echo x > made; {takes}"));
        project.commit("list", "a\nb\nc\n");
        project.write("list", "a\nb\nc\nprivate\n");
        project.write("README.md", "private\n");
        project.git(&["stash", "--quiet"]);
        project.commit("list", "later\na\nb\nc\n");
        let stashes = project.git(&["stash", "list", "--format=%H %gs"]);
        isolated(&project, &[AGENT, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(code);

        assert_eq!(project.git(&["stash", "list", "--format=%H %gs"]), stashes, "{takes}");
        assert!(!project.git(&["log", "--patch", "main"]).contains("private"), "{takes}");
    }
}

#[test]
fn an_agent_cannot_rewrite_the_commit_that_it_started_from() {
    let project = with_agent("echo x > made; git add made; git commit -q --amend -m Rewritten");
    let start = project.commit("theirs", "x");
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!((merged_since(&project, &start), project.git(&["rev-parse", "main~"])), ("made".into(), start));
}

#[test]
fn every_stash_that_an_agent_clears_is_put_back() {
    let project = with_agent("echo x > made; git stash clear");
    for number in 0..12 {
        project.write("README.md", &format!("draft {number}\n"));
        project.git(&["stash", "--quiet"]);
    }
    let stashes = project.git(&["stash", "list", "--format=%H %gs"]);
    isolated(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(project.git(&["stash", "list", "--format=%H %gs"]), stashes);
}
