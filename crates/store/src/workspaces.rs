//! The repositories and folders that Rondo has been used in.

use std::path::{Path, PathBuf};

use rondo_machine::Millis;
use rusqlite::Row;
use serde::Serialize;

use crate::blobs::digest;
use crate::sql::Sql;
use crate::{Error, Result, Store};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Workspace {
    pub id: String,
    pub root: PathBuf,
}

impl Workspace {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { id: row.get("id")?, root: row.get::<_, String>("root")?.into() })
    }

    /// The folder's own name.
    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or(self.root.as_os_str()).to_string_lossy().into_owned()
    }
}

impl Store {
    /// The workspace at `root`, which is registered on first use.
    pub fn register_workspace(&self, root: &Path, now: Millis) -> Result<Workspace> {
        let text = root.to_string_lossy();
        let id = digest(text.as_bytes())[..12].to_owned();
        if self.workspace(&id)?.is_none() {
            self.write(|tx| tx.run("INSERT OR IGNORE INTO workspaces VALUES (?, ?, ?)", (&id, &text, now)))?;
        }
        Ok::<_, Error>(Workspace { id, root: root.into() })
    }

    pub fn workspace(&self, id: &str) -> Result<Option<Workspace>> {
        self.read().first("SELECT id, root FROM workspaces WHERE id = ?", [id], Workspace::from_row)
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.read().all("SELECT id, root FROM workspaces ORDER BY root", [], Workspace::from_row)
    }
}
