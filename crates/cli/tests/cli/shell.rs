//! `local_shell` and `sleep` in real jobs.

use rondo_testkit::step;
use serde_json::json;

use crate::project;

#[test]
fn one_steps_json_reaches_the_next_as_text_that_never_runs() {
    let project = project();
    let title = "$(touch ran); `touch ran` 'it' \"is\" {{ input.x }}";
    project.write("found.json", &json!({"title": title}).to_string());
    project.shell("echo", r#"printf %s "$INPUT_TITLE""#);
    project.job(
        "pass",
        "steps:
  - id: find
    spec: {type: deterministic, action: local_shell, config: {command: cat, args: [found.json], parse: json}}
  - id: pause
    target: activity:sleep
    default_input: {seconds: 0.01}
  - id: echo
    target: activity:echo
    default_input: {title: '{{ steps.find.output.json.title }}'}",
    );
    assert_eq!(step(&project.json(&["run", "pass"]), "echo")["output"]["stdout"], title);
    assert!(!project.path().join("ran").exists());
}

#[test]
fn a_template_in_a_script_is_refused_before_a_run_exists() {
    let project = project();
    project.shell("greet", "echo {{ input.name }}");
    project.rondo(&["run", "activity:greet"]).exits(2).tells("greet.yaml:").tells("$INPUT_NAME");
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_failure_shows_the_exit_code_and_stderr_and_keeps_the_output() {
    let project = project();
    project.shell("build", "echo partial; echo 'no such target' >&2; exit 7");
    project.job("job", "steps: [{id: build, target: 'activity:build'}]");
    project.rondo(&["run", "job"]).exits(1).tells("exited with code 7").tells("no such target");
    assert_eq!(step(&project.show("last"), "build")["output"]["stdout"], "partial\n");
}

#[test]
fn the_step_key_is_the_same_on_each_attempt() {
    let project = project();
    project.shell("flaky", r#"echo "$RONDO_STEP_KEY $RONDO_ATTEMPT" >> seen; [ "$RONDO_ATTEMPT" = 2 ]"#);
    project
        .job("job", "steps: [{id: flaky, target: 'activity:flaky', retry: {max_attempts: 2, initial_backoff_ms: 1}}]");
    let run = project.json(&["run", "job"]);
    let id = run["id"].as_str().unwrap();
    assert_eq!(project.read("seen"), format!("{id}/flaky 1\n{id}/flaky 2\n"));
}

#[test]
fn huge_output_without_a_newline_is_all_logged_and_only_its_tail_is_kept() {
    const SIZE: u64 = 200_000_000;
    let project = project();
    // The parent is the step process.
    let peak = if cfg!(target_os = "linux") { "grep VmHWM /proc/$PPID/status >&2" } else { ":" };
    project.shell(
        "flood",
        &format!("printf first; dd if=/dev/zero bs=1000000 count=200 2>/dev/null; printf last; {peak}"),
    );
    project.job("job", "steps: [{id: flood, target: 'activity:flood'}]");
    let run = project.json(&["run", "job"]);
    let output = &step(&run, "flood")["output"];
    assert!(output["stdout"]["$unreadable"].as_str().unwrap().contains("over the limit of 16 MiB"));
    assert!(output["tail"].as_str().unwrap().contains("\0last"));
    assert_eq!(output["truncated"], true);

    let files = walkdir::WalkDir::new(project.home()).into_iter().map(Result::unwrap);
    let logs: Vec<_> = files.filter(|file| file.file_name() == "stdout.log").collect();
    assert_eq!(logs.iter().map(|log| log.metadata().unwrap().len()).collect::<Vec<_>>(), [SIZE + 9]);
    if let Some(kilobytes) = output["stderr"].as_str().unwrap().split_whitespace().nth(1) {
        assert!(kilobytes.parse::<u64>().unwrap() * 1024 < SIZE / 2, "the step process held {kilobytes} kB");
    }
}
