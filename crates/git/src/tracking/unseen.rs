//! Finds what an agent wrote where git does not look: in ignored folders, in what setup made, and inside submodules.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use rondo_machine::Failure;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::build_output;
use super::path::{Paths, TreePath, names};
use super::writers::changed_at;
use crate::Repo;
use crate::submodules::Submodule;

/// The files at or under `places` that were written after `since`, build output aside.
pub(super) fn written_since<'a>(
    root: &Path,
    places: impl IntoIterator<Item = &'a TreePath>,
    since: SystemTime,
) -> Paths {
    let written = places.into_iter().flat_map(|place| changed_under(root, place, since));
    build_output::without_built(root, written.filter(|file| !build_output::is_file(&root.join(file))).collect())
}

/// The files at or under `place` that were written after `since`, apart from those in folders that only tools fill.
pub(super) fn changed_under(root: &Path, place: &TreePath, since: SystemTime) -> impl Iterator<Item = TreePath> {
    // A cache that ignores itself is listed by what it holds.
    let is_in_cache = place.folders().any(|folder| build_output::is_folder(&root.join(TreePath::new(folder))));
    let is_passed_over =
        move |entry: &DirEntry| is_in_cache || (entry.file_type().is_dir() && build_output::is_folder(entry.path()));
    let walk = WalkDir::new(root.join(place)).follow_root_links(false).into_iter();
    walk.filter_entry(move |entry| !is_passed_over(entry))
        .flatten()
        .filter(move |entry| !entry.file_type().is_dir() && changed_at(entry.path()).is_some_and(|at| at > since))
        .filter_map(move |entry| Some(TreePath::new(entry.path().strip_prefix(root).ok()?.as_os_str().as_bytes())))
}

/// Whether the file at `path` is gone from a folder that has changed after `since`.
pub(super) fn was_deleted_since(root: &Path, path: &TreePath, since: SystemTime) -> bool {
    let file = root.join(path);
    changed_at(&file).is_none() && file.ancestors().find_map(changed_at).is_some_and(|at| at >= since)
}

/// Whether a list has the files that git ignores.
#[derive(Clone, Copy)]
pub(super) enum Ignored {
    Included,
    Excluded,
}

/// What the submodules hold that none of their commits does: the uncommitted files of each, at any depth, and the
/// whole folder of one that git cannot be asked about, as when it is not filled.
pub(super) fn loose_in_submodules(repo: &Repo, ignored: Ignored) -> Result<Paths, Failure> {
    let mut loose = Paths::new();
    for Submodule { path, .. } in repo.submodules()? {
        let inside = |file: &[u8]| TreePath::new([path.as_bytes(), b"/", file].concat());
        if let Some(submodule) = repo.absorbed(&path)? {
            let status =
                ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"];
            let listed = submodule.git(status).arg(match ignored {
                Ignored::Included => "--ignored=matching",
                Ignored::Excluded => "--ignored=no",
            });
            loose.extend(listed.run()?.entries().filter_map(|entry| entry.get(3..)).map(inside));
            loose.extend(loose_in_submodules(&submodule, ignored)?.iter().map(|file| inside(file.as_ref())));
        } else if fs::read_dir(repo.root.join(&path)).is_ok_and(|mut files| files.next().is_some()) {
            loose.insert(inside(b""));
        }
    }
    Ok(loose)
}

impl Repo {
    /// The files that anybody has written in submodules and not committed there, build output aside.
    pub(crate) fn written_in_submodules(&self) -> Result<Vec<String>, Failure> {
        let loose = loose_in_submodules(self, Ignored::Excluded)?;
        Ok(names(&written_since(&self.root, &loose, SystemTime::UNIX_EPOCH)))
    }

    /// A digest that changes whenever the submodules' files outside their commits do. Unset if there are none.
    pub fn submodules_digest(&self) -> Result<Option<String>, Failure> {
        let loose = loose_in_submodules(self, Ignored::Excluded)?;
        if loose.is_empty() {
            return Ok(None);
        }
        let mut digest = Sha256::new();
        for place in &loose {
            digest.update(format!("{place}\n"));
            let walk = WalkDir::new(self.root.join(place)).sort_by_file_name().into_iter();
            for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
                digest.update(format!("{:?} {:?}\n", entry.file_name(), changed_at(entry.path())));
            }
        }
        Ok(Some(hex::encode(digest.finalize())))
    }
}
