//! `rondo doctor`.

mod crews;
mod ship;

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rondo_git::Repo;
use rondo_machine::Failure;
use rondo_runtime::engine::Trial;
use rondo_runtime::engine::workers::{is_coordinated, roster};
use rondo_runtime::{Error, Home, Result, definitions, runs};
use rondo_sandbox::confine::{Confinement, bubblewrap};
use rondo_spec::config::{Config, Notify, Sandbox};
use serde::Serialize;
use serde_json::json;

use super::worker::listed;
use crate::app::{App, Global};
use crate::exit::Exit;
use crate::interrupt;
use crate::terminal::{Table, Text, Tone, format};

/// Find out whether a ship would work: the settings, the sandbox, each crew's login, `setup` and the check
#[derive(clap::Args)]
pub struct Args {
    /// Run neither `setup`, the check nor any crew's program
    #[arg(long)]
    quick: bool,
    /// Send each crew one short prompt, which costs a model call. Only that finds a login that is no longer good
    #[arg(long, conflicts_with = "quick")]
    call: bool,
}

/// How many of the last lines that a failed program printed are shown.
const OUTPUT_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Something that nothing here asks for is missing.
    Absent,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    name: String,
    status: Status,
    detail: String,
    hint: Option<String>,
}

impl Status {
    fn of(self, name: impl Into<String>, detail: impl ToString) -> Finding {
        Finding { name: name.into(), status: self, detail: detail.to_string(), hint: None }
    }

    fn of_error(self, name: impl Into<String>, error: impl Into<Error>) -> Finding {
        let Error { message, hint, .. } = error.into();
        Finding { hint, ..self.of(name, message) }
    }

    /// The same with the end of what the program printed.
    fn of_failure(self, name: impl Into<String>, failure: Failure) -> Finding {
        let printed: Vec<_> = failure.stderr.as_deref().unwrap_or_default().trim_end().lines().collect();
        let end = printed[printed.len().saturating_sub(OUTPUT_LINES)..].iter().map(|line| format!("\n│ {line}"));
        let detail = failure.message + &end.collect::<String>();
        Finding { hint: failure.hint, ..self.of(name, detail) }
    }

    /// What a fault on this machine amounts to. With workers, steps may never run here.
    fn of_fault_here(config: &Config) -> Self {
        if config.temporal.is_none() { Self::Error } else { Self::Warning }
    }
}

impl Finding {
    fn with_hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let home = Home::locate()?;
    let mut findings = vec![Status::Ok.of("rondo", env!("CARGO_PKG_VERSION")), git()];
    match global.open() {
        Ok(app) => {
            findings.extend([Status::Ok.of("store", home.store().display()), workspace(&app.workspace.root)]);
            findings.push(definitions(&app).unwrap_or_else(|error| Status::Error.of_error("definitions", error)));
            findings.extend(configuration(&app, &args)?);
        }
        Err(error) => {
            let message = format!("{}: {error}", home.store().display());
            findings.push(Status::Error.of_error("store", Error { message, ..error }));
        }
    }
    let ok = findings.iter().all(|finding| finding.status != Status::Error);
    global.print(&json!({"ok": ok, "checks": findings}), || Table::bare(findings.iter().flat_map(rows)));
    Ok(if ok { Exit::Done } else { Exit::Failed })
}

fn rows(finding: &Finding) -> Vec<[Text; 2]> {
    let mark = match finding.status {
        Status::Ok => Tone::Good.on("✓ "),
        Status::Absent => Tone::Faint.on("– "),
        Status::Warning => Tone::Caution.on("! "),
        Status::Error => Tone::Bad.on("✗ "),
    };
    let mut name = Some(mark + &finding.name);
    let lines = finding.detail.lines().map(Text::from).chain(finding.hint.iter().map(crate::terminal::hint));
    lines.map(|line| [name.take().unwrap_or_default(), line]).collect()
}

fn git() -> Finding {
    match Command::new("git").arg("--version").output() {
        Ok(output) if output.status.success() => Status::Ok.of("git", String::from_utf8_lossy(&output.stdout).trim()),
        _ => Status::Error.of("git", "`git` cannot be run").with_hint("install git, and put it on PATH"),
    }
}

fn workspace(root: &Path) -> Finding {
    match Repo::find(root).and_then(|repo| repo.map(|repo| repo.head()).transpose()) {
        Ok(Some(Some(_))) => Status::Ok.of("workspace", root.display()),
        Ok(_) => Status::Warning
            .of("workspace", format!("{} is not a git repository with a commit", root.display()))
            .with_hint("plain jobs run; worktrees, loop activities, `diff` and `ship` need one"),
        Err(failure) => Status::Warning.of_error("workspace", failure),
    }
}

