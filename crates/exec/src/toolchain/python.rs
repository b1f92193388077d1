//! Python environments, whose editable installs name the folder that they were made from.

use std::fs;
use std::path::{Path, PathBuf};

use super::small_text;

/// Whether `folder` is a virtual environment.
pub(super) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// Whether a virtual environment has written its own path, or that of an editable install, into this file.
pub(crate) fn names_its_place(file: &Path) -> bool {
    let is_environment_at = |levels| file.ancestors().nth(levels).is_some_and(is_environment);
    let is_script = file.parent().is_some_and(|folder| folder.ends_with("bin"));
    (is_script && is_environment_at(2)) || (is_editable_record(file) && is_environment_at(4))
}

/// The paths that the editable installs of the environment or installation at `prefix` import from.
pub(super) fn editable_sources(prefix: &Path) -> Vec<PathBuf> {
    let Ok(prefix) = prefix.canonicalize() else { return Vec::new() };
    let is_python = |folder: &PathBuf| {
        folder
            .file_name()
            .is_some_and(|name| ["python", "pypy"].iter().any(|it| name.to_string_lossy().starts_with(it)))
    };
    let versions = entries(&prefix.join("lib")).filter(is_python);
    let sites = versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
    let mut sources = Vec::new();
    for record in sites.flat_map(|site| entries(&site)).filter(|file| is_editable_record(file)) {
        let text = small_text(&record).unwrap_or_default();
        // A path is a line of its own, or a string in Python source. There a module's lacks its `.py`.
        let paths = text.split(['\n', '\r', '\'', '"']).filter(|piece| piece.starts_with('/')).map(Path::new);
        sources.extend(
            paths.filter_map(|path| path.canonicalize().or_else(|_| path.with_extension("py").canonicalize()).ok()),
        );
    }
    sources.retain(|source| !source.starts_with(prefix.join("lib")));
    sources
}

/// The environments and installations whose programs are in this entry of `PATH`.
pub(super) fn prefixes_of(entry: &Path) -> Vec<PathBuf> {
    match entry.parent() {
        Some(prefix) if entry.ends_with("bin") => vec![prefix.into()],
        Some(pyenv) if entry.ends_with("shims") => entries(&pyenv.join("versions")).collect(),
        _ => Vec::new(),
    }
}

/// Whether pip, uv, Poetry or a build backend may have recorded an editable install in this file of `site-packages`.
fn is_editable_record(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth") || name.ends_with(".egg-link") || (name.contains("editable") && name.ends_with(".py"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
