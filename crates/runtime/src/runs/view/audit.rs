//! An entry of the audit trail, as every surface shows it.

use jiff::Timestamp;
use rondo_store::AuditEntry;
use serde::Serialize;
use serde_json::Value;

use crate::timestamp;

#[derive(Debug, Clone, Serialize)]
pub struct AuditView {
    pub at: Timestamp,
    pub event: String,
    pub run_id: Option<String>,
    pub step: Option<String>,
    pub detail: Value,
}

impl From<AuditEntry> for AuditView {
    fn from(entry: AuditEntry) -> Self {
        Self { at: timestamp(entry.at), event: entry.event, run_id: entry.run, step: entry.step, detail: entry.detail }
    }
}
