//! Definitions made through the API, the last seen of those in files, and the changelog of both.

use jiff::Timestamp;
use rondo_spec::Object;
use rondo_spec::catalog::{DefinitionKind, Origin, Stored};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sql::{Json, Sql};
use crate::{Error, Result, Store};

/// A definition as the store keeps it.
#[derive(Debug, Clone, PartialEq)]
pub struct DefinitionRecord {
    pub kind: DefinitionKind,
    pub id: String,
    /// The only workspace that sees it. Unset: all do.
    pub workspace: Option<String>,
    pub name: String,
    pub status: DefinitionStatus,
    pub origin: Origin,
    pub spec: Value,
    /// Its version and authors. Unset for a built-in, which has no history.
    pub stamp: Option<Stamp>,
}

/// A definition's version, and who made and last changed it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// From 1.
    pub version: u32,
    pub created_at: Timestamp,
    pub created_by: String,
    pub updated_at: Timestamp,
    pub updated_by: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DefinitionStatus {
    Active,
    Disabled,
    Archived,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DefinitionChange {
    pub change_type: ChangeType,
    /// A user, or `file:PATH`.
    pub actor_id: String,
    pub changed_at: Timestamp,
    /// `{field: {from, to}}`.
    #[schema(value_type = Object)]
    pub diff: Object,
    /// Every field, when it was created or deleted.
    #[schema(value_type = Option<Object>)]
    pub content: Option<Object>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeType {
    Created,
    Updated,
    Enabled,
    Disabled,
    Archived,
    Deleted,
}

impl DefinitionRecord {
    /// Whether its `spec` holds a quiz, whose answers only an operator may read.
    pub fn has_quiz(&self) -> bool {
        rondo_spec::quiz::is_in(&self.spec)
    }

    pub fn description(&self) -> &str {
        self.spec["description"].as_str().unwrap_or_default().trim()
    }

    /// Whether it is an archived pipeline. That is gone for good, so its name and activities are free again.
    pub fn is_gone(&self) -> bool {
        self.kind == DefinitionKind::Job && self.status == DefinitionStatus::Archived
    }

    /// The definition as a catalog takes it; `None` if it lives in a file or is gone.
    pub fn stored(&self) -> Option<Stored> {
        if !self.origin.layer.is_stored() || self.is_gone() {
            return None;
        }
        Some(Stored {
            kind: self.kind,
            id: self.id.clone(),
            name: self.name.clone(),
            description: self.description().into(),
            origin: self.origin.clone(),
            active: self.status == DefinitionStatus::Active,
            spec: self.spec.to_string(),
        })
    }
}

impl Store {
    /// What the workspace's catalog takes from the store. No spec is parsed.
    pub fn stored_definitions(&self, workspace: &str) -> Result<Vec<Stored>> {
        let sql = "SELECT kind, id, name, description, origin, status, spec FROM definitions
                   WHERE workspace IN ('', ?) AND loaded";
        self.read().all(sql, [workspace], |row| {
            let (Json(kind), id, name, description, Json(origin), Json::<DefinitionStatus>(status), spec) =
                row.try_into()?;
            Ok(Stored { kind, id, name, description, origin, active: status == DefinitionStatus::Active, spec })
        })
    }

    /// Every definition that the workspace sees, newest first.
    pub fn definitions(&self, workspace: &str) -> Result<Vec<DefinitionRecord>> {
        let sql = "SELECT kind, id, nullif(workspace, ''), name, status, origin, spec, stamps FROM definitions
                   WHERE workspace IN ('', ?) ORDER BY key DESC";
        self.read().all(sql, [workspace], |row| {
            let (Json(kind), id, workspace, name, Json(status), Json(origin), Json(spec), Json(stamp)) =
                row.try_into()?;
            Ok(DefinitionRecord { kind, id, workspace, name, status, origin, spec, stamp })
        })
    }

    /// Writes each record, or deletes it if its change says so, with its changelog entry. All or none.
    pub fn change_definitions(&self, changes: &[(DefinitionRecord, DefinitionChange)]) -> Result<()> {
        self.write(|tx| {
            for (record, change) in changes {
                let DefinitionRecord { kind, id, name, status, origin, spec, stamp, .. } = record;
                let workspace = record.workspace.as_deref().unwrap_or_default();
                tx.run("INSERT INTO definition_changes VALUES (NULL, ?, ?, ?, ?)", (workspace, id, Json(kind), Json(change)))?;
                if change.change_type == ChangeType::Deleted {
                    tx.run("DELETE FROM definitions WHERE workspace = ? AND id = ?", (workspace, id))?;
                    continue;
                }
                let (description, loaded) = (record.description(), record.stored().is_some());
                tx.run(
                    "INSERT INTO definitions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE
                     SET name = ?4, description = ?5, status = ?6, loaded = ?8, stamps = ?9, spec = ?10",
                    (workspace, id, Json(kind), name, description, Json(status), Json(origin), loaded, Json(stamp), Json(spec)),
                )?;
            }
            Ok::<_, Error>(())
        })
    }

    /// A page of a definition's numbered changes, newest first, and how many there are in all.
    pub fn changelog(
        &self,
        (workspace, kind, id): (&str, DefinitionKind, &str),
        offset: u32,
        limit: u32,
    ) -> Result<(Vec<(i64, DefinitionChange)>, u32)> {
        let from = "FROM definition_changes WHERE workspace IN ('', ?) AND kind = ? AND definition = ?";
        let connection = self.read();
        let total =
            connection.first(&format!("SELECT count(*) {from}"), (workspace, Json(kind), id), |row| row.get(0))?;
        let page = connection.all(
            &format!("SELECT key, body {from} ORDER BY key DESC LIMIT ? OFFSET ?"),
            (workspace, Json(kind), id, limit, offset),
            |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)),
        )?;
        Ok((page, total.unwrap_or(0)))
    }
}
