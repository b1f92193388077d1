//! Activities, pipelines and personas as resources: those in the store, which can be edited, and those from files.

mod activity;
mod edit;
mod history;
mod persona;
mod pipeline;

use jiff::Timestamp;
use rondo_spec::Object;
pub use rondo_spec::catalog::DefinitionKind;
use rondo_spec::catalog::{self, Catalog, Layer, Origin};
use rondo_store::DefinitionRecord as Record;
pub use rondo_store::DefinitionStatus;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

pub use self::activity::{ActivityPatch, ActivityView, NewActivity};
pub use self::edit::Editor;
pub(crate) use self::edit::record_is_live;
pub use self::history::ChangelogEntry;
pub use self::persona::{NewPersona, PersonaPatch, PersonaView};
pub use self::pipeline::{NewPipeline, PipelinePatch, PipelineView};
use crate::access::{Role, Token};
use crate::request::{HarnessChoice, Page, Paging};
use crate::{Error, Result, Runtime, Workspace};

/// What one token sees in one workspace, at one moment.
pub struct Library<'a> {
    runtime: &'a Runtime,
    workspace: &'a Workspace,
    token: &'a Token,
    catalog: Catalog,
    /// The stored ones, newest first, and then the others in lookup order.
    records: Vec<Record>,
}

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

impl Runtime {
    pub fn library<'a>(&'a self, workspace: &'a Workspace, token: &'a Token) -> Result<Library<'a>> {
        let (catalog, records) = self.survey(workspace, None)?;
        Ok(Library { runtime: self, workspace, token, catalog, records })
    }
}

impl Library<'_> {
    pub fn list<R: Resource>(&self, filter: &DefinitionFilter, paging: Paging) -> Result<Page<R>> {
        let words = filter.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let passes = |record: &&Record| {
            record.kind == R::KIND
                && filter.status.map_or(!record.is_gone(), |status| record.status == status)
                && filter.origin.is_none_or(|layer| record.origin.layer == layer)
                && [&record.name, record.description()].iter().any(|text| text.to_lowercase().contains(&words))
        };
        paging.of(self.records.iter().filter(passes).collect()).map(|record| Ok(R::show(self, record)))
    }

    /// By id or name.
    pub fn get<R: Resource>(&self, key: &str) -> Result<R> {
        Ok(R::show(self, self.find(R::KIND, key)?))
    }

    pub(crate) fn find(&self, kind: DefinitionKind, key: &str) -> Result<&Record> {
        let with_id = |id: &str| self.records.iter().find(|record| record.kind == kind && record.id == id);
        let found = match with_id(key) {
            Some(record) => Some(record),
            None => match self.catalog.find(kind, key) {
                Ok(definition) => with_id(&definition.id),
                Err(catalog::Error::NotFound { .. }) => None,
                Err(other) => return Err(other.into()),
            },
        };
        found.ok_or_else(|| Error::not_found(noun(kind), key))
    }

    fn head(&self, record: &Record) -> Head {
        let (stamp, is_stored) = (record.stamp.as_ref(), record.origin.layer.is_stored());
        // A mistake in a quiz may quote its answer.
        let shows_problems = self.token.role == Role::Operator || !record.spec.to_string().contains("quiz");
        let problems = self.catalog.check_alone(&record.id).iter();
        Head {
            id: record.id.clone(),
            name: record.name.clone(),
            description: record.description().into(),
            status: record.status,
            workspace_id: record.workspace.clone(),
            origin: record.origin.clone(),
            editable: self.check_editable(record).is_ok(),
            problems: problems.filter(|_| shows_problems).map(ToString::to_string).collect(),
            version: stamp.map(|stamp| stamp.version),
            created_at: stamp.map(|stamp| stamp.created_at),
            created_by: stamp.map(|stamp| stamp.created_by.clone()),
            updated_at: stamp.map(|stamp| stamp.updated_at),
            updated_by: stamp.map(|stamp| stamp.updated_by.clone()),
            spec: (!is_stored).then(|| self.fit_to_see(record.spec.clone())),
        }
    }

    /// Whoever answers a quiz must not be able to read its answers.
    fn fit_to_see(&self, mut value: Value) -> Value {
        if self.token.role < Role::Operator {
            hide_answers(&mut value);
        }
        value
    }

    fn fields_fit_to_see(&self, fields: Object) -> Object {
        fields.into_iter().map(|(key, value)| (key, self.fit_to_see(value))).collect()
    }
}

fn hide_answers(value: &mut Value) {
    if let Some(Value::Array(questions)) = value.get_mut("questions") {
        questions
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|question| drop(question.shift_remove("answer")));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_answers),
        Value::Object(fields) => fields.values_mut().for_each(hide_answers),
        _ => {}
    }
}

/// What the API calls it.
fn noun(kind: DefinitionKind) -> &'static str {
    if kind == DefinitionKind::Job { "pipeline" } else { kind.noun() }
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
    harness.into_iter().for_each(|harness| put(spec, "harness", serde_json::json!(harness)));
    model.into_iter().for_each(|model| put(spec, "model_id", model.as_deref().map(str::trim)));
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
