//! The actions and the rules about schemas that jobs in Orbit's style lean on.

use rondo_testkit::{Project, step};
use serde_json::{Value, json};

use crate::project;

/// An activity `name` for `action`, whose `key` is this schema.
fn with_schema(project: &Project, name: &str, action: &str, key: &str, schema: Value) {
    project.activity(name, &format!("type: deterministic\naction: {action}\n{key}: {schema}"));
}

fn call(project: &Project, activity: &str, input: Value) -> Value {
    project.rondo(&["run", &format!("activity:{activity}"), "--input-json", &input.to_string(), "--json"]).json()
}

#[test]
fn a_null_for_an_optional_key_counts_as_not_given_in_an_input_and_in_an_output() {
    let project = project();
    let text = json!({"type": "string"});
    let properties = json!({"title": text, "body": {"type": ["string", "null"]}, "seconds": {"type": "number"}});
    with_schema(
        &project,
        "nap",
        "sleep",
        "input_schema_json",
        json!({"required": ["seconds"], "properties": properties}),
    );
    with_schema(&project, "call", "invoke_and_wait", "output_schema_json", json!({"properties": {"error": text}}));
    project.job(
        "child",
        "default_input: {none: null, seconds: 0}
steps: [{id: nap, target: 'activity:nap', default_input: {title: '{{ input.none }}', body: '{{ input.none }}', seconds: '{{ input.seconds }}'}}]",
    );

    let run = call(&project, "call", json!({"job_name": "child"}));

    assert_eq!((&run["output"]["status"], run["output"].get("error")), (&json!("succeeded"), None));
    let child = project.show(run["output"]["run_id"].as_str().unwrap());
    assert_eq!(step(&child, "nap")["input"], json!({"body": null, "seconds": 0}));
    project.rondo(&["run", "child", "--input-json", r#"{"seconds": null}"#]).exits(1).tells("/seconds");
}

#[test]
fn a_failure_activity_with_a_closed_schema_gets_the_keys_that_it_names() {
    let project = project();
    let schema = json!({"additionalProperties": false, "properties": {"failed_step_id": {}}});
    project.activity(
        "tell",
        &format!("type: deterministic\naction: local_shell\nconfig: {{script: 'echo $INPUT_FAILED_STEP_ID $INPUT_STDERR > told'}}\ninput_schema_json: {schema}"),
    );
    project.job("job", "failure_activity: tell\nsteps: [{id: work, run: 'echo why >&2; false'}]");
    project.rondo(&["run", "job"]).exits(1);
    assert_eq!(project.read("told"), "work\n");
}

#[test]
fn a_schema_that_lists_reasons_gets_the_backlog_with_codes_and_every_named_task() {
    let project = project();
    let reasons = json!({"properties": {"reason": {"enum": ["context_lock_conflict", "epic_root"]}}});
    with_schema(
        &project,
        "list",
        "list_backlog_tasks",
        "output_schema_json",
        json!({"properties": {"excluded": {"items": reasons}}}),
    );
    let busy = project.add_task(json!({"title": "Busy", "context_files": ["dir:src"]}));
    project.json(&["task", "update", &busy, "--status", "in-progress"]);
    let held = project.add_task(json!({"title": "Held", "context_files": ["file:src/a.rs", "file:b"]}));
    let later = project.add_task(json!({"title": "Later", "dependencies": [busy]}));
    let epic = project.add_task(json!({"title": "Epic", "tags": ["epic"]}));
    let free = project.add_task(json!({"title": "Free", "tags": ["small", "bug"]}));

    let listed = call(&project, "list", json!({}))["output"].take();

    assert_eq!((&listed["task_ids"], &listed["tasks"][0]["type"]), (&json!([free]), &json!("bug")));
    let conflicts = json!([{"requested_file": "file:src/a.rs", "locking_task_id": busy}]);
    assert_eq!(
        listed["excluded"],
        json!([
            {"id": held, "reason": "context_lock_conflict", "conflicts": conflicts},
            {"id": epic, "reason": "epic_root", "conflicts": []},
        ])
    );
    assert_eq!(call(&project, "list", json!({"task_ids": [later, held]}))["output"]["task_ids"], json!([later, held]));
}

#[test]
fn bundles_that_overlap_or_are_too_large_or_unknown_are_refused() {
    let project = project();
    let validate = |bundles| {
        call(
            &project,
            "validate_bundles",
            json!({"bundles": bundles, "max_bundle_size": 2, "known_task_ids": ["a", "b", "c"]}),
        )
    };
    assert_eq!(validate(json!([["a", "b"], ["c"]]))["output"]["bundle_count"], 2);
    for (bundles, why) in [
        (json!([["a"], ["a"]]), "bundle 2 repeats a"),
        (json!([["a", "b", "c"]]), "bundle 1 has 3 tasks, and `max_bundle_size` is 2"),
        (json!([["d"]]), "bundle 1 has d, which is not in `known_task_ids`"),
        (json!([[]]), "bundle 1 is empty"),
    ] {
        assert_eq!(validate(bundles)["error"]["message"], why);
    }
}

#[test]
fn a_gate_that_gives_up_says_what_was_in_the_way() {
    let project = project();
    let input = json!({"task_ids": ["TASK-3"], "conflicts": [{"task_id": "TASK-2"}], "waiting_on_deps": ["TASK-1"]});
    assert_eq!(
        call(&project, "gate_starvation_fail", input)["error"]["message"],
        "TASK-3 could not be reserved in time; TASK-1 is not done; TASK-2 holds the same files"
    );
    project.rondo(&["audit"]).prints("gate.starvation");
}

#[test]
fn no_child_is_started_for_tasks_that_were_delivered_meanwhile() {
    let project = project();
    project.job("child", "steps: [{id: work, run: echo x >> ran}]");
    let [done, open] = ["Done", "Open"].map(|title| project.add_task(json!({"title": title})));
    project.json(&["task", "update", &done, "--status", "review", "--force"]);
    let invoke = |ids| call(&project, "invoke_and_wait", json!({"job_name": "child", "admission_task_ids": ids}));

    let skipped = invoke(json!([done]))["output"].take();
    assert_eq!((&skipped["status"], &skipped["skipped"]), (&json!("succeeded"), &json!(true)));
    assert_eq!(invoke(json!([done, open]))["status"], "failed");
    assert_eq!(invoke(json!([open]))["output"]["skipped"], false);
    assert_eq!(project.read("ran"), "x\n");
}

#[test]
fn only_the_clean_and_old_worktrees_of_settled_tasks_are_reaped() {
    let project = project();
    project.job(
        "job",
        "steps: [{id: worktree, target: 'activity:worktree_setup'}, {id: work, run: 'test $INPUT_TASK_ID != TASK-3 || touch draft'}]",
    );
    let worktrees = ["rejected", "review", "rejected"].map(|status| {
        let task = project.add_task(json!({"title": "Work"}));
        let run = project.json(&["run", "job", "--task", &task]);
        project.json(&["task", "update", &task, "--status", status]);
        std::path::PathBuf::from(run["worktree"].as_str().unwrap())
    });
    let left = || worktrees.each_ref().map(|path| path.exists());
    for input in [json!({"older_than_hours": 1}), json!({"dry_run": true}), json!({"run_id": "another"})] {
        assert_eq!(call(&project, "worktree_gc", input)["status"], "completed");
        assert_eq!(left(), [true; 3]);
    }

    let output = call(&project, "worktree_gc", json!({}))["output"].take();

    assert_eq!(left(), [false, true, true]);
    let mut reports = output["reports"].as_array().unwrap().clone();
    reports.sort_by_key(|report| report["task_id"].to_string());
    assert_eq!(
        Value::from_iter(reports.iter().map(|report| json!([report["action"], report["reason"]]))),
        json!([["removed", null], ["kept", "TASK-2 is `review`"], ["kept", "it has uncommitted changes to draft"]])
    );
}
