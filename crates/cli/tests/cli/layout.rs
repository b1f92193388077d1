//! The layout of the source: what each crate may use, and that no folders of a crate import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Item, ItemMod, ItemUse, UseTree};

/// The paths that one file names, outside its tests.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.0.extend(spread(&item.tree));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }
}

/// Each path of a `use`, spelt out.
fn spread(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => {
            spread(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![Vec::new()],
        UseTree::Group(group) => group.items.iter().flat_map(spread).collect(),
    }
}

fn parse(file: &Path) -> syn::File {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap()
}

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The top-level module behind each name that the crate's root re-exports.
fn re_exports(source: &Path) -> BTreeMap<String, String> {
    let root = ["lib.rs", "main.rs"].map(|name| source.join(name)).into_iter().find(|file| file.exists()).unwrap();
    let mut homes = BTreeMap::new();
    for item in parse(&root).items {
        let Item::Use(item) = item else { continue };
        for path in spread(&item.tree) {
            let mut names = path.iter().filter(|name| *name != "self" && *name != "crate");
            if let (Some(module), Some(name)) = (names.next(), names.next_back()) {
                homes.insert(name.clone(), module.clone());
            }
        }
    }
    homes
}

/// Each pair of top-level folders of which the first names something in the second. Tests may use anything.
fn imports(source: &Path) -> BTreeSet<(String, String)> {
    let homes = re_exports(source);
    let mut pairs = BTreeSet::new();
    for entry in walkdir::WalkDir::new(source).into_iter().flatten() {
        let inside = entry.path().strip_prefix(source).unwrap().to_string_lossy();
        let Some(module) = inside.strip_suffix(".rs").filter(|module| !module.contains("test")) else { continue };
        let module: Vec<_> = module.split('/').filter(|name| *name != "mod").collect();
        let mut paths = Paths::default();
        paths.visit_file(&parse(entry.path()));
        for path in paths.0 {
            let up = path.iter().take_while(|name| *name == "super").count();
            let at_root = match path.first() {
                Some(first) if first == "crate" => path.get(1),
                _ if up == module.len() => path.get(up),
                _ => None,
            };
            let Some(name) = at_root else { continue };
            let (from, to) = (module[0], homes.get(name).unwrap_or(name));
            if from != to && source.join(from).is_dir() && source.join(to).is_dir() {
                pairs.insert((from.to_owned(), to.clone()));
            }
        }
    }
    pairs
}

#[test]
fn no_folders_of_a_crate_import_each_other() {
    for folder in fs::read_dir(crates()).unwrap() {
        let source = folder.unwrap().path().join("src");
        let mut pairs = imports(&source);
        // An import of a folder that itself imports none is in no circle. What is left in the end leads into one.
        loop {
            let importers: BTreeSet<_> = pairs.iter().map(|(from, _)| from.clone()).collect();
            let before = pairs.len();
            pairs.retain(|(_, to)| importers.contains(to));
            if pairs.len() == before {
                break;
            }
        }
        assert!(pairs.is_empty(), "in {}, these imports lead into a circle: {pairs:?}", source.display());
    }
}

#[test]
fn each_folder_of_runtime_uses_only_those_before_it() {
    let order = ["access", "definitions", "tasks", "engine", "pull_requests", "runs", "backlog", "schedule", "tools"];
    let place = |folder: &str| order.iter().position(|name| *name == folder).expect(folder);
    let pairs = imports(&crates().join("runtime/src"));
    assert!(pairs.contains(&("runs".into(), "engine".into())));
    for (from, to) in pairs {
        assert!(place(&to) < place(&from), "`{from}` uses `{to}`");
    }
}

#[test]
fn no_surface_depends_on_the_store() {
    for surface in ["cli", "dashboard", "scenario", "server"] {
        let manifest = fs::read_to_string(crates().join(surface).join("Cargo.toml")).unwrap();
        let outside_tests = manifest.split("[dev-dependencies]").next().unwrap();
        assert!(!outside_tests.contains("rondo-store"), "{surface}");
    }
}
