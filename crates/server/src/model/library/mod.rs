//! Activities, pipelines and personas as resources: those in the store, which can be edited, and those from files.

mod activity;
mod history;
mod persona;
mod pipeline;

use jiff::Timestamp;
use rondo_runtime::definitions::library::{DefinitionRecord as Record, DefinitionStatus, Editor, Library};
use rondo_runtime::{Error, Result};
use rondo_spec::catalog::{DefinitionKind, Layer, Origin};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

pub use self::activity::{ActivityPatch, ActivityView, NewActivity, create_activity, update_activity};
pub use self::history::{ChangelogEntry, changelog};
pub use self::persona::{NewPersona, PersonaPatch, PersonaView, create_persona, update_persona};
pub use self::pipeline::{NewPipeline, PipelinePatch, PipelineView, create_pipeline, update_pipeline};
use super::request::{HarnessChoice, Page, Paging};

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DefinitionFilter {
    /// Text in the name or description, in any letter case.
    pub search: Option<String>,
    /// Archived pipelines are listed only when this asks for them.
    #[param(inline)]
    pub status: Option<DefinitionStatus>,
    #[param(inline)]
    pub origin: Option<Layer>,
}

/// What every kind of definition shows.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Head {
    pub id: String,
    pub name: String,
    pub description: String,
    pub status: DefinitionStatus,
    /// Null when every workspace can use it.
    pub workspace_id: Option<String>,
    pub origin: Origin,
    pub editable: bool,
    /// Its errors and warnings.
    pub problems: Vec<String>,
    /// From 1. This and the times and actors are null for a built-in.
    pub version: Option<u32>,
    pub created_at: Option<Timestamp>,
    pub created_by: Option<String>,
    pub updated_at: Option<Timestamp>,
    pub updated_by: Option<String>,
    /// As its file has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Value>,
}

/// A definition as the API shows it.
pub trait Resource: Sized {
    const KIND: DefinitionKind;

    fn show(library: &Library, record: &Record) -> Self;
}

/// A page of the definitions of one kind that pass `filter`.
pub fn list<R: Resource>(library: &Library, filter: &DefinitionFilter, paging: Paging) -> Result<Page<R>> {
    let words = filter.search.as_deref().unwrap_or_default().trim().to_lowercase();
    let passes = |record: &&Record| {
        let has_status = match filter.status {
            Some(status) => record.status == status,
            None => !record.is_gone(),
        };
        record.kind == R::KIND
            && has_status
            && filter.origin.is_none_or(|layer| record.origin.layer == layer)
            && [&record.name, record.description()].iter().any(|text| text.to_lowercase().contains(&words))
    };
    paging.of(library.records().iter().filter(passes).collect()).map(|record| Ok(R::show(library, record)))
}

/// Shows the definition with this id or name.
pub fn get<R: Resource>(library: &Library, key: &str) -> Result<R> {
    Ok(R::show(library, library.find(R::KIND, key)?))
}

/// Saves `record` with whatever else is staged, and shows it. `field_of` is that of [`Editor::save`].
fn save<R: Resource>(mut editor: Editor, record: Record, field_of: impl Fn(&Record, &str) -> String) -> Result<R> {
    let id = record.id.clone();
    editor.stage(record)?;
    get(&editor.save(field_of)?, &id)
}

impl Head {
    fn of(library: &Library, record: &Record) -> Self {
        let stamp = record.stamp.as_ref();
        Self {
            id: record.id.clone(),
            name: record.name.clone(),
            description: record.description().into(),
            status: record.status,
            workspace_id: record.workspace.clone(),
            origin: record.origin.clone(),
            editable: library.is_editable(record),
            problems: library.problems(record).iter().map(ToString::to_string).collect(),
            version: stamp.map(|stamp| stamp.version),
            created_at: stamp.map(|stamp| stamp.created_at),
            created_by: stamp.map(|stamp| stamp.created_by.clone()),
            updated_at: stamp.map(|stamp| stamp.updated_at),
            updated_by: stamp.map(|stamp| stamp.updated_by.clone()),
            spec: if record.origin.layer.is_stored() { None } else { Some(library.redact(record.spec.clone())) },
        }
    }
}

/// The field of a request for a place in a document, where the two are laid out alike.
fn same_field(place: &str) -> String {
    place.split_once('.').map_or("body", |(_, field)| field).into()
}

/// The status that `enabled` stands for.
fn status_of(enabled: bool) -> DefinitionStatus {
    if enabled { DefinitionStatus::Active } else { DefinitionStatus::Disabled }
}

/// Trimmed text, or the error that its field gets when it breaks the rule for names.
fn checked_name(name: &str) -> Result<String> {
    const BANNED: [char; 12] = ['.', '+', '?', '/', '<', '>', '*', '%', '&', ':', '\u{2028}', '\u{2029}'];
    let name = name.trim();
    let reason = if !(1..=140).contains(&name.chars().count()) {
        "a name has 1 to 140 characters"
    } else if !name.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
        "a name begins with a letter, a digit or `_`"
    } else if name.contains(|c: char| c.is_control() || BANNED.contains(&c)) {
        "a name has no control character, and none of . + ? / < > * % & :"
    } else {
        return Ok(name.into());
    };
    Err(Error::field("name", reason))
}

/// Sets a key of a spec, or with null removes it.
fn put(spec: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(spec) = spec.as_object_mut() {
        match value.into() {
            Value::Null => spec.shift_remove(key),
            value => spec.insert(key.into(), value),
        };
    }
}

/// Sets `harness` and `model_id` where they are given.
fn put_scope(spec: &mut Value, harness: Option<Option<HarnessChoice>>, model: Option<Option<String>>) {
    if let Some(harness) = harness {
        put(spec, "harness", serde_json::json!(harness));
    }
    if let Some(model) = model {
        put(spec, "model_id", model.as_deref().map(str::trim));
    }
}

/// Sets a key of a spec to the trimmed text, where that is given.
fn put_text(spec: &mut Value, key: &str, text: Option<String>) {
    if let Some(text) = text {
        put(spec, key, text.trim());
    }
}

/// The Activity or Pipeline scope of a definition.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ScopeView {
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
}

impl ScopeView {
    fn of(spec: &Value) -> Self {
        Self {
            harness: Deserialize::deserialize(&spec["harness"]).ok(),
            model_id: spec["model_id"].as_str().map(String::from),
        }
    }
}
