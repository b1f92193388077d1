//! Activities of all seven types.

use rondo_runtime::definitions::library::layout::{OUTER_KEYS, activity_fields, is_flat};
use rondo_runtime::definitions::library::{DefinitionRecord as Record, DefinitionStatus, Editor, Library};
use rondo_runtime::{Error, ErrorCode, ErrorKind, Result};
use rondo_spec::Object;
use rondo_spec::catalog::{DefinitionKind, Layer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Head, Resource, ScopeView, checked_name, put, put_scope, put_text, same_field, save};
use crate::model::request::{HarnessChoice, given};

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActivityType {
    AgentLoop,
    Deterministic,
    DirectLoop,
    RefinementLoop,
    RoundtableLoop,
    Approval,
    Quiz,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"name": "Sign off", "description": "", "type": "approval", "config": {}})))]
pub struct NewActivity {
    pub name: String,
    pub description: String,
    /// Selects the shape of `config`.
    pub r#type: ActivityType,
    #[schema(value_type = Object)]
    pub config: Object,
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
}

/// Only `harness` and `model_id` take null, which clears them.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivityPatch {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = String)]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = String)]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = DefinitionStatus)]
    pub status: Option<DefinitionStatus>,
    /// Replaced whole.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Object)]
    pub config: Option<Object>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<HarnessChoice>)]
    pub harness: Option<Option<HarnessChoice>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub model_id: Option<Option<String>>,
    /// Read only to say why it is refused.
    #[serde(default, deserialize_with = "given")]
    #[schema(ignore)]
    pub r#type: Option<Value>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Activity)]
pub struct ActivityView {
    #[serde(flatten)]
    pub head: Head,
    #[serde(flatten)]
    pub work: Work,
}

/// What an activity does.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Work {
    /// Null only for a file that lacks it, or for a block of steps.
    pub r#type: Option<String>,
    /// The answers of a quiz are shown only to operators.
    #[schema(value_type = Object)]
    pub config: Object,
    #[serde(flatten)]
    pub scope: ScopeView,
}

impl Resource for ActivityView {
    const KIND: DefinitionKind = DefinitionKind::Activity;

    fn show(library: &Library, record: &Record) -> Self {
        Self { head: Head::of(library, record), work: Work::of(library, &record.spec) }
    }
}

impl Work {
    pub(super) fn of(library: &Library, spec: &Value) -> Self {
        let config = activity_fields(spec).get("config").and_then(Value::as_object).cloned().unwrap_or_default();
        Self {
            r#type: spec["type"].as_str().map(String::from),
            config: library.redact_fields(config),
            scope: ScopeView::of(spec),
        }
    }
}

pub fn create_activity(editor: Editor, new: NewActivity) -> Result<ActivityView> {
    let record = draft(&editor, new, Layer::Stored).map_err(coded)?;
    save(editor, record, field_of).map_err(coded)
}

pub fn update_activity(editor: Editor, key: &str, patch: ActivityPatch) -> Result<ActivityView> {
    let mut record = editor.editable(DefinitionKind::Activity, key)?;
    if patch.r#type.is_some() {
        return Err(Error::field("type", "the type of an activity cannot be changed; create a new activity"));
    }
    if let Some(name) = patch.name {
        record.name = checked_name(&name).map_err(coded)?;
    }
    if let Some(status) = patch.status {
        record.status = status;
    }
    put_text(&mut record.spec, "description", patch.description);
    put_scope(&mut record.spec, patch.harness, patch.model_id);
    if let Some(config) = patch.config {
        put_config(&mut record.spec, config).map_err(coded)?;
    }
    save(editor, record, field_of).map_err(coded)
}

/// The record of a new activity, which is not staged yet.
pub(super) fn draft(editor: &Editor, new: NewActivity, layer: Layer) -> Result<Record> {
    let mut spec = json!({ "type": new.r#type, "description": new.description.trim() });
    put_scope(&mut spec, Some(new.harness), Some(new.model_id));
    put_config(&mut spec, new.config)?;
    editor.draft(DefinitionKind::Activity, layer, checked_name(&new.name)?, spec)
}

/// Gives a mistake in an activity its code.
fn coded(error: Error) -> Error {
    if error.kind == ErrorKind::Invalid { error.coded(ErrorCode::ActivityValidationError) } else { error }
}

/// Replaces an activity's settings, wherever its type keeps them.
fn put_config(spec: &mut Value, mut config: Object) -> Result<()> {
    if let Some(Value::Object(contract)) = config.get_mut("output_contract") {
        drop_unused_empty_keys(contract);
    }
    if let Some(key) = OUTER_KEYS.into_iter().find(|key| config.contains_key(*key)) {
        return Err(Error::field(&format!("config.{key}"), format!("`{key}` goes beside `config`, not inside it")));
    }
    match (is_flat(spec), spec.as_object_mut()) {
        (true, Some(spec)) => {
            spec.retain(|key, _| OUTER_KEYS.contains(&key.as_str()));
            spec.extend(config);
        }
        _ => put(spec, "config", config),
    }
    Ok(())
}

/// A client of Looping Louie may send every key of an output contract, with those of the other types empty.
fn drop_unused_empty_keys(contract: &mut Object) {
    for (key, used_by, empty) in [("files", "files", json!([])), ("schema", "json", json!({}))] {
        if contract.get(key) == Some(&empty) && contract.get("type").is_some_and(|kind| kind != used_by) {
            contract.retain(|other, _| other != key);
        }
    }
}

/// The field of a request for a place in an activity's document.
pub(super) fn field_of(record: &Record, place: &str) -> String {
    match place.strip_prefix("spec") {
        Some("") => "config".into(),
        Some(rest) if is_flat(&record.spec) && !OUTER_KEYS.contains(&&rest[1..]) => format!("config{rest}"),
        _ => same_field(place),
    }
}
