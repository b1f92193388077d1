//! What this host knows about routines: whether they may fire, and how far the clock has come for each.

use std::collections::BTreeMap;

use rondo_machine::Millis;
use serde::{Deserialize, Serialize};

use crate::sql::{Json, Sql};
use crate::{Result, Store};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoutineState {
    /// Slots up to this time have been dealt with.
    pub seen: Option<Millis>,
    pub last_run: Option<String>,
    pub last_fired_at: Option<Millis>,
    /// How often that run has been retried.
    pub retries: u32,
    /// Why the latest slot started no run.
    pub note: Option<String>,
    /// Whether that was an error, and not a slot that was skipped.
    pub has_failed: bool,
    /// With `trigger.issues`: the labelled issues that have been dealt with, by number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub issues: BTreeMap<u64, SeenIssue>,
    /// With `trigger.issues`: the runs that may yet be retried, each with how often it has been.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub open_runs: BTreeMap<String, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SeenIssue {
    pub updated_at: Millis,
    /// The id of its latest labelling.
    pub labelling: u64,
}

impl Store {
    /// Enables or pauses a routine. Without a name, this sets every routine of the workspace, and those added later.
    pub fn switch_routine(&self, workspace: &str, name: Option<&str>, enabled: bool) -> Result<()> {
        self.write(|tx| {
            tx.run(
                "DELETE FROM routine_switches WHERE workspace = ?1 AND (?2 IS NULL OR name = ?2)",
                (workspace, name),
            )?;
            tx.run("INSERT INTO routine_switches VALUES (?, ?, ?)", (workspace, name.unwrap_or_default(), enabled))
                .map(drop)
        })
    }

    /// Whether a routine is enabled; `None` where routines were never enabled or paused.
    pub fn routine_switch(&self, workspace: &str, name: &str) -> Result<Option<bool>> {
        let sql = "SELECT enabled FROM routine_switches WHERE workspace = ? AND name IN (?, '') ORDER BY name DESC";
        self.read().first(sql, (workspace, name), |row| row.get(0))
    }

    /// The ids of the workspaces in which some routine is enabled.
    pub fn workspaces_with_routines(&self) -> Result<Vec<String>> {
        self.read().all("SELECT DISTINCT workspace FROM routine_switches WHERE enabled", [], |row| row.get(0))
    }

    pub fn routine_state(&self, workspace: &str, name: &str) -> Result<RoutineState> {
        let sql = "SELECT body FROM routine_states WHERE workspace = ? AND name = ?";
        Ok(self.read().first(sql, (workspace, name), |row| Ok(row.get::<_, Json<_>>(0)?.0))?.unwrap_or_default())
    }

    pub fn set_routine_state(&self, workspace: &str, name: &str, state: &RoutineState) -> Result<()> {
        self.write(|tx| {
            tx.run("INSERT OR REPLACE INTO routine_states VALUES (?, ?, ?)", (workspace, name, Json(state)))
        })
        .map(drop)
    }
}
