//! Starting a job from a form that is built from the input that it takes.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::backlog::SHIP_JOB;
use rondo_runtime::runs::{self, Input, InputField, NewRun};
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Error, Result, Workspace, definitions, version_of};
use rondo_spec::catalog::{Catalog, Definition, DefinitionKind};
use rondo_spec::json;
use rondo_spec::json::as_text;
use rondo_spec::loops::{Harness, Scope};
use rondo_spec::task::Status;
use serde_json::Value;

use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::visit::Visit;
use crate::widgets::{self, within};

const LISTED_TASKS: usize = 10;

pub fn form(visit: &Visit, workspace: &Workspace, catalog: &Catalog, job: &Definition) -> Result<Markup> {
    if job.name == SHIP_JOB {
        let filter = TaskFilter { status: vec![Status::Backlog], ..TaskFilter::default() };
        let backlog = tasks::list(&visit.caller, workspace, &filter)?;
        return Ok(html! {
            p { "Ship a task from its own page, which says what that will do and what must be done first. "
                a href=(within(workspace, "/tasks")) { "All tasks" } }
            @if !backlog.is_empty() { (super::tasks::table(workspace, &Vec::from_iter(backlog.iter().rev().take(LISTED_TASKS)))) }
            @if backlog.len() > LISTED_TASKS { p.quiet { "The oldest " (LISTED_TASKS) " of " (backlog.len()) " in the backlog." } }
        });
    }
    let fields = fields(visit, workspace, catalog, job)?;
    let or_default = |names: Vec<String>| {
        [(String::new(), "Default".into())].into_iter().chain(names.into_iter().map(|it| (it.clone(), it)))
    };
    let crews = definitions::config(&visit.caller, workspace)?.crews.into_keys();
    let content = html! {
        @for field in &fields { (control(field)) }
        details {
            summary { "Crew, model and more input" }
            div.filters {
                label { "Crew" input name="crew" list="crews" size="14"; }
                datalist #crews { @for crew in crews { option value=(crew) {} } }
                (widgets::select("Harness", "harness", "", or_default(Harness::ALL.map(|it| it.name().to_owned()).into())))
                label { "Model" input name="model" size="14"; }
            }
            (text_area("More input, as a JSON object", "input", 2, ""))
        }
        div.buttons { button.primary { "Start" } }
    };
    let action = within(workspace, &format!("/catalog/job/{}/start", job.id));
    Ok(Form::new(Role::Operator, action, version_of(&(job.text(), &fields))).around(visit, content))
}

fn fields(visit: &Visit, workspace: &Workspace, catalog: &Catalog, job: &Definition) -> Result<Vec<InputField>> {
    let mut fields = runs::input_fields(&visit.caller, workspace, catalog, &job.id)?;
    // A job that declares no input, such as a pipeline, is led by `prompt`.
    if fields.is_empty() {
        let (description, default) = (None, None);
        fields.push(InputField {
            key: "prompt".into(),
            description,
            types: Vec::new(),
            choices: Vec::new(),
            default,
            is_required: false,
            lists_strings: false,
        });
    }
    Ok(fields)
}

fn takes_text(field: &InputField) -> bool {
    field.types.is_empty() || field.types.iter().any(|name| name == "string")
}

/// The control for one key of the input. A number is typed as text too, since a browser drops what it cannot read.
fn control(field: &InputField) -> Markup {
    let (name, shown) = (format!("input.{}", field.key), field.default.as_ref().map(as_text).unwrap_or_default());
    let mut choices = Vec::from_iter(field.choices.iter().map(as_text));
    if choices.is_empty() && field.types == ["boolean"] {
        choices = vec!["true".into(), "false".into()];
    }
    html! {
        label {
            span {
                (field.key)
                @if field.is_required { span.quiet { " · required" } }
                @if choices.is_empty() && !takes_text(field) { span.quiet { " · " (field.types.join(" or ")) } }
                @if let Some(about) = &field.description { span.quiet { " · " (about) } }
            }
            @if choices.is_empty() {
                textarea name=(name) rows=(if field.key == "prompt" { 4 } else { 1 }) spellcheck="false" autocapitalize="off" { "\n" (shown) }
            } @else {
                select name=(name) {
                    @if !choices.contains(&shown) { option value=(shown) { @if shown.is_empty() { "–" } @else { (shown) } } }
                    @for choice in &choices { option value=(choice) selected[*choice == shown] { (choice) } }
                }
            }
        }
    }
}

/// The input as it was typed. A field that was emptied is empty: it never falls back on its default.
fn input(visit: &Visit, fields: &[InputField]) -> Result<Input> {
    let mut input = Input::default();
    if let Some(more) = visit.fields.get("input").filter(|more| !more.trim().is_empty()) {
        let Value::Object(values) = json::parse_text(more).map_err(|why| Error::field("input", format!("it {why}")))?
        else {
            return Err(Error::field("input", r#"it must be an object, such as {"key": 1}"#));
        };
        input.values = values;
    }
    for field in fields {
        let (key, name) = (field.key.clone(), format!("input.{}", field.key));
        let Some(text) = visit.fields.as_typed(&name) else { continue };
        let is_untouched = text == field.default.as_ref().map(as_text).unwrap_or_default();
        match text {
            _ if is_untouched => {}
            _ if input.values.contains_key(&key) => {
                return Err(Error::field(&name, "it is also given under more input"));
            }
            "" if !takes_text(field) && field.types.iter().any(|name| name == "null") => {
                _ = input.values.insert(key, Value::Null)
            }
            text => input.text.push((key, text.into())),
        }
    }
    Ok(input)
}

pub fn submit(visit: &Visit, sent: Sent) -> Result<Checked> {
    let workspace = visit.workspace()?;
    let catalog = definitions::catalog(&visit.caller, &workspace, &[])?;
    let job = catalog.find(DefinitionKind::Job, visit.segment("id"))?;
    if job.name == SHIP_JOB {
        return Err(Error::invalid("a task is shipped from its own page"));
    }
    let fields = fields(visit, &workspace, &catalog, job)?;
    sent.if_still(&format!("the job `{}`", job.name), &version_of(&(job.text(), &fields)), || {
        let new = NewRun {
            // The catalog's own id, so that the path can never name a file.
            source: job.id.clone(),
            input: input(visit, &fields)?,
            crew: visit.fields.parsed("crew")?,
            scope: Scope { harness: visit.fields.parsed("harness")?, model_id: visit.fields.parsed("model")? },
            once: Some(format!("form {}", sent.key)),
            ..NewRun::default()
        };
        if let Some(crew) = &new.crew {
            definitions::config(&visit.caller, &workspace)?.crew(crew).map_err(|why| Error::field("crew", why))?;
        }
        let created = runs::create(&visit.caller, &workspace, &new)?;
        Ok(Done::new("Started.").noting(&created.warnings).at(format!("/runs/{}", created.handle.detach()?.id)))
    })
}
