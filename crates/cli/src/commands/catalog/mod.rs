//! `rondo activity`, `rondo job` and `rondo persona`.

mod mermaid;

use rondo_runtime::access::Role;
use rondo_runtime::{Caller, Error, Result, definitions};
use rondo_spec::catalog::{self, Catalog, Definition, DefinitionKind};
use rondo_spec::suggest::listed;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{self, Table, Text, Tone, note};

#[derive(clap::Subcommand)]
enum Action<Show: clap::Args> {
    /// List those that this workspace can see
    List,
    /// Print one as it is written
    Show(Show),
}

#[derive(clap::Args)]
struct Name {
    /// Its name or id
    name: String,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    definition: &'a Definition,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    type_name: Option<&'a str>,
    state: State,
}

/// Whether a definition can be used.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Enabled,
    Disabled,
    Subroutine,
    /// It, or something that it uses, has a mistake.
    Broken,
}

impl<'a> Entry<'a> {
    fn new(catalog: &Catalog, definition: &'a Definition) -> Self {
        let state = state(catalog, definition).unwrap_or(State::Broken);
        Self { definition, type_name: definition.type_name(), state }
    }
}

/// The state of a sound definition, or its mistakes.
fn state(catalog: &Catalog, definition: &Definition) -> Result<State, catalog::Error> {
    match definition.kind {
        DefinitionKind::Activity => catalog.activity(&definition.id).map(|_| State::Enabled),
        DefinitionKind::Persona => catalog.persona(&definition.id).map(|_| State::Enabled),
        DefinitionKind::Job => catalog.job(&definition.id).map(|job| match (job.disabled, job.subroutine) {
            (true, _) => State::Disabled,
            (_, true) => State::Subroutine,
            _ => State::Enabled,
        }),
    }
}

fn load(global: &Global) -> Result<(Caller, Catalog)> {
    let app = global.open()?;
    let catalog = definitions::catalog(&app.caller, &app.workspace, &[])?;
    Ok((app.caller, catalog))
}

fn list(kind: DefinitionKind, global: Global) -> Result<Exit> {
    let (_, catalog) = load(&global)?;
    let mut entries: Vec<_> = catalog.list(kind).map(|definition| Entry::new(&catalog, definition)).collect();
    entries.sort_by_key(|entry| entry.definition.origin.layer);
    let row = |Entry { definition, type_name, state }: &Entry| {
        let state = if *state == State::Enabled { Text::default() } else { Tone::Caution.on(format!(" ({state})")) };
        let about = definition.description().lines().next().unwrap_or_default();
        let layer = definition.origin.layer.name();
        [Text::from(&definition.name) + state, type_name.unwrap_or_default().into(), layer.into(), about.into()]
    };
    let header = ["NAME", if kind == DefinitionKind::Activity { "TYPE" } else { "" }, "FROM", "DESCRIPTION"];
    global.print(&entries, || Table::new(header, entries.iter().map(row)));
    let unread = catalog.broken_files();
    if !unread.is_empty() {
        terminal::warn(format!("nothing is listed from {}; `rondo check` says why", listed(unread)));
    }
    Ok(Exit::Done)
}

/// Refuses to show a definition that may give away a quiz's answers to someone who could be asked them. A report of
/// mistakes may quote them too.
fn check_may_read(caller: &Caller, catalog: &Catalog, definition: &Definition) -> Result<()> {
    definitions::check_may_read_source(caller, definition)?;
    if state(catalog, definition).is_err() {
        caller.require(Role::Operator, "reading a broken definition")?;
    }
    Ok(())
}

fn show(kind: DefinitionKind, name: &str, global: Global) -> Result<Exit> {
    let (caller, catalog) = load(&global)?;
    let definition = catalog.find(kind, name)?;
    check_may_read(&caller, &catalog, definition)?;
    let mut value: Value = json!(Entry::new(&catalog, definition));
    value["text"] = definition.text().into();
    if let Err(catalog::Error::Invalid(diagnostics)) = state(&catalog, definition) {
        diagnostics.iter().for_each(note);
    }
    global.print(&value, || {
        let place = format!("# {}:{} ({})", definition.origin.path, definition.line(), definition.id);
        Tone::Faint.on(place) + "\n" + definition.text().trim()
    });
    Ok(Exit::Done)
}

fn browse(kind: DefinitionKind, action: Action<Name>, global: Global) -> Result<Exit> {
    match action {
        Action::List => list(kind, global),
        Action::Show(Name { name }) => show(kind, &name, global),
    }
}

pub mod activity {
    use super::*;

    /// List or show activities
    #[derive(clap::Args)]
    pub struct Args {
        #[command(subcommand)]
        action: Action<Name>,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        browse(DefinitionKind::Activity, args.action, global)
    }
}

pub mod persona {
    use super::*;

    /// List or show personas
    #[derive(clap::Args)]
    pub struct Args {
        #[command(subcommand)]
        action: Action<Name>,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        browse(DefinitionKind::Persona, args.action, global)
    }
}

pub mod job {
    use super::*;

    /// List, show or draw jobs
    #[derive(clap::Args)]
    pub struct Args {
        #[command(subcommand)]
        action: Action<Show>,
    }

    #[derive(clap::Args)]
    struct Show {
        #[command(flatten)]
        job: Name,
        /// Draw it as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        /// Print it with every short form written out
        #[arg(long, conflicts_with = "mermaid")]
        expanded: bool,
    }

    pub fn run(args: Args, global: Global) -> Result<Exit> {
        match args.action {
            Action::List => list(DefinitionKind::Job, global),
            Action::Show(Show { job, expanded: true, .. }) => {
                let (caller, catalog) = load(&global)?;
                check_may_read(&caller, &catalog, catalog.find(DefinitionKind::Job, &job.name)?)?;
                let document = catalog.expanded_job(&job.name)?;
                let text = rondo_spec::yaml::write(&document).map_err(Error::invalid)?;
                global.print(&document, || text.trim_end());
                Ok(Exit::Done)
            }
            Action::Show(Show { job, mermaid: false, .. }) => show(DefinitionKind::Job, &job.name, global),
            Action::Show(Show { job, mermaid: true, .. }) => {
                let (caller, catalog) = load(&global)?;
                check_may_read(&caller, &catalog, catalog.find(DefinitionKind::Job, &job.name)?)?;
                let chart = mermaid::draw(&catalog, catalog.job(&job.name)?);
                global.print(&json!({"mermaid": chart}), || &chart);
                Ok(Exit::Done)
            }
        }
    }
}
