//! `rondo serve`.

use rondo_runtime::{Result, access, definitions};
use rondo_server::WorkerRoutes;
use serde_json::json;

use crate::app::{App, Global};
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
    let workers = match definitions::config(&app.caller, &app.workspace)?.temporal {
        Some(settings) => Some(temporal::coordinate(app.caller.runtime().home(), settings)?),
        None => None,
    };
    serve(app, args.listen, args.allow_host, workers, |_| {})
}

/// Serves until SIGTERM or SIGINT. `listening` is given the sign-in link.
pub fn serve(
    app: App,
    listen: String,
    hosts: Vec<String>,
    workers: Option<WorkerRoutes>,
    listening: impl FnOnce(&str),
) -> Result<Exit> {
    let App { caller, workspace, global } = app;
    let id = workspace.id.clone();
    let has_tokens = !access::tokens(&caller)?.is_empty();
    let options = rondo_server::Options { listen, hosts, workspace, user: caller.name(), workers };
    rondo_server::serve(caller.runtime().clone(), options, |address, sign_in| {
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
