//! Starting runs, and looking at them afterwards.

use std::process::Stdio;

use rondo_testkit::{Project, Signal, step, wait_until};
use serde_json::{Value, json};

use crate::{RONDO, project};

/// Runs until the file `go` exists.
const GATE: &str = "echo waiting; touch started; until [ -e go ]; do sleep 0.05; done; echo through";

/// A project whose job `only` has one shell step, `work`.
fn with_script(script: &str) -> Project {
    let project = project();
    project.shell("work", script);
    project.job("only", "steps: [{id: work, target: 'activity:work'}]");
    project
}

/// A project whose job `only` has one agent step, `think`.
fn with_agent(script: &str) -> Project {
    let project = project();
    project.crew("fake", script);
    project
        .job("only", "steps: [{id: think, spec: {type: agent_loop, instruction: Think., tools: [orbit.task.show]}}]");
    project
}

fn with_typed_input() -> Project {
    let project = Project::plain(RONDO);
    project.job(
        "typed",
        r#"
        default_input: {count: 1, flag: false, kept: default, label: text}
        input_schema_json: {type: object, properties: {list: {type: array}}}
        output: "{{ input }}"
        steps: [{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}]
        "#,
    );
    project
}

#[test]
fn a_shell_steps_stdout_is_the_result_and_progress_goes_to_stderr() {
    let project = with_script(r#"echo "hello $INPUT_NAME""#);
    let ran = project.rondo(&["run", "only", "--input", "name=a=b"]).exits(0).tells("work: started");
    assert_eq!(ran.tells("work: completed").stdout, "hello a=b\n");
}

#[test]
fn a_job_runs_by_name_by_file_and_in_orbits_spelling_and_an_activity_alone() {
    let project = with_script("echo ran");
    let forms: [&[&str]; 3] = [&["job", "only", "--wait"], &[".orbit/resources/only.yaml"], &["activity:work"]];
    for form in forms {
        assert_eq!(project.rondo(&[&["run"], form].concat()).exits(0).stdout, "ran\n");
    }
    project.rondo(&["run", "only", "stray"]).exits(2).tells("unexpected argument `stray`");
    project.rondo(&["run", "onyl"]).exits(2).tells("did you mean `only`?");
}

#[test]
fn a_run_in_json_has_the_documented_shape() {
    let project = with_script("echo hi");
    let run = project.json(&["run", "only"]);
    for key in ["id", "job", "status", "input", "output", "error", "usage", "branch", "steps"] {
        assert!(run.get(key).is_some(), "{key} is missing from {run:#}");
    }
    let work = step(&run, "work");
    let facts = ["id", "status", "attempts", "error"].map(|key| work[key].clone());
    assert_eq!(facts, [json!("work"), json!("completed"), json!(1), Value::Null]);
    assert_eq!(work["output"]["stdout"], "hi\n");
    assert_eq!(project.show(&run["id"].as_str().unwrap()[..6]), run);
}

#[test]
fn input_takes_the_declared_type_and_lies_over_json_and_defaults() {
    let project = with_typed_input();
    project.write("input.json", "\u{feff}{\r\n\"count\": 2, \"extra\": {\"a\": \"ü\"}}\r\n");
    let pairs = ["count=3", "flag=true", "label=007", "list=[1]", "free=5"].map(|pair| ["--input", pair]).concat();
    let ran = project.rondo(&[&["run", "typed", "--input-json", "@input.json"], &pairs[..]].concat()).exits(0);
    let expected = json!({
        "count": 3, "flag": true, "kept": "default", "label": "007", "list": [1], "free": "5", "extra": {"a": "ü"},
    });
    assert_eq!(ran.json(), expected);
}

#[test]
fn bad_input_is_refused_and_creates_no_run() {
    let project = with_typed_input();
    for (option, value, message) in [
        ("--input", "count=many", "`count` must be of type number"),
        ("--input", "count", "KEY=VALUE"),
        ("--input-json", "{count: 1}", "not valid JSON"),
        ("--input-json", "[1]", "must be an object"),
        ("--input-json", "@missing.json", "cannot read missing.json"),
        ("--budget", "max_cost=1", "max_cost_usd"),
        ("--budget", "max_cost_usd=NaN", "above zero"),
        ("--budget", "max_cost_usd=inf", "above zero"),
        ("--budget", "max_tokens=0", "at least 1"),
        ("--harness", "claud_cli", "claude_cli"),
    ] {
        project.rondo(&["run", "typed", option, value]).exits(2).tells(message);
    }
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_disabled_job_is_refused_also_in_json() {
    let project = project();
    project.job("off", "state: disabled\nsteps: [{id: nap, target: 'activity:sleep'}]");
    let ran = project.rondo(&["run", "off", "--json"]).exits(1).tells("hint: set `state: enabled`");
    assert_eq!(ran.json()["error"]["code"], "refused");
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_failure_shows_the_path_the_cause_the_end_of_stderr_and_a_command_that_works() {
    let project = project();
    project.shell("lint", r#"[ "$INPUT_N" = a ] || { seq 100 >&2; exit 7; }"#);
    project.job(
        "each",
        r#"
        steps:
          - id: all
            fan_out: {items: [a, b], worker: {id: lint, target: 'activity:lint', default_input: {n: "{{ item }}"}}}
            fan_in: {join: {mode: all}}
        "#,
    );
    let ran = project.rondo(&["run", "each"]).exits(1).tells("step `all[1]/lint` failed").tells("│ 100");
    assert!(ran.stdout.is_empty() && !ran.stderr.contains("│ 50"), "{ran}");
    let id = project.show("last")["id"].as_str().unwrap().to_owned();
    ran.tells(&format!("rondo logs {id} 'all[1]/lint'")).tells(&format!("rondo resume {id}"));
    assert_eq!(project.rondo(&["logs", &id, "all[1]/lint"]).exits(0).stdout.lines().count(), 100);
    project.rondo(&["show", &id]).exits(0).prints("[1] lint").prints("2 items, 1 failed").prints("rondo resume");
}

#[test]
fn an_agents_answer_is_plain_text_that_cannot_steer_the_terminal() {
    let project =
        with_agent(r#"printf '\033[2Jnoise' >&2; reply '{"final_message": "one\ntwo \u001b]0;x\u0007\u009b"}'"#);
    assert_eq!(project.rondo(&["run", "only"]).exits(0).stdout, "one\ntwo ␛]0;x␇�\n");
    for arguments in [&["show", "last"][..], &["show", "last", "--json"], &["logs", "last"], &["audit"]] {
        let ran = project.rondo(arguments).exits(0);
        assert!(!ran.stdout.contains(['\x1b', '\x07', '\u{9b}']), "{ran}");
    }
    assert_eq!(project.show("last")["output"]["final_message"], "one\ntwo \x1b]0;x\x07\u{9b}");
}

#[test]
fn cost_is_shown_by_step_and_summed_and_an_unknown_one_is_never_zero() {
    let project = with_agent(r#"reply '{}' '{"input_tokens": 1200, "output_tokens": 30, "cost_usd": 0.25}'"#);
    project.rondo(&["run", "only"]).exits(0);
    project.rondo(&["show", "last"]).exits(0).prints("1,230 tokens, $0.25");
    project.crew("unpriced", r#"reply '{}' '{"input_tokens": 5, "output_tokens": 5}'"#);
    project.rondo(&["run", "only"]).exits(0);
    for arguments in [&["show", "last"][..], &["runs"], &["usage"]] {
        assert!(!project.rondo(arguments).exits(0).prints("unknown").stdout.contains("$0.00"));
    }
    let usage = project.json(&["usage"]);
    let total = ["calls", "input_tokens", "cost_usd", "known_cost_usd"].map(|key| usage["total"][key].clone());
    assert_eq!(total, [json!(2), json!(1205), Value::Null, json!(0.25)]);
    assert_eq!([&usage["by_crew"][0]["name"], &usage["by_job"][0]["name"]], ["fake", "only"]);
}

#[test]
fn a_dry_run_shows_crews_models_and_tools_and_starts_nothing() {
    let project = with_agent("touch launched; reply '{}'");
    project.config("crews.fake.model = 'big-one'");
    project
        .rondo(&["run", "only", "--dry-run"])
        .exits(0)
        .prints("crew fake")
        .prints("big-one")
        .prints("orbit.task.show");
    let plan = project.json(&["run", "only", "--dry-run"]);
    assert_eq!(plan["steps"][0]["agents"][0]["tools"], json!(["orbit.task.show"]));
    assert!(project.json(&["runs"]) == json!([]) && !project.path().join("launched").exists());
}

#[test]
fn the_audit_trail_of_a_run_holds_its_tools() {
    let project = with_agent("reply '{}'");
    let [first, second] = [(); 2].map(|()| project.json(&["run", "only"])["id"].as_str().unwrap().to_owned());
    let ran = project.rondo(&["audit", "--run", &first]).exits(0).prints("orbit.task.show");
    assert!(!ran.stdout.contains(&second), "{ran}");
    assert_eq!(project.json(&["audit"])[0]["run_id"], second);
}

#[test]
fn runs_are_listed_newest_first_by_workspace_job_and_status_within_a_stated_limit() {
    let project = with_script(r#"exit "$INPUT_CODE""#);
    let run = |source, code| project.rondo(&["run", source, "--input", code, "--json"]).json()["id"].clone();
    let ids = [run("only", "code=0"), run("only", "code=1"), run("activity:work", "code=0")];
    let listed = |arguments: &[&str]| {
        let runs = project.json(&[&["runs"], arguments].concat());
        Vec::from_iter(runs.as_array().unwrap().iter().map(|run| ids.iter().position(|id| *id == run["id"]).unwrap()))
    };
    assert_eq!(listed(&[]), [2, 1, 0]);
    assert_eq!(listed(&["--job", "only"]), [1, 0]);
    assert_eq!(listed(&["--status", "failed,waiting"]), [1]);
    assert_eq!(listed(&["--limit", "2"]), [2, 1]);
    project.rondo(&["runs", "--limit", "2"]).tells("the newest 2");
    assert_eq!(project.rondo(&["runs", "--limit", "3"]).stderr, "");
    let elsewhere =
        |arguments| rondo_testkit::Running::start(project.command(arguments).current_dir(project.user_home()));
    assert_eq!(elsewhere(&["runs", "--json"]).wait().json(), json!([]));
    elsewhere(&["runs", "--all"]).wait().prints("my проект");
}

#[test]
fn a_detached_run_can_be_followed_to_its_end() {
    let project = with_script(GATE);
    let id = project.rondo(&["run", "only", "--detach"]).exits(0).stdout.trim().to_owned();
    let logs = project.spawn(&["logs", &id, "-f"]);
    wait_until("the first line is shown", || logs.stdout().contains("waiting"));
    project.write("go", "");
    assert_eq!(logs.wait().exits(0).stdout, "── work (stdout)\nwaiting\nthrough\n");
    assert_eq!(project.show(&id)["status"], "completed");
    assert_eq!(project.json(&["logs", &id])[0]["text"], "waiting\nthrough\n");
    project.rondo(&["logs", &id, "wrok"]).exits(2).tells("`work`");
}

#[test]
fn ctrl_c_cancels_the_run_and_ends_its_processes() {
    let project = with_script(GATE);
    let running = project.spawn(&["run", "only"]);
    project.wait_for_file("started");
    running.signal(Signal::INT);
    running.wait().exits(130).tells("rondo resume");
    assert_eq!(project.show("last")["status"], "cancelled");
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn cancel_returns_once_the_run_is_cancelled() {
    let project = with_script(GATE);
    let running = project.spawn(&["run", "only"]);
    project.wait_for_file("started");
    assert_eq!(project.json(&["cancel", "last"])["status"], "cancelled");
    running.wait().exits(130);
}

#[test]
fn termination_and_hangup_leave_the_run_to_be_resumed() {
    // Under `nohup`, children would inherit that a hangup is ignored. A handler is not inherited.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, std::sync::Arc::default()).unwrap();
    for signal in [Signal::TERM, Signal::HUP] {
        let project = with_script(&format!("echo >> launches; {GATE}"));
        let running = project.spawn(&["run", "only"]);
        project.wait_for_file("started");
        running.signal(signal);
        running.wait();
        project.rondo(&["show", "last"]).exits(0).prints("is interrupted").prints("rondo resume");
        assert_eq!(project.json(&["resume", "last", "--dry-run"])["will_run"], json!(["work"]));
        project.write("go", "");
        project.rondo(&["resume", "last"]).exits(0).prints("through");
        assert_eq!(project.read("launches"), "\n");
    }
}

#[test]
fn a_reader_that_leaves_early_harms_nothing() {
    let project = with_script("seq 100000");
    for arguments in [&["run", "only"][..], &["logs", "last"], &["show", "last", "--json"], &["completions", "zsh"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(arguments);
        let status = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert!(status.success(), "{arguments:?}: {status}");
    }
    assert_eq!(project.show("last")["status"], "completed");
}

#[test]
fn a_large_fan_out_is_told_in_few_lines() {
    let project = project();
    project.job(
        "many",
        r#"
        steps:
          - id: each
            fan_out: {items: "{{ input.items }}", worker: {id: nap, target: 'activity:sleep', default_input: {seconds: 0}}}
            fan_in: {join: {mode: all}}
        "#,
    );
    let input = json!({"items": Vec::from_iter(0..300)}).to_string();
    let ran = project.rondo(&["run", "many", "--input-json", &input]).exits(0).tells("300/300 items");
    assert!(ran.stderr.lines().count() < 20, "{ran}");
    assert!(project.rondo(&["show", "last"]).prints("300 steps inside").stdout.lines().count() < 20);
    project.rondo(&["show", "last", "--all"]).prints("[299] nap");
}

#[test]
fn a_worktree_run_ends_with_its_branch_a_diffstat_and_how_to_merge() {
    let project = project();
    project
        .shell("edit", r#"printf 'new\r\n' > added.txt; [ -z "$INPUT_COMMIT" ] || { git add .; git commit -qm Add; }"#);
    project.job("isolated", "isolation: worktree\nsteps: [{id: edit, target: 'activity:edit'}]");
    project.rondo(&["run", "isolated"]).exits(0).tells("added.txt | 1 +").tells("not all of it is committed");
    let ran = project.rondo(&["run", "isolated", "--input", "commit=yes"]).exits(0);
    let branch = project.show("last")["branch"].as_str().unwrap().to_owned();
    assert!(!ran.tells(&format!("git merge {branch}")).stderr.contains("not all of it"));
    project.rondo(&["diff", "last"]).exits(0).prints("+new\r\n");
    assert!(!project.path().join("added.txt").exists());
    project.git(&["merge", "--quiet", &branch]);
    assert!(!project.rondo(&["show", "last"]).prints("merged into main").stdout.contains("git merge"));
}
