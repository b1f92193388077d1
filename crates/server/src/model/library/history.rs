//! A definition's changelog.

use rondo_runtime::Result;
use rondo_runtime::definitions::library::{Changelog, DefinitionChange, Library};
use rondo_spec::catalog::DefinitionKind;
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::request::{Page, Paging};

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

/// A page of a definition's changes, newest first. Those of a deleted definition are found by its id.
pub fn changelog(library: &Library, kind: DefinitionKind, key: &str, paging: Paging) -> Result<Page<ChangelogEntry>> {
    let Changelog { definition_id, changes, total } = library.changelog(kind, key, paging.offset, paging.limit)?;
    let id_if = |wanted| if kind == wanted { Some(definition_id.clone()) } else { None };
    let entries = changes.into_iter().map(|(number, change)| ChangelogEntry {
        id: format!("chg_{number}"),
        activity_id: id_if(DefinitionKind::Activity),
        pipeline_id: id_if(DefinitionKind::Job),
        persona_id: id_if(DefinitionKind::Persona),
        change,
    });
    Ok(Page { items: entries.collect(), total: total.into() })
}
