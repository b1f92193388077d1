//! Reads definitions and configuration from where they live.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use rondo_spec::catalog::{
    Catalog, Definition, DefinitionKind, Layer, MAX_FILE_BYTES, Origin, Source, Stored, Unreadable,
};
use rondo_spec::config::{self, Config};
use rondo_spec::vocabulary::Vocabulary;
use walkdir::WalkDir;

use crate::{Error, Home, Result, Runtime, Workspace, actions, tools};

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin");
const BUILTIN_FOLDERS: [(DefinitionKind, &str); 3] =
    [(DefinitionKind::Activity, "activities"), (DefinitionKind::Job, "jobs"), (DefinitionKind::Persona, "personas")];

impl Runtime {
    /// Everything that `workspace` can see. Files and folders in `given` come first, under [`Layer::Given`].
    pub fn catalog(&self, workspace: &Workspace, given: &[PathBuf]) -> Result<Catalog> {
        self.catalog_with(workspace, given, self.store.stored_definitions(&workspace.id)?)
    }

    pub(crate) fn catalog_with(
        &self,
        workspace: &Workspace,
        given: &[PathBuf],
        stored: Vec<Stored>,
    ) -> Result<Catalog> {
        let mut sources = Vec::new();
        let mut seen = std::collections::HashSet::new();
        let (local, user) = (workspace.root.join(".orbit/resources"), self.home.resources());
        let roots =
            given.iter().map(|path| (Layer::Given, path)).chain([(Layer::Workspace, &local), (Layer::User, &user)]);
        for (layer, root) in roots {
            match root.try_exists() {
                Ok(false) if layer == Layer::Given => {
                    return Err(Error::file(root, &"there is no such file or folder"));
                }
                Ok(false) => continue,
                _ => {}
            }
            for found in yaml_files(root) {
                let (Ok(path) | Err((path, _))) = &found;
                if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                    let origin = Origin { layer, path: shown_path(workspace, path) };
                    sources.push(read_source(origin, found.map_err(|(_, error)| error)));
                }
            }
        }
        let known = stored.into_iter().map(Definition::from).chain(builtins());
        Ok(Catalog::load_with(sources, known.collect(), &self.vocabulary()?))
    }

    pub fn vocabulary(&self) -> Result<Vocabulary> {
        let on_files = rondo_exec::actions::all().iter().map(|action| action.info);
        Ok(Vocabulary { actions: on_files.chain(actions::infos()).collect(), tools: tools::registry(self)? })
    }

    pub fn config(&self, workspace: &Workspace) -> Result<Config> {
        self.home.read_config(workspace)
    }
}

impl Home {
    pub(crate) fn read_config(&self, workspace: &Workspace) -> Result<Config> {
        let [user, local] = [self.config_file(), workspace.root.join(".orbit/config.toml")].map(|path| {
            if path.try_exists().is_ok_and(|exists| !exists) {
                return Ok(None);
            }
            let origin = Origin { layer: Layer::Workspace, path: shown_path(workspace, &path) };
            read_source(origin, Ok(path)).map(Some).map_err(|unreadable| Error::invalid(unreadable.sentence()))
        });
        fn file(read: &Option<Source>) -> Option<config::File<'_>> {
            read.as_ref().map(|Source { origin, text }| config::File { name: &origin.path, text })
        }
        Config::parse(file(&user?), file(&local?)).map_err(Error::invalid)
    }
}

/// A file's folder and name say what it defines. Parsing them all would be half the work of a quick run.
fn builtins() -> impl Iterator<Item = Definition> {
    BUILTIN_FOLDERS.into_iter().flat_map(|(kind, folder)| {
        BUILTIN.get_dir(folder).into_iter().flat_map(Dir::files).filter_map(move |file| {
            let (name, path) = (file.path().file_stem()?.to_str()?, format!("builtin/{}", file.path().display()));
            Some(Definition::builtin(kind, name, path, file.contents_utf8()?))
        })
    })
}

/// How messages and ids name a file: from the workspace's root where it lies inside.
pub(crate) fn shown_path(workspace: &Workspace, path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    path.strip_prefix(&workspace.root).unwrap_or(&path).display().to_string()
}

/// `root` itself if it is a file. Hidden files, such as editors' lock files, are passed over.
pub(crate) fn yaml_files(root: &Path) -> impl Iterator<Item = Result<PathBuf, (PathBuf, io::Error)>> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    walk.filter_entry(move |entry| entry.depth() == 0 || !is_hidden(entry.path())).filter_map(
        move |entry| match entry {
            Ok(entry) if !entry.file_type().is_dir() && (entry.depth() == 0 || is_yaml(entry.path())) => {
                Some(Ok(entry.into_path()))
            }
            Ok(_) => None,
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                (!is_hidden(&path)).then(|| Err((path, error.into())))
            }
        },
    )
}

/// The YAML files of the workspace at or under `root`, which need not exist.
pub(crate) fn read_files(workspace: &Workspace, root: &Path) -> impl Iterator<Item = Result<Source, Unreadable>> {
    yaml_files(root).filter(|_| root.exists()).map(|found| {
        let (Ok(path) | Err((path, _))) = &found;
        let origin = Origin { layer: Layer::Workspace, path: shown_path(workspace, path) };
        read_source(origin, found.map_err(|(_, error)| error))
    })
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

pub(crate) fn read_source(origin: Origin, path: io::Result<PathBuf>) -> Result<Source, Unreadable> {
    let mut bytes = Vec::new();
    // Opening a pipe would wait for a writer, and hold up every command.
    let open = |path: PathBuf| match path.metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    };
    match path.and_then(open).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Ok(_) => Source::decode(origin, bytes),
        Err(error) => Err(Unreadable::new(origin, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_file_holds_the_one_definition_that_its_path_names() {
        let files = Vec::from_iter(BUILTIN.dirs().flat_map(Dir::files).filter(|file| is_yaml(file.path())));
        let sources = files.iter().map(|file| {
            let origin = Origin { layer: Layer::Builtin, path: format!("builtin/{}", file.path().display()) };
            Source::decode(origin, file.contents().to_vec())
        });
        let parsed = Catalog::load(sources, &Vocabulary::default());
        let mut by_path = Vec::from_iter(builtins());
        by_path.sort_by_key(|definition| definition.origin.path.clone());
        assert_eq!(serde_json::json!(by_path), serde_json::json!(Vec::from_iter(parsed.all())));
        assert_eq!(by_path.len(), files.len());
    }

    /// Built-in schemas are not compiled on loading, so only this finds a fault in one.
    #[test]
    fn the_built_in_definitions_have_no_diagnostics_and_valid_schemas() {
        let dir = tempfile::tempdir().unwrap();
        let runtime = Runtime::open(Home::at(dir.path())).unwrap();
        let workspace = runtime.store.register_workspace(dir.path(), 0).unwrap();
        let catalog = runtime.catalog(&workspace, &[]).unwrap();
        let diagnostics = catalog.check();
        assert!(diagnostics.is_empty(), "{diagnostics:#?}");

        let mut schemas = Vec::new();
        for definition in catalog.list(DefinitionKind::Activity) {
            let activity = catalog.activity(&definition.name).unwrap();
            schemas.extend(activity.input_schema.iter().chain(&activity.output_schema));
        }
        for definition in catalog.list(DefinitionKind::Job) {
            schemas.extend(&catalog.job(&definition.name).unwrap().input_schema);
        }
        assert!(!schemas.is_empty());
        for schema in schemas {
            assert_eq!(schema.fault(), None, "{}", schema.as_json());
        }
    }
}
