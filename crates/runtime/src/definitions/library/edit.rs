//! Changing stored definitions: staging the change, checking it, and saving it whole.

use std::collections::BTreeSet;
use std::fs::File;

use rondo_spec::catalog::{Catalog, DefinitionKind, Layer, Origin};
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::suggest::listed;
use serde_json::{Value, json};

use super::history::{Edit, deletion, load_records, lock_definitions, revise};
use super::{ChangeType, DefinitionRecord as Record, DefinitionStatus, Library, subject};
use crate::access::Role;
use crate::definitions::catalog::{load_catalog, load_catalog_with};
use crate::{Caller, Error, ErrorCode, Result, Workspace, random_hex};

/// Makes one change. No other editor opens meanwhile.
pub struct Editor<'a> {
    library: Library<'a>,
    edits: Vec<Edit>,
    _lock: File,
}

impl<'a> Editor<'a> {
    /// Waits until no other editor is open, and loads the workspace's definitions.
    pub fn open(caller: &'a Caller, workspace: &'a Workspace) -> Result<Self> {
        caller.check(Role::Operator, &workspace.id)?;
        let lock = lock_definitions(&caller.runtime)?;
        let (catalog, records) = load_records(&caller.runtime, workspace, Some(&lock))?;
        Ok(Self { library: Library { caller, workspace, catalog, records }, edits: Vec::new(), _lock: lock })
    }

