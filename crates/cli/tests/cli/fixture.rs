//! Stores that releases wrote open whole, and their runs finish.
//!
//! A fixture is SQL text and the files of its runs, with the workspace's path taken out. Once released it never
//! changes. `RONDO_NEW_FIXTURE=FOLDER` writes one in today's format.

use std::fs;
use std::path::Path;

use rondo_testkit::{Project, step, wait_until};
use rusqlite::Connection;
use serde_json::json;

use crate::RONDO;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

const LONG_JOB: &str = "
steps:
  - {id: think, spec: {type: agent_loop, tools: [orbit.task.show]}}
  - id: each
    fan_in: {join: {mode: all}}
    fan_out:
      items: [a, b, c]
      max_workers: 1
      worker: {id: work, target: 'activity:work', default_input: {item: '{{ item }}'}}
output: '{{ steps.think.output.idea }}:{{ steps.each.output | map(attribute=\"stdout\") | join }}'
";

/// What differs between machines, and what stands for it in a fixture.
fn placeholders(project: &Project) -> [(&'static str, String); 3] {
    let root = project.path().canonicalize().unwrap();
    let id = rondo_store::digest(root.to_str().unwrap().as_bytes())[..12].to_owned();
    [
        ("@ROOT@", root.display().to_string()),
        ("@SCRATCH@", root.parent().unwrap().display().to_string()),
        ("@WORKSPACE@", id),
    ]
}

/// Copies the text files under `from`, at any depth.
fn copy(from: &Path, to: &Path, rewrite: &dyn Fn(String) -> String) {
    if from.is_file() {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        return fs::write(to, rewrite(fs::read_to_string(from).unwrap())).unwrap();
    }
    for entry in fs::read_dir(from).into_iter().flatten().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()), rewrite);
    }
}

/// Rows come before indexes and triggers, so that loading them sets nothing off.
fn dump(database: &Connection) -> String {
    let texts = |sql: &str| -> Vec<String> {
        database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let mut lines = texts(
        "SELECT 'PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF; PRAGMA user_version = ' || user_version FROM pragma_user_version",
    );
    let own = "FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'";
    lines.extend(texts(&format!("SELECT sql {own} AND type = 'table'")));
    for table in texts(&format!("SELECT name {own} AND type = 'table'")) {
        let values = texts(&format!("SELECT 'quote(\"' || name || '\")' FROM pragma_table_info('{table}')"))
            .join(" || ', ' || ");
        lines.extend(texts(&format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}")));
    }
    lines.extend(texts(&format!("SELECT sql {own} AND type != 'table'")));
    lines.join(";\n") + ";\n"
}

/// An interrupted run whose step finished after the engine died, a waiting run, and the other kinds of record.
fn write_fixture(folder: &Path) {
    let project = Project::plain(RONDO);
    project.crew("thinker", r#"reply '{"idea":"plan"}' '{"input_tokens":9,"output_tokens":1,"cost_usd":0.5}'"#);
    project.shell("work", r#"echo "$INPUT_ITEM" >> launches; [ "$INPUT_ITEM" != b ] || until [ -e go ]; do sleep 0.05; done; printf "$INPUT_ITEM""#);
    project.job("long", LONG_JOB);
    project.job("quiz", "steps: [{id: ask, spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: Which, answer: fish}]}}}}]");
    project.write(
        ".orbit/routines/r.yaml",
        "{schemaVersion: 1, name: leap, target: 'job:quiz', trigger: {cron: '0 3 29 2 *'}}",
    );
    project.rondo(&["routine", "enable"]).exits(0);
    project.rondo(&["task", "add", "--title", "Keep me", "--required-tools", "orbit.search"]).exits(0);
    let server = project.serve();
    let gate = json!({"name": "Gate", "description": "", "type": "approval", "config": {}});
    server.post("pipelines", json!({"name": "stored", "description": "", "steps": [gate]})).is(201);
    drop(server);
    project.rondo(&["run", "quiz"]).exits(3);
    let engine =
        project.spawn(&["run", "long", "--task", "TASK-1", "--input", &format!("large={}", "x".repeat(17_000))]);
    wait_until("b has started", || {
        fs::read_to_string(project.path().join("launches")).is_ok_and(|log| log.contains('b'))
    });
    engine.kill();
    project.write("go", "");
    wait_until("b has finished", || project.processes().is_empty());

    let store = project.home().join("store");
    let rewrite =
        |text: String| placeholders(&project).iter().fold(text, |text, (name, value)| text.replace(value, name));
    for kept in ["runs", "blobs"] {
        copy(&store.join(kept), &folder.join(kept), &rewrite);
    }
    fs::write(folder.join("store.sql"), rewrite(dump(&Connection::open(store.join("rondo.db")).unwrap()))).unwrap();
}

fn restore(fixture: &Path) -> Project {
    let project = Project::plain(RONDO);
    let store = project.home().join("store");
    copy(fixture, &store, &|text| {
        placeholders(&project).iter().fold(text, |text, (name, value)| text.replace(name, value))
    });
    Connection::open(store.join("rondo.db"))
        .unwrap()
        .execute_batch(&fs::read_to_string(store.join("store.sql")).unwrap())
        .unwrap();
    project
}

#[test]
fn a_store_of_format_1_opens_whole_and_its_runs_finish() {
    if let Some(folder) = std::env::var_os("RONDO_NEW_FIXTURE") {
        write_fixture(Path::new(&folder));
    }
    let project = restore(&Path::new(FIXTURES).join("store-1"));
    let runs = project.json(&["runs"]);
    assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["interrupted", "waiting"]);

    let long = project.json(&["resume", runs[0]["id"].as_str().unwrap()]);
    assert_eq!((long["output"].as_str(), long["usage"]["cost_usd"].as_f64()), (Some("plan:abc"), Some(0.5)));
    assert_eq!(project.read("launches"), "c\n", "a had finished, and b finished without its engine");
    assert_eq!(step(&long, "think")["input"]["large"].as_str().map(str::len), Some(17_000));

    let quiz = project.json(&["answer", runs[1]["id"].as_str().unwrap(), "--answers", r#"{"word": "fish"}"#]);
    assert_eq!(quiz["status"], "completed");
    assert_eq!(project.json(&["task", "show", "TASK-1"])["required_tools"], json!(["orbit.search"]));
    assert_eq!(project.json(&["token", "list"])[0]["user"], "alice");
    project.rondo(&["audit"]).exits(0).prints("agent.launched");
    project.rondo(&["run", "stored"]).exits(3);
}
