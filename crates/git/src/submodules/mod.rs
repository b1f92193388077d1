//! Submodules: finding them, filling them in a worktree, and telling whether their commits are safe elsewhere.

mod commits;
mod fill;

use std::path::{Component, Path, PathBuf};

use rondo_machine::Failure;

pub use self::fill::LeftEmpty;
use crate::Repo;

/// The file in a submodule's git folder that lists the commits which it was filled with, one to a line.
const GIVEN: &str = "rondo-given";

/// A submodule that `.gitmodules` lists and the index links.
pub(crate) struct Submodule {
    name: String,
    pub path: String,
    pub commit: String,
}

impl Repo {
    /// The submodules of this working tree, but for those that a sparse checkout hides.
    pub(crate) fn submodules(&self) -> Result<Vec<Submodule>, Failure> {
        if !self.root.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let listed = self.listed_submodules(["--file", ".gitmodules"])?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let list = ["--literal-pathspecs", "ls-files", "-t", "--stage", "-z", "--"];
        let entries = self.git(list.into_iter().chain(listed.iter().map(|(_, path)| path.as_str()))).run()?.names();
        let mut found = Vec::new();
        for entry in entries {
            if let Some((commit, path)) = entry.strip_prefix("H 160000 ").and_then(|link| link.split_once(" 0\t"))
                && let Some((name, _)) = listed.iter().find(|(_, listed)| listed == path)
                // A symlink in its place may lead anywhere.
                && !self.root.join(path).canonicalize().is_ok_and(|real| real != self.root.join(path))
            {
                found.push(Submodule { name: name.clone(), path: path.into(), commit: commit.into() });
            }
        }
        Ok(found)
    }

    /// The name and path of each submodule in the `.gitmodules` that `source` names to `git config`.
    fn listed_submodules(&self, source: [&str; 2]) -> Result<Vec<(String, String)>, Failure> {
        let query = ["-z", "--get-regexp", r"^submodule\..*\.path$"];
        let entries = self.git(["config"].into_iter().chain(source).chain(query)).output()?.names();
        let stays_inside = |path: &str| {
            !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        let read = |entry: &String| {
            let (key, path) = entry.split_once('\n')?;
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            if stays_inside(name) && stays_inside(path) { Some((name.into(), path.into())) } else { None }
        };
        Ok(entries.iter().filter_map(read).collect())
    }

    /// The repository at `path`, if its git folder is inside this one's. A confined agent cannot have configured such a
    /// one, so git is safe to run there.
    pub(crate) fn absorbed(&self, path: &str) -> Result<Option<Self>, Failure> {
        let folder = self.root.join(path);
        let Some(git_dir) = crate::worktree::linked_git_dir(&folder) else { return Ok(None) };
        let common = self.common_dir()?;
        Ok(if git_dir.canonicalize().is_ok_and(|it| it.starts_with(common)) { self.at(&folder) } else { None })
    }

    /// Where this working tree keeps the git folder of a submodule.
    pub(crate) fn module_dir(&self, submodule: &Submodule) -> Result<PathBuf, Failure> {
        Ok(self.git_path("modules")?.join(&submodule.name))
    }
}
