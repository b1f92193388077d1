//! Definitions with their versions and history: those in the store, which can be edited, and those from files.

mod edit;
mod history;
pub mod layout;

use rondo_spec::Object;
use rondo_spec::catalog::{self, Catalog, DefinitionKind, Layer};
use rondo_spec::diagnostic::Diagnostic;
pub use rondo_store::{ChangeType, DefinitionChange, DefinitionRecord, DefinitionStatus};
use serde_json::Value;

pub use self::edit::Editor;
pub use self::history::{Changelog, note_file_changes};
use crate::access::Role;
use crate::{Caller, Error, ErrorCode, Result, Subject, Workspace};

/// What one caller sees in one workspace, at one moment.
pub struct Library<'a> {
    caller: &'a Caller,
    workspace: &'a Workspace,
    catalog: Catalog,
    records: Vec<DefinitionRecord>,
}

impl<'a> Library<'a> {
    /// Loads the workspace's definitions, and adds to the changelogs what has changed in its files.
    pub fn open(caller: &'a Caller, workspace: &'a Workspace) -> Result<Self> {
        caller.check(Role::Viewer, &workspace.id)?;
        let (catalog, records) = history::load_records(&caller.runtime, workspace, None)?;
        Ok(Self { caller, workspace, catalog, records })
    }

    /// Every definition: the stored ones, newest first, and then the others in lookup order.
    pub fn records(&self) -> &[DefinitionRecord] {
        &self.records
    }

    /// Finds a definition by its id or name.
    pub fn find(&self, kind: DefinitionKind, key: &str) -> Result<&DefinitionRecord> {
        let with_id = |id: &str| self.records.iter().find(|record| record.kind == kind && record.id == id);
        let found = match with_id(key) {
            Some(record) => Some(record),
            None => match self.catalog.find(kind, key) {
                Ok(definition) => with_id(&definition.id),
                Err(catalog::Error::NotFound { .. }) => None,
                Err(other) => return Err(other.into()),
            },
        };
        found.ok_or_else(|| Error::not_found(subject(kind), key))
    }

    /// A definition's errors and warnings. Only an operator gets those of a quiz, since they may quote an answer.
    pub fn problems(&self, record: &DefinitionRecord) -> &[Diagnostic] {
        if record.has_quiz() && !self.caller.may(Role::Operator) {
            return &[];
        }
        self.catalog.check_alone(&record.id)
    }

    /// Takes the answers of quizzes out of `value`, unless the caller is an operator.
    pub fn redact(&self, mut value: Value) -> Value {
        if !self.caller.may(Role::Operator) {
            hide_answers(&mut value);
        }
        value
    }

    /// Applies [`Self::redact`] to each field.
    pub fn redact_fields(&self, fields: Object) -> Object {
        fields.into_iter().map(|(key, value)| (key, self.redact(value))).collect()
    }

    /// Whether an operator with the caller's name and workspaces could change the definition.
    pub fn is_editable(&self, record: &DefinitionRecord) -> bool {
        self.check_editable(record).is_ok()
    }

    fn check_editable(&self, record: &DefinitionRecord) -> Result<()> {
        let (what, path) = (format!("{} `{}`", subject(record.kind), record.name), &record.origin.path);
        if record.origin.layer == Layer::Builtin {
            let code = match record.kind {
                DefinitionKind::Persona => ErrorCode::BuiltinInstructionImmutable,
                _ => ErrorCode::DefinitionReadOnly,
            };
            return Err(Error::refused(format!("{what} is built in, from {path}, and cannot be changed"))
                .with_hint("create one of the same name to take its place")
                .coded(code));
        }
        if !record.origin.layer.is_stored() {
            return Err(Error::refused(format!("{what} comes from {path}; edit that file"))
                .coded(ErrorCode::DefinitionReadOnly)
                .detail("file", path.as_str()));
        }
        let is_owner = record.stamp.as_ref().is_some_and(|stamp| stamp.created_by == self.caller.name());
        if record.workspace.is_none() && self.caller.is_limited() && !is_owner {
            let message = format!("{what} serves every workspace, so a limited token can change it only as its owner");
            return Err(Error::refused(message).coded(ErrorCode::WorkspaceAccessDenied));
        }
        check_not_archived(record)
    }
}

/// Refuses an archived pipeline.
pub fn check_not_archived(record: &DefinitionRecord) -> Result<()> {
    if record.is_gone() {
        let message = format!("pipeline `{}` is archived for good", record.name);
        return Err(Error::refused(message).coded(ErrorCode::PipelineArchived));
    }
    Ok(())
}

/// Removes `answer` from every question, at any depth.
fn hide_answers(value: &mut Value) {
    if let Some(Value::Array(questions)) = value.get_mut("questions") {
        for question in questions.iter_mut().filter_map(Value::as_object_mut) {
            question.shift_remove("answer");
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_answers),
        Value::Object(fields) => fields.values_mut().for_each(hide_answers),
        _ => {}
    }
}

/// What the library's messages call a kind of definition. A job is a pipeline here, as in the API.
fn subject(kind: DefinitionKind) -> Subject {
    match kind {
        DefinitionKind::Job => Subject::Pipeline,
        other => other.into(),
    }
}
