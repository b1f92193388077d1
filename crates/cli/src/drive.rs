//! Driving a run in the foreground and reporting how it ends, for every command that does.

use std::sync::OnceLock;

use rondo_exec::Stop;
use rondo_runtime::{Handle, Result, Run, RunStatus};
use rondo_spec::diagnostic::Diagnostic;
use serde_json::Value;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::app::App;
use crate::ask::Asker;
use crate::exit::Exit;
use crate::progress::{Lines, live};
use crate::remote::guest;
use crate::standing;
use crate::terminal::{self, Screen, Text, Tone, note, say};

pub const OUTDATED: &str = "the files changed after the question was asked, so the decision was refused";

// The option of the commands that drive a run.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Detach {
    /// Leave the run to a background process, and print its id
    #[arg(long)]
    pub detach: bool,
}

impl Detach {
    /// [`finish`], unless the run is to go on in the background.
    pub fn finish(self, app: &App, handle: Handle) -> Result<Exit> {
        if !self.detach {
            return finish(app, handle);
        }
        let run = handle.detach()?;
        app.global.print(&app.runtime.view(&run)?, || &run.id);
        note(standing::next([(format!("rondo logs {} -f", run.id), "follow it")]));
        Ok(Exit::Done)
    }
}

/// Tells what was found when a run was checked.
pub fn warn_of(diagnostics: &[Diagnostic], warnings: &[String]) {
    diagnostics.iter().for_each(note);
    warnings.iter().for_each(terminal::warn);
}

/// [`attend`], then [`report`].
pub fn finish(app: &App, handle: Handle) -> Result<Exit> {
    report(app, &attend(app, handle)?)
}

/// Names the run and drives it. On a terminal its questions are asked in place.
pub fn attend(app: &App, handle: Handle) -> Result<Run> {
    guest().inspect(|guest| guest.announce(&handle.run));
    note(Tone::Strong.on(&handle.run.job) + Tone::Faint.on(format!("  run {}", handle.run.id)));
    ask_in_place(app, drive(app, handle, None)?)
}

/// Drives the run on after each answer, for as long as a person at a terminal gives one.
pub fn ask_in_place(app: &App, mut run: Run) -> Result<Run> {
    let Some(mut asker) = Asker::at_terminal(app)? else { return Ok(run) };
    while let Some(handle) = asker.ask(&run)? {
        run = drive(app, handle, None)?;
    }
    app.runtime.run(&run.id)
}

/// Drives the run until it ends or waits, showing progress. Ctrl-C cancels it.
/// With a `label`, progress is in lines that begin with it, so that several runs can share the terminal.
pub fn drive(app: &App, handle: Handle, label: Option<&str>) -> Result<Run> {
    if label.is_none() && Screen::current().can_redraw {
        return live::drive(&app.runtime, handle, &ctrl_c()?);
    }
    let mut lines = Lines::new(&app.runtime, &handle.run, label)?;
    handle.drive(&ctrl_c()?, &mut |update| lines.observe(update))
}

/// Prints the result on stdout and where the run stands on stderr, and gives the run's exit code.
pub fn report(app: &App, run: &Run) -> Result<Exit> {
    if app.global.json {
        terminal::say_json(&app.runtime.view(run)?);
    } else if run.status == RunStatus::Completed {
        say_result(&app.runtime.view_without_steps(run)?.output);
    }
    note(standing::ending(&app.runtime, run)?);
    Ok(run.status.into())
}

fn say_result(output: &Value) {
    let shell_stdout = output["stdout"].as_str().filter(|_| output.get("exit_code").is_some());
    match (output["final_message"].as_str().or(output.as_str()), shell_stdout) {
        (Some(message), _) => say(message.trim_end()),
        (None, Some(stdout)) => terminal::say_exactly(stdout, Text::of_program),
        (None, None) if output.is_null() => {}
        (None, None) => terminal::say_json(output),
    }
}

/// Requested when no further run should begin: by Ctrl-C, and when a guest is gone.
pub fn no_more_runs() -> Result<Stop> {
    guest().map_or_else(ctrl_c, |guest| Ok(guest.leaving.clone()))
}

/// Requested by the first Ctrl-C after the first call; a second Ctrl-C leaves at once.
/// Other signals keep their default, which ends this process and leaves its runs interrupted.
pub fn ctrl_c() -> Result<Stop> {
    static STOP: OnceLock<Stop> = OnceLock::new();
    if let Some(stop) = STOP.get() {
        return Ok(stop.clone());
    }
    let mut signals = Signals::new([SIGINT])?;
    let stop = STOP.get_or_init(Stop::default);
    std::thread::spawn(move || {
        let mut presses = signals.forever();
        presses.next();
        stop.request();
        presses.next();
        std::process::exit(Exit::Cancelled as i32);
    });
    Ok(stop.clone())
}
