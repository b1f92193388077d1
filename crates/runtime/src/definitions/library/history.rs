//! Changelogs: what changed between two versions, and noticing that a file has changed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use rondo_spec::Object;
use rondo_spec::catalog::{Catalog, Definition, DefinitionKind, Layer, Origin};
use rondo_store::Stamp;
use serde_json::{Value, json};

use super::layout::fields;
use super::{ChangeType, DefinitionChange, DefinitionRecord as Record, DefinitionStatus, Library};
use crate::definitions::catalog::load_catalog_with;
use crate::{Caller, Result, Runtime, Workspace};

/// One page of a definition's history.
#[derive(Debug)]
pub struct Changelog {
    pub definition_id: String,
    /// Newest first, each with its number.
    pub changes: Vec<(i64, DefinitionChange)>,
    /// How many changes there are on all pages.
    pub total: u32,
}

/// A record as it is to be stored, with its changelog entry.
pub(super) type Edit = (Record, DefinitionChange);

impl Library<'_> {
    /// Reads a page of a definition's history. That of a deleted definition is found by its id.
    pub fn changelog(&self, kind: DefinitionKind, key: &str, offset: u32, limit: u32) -> Result<Changelog> {
        let found = self.find(kind, key);
        let id = found.as_ref().map_or(key, |record| &record.id);
        let (entries, total) = self.caller.runtime.store.changelog((&self.workspace.id, kind, id), offset, limit)?;
        if total == 0 {
            found?;
        }
        let changes = entries.into_iter().map(|(number, change)| {
            let diff = self.redact_fields(change.diff);
            let content = change.content.map(|content| self.redact_fields(content));
            (number, DefinitionChange { diff, content, ..change })
        });
        Ok(Changelog { definition_id: id.into(), changes: changes.collect(), total })
    }
}

/// Adds to the changelogs whatever has changed in the workspace's files since they were last looked at.
pub fn note_file_changes(caller: &Caller, workspace: &Workspace) -> Result<()> {
    Library::open(caller, workspace)?;
    Ok(())
}

/// Takes the lock that is held from reading definitions until changing them, so that what was checked still holds.
pub(super) fn lock_definitions(runtime: &Runtime) -> Result<File> {
    runtime.home.lock("definitions")
}

/// Loads the catalog with a record of each definition in it, and stores what has changed in files.
/// `lock` is that of [`lock_definitions`], if the caller holds it.
pub(super) fn load_records(
    runtime: &Runtime,
    workspace: &Workspace,
    lock: Option<&File>,
) -> Result<(Catalog, Vec<Record>)> {
    let (mut records, seen): (Vec<_>, Vec<_>) =
        runtime.store.definitions(&workspace.id)?.into_iter().partition(|record| record.origin.layer.is_stored());
    let catalog = load_catalog_with(runtime, workspace, &[], records.iter().filter_map(Record::stored).collect())?;
    let mut seen: HashMap<_, _> = seen.into_iter().map(|record| (record.id.clone(), record)).collect();
    let (mut edits, mut ids, now) = (Vec::new(), HashSet::new(), runtime.timestamp());
    for definition in catalog.all().filter(|it| !it.origin.layer.is_stored() && ids.insert(&it.id)) {
        let (before, mut record) = (seen.remove(&definition.id), from_file(definition, workspace));
        if definition.origin.layer != Layer::Builtin {
            match revise(before.as_ref(), record.clone(), &file_actor(&record), now) {
                Some(edit) => {
                    record.stamp = edit.0.stamp.clone();
                    edits.push(edit);
                }
                None => record.stamp = before.and_then(|before| before.stamp),
            }
        }
        records.push(record);
    }
    // A file that does not parse for the moment has not deleted anything, nor has one that goes by another path here.
    let broken = catalog.broken_files();
    let is_hidden = |path: &str| broken.contains(path) || Path::new(path).starts_with(&workspace.root);
    let gone = seen.into_values().filter(|record| !is_hidden(&record.origin.path));
    edits.extend(gone.map(|record| deletion(&record, &file_actor(&record), now)));
    if !edits.is_empty() {
        if lock.is_none() {
            // Another process may be storing the same changes, so they are worked out again under the lock.
            return load_records(runtime, workspace, Some(&lock_definitions(runtime)?));
        }
        runtime.store.change_definitions(&edits)?;
    }
    Ok((catalog, records))
}

/// The record of a definition that is built in or comes from a file, without its stamp.
fn from_file(definition: &Definition, workspace: &Workspace) -> Record {
    let (spec, Origin { layer, path }) = (definition.spec(), &definition.origin);
    // Where the user's resources lie inside a workspace, they have other paths and ids there.
    let is_local = *layer != Layer::Builtin && Path::new(path).is_relative();
    Record {
        kind: definition.kind,
        id: definition.id.clone(),
        workspace: if is_local { Some(workspace.id.clone()) } else { None },
        name: definition.name.clone(),
        status: if spec["state"] == "disabled" { DefinitionStatus::Disabled } else { DefinitionStatus::Active },
        origin: definition.origin.clone(),
        spec,
        stamp: None,
    }
}

/// Whom a changelog names for a change to a file.
fn file_actor(record: &Record) -> String {
    format!("file:{}", record.origin.path)
}

/// Stamps `after` as the next version, and says what changed. `None` if nothing did.
pub(super) fn revise(before: Option<&Record>, mut after: Record, actor: &str, at: Timestamp) -> Option<Edit> {
    let (old, new) = (before.map(fields).unwrap_or_default(), fields(&after));
    let mut diff = Object::new();
    for key in new.keys().chain(old.keys()) {
        let [from, to] = [&old, &new].map(|fields| fields.get(key).unwrap_or(&Value::Null));
        if from != to {
            diff.insert(key.clone(), json!({ "from": from, "to": to }));
        }
    }
    if diff.is_empty() {
        return None;
    }
    let change_type = match (before, after.status) {
        (None, _) => ChangeType::Created,
        (Some(before), status) if before.status == status => ChangeType::Updated,
        (_, DefinitionStatus::Active) => ChangeType::Enabled,
        (_, DefinitionStatus::Disabled) => ChangeType::Disabled,
        (_, DefinitionStatus::Archived) => ChangeType::Archived,
    };
    let by = actor.to_owned();
    after.stamp = Some(match before.and_then(|before| before.stamp.clone()) {
        Some(stamp) => Stamp { version: stamp.version + 1, updated_at: at, updated_by: by, ..stamp },
        None => Stamp { version: 1, created_at: at, created_by: by.clone(), updated_at: at, updated_by: by },
    });
    let content = if before.is_none() { Some(new) } else { None };
    Some((after, DefinitionChange { change_type, actor_id: actor.into(), changed_at: at, diff, content }))
}

/// The edit that deletes `record`, and keeps its last fields in the changelog.
pub(super) fn deletion(record: &Record, actor: &str, at: Timestamp) -> Edit {
    let change = DefinitionChange {
        change_type: ChangeType::Deleted,
        actor_id: actor.into(),
        changed_at: at,
        diff: Object::new(),
        content: Some(fields(record)),
    };
    (record.clone(), change)
}
