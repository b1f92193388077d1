//! Activities of all seven types.
//!
//! A file keeps the settings of an `agent_loop` or `deterministic` directly in its `spec`. Here they are its `config`.

use rondo_spec::Object;
use rondo_spec::catalog::Layer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::edit::same_field;
use super::{
    DefinitionKind, DefinitionStatus, Editor, Head, Library, Record, Resource, ScopeView, checked_name, put, put_scope,
};
use crate::request::{HarnessChoice, given};
use crate::{Error, ErrorKind, Result};

/// The keys of a spec that are never part of `config`.
const OUTER_KEYS: [&str; 4] = ["type", "description", "harness", "model_id"];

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
        Self { head: library.head(record), work: Work::of(library, &record.spec) }
    }
}

impl Work {
    pub(super) fn of(library: &Library, spec: &Value) -> Self {
        let config = fields(spec).get("config").and_then(Value::as_object).cloned().unwrap_or_default();
        Self {
            r#type: spec["type"].as_str().map(String::from),
            config: library.fields_fit_to_see(config),
            scope: ScopeView::of(spec),
        }
    }
}

impl Editor<'_> {
    pub fn create_activity(mut self, new: NewActivity) -> Result<ActivityView> {
        let record = self.draft_activity(new, Layer::Stored).map_err(coded)?;
        let id = record.id.clone();
        self.stage(record).and_then(|()| self.save(&id, field_of)).map_err(coded)
    }

    pub fn update_activity(mut self, key: &str, patch: ActivityPatch) -> Result<ActivityView> {
        let mut record = self.editable(DefinitionKind::Activity, key)?;
        if patch.r#type.is_some() {
            return Err(Error::field("type", "the type of an activity cannot be changed; create a new activity"));
        }
        let id = record.id.clone();
        record.name = patch.name.map_or(Ok(record.name), |name| checked_name(&name)).map_err(coded)?;
        record.status = patch.status.unwrap_or(record.status);
        patch.description.into_iter().for_each(|text| put(&mut record.spec, "description", text.trim()));
        put_scope(&mut record.spec, patch.harness, patch.model_id);
        patch.config.map_or(Ok(()), |config| put_config(&mut record.spec, config)).map_err(coded)?;
        self.stage(record).and_then(|()| self.save(&id, field_of)).map_err(coded)
    }

    pub(super) fn draft_activity(&self, new: NewActivity, layer: Layer) -> Result<Record> {
        let mut spec = json!({ "type": new.r#type, "description": new.description.trim() });
        put_scope(&mut spec, Some(new.harness), Some(new.model_id));
        put_config(&mut spec, new.config)?;
        self.draft(DefinitionKind::Activity, layer, checked_name(&new.name)?, spec)
    }
}

fn coded(error: Error) -> Error {
    if error.kind == ErrorKind::Invalid { error.coded("activity_validation_error") } else { error }
}

fn is_flat(spec: &Value) -> bool {
    spec["type"] == "agent_loop" || spec["type"] == "deterministic"
}

fn put_config(spec: &mut Value, config: Object) -> Result<()> {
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

/// The spec, with its settings under `config` whatever its type.
pub(super) fn fields(spec: &Value) -> Object {
    let all = spec.as_object().cloned().unwrap_or_default();
    if !is_flat(spec) {
        return all;
    }
    let (mut outer, config): (Object, Object) =
        all.into_iter().partition(|(key, _)| OUTER_KEYS.contains(&key.as_str()));
    outer.insert("config".into(), config.into());
    outer
}

pub(super) fn field_of(record: &Record, place: &str) -> String {
    match place.strip_prefix("spec") {
        Some("") => "config".into(),
        Some(rest) if is_flat(&record.spec) && !OUTER_KEYS.contains(&&rest[1..]) => format!("config{rest}"),
        _ => same_field(place),
    }
}
