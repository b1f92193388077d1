//! `rondo man`.

use std::path::PathBuf;

use clap::CommandFactory;
use rondo_runtime::{Error, Result};
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;

/// Write a man page for each command
#[derive(clap::Args)]
pub struct Args {
    /// Where to put them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, global: Global) -> Result<Exit> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &folder))
        .map_err(|error| Error::refused(format!("cannot write to {}: {error}", folder.display())))?;
    global
        .print(&json!({"folder": folder.display().to_string()}), || format!("Wrote the pages to {}", folder.display()));
    Ok(Exit::Done)
}
