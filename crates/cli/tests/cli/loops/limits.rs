//! Loops that run out of rounds, tokens, time or repairs.

use super::*;

#[test]
fn running_out_of_rounds_fails_keeps_the_attempt_and_can_be_resumed() {
    let rounds = [("a", false), ("b", false), ("c", true)];
    let server =
        ModelServer::replying(rounds.into_iter().flat_map(|(name, ok)| [create(name, "x\n"), verdict(ok, "more")]));
    let project = project("openai", &server);
    define(&project, "refinement", &[ENGINEER, REVIEWER], "max_iterations: 2", TEXT, "");

    let run = project.rondo(&start("job")).exits(1).tells("not approved after 2 rounds").json();
    assert_eq!(commits(&project, &run), "NOT APPROVED: Add b");
    assert_eq!(step(&run, "work")["output"]["changed_files"], json!(["a", "b"]));
    assert_eq!(server.requests().len(), 4);

    let run = project.json(&["resume", "last"]);
    assert_eq!(commits(&project, &run), "Add c");
    assert_eq!(on_branch(&project, &run, "a"), "x");
}

#[test]
fn max_tokens_caps_each_reply_and_ends_the_loop() {
    let server = ModelServer::replying([
        create("a", "x\n").usage(300, 100),
        verdict(false, "more").usage(300, 100),
        Reply::truncated(r#"{"operations": [{"#).usage(300, 200),
    ]);
    let project = project("anthropic", &server);
    define(&project, "refinement", &[ENGINEER, REVIEWER], "max_iterations: 9, max_tokens: 1000", TEXT, "");

    let run = project.rondo(&start("job")).exits(1).tells("max_tokens: 1000").json();
    let caps: Vec<_> = server.requests().iter().map(|request| request.body["max_tokens"].clone()).collect();
    assert_eq!(caps, [1000, 600, 200]);
    assert_eq!(commits(&project, &run), "NOT APPROVED: Add a");
}

#[test]
fn the_timeout_ends_a_call_that_hangs() {
    let released = Arc::new(AtomicBool::new(false));
    let gate = released.clone();
    let server = ModelServer::start(move |_| {
        wait_until("the run has ended", || gate.load(Ordering::SeqCst));
        create("late", "x\n")
    });
    let project = project("openai", &server);
    define(&project, "direct", &[ENGINEER], "timeout_seconds: 2", TEXT, "");
    let run = run(&project, "job", 1);
    released.store(true, Ordering::SeqCst);
    assert_eq!(run["error"]["code"], "timeout");
}

#[test]
fn a_plan_that_stays_unusable_fails_after_two_repairs_and_writes_nothing() {
    let with = |bad: &str| {
        let operations = ["good.txt", bad].map(|path| json!({"operation": "create", "path": path, "content": "x"}));
        Reply::json(json!({ "operations": operations }))
    };
    let server = ModelServer::replying([with("../escape"), with(".GIT/config"), with("other.txt")]);
    let project = project("openai", &server);
    let contract = "{type: files, description: A report., files: [report.md]}";
    define(&project, "direct", &[ENGINEER], "max_iterations: 1", contract, "");

    let run = project.rondo(&start("job")).exits(1).tells("requires the file report.md").json();
    assert_eq!((&run["error"]["code"], server.requests().len()), (&json!("invalid_output"), 3));
    assert!(!project.rondo(&["diff", "last"]).stdout.contains("good.txt"));
}

#[test]
fn a_truncated_or_empty_reply_fails_its_turn_and_a_resume_asks_only_that_again() {
    let cut = Reply::truncated(r#"{"approved": true, "feedback": "parses, yet was cut"}"#);
    for (api, reply, fault) in [("openai", cut, "truncated"), ("anthropic", Reply::empty(), "empty")] {
        let server = ModelServer::replying([create("a", "x\n"), reply, verdict(true, "")]);
        let project = project(api, &server);
        let run = project.rondo(&start("refine")).exits(1).tells(fault).json();
        assert_eq!(commits(&project, &run), "");
        assert_eq!(project.json(&["resume", "last"])["usage"]["input_tokens"], 300);
    }
}

#[test]
fn a_long_retry_after_parks_the_run() {
    let server = ModelServer::start(|_| Reply::error(429, "rate_limit_error", "later").header("retry-after", 3600));
    let project = project("anthropic", &server);
    let _running = project.spawn(&start("direct"));
    wait_until("the step waits", || project.rondo(&["show", "last"]).stdout.contains("quota"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_loop_that_waits_for_budget_hangs_no_other_and_gets_its_folder_back_first() {
    let server = ModelServer::replying(["a", "b"].map(|name| create(name, "x\n").usage(300, 100)));
    let project = project("openai", &server);
    let branch = |id| format!("{{id: {id}, target: 'activity:write'}}");
    project.activity("write", &format!("type: direct_loop\nconfig: {{agents: [{ENGINEER}], stop_conditions: {{max_iterations: 1}}, output_contract: {TEXT}}}"));
    project.job(
        "job",
        &format!(
            "budget: {{max_tokens: 1}}\nsteps: [{{id: both, parallel: {{join: {{mode: all}}, branches: [{}, {}]}}}}]",
            branch("a"),
            branch("b")
        ),
    );
    run(&project, "job", 3);
    assert_eq!(server.requests().len(), 1);
    let run = project.json(&["resume", "last", "--budget", "max_tokens=1000000"]);
    assert_eq!(commits(&project, &run), "Add b\nAdd a");
}

#[test]
fn the_snapshot_is_fitted_to_the_setting_or_to_the_servers_refusal() {
    for (setting, requests) in [("", 2), (", context_tokens = 4096", 1)] {
        let server = ModelServer::start(|request| {
            if request.text().len() <= 4096 * 3 {
                return create("a", "x\n");
            }
            let message = "request (9000 tokens) exceeds the available context size (4096 tokens)";
            Reply::http(400, json!({"error": {"code": 400, "message": message, "n_ctx": 4096}}))
        });
        let project = crate::project();
        project.commit("long.txt", &"a line of the file\n".repeat(2000));
        project.config(&format!(
            "user.model_id = 'm'\nmodels.m = {{api = 'openai', base_url = '{}'{setting}}}",
            server.url()
        ));
        define(&project, "direct", &[ENGINEER], "max_iterations: 1", TEXT, "");
        run(&project, "job", 0);
        assert_eq!(server.requests().len(), requests);
        assert!(server.requests().pop().unwrap().text().contains("a line of the file"));
    }
}

#[test]
fn a_file_is_replaced_only_once_the_model_has_seen_all_of_it() {
    let replace = || Reply::json(json!({"operations": [{"operation": "replace", "path": "long", "content": "short"}]}));
    let server = ModelServer::start(move |request| match request.text() {
        heard if heard.contains("line 2999") => replace(),
        heard if heard.contains("you have not seen") => Reply::json(json!({"read_files": ["long:1000"]})),
        _ => replace(),
    });
    let project = project("openai", &server);
    project.commit("long", &(0..3000).map(|n| format!("line {n:04} of many\n")).collect::<String>());
    define(&project, "direct", &[ENGINEER], "max_iterations: 1", TEXT, "");

    let run = run(&project, "job", 0);

    assert_eq!((server.requests().len(), on_branch(&project, &run, "long").as_str()), (3, "short"));
}