fn definitions(app: &App) -> Result<Finding> {
    let catalog = definitions::catalog(&app.caller, &app.workspace, &[])?;
    Ok(match catalog.check().iter().filter(|diagnostic| diagnostic.is_error()).count() {
        0 => Status::Ok.of("definitions", format!("{}, built-ins included", catalog.all().count())),
        n => Status::Error.of("definitions", format::count(n, "mistake")).with_hint("`rondo check` shows each"),
    })
}

fn configuration(app: &App, args: &Args) -> Result<Vec<Finding>> {
    let files = [
        ("user config", app.caller.runtime().home().config_file()),
        ("config", app.workspace.root.join(".orbit/config.toml")),
    ];
    let file = |(name, path): (&str, std::path::PathBuf)| match path.exists() {
        true => Status::Ok.of(name, path.display()),
        false => Status::Absent.of(name, format!("{} (none)", path.display())),
    };
    let mut findings = Vec::from(files.map(file));
    match definitions::config(&app.caller, &app.workspace) {
        Ok(config) => {
            findings.extend(config.warnings.iter().map(|warning| Status::Warning.of("settings", warning)));
            findings.extend(config.temporal.as_ref().map(|settings| engine(app, &settings.address)));
            if config.temporal.is_some() && is_coordinated(app.caller.runtime().home()) {
                findings.extend(workers(app)?);
            }
            let trial = Trial::new(&app.caller, &app.workspace, &config, interrupt::ctrl_c()?)?;
            let trial = if args.quick { None } else { Some(&trial) };
            findings.extend(crews::findings(&config, trial, args.call));
            findings.extend(models(&config));
            findings.extend(config.notify.as_ref().map(|settings| notify(app, settings)));
            findings.push(confinement(config.execution.sandbox));
            if let Some(trial) = trial.filter(|_| workspace(&app.workspace.root).status == Status::Ok) {
                findings.extend(ship::findings(&config, trial, app));
            }
        }
        Err(error) => findings.push(Status::Error.of_error("settings", error)),
    }
    Ok(findings)
}

fn engine(app: &App, address: &str) -> Finding {
    let connect = || {
        let target = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
        TcpStream::connect_timeout(&target, Duration::from_secs(3))
    };
    match (crate::temporal::require(), connect()) {
        (Err(error), _) => Status::Error.of_error("engine", error),
        (_, Err(error)) => Status::Error
            .of("engine", format!("Temporal does not answer at {address}: {error}"))
            .with_hint("start it, or correct `[engine] address`"),
        _ if !is_coordinated(app.caller.runtime().home()) => Status::Warning
            .of("engine", format!("Temporal at {address}, and no server here"))
            .with_hint("unless this machine is only a worker, start `rondo serve`"),
        _ => Status::Ok.of("engine", format!("Temporal at {address}")),
    }
}

fn workers(app: &App) -> Result<Vec<Finding>> {
    let alive = roster::alive(&app.caller, &app.workspace)?;
    if alive.is_empty() {
        let hint = "start `rondo worker --server URL --repo REMOTE` on each machine that is to run steps";
        return Ok(vec![Status::Warning.of("workers", "none is alive, so steps would wait").with_hint(hint)]);
    }
    let finding = |roster::Offer { host, capacity, repos, crews }| {
        let detail = format!("{capacity} at once; repositories: {}; crews: {}", listed(&repos), listed(&crews));
        Status::Ok.of(format!("worker {host}"), detail)
    };
    Ok(alive.into_iter().map(finding).collect())
}

fn models(config: &Config) -> impl Iterator<Item = Finding> {
    config.models.iter().map(|(id, model)| {
        match model.api_key_env.as_ref().filter(|variable| std::env::var_os(variable).is_none()) {
            Some(variable) => Status::Warning.of(format!("model {id}"), format!("{variable} is not set")),
            None => Status::Ok.of(format!("model {id}"), &model.name),
        }
    })
}

fn notify(app: &App, settings: &Notify) -> Finding {
    match runs::notify::locate(app.caller.runtime().home(), settings) {
        Ok(program) => Status::Ok.of("notify", program.display()),
        Err(error) => Status::Error.of_error("notify", error),
    }
}

fn confinement(setting: Sandbox) -> Finding {
    if setting == Sandbox::Off {
        return Status::Absent.of("sandbox", "off in config.toml");
    }
    match (rondo_exec::confine::choose(setting, None), bubblewrap::probe()) {
        (Err(refusal), _) => Status::Error.of("sandbox", refusal.message).with_hint(&refusal.hint.unwrap_or_default()),
        (Ok(_), Ok(program)) => Status::Ok.of("sandbox", program.display()),
        (Ok(Confinement::Landlock), Err(why)) => Status::Warning
            .of("sandbox", format!("Landlock, since {why}"))
            .with_hint("bubblewrap holds more; docs/security.md says what"),
        (Ok(_), Err(_)) => Status::Warning.of("sandbox", "that of macOS, which is untested"),
    }
}
