//! Jobs in the short form, run for real.

use rondo_testkit::{Project, step};
use serde_json::json;

use crate::project;

const FIX: &str = "steps:
  - id: fix
    agent: Fix what the prompt describes.
    until: npm test
  - id: sign_off
    approve: Merge this?
  - id: land
    target: activity:land
";

/// `npm test` passes once the file `fixed` exists, and always leaves a report behind.
fn with_fix_job() -> Project {
    let project = project();
    project.script("npm", "echo report > coverage.txt; [ -e fixed ] || { echo 'expected 3, got 2'; exit 1; }");
    project.commit(".orbit/resources/jobs/fix.yaml", FIX);
    project
}

#[test]
fn a_failure_goes_back_to_the_same_conversation_and_only_the_agents_work_lands() {
    let project = with_fix_job();
    project.crew(
        "mine",
        r#"case $ENVELOPE in
        *'"follow_up"'*'expected 3, got 2'*'first try'*) echo yes > fixed; reply '{"did": "second try"}' ;;
        *) reply '{"did": "first try"}' ;;
        esac"#,
    );
    project.rondo(&["run", "fix", "--input", "prompt=Fix the count"]).exits(3).tells("Merge this?");
    assert!(!project.path().join("fixed").exists());
    let run = project.json(&["approve", "last"]);
    assert_eq!(step(&run, "fix")["output"], json!({"did": "second try"}));
    assert_eq!(project.git(&["show", "--name-only", "--format=%s", "main"]).trim(), "Fix the count\n\nfixed");
}

#[test]
fn until_fails_after_four_rounds_and_a_resume_gives_four_more() {
    let project = with_fix_job();
    project.crew("mine", "reply '{}'");
    let rounds =
        || project.show("last")["steps"].as_array().unwrap().iter().filter(|it| it["id"] == "fix-agent").count();
    project.rondo(&["run", "fix"]).exits(1).tells("`npm test` still failed after 4 rounds");
    assert_eq!(rounds(), 4);
    project.rondo(&["resume", "last"]).exits(1);
    assert_eq!(rounds(), 8);
}

#[test]
fn a_test_scripts_the_rounds_of_until_and_the_expanded_job_passes_it_too() {
    let project = with_fix_job();
    project.write(
        ".orbit/tests/fix.yaml",
        "job: fix
input: {prompt: Fix it}
replies:
  fix-agent: {output: {final_message: Done}}
  fix-check: [{output: {passed: false}}, {output: {passed: true}}]
  sign_off: {decision: approve}
  land: {}
expect:
  ran: [fix-agent, fix-check, fix-agent, fix-check, sign_off, land]",
    );
    project.rondo(&["test", "--crash"]).exits(0);
    let expanded = project.rondo(&["job", "show", "fix", "--expanded"]).exits(0).prints("isolation: worktree").stdout;
    assert!(expanded.contains("type: agent_loop") && !expanded.contains("until"), "{expanded}");
    project.write(".orbit/resources/jobs/fix.yaml", &expanded);
    project.rondo(&["test"]).exits(0);
}

#[test]
fn a_worker_holds_several_steps_and_goes_on_at_the_one_that_failed() {
    let project = project();
    project.write(
        ".orbit/resources/each.yaml",
        r#"steps:
  - id: each
    fan_in: {join: {mode: all}}
    fan_out:
      items: [a, b]
      max_workers: 1
      worker:
        id: both
        output: "{{ item }}:{{ steps.first.output.stdout }}{{ steps.second.output.stdout }}"
        steps:
          - {id: first, run: 'printf %s "$INPUT_X" | tee -a firsts', default_input: {x: "{{ item }}"}}
          - {id: second, run: 'cat mended'}
"#,
    );
    project.rondo(&["run", "each"]).exits(1);
    project.write("mended", "!");
    assert_eq!(project.json(&["resume", "last"])["output"], json!(["a:a!", "b:b!"]));
    assert_eq!(project.read("firsts"), "ab");
}

