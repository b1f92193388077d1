//! Changelogs: what changed between two versions, and noticing that a file has changed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use rondo_spec::Object;
use rondo_spec::catalog::{Catalog, Definition, Layer, Origin};
use rondo_store::{ChangeType, DefinitionChange, Stamp};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{DefinitionKind, DefinitionStatus, Library, Record, activity, pipeline};
use crate::request::{Page, Paging};
use crate::{Result, Runtime, Workspace, now, timestamp};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ChangelogEntry {
    pub id: String,
    /// Only the one for its kind of definition is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persona_id: Option<String>,
    #[serde(flatten)]
    pub change: DefinitionChange,
}

/// A record as it is to be stored, with its changelog entry.
pub(super) type Edit = (Record, DefinitionChange);

impl Library<'_> {
    /// Newest first. That of a deleted definition is found by its id.
    pub fn changelog(&self, kind: DefinitionKind, key: &str, paging: Paging) -> Result<Page<ChangelogEntry>> {
        let found = self.find(kind, key);
        let id = found.as_ref().map_or(key, |record| &record.id);
        let (entries, total) =
            self.runtime.store.changelog((&self.workspace.id, kind, id), paging.offset, paging.limit)?;
        if total == 0 {
            found?;
        }
        let [activity_id, pipeline_id, persona_id] = DefinitionKind::ALL.map(|it| (it == kind).then_some(id));
        Page { items: entries, total: total.into() }.map(|(number, change)| {
            let diff = self.fields_fit_to_see(change.diff);
            let content = change.content.map(|content| self.fields_fit_to_see(content));
            Ok(ChangelogEntry {
                id: format!("chg_{number}"),
                activity_id: activity_id.map(String::from),
                pipeline_id: pipeline_id.map(String::from),
                persona_id: persona_id.map(String::from),
                change: DefinitionChange { diff, content, ..change },
            })
        })
    }
}

impl Runtime {
    /// Adds to the changelogs whatever has changed in the workspace's files since they were last looked at.
    pub fn note_file_changes(&self, workspace: &Workspace) -> Result<()> {
        self.survey(workspace, None).map(drop)
    }

    /// Held from reading definitions until changing them, so that what was checked still holds.
    pub(super) fn lock_definitions(&self) -> Result<File> {
        self.home.wait_for_turn("definitions")
    }

    /// The catalog, and a record of each definition in it.
    pub(super) fn survey(&self, workspace: &Workspace, lock: Option<&File>) -> Result<(Catalog, Vec<Record>)> {
        let (mut records, seen): (Vec<_>, Vec<_>) =
            self.store.definitions(&workspace.id)?.into_iter().partition(|record| record.origin.layer.is_stored());
        let catalog = self.catalog_with(workspace, &[], records.iter().filter_map(Record::stored).collect())?;
        let mut seen: HashMap<_, _> = seen.into_iter().map(|record| (record.id.clone(), record)).collect();
        let (mut edits, mut ids) = (Vec::new(), HashSet::new());
        for definition in catalog.all().filter(|it| !it.origin.layer.is_stored() && ids.insert(&it.id)) {
            let (before, mut record) = (seen.remove(&definition.id), from_file(definition, workspace));
            if definition.origin.layer != Layer::Builtin {
                let edit = revise(before.as_ref(), record.clone(), &file_actor(&record));
                record.stamp =
                    edit.as_ref().map(|(record, _)| record).or(before.as_ref()).and_then(|it| it.stamp.clone());
                edits.extend(edit);
            }
            records.push(record);
        }
        // A file that does not parse for the moment has not deleted anything, nor has one that goes by another path here.
        let broken = catalog.broken_files();
        let is_hidden = |path: &str| broken.contains(path) || Path::new(path).starts_with(&workspace.root);
        let gone = seen.into_values().filter(|record| !is_hidden(&record.origin.path));
        edits.extend(gone.map(|record| deletion(&record, &file_actor(&record))));
        match lock {
            _ if edits.is_empty() => {}
            Some(_) => self.store.change_definitions(&edits)?,
            None => return self.survey(workspace, Some(&self.lock_definitions()?)),
        }
        Ok((catalog, records))
    }
}

fn from_file(definition: &Definition, workspace: &Workspace) -> Record {
    let (spec, Origin { layer, path }) = (definition.spec(), &definition.origin);
    // Where the user's resources lie inside a workspace, they have other paths and ids there.
    let is_local = *layer != Layer::Builtin && Path::new(path).is_relative();
    Record {
        kind: definition.kind,
        id: definition.id.clone(),
        workspace: is_local.then(|| workspace.id.clone()),
        name: definition.name.clone(),
        status: if spec["state"] == "disabled" { DefinitionStatus::Disabled } else { DefinitionStatus::Active },
        origin: definition.origin.clone(),
        spec,
        stamp: None,
    }
}

fn file_actor(record: &Record) -> String {
    format!("file:{}", record.origin.path)
}

/// `None` if nothing changed.
pub(super) fn revise(before: Option<&Record>, mut after: Record, actor: &str) -> Option<Edit> {
    let (old, new) = (before.map(fields).unwrap_or_default(), fields(&after));
    let differs = |key: &String| {
        let [from, to] = [&old, &new].map(|fields| fields.get(key).unwrap_or(&Value::Null));
        (from != to).then(|| (key.clone(), json!({ "from": from, "to": to })))
    };
    let diff: Object = new.keys().chain(old.keys()).filter_map(differs).collect();
    let change_type = match (before, after.status) {
        _ if diff.is_empty() => return None,
        (None, _) => ChangeType::Created,
        (Some(before), status) if before.status == status => ChangeType::Updated,
        (_, DefinitionStatus::Active) => ChangeType::Enabled,
        (_, DefinitionStatus::Disabled) => ChangeType::Disabled,
        (_, DefinitionStatus::Archived) => ChangeType::Archived,
    };
    let (at, by) = (timestamp(now()), actor.to_owned());
    after.stamp = Some(match before.and_then(|before| before.stamp.clone()) {
        Some(stamp) => Stamp { version: stamp.version + 1, updated_at: at, updated_by: by, ..stamp },
        None => Stamp { version: 1, created_at: at, created_by: by.clone(), updated_at: at, updated_by: by },
    });
    let content = before.is_none().then_some(new);
    Some((after, DefinitionChange { change_type, actor_id: actor.into(), changed_at: at, diff, content }))
}

pub(super) fn deletion(record: &Record, actor: &str) -> Edit {
    let change = DefinitionChange {
        change_type: ChangeType::Deleted,
        actor_id: actor.into(),
        changed_at: timestamp(now()),
        diff: Object::new(),
        content: Some(fields(record)),
    };
    (record.clone(), change)
}

/// What a changelog compares, under the names that the API uses.
fn fields(record: &Record) -> Object {
    let mut fields = Object::from_iter([("name".into(), json!(record.name)), ("status".into(), json!(record.status))]);
    fields.extend(match record.kind {
        DefinitionKind::Activity => activity::fields(&record.spec),
        DefinitionKind::Job if record.origin.layer.is_stored() => pipeline::fields(record),
        _ => record.spec.as_object().cloned().unwrap_or_default(),
    });
    fields
}
