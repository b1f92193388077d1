//! Pipelines: how they are stored, and how their graph runs.

use rondo_testkit::step;
use serde_json::{Value, json};

use super::{after, approval, approve, create, each, id_in, pipeline, reaches, shell, start, text};
use crate::project;

#[test]
fn a_step_gets_the_input_of_the_run_and_the_results_of_its_dependencies() {
    let project = project();
    let server = project.serve();
    let steps = [
        after(&[("Build it", "success"), ("lint", "failure")], shell("report", r#"cat "$RONDO_INPUT""#)),
        shell("Build it", "printf '{{ built }}'"),
        shell("lint", "printf dirty; exit 3"),
    ];
    let run = reaches(&server, &start(&server, &pipeline(&server, "p", &steps), json!("Go.")), "completed");
    let given: Value = serde_json::from_str(text(&step(&run, "report")["output"]["stdout"])).unwrap();
    assert_eq!(given["prompt"], "Go.");
    assert_eq!(given["steps"]["Build it"]["output"]["stdout"], "{{ built }}");
    let lint = &given["steps"]["lint"];
    assert_eq!((&lint["status"], &lint["output"]["stdout"]), (&json!("failed"), &json!("dirty")));
    assert_eq!(step(&run, "lint")["input"], json!({ "prompt": "Go." }));
}

#[test]
fn skips_propagate_and_a_failure_that_nothing_handles_fails_the_run() {
    let project = project();
    let server = project.serve();
    let chain = [
        shell("a", "false"),
        after(&[("a", "success")], shell("b", "true")),
        after(&[("b", "success")], shell("c", "true")),
    ];
    let run = reaches(&server, &start(&server, &pipeline(&server, "chain", &chain), json!({})), "failed");
    assert_eq!(each(&run["steps"], "status"), json!(["failed", "skipped", "skipped"]));

    let loose = pipeline(&server, "loose", &[shell("same", "false"), shell("same", "true")]);
    let run = reaches(&server, &start(&server, &loose, json!({})), "failed");
    assert_eq!(each(&run["steps"], "status"), json!(["failed", "completed"]));
}

#[test]
fn wrong_steps_are_refused_and_nothing_of_the_pipeline_is_stored() {
    let project = project();
    let server = project.serve();
    let needing =
        |name, needs: &[&str]| after(&Vec::from_iter(needs.iter().map(|it| (*it, "success"))), approval(name));
    let kept = pipeline(&server, "kept", &[approval("only")]);
    for (steps, field) in [
        (vec![], "steps"),
        (vec![needing("a", &["b"]), needing("b", &["a"])], "dependsOn[0].activity"),
        (vec![needing("a", &["a"])], "steps[0].dependsOn[0].activity"),
        (vec![approval("a"), needing("b", &["a", "a"])], "steps[1].dependsOn[1].activity"),
        (vec![approval("a"), needing("b", &["c"])], "steps[1].dependsOn[0].activity"),
        (vec![approval("a"), approval("a"), needing("b", &["a"])], "steps[2].dependsOn[0].activity"),
        (vec![approval("a"), json!({ "name": "b", "type": "quiz", "config": { "quiz": 3 } })], "steps[1].config.quiz"),
        (vec![approval("a"), json!({ "name": "b" })], "steps[1].type"),
        (vec![json!({ "activity_id": "sleep", "type": "approval" })], "steps[0].activity_id"),
    ] {
        for answer in [
            server.post("pipelines", json!({ "name": "p", "steps": steps })),
            server.patch(&kept, json!({ "steps": steps })),
        ] {
            let error = answer.fails(422, "invalid_pipeline_steps");
            assert!(text(&error["details"]["field"]).ends_with(field), "{error}");
        }
    }
    assert_eq!(each(&server.get("activities?origin=inline").is(200)["items"], "name"), json!(["only"]));
    assert_eq!(server.get(&format!("{kept}/changelog")).is(200)["total"], 1);
}

#[test]
fn the_command_line_runs_a_pipeline_by_name_and_each_sees_the_others_runs() {
    let project = project();
    project.job("from_file", "steps: [{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}]");
    let server = project.serve();
    // The name of an inline step does not hide the built-in activity.
    let path = pipeline(&server, "Nightly build", &[shell("sleep", "exit 0")]);
    let id = project.json(&["run", "Nightly build"])["id"].take();
    server.patch(&path, json!({ "name": "Renamed" })).is(200);
    assert_eq!(each(&server.get(&format!("{path}/runs")).is(200)["items"], "id"), json!([id]));

    let run = start(&server, "pipelines/from_file", json!({}));
    let shown = reaches(&server, &run, "completed");
    assert_eq!(shown["steps"], project.show(id_in(&run))["steps"]);
    assert_eq!(shown["steps"][0]["activity_id"], server.get("activities/sleep").is(200)["id"]);
    assert_eq!(server.get("pipeline-runs?status=completed").is(200)["total"], 2);
    assert_eq!(server.get("pipeline-runs?created_from=2999-01-01T00:00:00Z").is(200)["total"], 0);
    server.get(&format!("{path}/runs/{}", id_in(&run))).fails(404, "pipeline_run_not_found");
}

#[test]
fn only_what_is_active_starts_runs_and_no_change_reaches_a_run_under_way() {
    let project = project();
    let server = project.serve();
    let work = create(&server, "activities", shell("work", "printf old"));
    let path = pipeline(
        &server,
        "p",
        &[approval("gate"), after(&[("gate", "success")], json!({ "activity_id": id_in(&work) }))],
    );
    let (run, runs) = (start(&server, &path, json!({})), format!("{path}/runs"));

    server.patch(&work, json!({ "status": "disabled", "config": shell("", "printf new")["config"] })).is(200);
    server.post(&runs, json!({})).fails(409, "pipeline_run_unavailable");
    server.post(&format!("{work}/runs"), json!({})).fails(409, "activity_run_unavailable");
    for name in ["p", "activity:work"] {
        project.rondo(&["run", name]).exits(1).tells("`work` is not active");
    }
    server.patch(&work, json!({ "status": "active" })).is(200);
    assert_eq!(server.patch(&path, json!({ "enabled": false })).is(200)["status"], "disabled");
    server.post(&runs, json!({})).fails(409, "pipeline_run_unavailable");
    server.delete(&path).is(200);
    server.post(&runs, json!({})).fails(409, "pipeline_archived");
    server.patch(&path, json!({ "enabled": true })).fails(409, "pipeline_archived");
    assert_eq!(server.get("pipelines?origin=stored").is(200)["total"], 0);
    assert_eq!(server.get("pipelines?status=archived").is(200)["total"], 1);
    server.delete(&work).is(200);

    approve(&server, &run);
    assert_eq!(reaches(&server, &run, "completed")["output"]["stdout"], "old");
    assert_eq!(server.get(&format!("{work}/runs")).is(200)["total"], 1);
}
