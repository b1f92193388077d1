//! Activities and personas.

use serde_json::{Value, json};

use super::{approval, create, each, id_in, looping, pipeline, shell, text};
use crate::project;

fn quiz() -> Value {
    let question = json!({ "id": "q", "prompt": "Which?", "options": ["a", "b"], "answer": "b" });
    json!({ "name": "quiz", "description": "", "type": "quiz", "config": { "quiz": { "questions": [question] } } })
}

#[test]
fn all_seven_types_are_stored_as_given_and_the_command_line_sees_them() {
    let project = project();
    let server = project.serve();
    let agent = json!({ "instruction": "Say \"{{ x }}\"\u{85}\n---\n", "tools": ["orbit.task.show"] });
    let all = [
        json!({ "name": "agent", "description": "Talks.", "type": "agent_loop", "config": agent }),
        shell("shell", "true"),
        looping("direct", "direct_loop", &["generator"]),
        looping("refinement", "refinement_loop", &["generator", "reviewer"]),
        looping("roundtable", "roundtable_loop", &["generator", "generator", "aggregator"]),
        approval("Überprüfung 2"),
        quiz(),
    ];
    for body in &all {
        let stored = server.get(&create(&server, "activities", body.clone())).is(200);
        for key in ["name", "description", "type", "config"] {
            assert_eq!(stored[key], body[key]);
        }
        let rest = ["status", "workspace_id", "created_by", "harness"].map(|key| &stored[key]);
        assert_eq!(json!(rest), json!(["active", null, "alice", null]));
        project.rondo(&["activity", "show", text(&body["name"])]).exits(0).prints(text(&body["type"]));
    }
    let page = server.get("activities?origin=stored&offset=1&limit=2").is(200);
    assert_eq!((&page["total"], each(&page["items"], "name")), (&json!(7), json!(["Überprüfung 2", "roundtable"])));
    assert_eq!(server.get("activities?search=TALKS").is(200)["total"], 1);
}

#[test]
fn a_wrong_activity_is_refused_with_its_field_and_leaves_nothing() {
    let project = project();
    let server = project.serve();
    let changed = |mut body: Value, pointer: &str, value: Value| {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        body.pointer_mut(parent).unwrap()[key] = value;
        body
    };
    let direct = looping("d", "direct_loop", &["generator"]);
    for (body, field) in [
        (approval("a/b"), "name"),
        (approval(&"x".repeat(141)), "name"),
        (changed(approval("a"), "/config/type", json!("approval")), "config.type"),
        (changed(shell("a", "true"), "/config/type", json!("approval")), "config.type"),
        (changed(approval("a"), "/config/quorum", json!(2)), "config.quorum"),
        (changed(approval("a"), "/type", json!("quiz")), "config"),
        (changed(shell("a", "true"), "/config/action", json!("local_shel")), "config.action"),
        (looping("d", "direct_loop", &["generator", "reviewer"]), "config.agents"),
        (changed(direct.clone(), "/config/agents/0/persona_id", json!("nobody")), "config.agents[0].persona_id"),
        (changed(direct, "/config/stop_conditions/max_tokens", json!(0)), "config.stop_conditions.max_tokens"),
    ] {
        let error = server.post("activities", body).fails(422, "activity_validation_error");
        assert_eq!(error["details"]["field"], field, "{error}");
    }
    assert_eq!(server.get("activities?origin=stored").is(200)["total"], 0);
}

#[test]
fn the_changelog_has_each_change_with_its_actor_and_outlives_deletion() {
    let project = project();
    let server = project.serve();
    let bob = server.bearing(&project.token(&["--user", "bob"]));
    let path = create(&server, "activities", looping(" first ", "direct_loop", &["generator"]));
    let patched = bob.patch(&path, json!({ "name": "second", "model_id": "m" })).is(200);
    assert_eq!((&patched["created_by"], &patched["updated_by"]), (&json!("alice"), &json!("bob")));
    for refused in [json!({}), json!({ "name": "second" }), json!({ "type": "quiz" }), json!({ "name": null })] {
        server.patch(&path, refused).is(422);
    }
    assert_eq!(server.patch(&path, json!({ "model_id": null })).is(200)["model_id"], Value::Null);
    for status in ["disabled", "archived", "active"] {
        server.patch(&path, json!({ "status": status })).is(200);
    }
    assert_eq!(server.delete(&path).is(200), json!({ "deleted": true }));
    server.get(&path).fails(404, "activity_not_found");

    let log = server.get(&format!("{path}/changelog")).is(200)["items"].take();
    let types = ["deleted", "enabled", "archived", "disabled", "updated", "updated", "created"];
    assert_eq!(each(&log, "change_type"), json!(types));
    let diff = json!({ "name": { "from": "first", "to": "second" }, "model_id": { "from": null, "to": "m" } });
    assert_eq!(
        (&log[5]["diff"], &log[5]["actor_id"], &log[5]["activity_id"]),
        (&diff, &json!("bob"), &json!(id_in(&path)))
    );
    assert_eq!(log[0]["content"]["name"], "second");
    server.get("activities/act_none/changelog").fails(404, "activity_not_found");
}

