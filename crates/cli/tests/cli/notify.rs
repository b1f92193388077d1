//! `[notify] command`.

use rondo_testkit::{Project, wait_until};
use serde_json::{Value, json};

use crate::project;

/// Has the command run `script` and then note its arguments and its input.
fn subscribe(project: &Project, script: &str) {
    project.script(
        "tell",
        &format!(
            r#"{script}
        printf '%s\t%s\t%s\n' "$1" "$2" "$(cat)" >> "$HOME/told""#
        ),
    );
    project.config("notify.command = ['tell', 'Rondo']");
}

/// Waits until the command has been run `count` times, and gives each line and event.
fn told(project: &Project, count: usize) -> Vec<(String, Value)> {
    let read = || std::fs::read_to_string(project.user_home().join("told")).unwrap_or_default();
    wait_until("the command has been told, and has gone", || {
        read().lines().count() >= count && project.processes().is_empty()
    });
    let parse = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        ["Rondo", line, event] => (line.to_owned(), serde_json::from_str(event).unwrap()),
        _ => panic!("{line}"),
    };
    read().lines().map(parse).collect()
}

#[test]
fn the_command_is_told_once_of_each_wait_and_end_and_not_of_the_past() {
    let project = project();
    project.job("job", "steps: [{id: gate, approve: Go on?}, {id: work, run: test -e go}]");
    project.rondo(&["run", "job"]).exits(3);
    subscribe(&project, "");
    let task = project.add_task(json!({"title": "Ping <!channel>  $(id)"}));

    let id = project.rondo(&["run", "job", "--task", &task, "--json"]).exits(3).json()["id"].take();
    let id = id.as_str().unwrap();
    told(&project, 1);
    project.rondo(&["approve", id]).exits(1);
    told(&project, 2);
    project.write("go", "");
    project.rondo(&["resume", id]).exits(0);
    project.rondo(&["tick"]).exits(0);

    let (lines, events): (Vec<_>, Vec<_>) = told(&project, 3).into_iter().unzip();
    let folder = project.path().file_name().unwrap().display();
    let subject = format!("Run {id} of job (Ping ‹!channel› $(id)) in {folder}");
    assert_eq!(
        lines,
        [
            format!("{subject} waits in `gate` for a person's decision"),
            format!("{subject} failed in `work`: `script` exited with code 1"),
            format!("{subject} completed"),
        ]
    );
    let gist = |event: &Value| json!([event["event"], event["run_id"], event["needs_person"]]);
    assert_eq!(
        Value::from_iter(events.iter().map(gist)),
        json!([["run.waiting", id, true], ["run.failed", id, false], ["run.completed", id, false]])
    );
}

#[test]
fn a_run_does_not_wait_for_the_command_and_the_tick_tells_what_a_crash_left_untold() {
    let project = project();
    subscribe(&project, r#"touch "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#);
    project.job("job", "steps: [{id: work, run: 'true'}]");
    project.rondo(&["run", "job"]).exits(0);
    wait_until("the command has begun", || project.user_home().join("began").exists());
    project.kill_processes();
    std::fs::write(project.user_home().join("go"), "").unwrap();

    project.rondo(&["tick"]).exits(0);

    let [(_, event)] = &told(&project, 1)[..] else { panic!("told more than once") };
    assert_eq!(event["event"], "run.completed");
}

#[test]
fn a_command_that_fails_is_in_the_audit_trail_and_one_that_is_missing_is_found_by_doctor() {
    let project = project();
    subscribe(&project, "echo no display >&2; exit 4");
    project.job("job", "steps: [{id: work, run: 'true'}]");
    project.rondo(&["run", "job"]).exits(0);
    wait_until("the failure is recorded", || project.json(&["audit"]).to_string().contains("notify.failed"));
    project.rondo(&["audit"]).prints("`tell` exited with code 4: no display");

    project.config("notify.command = ['no-such-program']");
    project.rondo(&["doctor", "--quick"]).exits(1).prints("`no-such-program` is not found");
    project.config("notify.command = []");
    project.rondo(&["check"]).exits(2).tells("`[notify]` needs a program");
}

#[test]
fn a_repository_cannot_set_the_command() {
    let project = project();
    project.write(".orbit/config.toml", "[notify]\ncommand = ['true']\n");
    project.rondo(&["check"]).exits(2).tells("move `notify` to your own config.toml");
}
