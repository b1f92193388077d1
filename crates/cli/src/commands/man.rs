//! `rondo man`.

use std::path::{Path, PathBuf};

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
    // What follows the options in `--help` would be headed "EXTRA".
    let rondo = super::Cli::command();
    let [about, more] = [rondo.get_about(), rondo.get_after_help()].map(|text| text.cloned().unwrap_or_default());
    let mut rondo = rondo.after_help(None);
    rondo.build();
    // After the build, which would promise a longer `--help`.
    let rondo = rondo.long_about(format!("{about}.\n\n{more}"));
    std::fs::create_dir_all(&folder)
        .and_then(|()| write_pages(&rondo, &folder))
        .map_err(|error| Error::refused(format!("cannot write to {}: {error}", folder.display())))?;
    global
        .print(&json!({"folder": folder.display().to_string()}), || format!("Wrote the pages to {}", folder.display()));
    Ok(Exit::Done)
}

fn write_pages(command: &clap::Command, folder: &Path) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(command.clone());
    // An empty date would be left out, and the other fields would move up.
    page.date(" ").source(concat!("rondo ", env!("CARGO_PKG_VERSION"))).manual("Rondo Manual").generate_to(folder)?;
    command.get_subcommands().filter(|inner| !inner.is_hide_set()).try_for_each(|inner| write_pages(inner, folder))
}
