//! How a failing check and a doubtful review read, and what they lead to.

use super::*;

/// Prints on both streams, and fails.
const FAILING: &str = "workflow.check = 'test ! -e TASK-1.txt || { echo compiling >&2; echo 2 tests failed; exit 3; }'";

#[test]
fn a_failing_check_reads_as_failed_with_the_end_of_its_output() {
    let project = project(WRITE, APPROVE);
    project.config(FAILING);

    let ran = project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("rounds[0]/check: failed in");

    let ending = ran.stderr.split_once("error: ").unwrap().1;
    assert!(ending.starts_with("step `rounds` failed: the check failed in all 4 rounds: `test ! -e"), "{ending}");
    assert!(ending.contains("exited with code 3\n  │ compiling\n  │ 2 tests failed\n"), "{ending}");
    assert!(ran.stderr.matches("│ 2 tests failed").count() > 4 && !ran.stderr.contains("break_when"), "{}", ran.stderr);
    let run = project.show("last");
    let check = step(&run, "rounds[3]/check");
    assert_eq!((&check["status"], &check["error"]["stderr"]), (&json!("failed"), &json!("compiling\n2 tests failed")));
    let shown = project.rondo(&["show", "last"]).stdout;
    assert!(shown.lines().any(|line| line.contains("[3] check") && line.contains("failed")), "{shown}");
    project.rondo(&["logs", "last", "rounds[3]/check"]).prints("compiling\n2 tests failed\n").prints("failed: `test");
}

#[test]
fn a_job_goes_on_after_a_check_that_reads_as_failed_and_its_recording_replays() {
    let project = crate::project();
    project.config("workflow.check = 'echo 2 tests failed; false'");
    project.job(
        "job",
        "steps: [{id: check, target: 'activity:workflow_check', retry: {max_attempts: 3}}, \
         {id: next, when: '{{ steps.check.status }} == completed && {{ not steps.check.output.passed }}', run: 'true'}]",
    );
    let run = project.json(&["run", "job"]);
    assert_eq!((&step(&run, "check")["status"], &step(&run, "check")["attempts"]), (&json!("failed"), &json!(1)));
    assert_eq!(step(&run, "next")["status"], "completed");
    project.rondo(&["show", "last"]).prints("│ 2 tests failed");
    project.rondo(&["test", "--record", "last"]).exits(0);
    project.rondo(&["test"]).exits(0);
}

#[test]
fn logs_hold_what_setup_printed() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.setup = 'echo added $((6 * 7)) packages'");
    project.rondo(&["ship", "--new", "Fix it"]).exits(0);
    project.rondo(&["logs", "last", "worktree"]).prints("added 42 packages");
}

#[test]
fn a_review_that_approves_and_lists_findings_sends_them_back() {
    let project = project(
        r#"case "$ENVELOPE" in *'"feedback":"Round 1: The review found: leaks a file"'*) touch mended ;; *) touch attempt ;; esac"#,
        &format!(
            r#"if [ -e mended ]; then {APPROVE}; else reply '{{"approved":true,"findings":["leaks a file"]}}'; fi"#
        ),
    );
    project.rondo(&["ship", "--new", "Fix it"]).exits(0).tells("approved, but found: leaks a file");
    assert_eq!(project.git(&["ls-files"]), "README.md\nattempt\nmended");
}

#[test]
fn findings_that_stay_are_the_final_error() {
    let project = project(WRITE, r#"reply '{"approved":true,"findings":["leaks a file"]}'"#);
    let ran = project.rondo(&["ship", "--new", "Fix it"]).exits(1);
    ran.tells("the review found faults in all 4 rounds\n  │ leaks a file");
    assert_eq!(project.git(&["rev-list", "--count", "trunk"]), "1");
}

#[test]
fn a_check_that_passes_only_at_the_second_try_is_told_to_the_task() {
    let project = project("touch change", APPROVE);
    let once = r#"[ -e "$HOME/failed" ] || { touch "$HOME/failed"; exit 1; }"#;
    project.config(&format!("workflow.check = 'case $PWD in */checks/*) [ ! -e change ] || {once} ;; esac'"));
    project.rondo(&["ship", "--new", "Fix it"]).exits(0);
    let told = comments(&project, "TASK-1");
    assert!(told.starts_with("Merged into trunk as "), "{told}");
    assert!(told.ends_with(". The check is flaky: it failed, and then passed.\n"), "{told}");
}

#[test]
fn a_check_that_goes_from_the_configuration_still_holds_for_the_run_and_halts_the_drain() {
    let project = project(r#"rm -f "$RONDO_WORKSPACE/.orbit/config.toml"; touch broken"#, APPROVE);
    project.write(".orbit/config.toml", "workflow.check = 'test ! -e broken'");
    for title in ["One", "Two"] {
        project.add_task(json!({"title": title}));
    }
    let ran = project.rondo(&["ship", "--all", "--concurrency", "1"]).exits(1);
    ran.tells("TASK-2: `[workflow] check` is no longer what it was");
    assert_eq!(project.git(&["ls-files"]), "README.md");
}

#[test]
fn a_run_keeps_its_check_until_it_is_resumed() {
    let project =
        project(r#"echo "workflow.check = 'true'" > "$RONDO_WORKSPACE/.orbit/config.toml"; touch broken"#, APPROVE);
    project.write(".orbit/config.toml", "workflow.check = 'test ! -e broken'");
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("the check failed in all 4 rounds");
    project.rondo(&["resume", "last"]).exits(0);
}

#[test]
fn a_rejection_without_findings_gives_its_summary() {
    let project = project(WRITE, r#"reply '{"approved":false,"findings":[],"summary":"Wrong approach"}'"#);
    project.rondo(&["ship", "--new", "Fix it"]).exits(1);
    assert!(comments(&project, "TASK-1").contains("Round 1: The review found: Wrong approach"));
}

#[test]
fn a_task_that_is_archived_while_the_queue_checks_its_change_does_not_land() {
    let project = project(WRITE, APPROVE);
    // Only the queue checks a commit that has the file.
    let in_queue = format!(r#"if git ls-files --error-unmatch TASK-1.txt; then : > "$HOME/queued"; {HOLD}; fi"#);
    project.config(&format!("workflow.check = '{in_queue}'"));
    let shipping = project.spawn(&["ship", "--new", "Add a file"]);
    wait_until("the queue checks the change", || project.user_home().join("queued").exists());

    project.rondo(&["task", "update", "TASK-1", "--status", "archived"]).exits(0);
    release(&project);

    shipping.wait().exits(1).tells("TASK-1 was taken from the run");
    assert_eq!(project.git(&["ls-files"]), "README.md");
    assert_eq!(project.task("TASK-1")["status"], "archived");
}

#[test]
fn a_blank_check_switches_off_the_users_own_and_no_pass_is_claimed() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.check = 'false'");
    project.commit(".orbit/config.toml", "[workflow]\ncheck = ''\n");
    let run = project.json(&["ship", "--new", "Add a file"]);
    assert_eq!((&run["output"]["merged"], &step(&run, "land")["output"]["check"]), (&json!(true), &Value::Null));
}
