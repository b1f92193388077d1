//! `rondo schema`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rondo_runtime::{FileKind, Home, Result, Runtime};

use crate::app::Global;
use crate::exit::Exit;

/// Print the JSON Schema of a kind of YAML file, for an editor
#[derive(clap::Args)]
pub struct Args {
    /// What the file holds
    #[arg(value_parser = kind(), ignore_case = true)]
    kind: FileKind,
}

fn kind() -> impl TypedValueParser<Value = FileKind> {
    PossibleValuesParser::new(FileKind::ALL.map(FileKind::name)).try_map(|name| {
        FileKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(&name)).ok_or("unknown kind")
    })
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let schema = Runtime::open(Home::locate()?)?.json_schema(args.kind)?;
    global.print(&schema, || format!("{schema:#}"));
    Ok(Exit::Done)
}
