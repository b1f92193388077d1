//! What all changes to stored definitions share: who may make them, and checking them before they are saved.

use std::collections::BTreeSet;
use std::fs::File;

use rondo_spec::catalog::{Catalog, Layer, Origin};
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::suggest::listed;
use rondo_store::ChangeType;
use serde_json::{Value, json};

use super::history::{Edit, deletion, revise};
use super::{DefinitionKind, DefinitionStatus, Library, Record, Resource, noun};
use crate::access::{ACCESS_DENIED, Token, random_hex};
use crate::{Error, Result, Runtime, Workspace};

/// Makes one change. No other editor opens meanwhile.
pub struct Editor<'a> {
    pub(super) library: Library<'a>,
    edits: Vec<Edit>,
    _lock: File,
}

impl Runtime {
    pub fn editor<'a>(&'a self, workspace: &'a Workspace, token: &'a Token) -> Result<Editor<'a>> {
        let lock = self.lock_definitions()?;
        let (catalog, records) = self.survey(workspace, Some(&lock))?;
        Ok(Editor {
            library: Library { runtime: self, workspace, token, catalog, records },
            edits: Vec::new(),
            _lock: lock,
        })
    }
}

impl Library<'_> {
    pub(super) fn check_editable(&self, record: &Record) -> Result<()> {
        let (what, path) = (format!("{} `{}`", noun(record.kind), record.name), &record.origin.path);
        let is_owner = record.stamp.as_ref().is_some_and(|stamp| stamp.created_by == self.token.user);
        match record.origin.layer {
            Layer::Builtin => {
                let is_persona = record.kind == DefinitionKind::Persona;
                Err(Error::refused(format!("{what} is built in, from {path}, and cannot be changed"))
                    .with_hint("create one of the same name to take its place")
                    .coded(if is_persona { "builtin_instruction_immutable" } else { "definition_read_only" }))
            }
            layer if !layer.is_stored() => Err(Error::refused(format!("{what} comes from {path}; edit that file"))
                .coded("definition_read_only")
                .detail("file", path.as_str())),
            _ if record.workspace.is_none() && self.token.workspaces.is_some() && !is_owner => {
                let message =
                    format!("{what} serves every workspace, so a limited token can change it only as its owner");
                Err(Error::refused(message).coded(ACCESS_DENIED))
            }
            _ => record_is_live(record),
        }
    }
}

/// Refuses an archived pipeline.
pub(crate) fn record_is_live(record: &Record) -> Result<()> {
    if record.is_gone() {
        return Err(
            Error::refused(format!("pipeline `{}` is archived for good", record.name)).coded("pipeline_archived")
        );
    }
    Ok(())
}

