//! An approval binds what is delivered.

use super::*;

#[test]
fn an_approval_after_worktree_setup_is_about_that_worktree() {
    let project = with_agent("echo seen > made");
    job(&project, &[SET_UP, AGENT, ASK, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    fs::write(worktree(&project).join("made"), "unseen").unwrap();
    project.rondo(&["approve", "last"]).exits(1).tells("changed");
    assert!(!project.path().join("made").exists());
}

#[test]
fn the_jobs_own_later_steps_may_change_the_files() {
    let project = with_agent("echo built > made");
    isolated(&project, &[ASK, AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("made"), "built\n");
}

#[test]
fn a_recovery_that_rewrites_a_file_after_the_approval_causes_a_new_question() {
    let project = with_agent("echo approved > made");
    project.shell("mend", "echo rewritten > made");
    let test = sh("test", "grep -q rewritten made").replace("id: test", "id: test, recovery_activity: mend");
    isolated(&project, &[AGENT, ASK, &test, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(3).tells("changed after the approval").tells("made");

    // A rejection holds through a resume.
    project.rondo(&["reject", "last", "--comment", "No."]).exits(1);
    project.rondo(&["resume", "last"]).exits(3).tells("changed after the approval");
    assert!(!project.path().join("made").exists());
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("made"), "rewritten\n");
}

#[test]
fn a_hand_edit_after_the_approval_causes_a_new_question_and_a_hand_commit_of_the_same_files_does_not() {
    let commit_as_it_is = "git add -A; git commit -qm Mine";
    let through_history = "echo x > leak; git add -A; git commit -qm One; git rm -q leak; git commit -qm Two";
    for (by_hand, code) in [("echo edited > made", 3), (through_history, 3), (commit_as_it_is, 0)] {
        let project = with_agent("echo approved > made");
        isolated(&project, &[AGENT, ASK, &sh("gate", r#"[ -e "$HOME/go" ]"#), COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(3);
        project.rondo(&["approve", "last"]).exits(1);
        let mut shell = std::process::Command::new("sh");
        assert!(shell.args(["-ec", by_hand]).current_dir(worktree(&project)).status().unwrap().success());
        fs::write(project.user_home().join("go"), "").unwrap();
        project.rondo(&["resume", "last"]).exits(code);
    }
}
