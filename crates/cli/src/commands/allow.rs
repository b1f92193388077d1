//! `rondo allow`.

use rondo_runtime::runs::hosts::{self, HostView};
use rondo_runtime::{Result, runs};
use rondo_spec::config::HostPattern;
use rondo_spec::suggest::listed;
use serde_json::json;

use super::guard::refuse_in_step;
use crate::app::{App, Global};
use crate::exit::Exit;
use crate::standing;
use crate::terminal::{Table, Text, format, note};

/// Let this workspace's agents and checks reach a host, and continue the runs that wait for it. With no host, list them
#[derive(clap::Args)]
pub struct Args {
    /// Such as `example.com`, `*.example.com` or `example.com:8443`
    #[arg(value_name = "HOST")]
    hosts: Vec<HostPattern>,
    /// Take them off the list instead
    #[arg(long, requires = "hosts")]
    remove: bool,
}

pub fn run(Args { hosts, remove }: Args, global: Global) -> Result<Exit> {
    if hosts.is_empty() {
        return list(&global.open()?);
    }
    refuse_in_step("change which hosts are allowed")?;
    let app = global.open()?;
    if remove {
        hosts::remove(&app.caller, &app.workspace, &hosts)?;
        global.print(&json!({ "removed": hosts }), || format!("Took {} off the list.", listed(&hosts)));
        return Ok(Exit::Done);
    }
    let continued = runs::allow_hosts(&app.caller, &app.workspace, &hosts)?;
    global.print(&json!({ "allowed": hosts, "continued": continued }), || {
        let allowed = format!("Allowed {} for this workspace.", listed(&hosts));
        Text::lines([allowed].into_iter().chain(continued.iter().map(|run| format!("Run {run} goes on."))))
    });
    if !global.json && !continued.is_empty() {
        note(standing::next(continued.iter().map(|run| (format!("rondo logs {run} -f"), "follow it"))));
    }
    Ok(Exit::Done)
}

fn list(app: &App) -> Result<Exit> {
    let all = hosts::list(&app.caller, &app.workspace)?;
    let row = |HostView { host, standing, by, at }: &HostView| -> [Text; 4] {
        [host.to_string().into(), standing.to_string().into(), by.into(), format::time(*at).into()]
    };
    app.global.print(&all, || Table::new(["HOST", "STANDING", "BY", "SINCE"], all.iter().map(row)));
    if all.is_empty() && !app.global.json {
        note("No host is listed for this workspace.");
    }
    Ok(Exit::Done)
}
