//! Kills the real binary at random moments, and counts launches, model calls and commits from outside.
//!
//! `RONDO_SOAK_KILLS` and `RONDO_SOAK_SEED` set the length and the seed; `scripts/soak` runs the long version.

use std::time::Duration;

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply, wait_until};
use serde_json::json;

const JOB: &str = "
state: enabled
steps:
  - id: outer
    fan_in: {join: {mode: all}}
    fan_out:
      items: [a, b]
      worker:
        id: inner
        fan_in: {join: {mode: all}}
        fan_out:
          items: [x, y]
          worker: {id: twice, loop: {max_iterations: 2, steps: [{id: count, target: 'activity:count'}]}}
  - id: refine
    spec:
      type: refinement_loop
      config:
        agents:
          - {persona_id: engineer, role: generator, model_id: writer}
          - {persona_id: reviewer, role: reviewer, model_id: critic}
        stop_conditions: {max_iterations: 2}
        output_contract: {type: files, files: [answer.txt], description: The answer.}
  - {id: gate, spec: {type: approval, config: {}}}
  - {id: note, target: 'activity:note'}
  - {id: commit, target: 'activity:git_commit', default_input: {message: Note}}
  - {id: merge, target: 'activity:git_merge', default_input: {}}
";

/// The first draft is rejected and the second approved, so a run makes four calls.
fn model(request: &ModelRequest) -> Reply {
    let text = request.text();
    if request.body["model"] == "critic" {
        return Reply::json(json!({"approved": text.contains("draft-two"), "feedback": "needs-work"}));
    }
    let (operation, content) =
        if text.contains("needs-work") { ("replace", "draft-two\n") } else { ("create", "draft-one\n") };
    Reply::json(
        json!({"operations": [{"operation": operation, "path": "answer.txt", "content": content}], "commit_message": "Answer"}),
    )
}

/// Takes one run from its start to its merge, and gives how often it was killed on the way.
fn soak_one_run(random: &mut fastrand::Rng) -> u32 {
    let (project, server) = (Project::new(env!("CARGO_BIN_EXE_rondo")), ModelServer::start(model));
    let count = format!("echo \"$RONDO_STEP_KEY\" >> '{}'; sleep 0.02", project.beside("launches").display());
    project.shell("count", &count);
    project.shell("note", &format!("{count}; echo noted >> note.txt"));
    project.job("soak", JOB);
    for name in ["writer", "critic"] {
        project.config(&format!("[models.{name}]\napi = 'openai'\nbase_url = '{}/v1'", server.url()));
    }
    project.git(&["add", "."]);
    project.git(&["commit", "-qm", "Define"]);

    let (mut kills, mut survived) = (0, 0);
    loop {
        let runs = project.json(&["runs"]);
        let command: &[&str] = match runs[0]["status"].as_str() {
            None => &["run", "soak", "--input", "prompt=Answer"],
            Some("interrupted") => &["resume", "last"],
            Some("waiting") => &["approve", "last"],
            Some("completed") => break,
            Some(_) => panic!("after {kills} kills: {:#}", project.show("last")),
        };
        let engine = project.spawn(command);
        // The window widens, so that a slow machine gets through too.
        std::thread::sleep(Duration::from_millis(random.u64(0..100 + 4 * u64::from(kills + survived))));
        match engine.kill() {
            ran if ran.code == -9 => kills += 1,
            ran if [0, 3].contains(&ran.code) => survived += 1,
            ran => panic!("after {kills} kills: {ran}"),
        }
        // A child that the engine had forked, and that has not yet become its program, still holds the run's lock.
        wait_until("the engine is gone", || {
            !matches!(project.json(&["runs"])[0]["status"].as_str(), Some("queued" | "in_progress"))
        });
    }

    let log = std::fs::read_to_string(project.beside("launches")).unwrap();
    let distinct: std::collections::BTreeSet<_> = log.lines().collect();
    assert_eq!((log.lines().count(), distinct.len()), (9, 9), "launches:\n{log}");
    assert_eq!(server.requests().len(), 4, "model calls");
    assert_eq!(Vec::from_iter(project.git(&["log", "--format=%s", "-3"]).lines()), ["Note", "Answer", "Define"]);
    assert_eq!((project.read("answer.txt").as_str(), project.read("note.txt").as_str()), ("draft-two\n", "noted\n"));
    assert_eq!(project.json(&["runs"]).as_array().unwrap().len(), 1);
    wait_until("no process is left", || project.processes().is_empty());
    kills
}

#[test]
fn random_kills_repeat_nothing_lose_nothing_and_leave_no_process() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u32>().expect("a number"));
    let mut random = fastrand::Rng::with_seed(setting("RONDO_SOAK_SEED", 1).into());
    let (mut kills, mut runs) = (0, 0);
    while kills < setting("RONDO_SOAK_KILLS", 40) {
        kills += soak_one_run(&mut random);
        runs += 1;
    }
    println!("{kills} kills in {runs} runs: no launch, model call or commit was repeated or lost");
}
