//! Starting a job from a form that is built from its input schema and its defaults.

use maud::{Markup, html};
use rondo_runtime::runs::{self, Input, NewRun};
use rondo_runtime::{Result, Workspace, definitions};
use rondo_spec::job::Job;
use rondo_spec::loops::{Harness, Scope};
use serde_json::Value;

use crate::visit::{Done, Visit};
use crate::widgets;

pub fn form(visit: &Visit, workspace: &Workspace, id: &str, job: &Job) -> Markup {
    let schema = job.input_schema.as_ref().map_or(&Value::Null, |schema| schema.as_json());
    let declared = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    let only_default = job.default_input.keys().filter(|key| schema["properties"].get(key).is_none());
    let harnesses = Harness::ALL.map(|harness| (harness.name().to_owned(), harness.name().to_owned()));
    let content = html! {
        @for key in declared.chain(only_default) {
            @let required = schema["required"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into()));
            (field(key, &schema["properties"][key], job.default_input.get(key), required))
        }
        // A pipeline declares no input, and its loops are led by `prompt`.
        @if job.input_schema.is_none() && job.default_input.is_empty() { (field("prompt", &Value::Null, None, false)) }
        details {
            summary { "Crew, harness and model" }
            div.filters {
                label { "Crew" input name="crew"; }
                (widgets::select("Harness", "harness", "", [(String::new(), "Default".into())].into_iter().chain(harnesses)))
                label { "Model" input name="model"; }
            }
        }
        div.buttons { button.primary { "Start" } }
    };
    visit.form(&widgets::within(workspace, &format!("/catalog/job/{id}/start")), "fields", content)
}

/// The control for one key of the input, by its schema and its default.
fn field(key: &str, schema: &Value, default: Option<&Value>, required: bool) -> Markup {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (name, shown) =
        (format!("input.{key}"), default.filter(|value| !value.is_null()).map(as_text).unwrap_or_default());
    let is = |kind: &str, test: fn(&Value) -> bool| schema["type"] == kind || default.is_some_and(test);
    let choices = match schema["enum"].as_array() {
        Some(values) => values.iter().map(as_text).collect(),
        None if is("boolean", Value::is_boolean) => vec!["true".into(), "false".into()],
        None => Vec::<String>::new(),
    };
    html! {
        label {
            span {
                (key)
                @if is("array", Value::is_array) || is("object", Value::is_object) { span.quiet { " (JSON)" } }
                @if let Some(about) = schema["description"].as_str() { span.quiet { " · " (about) } }
            }
            @if !choices.is_empty() {
                select name=(name) required[required] {
                    @if shown.is_empty() { option value="" { "–" } }
                    @for choice in &choices { option selected[*choice == shown] { (choice) } }
                }
            } @else if is("number", Value::is_number) || schema["type"] == "integer" {
                input type="number" step="any" name=(name) value=(shown) required[required];
            } @else {
                textarea name=(name) rows=(if key == "prompt" { 4 } else { 1 }) required[required] { (shown) }
            }
        }
    }
}

pub fn submit(visit: &Visit) -> Result<Done> {
    let (workspace, fields) = (visit.workspace()?, &visit.fields);
    let catalog = definitions::catalog(&visit.caller, &workspace, &[])?;
    let new = NewRun {
        // The catalog's own id, so that the path can never name a file.
        source: catalog.find(rondo_spec::catalog::DefinitionKind::Job, visit.segment("id"))?.id.clone(),
        input: Input {
            text: fields.with_prefix("input.").map(|(key, value)| (key.into(), value.into())).collect(),
            ..Input::default()
        },
        crew: fields.parsed("crew")?,
        scope: Scope { harness: fields.parsed("harness")?, model_id: fields.parsed("model")? },
        ..NewRun::default()
    };
    let created = runs::create(&visit.caller, &workspace, &new)?;
    let mut said = vec!["Started.".to_owned()];
    said.extend(created.warnings.iter().map(|warning| format!("Note: {warning}.")));
    Ok(Done::new(format!("/runs/{}", created.handle.detach()?.id), said.join(" ")))
}
