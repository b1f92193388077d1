//! Stores that releases wrote open whole, and their runs finish.
//!
//! A fixture is SQL text and the files of its runs, with the workspace's path taken out. Once released it never
//! changes. `RONDO_NEW_FIXTURE=FOLDER` writes one in today's format, into a folder that does not exist yet.

mod text;
mod write;

use std::path::Path;
use std::sync::Arc;

use rondo_machine::{Checkpoint, Ending, Event, Payload};
use rondo_runtime::coordinator::{Coordinator, Turn};
use rondo_runtime::wire::{Asks, Call, Claim, Report};
use rondo_runtime::{Home, Run, RunFilter, Runtime};
use rondo_store::Files;
use rondo_testkit::{Project, step};
use serde_json::{Value, json};

use crate::{FIXTURES, api};

fn runtime(project: &Project) -> Runtime {
    Runtime::open(Home::at(&project.home())).unwrap()
}

/// Later runs are for workers. The test plays both the workflow and the worker, so nothing connects to Temporal.
fn coordinator(project: &Project) -> Arc<Coordinator> {
    project.config("engine.kind = 'temporal'");
    let runtime = runtime(project);
    let config = runtime.config(&runtime.workspace(project.path()).unwrap()).unwrap();
    Coordinator::open(Home::at(&project.home()), config.temporal.unwrap()).unwrap()
}

fn claim(run: &str, launch: u64) -> Claim {
    Claim { run: run.into(), launch, host: "north".into() }
}

fn report(stdout: &str, files: Files) -> Report {
    Report { outcome: Ending::Done(Payload::inline(&json!({"stdout": stdout}))).into(), files, is_unattended: false }
}

/// Its commits are in no repository, as a fixture holds none.
fn checkpoint() -> Checkpoint {
    let [fork, head, tree, commit] = ["a", "b", "c", "d"].map(|digit| digit.repeat(40));
    let (branch, tasks) = (Some("rondo/far".into()), vec!["TASK-1".into()]);
    Checkpoint { serial: 1, branch, fork, head, tree, commit: Some(commit), tasks }
}

/// The same call each time.
fn add_task(coordinator: &Coordinator, claim: &Claim) -> Value {
    let asks = Asks::ShellTool { name: "orbit.task.add".into(), arguments: json!({"title": "From afar"}) };
    coordinator.call(claim, Call { id: "first".into(), asks }).unwrap().unwrap()
}

/// Gives a new run that waits for an account whose quota comes back in three centuries.
fn over_quota(project: &Project) -> String {
    let error = json!({"code": "quota", "message": "limit", "retry_after_seconds": 1e10});
    let response = json!({"schemaVersion": 1, "status": "failed", "error": error});
    project.script("limited", &format!("cat > asked; echo '{response}'"));
    project.config("crews.limited = {provider = 'command', command = ['limited']}");
    project.job("paused", "max_active_runs: 0\nsteps: [{id: think, spec: {type: agent_loop}}]");
    let run = api::text(&project.json(&["run", "paused", "--crew", "limited", "--detach"])["id"]).to_owned();
    project.wait_for_status(&run, "waiting");
    run
}

fn journal(runtime: &Runtime, run: &Run) -> Vec<Event> {
    let mut events = Vec::new();
    let read = runtime.store.read_journal::<rondo_store::Error>(run.key, 0, None, |_, entry| {
        events.push(entry.event);
        Ok(())
    });
    read.map(|()| events).unwrap()
}

/// The id of the job's latest run.
fn run_of(project: &Project, job: &str) -> String {
    let runs = runtime(project).runs(&RunFilter::default()).unwrap();
    runs.into_iter().find(|run| run.job == job).unwrap().id
}

#[test]
fn a_store_of_format_1_opens_whole_and_its_runs_finish() {
    if let Some(folder) = std::env::var_os("RONDO_NEW_FIXTURE") {
        write::fixture(Path::new(&folder));
    }
    let project = text::restore(&Path::new(FIXTURES).join("store-1"));
    every_table_and_kind_of_event_is_there(&project);
    ended_runs_are_shown(&project);
    open_runs_finish(&project);
    settings_hold(&project);
    the_server_remembers(&project);
    the_workers_run_finishes(&project);
}

#[test]
#[should_panic(expected = "is never written again")]
fn the_writer_refuses_a_fixture_that_exists() {
    write::fixture(tempfile::tempdir().unwrap().path());
}

fn every_table_and_kind_of_event_is_there(project: &Project) {
    let runtime = runtime(project);
    assert_eq!(crate::sql::empty_tables(project), [""; 0]);
    // The refusal of an unknown kind names all that are known.
    let refusal = serde_json::from_value::<Event>(json!("?")).unwrap_err().to_string();
    let mut missing = Vec::from_iter(refusal.split('`').skip(3).step_by(2));
    assert!(missing.contains(&"started"), "{refusal}");
    for run in runtime.runs(&RunFilter::default()).unwrap() {
        // This replays the journal.
        runtime.plan_resume(&run, false).unwrap();
        for event in journal(&runtime, &run).iter().map(|event| json!(event)) {
            missing.retain(|kind| event != *kind && event.get(kind).is_none());
        }
    }
    assert_eq!(missing, [""; 0]);
}

