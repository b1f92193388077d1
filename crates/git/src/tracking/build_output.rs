//! Tells what a tool has built, and can build again, from what somebody wrote.
//!
//! A wrong "yes" loses an agent's file with its worktree, and a wrong "no" only names one file too many. So a name that
//! people also give to source, such as `build` or `.out`, is never enough.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use super::path::{Paths, TreePath};

/// The names of folders that only tools fill.
const TOOLS_FOLDERS: &[&str] = &[
    ".dart_tool",
    ".git",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".nyc_output",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".svelte-kit",
    ".terraform",
    ".tox",
    ".turbo",
    "DerivedData",
    "__pycache__",
    "htmlcov",
    "node_modules",
];
/// The files by which a folder says that it is a cache or an environment.
const MARKS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];
/// The names of folders that a build fills beside its manifest, and that hold source elsewhere.
const OUTPUT_FOLDERS: &[&str] = &[".cache", ".yarn", "_build", "build", "coverage", "dist", "obj", "out", "target"];
/// The endings of the files from which a project is built.
const MANIFESTS: &[&str] = &[
    ".csproj",
    "CMakeLists.txt",
    "Cargo.toml",
    "Makefile",
    "build.gradle",
    "build.gradle.kts",
    "go.mod",
    "mix.exs",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "setup.py",
];
/// The endings of files that only tools make.
const TOOLS_ENDINGS: &[&str] = &[
    ".DS_Store",
    ".a",
    ".class",
    ".coverage",
    ".dylib",
    ".eslintcache",
    ".gcda",
    ".gcno",
    ".o",
    ".profraw",
    ".pyc",
    ".so",
    ".tsbuildinfo",
];
/// Those of them that a tool keeps only for itself.
const CACHE_ENDINGS: [&str; 5] = [".DS_Store", ".coverage", ".eslintcache", ".pyc", ".tsbuildinfo"];
/// The endings of files that tools write, and that people also keep as samples for tests.
const REPORT_ENDINGS: [&str; 2] = [".d", ".map"];
/// The endings under which tools and people alike save what a command has printed.
const LOG_ENDINGS: [&str; 3] = [".log", ".out", ".tmp"];
/// So many new files in one folder are more than anybody writes in a step.
const MANY: usize = 20;

/// Whether the folder at `path` is one that only a tool fills.
pub(super) fn is_folder(path: &Path) -> bool {
    let name = name_of(path);
    TOOLS_FOLDERS.contains(&name) || name.ends_with(".egg-info") || MARKS.iter().any(|it| path.join(it).exists())
}

/// Whether `path` only saves a tool time, and is nobody's result.
pub(crate) fn is_mere_cache(path: &Path) -> bool {
    let name = name_of(path);
    name.ends_with(".pyc") || (TOOLS_FOLDERS.contains(&name) && name.contains("cache"))
}

/// Whether the tool's folder at `path` is only a cache. An environment may call itself one too.
pub(super) fn is_cache_folder(path: &Path) -> bool {
    is_mere_cache(path) || (path.join("CACHEDIR.TAG").exists() && !path.join("pyvenv.cfg").exists())
}

/// Takes from the files that one step has `written` those that a build has put in a folder such as `dist/`: all of
/// them where they are many, and otherwise those that are not text.
pub(super) fn without_built(root: &Path, written: Paths) -> Paths {
    let mut by_folder = BTreeMap::<_, Vec<&TreePath>>::new();
    for file in &written {
        let named = file.folders().find(|folder| OUTPUT_FOLDERS.contains(&name_of(TreePath::new(*folder).as_ref())));
        by_folder.entry(named).or_default().push(file);
    }
    let mut kept = Paths::new();
    for (folder, mut files) in by_folder {
        if folder.is_some_and(|folder| root.join(TreePath::new(folder)).parent().is_some_and(has_manifest)) {
            let is_few = files.len() < MANY;
            files.retain(|file| is_few && !is_binary(&root.join(file)));
        }
        kept.extend(files.into_iter().cloned());
    }
    kept
}

/// Takes from the files that one step has `written` those of each `ignored` folder beside a manifest in which they are
/// many, whatever its name.
pub(super) fn without_filled_folders(root: &Path, ignored: &Paths, mut written: Paths) -> Paths {
    for folder in ignored.iter().filter(|place| place.is_folder()) {
        let is_inside = |file: &TreePath| AsRef::<Path>::as_ref(file).starts_with(folder);
        let count = written.range(folder.clone()..).take_while(|file| is_inside(file)).count();
        if count >= MANY && root.join(folder).parent().is_some_and(has_manifest) {
            written.retain(|file| !is_inside(file));
        }
    }
    written
}

/// Whether a file of this name is output once the check is seen to write it. Others it may only have formatted.
pub(super) fn may_be_a_report(path: &TreePath) -> bool {
    is_tools_report(path) || LOG_ENDINGS.iter().any(|ending| name_of(path.as_ref()).ends_with(ending))
}

/// Whether it is a report of a kind that no person would save while the check runs.
pub(super) fn is_tools_report(path: &TreePath) -> bool {
    let name = name_of(path.as_ref());
    REPORT_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (name.ends_with(".xml") && ["coverage", "junit", "report"].iter().any(|word| name.contains(word)))
}

/// Whether the file at `path` is build output, as a compiled program is whatever its name.
pub(super) fn is_file(path: &Path) -> bool {
    let is_program = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    TOOLS_ENDINGS.iter().any(|ending| name_of(path).ends_with(ending)) || (is_program && is_binary(path))
}

/// Whether the file at `path` is one that no other step would miss.
pub(super) fn is_cache_file(path: &Path) -> bool {
    CACHE_ENDINGS.iter().any(|ending| name_of(path).ends_with(ending))
}

/// Whether a tool has made all that `folder` holds, and that is build output or too much to be anybody's source.
pub(super) fn is_filled_by_tool(root: &Path, folder: &TreePath, is_tools: impl Fn(&TreePath) -> bool) -> bool {
    let mut count = 0;
    for entry in WalkDir::new(root.join(folder)).into_iter().flatten().filter(|entry| !entry.file_type().is_dir()) {
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
        if !is_tools(&TreePath::new(path.as_os_str().as_encoded_bytes())) {
            return false;
        }
        count += 1;
    }
    count >= MANY || is_folder(&root.join(folder))
}

fn has_manifest(folder: &Path) -> bool {
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.any(|file| MANIFESTS.iter().any(|ending| name_of(&file.path()).ends_with(ending)))
}

/// Whether the start of the file has a zero byte, which is git's own test.
fn is_binary(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(8000).read_to_end(&mut start)).is_ok() && start.contains(&0)
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
