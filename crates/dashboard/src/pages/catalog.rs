//! Jobs, activities and personas: each with its definition, graph and history.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::definitions::library::{DefinitionStatus, Editor, Library};
use rondo_runtime::{Error, Result, RunFilter, Subject, Workspace, definitions};
use rondo_spec::catalog::{Catalog, Definition, DefinitionKind};
use serde_json::{Value, json};

use super::run::Graph;
use super::{runs, start};
use crate::form::{Checked, Done, Form, Sent};
use crate::layout::Page;
use crate::live;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, Paging, within};

const SECTIONS: [(DefinitionKind, &str); 3] =
    [(DefinitionKind::Job, "Jobs"), (DefinitionKind::Activity, "Activities"), (DefinitionKind::Persona, "Personas")];

/// Each status with the button that leads to it.
const STATUSES: [(DefinitionStatus, &str); 3] = [
    (DefinitionStatus::Active, "Enable"),
    (DefinitionStatus::Disabled, "Disable"),
    (DefinitionStatus::Archived, "Archive"),
];

pub fn list(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let catalog = definitions::catalog(&visit.caller, &workspace, &[])?;
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        @for file in catalog.broken_files() { p.notice.problem { code { (file) } " could not be read. " code { "rondo check" } " says why." } }
        p.quiet { "Your own definitions go in " code { ".orbit/resources/" } ", and come first here." }
        @for (kind, title) in SECTIONS {
            h2 { (title) }
            ul.rows { @for definition in own_first(&catalog, kind) { li {
                a.name href=(url(&workspace, definition, "")) { (definition.name) }
                span.grow { (definition.description()) }
                span.quiet { @if let Some(name) = definition.type_name() { (name) " · " } (definition.origin.layer.name()) }
            } } }
        }
    };
    Ok(Page::new("Catalog", body).still())
}

/// The definitions of one kind, with the built-ins last.
fn own_first(catalog: &Catalog, kind: DefinitionKind) -> Vec<&Definition> {
    let mut definitions: Vec<_> = catalog.list(kind).collect();
    definitions.sort_by_key(|definition| definition.origin.layer);
    definitions
}

pub fn show(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let catalog = definitions::catalog(&visit.caller, &workspace, &[])?;
    let kind = DefinitionKind::ALL.into_iter().find(|kind| kind.noun() == visit.segment("kind"));
    let definition = catalog
        .find(kind.ok_or_else(|| Error::not_found(Subject::Kind, visit.segment("kind")))?, visit.segment("id"))?;
    let shows_source = definitions::check_may_read_source(&visit.caller, definition).is_ok();
    let mistakes = catalog.check_where(|origin| shows_source && *origin == definition.origin);
    let library = Library::open(&visit.caller, &workspace)?;
    let job = catalog.job(&definition.id).ok();
    let body = html! {
        (text::prose(definition.description()))
        (widgets::facts([
            ("Kind", Some(html! { (definition.type_name().unwrap_or(definition.kind.noun())) })),
            ("From", Some(html! { code { (definition.origin.path) } })),
        ]))
        @if definition.kind == DefinitionKind::Activity { (status_buttons(visit, &workspace, &library, definition)?) }
        @for mistake in &mistakes { div.notice.problem[mistake.is_error()] { (text::plain(&mistake.render(false))) } }
        @if job.is_some_and(|job| !job.disabled && !job.subroutine) && visit.may(Role::Operator) {
            section.card { h2 { "Start a run" } (live::part(start::form(visit, &workspace, &catalog, definition))) }
        }
        div.columns {
            @if let Some(job) = job { section { h2 { "Steps" } (Graph::of_definition(&job.steps).job()) } }
            section {
                h2 { "Definition" }
                @if shows_source { (text::plain(definition.text())) } @else { p.quiet { "Only an operator sees a quiz's source." } }
            }
        }
        @if job.is_some() { (latest_runs(visit, &workspace, &definition.name)?) }
        (history(visit, &library, definition)?)
    };
    Ok(Page::new(&definition.name, body).under(within(&workspace, "/catalog"), "Catalog").still())
}

fn status_buttons(visit: &Visit, workspace: &Workspace, library: &Library, definition: &Definition) -> Result<Markup> {
    let record = library.find(DefinitionKind::Activity, &definition.id)?;
    let buttons = html! { @for (status, label) in STATUSES {
        @let name = name_of(json!(status));
        @if status == record.status { span { (widgets::status(&name)) } }
        @else if library.is_editable(record) { button name="status" value=(name) { (label) } }
    } };
    let seen = name_of(json!(record.status));
    if !visit.may(Role::Operator) {
        return Ok(widgets::status(&seen));
    }
    Ok(Form::new(Role::Operator, url(workspace, definition, "/status"), seen).class("buttons").around(visit, buttons))
}

pub fn set_status(visit: &Visit, sent: Sent) -> Result<Checked> {
    let (workspace, id) = (visit.workspace()?, visit.segment("id"));
    let name = visit.fields.get("status").unwrap_or_default();
    let status = serde_json::from_value(name.into()).map_err(|_| Error::invalid("the form did not name a status"))?;
    let editor = Editor::open(&visit.caller, &workspace)?;
    let current = Library::open(&visit.caller, &workspace)?.find(DefinitionKind::Activity, id)?.status;
    sent.if_still("its status", &name_of(json!(current)), || {
        let id = editor.set_activity_status(id, status)?;
        Ok(Done::new(format!("It is now {name}.")).at(within(&workspace, &format!("/catalog/activity/{id}"))))
    })
}

/// The name under which an enum's variant is stored.
fn name_of(variant: Value) -> String {
    variant.as_str().unwrap_or_default().into()
}

fn history(visit: &Visit, library: &Library, definition: &Definition) -> Result<Markup> {
    let paging = Paging::of(visit, 20)?;
    let log = library.changelog(definition.kind, &definition.id, paging.offset() as u32, paging.size as u32)?;
    let entries = log.changes;
    Ok(html! { @if !entries.is_empty() { h2 { "History" } @for (_, change) in &entries {
        details.card {
            summary {
                strong { (name_of(json!(change.change_type))) }
                span.quiet { " by " (change.actor_id) ", " (widgets::time(change.changed_at)) }
            }
            @if !change.diff.is_empty() { (text::value(&change.diff.clone().into())) }
        }
    } } (paging.links(visit, log.total as usize)) })
}

fn latest_runs(visit: &Visit, workspace: &Workspace, job: &str) -> Result<Markup> {
    let filter = RunFilter {
        workspace: Some(workspace.id.clone()),
        job: Some(job.into()),
        limit: Some(10),
        ..RunFilter::default()
    };
    let latest = rondo_runtime::runs::list(&visit.caller, &filter)?;
    Ok(html! { @if !latest.is_empty() { h2 { "Latest runs" } (runs::table(visit, "Latest runs", &latest)?) } })
}

fn url(workspace: &Workspace, definition: &Definition, action: &str) -> String {
    within(workspace, &format!("/catalog/{}/{}{action}", definition.kind.noun(), definition.id))
}
