//! Where Rondo keeps things for one user.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone)]
pub struct Home {
    pub data: PathBuf,
    pub config: PathBuf,
}

impl Home {
    /// Finds the folders: `RONDO_HOME`, or else the platform's folders.
    pub fn locate() -> Result<Self> {
        if let Some(dir) = std::env::var_os("RONDO_HOME").filter(|dir| !dir.is_empty()) {
            return Ok(Self::at(&std::path::absolute(dir)?));
        }
        let dirs = directories::ProjectDirs::from("", "", "rondo")
            .ok_or_else(|| Error::invalid("there is no home folder").with_hint("set HOME or RONDO_HOME"))?;
        Ok(Self { data: dirs.data_dir().into(), config: dirs.config_dir().into() })
    }

    pub fn at(dir: &Path) -> Self {
        Self { data: dir.into(), config: dir.into() }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The user's own definitions.
    pub fn resources(&self) -> PathBuf {
        self.config.join("resources")
    }

    /// The database, blobs, logs and locks: all that agents must not see.
    pub fn store(&self) -> PathBuf {
        self.data.join("store")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.data.join("worktrees")
    }

    /// Holds a folder for each `rondo demo`, with its scratch repository inside.
    pub fn demos(&self) -> PathBuf {
        self.data.join("demos")
    }

    /// Holds a folder for each file of definitions that a client sent, for `resume --reload` to find.
    pub fn sent(&self) -> PathBuf {
        self.store().join("sent")
    }

    /// Where a drain in the background says what it has done.
    pub fn drain_log(&self, drain: &str) -> PathBuf {
        self.store().join("drains").join(format!("{drain}.log"))
    }

    /// Holds a run's lock and the folders of its launches.
    pub fn run_dir(&self, run_id: &str) -> PathBuf {
        self.store().join("runs").join(run_id)
    }

    pub fn launch_dir(&self, run_id: &str, launch: u64) -> PathBuf {
        self.run_dir(run_id).join(launch.to_string())
    }

    /// Makes the store's folders, for this user alone.
    pub fn create(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.store().join("locks")).map_err(|error| {
            Error::new(ErrorKind::Internal, format!("cannot create {}: {error}", self.store().display()))
                .with_hint("set RONDO_HOME to a folder that you can write")
        })
    }
}

/// What a folder holds, in order. One that cannot be read holds nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
