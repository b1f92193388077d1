//! What most commands start from: the runtime, the workspace and the form of output.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use rondo_runtime::tools::Session;
use rondo_runtime::{Error, Home, Result, Run, Runtime, Workspace};
use rondo_spec::json::{self, Fault};
use serde::Serialize;

use crate::remote::guest;
use crate::terminal::{self, Text};

// The options of every command.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Global {
    /// Print exactly one JSON value on stdout
    #[arg(long, global = true, display_order = 1000)]
    pub json: bool,
}

pub struct App {
    pub runtime: Runtime,
    pub workspace: Workspace,
    pub global: Global,
}

impl Global {
    /// Opens the store, and the workspace that holds the current folder or that a guest means.
    pub fn open(self) -> Result<App> {
        self.open_at(Path::new("."))
    }

    pub fn open_at(self, folder: &Path) -> Result<App> {
        let runtime = Runtime::open(Home::locate()?)?;
        let workspace = guest().map_or_else(|| runtime.workspace(folder), |guest| guest.workspace(&runtime))?;
        Ok(App { workspace, runtime, global: self })
    }

    /// Opens as whoever is calling: a person, or a shell step, which has an agent's authority in its run's workspace.
    pub fn open_session(self) -> Result<(App, Session)> {
        if !rondo_exec::inside_step() {
            let app = self.open()?;
            let session = Session::of_person(&app.runtime, &app.workspace, &person());
            return Ok((app, session));
        }
        let variable = |name| std::env::var(name).ok();
        let app = self.open_at(Path::new(variable("RONDO_WORKSPACE").as_deref().unwrap_or(".")))?;
        let [run, step] = ["RONDO_RUN_ID", "RONDO_STEP"].map(|name| variable(name).unwrap_or_default());
        let session = Session::of_step(&app.runtime, &app.workspace, &run, &step);
        Ok((app, session))
    }

    /// Prints a command's result: `value` under `--json`, and otherwise the text, unless that is empty.
    pub fn print<T: Into<Text>>(self, value: &impl Serialize, text: impl FnOnce() -> T) {
        if self.json {
            return terminal::say_json(value);
        }
        Some(text().into()).filter(|text| !text.is_empty()).into_iter().for_each(terminal::say);
    }
}

impl App {
    /// By id, unique prefix or `last`.
    pub fn find_run(&self, name: &str) -> Result<Run> {
        match guest() {
            Some(guest) => guest.find_run(&self.runtime, &self.workspace, name),
            None => self.runtime.find_run(&self.workspace, name),
        }
    }

    /// The workspace filters that make up a listing: this one, or `all` that the caller reaches.
    pub fn scopes(&self, all: bool) -> Vec<Option<String>> {
        match guest().and_then(|guest| guest.token.workspaces.as_ref()) {
            Some(reached) if all => BTreeSet::from_iter(reached).into_iter().cloned().map(Some).collect(),
            _ => vec![(!all).then(|| self.workspace.id.clone())],
        }
    }
}

/// Who is at the keyboard, as runs and decisions record it.
pub fn person() -> String {
    if let Some(guest) = guest() {
        return guest.token.user.clone();
    }
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    named("USER").or_else(|| named("LOGNAME")).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

/// A file that an argument names, up to a byte past `limit`. A guest's are never looked for on this machine.
pub fn read_named(file: &str, limit: usize) -> Result<Vec<u8>> {
    if let Some(guest) = guest() {
        return guest.file(file).map(Vec::from);
    }
    // It may be a pipe, which has no length to ask for.
    let (most, mut bytes) = (limit as u64 + 1, Vec::new());
    let read = std::fs::File::open(file).and_then(|opened| opened.take(most).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| Error::file(Path::new(file), &error))
}

/// The value of an option that takes `JSON` or `@FILE`.
pub fn json_argument(option: &str, given: &str) -> Result<serde_json::Value> {
    let Some(file) = given.strip_prefix('@') else {
        return json::parse(given.as_bytes()).map_err(|fault| {
            let hint = r#"put it in single quotes, as in '{"key": "value"}', or name a file with @FILE"#;
            let error = Error::invalid(format!("{option} {fault}"));
            if matches!(fault, Fault::Syntax(_)) { error.with_hint(hint) } else { error }
        });
    };
    json::parse(&read_named(file, json::MAX_BYTES)?)
        .map_err(|fault| Error::invalid(format!("{file}, given to {option}, {fault}")))
}

/// Parses `KEY=VALUE` for clap.
pub fn key_value(given: &str) -> Result<(String, String), &'static str> {
    let pair = given.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}