    /// The definitions as they were before anything was staged.
    pub fn library(&self) -> &Library<'a> {
        &self.library
    }

    /// A copy of a definition to change and stage. One that the caller cannot change is refused.
    pub fn editable(&self, kind: DefinitionKind, key: &str) -> Result<Record> {
        let record = self.library.find(kind, key)?;
        self.library.check_editable(record)?;
        Ok(record.clone())
    }

    /// A new definition to stage. Pipelines and their inline activities belong to the workspace, and the rest to none.
    pub fn draft(&self, kind: DefinitionKind, layer: Layer, name: String, spec: Value) -> Result<Record> {
        let id = kind.derive_id(&[&random_hex::<16>()?]);
        let is_local = kind == DefinitionKind::Job || layer == Layer::Inline;
        Ok(Record {
            kind,
            workspace: if is_local { Some(self.library.workspace.id.clone()) } else { None },
            name,
            status: DefinitionStatus::Active,
            origin: Origin { layer, path: format!("stored/{id}") },
            spec,
            stamp: None,
            id,
        })
    }

    /// Adds a record from [`Self::draft`] or [`Self::editable`] to what [`Self::save`] writes.
    pub fn stage(&mut self, record: Record) -> Result<()> {
        let Library { records, caller, .. } = &self.library;
        let before = records.iter().find(|other| other.id == record.id).cloned();
        if let Some(before) = &before {
            self.library.check_editable(before)?;
        }
        let is_hidden = |other: &Record| {
            other.origin.layer == Layer::Builtin && (other.kind, &other.name) == (record.kind, &record.name)
        };
        if caller.is_limited() && record.workspace.is_none() && records.iter().any(is_hidden) {
            let message =
                format!("`{}` is built in, and a limited token cannot replace it for every workspace", record.name);
            return Err(Error::refused(message)
                .with_hint("choose another name")
                .coded(ErrorCode::WorkspaceAccessDenied));
        }
        let edit = revise(before.as_ref(), record, &caller.name(), caller.runtime.timestamp());
        let (record, change) = edit.ok_or_else(|| Error::field("body", "it changes nothing"))?;
        let is_renamed = change.diff.contains_key("name");
        self.edits.push((record, change));
        match before {
            Some(before) if is_renamed => self.keep_references(&before),
            _ => Ok(()),
        }
    }

    /// Checks what is staged with the loader, writes it in one transaction, and gives the library as it then stands.
    /// `field_of` turns the place of a mistake in a record's document into a field of the request.
    pub fn save(self, field_of: impl Fn(&Record, &str) -> String) -> Result<Library<'a>> {
        let catalog = self.catalog_after(self.library.workspace)?;
        let mut mistakes = Vec::new();
        for (record, change) in &self.edits {
            // What has gone wrong since it was saved must not keep it from being switched off.
            if change.diff.keys().all(|key| key == "status" || key == "enabled") {
                continue;
            }
            for found in catalog.check_alone(&record.id).iter().filter(|found| found.is_error()) {
                mistakes.push((field_of(record, found.field.as_deref().unwrap_or_default()), reason(found)));
            }
        }
        if let Some((field, reason)) = mistakes.first() {
            let all = mistakes.iter().map(|(field, reason)| json!({ "field": field, "reason": reason }));
            return Err(Error::field(field, reason).detail("errors", Value::from_iter(all)));
        }
        let Self { mut library, edits, _lock } = self;
        library.caller.runtime.store.change_definitions(&edits)?;
        library.records.retain(|old| edits.iter().all(|(record, _)| record.id != old.id));
        library.records.splice(..0, edits.into_iter().map(|(record, _)| record));
        Ok(Library { catalog, ..library })
    }

    /// Enables, disables or archives an activity, and gives its id.
    pub fn set_activity_status(mut self, key: &str, status: DefinitionStatus) -> Result<String> {
        let record = self.editable(DefinitionKind::Activity, key)?;
        let id = record.id.clone();
        self.stage(Record { status, ..record })?;
        self.write()?;
        Ok(id)
    }

    /// Deletes an activity or a persona that nothing uses, or archives a pipeline. Changelogs and runs stay.
    pub fn delete(mut self, kind: DefinitionKind, key: &str) -> Result<()> {
        let record = self.editable(kind, key)?;
        if kind == DefinitionKind::Job {
            self.stage(Record { status: DefinitionStatus::Archived, ..record })?;
        } else {
            let caller = self.library.caller;
            self.edits.push(deletion(&record, &caller.name(), caller.runtime.timestamp()));
            self.keep_references(&record)?;
        }
        self.write()
    }

    /// Writes what is staged without asking the loader.
    fn write(self) -> Result<()> {
        Ok(self.library.caller.runtime.store.change_definitions(&self.edits)?)
    }

    /// The catalog that `workspace` would have once the staged changes are saved.
    fn catalog_after(&self, workspace: &Workspace) -> Result<Catalog> {
        let runtime = &self.library.caller.runtime;
        let mut stored = runtime.store.stored_definitions(&workspace.id)?;
        stored.retain(|old| self.edits.iter().all(|(record, _)| record.id != old.id));
        let kept = self.edits.iter().filter(|(_, change)| change.change_type != ChangeType::Deleted);
        stored.extend(kept.filter_map(|(record, _)| record.stored()));
        load_catalog_with(runtime, workspace, &[], stored)
    }

    /// Refuses if the staged deletion or renaming would take `record` from a definition in any workspace.
    fn keep_references(&self, record: &Record) -> Result<()> {
        let caller = self.library.caller;
        let mut broken_users = BTreeSet::new();
        for workspace in caller.runtime.store.workspaces()? {
            if record.workspace.as_ref().is_some_and(|own| *own != workspace.id) {
                continue;
            }
            let (before, after) = (load_catalog(&caller.runtime, &workspace, &[])?, self.catalog_after(&workspace)?);
            let kept: BTreeSet<_> = after.users_of(&record.id).into_iter().map(|user| &user.id).collect();
            // One that is still sound has fallen back on the definition that this one was hiding.
            let is_broken = |id: &str| after.check_alone(id).iter().any(Diagnostic::is_error);
            for user in before.users_of(&record.id) {
                if !kept.contains(&user.id) && is_broken(&user.id) {
                    let name = if caller.reaches(&workspace.id) { &user.name } else { "another workspace" };
                    broken_users.insert(name.to_owned());
                }
            }
        }
        if broken_users.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!("{} `{}` is used by {}", subject(record.kind), record.name, listed(&broken_users)))
            .with_hint("change or delete those first")
            .coded(ErrorCode::ResourceInUse)
            .detail("used_by", json!(broken_users)))
    }
}

/// A mistake in one sentence, with its hint.
fn reason(found: &Diagnostic) -> String {
    match &found.hint {
        Some(hint) => format!("{}; {hint}", found.message),
        None => found.message.clone(),
    }
}
