//! `rondo serve`.

use std::sync::Arc;

use rondo_runtime::coordinator::Coordinator;
use rondo_runtime::{Home, Result};
use serde_json::json;

use crate::app::{App, Global, person};
use crate::exit::Exit;
use crate::temporal;
use crate::terminal::warn;

/// Serve the dashboard and the HTTP API, and do the work of `rondo tick`
#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7663")]
    listen: String,
    /// A name by which clients reach the server, beside its address and `localhost`
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let coordinate = |settings| {
        temporal::require()?;
        rondo_server::start_logs();
        let coordinator = Coordinator::open(Home::clone(&app.runtime.home), settings)?;
        temporal::drive(coordinator.clone()).map(|()| coordinator)
    };
    let coordinator = app.runtime.config(&app.workspace)?.temporal.map(coordinate).transpose()?;
    serve(app, args.listen, args.allow_host, coordinator, |_| {})
}

/// `listening` is given the sign-in link.
pub fn serve(
    app: App,
    listen: String,
    hosts: Vec<String>,
    coordinator: Option<Arc<Coordinator>>,
    listening: impl FnOnce(&str),
) -> Result<Exit> {
    let global = app.global;
    let (id, has_tokens) = (app.workspace.id.clone(), !app.runtime.store.tokens()?.is_empty());
    let options = rondo_server::Options { listen, hosts, workspace: app.workspace, user: person(), coordinator };
    rondo_server::serve(app.runtime, options, |address, sign_in| {
        if !address.ip().is_loopback() {
            warn(
                "tokens cross the network in the clear unless a proxy adds TLS, and an operator can run commands here",
            );
        }
        let url = format!("http://{address}");
        let first = if has_tokens { "" } else { "\n`rondo token create --user NAME` makes a token for the API." };
        let link = format!("{url}{sign_in}");
        global.print(&json!({ "url": url, "sign_in_url": link, "workspace_id": id }), || {
            format!("Listening on {url}. This folder is workspace {id}.\nThis link signs one browser in: {link}{first}")
        });
        listening(&link);
    })?;
    Ok(Exit::Done)
}
