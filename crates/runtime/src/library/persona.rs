//! Personas: the instructions that the agents of loop activities get.

use rondo_spec::catalog::Layer;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::edit::same_field;
use super::pipeline::status_of;
use super::{DefinitionKind, DefinitionStatus, Editor, Head, Library, Record, Resource, checked_name, put};
use crate::request::given;
use crate::{Error, Result};

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"name": "skeptic", "instructions": "Doubt every claim that no test backs."})))]
pub struct NewPersona {
    /// Without white space.
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub instructions: String,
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
        Self { head: library.head(record), instructions, enabled: record.status == DefinitionStatus::Active }
    }
}

impl Editor<'_> {
    pub fn create_persona(self, new: NewPersona) -> Result<PersonaView> {
        let spec = json!({ "description": new.description.trim(), "instructions": new.instructions.trim() });
        let record = self.draft(DefinitionKind::Persona, Layer::Stored, one_word(&new.name)?, spec)?;
        self.save_persona(record)
    }

    pub fn update_persona(self, key: &str, patch: PersonaPatch) -> Result<PersonaView> {
        let mut record = self.editable(DefinitionKind::Persona, key)?;
        let version = record.stamp.as_ref().map(|stamp| stamp.version);
        if patch.expected_version.is_some_and(|expected| Some(expected) != version) {
            return Err(Error::refused(format!("persona `{}` has changed since you read it", record.name))
                .coded("version_conflict")
                .detail("version", version));
        }
        record.name = patch.name.map_or(Ok(record.name), |name| one_word(&name))?;
        record.status = patch.enabled.map_or(record.status, status_of);
        for (key, text) in [("description", patch.description), ("instructions", patch.instructions)] {
            text.into_iter().for_each(|text| put(&mut record.spec, key, text.trim()));
        }
        self.save_persona(record)
    }

    fn save_persona(mut self, record: Record) -> Result<PersonaView> {
        let id = record.id.clone();
        self.stage(record)?;
        self.save(&id, |_, place| same_field(place))
    }
}

fn one_word(name: &str) -> Result<String> {
    let name = Some(checked_name(name)?).filter(|name| !name.contains(char::is_whitespace));
    name.ok_or_else(|| Error::field("name", "the name of a persona has no white space"))
}
