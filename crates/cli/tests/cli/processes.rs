//! What becomes of a step's processes when it ends, is cancelled, or loses its engine.

use std::os::unix::process::CommandExt;

use rondo_testkit::{Project, Running, Signal, step, wait_until};
use rustix::process::{Pid, kill_process, kill_process_group};

use crate::project;

/// Leaves a child that holds stdout, and an orphan in its own session that ignores TERM. It keeps `HOME`, by which
/// the test finds it, and on Linux nothing else.
const LITTER: &str = r#"
sleep 600 &
[ -d /proc ] && clear="env -i HOME=$HOME PATH=$PATH"
($clear $(command -v setsid) sh -c 'trap "" TERM; : > stubborn; while :; do sleep 1; done' &)
until [ -e stubborn ]; do sleep 0.05; done
"#;

/// Counts its launches, and ends when the file `go` appears.
const PATIENT: &str = "echo launch >> launches; : > began; until [ -e go ]; do sleep 0.05; done; echo paid";

fn project_running(script: &str) -> Project {
    let project = project();
    project.shell("work", script);
    project.job("job", "steps: [{id: work, target: 'activity:work'}]");
    project
}

/// Starts the job in a process group of its own, as a shell does, and waits for the file `began`.
fn begin(project: &Project) -> Running {
    let engine = Running::start(project.command(&["run", "job"]).process_group(0));
    project.wait_for_file("began");
    engine
}

fn signal_group(engine: &Running, signal: Signal) {
    kill_process_group(Pid::from_raw(engine.pid() as i32).unwrap(), signal).unwrap();
}

fn signal_step_process(project: &Project, signal: Signal) {
    kill_process(Pid::from_raw(project.read("parent").trim().parse().unwrap()).unwrap(), signal).unwrap();
}

#[test]
fn a_step_ends_with_its_program_and_leaves_nothing_running() {
    let project = project_running(&format!("{LITTER} echo done"));
    assert_eq!(project.rondo(&["run", "job"]).exits(0).stdout, "done\n");
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn a_timeout_ends_the_whole_tree() {
    let project = project_running(&format!("{LITTER} sleep 600"));
    project.job("job", "steps: [{id: work, target: 'activity:work', timeout_seconds: 1}]");
    project.rondo(&["run", "job"]).exits(1).tells("timed out");
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn ctrl_c_ends_the_whole_tree() {
    let project = project_running(&format!("{LITTER} : > began; sleep 600"));
    let engine = begin(&project);
    signal_group(&engine, Signal::INT);
    engine.wait().exits(130);
    assert_eq!(project.processes(), [0; 0]);
    assert_eq!(project.show("last")["status"], "cancelled");
}

#[test]
fn cancel_ends_the_whole_tree_and_leaves_other_runs_alone() {
    let project = project_running(&format!("{LITTER} : > began; sleep 600"));
    project.shell("other", ": > other-began; until [ -e go ]; do sleep 0.05; done; echo untouched");
    let other = project.spawn(&["run", "activity:other"]);
    project.wait_for_file("other-began");
    let engine = begin(&project);
    project.rondo(&["cancel", "last"]).exits(0);
    engine.wait().exits(130);
    project.write("go", "");
    other.wait().exits(0).prints("untouched");
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn cancel_reaches_the_step_of_a_run_whose_engine_is_dead() {
    let project = project_running(&format!("{LITTER} : > began; sleep 600"));
    begin(&project).kill();
    project.rondo(&["cancel", "last"]).exits(0);
    assert_eq!(project.show("last")["status"], "cancelled");
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn resume_waits_for_a_command_that_outlived_the_engines_whole_group() {
    let project = project_running(PATIENT);
    let engine = begin(&project);
    signal_group(&engine, Signal::KILL);
    engine.wait();
    assert_eq!(project.show("last")["status"], "interrupted");
    let resumed = project.spawn(&["resume", "last"]);
    project.wait_for_status("last", "in_progress");
    project.write("go", "");
    resumed.wait().exits(0).prints("paid");
    assert_eq!(project.read("launches"), "launch\n");
}

#[test]
fn a_result_that_came_while_no_engine_ran_is_used() {
    let project = project_running(PATIENT);
    begin(&project).kill();
    project.write("go", "");
    wait_until("the step process has exited", || project.processes().is_empty());
    project.rondo(&["resume", "last"]).exits(0).prints("paid");
    assert_eq!(project.read("launches"), "launch\n");
}

#[test]
fn a_step_whose_process_is_killed_or_shut_down_runs_again_without_its_orphans_or_a_retry() {
    let script = r#"echo "$RONDO_STEP_KEY" >> keys; [ -e began ] && exit
        $(command -v setsid) sleep 600 & echo $PPID > parent; : > began; wait"#;
    for signal in [Signal::KILL, Signal::TERM] {
        let project = project_running(script);
        let engine = begin(&project);
        signal_step_process(&project, signal);
        engine.wait().exits(0);
        assert_eq!(project.processes(), [0; 0]);
        let run = project.show("last");
        assert_eq!(project.read("keys"), format!("{}/work\n", run["id"].as_str().unwrap()).repeat(2));
        assert_eq!(step(&run, "work")["attempts"], 1);
    }
}

#[test]
fn a_step_that_is_cut_off_every_time_fails_in_the_end() {
    let project = project_running("kill -9 $PPID; sleep 600");
    project.rondo(&["run", "job"]).exits(1);
    assert_eq!(project.processes(), [0; 0]);
}

#[test]
fn a_script_can_wait_for_an_orphan_of_its_own_to_go() {
    let project = project_running("(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid); do sleep 0.05; done");
    project.rondo(&["run", "job"]).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_goes_on_after_its_binary_was_removed() {
    let project = project_running(r#"rm -f "$HOME/rondo"; echo ran"#);
    project.job("job", "steps: [{id: first, target: 'activity:work'}, {id: second, target: 'activity:work'}]");
    project.shell("outer", r#"cp "$(command -v rondo)" "$HOME/rondo" && "$HOME/rondo" run job"#);
    project.rondo(&["run", "activity:outer"]).exits(0).prints("ran");
}

#[test]
fn a_step_cannot_approve_even_with_a_cleared_environment() {
    let project = project();
    project.job("gated", "steps: [{id: ask, spec: {type: approval}}]");
    let waiting = project.rondo(&["run", "gated", "--json"]).exits(3).json();
    let id = waiting["id"].as_str().unwrap();
    project.shell("sly", &format!(r#"exec env -i PATH="$PATH" RONDO_HOME="$RONDO_HOME" rondo approve {id}"#));
    project.rondo(&["run", "activity:sly"]).exits(1).tells("a step cannot decide");
    assert_eq!(project.show(id)["status"], "waiting");
}
