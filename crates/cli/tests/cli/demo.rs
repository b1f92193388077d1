//! `rondo demo`, on a machine with nothing set up.

use std::fs;
use std::path::PathBuf;

use rondo_testkit::{ModelServer, Project, Reply, git, step};
use serde_json::{Value, json};

use crate::RONDO;

fn scratch_repositories(project: &Project) -> Vec<PathBuf> {
    fs::read_dir(project.home().join("demos")).unwrap().map(|entry| entry.unwrap().path().join("leap")).collect()
}

#[test]
fn the_demo_needs_only_git_and_sh_and_what_it_tells_has_happened() {
    let project = Project::plain(RONDO);
    for entry in fs::read_dir(project.bin()).unwrap().map(Result::unwrap) {
        if entry.file_name() != "git" && entry.file_name() != "sh" {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    let ran =
        project.rondo(&["demo"]).exits(0).prints("rejected. This mends 1900").prints("approves its own scratch run");
    assert!(ran.stdout.starts_with("The model's replies come from a file"), "{ran}");
    let (before, after) = ran.stdout.split_once("The fix is on main").unwrap();
    let (after, rest) = after.split_once("\n2. ").unwrap();
    assert!(before.contains("FAIL  1900") && after.contains("ok    1900") && !after.contains("FAIL"), "{ran}");

    let id = rest.split("rondo show ").nth(1).unwrap().split(' ').next().unwrap();
    let run = project.show(id);
    let verdicts: Vec<_> = step(&run, "fix")["output"]["reviews"].as_array().unwrap().iter().collect();
    assert_eq!(verdicts.iter().map(|review| &review["approved"]).collect::<Vec<_>>(), [false, true]);
    assert_eq!(step(&run, "approve")["output"]["decided_by"], "rondo demo");
    project.rondo(&["logs", id]).exits(0).prints("divisible by 400");
    project.rondo(&["diff", id]).exits(0).prints("year % 400");

    let repository = &scratch_repositories(&project)[0];
    assert!(git(repository, &["log", "--format=%s", "main"]).contains("Follow the Gregorian rule for century years"));

    for told in ["days.sh says 366", "is interrupted", "2 turns before the crash, and 0 after it"] {
        assert!(rest.contains(told), "{told}: {ran}");
    }
    let resumed = project.show(rest.split("rondo resume ").nth(1).unwrap().lines().next().unwrap());
    assert_eq!(step(&resumed, "write[0]/write-check")["status"], "failed");
    assert_eq!(step(&resumed, "write[1]/write-agent")["output"]["final_message"], "days.sh now asks leap.sh.");

    for told in ["conflicts with `main` in README.md", "[TASK-1]", "[TASK-2]", "[TASK-3]", "passed in a clean folder"] {
        assert!(rest.contains(told), "{told}: {ran}");
    }
    let readme = git(repository, &["show", "main:README.md"]);
    assert_eq!((readme.lines().count(), readme.matches("YEAR`").count()), (4, 2), "{readme}");
    assert_eq!(git(repository, &["status", "--porcelain"]), "");
    assert_eq!(fs::read_dir(project.path()).unwrap().count(), 0);
}

#[test]
fn the_users_own_settings_do_not_reach_the_demo() {
    let project = crate::project();
    project.config("user = {harness = 'codex_cli', model_id = 'x'}\nworkflow = {setup = 'false', base_branch = 'dev'}");
    project.config("workflow = {check = 'false', budget = {max_tokens = 1}}");
    project.crew("mine", "exit 1");
    let hooks = project.script("pre-commit", "exit 1");
    let settings = format!("[commit]\ngpgSign = true\n[core]\nhooksPath = {}\n", hooks.parent().unwrap().display());
    fs::write(project.user_home().join(".gitconfig"), settings).unwrap();
    assert_eq!(project.json(&["demo"])["status"], "completed");
    project.rondo(&["demo"]).exits(0).prints("Receipt of run");
    assert_eq!(project.git(&["rev-list", "--all", "--count"]), "1");
}

#[test]
fn a_demo_or_a_deleted_folder_does_not_make_a_client_name_the_one_workspace() {
    let project = crate::project();
    let deleted = tempfile::tempdir().unwrap();
    rondo_testkit::Running::start(project.command(&["task", "add", "Gone"]).current_dir(&deleted)).wait().exits(0);
    deleted.close().unwrap();
    project.json(&["demo"]);
    project.rondo(&["task", "add", "Mine"]).exits(0);
    let served = project.serve();
    assert_eq!(served.get("workspaces").is(200)["total"], 3);
    assert_eq!(served.get("tasks").is(200)["items"][0]["title"], "Mine");

    let mut client = project.command(&["task", "list"]);
    client.env("RONDO_SERVER", &served.url).env("RONDO_TOKEN", project.token(&["--user", "ada"]));
    rondo_testkit::Running::start(&mut client).wait().exits(0).prints("Mine");
}

#[test]
fn gc_removes_an_old_demo_unless_it_holds_uncommitted_work() {
    let project = crate::project();
    let id = project.json(&["demo"])["id"].as_str().unwrap().to_owned();
    let repository = scratch_repositories(&project).remove(0);
    project.rondo(&["gc"]).exits(0).prints("less than 30 days");
    fs::write(repository.join("mine"), "").unwrap();
    project.rondo(&["gc", "--older-than", "0"]).exits(0).prints("uncommitted changes to mine");
    fs::remove_file(repository.join("mine")).unwrap();
    project.rondo(&["gc", "--older-than", "0", "--dry-run"]).exits(0).prints("1 demo");
    assert!(repository.exists());

    project.rondo(&["gc", "--older-than", "0"]).exits(0).prints("1 demo");
    assert!(scratch_repositories(&project).is_empty());
    project.rondo(&["show", &id]).exits(0).prints("completed");
}

#[test]
fn given_a_model_the_demo_calls_it() {
    let rounds: Value = serde_json::from_str(include_str!("../../src/commands/demo/replies.json")).unwrap();
    let operations = [&rounds[0], &rounds[1]].map(|round| &round["engineer"]["operations"][0]);
    let replies = [json!({"operations": operations}), json!({"approved": true})];
    let server = ModelServer::replying(replies.map(Reply::json));
    let project = crate::project();
    project.config(&format!("models.mine = {{api = 'openai', base_url = '{}', name = 'm'}}", server.url()));

    let ran = project.rondo(&["demo", "--model", "mine"]).exits(0).prints("The fix is on main");
    assert!(ran.stdout.starts_with("This demo calls a real model"), "{ran}");
    assert_eq!(server.requests().len(), 2);

    project.rondo(&["demo", "--harness", "louie"]).exits(1).tells("--model");
    assert_eq!(scratch_repositories(&project).len(), 1);
}
