//! The audit trail: launches with their tools, tool calls, denials and decisions.

use rondo_machine::{AuditEvent, Millis};
use serde_json::Value;

use crate::sql::{Json, Sql};
use crate::{Result, Store};

/// An event to add to the trail, with when and where it happened.
#[derive(Debug, Clone, Copy)]
pub struct NewAuditEntry<'a> {
    pub at: Millis,
    pub workspace: &'a str,
    pub run: Option<&'a str>,
    pub step: Option<&'a str>,
    pub event: &'a AuditEvent,
}

/// An entry of the trail as it is stored, so that one from any release can be read.
#[derive(Debug, Clone, PartialEq)]
pub struct AuditEntry {
    pub at: Millis,
    pub workspace: String,
    pub run: Option<String>,
    pub step: Option<String>,
    pub event: String,
    pub detail: Value,
}

impl Store {
    /// Adds an event to the trail.
    pub fn record_audit(&self, entry: &NewAuditEntry) -> Result<()> {
        let row = (entry.at, entry.workspace, entry.run, entry.step, entry.event.name(), Json(entry.event.detail()));
        let sql = "INSERT INTO audit (at, workspace, run, step, event, detail) VALUES (?, ?, ?, ?, ?, ?)";
        self.write(|tx| tx.run(sql, row))?;
        Ok(())
    }

    /// The entries of one run, or else of the whole workspace, newest first.
    pub fn audit_trail(&self, workspace: &str, run: Option<&str>, limit: Option<u32>) -> Result<Vec<AuditEntry>> {
        let column = if run.is_some() { "run" } else { "workspace" };
        let sql = format!("SELECT * FROM audit WHERE {column} = ? ORDER BY key DESC LIMIT ?");
        self.read().all(&sql, (run.unwrap_or(workspace), limit.map_or(-1, i64::from)), |row| {
            Ok(AuditEntry {
                at: row.get("at")?,
                workspace: row.get("workspace")?,
                run: row.get("run")?,
                step: row.get("step")?,
                event: row.get("event")?,
                detail: row.get::<_, Json<_>>("detail")?.0,
            })
        })
    }
}
