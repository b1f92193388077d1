//! Loads a workspace's catalog from all the places where definitions live, and freezes a job from it.

use std::collections::HashSet;
use std::path::PathBuf;

use rondo_spec::catalog::{Catalog, Definition, Layer, Runnable, Stored};
use rondo_spec::config::Config;
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::loops::Scope;
use rondo_spec::policy::ToolInfo;
use rondo_spec::vocabulary::Vocabulary;

use super::builtin::builtins;
use super::files::{given_file, shown_path, yaml_files};
use crate::access::Role;
use crate::{Caller, Error, Result, Runtime, Workspace};

/// Loads everything that `workspace` can see. Files and folders in `given` come first, under [`Layer::Given`].
pub fn catalog(caller: &Caller, workspace: &Workspace, given: &[PathBuf]) -> Result<Catalog> {
    caller.check(Role::Viewer, &workspace.id)?;
    load_catalog(&caller.runtime, workspace, given)
}

/// Refuses the source of a definition with a quiz, and its mistakes, to a caller who could be asked that quiz.
pub fn check_may_read_source(caller: &Caller, definition: &Definition) -> Result<()> {
    if definition.has_quiz() { caller.require(Role::Operator, "reading a quiz's definition") } else { Ok(()) }
}

pub(crate) fn load_catalog(runtime: &Runtime, workspace: &Workspace, given: &[PathBuf]) -> Result<Catalog> {
    load_catalog_with(runtime, workspace, given, runtime.store.stored_definitions(&workspace.id)?)
}

/// Loads the catalog with `stored` in place of the definitions that the store holds.
pub(super) fn load_catalog_with(
    runtime: &Runtime,
    workspace: &Workspace,
    given: &[PathBuf],
    stored: Vec<Stored>,
) -> Result<Catalog> {
    let (local, user) = (workspace.root.join(".orbit/resources"), runtime.home.resources());
    let roots = given.iter().map(|path| (Layer::Given, path)).chain([(Layer::Workspace, &local), (Layer::User, &user)]);
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    for (layer, root) in roots {
        match root.try_exists() {
            Ok(false) if layer == Layer::Given => return Err(Error::file(root, &"there is no such file or folder")),
            Ok(false) => continue,
            _ => {}
        }
        for found in yaml_files(root) {
            if seen.insert(found.path.canonicalize().unwrap_or_else(|_| found.path.clone())) {
                sources.push(found.read(workspace, layer));
            }
        }
    }
    let known = stored.into_iter().map(Definition::from).chain(builtins());
    Ok(Catalog::load_with(sources, known.collect(), &vocabulary(runtime)?))
}

/// The actions and tools that definitions may name.
pub fn vocabulary(runtime: &Runtime) -> Result<Vocabulary> {
    let on_files = rondo_exec::actions::all().iter().map(|action| action.info);
    Ok(Vocabulary { actions: on_files.chain((runtime.registry.actions)()).collect(), tools: tool_registry(runtime)? })
}

/// Every tool, with whether it is active now.
pub(crate) fn tool_registry(runtime: &Runtime) -> Result<Vec<ToolInfo>> {
    let disabled = runtime.store.disabled_tools()?;
    let mut tools = (runtime.registry.tools)();
    for tool in &mut tools {
        tool.active = !disabled.iter().any(|name| name == tool.name);
    }
    Ok(tools)
}

/// Resolves `source` (a job's name or id, `activity:NAME`, or a file) into a frozen job, and gives its warnings.
pub(crate) fn freeze(
    runtime: &Runtime,
    workspace: &Workspace,
    source: &str,
    scope: &Scope,
    config: &Config,
) -> Result<(FrozenJob, Vec<Diagnostic>)> {
    let file = given_file(source);
    let catalog = load_catalog(runtime, workspace, file.as_slice())?;
    let shown = file.map(|file| shown_path(workspace, &file));
    let runnable = match &shown {
        Some(path) => Runnable::File(path),
        None => Runnable::named(source),
    };
    Ok(catalog.freeze(runnable, scope, config)?)
}
