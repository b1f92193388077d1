//! Reads the configuration: the user's file, under the workspace's.

use std::path::Path;

use rondo_spec::catalog::{Layer, Origin, Source};
use rondo_spec::config::{Config, File};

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
    let user = read_if_there(workspace, &home.config_file())?;
    let local = read_if_there(workspace, &workspace.root.join(".orbit/config.toml"))?;
    Config::parse(user.as_ref().map(as_file), local.as_ref().map(as_file)).map_err(Error::invalid)
}

fn read_if_there(workspace: &Workspace, path: &Path) -> Result<Option<Source>> {
    if matches!(path.try_exists(), Ok(false)) {
        return Ok(None);
    }
    let origin = Origin { layer: Layer::Workspace, path: shown_path(workspace, path) };
    read_source(origin, path).map(Some).map_err(|unreadable| Error::invalid(unreadable.sentence()))
}

fn as_file(source: &Source) -> File<'_> {
    File { name: &source.origin.path, text: &source.text }
}
