//! `rondo ship`, with a script as the agent.

mod checks;
mod drains;
mod preflight;
mod walks;

use std::fs;
use std::path::Path;

use rondo_testkit::{Project, TestRepo, step, wait_until};
use serde_json::{Value, json};

const WRITE: &str = r#"echo "$ORBIT_TASK_ID" > "$ORBIT_TASK_ID.txt""#;
const APPROVE: &str = r#"reply '{"approved":true,"findings":[]}'"#;
/// Holds the agent until the test calls [`release`].
const HOLD: &str = r#"until [ -e "$HOME/go" ]; do sleep 0.05; done"#;

fn project(implement: &str, review: &str) -> Project {
    let project = Project::of(TestRepo::on("trunk"), crate::RONDO);
    project.shipping_crew(implement, review);
    project
}

fn release(project: &Project) {
    fs::write(project.user_home().join("go"), "").unwrap();
}

/// `TASK-1 implement`, for each launch of an agent so far.
fn launches(project: &Project) -> Vec<String> {
    fs::read_to_string(project.user_home().join("launches")).unwrap_or_default().lines().map(String::from).collect()
}

fn wait_for_launch(project: &Project) {
    wait_until("an agent starts", || !launches(project).is_empty());
}

fn comments(project: &Project, id: &str) -> String {
    let task = project.task(id);
    task["comments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|comment| format!("{}\n", comment["text"].as_str().unwrap()))
        .collect()
}

fn worktree(run: &Value) -> &Path {
    Path::new(run["worktree"].as_str().unwrap())
}

#[test]
fn a_new_task_is_merged_beside_the_users_work_and_its_worktree_removed() {
    let project = project(WRITE, APPROVE);
    project.write("README.md", "mine");

    let run = project.json(&["ship", "--new", "--force $(touch pwned) {{ x }} ж"]);

    let id = run["id"].as_str().unwrap();
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "--force $(touch pwned) {{ x }} ж [TASK-1]");
    assert_eq!(project.read("TASK-1.txt"), "TASK-1\n");
    assert_eq!(project.git(&["status", "--porcelain"]), " M README.md");
    assert_eq!(run["output"]["commit_sha"], project.git(&["rev-parse", "trunk"]));
    assert_eq!(run["branch"], format!("rondo/{id}"));
    assert!(!worktree(&run).exists());
    let task = project.task("TASK-1");
    assert_eq!((&task["status"], &task["execution_summary"]), (&json!("review"), &json!("Did it")));
    assert!(comments(&project, "TASK-1").starts_with("Merged into trunk as "));
    project.rondo(&["diff", id]).exits(0).prints("+TASK-1");
    assert_eq!(project.show("TASK-1")["id"], id);
    project.rondo(&["ship", "TASK-1"]).exits(1).tells("is `review`");
}

#[test]
fn a_failed_check_and_a_reviews_findings_go_back_to_the_agent() {
    let project = project(
        r#"case "$ENVELOPE" in
             *'"feedback":"Round 2: The review found: add a test"'*) touch tested ;;
             *'"feedback":"Round 1: The check'*'no such thing'*) touch fixed ;;
             *) touch attempt ;;
           esac"#,
        &format!(
            r#"if [ -e tested ]; then {APPROVE}; else reply '{{"approved":false,"findings":["add a test"]}}'; fi"#
        ),
    );
    project
        .config(r#"workflow.check = 'echo ran >> "$HOME/checks"; test -e fixed || { echo no such thing; exit 1; }'"#);

    let id = project.add_task(json!({"title": "Fix it", "tags": ["mends-base"]}));

    project.rondo(&["ship", &id]).exits(0);

    assert_eq!(project.git(&["ls-files"]), "README.md\nattempt\nfixed\ntested");
    assert_eq!(fs::read_to_string(project.user_home().join("checks")).unwrap().lines().count(), 7);
    assert_eq!(launches(&project).iter().filter(|launch| launch.ends_with("review")).count(), 2);
}

#[test]
fn a_reviewers_repair_that_breaks_the_check_is_not_delivered() {
    let project = project(WRITE, &format!("touch broken; {APPROVE}"));
    project.config("workflow.check = 'test ! -e broken'");
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("exited with code 1");
    assert_eq!(project.git(&["rev-list", "--count", "trunk"]), "1");
}

