//! What happens, and what does not, as time passes.

use std::fs;
use std::time::Duration;

use rondo_machine::Code;
use rondo_spec::task::NewTask;

use super::{HOUR, MINUTE, World, approve, new_run, wait_until};
use crate::definitions::{self, crews};
use crate::engine::workers::roster::{self, Offer};
use crate::runs;
use crate::schedule::{TickAction, switch_routine, tick};
use crate::{RunFilter, RunStatus, tasks};

fn actions_of_a_tick(world: &World) -> Vec<TickAction> {
    let ticked = tick(&world.caller, world.runtime().timestamp(), false).unwrap();
    ticked.iter().map(|done| done.action).collect()
}

#[test]
fn an_approval_times_out_at_its_limit_and_no_sooner() {
    let world = World::new();
    world.job("asks", "steps: [{id: ask, timeout_seconds: 3600, spec: {type: approval}}]");
    let run = world.run("asks");

    world.clock.advance(HOUR - Duration::from_secs(1));
    assert_eq!(actions_of_a_tick(&world), []);
    assert_eq!(world.status(&run), RunStatus::Waiting);

    world.clock.advance(Duration::from_secs(1));
    assert_eq!(actions_of_a_tick(&world), [TickAction::TookUp]);
    wait_until("the run fails", || world.status(&run) == RunStatus::Failed);
    let view = runs::view(&world.caller, &runs::get(&world.caller, &run.id).unwrap()).unwrap();
    assert_eq!(view.summary.error.unwrap().code, Code::Timeout);
}

#[test]
fn a_routine_fires_once_for_each_slot_after_it_was_enabled() {
    let world = World::new();
    world.job("nap", "steps: [{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}]");
    let folder = world.workspace.root.join(".orbit/routines");
    fs::create_dir(&folder).unwrap();
    let routine = "{schemaVersion: 1, name: hourly, target: 'job:nap', trigger: {cron: '0 * * * *', timezone: UTC}}";
    fs::write(folder.join("hourly.yaml"), routine).unwrap();
    switch_routine(&world.caller, &world.workspace, None, true).unwrap();

    world.clock.advance(29 * MINUTE);
    assert_eq!(actions_of_a_tick(&world), []);
    world.clock.advance(MINUTE);
    assert_eq!(actions_of_a_tick(&world), [TickAction::Started]);
    assert_eq!(actions_of_a_tick(&world), []);
    let run = runs::find(&world.caller, &world.workspace, "last").unwrap();
    assert_eq!(run.setup.created_by, "routine:hourly");
    wait_until("the run completes", || world.status(&run) == RunStatus::Completed);
}

#[test]
fn a_reservation_holds_a_task_until_it_expires() {
    let world = World::new();
    let new = NewTask { title: "Paint the shed".into(), ..NewTask::default() };
    tasks::add(&world.caller, &world.workspace, new, None).unwrap();
    let reserve = "{id: lock, target: 'activity:reserve_locks', default_input: {task_ids: [TASK-1], ttl_seconds: 600}}";
    world.job("reserve", &format!("steps: [{reserve}, {{id: ask, spec: {{type: approval}}}}]"));
    let is_reserved = || runs::view(&world.caller, &world.run("reserve")).unwrap().steps[0].output["reserved"] == true;

    assert!(is_reserved());
    world.clock.advance(9 * MINUTE);
    assert!(!is_reserved());
    world.clock.advance(2 * MINUTE);
    assert!(is_reserved());
}

#[test]
fn a_childs_quota_pause_does_not_use_up_its_parents_patience() {
    let world = World::new();
    let (caller, runtime) = (&world.caller, world.runtime());
    let config = "workflow.default_crew = 'paid'\n[crews.paid]\nprovider = 'command'\ncommand = ['true']\n";
    fs::write(runtime.home().config_file(), config).unwrap();
    let crew = definitions::config(caller, &world.workspace).unwrap().crew("paid").unwrap();
    runtime
        .store
        .pause_account(&crews::account(&crew), &rondo_machine::Pause::until(runtime.now() + 3_600_000))
        .unwrap();
    world.job("child", "steps: [{id: think, spec: {type: agent_loop, instruction: Think.}}]");
    let input = "{job_name: child, timeout_seconds: 5}";
    world.job("parent", &format!("steps: [{{id: call, target: 'activity:invoke_and_wait', default_input: {input}}}]"));

    let parent = runs::create(caller, &world.workspace, &new_run("parent")).unwrap().handle.detach().unwrap();
    let children = RunFilter { parent: Some(parent.id.clone()), ..RunFilter::default() };
    let child_status = || runs::list(caller, &children).unwrap().first().map(|child| child.status);
    wait_until("the child waits", || child_status() == Some(RunStatus::Waiting));
    wait_until("the parent waits", || world.status(&parent) == RunStatus::Waiting);
    world.clock.advance(MINUTE);
    assert_eq!(actions_of_a_tick(&world), []);

    assert_eq!(child_status(), Some(RunStatus::Waiting));
    assert_eq!(runs::cancel(caller, &parent).unwrap().wait().unwrap().status, RunStatus::Cancelled);
}

