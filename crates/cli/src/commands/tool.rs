//! `rondo tool`, which is also `orbit tool` on an agent's `PATH`.

use rondo_exec::gate::{Client, Tool, Tools};
use rondo_runtime::Result;
use rondo_runtime::tools::{self, ToolView, Trust};

use super::guard::refuse_in_step;
use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone, say_json};

/// List, call, enable or disable Rondo's tools
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tools; under an agent, those that it may call
    List,
    /// Call a tool and print its result as JSON; under an agent, its policy applies
    #[command(visible_alias = "run")]
    Call(CallArgs),
    /// Make a tool active again
    Enable { name: String },
    /// Make a tool inactive in every workspace: no new agent gets it, and a task that requires it is refused
    Disable { name: String },
}

#[derive(clap::Args)]
struct CallArgs {
    name: String,
    /// The tool's input: a JSON object, or @FILE
    #[arg(value_name = "JSON", group = "given")]
    arguments: Option<String>,
    /// The same, as an option
    #[arg(long, value_name = "JSON", group = "given")]
    input: Option<String>,
    /// A file that holds the input
    #[arg(long, value_name = "FILE", group = "given")]
    input_file: Option<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    // An agent has only its gate: the store is hidden from it, and would not apply its policy.
    let gate: Option<Box<dyn Tools>> = match Client::from_env() {
        Some(gate) => Some(Box::new(gate)),
        // A shell step on a worker has no store either.
        None => crate::temporal::server_tools()?,
    };
    match (args.command, gate) {
        (Command::List, Some(gate)) => {
            let tools = gate.list()?;
            let row = |tool: &Tool| [&tool.name, &tool.description].map(Text::from);
            global.print(&tools, || Table::new(["TOOL", "DESCRIPTION"], tools.iter().map(row)));
        }
        (Command::List, None) => {
            let tools = tools::list(&global.open()?.caller)?;
            global.print(&tools, || Table::new(["TOOL", "STATE", "OPEN TO", "DESCRIPTION"], tools.iter().map(row)));
        }
        (Command::Call(call), gate) => {
            let given = call.arguments.or(call.input).or(call.input_file.map(|file| format!("@{file}")));
            let input = global.json_argument("the tool's input", given.as_deref().unwrap_or("{}"))?;
            say_json(&match gate {
                Some(gate) => gate.call(&call.name, input)?,
                None => global.open_session()?.1.call(&call.name, input)?,
            });
        }
        (Command::Enable { name }, _) => set_active(&name, true, global)?,
        (Command::Disable { name }, _) => set_active(&name, false, global)?,
    }
    Ok(Exit::Done)
}

fn set_active(name: &str, active: bool, global: Global) -> Result<()> {
    refuse_in_step("change which tools are active")?;
    let app = global.open()?;
    let view = tools::set_active(&app.caller, &app.workspace, name, active)?;
    global.print(&view, || Text::from(format!("{name} is ")) + state(&view));
    Ok(())
}

fn state(view: &ToolView) -> Text {
    if view.active { Tone::Good.on("active") } else { Tone::Caution.on("inactive") }
}

fn row(view: &ToolView) -> [Text; 4] {
    let open_to = match view.open_to {
        Trust::Agent => "agents",
        Trust::Mcp => "rondo mcp",
        Trust::Person => "people",
    };
    [Text::from(&view.tool.name), state(view), open_to.into(), Text::from(&view.tool.description)]
}