#[test]
fn running_out_of_rounds_blocks_the_task_and_a_resume_delivers() {
    let reject = r#"reply '{"approved":false,"findings":["still wrong"]}'"#;
    let project = project(WRITE, &format!(r#"if [ -e "$HOME/go" ]; then {APPROVE}; else {reject}; fi"#));

    let run = project.rondo(&["ship", "--new", "Fix it", "--json"]).exits(1).tells("still wrong").json();

    assert_eq!(project.task("TASK-1")["status"], "blocked");
    let told = comments(&project, "TASK-1");
    assert!(
        told.contains("Round 4: The review found: still wrong") && told.contains(run["branch"].as_str().unwrap()),
        "{told}"
    );
    assert!(worktree(&run).join("TASK-1.txt").exists() && !project.path().join("TASK-1.txt").exists());

    release(&project);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!((project.task("TASK-1")["status"].clone(), launches(&project).len()), (json!("review"), 10));
    assert_eq!(project.read("TASK-1.txt"), "TASK-1\n");
}

#[test]
fn changing_nothing_fails_unless_the_agent_says_why() {
    let project = project(":", APPROVE);
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("nothing to commit");

    project.shipping_crew(r#"reply '{"summary":"Looked","no_change_reason":"Already fixed"}'; exit"#, APPROVE);
    assert_eq!(project.json(&["ship", "TASK-1"])["output"]["merged"], false);
    assert!(comments(&project, "TASK-1").ends_with("No change was needed. Already fixed\n"));

    let first = project.json(&["runs"])[1]["id"].as_str().unwrap().to_owned();
    project.rondo(&["resume", &first]).exits(1).tells("has since been taken up by run");
}

#[test]
fn a_conflict_that_its_agent_cannot_mend_blocks_the_task_until_it_is_resolved_by_hand() {
    let project = project(&format!("{HOLD}; ! grep -q '<<<' README.md || exit 1; echo agent > README.md"), APPROVE);
    let ship = project.spawn(&["ship", "--new", "Reword", "--json"]);
    wait_for_launch(&project);
    let theirs = project.commit("README.md", "person\n");
    release(&project);

    let run = ship.wait().exits(1).tells("conflicts with `trunk` in README.md").json();
    assert_eq!((project.git(&["rev-parse", "HEAD"]), project.git(&["status", "--porcelain"])), (theirs, String::new()));

    fs::write(worktree(&run).join("README.md"), "both\n").unwrap();
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!((project.read("README.md").as_str(), launches(&project).len()), ("both\n", 3));
}

#[test]
fn a_hook_sees_no_key_and_its_refusal_can_be_resumed() {
    let project = project(WRITE, APPROVE);
    project.hook("pre-commit", r#"[ -e "$HOME/go" ] || { echo "lint failed [$OPENAI_API_KEY$GH_TOKEN]"; exit 1; }"#);
    let mut ship = project.command(&["ship", "--new", "Fix it"]);
    let ship = rondo_testkit::Running::start(ship.env("OPENAI_API_KEY", "key").env("GH_TOKEN", "token"));
    ship.wait().exits(1).tells("the pre-commit hook refused the commit: lint failed []");
    release(&project);
    project.rondo(&["resume", "last"]).exits(0);
}

#[test]
fn racing_processes_ship_a_task_once_and_a_cancel_blocks_it() {
    let project = project(HOLD, APPROVE);
    let id = project.add_task(json!({"title": "One"}));
    let racers: Vec<_> = (0..6).map(|_| project.spawn(&["ship", &id, "--detach"])).collect();
    let (won, lost): (Vec<_>, Vec<_>) = racers.into_iter().map(|racer| racer.wait()).partition(|ran| ran.code == 0);
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|ran| drop(ran.exits(1).tells("is already being shipped")));
    project.rondo(&["run", "ship", "--task", &id]).exits(1).tells("is in progress in run");
    assert_eq!(project.task(&id)["status"], "in-progress");

    project.rondo(&["cancel", won[0].stdout.trim()]);
    assert_eq!(project.task(&id)["status"], "blocked");
    assert!(comments(&project, &id).contains("was cancelled"));
}

#[test]
fn a_ship_that_is_killed_keeps_its_task_and_pays_once() {
    let project = project(&format!("{HOLD}; {WRITE}"), APPROVE);
    let ship = project.spawn(&["ship", "--new", "One"]);
    wait_for_launch(&project);
    ship.kill();
    project.rondo(&["ship", "TASK-1"]).exits(1).tells("rondo resume");
    release(&project);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(launches(&project), ["TASK-1 implement", "TASK-1 review"]);
}

#[test]
fn what_cannot_be_shipped_is_refused_before_any_run() {
    let project = project(WRITE, APPROVE);
    let id = project.add_task(json!({"title": "One"}));
    project.add_task(json!({"title": "Two", "dependencies": [id]}));
    project.json(&["task", "update", &id, "--status", "proposed"]);

    project.rondo(&["ship", &id]).exits(1).tells("not approved");
    project
        .rondo(&["tool", "call", "orbit.workflow.ship", r#"{"task_ids": ["TASK-1"]}"#])
        .exits(1)
        .tells("not approved");
    project.rondo(&["ship", "TASK-2"]).exits(1).tells("depends on TASK-1");
    project.rondo(&["ship", "--all"]).exits(0).tells("not shipped: TASK-2");
    project.rondo(&["ship", "--new", "Three", "--mode", "pr"]).exits(1).tells("no remote");
    project.add_remote();
    project.rondo(&["ship", "--new", "Three"]).exits(1).tells("needs `gh`");
    assert_eq!(project.json(&["runs"]), json!([]));
    project.rondo(&["ship", "TASK-3", "--mode", "local"]).exits(2).tells("unknown task");
}

#[test]
fn with_no_agent_to_run_nothing_is_filed_or_blocked() {
    let project = crate::project();
    let id = project.add_task(json!({"title": "One"}));
    project.rondo(&["ship", &id]).exits(1).tells("no crew is configured");
    project.rondo(&["ship", "--new", "Two"]).exits(1).tells("no crew is configured");
    assert_eq!(project.task(&id)["status"], "backlog");
    assert_eq!((project.json(&["task", "list"]).as_array().unwrap().len(), project.json(&["runs"])), (1, json!([])));
}

#[test]
fn the_backlog_drains_by_priority_and_dependency() {
    let project =
        project(&format!(r#"[ "$ORBIT_TASK_ID" != TASK-3 ] || test -e TASK-1.txt || exit 1; {WRITE}"#), APPROVE);
    project.add_task(json!({"title": "Low", "priority": "low"}));
    project.add_task(json!({"title": "High", "priority": "high"}));
    project.add_task(json!({"title": "Urgent", "priority": "critical", "dependencies": ["TASK-1"]}));

    assert_eq!(project.json(&["ship", "--all", "--concurrency", "1"]).as_array().unwrap().len(), 3);

    let order = project.git(&["log", "--reverse", "--format=%s", "-3"]);
    assert_eq!(order, "High [TASK-2]\nLow [TASK-1]\nUrgent [TASK-3]");
}

#[test]
fn tasks_that_share_files_wait_for_each_other_across_processes() {
    let project = project(&format!(r#"{HOLD}; echo "$ORBIT_TASK_ID" >> README.md"#), APPROVE);
    for files in ["README.md", "dir:.", "symbol:README.md#title"] {
        project.add_task(json!({"title": "Append", "context_files": [files]}));
    }
    let started = project.json(&["tool", "call", "orbit.workflow.ship", r#"{"task_ids": ["TASK-1"]}"#]);
    assert_eq!(started["runs"][0]["job"], "ship");
    let rest = project.spawn(&["ship", "--all"]);
    wait_until("the rest wait", || rest.stderr().contains("TASK-3 shares files with TASK-1"));
    release(&project);
    rest.wait().exits(0);
    assert_eq!(project.read("README.md"), "# Test\nTASK-1\nTASK-2\nTASK-3\n");
}

#[test]
fn thirty_two_ships_at_once_all_land() {
    let project = project(&format!("{HOLD}; {WRITE}").replace("0.05", "0.5"), APPROVE);
    let ids: Vec<_> = (0..32).map(|_| project.add_task(json!({"title": "Add a file"}))).collect();
    let mut ships: Vec<_> = ids[..16].iter().map(|id| project.spawn(&["ship", id])).collect();
    let rest = ids[16..].iter().map(String::as_str);
    ships.push(project.spawn(&["ship", "--concurrency", "16"].into_iter().chain(rest).collect::<Vec<_>>()));
    wait_until("all have a worktree", || launches(&project).len() == 32);
    release(&project);

    ships.into_iter().for_each(|ship| drop(ship.wait().exits(0)));

    assert_eq!(project.git(&["rev-list", "--count", "--no-merges", "trunk"]), "33");
    assert_eq!(
        (project.git(&["ls-files"]).lines().count(), project.git(&["status", "--porcelain"])),
        (33, String::new())
    );
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_workspace_can_replace_the_job() {
    let project = project(WRITE, APPROVE);
    let printed = project.rondo(&["job", "show", "ship"]).exits(0).stdout;
    project.write(".orbit/resources/jobs/ship.yaml", &printed.replace("branch_prefix: rondo", "branch_prefix: bots"));
    let run = project.json(&["ship", "--new", "One"]);
    assert!(step(&run, "worktree")["output"]["head_ref"].as_str().unwrap().starts_with("bots/"));
}