fn ended_runs_are_shown(project: &Project) {
    let mended = project.show(&run_of(project, "mended"));
    assert_eq!(step(&mended, "flaky")["attempts"], 2);
    assert_eq!(step(&mended, "hold")["output"]["stdout"], "mended");
    assert_eq!(mended["children"][0]["id"], run_of(project, "child"));
    assert_eq!(mended["usage"]["cost_usd"], 0.5, "its child's");
    project.rondo(&["show", &run_of(project, "refined"), "--json"]).exits(0).prints("Shorter.");
    assert_eq!(project.show(&run_of(project, "paused"))["status"], "cancelled");
    project.rondo(&["audit"]).exits(0).prints("agent.launched");
}

fn open_runs_finish(project: &Project) {
    let [long, quiz] = ["long", "quiz"].map(|job| run_of(project, job));
    assert_eq!([&project.show(&long)["status"], &project.show(&quiz)["status"]], ["interrupted", "waiting"]);

    let long = project.json(&["resume", &long]);
    assert_eq!((long["output"].as_str(), long["usage"]["cost_usd"].as_f64()), (Some("plan:abc"), Some(0.5)));
    assert_eq!(project.read("launches"), "c\n", "a had finished, and b finished without its engine");
    assert_eq!(step(&long, "think")["input"]["large"].as_str().map(str::len), Some(17_000));
    assert_eq!(project.json(&["answer", &quiz, "--answers", r#"{"word": "fish"}"#])["status"], "completed");
}

fn settings_hold(project: &Project) {
    assert_eq!(project.json(&["task", "show", "TASK-1"])["required_tools"], json!(["orbit.search"]));
    project.rondo(&["task", "add", "--title", "Next"]).exits(0).prints("TASK-4");
    assert_eq!(project.json(&["token", "list"])[0]["user"], "alice");
    over_quota(project);
    assert!(!project.path().join("asked").exists(), "the account is still paused");

    let runtime = runtime(project);
    let (store, workspace) = (&runtime.store, runtime.workspace(project.path()).unwrap().id);
    assert_eq!(store.disabled_tools().unwrap(), ["orbit.task.list"]);
    assert_eq!(store.routine_switch(&workspace, "leap").unwrap(), Some(true));
    assert!(store.routine_state(&workspace, "leap").unwrap().seen.is_some());
    let held = store.reservations(&workspace, 0).unwrap().remove(0);
    assert_eq!([held.task, held.run], ["TASK-2".into(), run_of(project, "mended")]);
    assert!(store.bookmark("activity_runs").unwrap().is_some());
    assert_eq!(store.run_changes(0, 1).unwrap()[0].run.job, "refined");
    let spend = store.spend(None, 0, rondo_store::SpendGroup::Crew).unwrap();
    assert!(format!("{spend:?}").contains("thinker"), "{spend:?}");
}

fn the_server_remembers(project: &Project) {
    let server = project.serve();
    assert_eq!(server.get("users/me").is(200)["settings"]["default_model_id"], "m");
    let runtime = runtime(project);
    let run = runtime.run(&run_of(project, "stored")).unwrap();
    assert_eq!(server.get(&format!("pipelines/{}/runs", run.job_id)).is(200)["total"], 1);
    assert_eq!(server.get(&format!("pipelines/{}/changelog", run.job_id)).is(200)["items"][0]["actor_id"], "alice");

    let gate = api::text(&step(&project.show(&run.id), "Gate")["activity_id"]).to_owned();
    let decided = server.get(&format!("activities/{gate}/runs")).is(200)["items"][0].take();
    assert_eq!(json!([decided["output"]["decided_by"], decided["token_revision"]]), json!(["alice", 2]));
    let question = journal(&runtime, &run).into_iter().find_map(|event| match event {
        Event::Decided { question, .. } => Some(question),
        _ => None,
    });
    let receipt = runtime.store.receipt(run.key, question.unwrap()).unwrap().unwrap();
    assert_eq!(receipt.reply.unwrap()["output"], decided["output"]);
    project.rondo(&["run", "stored"]).exits(3);
}

fn the_workers_run_finishes(project: &Project) {
    let (store, run) = (runtime(project).store, run_of(project, "far"));
    assert_eq!(store.nudges().unwrap()[0].0, run);
    let (_, site) = store.sites_of(&run).unwrap().remove(0);
    assert_eq!((site.host.as_deref(), site.checkpoint), (Some("north"), Some(checkpoint())));

    let (coordinator, turn) = (coordinator(project), Turn { run: run.clone(), ..Turn::default() });
    let start = coordinator.turn(&turn).unwrap().start.remove(0);
    assert_eq!(start.queue, coordinator.hello.queues.of_host("north"));
    let (claim, audit) = (claim(&run, start.launch), || project.json(&["audit"]));
    let before = audit();
    assert_eq!(add_task(&coordinator, &claim)["id"], "TASK-3");
    assert_eq!(audit(), before, "the call had its answer");

    coordinator.report(&claim, report("from afar", Files::NothingToSave)).unwrap();
    assert!(coordinator.turn(&turn).unwrap().ended);
    assert_eq!(project.show(&run)["output"], "edited from afar");
}
