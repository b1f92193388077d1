//! `rondo mcp`.

use std::path::PathBuf;

use rondo_runtime::Result;
use rondo_runtime::tools::Session;

use crate::app::Global;
use crate::exit::Exit;

/// Serve your own agent over MCP, so that it can file tasks and start and watch runs
///
/// It speaks on stdin and stdout. The agent cannot approve a task or decide an approval or a quiz.
#[derive(clap::Args)]
pub struct Args {
    /// The workspace, for clients that start servers in another folder
    #[arg(long, default_value = ".", value_name = "FOLDER")]
    workspace: PathBuf,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open_at(&args.workspace)?;
    rondo_exec::gate::mcp::serve(Session::of_mcp(&app.caller, &app.workspace))?;
    Ok(Exit::Done)
}
