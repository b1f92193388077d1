//! Runs: what is frozen, moving them, the runs of their activities, and their events.

use rondo_testkit::{ModelServer, Reply, Signal};
use serde_json::{Value, json};

use super::{after, approval, approve, create, each, looping, pipeline, reaches, shell, start, text};
use crate::project;

#[test]
fn a_prepared_run_shows_its_frozen_harness_and_model_from_the_nearest_scope() {
    let project = project();
    project.script("claude", "exit 1");
    project.script("codex", "exit 1");
    let server = project.serve();
    let mut own = looping("own", "direct_loop", &["generator"]);
    (own["harness"], own["model_id"]) =
        (json!({ "kind": "claude_cli", "version": "v1", "config": {} }), json!("of-activity"));
    let path = pipeline(&server, "p", &[looping("plain", "direct_loop", &["generator"]), own]);
    let runs = format!("{path}/runs");
    let error = server.post(&runs, json!({})).fails(409, "pipeline_run_unavailable");
    assert_eq!(error["details"]["reason"], "missing_effective_model");

    let frozen = |run: &str| {
        let run = server.get(run).is(200);
        assert_eq!(run["status"], "prepared");
        let of_step = |step: &Value| {
            let found =
                run["frozen"].as_array().unwrap().iter().find(|it| it["activity_id"] == step["activity_id"]).unwrap();
            format!("{} {}", text(&found["harness"]["kind"]), text(&found["requested_model"]))
        };
        Vec::from_iter(run["steps"].as_array().unwrap().iter().map(of_step))
    };
    project.config("[user]\nharness = 'claude_cli'\nmodel_id = 'of-file'");
    let first = create(&server, &runs, json!({}));
    let me =
        server.patch("users/me", json!({ "default_harness": { "kind": "codex_cli" }, "default_model_id": "of-user" }));
    assert_eq!(me.is(200)["settings"]["default_model_id"], "of-user");
    assert_eq!(frozen(&create(&server, &runs, json!({}))), ["codex_cli of-user", "claude_cli of-activity"]);
    let bob = server.bearing(&project.token(&["--user", "bob"]));
    assert_eq!(frozen(&create(&bob, &runs, json!({})))[0], "claude_cli of-file");
    server.patch(&path, json!({ "model_id": "of-pipeline" })).is(200);
    assert_eq!(frozen(&create(&server, &runs, json!({})))[0], "codex_cli of-pipeline");
    assert_eq!(frozen(&first), ["claude_cli of-file", "claude_cli of-activity"]);

    server.post(&format!("{first}/start"), json!({})).is(200);
    let failed = reaches(&server, &first, "failed")["steps"][0].take();
    let path = format!("activities/{}/runs/{}", text(&failed["activity_id"]), text(&failed["activity_run_id"]));
    let ran = server.get(&path).is(200);
    assert_eq!(
        json!([ran["executor"], ran["requested_model"], ran["state"]]),
        json!(["claude_cli", "of-file", "failed"])
    );
}

#[test]
fn a_loop_runs_alone_and_its_turn_is_among_the_events() {
    let project = project();
    let operation = json!({ "operation": "create", "path": "new.txt", "content": "x" });
    let model = ModelServer::replying([Reply::json(
        json!({ "operations": [operation], "commit_message": "Add", "result": "Done" }),
    )]);
    project.config(&format!("[models.local]\napi = 'openai'\nbase_url = '{}/v1'", model.url()));
    let server = project.serve();
    let runs = create(&server, "activities", looping("write", "direct_loop", &["generator"])) + "/runs";
    let path = create(&server, &runs, json!({ "input": "Add a file.", "model_id": "local", "commit_mode": "forbid" }));
    let ran = reaches(&server, &path, "completed");
    let seen = ["executor", "state", "next_action", "iteration", "requested_model"].map(|key| &ran[key]);
    assert_eq!(json!(seen), json!(["louie", "completed", "none", 1, null]));
    assert_eq!((&ran["output"]["changed_files"], &ran["output"]["commit_sha"]), (&json!(["new.txt"]), &Value::Null));
    assert_eq!(server.get(&runs).is(200)["items"], json!([ran]));

    let events = format!("pipelines/{}/runs/{}/events", text(&ran["pipeline_id"]), text(&ran["pipeline_run_id"]));
    let events = server.get(&events).is(200)["items"].take();
    let turn = events.as_array().unwrap().iter().find(|event| event["event_type"] == "harness_turn_completed");
    assert_eq!(turn.unwrap()["payload"]["output"]["plan"]["commit_message"], "Add");
}

