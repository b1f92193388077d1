//! Stores that releases wrote open whole, and their runs finish.
//!
//! A fixture is SQL text and the files of its runs, with the workspace's path taken out. Once released it never
//! changes. `RONDO_NEW_FIXTURE=FOLDER scripts/test-temporal fixture` writes one in today's format, into a new folder.

mod text;
#[cfg(feature = "temporal")]
mod workers;
#[cfg(feature = "temporal")]
mod write;

use std::path::Path;

use rondo_machine::Event;
use rondo_runtime::{Caller, Home, Run, RunFilter, Runtime, runs};
use rondo_store::Store;
use rondo_testkit::{Project, step};
use serde_json::json;

use crate::{FIXTURES, api};

fn caller(project: &Project) -> Caller {
    Caller::local(&Runtime::open(Home::at(&project.home())).unwrap(), "tester")
}

fn store(project: &Project) -> Store {
    Store::open(&Home::at(&project.home()).store()).unwrap()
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

fn journal(caller: &Caller, run: &Run) -> Vec<Event> {
    let mut events = Vec::new();
    let read = runs::read_journal(caller, run, 0, None, |_, entry| {
        events.push(entry.event);
        Ok(())
    });
    read.map(|()| events).unwrap()
}

/// The id of the job's latest run.
fn run_of(project: &Project, job: &str) -> String {
    let runs = runs::list(&caller(project), &RunFilter::default()).unwrap();
    runs.into_iter().find(|run| run.job == job).unwrap().id
}

#[test]
fn a_store_of_format_1_opens_whole_and_its_runs_finish() {
    #[cfg(feature = "temporal")]
    if let Some(folder) = std::env::var_os("RONDO_NEW_FIXTURE") {
        write::fixture(Path::new(&folder));
    }
    let project = text::restore(&Path::new(FIXTURES).join("store-1"));
    every_table_and_kind_of_event_is_there(&project);
    ended_runs_are_shown(&project);
    open_runs_finish(&project);
    settings_hold(&project);
    the_server_remembers(&project);
}

fn every_table_and_kind_of_event_is_there(project: &Project) {
    let caller = caller(project);
    // The tables of later formats are made empty.
    let empty =
        ["shares", "drains", "hosts", "sessions", "requests", "pull_requests", "pull_request_owners", "forge_notes"];
    assert_eq!(crate::sql::empty_tables(project), empty);
    // The refusal of an unknown kind names all that are known.
    let refusal = serde_json::from_value::<Event>(json!("?")).unwrap_err().to_string();
    let mut missing = Vec::from_iter(refusal.split('`').skip(3).step_by(2));
    assert!(missing.contains(&"started"), "{refusal}");
    for run in runs::list(&caller, &RunFilter::default()).unwrap() {
        // This replays the journal.
        runs::plan_resume(&caller, &run, false).unwrap();
        for event in journal(&caller, &run).iter().map(|event| json!(event)) {
            missing.retain(|kind| event != *kind && event.get(kind).is_none());
        }
    }
    let of_later_releases = [
        "steered",
        "delivered",
        "attached",
        "detached",
        "signalled",
        "child_moved",
        "revised",
        "suspended",
        "pauses_lifted",
        "started_early",
        "forked",
    ];
    assert_eq!(missing, of_later_releases);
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

    let (store, workspace) = (store(project), project.workspace_id());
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
    let caller = caller(project);
    let run = runs::get(&caller, &run_of(project, "stored")).unwrap();
    assert_eq!(server.get(&format!("pipelines/{}/runs", run.job_id)).is(200)["total"], 1);
    assert_eq!(server.get(&format!("pipelines/{}/changelog", run.job_id)).is(200)["items"][0]["actor_id"], "alice");

    let gate = api::text(&step(&project.show(&run.id), "Gate")["activity_id"]).to_owned();
    let decided = server.get(&format!("activities/{gate}/runs")).is(200)["items"][0].take();
    assert_eq!(json!([decided["output"]["decided_by"], decided["token_revision"]]), json!(["alice", 2]));
    let question = journal(&caller, &run).into_iter().find_map(|event| match event {
        Event::Decided { question, .. } => Some(question),
        _ => None,
    });
    let receipt = store(project).receipt(run.key, question.unwrap()).unwrap().unwrap();
    assert_eq!(receipt.reply.unwrap()["output"], decided["output"]);
    project.rondo(&["run", "stored"]).exits(3);
}
