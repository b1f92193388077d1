//! `rondo init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rondo_runtime::{Error, ErrorKind, Result};
use rondo_spec::catalog::{DefinitionKind, Layer};
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::standing;
use crate::terminal::{Table, Text, Tone};

const CONFIG: &str = include_str!("config.toml");
const JOBS: [(&str, &str); 2] = [("hello", include_str!("hello.yaml")), ("explain", include_str!("explain.yaml"))];

/// Write a starter `.orbit/` with example jobs. Nothing that exists is overwritten
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let catalog = app.runtime.catalog(&app.workspace, &[])?;
    let mut files = vec![(".orbit/config.toml".to_owned(), CONFIG)];
    for (name, text) in JOBS {
        // A second job of the same name would break the first.
        let own = catalog.find(DefinitionKind::Job, name).ok().filter(|job| job.origin.layer == Layer::Workspace);
        files.push((
            own.map_or_else(|| format!(".orbit/resources/jobs/{name}.yaml"), |job| job.origin.path.clone()),
            text,
        ));
    }
    let (mut created, mut kept) = (Vec::new(), Vec::new());
    for (name, text) in files {
        let path = app.workspace.root.join(&name);
        let fault = |error| Error::new(ErrorKind::Internal, format!("cannot write {}: {error}", path.display()));
        if create(&path, text).map_err(fault)? { created.push(name) } else { kept.push(name) }
    }
    global.print(&json!({"workspace": app.workspace.root, "created": created, "kept": kept}), || {
        let created = created.iter().map(|name| [Tone::Good.on("created"), name.into()]);
        let kept = kept.iter().map(|name| [Tone::Faint.on("kept"), name.into()]);
        let next = [("rondo run hello".into(), "needs no agent"), ("rondo doctor".into(), "looks for agent CLIs")];
        let files = Text::from(Table::bare(created.chain(kept))).indented("  ");
        Text::from(format!("In {}:\n", app.workspace.root.display())) + files + "\n\n" + standing::next(next)
    });
    Ok(Exit::Done)
}

/// False if the file exists.
fn create(path: &Path, text: &str) -> io::Result<bool> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}
