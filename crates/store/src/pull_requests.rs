//! The pull requests of runs, and what polling the forge keeps between ticks. What their rows say is not settled here.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sql::{Json, Sql};
use crate::{Result, Store};

/// What is kept of one pull request.
pub trait PullRequestRow: Serialize + DeserializeOwned {
    /// Whether the tick still has to look at it.
    fn is_watched(&self) -> bool;
    /// The ids of the runs and tasks that it belongs to.
    fn owners(&self) -> Vec<&str>;
}

impl Store {
    /// Replaces the row of the pull request at `url` by what `change` makes of it, in one transaction.
    pub fn change_pull_request<T: PullRequestRow>(
        &self,
        workspace: &str,
        url: &str,
        change: impl FnOnce(Option<T>) -> T,
    ) -> Result<T> {
        self.write(|tx| {
            let sql = "SELECT body FROM pull_requests WHERE workspace = ? AND url = ?";
            let row = change(tx.first(sql, (workspace, url), body)?);
            tx.run(
                "INSERT INTO pull_requests VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET is_watched = ?3, body = ?4",
                (workspace, url, row.is_watched(), Json(&row)),
            )?;
            for owner in row.owners() {
                tx.run("INSERT OR IGNORE INTO pull_request_owners VALUES (?, ?, ?)", (workspace, owner, url))?;
            }
            Ok(row)
        })
    }

    /// The pull requests of the run or task with this id, oldest first.
    pub fn pull_requests_of<T: PullRequestRow>(&self, workspace: &str, owner: &str) -> Result<Vec<T>> {
        let sql = "SELECT body FROM pull_request_owners JOIN pull_requests USING (workspace, url)
                   WHERE workspace = ? AND owner = ? ORDER BY pull_requests.rowid";
        self.read().all(sql, (workspace, owner), body)
    }

    /// Those of all workspaces that the tick still has to look at.
    pub fn watched_pull_requests<T: PullRequestRow>(&self) -> Result<Vec<T>> {
        self.read().all("SELECT body FROM pull_requests WHERE is_watched", [], body)
    }

    /// The note with this key, or the default if there is none that can be read: a note only saves requests.
    pub fn forge_note<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        let text: Option<String> =
            self.read().first("SELECT body FROM forge_notes WHERE key = ?", [key], |row| row.get(0))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub fn set_forge_note(&self, key: &str, note: &impl Serialize) -> Result<()> {
        self.write(|tx| tx.run("INSERT OR REPLACE INTO forge_notes VALUES (?, ?)", (key, Json(note)))).map(drop)
    }

    pub fn remove_forge_note(&self, key: &str) -> Result<()> {
        self.write(|tx| tx.run("DELETE FROM forge_notes WHERE key = ?", [key])).map(drop)
    }
}

fn body<T: DeserializeOwned>(row: &rusqlite::Row) -> rusqlite::Result<T> {
    Ok(row.get::<_, Json<T>>(0)?.0)
}