#[test]
fn a_definition_from_a_file_is_listed_with_its_history_and_is_read_only() {
    let project = project();
    project.shell("greet", "echo one");
    let server = project.serve();
    let listed = server.get("activities?origin=workspace").is(200)["items"][0].take();
    let file = ".orbit/resources/greet.yaml";
    assert_eq!((&listed["origin"]["path"], &listed["editable"]), (&json!(file), &json!(false)));
    let path = format!("activities/{}", text(&listed["id"]));
    for answer in [server.patch(&path, json!({ "status": "disabled" })), server.delete(&path)] {
        assert!(text(&answer.fails(409, "definition_read_only")["message"]).contains(file));
    }
    let changelog = || server.get(&format!("{path}/changelog")).is(200)["items"].take();
    project.write(file, "kind: [");
    assert_eq!(each(&changelog(), "change_type"), json!(["created"]));
    project.shell("greet", "echo two");
    assert_eq!(changelog()[0]["diff"]["config"]["to"]["config"]["script"], "echo two");
    std::fs::remove_file(project.path().join(file)).unwrap();
    assert_eq!(changelog()[0]["change_type"], "deleted");
}

#[test]
fn what_is_in_use_cannot_be_deleted_or_renamed_away() {
    let project = project();
    let server = project.serve();
    let gate = create(&server, "activities", approval("gate"));
    let user = pipeline(&server, "release", &[json!({ "activity_id": id_in(&gate) })]);
    assert_eq!(server.delete(&gate).fails(409, "resource_in_use")["details"]["used_by"], json!(["release"]));
    server.patch(&gate, json!({ "name": "door" })).is(200);
    server.delete(&user).is(200);

    project.job("by_name", "steps: [{id: a, target: 'activity:door'}]");
    server.patch(&gate, json!({ "name": "gate" })).fails(409, "resource_in_use");
    project.job("by_name", "steps: [{id: a, target: 'activity:sleep'}]");
    server.delete(&gate).is(200);
    assert_eq!(server.get(&user).is(200)["steps"][0]["activity_id"], id_in(&gate));
}

#[test]
fn a_persona_is_versioned_and_a_disabled_one_starts_no_run() {
    let project = project();
    let server = project.serve();
    server.post("personas", json!({ "name": "two words", "instructions": "x" })).is(422);
    let path = create(&server, "personas", json!({ "name": "skeptic", "instructions": "Doubt." }));
    assert_eq!(server.patch(&path, json!({ "instructions": "Ask.", "expected_version": 1 })).is(200)["version"], 2);
    server.patch(&path, json!({ "instructions": "Trust.", "expected_version": 1 })).fails(409, "version_conflict");
    project.rondo(&["persona", "show", "skeptic"]).exits(0).prints("Ask.");
    server.delete("personas/engineer").fails(409, "builtin_instruction_immutable");

    let mut body = looping("doubt", "direct_loop", &["generator"]);
    body["config"]["agents"][0]["persona_id"] = id_in(&path).into();
    let activity = create(&server, "activities", body);
    server.delete(&path).fails(409, "resource_in_use");
    server.patch(&path, json!({ "enabled": false })).is(200);
    let error = server.post(&format!("{activity}/runs"), json!({})).fails(409, "activity_run_unavailable");
    assert_eq!(error["details"]["reason"], "inactive");
}

#[test]
fn the_empty_lists_and_nulls_of_a_looping_louie_client_are_accepted() {
    let project = project();
    let server = project.serve();
    let persona = json!({ "name": "p", "description": "", "instructions": "Doubt.", "skill_ids": [], "metadata": {} });
    let path = create(&server, "personas", persona);
    let patch = json!({ "instructions": "Ask.", "skill_ids": [], "metadata": { "category": null } });
    assert_eq!(server.patch(&path, patch).is(200)["instructions"], "Ask.");
    server.patch("users/me", json!({ "default_model_id": null, "configured_models": [] })).is(200);

    let mut step = looping("d", "direct_loop", &["generator"]);
    (step["harness"], step["model_id"]) = (Value::Null, Value::Null);
    step["config"] = json!({
        "agents": [{ "id": null, "persona_id": "p", "role": "generator", "model_id": null }],
        "stop_conditions": { "max_iterations": 1, "max_tokens": null, "timeout_seconds": null },
        "output_contract": { "type": "text", "description": "A fix.", "schema": null, "files": null },
    });
    create(&server, "activities", step.clone());
    step["config"]["output_contract"] = json!({ "type": "text", "description": "A fix.", "schema": {}, "files": [] });
    step["dependsOn"] = json!([]);
    create(&server, "pipelines", json!({ "name": "all", "steps": [step], "harness": null, "model_id": null }));
}

