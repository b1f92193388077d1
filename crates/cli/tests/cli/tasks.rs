//! `rondo task`, and what agents and jobs can do to tasks.

use std::collections::BTreeSet;

use rondo_testkit::{Project, Ran, Running};
use serde_json::{Value, json};

use crate::project;

fn task(project: &Project, arguments: &str) -> Ran {
    project.rondo(&["task"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
}

fn ids(project: &Project, arguments: &str) -> Value {
    let tasks = task(project, &format!("{arguments} --json")).exits(0).json();
    tasks.as_array().unwrap().iter().map(|task| task["id"].clone()).collect()
}

#[test]
fn add_prints_the_id_and_show_gives_back_every_field() {
    let project = project();
    assert_eq!(task(&project, "add First").exits(0).stdout, "TASK-1\n");
    let words = "task add --title Пагинатор --required-tools proc.spawn,orbit.search --required-tools orbit.search \
                 --context-files ./src/a.rs,docs/ --dependencies 1 --priority high --crew codex --tags ui";
    let texts = ["--description", "- a\n'b' $c \x1b[2J", "--acceptance-criteria", "x, y", "--acceptance-criteria", "z"];
    project.rondo(&words.split(' ').chain(texts).collect::<Vec<_>>()).exits(0);
    let shown = project.json(&["task", "show", "task-2"]);
    let expected = json!({
        "title": "Пагинатор", "description": texts[1], "acceptance_criteria": ["x, y", "z"], "status": "backlog",
        "required_tools": ["orbit.search", "proc.spawn"], "context_files": ["file:src/a.rs", "dir:docs"],
        "dependencies": ["TASK-1"], "priority": "high", "crew": "codex", "tags": ["ui"],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&shown[key], value, "{key}");
    }
    task(&project, "show 2").exits(0).prints("TASK-2  backlog  Пагинатор").prints("- x, y").prints("$c ␛[2J");
    task(&project, "update 2 --context-files= --crew= --dependencies=").exits(0);
    let cleared = project.json(&["task", "show", "2"]);
    assert_eq!(json!([cleared["context_files"], cleared["crew"], cleared["dependencies"]]), json!([[], null, []]));
}

#[test]
fn a_refused_change_names_its_cause_and_changes_nothing() {
    let project = project();
    for arguments in ["add A --required-tools orbit.search", "add B --dependencies 1", "add C --dependencies 2"] {
        task(&project, arguments).exits(0);
    }
    let before = project.json(&["task", "list"]);
    for (arguments, code, cause) in [
        ("add --title=", 2, "needs a title"),
        ("add D --dependencies 9", 2, "`TASK-9` is not a task"),
        ("add D --crew cluade", 2, "did you mean `claude`?"),
        ("add D --context-files ../secret", 2, "without `..`"),
        ("update 1 --title New --required-tools proc.spawn", 1, "fixed when a task is created"),
        ("update 1 --title New --status done", 1, "cannot go from `backlog` to `done`"),
        ("update 1 --status dnoe", 2, "did you mean `done`?"),
        ("update 1 --dependencies 3", 2, "wait for itself"),
        ("update 1", 2, "nothing to change"),
        ("update TASK-9 --comment hi", 2, "unknown task `TASK-9`"),
    ] {
        task(&project, arguments).exits(code).tells(cause);
    }
    let call = |tool, input| project.rondo(&["tool", "call", tool, input]);
    call("orbit.task.update", r#"{"id": 1, "required_tools": []}"#).exits(2).tells("fixed when a task is created");
    call("orbit.task.update", r#"{"id": 1, "plan": 3}"#).exits(2).tells("`plan`");
    call("orbit.task.delete", r#"{"id": 1}"#).exits(2).tells("TASK-2 depends on it");
    assert_eq!(project.json(&["task", "list"]), before);
}

#[test]
fn history_and_comments_record_who_did_what() {
    let project = project();
    for arguments in ["add A", "update 1 --status in-progress", "update 1 --status review --comment Ready"] {
        task(&project, arguments).exits(0);
    }
    task(&project, "update 1 --approve").exits(1).tells("execution summary");
    task(&project, "update 1 --execution-summary Did").exits(0);
    task(&project, "update 1 --approve").exits(0).prints("done");
    task(&project, "update 1 --status backlog").exits(1).tells("--force");
    task(&project, "update 1 --status backlog --force").exits(0);
    task(&project, "show 1").prints("Ready").prints("tester  changed execution_summary").prints("backlog (forced)");
}

#[test]
fn lists_are_newest_first_and_can_be_narrowed() {
    let project = project();
    for arguments in ["add Pager --tags ui", "add 100% --priority low", "update 2 --status someday --comment pager"] {
        task(&project, arguments).exits(0);
    }
    assert_eq!(ids(&project, "search PAGER"), json!(["TASK-2", "TASK-1"]));
    for narrowed in ["search % pager", "list --search 100", "list --status someday,done", "list --priority low"] {
        assert_eq!(ids(&project, narrowed), json!(["TASK-2"]), "{narrowed}");
    }
    assert_eq!(ids(&project, "list --tags ui"), json!(["TASK-1"]));
}

#[test]
fn ids_count_per_workspace_and_are_never_given_twice() {
    let project = project();
    task(&project, "add A").exits(0);
    project.json(&["tool", "call", "orbit.task.delete", r#"{"id": "TASK-1"}"#]);
    let racing: Vec<_> = (0..8).map(|_| project.spawn(&["task", "add", "B"])).collect();
    let given: BTreeSet<_> = racing.into_iter().map(|add| add.wait().exits(0).stdout.clone()).collect();
    assert_eq!(given, (2..10).map(|number| format!("TASK-{number}\n")).collect());
    let elsewhere = Running::start(project.command(&["task", "add", "C"]).current_dir(project.user_home())).wait();
    assert_eq!(elsewhere.stdout, "TASK-1\n");
}

#[test]
fn only_a_person_approves_what_an_agent_files() {
    let project = project();
    project.crew(
        "filer",
        r#"orbit tool run orbit.task.add --input '{"title": "Idea", "acceptance_criteria": "One", "type": "bug"}' >&2
        for change in '"status": "backlog"' '"approve": true' '"status": "done", "force": true'; do
          rondo tool call orbit.task.update "{\"id\": \"TASK-1\", $change}" 2>>refusals
        done
        env -i "$(command -v rondo)" task update 1 --approve 2>>refusals
        reply '{}'"#,
    );
    project.rondo(&["run", "activity:agent_invoke"]).exits(0);
    let refusals = project.read("refusals");
    assert_eq!(refusals.matches("only a person can").count(), 3, "{refusals}");
    assert!(refusals.contains("an agent in a step cannot use `rondo task`"), "{refusals}");
    let filed = project.json(&["task", "show", "1"]);
    let found = json!([filed["status"], filed["created_by"]["kind"], filed["acceptance_criteria"], filed["tags"]]);
    assert_eq!(found, json!(["proposed", "agent", ["One"], ["type:bug"]]));
    task(&project, "update 1 --approve").exits(0).prints("backlog");
}

#[test]
fn a_shell_step_in_a_worktree_files_proposals_in_its_runs_workspace() {
    let project = project();
    project
        .shell("file", "rondo task add Found && ! rondo task update 1 --approve && ! rondo tool disable orbit.search");
    project.job("scan", "isolation: worktree\nsteps: [{id: file, target: 'activity:file'}]");
    project.rondo(&["run", "scan"]).exits(0);
    assert_eq!(ids(&project, "list --status proposed"), json!(["TASK-1"]));
}
