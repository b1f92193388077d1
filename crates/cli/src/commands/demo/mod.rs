//! `rondo demo`: four parts in one scratch repository. The first is here.

mod backlog;
mod crash;
mod repository;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use rondo_runtime::runs::{self, Decided, Decision, NewRun, Verdict};
use rondo_runtime::{Caller, Result, Run, RunStatus, definitions};
use rondo_spec::config::{Api, ModelConfig, Provider};
use rondo_spec::loops::{Harness, Scope};

use self::repository::{JOB_FILE, show_check};
use crate::app::{App, Global};
use crate::drive;
use crate::exit::Exit;
use crate::standing;
use crate::terminal::format::quoted;
use crate::terminal::{Text, Tone, note, say};

const REPLIES_FILE: &str = "replies.json";
const RECORDED_MODEL: &str = "recorded";

/// Watch a reviewed fix, a crash, a backlog with a conflict and a receipt, in a scratch repository
///
/// It needs no API key, and takes less than a minute. With `--harness`, `--model`, `--web` or `--json`, only the first
/// part is played: a bug is fixed, reviewed, checked, approved and merged
#[derive(clap::Args)]
pub struct Args {
    /// Use a real model, through this harness: louie, claude_cli, codex_cli, gemini or opencode
    #[arg(long)]
    harness: Option<Harness>,
    /// Use this real model
    #[arg(long)]
    model: Option<String>,
    /// Stop at the approval, and open the dashboard on it
    #[arg(long)]
    pub web: bool,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let tell = |text: Text| if global.json { note(text) } else { say(text) };
    let is_recorded = args.harness.is_none() && args.model.is_none();
    tell(Tone::Strong.on(if is_recorded {
        "The model's replies come from a file and a script, and all else is real. Give --harness or --model to use a real model."
    } else {
        "This demo calls a real model."
    }));

    // Opening the store first makes its folder private.
    let caller = global.caller()?;
    let home = caller.runtime().home();
    let sandbox = definitions::read_users_config(home)?.execution.sandbox;
    let confinement = rondo_exec::confine::choose(sandbox, Some(Provider::Command));
    let demos = home.demos();
    fs::create_dir_all(&demos)?;
    let scratch = tempfile::Builder::new().prefix("").tempdir_in(&demos)?;
    let folder = scratch.path().join("leap");
    repository::make(&folder, confinement.is_ok())?;

    let mut new = NewRun { source: "demo".into(), embedded: true, ..NewRun::default() };
    new.scope = Scope { harness: args.harness, model_id: args.model };
    if is_recorded {
        // Beside the repository, where no model could read them.
        let replies = scratch.path().join(REPLIES_FILE);
        fs::write(&replies, include_str!("replies.json"))?;
        let name = replies.display().to_string();
        let model = ModelConfig {
            api: Api::Replay,
            base_url: None,
            name,
            api_key_env: None,
            price: None,
            context_tokens: None,
        };
        new.models.insert(RECORDED_MODEL.into(), model);
        new.scope = Scope { harness: Some(Harness::Louie), model_id: Some(RECORDED_MODEL.into()) };
    }
    let app = global.open_at(&folder)?;
    let created = runs::create(&app.caller, &app.workspace, &new)?;
    let scratch = scratch.keep();
    drive::warn_of(&created.diagnostics, &created.warnings);
    tell(heading("1. A fix is reviewed, checked, approved and merged"));
    tell(Text::from(format!("The scratch repository {} has a bug.\n", folder.display())) + show_check(&folder)? + "\n");

    if args.web {
        // Another process drives it, so that Ctrl-C later ends the server and not the run.
        let id = created.handle.detach()?.id;
        while runs::get(&app.caller, &id)?.status.needs_engine() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        note(standing::ending(&app.caller, &runs::get(&app.caller, &id)?)?);
        return super::serve::serve(app, "127.0.0.1:0".into(), Vec::new(), None, open_browser);
    }
    let mut run = drive::attend(&app, created.handle)?;
    let is_attended = !global.json && io::stdin().is_terminal() && io::stderr().is_terminal();
    if !is_attended && let Some(question) = runs::questions(&app.caller, &run)?.first() {
        tell(Text::from("\n") + standing::request(question));
        tell("There is no terminal to ask on, so the demo approves its own scratch run.\n".into());
        run = approve(&app, &run, question.number)?;
    }

    if global.json {
        return drive::report(&app, &run);
    }
    note(standing::ending(&app.caller, &run)?);
    if run.status != RunStatus::Completed {
        return Ok(run.status.into());
    }
    say(Text::from("\nThe fix is on main.\n") + show_check(&folder)?);
    if is_recorded {
        if let Err(refusal) = confinement {
            say(format!("\nThe rest of the demo is left out, because {}.", refusal.message));
            say("`rondo doctor` says more.");
        } else if let Some(stopped) = play_the_rest(&app, &scratch)? {
            note(standing::ending(&app.caller, &stopped)?);
            return Ok(stopped.status.into());
        }
    }
    say(Text::from("\nTry next:\n") + next(&run, &folder));
    Ok(Exit::Done)
}

/// Plays the parts in which a script is the agent. Gives the run that did not complete, if there is one.
fn play_the_rest(app: &App, scratch: &Path) -> Result<Option<Run>> {
    say(heading("2. A failed check goes back to the agent, and a crash repeats nothing"));
    let resumed = crash::play(app, scratch)?;
    if resumed.status != RunStatus::Completed {
        return Ok(Some(resumed));
    }

    say(heading("3. A backlog lands through one queue"));
    if let Some(stopped) = backlog::play(app)?.into_iter().find(|run| run.status != RunStatus::Completed) {
        return Ok(Some(stopped));
    }

    say(heading("4. A receipt says what held for exactly the files that landed"));
    let receipt = runs::receipt(&app.caller, &resumed)?;
    say(repository::shown(&format!("rondo receipt {}", resumed.id), &receipt.to_string()));
    Ok(None)
}

fn heading(title: &str) -> Text {
    Text::from("\n") + Tone::Strong.on(title)
}

/// Opens a link if it can. The link is printed too, so a machine with no browser loses nothing.
fn open_browser(link: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let _ = Command::new(opener).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// Approves the waiting run in the demo's own name, and drives it on.
fn approve(app: &App, run: &Run, question: u64) -> Result<Run> {
    let decision = Decision { question: Some(question), ..Decision::of(Verdict::Approve) };
    let demo = Caller::local(app.caller.runtime(), "rondo demo");
    let (Decided::Accepted(handle) | Decided::Outdated(handle)) = runs::decide(&demo, run, &decision)?;
    drive::drive(app, handle, None)
}

fn next(run: &Run, folder: &Path) -> Text {
    let commands = [
        (format!("rondo show {}", run.id), "every step and round of the first part"),
        (format!("rondo logs {}", run.id), "what each step printed"),
        (format!("cat {}", quoted(folder.join(JOB_FILE).display())), "its job"),
        ("rondo init".into(), "in a repository of yours"),
    ];
    Text::lines(commands.map(|command| standing::next([command])))
}
