//! Driving a run in the foreground and reporting how it ends, for every command that does.

use rondo_runtime::engine::Handle;
use rondo_runtime::pull_requests::Polling;
use rondo_runtime::{Error, Result, Run, RunStatus, runs};
use rondo_sandbox::Stop;
use rondo_spec::Object;
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::withheld::why_unreadable;
use serde_json::Value;

use crate::app::App;
use crate::ask::Asker;
use crate::exit::Exit;
use crate::interrupt::ctrl_c;
use crate::progress::{Lines, live};
use crate::standing;
use crate::terminal::{self, Screen, Text, Tone, note, say};

/// A list or object whose JSON is longer than this is easier to read on several lines.
const LONGEST_FACT: usize = 100;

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
        handle.warnings.iter().for_each(terminal::warn);
        if !self.detach {
            return finish(app, handle);
        }
        let run = handle.detach()?;
        app.global.print(&runs::view(&app.caller, &run)?, || &run.id);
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
    ctrl_c()?;
    if let Some(client) = &app.global.remote {
        client.announce(&handle.run);
    }
    note(Tone::Strong.on(&handle.run.job) + Tone::Faint.on(format!("  run {}", handle.run.id)));
    ask_in_place(app, drive(app, handle, None)?)
}

/// Drives the run on after each answer, for as long as a person at a terminal gives one.
pub fn ask_in_place(app: &App, mut run: Run) -> Result<Run> {
    let Some(mut asker) = Asker::at_terminal(app)? else { return Ok(run) };
    while let Some(handle) = asker.ask(&run)? {
        run = drive(app, handle, None)?;
    }
    runs::get(&app.caller, &run.id)
}

/// Drives the run until it ends or waits, showing progress. Ctrl-C cancels it.
/// With a `label`, progress is in lines that begin with it, so that several runs can share the terminal.
pub fn drive(app: &App, handle: Handle, label: Option<&str>) -> Result<Run> {
    let _polling = Polling::start(&app.caller, &handle.run);
    let handle = handle.staying();
    if label.is_none() && Screen::current().can_redraw {
        return live::drive(&app.caller, handle, &ctrl_c()?);
    }
    let mut lines = Lines::new(&app.caller, &handle.run, label)?;
    handle.drive(&ctrl_c()?, &mut |update| lines.observe(update))
}

/// Prints the result on stdout and where the run stands on stderr, and gives the run's exit code.
pub fn report(app: &App, run: &Run) -> Result<Exit> {
    let mut said = Ok(());
    if app.global.json {
        terminal::say_json(&runs::view(&app.caller, run)?);
    } else if run.status == RunStatus::Completed {
        said = say_result(app, run, &runs::output(&app.caller, run)?);
    }
    note(standing::ending(&app.caller, run)?);
    said.map(|()| run.status.into())
}

/// Prints a run's output: an agent's last message or a command's stdout as it is, and anything else as JSON.
fn say_result(app: &App, run: &Run, output: &Value) -> Result<()> {
    let stdout = &output["stdout"];
    let is_of_command = output.get("exit_code").is_some() && (stdout.is_string() || why_unreadable(stdout).is_some());
    match output["final_message"].as_str().or(output.as_str()) {
        Some(text) if output.is_string() && !Screen::current().stdout_is_terminal => {
            say(runs::exact_text(&app.caller, run, text)?.text.trim_end());
        }
        Some(message) => say(message.trim_end()),
        None if is_of_command => return say_stdout(app, run, output),
        None if output.is_null() => {}
        None if Screen::current().stdout_is_terminal => say_to_person(run, output),
        None => terminal::say_json(output),
    }
    Ok(())
}

/// Prints a result that a pipe would get as JSON, without what the run's ending tells anyway.
fn say_to_person(run: &Run, output: &Value) {
    let is_of_land = output["decision"] == "merged" && output["committed_tree"].is_string();
    if is_of_land {
        return;
    }
    match (output["summary"].as_str(), output.as_object().and_then(as_facts)) {
        (Some(summary), _) if run.job == "ship" => say(Text::from("\n") + summary.trim_end()),
        (_, Some(facts)) => say(Text::from("\n") + facts),
        _ => terminal::say_json(output),
    }
}

/// The fields side by side with their values, if each of those fits on a line.
fn as_facts(fields: &Object) -> Option<Text> {
    let line = |value: &Value| match value {
        Value::String(text) if text.is_empty() => Some(value.to_string()),
        Value::String(text) => Some(text.clone()).filter(|text| !text.contains(['\n', '\t'])),
        other => Some(other.to_string()).filter(|json| json.len() <= LONGEST_FACT),
    };
    let facts = fields.iter().map(|(name, value)| Some((name.as_str(), Text::from(line(value)?))));
    Some(terminal::facts(facts.collect::<Option<Vec<_>>>()?)).filter(|facts| !facts.is_empty())
}

/// Prints a command's stdout. A pipe or file gets it exactly or not at all, but for its real secrets.
fn say_stdout(app: &App, run: &Run, output: &Value) -> Result<()> {
    let text = output["stdout"].as_str().or(output["tail"].as_str()).unwrap_or_default();
    let logs = format!("`rondo logs {}` has all of it", run.id);
    match (why_unreadable(&output["stdout"]), Screen::current().stdout_is_terminal) {
        (Some(why), false) => {
            return Err(Error::refused(format!("the run completed, but its stdout {why}")).with_hint(logs));
        }
        (Some(_), true) => {
            terminal::say_exactly(text, Text::of_program);
            terminal::warn(format!("this is only the end of the output; {logs}"));
        }
        (None, true) => terminal::say_exactly(text, Text::of_program),
        (None, false) => {
            let exact = runs::exact_text(&app.caller, run, text)?;
            terminal::say_exactly(&exact.text, Text::of_program);
            if exact.lacks_secret {
                terminal::warn("stdout holds a secret, which was masked; to keep it, have the command write a file");
            }
        }
    }
    Ok(())
}

/// The stop that says that no further run should begin. Ctrl-C requests it, and so does a remote client's leaving.
pub fn no_more_runs(app: &App) -> Result<Stop> {
    match &app.global.remote {
        Some(client) => Ok(client.leaving.clone()),
        None => ctrl_c(),
    }
}
