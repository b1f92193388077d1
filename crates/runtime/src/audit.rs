//! Writing to the audit trail. An entry only records what happened: it changes nothing about a run.

use rondo_machine::AuditEvent;
use rondo_store::NewAuditEntry;

use crate::{Result, Runtime};

/// Where something happened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub workspace: &'a str,
    pub run: Option<&'a str>,
    pub step: Option<&'a str>,
}

pub(crate) fn record(runtime: &Runtime, Origin { workspace, run, step }: Origin, event: &AuditEvent) -> Result<()> {
    Ok(runtime.store.record_audit(&NewAuditEntry { at: runtime.now(), workspace, run, step, event })?)
}
