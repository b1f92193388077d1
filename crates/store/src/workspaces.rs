//! The repositories and folders that Rondo has been used in.

use std::path::{Path, PathBuf};

use rondo_machine::Millis;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use crate::blobs::digest;
use crate::sql::{Json, Sql};
use crate::{Error, Result, Store};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Workspace {
    pub id: String,
    pub root: PathBuf,
}

/// What tells the repository of a workspace from any other, wherever it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepositoryMark {
    /// Random text that is kept in its git folder. A copy of the repository has the same.
    pub token: String,
    /// The workspace's folder from the root of the repository.
    pub subfolder: PathBuf,
    /// The file system that the git folder is on.
    pub device: u64,
    /// Tells the git folder from others there. A move keeps it, and a copy does not.
    pub folder_id: String,
}

/// A workspace, with what is known of its place.
#[derive(Debug, Clone)]
pub struct PlacedWorkspace {
    pub workspace: Workspace,
    /// Unset for a plain folder, and for a workspace of format 1 until its next use.
    pub repository: Option<RepositoryMark>,
    pub former_roots: Vec<PathBuf>,
}

impl PlacedWorkspace {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            workspace: Workspace::from_row(row)?,
            repository: row.get::<_, Option<Json<_>>>("repository")?.map(|Json(mark)| mark),
            former_roots: row.get::<_, Json<_>>("former_roots")?.0,
        })
    }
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
        let mut id = text.to_string();
        loop {
            if let Some(found) = self.placed_at(root)? {
                return Ok::<_, Error>(found.workspace);
            }
            // A workspace that has moved away keeps the id that follows from this path.
            id = digest(id.as_bytes())[..12].to_owned();
            let sql = "INSERT OR IGNORE INTO workspaces (id, root, created_at) VALUES (?, ?, ?)";
            self.write(|tx| tx.run(sql, (&id, &text, now)))?;
        }
    }

    /// The workspace that was last seen at `root`.
    pub fn placed_at(&self, root: &Path) -> Result<Option<PlacedWorkspace>> {
        let sql = "SELECT * FROM workspaces WHERE root = ?";
        self.read().first(sql, [root.to_string_lossy()], PlacedWorkspace::from_row)
    }

    pub fn placed_workspace(&self, id: &str) -> Result<Option<PlacedWorkspace>> {
        self.read().first("SELECT * FROM workspaces WHERE id = ?", [id], PlacedWorkspace::from_row)
    }

    /// The workspaces whose repository has this token.
    pub fn placed_with_token(&self, token: &str) -> Result<Vec<PlacedWorkspace>> {
        let sql = "SELECT * FROM workspaces WHERE repository ->> 'token' = ?";
        self.read().all(sql, [token], PlacedWorkspace::from_row)
    }

    /// Records where a workspace now is.
    pub fn place_workspace(&self, placed: &PlacedWorkspace) -> Result<()> {
        let PlacedWorkspace { workspace, repository, former_roots } = placed;
        let sql = "UPDATE workspaces SET root = ?, repository = ?, former_roots = ? WHERE id = ?";
        let values =
            (workspace.root.to_string_lossy(), repository.as_ref().map(Json), Json(former_roots), &workspace.id);
        self.write(|tx| tx.run(sql, values)).map(drop)
    }

    pub fn workspace(&self, id: &str) -> Result<Option<Workspace>> {
        self.read().first("SELECT id, root FROM workspaces WHERE id = ?", [id], Workspace::from_row)
    }

    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.read().all("SELECT id, root FROM workspaces ORDER BY root", [], Workspace::from_row)
    }
}