#[test]
fn a_run_starts_once_and_can_be_cancelled_and_resumed() {
    let project = project();
    let server = project.serve();
    let steps = [shell("once", "echo x >> count"), shell("slow", "touch begun; until [ -e go ]; do sleep 0.05; done")];
    let run = start(&server, &pipeline(&server, "p", &steps), json!({}));
    let post = |action: &str| server.send("POST", &format!("{run}/{action}"), None);
    post("start").fails(409, "pipeline_run_unavailable");
    project.wait_for_file("begun");
    let current = server.get(&run).is(200)["current_activity_run"].take();
    assert_eq!(json!([current["step"], current["state"], current["executor"]]), json!(["slow", "running", "action"]));
    let listed = server.get(&format!("activities/{}/runs", text(&current["activity_id"]))).is(200);
    assert_eq!(each(&listed["items"], "id"), json!([current["id"]]));
    post("cancel").is(200);
    reaches(&server, &run, "cancelled");

    project.write("go", "");
    post("resume").is(200);
    reaches(&server, &run, "completed");
    assert_eq!(project.read("count"), "x\n");
    for action in ["cancel", "resume"] {
        post(action).fails(409, "pipeline_run_unavailable");
    }
}

#[test]
fn every_executed_activity_has_a_run_at_any_depth_and_a_skipped_one_has_none() {
    let project = project();
    project.shell("work", "true");
    project.job(
        "wide",
        "steps:
         - {id: never, when: false, target: 'activity:work'}
         - id: all
           fan_out: {items: [1, 2, 3], max_workers: 1, worker: {id: one, target: 'activity:work'}}
           fan_in: {join: {mode: all}}
         - {id: own, spec: {type: deterministic, action: local_shell, config: {script: 'true'}}}"
            .replace("\n         ", "\n")
            .as_str(),
    );
    let ran = project.json(&["run", "wide"]);
    let server = project.serve();
    let alone = project.json(&["run", "activity:work"]);
    let page = server.get("activities/work/runs?limit=3").is(200);
    assert_eq!(
        (&page["total"], each(&page["items"], "step")),
        (&json!(4), json!(["work", "all[2]/one", "all[1]/one"]))
    );
    assert_eq!(page["items"][0]["pipeline_run_id"], alone["id"]);
    assert!(page["items"][0].as_object().unwrap().keys().all(|key| !key.contains("loop")));
    assert_eq!(each(&server.get("activities/work/runs?offset=3").is(200)["items"], "step"), json!(["all[0]/one"]));

    let own = server.get("pipelines/wide").is(200)["steps"][2]["activity_id"].take();
    let own = server.get(&format!("activities/{}/runs", text(&own))).is(200)["items"][0].take();
    assert_eq!(own["id"], rondo_testkit::step(&ran, "own")["activity_run_id"]);
    server.get(&format!("activities/work/runs/{}", text(&own["id"]))).fails(404, "activity_run_not_found");
}

fn events_in(lines: impl Iterator<Item = String>) -> impl Iterator<Item = Value> {
    lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
}

#[test]
fn the_event_stream_is_live_and_resumes_after_a_restart_without_gap_or_repeat() {
    let project = project();
    let server = project.serve();
    let steps = [approval("gate"), after(&[("gate", "failure")], shell("undo", "true")), shell("work", "true")];
    let run = create(&server, &format!("{}/runs", pipeline(&server, "p", &steps)), json!({}));
    let stream = format!("{run}/events/stream");
    let mut live = events_in(server.lines(&stream));
    server.post(&format!("{run}/start"), json!({})).is(200);
    let mut seen = Vec::from_iter(live.by_ref().take(5));
    // An open stream does not hold up the server.
    server.process.signal(Signal::TERM);
    assert_eq!(live.count(), 0);
    server.process.wait().exits(0);

    let server = project.serve();
    assert_eq!(server.with("Last-Event-ID", "2").lines(&stream).find(|line| line.starts_with("id")).unwrap(), "id: 3");
    let rest = server.with("Last-Event-ID", "5").lines(&stream);
    approve(&server, &run);
    seen.extend(events_in(rest));
    let seen = Value::from(seen);
    assert_eq!(server.get(&format!("{run}/events?limit=100")).is(200)["items"], seen);
    let expected = [
        "pipeline_run_created",
        "pipeline_run_started",
        "pipeline_step_started",
        "pipeline_step_waiting",
        "pipeline_run_waiting",
        "human_decision_submitted",
        "pipeline_step_completed",
        "pipeline_step_skipped",
        "pipeline_step_started",
        "pipeline_step_completed",
        "pipeline_run_completed",
    ];
    assert_eq!((each(&seen, "event_type"), &seen[5]["actor_id"]), (json!(expected), &json!("alice")));
    assert_eq!(
        server.get(&format!("{run}/events?offset=9&limit=1")).is(200),
        json!({ "items": [seen[9]], "total": 11 })
    );
    server.with("Last-Event-ID", "x").get(&stream).fails(422, "request_validation_error");
}
