//! Budgets, quota pauses and a crew's seats.

use rondo_testkit::{Project, step, wait_until};

use crate::project;

const ONE_DOLLAR: &str = r#"echo call >> calls; reply '{}' '{"input_tokens":90,"output_tokens":10,"cost_usd":1}'"#;

fn with_agent(script: &str) -> Project {
    let project = project();
    project.crew("paid", script);
    project.activity("think", "type: agent_loop\ndescription: Think.");
    project
}

fn passes(count: u32, budget: &str) -> String {
    format!(
        "state: enabled\nmax_active_runs: 0\nbudget: {budget}\nsteps: [{{id: all, loop: {{max_iterations: {count}, steps: [{{id: think, target: 'activity:think'}}]}}}}]"
    )
}

const THINK: &str = "target: 'activity:think'";

fn three_at_once(worker: &str) -> String {
    format!(
        "max_active_runs: 0\nsteps: [{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [1, 2, 3], worker: {{id: one, {worker}}}}}}}]"
    )
}

fn calls(project: &Project) -> usize {
    project.read("calls").lines().count()
}

#[test]
fn nothing_launches_past_the_budget_until_it_is_raised() {
    let project = with_agent(ONE_DOLLAR);
    project.job("five", &passes(5, "{max_cost_usd: 2}"));
    project.rondo(&["run", "five"]).exits(3).tells("max_cost_usd").tells("--budget");
    project.rondo(&["resume", "last"]).exits(3);
    assert_eq!(calls(&project), 2);
    project.rondo(&["resume", "last", "--budget", "max_cost_usd=3"]).exits(3);
    assert_eq!(calls(&project), 3);
    let run = project.json(&["resume", "last", "--budget", "max_cost_usd=9"]);
    assert_eq!((run["usage"]["cost_usd"].as_f64(), calls(&project)), (Some(5.0), 5));
    assert_eq!(step(&run, "all[4]/think")["usage"]["cost_usd"], 1.0);
}

#[test]
fn failed_attempts_and_repair_turns_count_against_the_budget() {
    let project = with_agent(ONE_DOLLAR);
    project.activity("strict", "type: agent_loop\ndescription: Think.\noutput_schema_json: {required: [verdict]}");
    project.job(
        "stubborn",
        "state: enabled\nbudget: {max_tokens: 400}\nsteps: [{id: a, target: 'activity:strict', retry: {max_attempts: 9, initial_backoff_ms: 1}}]",
    );
    let run = project.rondo(&["run", "stubborn", "--json"]).exits(3).json();
    assert_eq!((calls(&project), &step(&run, "a")["attempts"]), (4, &2.into()));
}

#[test]
fn the_duration_budget_holds_back_the_next_step() {
    let project = project();
    project.shell("mark", "touch marked");
    project.job(
        "slow",
        "state: enabled\nbudget: {max_duration_seconds: 1}\nsteps: [{id: a, target: 'activity:sleep', default_input: {seconds: 1.1}}, {id: b, target: 'activity:mark'}]",
    );
    project.rondo(&["run", "slow"]).exits(3).tells("max_duration_seconds");
    assert!(!project.path().join("marked").exists());
    project.rondo(&["resume", "last", "--budget", "max_duration_seconds=3600"]).exits(0);
}

#[test]
fn child_runs_share_their_parents_budget() {
    let project = with_agent(ONE_DOLLAR);
    project.job("child", &passes(2, "{}"));
    project.job(
        "parent",
        "state: enabled\nbudget: {max_cost_usd: 3}\nsteps:\n- id: each\n  fan_in: {join: {mode: all}}\n  fan_out:\n    items: [1, 2, 3]\n    max_workers: 1\n    worker: {id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}",
    );
    let run = project.rondo(&["run", "parent", "--json"]).exits(3).json();
    assert_eq!((calls(&project), run["usage"]["cost_usd"].as_f64()), (3, Some(3.0)));
    let run = project.json(&["resume", "last", "--budget", "max_cost_usd=7"]);
    assert_eq!((calls(&project), run["usage"]["cost_usd"].as_f64()), (6, Some(6.0)));
    assert_eq!(run["children"].as_array().unwrap().len(), 3);
}

#[test]
fn a_cost_budget_on_a_model_with_no_price_is_refused_at_the_start() {
    let project = with_agent(ONE_DOLLAR);
    project.job("five", &passes(5, "{max_cost_usd: 2}"));
    project.rondo(&["run", "five", "--crew", "codex"]).exits(1).tells("no known price").tells("price = ");
    assert_eq!(project.json(&["runs"]), serde_json::json!([]));
}

