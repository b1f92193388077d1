//! What is found out before any agent is paid.

use super::*;

fn three_tasks(project: &Project) {
    for title in ["One", "Two", "Three"] {
        project.add_task(json!({"title": title}));
    }
}

#[test]
fn a_check_that_cannot_start_costs_nothing_and_leaves_the_backlog_as_it_was() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.check = 'run-the-tests'");
    three_tasks(&project);

    let ran = project.rondo(&["ship", "--all", "--concurrency", "1"]).exits(1);

    ran.prints("check cannot start").tells("not shipped: TASK-2, TASK-3");
    assert_eq!((launches(&project).len(), project.json(&["runs"]).as_array().unwrap().len()), (0, 1));
    assert_eq!(project.task("TASK-1")["status"], "backlog");

    project.script("run-the-tests", "true");
    project.rondo(&["resume", "last"]).exits(0);
    project.rondo(&["ship", "--all"]).exits(0);
    assert_eq!(project.git(&["rev-list", "--count", "trunk"]), "4");
}

#[test]
fn a_setup_that_fails_stops_the_drain() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.setup = 'false'");
    three_tasks(&project);
    project
        .rondo(&["ship", "--all", "--concurrency", "1"])
        .exits(1)
        .prints("setup failed")
        .tells("not shipped: TASK-2, TASK-3");
    assert_eq!((launches(&project).len(), &project.task("TASK-1")["status"]), (0, &json!("backlog")));
}