#[test]
fn skills_metadata_and_models_that_rondo_cannot_keep_are_refused_by_name() {
    let project = project();
    let server = project.serve();
    let path = create(&server, "personas", json!({ "name": "p", "instructions": "Doubt." }));
    for (field, value) in [("skill_ids", json!(["skill"])), ("metadata", json!({ "category": "review" }))] {
        let body = json!({ "name": "q", "instructions": "Ask.", field: value });
        for reply in [server.post("personas", body.clone()), server.patch(&path, body)] {
            assert_eq!(reply.fails(422, "request_validation_error")["details"]["field"], field);
        }
    }
    assert_eq!(server.get(&path).is(200)["instructions"], "Doubt.");
    let models = json!({ "configured_models": [{ "id": "m", "status": "enabled" }] });
    let error = server.patch("users/me", models).fails(422, "request_validation_error");
    assert_eq!(error["details"]["field"], "configured_models");
}

#[test]
fn only_an_operator_can_read_the_answers_of_a_quiz() {
    let project = project();
    project.job("exam", &format!("steps: [{{id: a, spec: {{type: quiz, config: {}}}}}]", quiz()["config"]));
    let server = project.serve();
    let approver = server.bearing(&project.token(&["--user", "bob", "--role", "approver"]));
    let activity = create(&server, "activities", quiz());
    let stored = pipeline(&server, "stored", &[quiz()]);
    let histories = [format!("{activity}/changelog"), "pipelines/exam/changelog".into()];
    for path in [activity, stored, "activities".into(), "pipelines/exam".into()].iter().chain(&histories) {
        assert!(server.get(path).text.contains(r#""answer":"b""#), "{path}");
        let seen = approver.get(path).text;
        assert!(seen.contains("Which?") && !seen.contains(r#""answer""#), "{path}: {seen}");
    }
}

#[test]
fn inline_activities_stay_in_their_workspace_and_standalone_ones_serve_all() {
    let project = project();
    let server = project.serve();
    let standalone = create(&server, "activities", approval("anywhere"));
    let local = pipeline(&server, "local", &[approval("here")]);
    let inline = server.get(&local).is(200)["steps"][0]["activity_id"].take();
    assert_eq!(server.get(&format!("activities/{}", text(&inline))).is(200)["workspace_id"], server.workspace);
    let run = create(&server, &format!("{local}/runs"), json!({}));

    std::fs::create_dir_all(project.beside("other/.orbit")).unwrap();
    let other = create(&server, "workspaces", json!({ "root": project.beside("other") }));
    server.get("pipelines").fails(409, "workspace_selection_required");
    server.with("X-Workspace-ID", "nowhere").get("pipelines").fails(404, "workspace_not_found");
    let there = server.with("X-Workspace-ID", id_in(&other));
    there.get(&local).fails(404, "pipeline_not_found");
    let steps = json!([{ "activity_id": inline }]);
    there.post("pipelines", json!({ "name": "p", "steps": steps })).fails(404, "referenced_resource_not_found");
    pipeline(&there, "p", &[json!({ "activity_id": id_in(&standalone) })]);
    server.with("X-Workspace-ID", &server.workspace).delete(&standalone).fails(409, "resource_in_use");

    let limited = server.bearing(&project.token(&["--user", "bob", "--workspace", id_in(&other)]));
    assert_eq!(each(&limited.get("workspaces").is(200)["items"], "id"), json!([id_in(&other)]));
    limited.get(&format!("pipeline-runs/{}", id_in(&run))).fails(404, "pipeline_run_not_found");
    for refused in [
        limited.with("X-Workspace-ID", &server.workspace).get(&run),
        limited.patch(&standalone, json!({ "name": "mine" })),
        limited.post("workspaces", json!({ "root": project.path() })),
    ] {
        refused.fails(403, "workspace_access_denied");
    }
}

#[test]
fn tasks_are_shared_with_the_command_line() {
    let project = project();
    let server = project.serve();
    let path = create(&server, "tasks", json!({ "title": "Fix it", "tags": ["bug"] }));
    assert_eq!(project.json(&["task", "show", id_in(&path)])["created_by"]["name"], "alice");
    server.patch(&path, json!({ "status": "done" })).is(409);
    let error = server.patch(&path, json!({ "priority": "urgent" })).fails(422, "request_validation_error");
    assert_eq!(error["details"]["field"], "priority");
    server.patch(&path, json!({ "status": "blocked" })).is(200);
    assert_eq!(server.get("tasks?status=blocked&tag=bug").is(200)["total"], 1);
    assert_eq!(server.get("tasks?status=backlog").is(200)["total"], 0);
    server.delete(&path).is(200);
    server.get(&path).fails(404, "task_not_found");
}

#[test]
fn only_an_unlimited_token_replaces_a_built_in_and_the_replacement_can_be_deleted() {
    let project = crate::project();
    project.job("nap", "steps: [{id: a, target: 'activity:sleep', default_input: {seconds: 0}}]");
    let server = project.serve();
    let shadow = json!({"name": "sleep", "description": "", "type": "approval", "config": {}});
    let limited = server.bearing(&project.token(&["--user", "guest", "--workspace", &server.workspace]));
    limited.post("activities", shadow.clone()).fails(403, "workspace_access_denied");

    let created = server.post("activities", shadow).is(201);
    project.rondo(&["run", "nap"]).exits(3);
    server.delete(&format!("activities/{}", created["id"].as_str().unwrap())).is(200);
    project.rondo(&["run", "nap"]).exits(0);
}