#[test]
fn a_call_that_reports_no_cost_pauses_a_cost_budget_and_never_reads_as_free() {
    let project = with_agent("echo call >> calls; reply '{}'");
    project.job("two", &passes(2, "{max_cost_usd: 2}"));
    let run = project.rondo(&["run", "two", "--json"]).exits(3).tells("did not report its cost").json();
    assert_eq!((calls(&project), run["usage"]["cost_usd"].is_null()), (1, true));
}

#[test]
fn a_usage_limit_parks_the_account_in_every_run_and_spends_no_retry() {
    let project = with_agent(
        r#"echo call >> calls
if [ -e limited ]; then reply '{}'; else touch limited
echo '{"schemaVersion":1,"status":"failed","error":{"code":"quota","message":"limit","retry_after_seconds":3600}}'; fi"#,
    );
    project.job("one", &passes(1, "{}"));
    let first = project.spawn(&["run", "one"]);
    let run = project.wait_for_status("last", "waiting");
    assert_eq!(step(&run, "all[0]/think")["attempts"], 1);
    wait_until("it says why", || first.stderr().contains("waiting for quota until"));

    let second = project.json(&["run", "one", "--detach"]);
    let second = project.wait_for_status(second["id"].as_str().unwrap(), "waiting");
    assert_eq!(step(&second, "all[0]/think")["waiting"], step(&run, "all[0]/think")["waiting"]);
    assert_eq!(calls(&project), 1);
    project.rondo(&["cancel", run["id"].as_str().unwrap()]);
    first.wait().exits(130);
}

#[test]
fn a_persons_resume_asks_a_paused_provider_again() {
    for is_cancelled in [false, true] {
        let project = with_agent(
            r#"if [ -e raised ]; then reply '{}'; else
echo '{"schemaVersion":1,"status":"failed","error":{"code":"quota","message":"limit","retry_after_seconds":3600}}'; fi"#,
        );
        project.job("one", &passes(1, "{}"));
        let first = project.spawn(&["run", "one"]);
        project.wait_for_status("last", "waiting");
        if is_cancelled {
            project.rondo(&["cancel", "last"]);
        }
        project.write("raised", "");
        project.rondo(&["resume", "last"]).exits(0);
        first.wait();
    }
}

#[test]
fn one_cheap_item_does_not_release_a_whole_fan_out() {
    let project = with_agent(&format!(
        r#"if [ -e calls ]; then {ONE_DOLLAR}; else echo call >> calls; reply '{{}}' '{{"cost_usd":0.01}}'; fi"#
    ));
    project.job("wide", &three_at_once(THINK).replace("[1, 2, 3]", "[1, 2, 3, 4, 5, 6], max_workers: 6"));
    project.rondo(&["run", "wide", "--budget", "max_cost_usd=1"]).exits(3);
    assert!(calls(&project) <= 3, "{}", calls(&project));
}

#[test]
fn agents_that_can_be_paused_do_not_all_make_a_first_call() {
    let project = project();
    let result = r#"{"type":"result","subtype":"success","result":"Done.","total_cost_usd":0.4}"#;
    project.script("claude", &format!("echo call >> calls; echo '{result}'"));
    let job = three_at_once("spec: {type: agent_loop}").replace("[1, 2, 3]", "[1, 2, 3, 4, 5, 6], max_workers: 6");
    project.job("wide", &job);
    project.rondo(&["run", "wide", "--budget", "max_cost_usd=0.5"]).exits(3).tells("$0.80 spent");
    assert_eq!(calls(&project), 2);
}

#[test]
fn a_run_goes_on_by_itself_when_the_quota_is_reset() {
    let project = with_agent(
        r#"if [ -e limited ]; then reply '{}'; else touch limited
echo '{"schemaVersion":1,"status":"failed","error":{"code":"quota","message":"limit","retry_after_seconds":1}}'; fi"#,
    );
    project.job("one", &passes(1, "{}"));
    let run = project.json(&["run", "one"]);
    let think = step(&run, "all[0]/think");
    assert_eq!((&think["attempts"], &think["launches"][1]["continued"]), (&1.into(), &"quota".into()));
}

#[test]
fn a_crews_max_concurrent_holds_across_runs() {
    let project = with_agent("mkdir seat || echo overlap >> overlaps; sleep 0.2; rmdir seat; reply '{}'");
    project.config("crews.paid.max_concurrent = 1");
    project.job("wide", &three_at_once(THINK));
    for engine in [(); 2].map(|()| project.spawn(&["run", "wide"])) {
        engine.wait().exits(0);
    }
    assert!(!project.path().join("overlaps").exists());
}