#[test]
fn the_base_is_checked_once_however_many_tasks_start_from_it() {
    let project = project(&format!("{HOLD}; {WRITE}"), APPROVE);
    project.config(r#"workflow.check = 'ls TASK-* || echo untouched >> "$HOME/checks"'"#);
    three_tasks(&project);
    let ship = project.spawn(&["ship", "--all"]);
    wait_until("all agents have started", || launches(&project).len() == 3);
    assert_eq!(fs::read_to_string(project.user_home().join("checks")).unwrap(), "untouched\n");
    release(&project);
    ship.wait().exits(0);
}

#[test]
fn a_red_base_is_told_to_the_agent_and_the_user() {
    let project = project(
        r#"case "$ENVELOPE" in *'"base_failure":"The check'*'pager is broken'*) touch mended ;; esac"#,
        APPROVE,
    );
    project.config("workflow.check = 'test -e mended || { echo the pager is $(echo broken); exit 1; }'");
    let ran = project.rondo(&["ship", "--new", "Mend the pager"]).exits(0);
    ran.tells("the base fails the check before any change").tells("│ the pager is broken");
    assert_eq!(launches(&project), ["TASK-1 implement", "TASK-1 review"]);
}

#[test]
fn a_red_base_costs_one_round_and_the_work_goes_on_once_it_is_mended() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.check = 'test -e mended'");
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("`trunk` already fails the check");
    assert_eq!(launches(&project), ["TASK-1 implement"]);

    project.commit("mended", "");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(launches(&project), ["TASK-1 implement", "TASK-1 review"]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nTASK-1.txt\nmended");
}

#[test]
fn a_base_that_turns_red_holds_the_drain_until_a_task_has_mended_it() {
    let agent = r#"case $ORBIT_TASK_ID in TASK-1) touch "$HOME/down" ;; TASK-3) touch mended ;; esac"#;
    let project = project(&format!("{agent}; {WRITE}"), APPROVE);
    project.config(r#"workflow.check = 'test -e mended || test ! -e "$HOME/down"'"#);
    project.add_task(json!({"title": "One"}));
    project.add_task(json!({"title": "Two"}));
    project.add_task(json!({"title": "Mend it", "tags": ["mends-base"]}));
    project.rondo(&["ship", "--all", "--concurrency", "1"]).exits(1);
    assert_eq!(launches(&project)[..3], ["TASK-1 implement", "TASK-3 implement", "TASK-3 review"]);
    assert_eq!(project.git(&["ls-files", "TASK-*"]), "TASK-2.txt\nTASK-3.txt");
}

#[test]
fn a_task_that_is_to_mend_the_base_gets_all_its_rounds() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.check = 'false'");
    let id = project.add_task(json!({"title": "Mend it", "tags": ["mends-base"]}));
    project.rondo(&["ship", &id]).exits(1).tells("the base fails the check too");
    assert_eq!(launches(&project).len(), 4);
}

#[test]
fn one_failure_neither_marks_the_base_nor_costs_a_round() {
    let project = project(&format!(r#"echo "$ENVELOPE" > "$HOME/told"; {WRITE}"#), APPROVE);
    // The first run is on the base, and the third on the change.
    project.config(r#"workflow.check = 'echo >> "$HOME/runs"; case $(wc -l < "$HOME/runs") in *1|*3) false ;; esac'"#);
    project.rondo(&["ship", "--new", "Fix it"]).exits(0);
    assert!(fs::read_to_string(project.user_home().join("told")).unwrap().contains(r#""base_failure":"""#));
    assert_eq!(launches(&project), ["TASK-1 implement", "TASK-1 review"]);
    project.rondo(&["receipt", "last"]).prints("failed, and then passed in the working folder");
}

#[test]
fn a_signing_key_that_does_not_work_costs_nothing() {
    let project = project(WRITE, APPROVE);
    project.git(&["config", "commit.gpgSign", "true"]);
    project.git(&["config", "gpg.program", "false"]);
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("git cannot sign commits");
    assert_eq!(launches(&project).len(), 0);
}

#[test]
fn without_an_identity_nothing_is_filed_or_paid() {
    let project = project(WRITE, APPROVE);
    project.git(&["config", "--unset", "user.email"]);
    project.git(&["config", "user.useConfigOnly", "true"]);
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("git has no identity");
    assert_eq!((project.json(&["task", "list"]), project.json(&["runs"])), (json!([]), json!([])));

    // The job refuses too, where nothing has asked before it.
    let id = project.add_task(json!({"title": "One"}));
    project.rondo(&["run", "ship", "--task", &id]).exits(1).tells("git has no identity");
    assert_eq!(launches(&project).len(), 0);
}

#[test]
fn a_report_that_the_agent_makes_by_running_the_check_is_not_delivered() {
    let project = project(&format!("{WRITE}; run-the-tests"), &format!("run-the-tests; {APPROVE}"));
    project.script("run-the-tests", "date +%N > junit.xml");
    project.config("workflow.check = 'run-the-tests'");

    let run = project.json(&["ship", "--new", "Fix it"]);

    assert_eq!(project.git(&["ls-files"]), "README.md\nTASK-1.txt");
    assert_eq!(launches(&project), ["TASK-1 implement", "TASK-1 review"]);
    assert!(!worktree(&run).exists());
}

#[test]
fn an_agent_is_told_of_its_other_files_in_a_folder_that_the_check_makes_and_can_claim_one() {
    let told = r#"case $ENVELOPE in *'"repair"'*) echo "$ENVELOPE" > "$HOME/told"; echo mine > reports/INDEX; reply '{"summary":"Did it"}'; exit;; esac"#;
    let project = project(&format!("{told}\n{WRITE}; run-the-tests; echo mine > reports/INDEX"), APPROVE);
    project.script(
        "run-the-tests",
        "mkdir -p reports; for name in *.md *.txt; do [ ! -e $name ] || touch reports/$name; done",
    );
    project.config("workflow.check = 'run-the-tests'");

    project.rondo(&["ship", "--new", "Fix it"]).exits(0);

    assert_eq!(project.git(&["ls-files"]), "README.md\nTASK-1.txt\nreports/INDEX");
    let told = fs::read_to_string(project.user_home().join("told")).unwrap();
    assert!(told.contains("`reports/TASK-1.txt`") && !told.contains("`reports/README.md`"), "{told}");
}

#[test]
fn one_failure_of_setup_does_not_end_a_drain_that_has_been_working() {
    let project = project(WRITE, APPROVE);
    project
        .config(r#"workflow.setup = '[ ! -e TASK-1.txt ] || [ -e "$HOME/back" ] || { touch "$HOME/back"; false; }'"#);
    three_tasks(&project);
    project.rondo(&["ship", "--all", "--concurrency", "1"]).exits(1);
    assert_eq!(project.git(&["ls-files", "TASK-*"]), "TASK-1.txt\nTASK-3.txt");
}