impl Editor<'_> {
    /// Deletes an activity or a persona that nothing uses, or archives a pipeline. Changelogs and runs stay.
    pub fn delete(mut self, kind: DefinitionKind, key: &str) -> Result<()> {
        let record = self.editable(kind, key)?;
        if kind == DefinitionKind::Job {
            self.stage(Record { status: DefinitionStatus::Archived, ..record })?;
        } else {
            self.edits.push(deletion(&record, &self.library.token.user));
            self.keep_references(&record)?;
        }
        Ok(self.library.runtime.store.change_definitions(&self.edits)?)
    }

    pub(super) fn editable(&self, kind: DefinitionKind, key: &str) -> Result<Record> {
        let record = self.library.find(kind, key)?;
        self.library.check_editable(record)?;
        Ok(record.clone())
    }

    /// Pipelines and their inline activities belong to the workspace, and the rest to none.
    pub(super) fn draft(&self, kind: DefinitionKind, layer: Layer, name: String, spec: Value) -> Result<Record> {
        let id = kind.derive_id(&[&random_hex::<16>()?]);
        let is_local = kind == DefinitionKind::Job || layer == Layer::Inline;
        Ok(Record {
            kind,
            workspace: is_local.then(|| self.library.workspace.id.clone()),
            name,
            status: DefinitionStatus::Active,
            origin: Origin { layer, path: format!("stored/{id}") },
            spec,
            stamp: None,
            id,
        })
    }

    /// Adds a new or changed record to what [`Self::save`] writes.
    pub(super) fn stage(&mut self, record: Record) -> Result<()> {
        let Library { records, token, .. } = &self.library;
        let before = records.iter().find(|other| other.id == record.id).cloned();
        let is_hidden = |other: &Record| {
            other.origin.layer == Layer::Builtin && (other.kind, &other.name) == (record.kind, &record.name)
        };
        if token.workspaces.is_some() && record.workspace.is_none() && records.iter().any(is_hidden) {
            let message =
                format!("`{}` is built in, and a limited token cannot replace it for every workspace", record.name);
            return Err(Error::refused(message).with_hint("choose another name").coded(ACCESS_DENIED));
        }
        let edit = revise(before.as_ref(), record, &self.library.token.user);
        self.edits.push(edit.ok_or_else(|| Error::field("body", "it changes nothing"))?);
        match (before, self.edits.last()) {
            (Some(before), Some((_, change))) if change.diff.contains_key("name") => self.keep_references(&before),
            _ => Ok(()),
        }
    }

    /// Checks what is staged with the loader, writes it in one transaction, and shows the record `id`.
    /// `field_of` turns the place of a mistake in a record's document into a field of the request.
    pub(super) fn save<R: Resource>(self, id: &str, field_of: impl Fn(&Record, &str) -> String) -> Result<R> {
        let catalog = self.catalog_after(self.library.workspace)?;
        // What has gone wrong since it was saved must not keep it from being switched off.
        let is_switch = |key: &String| key == "status" || key == "enabled";
        let edited = self.edits.iter().filter(|(_, change)| !change.diff.keys().all(is_switch));
        let mistakes = edited.flat_map(|(record, _)| {
            let errors = catalog.check_alone(&record.id).iter().filter(|found| found.is_error());
            errors.map(|found| (field_of(record, found.field.as_deref().unwrap_or_default()), reason(found)))
        });
        let mistakes: Vec<_> = mistakes.collect();
        if let Some((field, reason)) = mistakes.first() {
            let all = mistakes.iter().map(|(field, reason)| json!({ "field": field, "reason": reason }));
            return Err(Error::field(field, reason).detail("errors", Value::from_iter(all)));
        }
        let Self { mut library, edits, _lock } = self;
        library.runtime.store.change_definitions(&edits)?;
        library.records.splice(..0, edits.into_iter().map(|(record, _)| record));
        Library { catalog, ..library }.get(id)
    }

    fn catalog_after(&self, workspace: &Workspace) -> Result<Catalog> {
        let runtime = self.library.runtime;
        let mut stored = runtime.store.stored_definitions(&workspace.id)?;
        stored.retain(|old| self.edits.iter().all(|(record, _)| record.id != old.id));
        let kept = self.edits.iter().filter(|(_, change)| change.change_type != ChangeType::Deleted);
        stored.extend(kept.filter_map(|(record, _)| record.stored()));
        runtime.catalog_with(workspace, &[], stored)
    }

    /// Refuses if the staged deletion or renaming would take `record` from a definition in any workspace.
    fn keep_references(&self, record: &Record) -> Result<()> {
        let Library { runtime, token, .. } = self.library;
        let mut bereft = BTreeSet::new();
        for workspace in runtime.store.workspaces()? {
            if record.workspace.as_ref().is_some_and(|own| *own != workspace.id) {
                continue;
            }
            let (before, after) = (runtime.catalog(&workspace, &[])?, self.catalog_after(&workspace)?);
            let kept: BTreeSet<_> = after.users_of(&record.id).into_iter().map(|user| &user.id).collect();
            // One that is still sound has fallen back on the definition that this one was hiding.
            let is_broken = |id: &str| after.check_alone(id).iter().any(Diagnostic::is_error);
            let lost = before.users_of(&record.id).into_iter();
            for user in lost.filter(|user| !kept.contains(&user.id) && is_broken(&user.id)) {
                bereft.insert(if token.reaches(&workspace.id) { &user.name } else { "another workspace" }.to_owned());
            }
        }
        if bereft.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!("{} `{}` is used by {}", noun(record.kind), record.name, listed(&bereft)))
            .with_hint("change or delete those first")
            .coded("resource_in_use")
            .detail("used_by", json!(bereft)))
    }
}

fn reason(found: &Diagnostic) -> String {
    found.hint.as_ref().map_or_else(|| found.message.clone(), |hint| format!("{}; {hint}", found.message))
}

/// The field of a request for a place in a document, where the two are laid out alike.
pub(super) fn same_field(place: &str) -> String {
    place.split_once('.').map_or("body", |(_, field)| field).into()
}
