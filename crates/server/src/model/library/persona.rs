//! Personas: the instructions that the agents of loop activities get.

use rondo_runtime::definitions::library::{DefinitionRecord as Record, DefinitionStatus, Editor, Library};
use rondo_runtime::{Error, ErrorCode, Result};
use rondo_spec::Object;
use rondo_spec::catalog::{DefinitionKind, Layer};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{Head, Resource, checked_name, put_text, same_field, save, status_of};
use crate::model::request::{Nothing, given};

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"name": "skeptic", "instructions": "Doubt every claim that no test backs."})))]
pub struct NewPersona {
    /// Without white space.
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub instructions: String,
    /// Looping Louie's clients send it. Rondo has no skills, so it must be empty.
    #[schema(max_items = 0)]
    pub skill_ids: Option<Vec<String>>,
    /// Looping Louie's clients send it. Rondo keeps none, so it must be empty.
    #[schema(value_type = Option<Nothing>, inline)]
    pub metadata: Option<Object>,
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PersonaPatch {
    pub name: Option<String>,
    pub description: Option<String>,
    pub instructions: Option<String>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = bool)]
    pub enabled: Option<bool>,
    /// The change is refused unless this is still its `version`.
    pub expected_version: Option<u32>,
    /// Looping Louie's clients send it. Rondo has no skills, so it must be empty.
    #[schema(max_items = 0)]
    pub skill_ids: Option<Vec<String>>,
    /// Looping Louie's clients send it. Rondo keeps none, so it must be empty.
    #[schema(value_type = Option<Nothing>, inline)]
    pub metadata: Option<Object>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Persona)]
pub struct PersonaView {
    #[serde(flatten)]
    pub head: Head,
    pub instructions: String,
    pub enabled: bool,
}

impl Resource for PersonaView {
    const KIND: DefinitionKind = DefinitionKind::Persona;

    fn show(library: &Library, record: &Record) -> Self {
        let instructions = record.spec["instructions"].as_str().unwrap_or_default().into();
        Self { head: Head::of(library, record), instructions, enabled: record.status == DefinitionStatus::Active }
    }
}

pub fn create_persona(editor: Editor, new: NewPersona) -> Result<PersonaView> {
    refuse_what_would_be_lost(new.skill_ids, new.metadata)?;
    let spec = json!({ "description": new.description.trim(), "instructions": new.instructions.trim() });
    let record = editor.draft(DefinitionKind::Persona, Layer::Stored, one_word(&new.name)?, spec)?;
    save(editor, record, |_, place| same_field(place))
}

pub fn update_persona(editor: Editor, key: &str, patch: PersonaPatch) -> Result<PersonaView> {
    let mut record = editor.editable(DefinitionKind::Persona, key)?;
    refuse_what_would_be_lost(patch.skill_ids, patch.metadata)?;
    let version = record.stamp.as_ref().map(|stamp| stamp.version);
    if patch.expected_version.is_some_and(|expected| Some(expected) != version) {
        return Err(Error::refused(format!("persona `{}` has changed since you read it", record.name))
            .coded(ErrorCode::VersionConflict)
            .detail("version", version));
    }
    if let Some(name) = patch.name {
        record.name = one_word(&name)?;
    }
    if let Some(enabled) = patch.enabled {
        record.status = status_of(enabled);
    }
    put_text(&mut record.spec, "description", patch.description);
    put_text(&mut record.spec, "instructions", patch.instructions);
    save(editor, record, |_, place| same_field(place))
}

/// Accepts the fields that only Looping Louie has, as long as they say nothing.
fn refuse_what_would_be_lost(skill_ids: Option<Vec<String>>, metadata: Option<Object>) -> Result<()> {
    if skill_ids.is_some_and(|ids| !ids.is_empty()) {
        return Err(Error::field("skill_ids", "Rondo has no skills; put their text into `instructions`"));
    }
    if metadata.is_some_and(|metadata| !metadata.values().all(serde_json::Value::is_null)) {
        return Err(Error::field("metadata", "Rondo keeps no metadata for a persona; put it into `description`"));
    }
    Ok(())
}

/// Checks a persona's name, which also has no white space.
fn one_word(name: &str) -> Result<String> {
    let name = checked_name(name)?;
    if name.contains(char::is_whitespace) {
        return Err(Error::field("name", "the name of a persona has no white space"));
    }
    Ok(name)
}
