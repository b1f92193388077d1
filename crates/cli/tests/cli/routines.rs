//! Routines and the tick.

use rondo_testkit::Project;
use serde_json::Value;

use crate::project;

fn with_routine(script: &str, rest: &str) -> Project {
    let project = project();
    project.shell("work", script);
    project.job("job", "state: enabled\nmax_active_runs: 0\nsteps: [{id: work, target: 'activity:work'}]");
    project
        .write(".orbit/routines/nightly.yaml", &format!("schemaVersion: 1\nname: nightly\ntarget: job:job\n{rest}\n"));
    project
}

fn tick(project: &Project, now: &str) -> Vec<String> {
    let done = project.json(&["tick", "--now", now]);
    done.as_array().unwrap().iter().map(|it| it["action"].as_str().unwrap().to_owned()).collect()
}

fn runs(project: &Project) -> Vec<Value> {
    project.json(&["runs"]).as_array().unwrap().clone()
}

const AT_THREE: &str = "trigger: {cron: '0 3 * * *'}";

#[test]
fn a_routine_fires_only_while_it_is_enabled_and_with_its_input() {
    let project = with_routine("echo \"$INPUT_WORD\" >> log", &format!("{AT_THREE}\ninput: {{word: hello}}"));
    assert_eq!(project.json(&["routine", "list"])[0]["status"], "not_enabled");
    assert!(tick(&project, "2040-01-01T03:00:10Z").is_empty());

    project.rondo(&["routine", "enable"]).exits(0);
    project.rondo(&["tick", "--dry-run", "--now", "2040-01-02T03:00:10Z"]).exits(0).prints("would start job");
    assert!(runs(&project).is_empty());
    assert_eq!(tick(&project, "2040-01-02T03:00:10Z"), ["started"]);
    project.wait_for_status("last", "completed");
    assert_eq!(project.read("log"), "hello\n");
    let listed = &project.json(&["routine", "list"])[0];
    assert_eq!(listed["last_run"]["status"], "completed");
    assert!(listed["next_firing"].as_str().unwrap().ends_with("T03:00:00Z"));

    project.rondo(&["routine", "pause", "nightly"]).exits(0);
    assert!(tick(&project, "2040-01-03T03:00:10Z").is_empty());
    project.rondo(&["routine", "pause", "nighty"]).exits(2).tells("`nightly`");
}

#[test]
fn a_slot_fires_once_under_racing_ticks_and_when_a_tick_died_before_noting_it() {
    let project = with_routine("echo run >> log", &format!("{AT_THREE}\npolicy: {{overlap: allow}}"));
    project.rondo(&["routine", "enable"]).exits(0);
    for racer in [(); 4].map(|()| project.spawn(&["tick", "--now", "2040-01-01T03:00:10Z"])) {
        racer.wait().exits(0);
    }
    project.wait_for_status("last", "completed");
    rusqlite::Connection::open(project.home().join("store/rondo.db"))
        .unwrap()
        .execute("DELETE FROM routine_states", [])
        .unwrap();
    assert!(tick(&project, "2040-01-01T03:00:50Z").is_empty());
    assert_eq!((runs(&project).len(), project.read("log").as_str()), (1, "run\n"));
}

#[test]
fn a_fixed_time_fires_once_when_its_hour_occurs_twice() {
    let project =
        with_routine("true", "trigger: {cron: '30 2 * * *', timezone: Europe/Berlin}\npolicy: {overlap: allow}");
    project.rondo(&["routine", "enable"]).exits(0);
    assert_eq!(tick(&project, "2040-10-28T00:30:05Z"), ["started"]);
    assert!(tick(&project, "2040-10-28T01:30:05Z").is_empty());
}

#[test]
fn an_unfinished_run_makes_slots_skip_until_its_timeout() {
    let project = with_routine(
        "until [ -e go ]; do sleep 0.05; done",
        "trigger: {cron: '* * * * *'}\npolicy: {timeout_minutes: 5}",
    );
    project.rondo(&["routine", "enable"]).exits(0);
    assert_eq!(tick(&project, "2040-01-01T03:00:00Z"), ["started"]);
    assert_eq!(tick(&project, "2040-01-01T03:01:00Z"), ["skipped"]);
    assert_eq!(tick(&project, "2040-01-01T03:05:00Z"), ["started"]);
}

#[test]
fn a_failed_run_is_resumed_as_often_as_the_policy_allows() {
    let project = with_routine("echo try >> log; exit 1", &format!("{AT_THREE}\npolicy: {{retries: {{max: 1}}}}"));
    project.rondo(&["routine", "enable"]).exits(0);
    for (now, expected) in [("03:00", &["started"][..]), ("03:10", &["retried"]), ("03:20", &[])] {
        assert_eq!(tick(&project, &format!("2040-01-01T{now}:00Z")), expected);
        project.wait_for_status("last", "failed");
    }
    assert_eq!((runs(&project).len(), project.read("log").as_str()), (1, "try\ntry\n"));
}

#[test]
fn an_invalid_routine_is_reported_and_the_others_still_fire() {
    let project = with_routine("true", AT_THREE);
    project.write(
        ".orbit/routines/broken.yml",
        "schemaVersion: 1\nname: broken\ntarget: job:job\ntrigger: {cron: 'often'}\n",
    );
    project.rondo(&["check"]).exits(2).tells("broken.yml:4");
    project.rondo(&["routine", "enable"]).exits(0);
    project.rondo(&["tick", "--now", "2040-01-01T03:00:00Z"]).exits(1).tells("broken.yml").prints("nightly: started");
}

#[test]
#[cfg(target_os = "linux")]
fn install_writes_a_timer_that_keeps_the_path_and_switches_it_on() {
    let project = project();
    project.script("systemctl", "echo \"$@\" > activated");
    project.rondo(&["tick", "--install"]).exits(0);
    let service = std::fs::read_to_string(project.user_home().join(".config/systemd/user/rondo-tick.service")).unwrap();
    assert!(service.contains(&format!("PATH={}", project.bin().display())), "{service}");
    assert_eq!(project.read("activated"), "--user enable --now rondo-tick.timer\n");
}
