//! Reads the configuration: the user's file, under the workspace's.

use std::path::Path;

use rondo_spec::catalog::{Layer, Origin};
use rondo_spec::config::{Config, File};
use serde::{Deserialize, Serialize};

use super::files::{read_source, shown_path};
use crate::access::Role;
use crate::{Caller, Error, Home, Result, Workspace};

/// The configuration that holds in `workspace`.
pub fn config(caller: &Caller, workspace: &Workspace) -> Result<Config> {
    caller.check(Role::Viewer, &workspace.id)?;
    read_config(&caller.runtime.home, workspace)
}

/// Reads the configuration without a store, as a worker must.
pub fn read_config(home: &Home, workspace: &Workspace) -> Result<Config> {
    ConfigFiles::read(home, workspace)?.parse()
}

/// The two files of configuration as they were at one moment, each with its name.
#[derive(Serialize, Deserialize)]
pub(crate) struct ConfigFiles {
    user: Option<(String, String)>,
    local: Option<(String, String)>,
}

impl ConfigFiles {
    pub fn read(home: &Home, workspace: &Workspace) -> Result<Self> {
        let user = read_if_there(workspace, &home.config_file())?;
        Ok(Self { user, local: read_if_there(workspace, &workspace.root.join(".orbit/config.toml"))? })
    }

    pub fn parse(&self) -> Result<Config> {
        Config::parse(self.user.as_ref().map(as_file), self.local.as_ref().map(as_file)).map_err(Error::invalid)
    }
}

fn read_if_there(workspace: &Workspace, path: &Path) -> Result<Option<(String, String)>> {
    if matches!(path.try_exists(), Ok(false)) {
        return Ok(None);
    }
    let origin = Origin { layer: Layer::Workspace, path: shown_path(workspace, path) };
    let source = read_source(origin, path).map_err(|unreadable| Error::invalid(unreadable.sentence()))?;
    Ok(Some((source.origin.path, source.text)))
}

fn as_file((name, text): &(String, String)) -> File<'_> {
    File { name, text }
}

/// The user's own configuration, apart from any workspace's.
pub fn read_users_config(home: &Home) -> Result<Config> {
    let nowhere = Workspace { id: String::new(), root: home.config.clone() };
    ConfigFiles { user: read_if_there(&nowhere, &home.config_file())?, local: None }.parse()
}
