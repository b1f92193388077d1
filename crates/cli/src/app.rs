//! What most commands start from: who is calling, in which workspace, and the form of output.

use std::path::Path;
use std::sync::Arc;

use rondo_runtime::tools::Session;
use rondo_runtime::{Caller, Error, Home, Result, Run, Runtime, Workspace, access, runs};
use rondo_sandbox::process::inside_step;
use rondo_spec::json::{self, JsonError};
use serde::Serialize;

use crate::arguments::read_file;
use crate::remote::RemoteClient;
use crate::terminal::{self, Text};

// What every command is given. A doc comment here would become help text.
#[derive(Clone, clap::Args)]
pub struct Global {
    /// Print exactly one JSON value on stdout
    #[arg(long, global = true, display_order = 1000)]
    pub json: bool,
    /// Set when this process carries out the command for a client of `rondo serve`.
    #[arg(skip)]
    pub remote: Option<Arc<RemoteClient>>,
}

/// A caller in a workspace.
pub struct App {
    pub caller: Caller,
    pub workspace: Workspace,
    pub global: Global,
}

impl Global {
    /// Who is calling: the holder of a remote client's token, or else the person at this machine.
    pub fn caller(&self) -> Result<Caller> {
        match &self.remote {
            Some(client) => Ok(client.caller.clone()),
            None => Ok(Caller::local(&Runtime::open(Home::locate()?)?, &local_user())),
        }
    }

    /// Opens the workspace that holds the current folder, or the one that a remote client means.
    pub fn open(&self) -> Result<App> {
        self.open_at(Path::new("."))
    }

    /// [`Self::open`], with `folder` in place of the current one.
    pub fn open_at(&self, folder: &Path) -> Result<App> {
        let caller = self.caller()?;
        let workspace = match &self.remote {
            Some(client) => client.workspace()?,
            None => access::workspace_at(&caller, folder)?,
        };
        Ok(App { caller, workspace, global: self.clone() })
    }

    /// Opens as whoever is calling: a person, or a shell step, which has an agent's authority in its run's workspace.
    pub fn open_session(&self) -> Result<(App, Session)> {
        if !inside_step() {
            let app = self.open()?;
            let session = Session::of_person(&app.caller, &app.workspace);
            return Ok((app, session));
        }
        let variable = |name| std::env::var(name).ok();
        let app = self.open_at(Path::new(variable("RONDO_WORKSPACE").as_deref().unwrap_or(".")))?;
        let [run, step] = ["RONDO_RUN_ID", "RONDO_STEP"].map(|name| variable(name).unwrap_or_default());
        let session = Session::of_step(app.caller.runtime(), &app.workspace, &run, &step);
        Ok((app, session))
    }

    /// Prints a command's result: `value` under `--json`, and otherwise the text, unless that is empty.
    pub fn print<T: Into<Text>>(&self, value: &impl Serialize, text: impl FnOnce() -> T) {
        if self.json {
            return terminal::say_json(value);
        }
        let text = text().into();
        if !text.is_empty() {
            terminal::say(text);
        }
    }

    /// Reads the value of an option that takes `JSON` or `@FILE`. A remote client's file is never looked for on this
    /// machine.
    pub fn json_argument(&self, option: &str, given: &str) -> Result<serde_json::Value> {
        let Some(file) = given.strip_prefix('@') else {
            return json::parse(given.as_bytes()).map_err(|fault| {
                let hint = r#"put it in single quotes, as in '{"key": "value"}', or name a file with @FILE"#;
                let error = Error::invalid(format!("{option} {fault}"));
                if matches!(fault, JsonError::Syntax(_)) { error.with_hint(hint) } else { error }
            });
        };
        let bytes = match &self.remote {
            Some(client) => client.file(file)?.into(),
            None => read_file(file, json::MAX_BYTES)?,
        };
        json::parse(&bytes).map_err(|fault| Error::invalid(format!("{file}, given to {option}, {fault}")))
    }
}

impl App {
    /// Finds a run by its id, a unique prefix or `last`.
    pub fn find_run(&self, name: &str) -> Result<Run> {
        runs::find(&self.caller, &self.workspace, name)
    }
}

/// The name of the person at this machine, as runs and decisions record it.
fn local_user() -> String {
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    named("USER").or_else(|| named("LOGNAME")).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
