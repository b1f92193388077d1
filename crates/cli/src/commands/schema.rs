//! `rondo schema`.

use rondo_runtime::Result;

use crate::app::Global;
use crate::exit::Exit;
use crate::file_kind::FileKind;

/// Print the JSON Schema of a kind of YAML file, for an editor
#[derive(clap::Args)]
pub struct Args {
    /// What the file holds
    #[arg(ignore_case = true)]
    kind: FileKind,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let schema = args.kind.json_schema(global.caller()?.runtime())?;
    global.print(&schema, || format!("{schema:#}"));
    Ok(Exit::Done)
}
