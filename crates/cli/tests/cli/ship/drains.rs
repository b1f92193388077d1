//! Budgets for a whole drain and for every run, and a drain in the background.

use super::*;

/// A project with `count` tasks, in which each launch of an agent costs a dollar.
fn paid(count: usize) -> Project {
    let paying = |answer: &str| format!(r#"reply '{answer}' '{{"input_tokens":90,"output_tokens":10,"cost_usd":1}}'"#);
    let implement = format!("{WRITE}; {}; exit", paying(r#"{"summary":"Did it"}"#));
    with_tasks(project(&implement, &paying(r#"{"approved":true,"findings":[]}"#)), count)
}

fn with_tasks(project: Project, count: usize) -> Project {
    for _ in 0..count {
        project.add_task(json!({"title": "Add a file"}));
    }
    project
}

fn statuses(project: &Project, count: usize) -> Vec<String> {
    (1..=count).map(|n| project.task(&format!("TASK-{n}"))["status"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_budget_caps_the_whole_drain_and_a_resume_raises_it() {
    let project = paid(3);

    let ran = project.rondo(&["ship", "--all", "--concurrency", "1", "--budget", "max_cost_usd=3"]).exits(3);

    ran.tells("not shipped: TASK-3").tells("$3.00 spent of max_cost_usd=3").tells("--budget max_cost_usd=N");
    assert_eq!((launches(&project).len(), statuses(&project, 3).join(" ")), (3, "review in-progress backlog".into()));
    project.rondo(&["resume", "last"]).exits(3).tells("shipped together");
    project.rondo(&["resume", "last", "--budget", "max_cost_usd=5"]).exits(0);
    assert_eq!(launches(&project).len(), 4);
}

#[test]
fn runs_that_work_at_once_share_the_drains_budget() {
    let project = paid(6);
    project.rondo(&["ship", "--all", "--concurrency", "6", "--budget", "max_tokens=300"]).exits(3);
    assert_eq!(launches(&project).len(), 3);
}

#[test]
fn a_call_of_unknown_cost_stops_a_drain_that_has_a_cost_budget() {
    let project = with_tasks(project(WRITE, APPROVE), 3);
    let ran = project.rondo(&["ship", "--all", "--concurrency", "1", "--budget", "max_cost_usd=3"]).exits(3);
    ran.tells("did not report its cost");
    assert_eq!(launches(&project).len(), 1);
    project.rondo(&["ship", "--all", "--budget", "max_cost_usd=3", "--crew", "codex"]).exits(1).tells("no known price");
}

#[test]
fn the_workspaces_budget_is_that_of_each_run_whose_job_sets_none() {
    let project = paid(2);
    project.write(".orbit/config.toml", "[workflow]\nbudget = { max_cost_usd = 1 }\n");
    project.rondo(&["ship", "TASK-1"]).exits(3).tells("$1.00 spent of max_cost_usd=1");
    project.rondo(&["resume", "last", "--reload"]).exits(3);
    assert_eq!(launches(&project).len(), 1);
    project.rondo(&["ship", "TASK-2", "--budget", "max_cost_usd=5"]).exits(0);

    project.job("own", "budget: {max_tokens: 900}\nsteps: [{id: a, agent: Go.}, {id: b, agent: Go.}]");
    project.rondo(&["run", "own"]).exits(0);

    project.write(".orbit/config.toml", "[workflow]\nbudget = { max_cost_usd = -1 }\n");
    project.rondo(&["run", "own"]).exits(2).tells("config.toml:2").tells("max_cost_usd");
}

#[test]
fn a_detached_drain_ships_the_backlog_after_the_command_has_ended() {
    let project = with_tasks(project(&format!("{HOLD}; {WRITE}"), APPROVE), 2);
    project.add_task(json!({"title": "Later", "dependencies": ["TASK-1"]}));

    let started = project.json(&["ship", "--all", "--detach", "--concurrency", "1"]);

    assert_eq!(started["tasks"], json!(["TASK-1", "TASK-2", "TASK-3"]));
    release(&project);
    let log = || fs::read_to_string(started["log"].as_str().unwrap()).unwrap();
    wait_until("the drain has ended", || log().matches("completed").count() == 3);
    assert_eq!(project.git(&["rev-list", "--count", "trunk"]), "4");
    assert_eq!(project.show("last")["created_by"], "tester");
}

#[test]
fn a_drain_that_is_stopped_finishes_what_it_has_begun() {
    let project = with_tasks(project(&format!("{HOLD}; {WRITE}"), APPROVE), 2);
    let started = project.json(&["ship", "--all", "--detach", "--concurrency", "1"]);
    wait_for_launch(&project);

    project.rondo(&["ship", "--stop"]).exits(0);

    release(&project);
    let log = || fs::read_to_string(started["log"].as_str().unwrap()).unwrap();
    wait_until("the drain has ended", || log().contains("not shipped: TASK-2"));
    assert_eq!(statuses(&project, 2), ["review", "backlog"]);
    project.rondo(&["ship", "--all"]).exits(0);
}

#[test]
fn a_drain_ends_with_what_landed_what_it_cost_and_how_to_close_its_tasks() {
    let project = paid(1);
    project.add_task(json!({"title": "Later", "dependencies": ["TASK-1"]}));

    let ran = project.rondo(&["ship", "--all"]).exits(0).tells("depends on TASK-1, which is `in-progress`");

    let ran = ran.tells("2 runs, 400 tokens, $4.00").tells("rondo task update TASK-1 TASK-2 --approve");
    let last = format!("completed  {:.10} on trunk  Later\n", project.git(&["rev-parse", "trunk"]));
    assert!(ran.stdout.starts_with("TASK-1") && ran.stdout.ends_with(&last), "{}", ran.stdout);
    project.rondo(&["task", "update", "1", "9", "--approve"]).exits(2).tells("unknown task");
    assert_eq!(statuses(&project, 2), ["review", "review"]);
    assert_eq!(project.json(&["task", "update", "1", "TASK-1", "2", "--approve"]).as_array().unwrap().len(), 2);
    assert_eq!(statuses(&project, 2), ["done", "done"]);
}