#[test]
fn an_agent_that_outlives_its_engine_keeps_its_seat() {
    let project = with_agent(
        "mkdir seat || echo overlap >> overlaps; echo call >> calls; until [ -e go ]; do sleep 0.05; done; rmdir seat; reply '{}'",
    );
    project.config("crews.paid.max_concurrent = 1");
    project.job("wide", &three_at_once(THINK));
    let engine = project.spawn(&["run", "wide"]);
    project.wait_for_file("calls");
    engine.kill();
    let resumed = project.spawn(&["resume", "last"]);
    project.wait_for_status("last", "in_progress");
    project.write("go", "");
    resumed.wait().exits(0);
    assert_eq!((calls(&project), project.path().join("overlaps").exists()), (3, false));
}

#[test]
fn steps_that_wait_for_a_seat_do_not_launch_past_the_budget() {
    for worker in [THINK, "target: 'activity:invoke_and_wait', default_input: {job_name: child}"] {
        let project = with_agent(ONE_DOLLAR);
        project.config("crews.paid.max_concurrent = 1");
        project.job("child", &passes(1, "{}"));
        project.job("wide", &three_at_once(worker));
        project.rondo(&["run", "wide", "--budget", "max_cost_usd=1"]).exits(3).tells("waiting for more budget");
        assert_eq!(calls(&project), 1);
        project.rondo(&["resume", "last", "--budget", "max_cost_usd=9"]).exits(0);
        assert_eq!(calls(&project), 3);
    }
}

#[test]
fn a_budget_from_the_command_line_outlasts_a_reload() {
    let project = with_agent(ONE_DOLLAR);
    project.job("five", &passes(5, "{}"));
    project.rondo(&["run", "five", "--budget", "max_cost_usd=2"]).exits(3);
    project.rondo(&["resume", "last", "--reload"]).exits(3);
    assert_eq!(calls(&project), 2);
}

#[test]
fn a_wide_fan_out_passes_its_budget_by_one_call_at_most() {
    for worker in [THINK, "target: 'activity:invoke_and_wait', default_input: {job_name: child}"] {
        let project = with_agent(ONE_DOLLAR);
        project.job("child", &passes(1, "{}"));
        project.job("wide", &three_at_once(worker).replace("[1, 2, 3]", "[1, 2, 3, 4, 5, 6], max_workers: 6"));
        project.rondo(&["run", "wide", "--budget", "max_cost_usd=3.5"]).exits(3).tells("$4.00 spent");
        assert_eq!(calls(&project), 4);
        project.rondo(&["resume", "last", "--budget", "max_cost_usd=5.5"]).exits(0).tells("over its budget: $6.00");
    }
}

#[test]
fn an_agent_is_paused_when_the_budgets_time_is_up() {
    let project = with_agent("[ -e go ] || sleep 600; reply '{}'");
    project.job("one", &passes(1, "{max_duration_seconds: 1}"));
    project.rondo(&["run", "one"]).exits(3).tells("max_duration_seconds=1");
    project.write("go", "");
    let run = project.json(&["resume", "last", "--budget", "max_duration_seconds=3600"]);
    let think = step(&run, "all[0]/think");
    assert_eq!((&think["attempts"], &think["launches"][1]["continued"]), (&1.into(), &"budget".into()));
}

#[test]
fn what_a_program_answers_as_it_is_paused_counts_as_spent_and_not_as_done() {
    let project =
        with_agent(r#"done_early() { reply '{}' '{"cost_usd":2}'; exit; }; trap done_early TERM; sleep 600 & wait"#);
    project.job("one", &passes(1, "{max_duration_seconds: 2}"));
    project.rondo(&["run", "one"]).exits(3).tells("max_duration_seconds=2").tells("$2.00");
}

#[test]
fn a_call_that_reports_no_tokens_pauses_a_token_budget() {
    let project = with_agent("echo call >> calls; reply '{}'");
    project.job("two", &passes(2, "{max_tokens: 1000}"));
    project.rondo(&["run", "two"]).exits(3).tells("did not report its tokens");
    assert_eq!(calls(&project), 1);
}

#[test]
fn cached_input_is_priced_as_cached_and_does_not_count_towards_max_tokens() {
    for (cached_price, cost) in [("", "at most $3.00"), ("cached_input = 0.1,", "$0.57")] {
        let project = with_agent(r#"reply '{}' '{"input_tokens":1000000,"cached_input_tokens":900000}'"#);
        project.config(&format!("crews.paid.price = {{input = 1.0, {cached_price} output = 1.0}}"));
        project.job("three", &passes(3, "{max_tokens: 400000}"));
        project.rondo(&["run", "three"]).exits(0).tells(&format!("(2,700,000 cached), {cost}"));
        project.rondo(&["usage"]).prints(cost);
    }
}
