//! The demo's second part: a failed check goes back to the agent, and a crash repeats nothing.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, path, thread};

use rondo_machine::{StepKind, StepStatus};
use rondo_runtime::runs::{self, NewRun, Resume};
use rondo_runtime::{Error, Result, Run, RunStatus};

use super::repository::shown;
use crate::app::App;
use crate::drive;
use crate::terminal::format::count;
use crate::terminal::{Text, Tone, say};

/// The step of `days.yaml` that lasts until it is released.
const SLOW_STEP: &str = "slow";

/// Starts the job `days` in another process, kills that in mid-run, and resumes the run. Notes go into `scratch`.
pub fn play(app: &App, scratch: &Path) -> Result<Run> {
    let (release, progress) = (scratch.join("release"), scratch.join("progress.txt"));
    let mut new = NewRun { source: "days".into(), prepared: true, embedded: true, ..NewRun::default() };
    new.input.values.insert("release".into(), release.display().to_string().into());
    let id = runs::create(&app.caller, &app.workspace, &new)?.handle.run.id;

    say("An agent adds days.sh, and works on until `sh check.sh` passes.\n");
    let mut driver = start_driver(app, &id, &progress)?;
    let reached = wait_for_slow_step(app, &id, &mut driver);
    driver.kill()?;
    driver.wait()?;
    fs::write(&release, "")?;
    say(Text::of_program(fs::read_to_string(&progress)?.trim_end()).indented("  "));
    let run = runs::get(&app.caller, &id)?;
    if !reached? {
        if run.status.has_ended() {
            return Ok(run);
        }
        return Err(Error::refused(format!("run {id} stopped early")).with_hint(format!("see `rondo show {id}`")));
    }

    let turns_before = agent_turns(app, &run)?;
    say(Text::from("\nThe demo kills Rondo in mid-run, and then resumes the run.\n\n")
        + shown(&format!("kill -9 {}", driver.id()), &format!("Run {id} is {}.", <&str>::from(run.status)))
        + Tone::Faint.on(format!("\n  $ rondo resume {id}")));
    let run = drive::drive(app, runs::resume(&app.caller, &run, Resume::default())?, None)?;
    if run.status == RunStatus::Completed {
        let turns_since = agent_turns(app, &run)? - turns_before;
        let turns_before = count(turns_before, "turn");
        say(format!(
            "\ndays.sh is on main. The agent took {turns_before} before the crash, and {turns_since} after it."
        ));
    }
    Ok(run)
}

/// Has another `rondo` drive the run, and write its progress into a file.
fn start_driver(app: &App, id: &str, progress: &Path) -> Result<Child> {
    let mut command = Command::new(rondo_exec::step_process::installed_program()?);
    command.args(["resume", id]).current_dir(&app.workspace.root).env_remove("RONDO_SERVER");
    // It starts in another folder, where a relative path would name another store.
    if let Some(home) = env::var_os("RONDO_HOME").filter(|home| !home.is_empty()) {
        command.env("RONDO_HOME", path::absolute(home)?);
    }
    Ok(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(progress)?).spawn()?)
}

/// Waits until the slow step has been launched. Gives `false` if the driver ends first.
fn wait_for_slow_step(app: &App, id: &str, driver: &mut Child) -> Result<bool> {
    while driver.try_wait()?.is_none() {
        let steps = runs::view(&app.caller, &runs::get(&app.caller, id)?)?.steps;
        let slow = steps.iter().find(|step| step.id == SLOW_STEP);
        if slow.is_some_and(|step| step.status == StepStatus::InProgress && !step.launches.is_empty()) {
            return Ok(true);
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(false)
}

fn agent_turns(app: &App, run: &Run) -> Result<usize> {
    let steps = runs::view(&app.caller, run)?.steps;
    Ok(steps.iter().filter(|step| step.kind == StepKind::Agent).map(|step| step.launches.len()).sum())
}