#[test]
fn a_worktree_that_is_set_up_inside_steps_serves_the_rest_of_them_only() {
    let project = project();
    let inside = "[{id: setup, target: 'activity:worktree_setup'}, {id: inner, run: ': > inner'}]";
    project.commit(
        ".orbit/resources/job.yaml",
        &format!("steps: [{{id: apart, steps: {inside}}}, {{id: outer, run: ': > outer'}}]"),
    );
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(["inner", "outer"].map(|name| project.path().join(name).exists()), [false, true]);
}

#[test]
fn until_reads_the_steps_input_stops_at_a_failing_line_and_shows_its_last_output() {
    let project = project();
    project.crew("mine", "reply '{}'");
    let until = r#"{max_rounds: 1, run: ": {{.Name}}\necho looked at $INPUT_FILE\nfalse\ntrue"}"#;
    for input in ["", ", default_input: {file: '{{ input.file }}', other: 1}"] {
        project.job("job", &format!("steps: [{{id: fix, agent: Go., until: {until}{input}}}]"));
        let run = project.rondo(&["run", "job", "--input", "file=a.py", "--json"]).exits(1).json();
        assert_eq!(run["error"]["message"], "`: {{.Name}}` still failed after 1 round");
        assert!(run["error"]["stderr"].as_str().unwrap().ends_with("looked at a.py"), "{run}");
    }
}

#[test]
fn until_fails_at_once_when_its_command_is_not_found() {
    let project = project();
    project.crew("mine", "echo turn >> turns; reply '{}'");
    project.job("job", "steps: [{id: fix, agent: Go., until: no-such-program}]");
    project.rondo(&["run", "job"]).exits(1).tells("was not found");
    assert_eq!(project.read("turns"), "turn\n");
}

#[test]
fn a_check_whose_pipeline_would_hide_a_failure_is_refused_before_any_agent() {
    let project = project();
    project.git(&["commit", "--allow-empty", "-m", "Begin"]);
    project.crew("mine", "echo turn >> turns; reply '{}'");
    project.job("job", "steps: [{id: fix, agent: Go., until: 'false | tail -n 20'}]");
    project.rondo(&["run", "job"]).exits(2).tells("take `| tail` out");

    project.job("job", "steps: [{id: fix, agent: Go.}]");
    project.write(".orbit/config.toml", "workflow.check = 'false 2>&1 | tee log'\n");
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("take `| tee` out");
    let run = project.json(&["show", "last"]);
    assert_eq!(step(&run, "preflight")["status"], "failed", "{run}");
    assert!(!project.path().join("turns").exists());
}

#[test]
fn run_stops_at_its_first_failing_line_and_has_as_long_as_its_step() {
    let project = project();
    project.job("job", r#"steps: [{id: a, timeout_seconds: 7200, run: "false\n: > after"}]"#);
    let run = project.rondo(&["run", "job", "--json"]).exits(1).json();
    assert!(!project.path().join("after").exists());
    assert!(step(&run, "a")["output"]["timeout_ms"].as_u64().unwrap() > 7_000_000, "{run}");
}

#[test]
fn a_template_in_until_is_refused_with_the_way_to_pass_a_value() {
    let project = project();
    project.job("job", "steps: [{id: fix, agent: Go., until: 'make {{ input.a }}'}]");
    let ran = project.rondo(&["check"]).exits(2);
    assert!(ran.to_string().contains("$INPUT_NAME"), "{ran}");
}

#[test]
fn a_node_project_without_a_setup_is_told_so_before_anything_is_spent() {
    let project = project();
    project.crew("crew", "reply '{}'");
    project.write("node_modules/left-pad/index.js", "");
    project.write(".orbit/resources/jobs/fix.yaml", FIX);
    let dry_run = || project.rondo(&["run", "fix", "--dry-run"]).exits(0).stderr;
    assert!(dry_run().contains("no `[workflow] setup` is set"));
    project.config("workflow.setup = 'npm ci'");
    assert!(!dry_run().contains("`[workflow] setup`"));
}
