//! The definitions that are built into the program.

use include_dir::{Dir, include_dir};
use rondo_spec::catalog::{Definition, DefinitionKind};

static BUILTIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/builtin");
const BUILTIN_FOLDERS: [(DefinitionKind, &str); 3] =
    [(DefinitionKind::Activity, "activities"), (DefinitionKind::Job, "jobs"), (DefinitionKind::Persona, "personas")];

/// Every built-in definition, unparsed: a file's folder and name say what it defines. Parsing them all would be half
/// the work of a quick run.
pub(super) fn builtins() -> impl Iterator<Item = Definition> {
    BUILTIN_FOLDERS.into_iter().flat_map(|(kind, folder)| {
        BUILTIN.get_dir(folder).into_iter().flat_map(Dir::files).filter_map(move |file| {
            let (name, path) = (file.path().file_stem()?.to_str()?, format!("builtin/{}", file.path().display()));
            Some(Definition::builtin(kind, name, path, file.contents_utf8()?))
        })
    })
}

#[cfg(test)]
mod tests {
    use rondo_spec::catalog::{Catalog, Layer, Origin, Source};
    use rondo_spec::vocabulary::Vocabulary;

    use super::*;
    use crate::definitions::catalog::load_catalog;
    use crate::definitions::files::is_yaml;
    use crate::{Home, Runtime};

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
        let catalog = load_catalog(&runtime, &workspace, &[]).unwrap();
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
