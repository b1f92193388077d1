//! `rondo demo`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use rondo_runtime::runs::{self, Decided, Decision, NewRun, Verdict};
use rondo_runtime::{Caller, Error, Result, Run, RunStatus};
use rondo_spec::config::{Api, ModelConfig};
use rondo_spec::loops::{Harness, Scope};

use crate::app::{App, Global};
use crate::drive;
use crate::exit::Exit;
use crate::standing;
use crate::terminal::format::quoted;
use crate::terminal::{Text, Tone, note, say};

const JOB_FILE: &str = ".orbit/resources/demo.yaml";
const REPLIES_FILE: &str = "replies.json";
const RECORDED_MODEL: &str = "recorded";

const FILES: &[(&str, &str)] = &[
    ("leap.sh", include_str!("demo/leap.sh")),
    ("check.sh", include_str!("demo/check.sh")),
    (JOB_FILE, include_str!("demo/job.yaml")),
    // The user's own settings are for their projects.
    (".orbit/config.toml", "[workflow]\nbase_branch = \"main\"\nsetup = \"\"\ncopy = []\n"),
];

/// So that the demo needs no identity, and meets none of the user's hooks or signing keys.
const GIT_SETTINGS: &[(&str, &str)] = &[
    ("user.name", "Rondo demo"),
    ("user.email", "demo@example.com"),
    ("commit.gpgSign", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.autocrlf", "false"),
];

/// Watch a bug get fixed, reviewed, checked, approved and merged in a scratch repository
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
        "The model's replies come from a file, and all else is real. Give --harness or --model to use a real model."
    } else {
        "This demo calls a real model."
    }));

    // Opening the store first makes its folder private.
    let demos = global.caller()?.runtime().home().demos();
    fs::create_dir_all(&demos)?;
    let scratch = tempfile::Builder::new().prefix("").tempdir_in(&demos)?;
    let folder = scratch.path().join("leap");
    make_repository(&folder)?;

    let mut new = NewRun { source: "demo".into(), embedded: true, ..NewRun::default() };
    new.scope = Scope { harness: args.harness, model_id: args.model };
    if is_recorded {
        // Beside the repository, where no model could read them.
        let replies = scratch.path().join(REPLIES_FILE);
        fs::write(&replies, include_str!("demo/replies.json"))?;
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
    let _kept = scratch.keep();
    drive::warn_of(&created.diagnostics, &created.warnings);
    tell(Text::from(format!("\nThe scratch repository {} has a bug.\n", folder.display())) + check(&folder)? + "\n");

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
    if run.status == RunStatus::Completed {
        say(Text::from("\nThe fix is on main.\n") + check(&folder)? + "\n\nTry next:\n" + next(&run, &folder));
    }
    Ok(run.status.into())
}

/// Opens a link if it can. The link is printed too, so a machine with no browser loses nothing.
fn open_browser(link: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let _ = Command::new(opener).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

fn make_repository(folder: &Path) -> Result<()> {
    for (name, text) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    let git = |arguments: &[&str]| {
        let output = execute(folder, "git", arguments)?;
        if output.status.success() {
            return Ok(());
        }
        let reason = String::from_utf8_lossy(&output.stderr);
        Err(Error::refused(format!("`git {}` failed in {}: {}", arguments[0], folder.display(), reason.trim())))
    };
    git(&["init", "--quiet", "--initial-branch", "main"])?;
    GIT_SETTINGS.iter().try_for_each(|(key, value)| git(&["config", key, value]))?;
    git(&["add", "--all"])?;
    git(&["commit", "--quiet", "--message", "Tell leap years from common years"])
}

/// Runs the repository's check, and gives what it printed.
fn check(folder: &Path) -> Result<Text> {
    let printed = String::from_utf8_lossy(&execute(folder, "sh", &["check.sh"])?.stdout).into_owned();
    Ok((Tone::Faint.on("$ sh check.sh\n") + Text::of_program(printed.trim_end())).indented("  "))
}

/// Runs a program without the user's variables, of which `GIT_DIR` could lead into a real repository.
fn execute(folder: &Path, program: &str, arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.output().map_err(|error| {
        Error::refused(format!("cannot run `{program}`: {error}")).with_hint("the demo needs git and sh on PATH")
    })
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
        (format!("rondo show {}", run.id), "every step and round"),
        (format!("rondo logs {}", run.id), "what each step printed"),
        (format!("cat {}", quoted(folder.join(JOB_FILE).display())), "the job"),
        (r#"rondo run refine --input prompt="…" --harness claude_cli --model sonnet"#.into(), "in your repository"),
    ];
    Text::lines(commands.map(|command| standing::next([command])))
}
