//! Tells what a tool has built, and can build again, from what somebody wrote.
//!
//! A wrong "yes" loses an agent's file with its worktree, and a wrong "no" only names one file too many. So a name that
//! people also give to source, such as `build` or `.out`, is never enough.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

use super::path::TreePath;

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
/// So many new files in one folder are more than anybody writes in a step.
const MANY: usize = 20;

/// Whether the folder at `path` is build output.
pub(super) fn is_folder(path: &Path) -> bool {
    let name = name_of(path);
    if TOOLS_FOLDERS.contains(&name) || name.ends_with(".egg-info") || MARKS.iter().any(|it| path.join(it).exists()) {
        return true;
    }
    if !OUTPUT_FOLDERS.contains(&name) || !path.parent().is_some_and(has_manifest) {
        return false;
    }
    let files = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.enumerate().any(|(number, file)| number + 1 >= MANY || is_binary(file.path()))
}

/// Whether the file at `path` is build output, as a compiled program is whatever its name.
pub(super) fn is_file(path: &Path) -> bool {
    let is_program = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    TOOLS_ENDINGS.iter().any(|ending| name_of(path).ends_with(ending)) || (is_program && is_binary(path))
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