const NAP: &str = "target: 'activity:sleep', default_input: {seconds: 0}";

#[test]
fn a_long_sleep_is_a_wait_that_the_tick_ends() {
    let world = World::new();
    let sleep = "{id: sleep, target: 'activity:sleep', default_input: {seconds: 7200}}";
    world.job("sleeps", &format!("budget: {{max_duration_seconds: 3}}, steps: [{sleep}, {{id: after, {NAP}}}]"));
    let run = world.run("sleeps");
    assert_eq!(run.status, RunStatus::Waiting);

    world.clock.advance(2 * HOUR - MINUTE);
    assert_eq!(actions_of_a_tick(&world), []);
    world.clock.advance(MINUTE);
    assert_eq!(actions_of_a_tick(&world), [TickAction::TookUp]);
    wait_until("the run completes", || world.status(&run) == RunStatus::Completed);
}

#[test]
fn a_childs_wait_spends_none_of_its_parents_duration_and_is_not_shown_as_work() {
    let world = World::new();
    world.job("child", &format!("steps: [{{id: ask, approve: 'Go?'}}, {{id: after, {NAP}}}]"));
    let call = "{id: call, timeout_seconds: 600, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    world.job("parent", &format!("budget: {{max_duration_seconds: 3}}, steps: [{call}, {{id: after, {NAP}}}]"));
    let parent = world.run("parent");
    assert_eq!(parent.status, RunStatus::Waiting);

    world.clock.advance(HOUR);
    let children = RunFilter { parent: Some(parent.id.clone()), ..RunFilter::default() };
    let child = runs::list(&world.caller, &children).unwrap().remove(0);
    assert_eq!(approve(&world.caller, &child).unwrap().status, RunStatus::Completed);
    wait_until("the parent completes", || world.status(&parent) == RunStatus::Completed);
    let view = runs::view(&world.caller, &runs::get(&world.caller, &parent.id).unwrap()).unwrap();
    assert_eq!((runs::words::run_time(&view.summary).as_str(), view.steps[0].idle_ms), ("0.0s", Some(3_600_000)));
}

#[test]
fn a_wait_for_a_person_counts_against_no_timeout_around_it() {
    let world = World::new();
    world.job(
        "asks",
        &format!(
            "steps: [{{id: all, timeout_seconds: 60, steps: [{{id: ask, approve: 'Go?'}}, {{id: after, {NAP}}}]}}]"
        ),
    );
    let run = world.run("asks");
    world.clock.advance(HOUR);
    assert_eq!(actions_of_a_tick(&world), []);
    assert_eq!(approve(&world.caller, &run).unwrap().status, RunStatus::Completed);
}

#[test]
fn seven_days_of_usage_are_today_and_the_six_before() {
    let world = World::new();
    world.job("job", "steps: [{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}]");
    for _ in 0..9 {
        world.clock.advance(24 * HOUR - MINUTE);
        world.run("job");
    }
    let report = runs::usage_report(&world.caller, None, 7).unwrap();
    let days = Vec::from_iter(report.by_day.endings.iter().map(|day| &day.name));
    assert_eq!((days.len(), days[6]), (7, &report.first_day.to_string()));
}

#[test]
fn a_worker_counts_as_alive_until_it_has_missed_three_reports() {
    let world = World::new();
    let offer = |host: &str| Offer { host: host.into(), capacity: 1, repos: Vec::new(), crews: Vec::new() };
    roster::note_alive(world.runtime(), offer("silent")).unwrap();
    for expected in [2, 2, 1] {
        world.clock.advance(roster::REPORT_EVERY);
        roster::note_alive(world.runtime(), offer("steady")).unwrap();
        assert_eq!(roster::alive(&world.caller, &world.workspace).unwrap().len(), expected);
    }
}
