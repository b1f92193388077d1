//! `rondo ship --all --detach`: starts a process that drains the backlog, and is that process.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rondo_runtime::backlog::{Selection, ShipOptions, Shipper};
use rondo_runtime::pull_requests::Polling;
use rondo_runtime::runs::Created;
use rondo_runtime::{Caller, Error, Home, Result, Runtime, access};
use rondo_sandbox::Stop;
use rondo_spec::task::Task;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::app::{App, Global};
use crate::drive::warn_of;
use crate::exit::Exit;
use crate::standing;
use crate::terminal::{Text, format, note};

/// The hidden command that calls [`run`].
pub const COMMAND: &str = "__drain";

#[derive(clap::Args)]
pub struct Args {
    /// A `Plan` as JSON.
    plan: String,
}

/// All that the process needs to know.
#[derive(Serialize, Deserialize)]
struct Plan {
    user: String,
    workspace: PathBuf,
    options: ShipOptions,
    concurrency: usize,
}

/// Leaves the backlog to a new process. `options` have been found sound, and name a drain.
pub(super) fn start(app: &App, shipper: &Shipper, options: ShipOptions, concurrency: usize) -> Result<Exit> {
    let tasks = shipper.backlog()?;
    let log = app.caller.runtime().home().drain_log(options.drain.as_deref().unwrap_or_default());
    fs::create_dir_all(log.parent().unwrap_or(&log))?;
    let file = File::options().append(true).create(true).open(&log)?;
    let plan = Plan { user: app.caller.name(), workspace: app.workspace.root.clone(), options, concurrency };
    let mut command = Command::new(rondo_exec::step_process::installed_program()?);
    command.arg(COMMAND).arg(serde_json::to_string(&plan).map_err(io::Error::from)?);
    command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;

    app.global.print(&json!({"tasks": tasks, "log": log}), || log.display().to_string());
    let next = [("rondo runs".into(), "see how far it is"), ("rondo ship --stop".into(), "start no more tasks")];
    let news =
        format!("Shipping {} in the background. That log gets the outcome.\n", format::count(tasks.len(), "task"));
    note(Text::from(news) + standing::next(next));
    Ok(Exit::Done)
}

/// Drains the backlog, as the user who asked for it.
pub fn run(args: Args, global: Global) -> Result<Exit> {
    // Leaves the terminal's session, so that neither its closing nor its Ctrl-C reaches the runs.
    let _ = rustix::process::setsid();
    let Plan { user, workspace, options, concurrency } =
        serde_json::from_str(&args.plan).map_err(|why| Error::invalid(format!("the plan is unreadable: {why}")))?;
    let caller = Caller::local(&Runtime::open(Home::locate()?)?, &user);
    let app = App { workspace: access::workspace_at(&caller, &workspace)?, caller, global };
    let drive = |task: &Task, created: Created| {
        warn_of(&created.diagnostics, &created.warnings);
        super::announce(task, &created.handle.run);
        let _polling = Polling::start(&app.caller, &created.handle.run);
        created.handle.staying().wait()
    };
    let shipper = Shipper::new(&app.caller, &app.workspace, options)?;
    let shipped = shipper.drain(&Selection::Backlog, concurrency, &Stop::default(), &drive, &super::tell_wait)?;
    super::report_all(&app, &shipped, false)
}
