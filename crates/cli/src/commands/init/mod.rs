//! `rondo init`.

mod proposal;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use rondo_runtime::{Error, ErrorKind, Result, definitions};
use rondo_spec::catalog::{DefinitionKind, Layer};
use serde_json::json;

use self::proposal::Proposal;
use crate::app::Global;
use crate::exit::Exit;
use crate::file_kind::FileKind;
use crate::standing;
use crate::terminal::{Table, Text, Tone};

const CONFIG_FILE: &str = ".orbit/config.toml";
const CONFIG: &str = include_str!("config.toml");
/// Outside the folders that are searched for YAML. The first line of each job points here.
const SCHEMAS: &str = ".orbit/schemas";
const JOBS: [(&str, &str); 2] = [("hello", include_str!("hello.yaml")), ("explain", include_str!("explain.yaml"))];

/// Write a starter `.orbit/` with a `setup` and a `check` for the project, example jobs, and schemas for editors. Only the schemas are ever overwritten
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let catalog = definitions::catalog(&app.caller, &app.workspace, &[])?;
    let mut proposal = Proposal::for_folder(&app.workspace.root)?;
    // What is set already stands, in either file. A file with a mistake is for `rondo check` to report.
    if let Ok(config) = definitions::config(&app.caller, &app.workspace) {
        proposal.setup.take_if(|_| config.workflow.setup.is_some());
        proposal.check.take_if(|_| config.workflow.check.is_some());
        proposal.commit_message.take_if(|_| config.workflow.commit_message.is_some());
        proposal.ship_mode.take_if(|_| config.workflow.ship_mode.is_some());
    }
    let config = config_with(&proposal);
    let mut files = vec![(CONFIG_FILE.to_owned(), config.as_str())];
    for (name, text) in JOBS {
        // A second job of the same name would break the first.
        let own = catalog.find(DefinitionKind::Job, name).ok().filter(|job| job.origin.layer == Layer::Workspace);
        files.push((
            own.map_or_else(|| format!(".orbit/resources/jobs/{name}.yaml"), |job| job.origin.path.clone()),
            text,
        ));
    }
    let root = &app.workspace.root;
    let fault = |name: &str, error: io::Error| {
        Error::new(ErrorKind::Internal, format!("cannot write {}: {error}", root.join(name).display()))
    };
    let (mut created, mut kept, mut schemas) = (Vec::new(), Vec::new(), Vec::new());
    for (name, text) in files {
        let is_new = create(&root.join(&name), text).map_err(|error| fault(&name, error))?;
        if is_new { created.push(name) } else { kept.push(name) }
    }
    for kind in FileKind::value_variants() {
        let (name, schema) = (format!("{SCHEMAS}/{kind}.json"), kind.json_schema(app.caller.runtime())?);
        replace(&root.join(&name), &format!("{schema:#}\n")).map_err(|error| fault(&name, error))?;
        schemas.push(name);
    }
    let ignore = format!("{SCHEMAS}/.gitignore");
    create(&root.join(&ignore), "*\n").map_err(|error| fault(&ignore, error))?;
    let is_written = created.iter().any(|name| name == CONFIG_FILE);
    let result = json!({"workspace": root, "created": created, "kept": kept, "schemas": schemas, "proposed": proposal});
    global.print(&result, || {
        let created = created.iter().map(|name| [Tone::Good.on("created"), name.into()]);
        let kept = kept.iter().map(|name| [Tone::Faint.on("kept"), name.into()]);
        let schemas = [Tone::Good.on("wrote"), format!("{SCHEMAS}/*.json").into()];
        let next = [
            ("git add .orbit".into(), "to commit it; git ignores the schemas, which `init` writes for editors"),
            ("rondo run hello".into(), "needs no agent"),
            ("rondo doctor".into(), "tries the agents' logins, `setup` and the check"),
            ("rondo ship --new TEXT".into(), "has an agent make, check and deliver a change"),
        ];
        let files = Text::from(Table::bare(created.chain(kept).chain([schemas]))).indented("  ");
        let files = Text::from(format!("In {}:\n", root.display())) + files;
        Text::join([files, tell(&proposal, is_written), standing::next(next)], "\n\n")
    });
    Ok(Exit::Done)
}

/// The starter's `config.toml`, with the proposed settings in place of their examples.
fn config_with(proposal: &Proposal) -> String {
    let settings = proposal.lines();
    let line = |line: &str| match settings.iter().find(|(key, _)| line.starts_with(&format!("# {key} = "))) {
        Some((_, setting)) => format!("{setting}   {}\n", &line[line.rfind('#').unwrap_or(0)..]),
        None => format!("{line}\n"),
    };
    CONFIG.lines().map(line).collect()
}

/// Shows the proposed settings, which are in the file if that `is_written`.
fn tell(proposal: &Proposal, is_written: bool) -> Text {
    let settings = Text::lines(proposal.lines().into_iter().map(|(_, line)| line));
    if settings.is_empty() {
        return settings;
    }
    let lead = match is_written {
        true => format!("{CONFIG_FILE} has these for this project. Change them if it is built or tested otherwise:\n"),
        false => format!("These would suit this project. Add them under [workflow] in {CONFIG_FILE}:\n"),
    };
    Text::from(lead) + settings.indented("  ")
}

/// Writes a file anew. A link in the file's place is replaced, not written through.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if !create(path, text)? {
        fs::remove_file(path)?;
        create(path, text)?;
    }
    Ok(())
}

/// Writes a file unless it exists, and gives whether it did.
fn create(path: &Path, text: &str) -> io::Result<bool> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    }
}
