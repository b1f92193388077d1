//! The private files of a checkout: its ignored environment files, and what `[workflow] copy` names.
//!
//! Finding them takes git a look at the working tree, and telling their secrets from placeholders a search of the
//! repository. So the result is kept as a listing, which holds no secret and which most launches only read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use rondo_git::Repo;
use rondo_machine::Failure;
use serde::{Deserialize, Serialize};

use super::private_text::{self, Found, PrivateText};
use crate::Request;
use crate::path_name::name_of;
use crate::plan::path::is_env_file;

/// A pattern of `copy` that brings more files than this names a tool's folder, and not settings.
pub(crate) const MOST_FILES: usize = 20;
/// For how long a run goes by the listing that it has made, unless a file is seen to have changed.
const FRESH: Duration = Duration::from_secs(60);

/// Those of one workspace.
#[derive(Clone, Copy)]
pub struct PrivateFiles<'a> {
    pub workspace: &'a Path,
    /// The listings are kept beside this folder.
    pub worktrees_root: &'a Path,
    /// The patterns of `[workflow] copy`.
    pub copy: &'a [String],
}

/// What a look at the checkout found.
#[derive(Default, Serialize, Deserialize)]
struct Listing {
    /// The run for which it was made, and when.
    made_for: Option<(String, SystemTime)>,
    copy: Vec<String>,
    /// The environment files in the workspace's folder and those above it, ignored or not.
    nearby: BTreeSet<PathBuf>,
    files: Vec<Listed>,
    /// The values of those files that the repository has anyway.
    public: BTreeSet<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Listed {
    path: PathBuf,
    is_copied: bool,
    /// When it was last written, and its length.
    stamp: Option<(SystemTime, u64)>,
}

impl<'a> PrivateFiles<'a> {
    pub(crate) fn of(request: &'a Request) -> Self {
        Self { workspace: &request.workspace, worktrees_root: &request.worktrees_root, copy: &request.workflow.copy }
    }

    /// What is secret in them, each with its file unless `copy` names that.
    pub(super) fn secrets(self) -> Result<Vec<(Found, Option<PathBuf>)>, Failure> {
        let (listing, mut secrets) = (self.listing(None)?, Vec::new());
        for (file, text) in listing.files.iter().zip(listing.texts(self.root().unwrap_or(self.workspace))?) {
            let not_copied = if file.is_copied { None } else { Some(&file.path) };
            secrets.extend(text.secrets(&listing.public).into_iter().map(|found| (found, not_copied.cloned())));
        }
        Ok(secrets)
    }

    /// The root of the working tree that holds the workspace.
    fn root(self) -> Option<&'a Path> {
        self.workspace.ancestors().find(|folder| folder.join(".git").exists())
    }

    /// Looks for new ones in all folders, unless `run` has just done so.
    pub(crate) fn look_for(self, run: &str) -> Result<(), Failure> {
        self.listing(Some(run)).map(drop).map_err(super::search_failed)
    }

    /// The ignored environment files that `copy` does not name.
    pub(crate) fn not_copied(self, run: &str) -> Result<Vec<PathBuf>, Failure> {
        Ok(self.listing(Some(run))?.files.into_iter().filter(|file| !file.is_copied).map(|file| file.path).collect())
    }

    /// The listing that is kept, or a new one if that is out of date or, with `run`, was made for another.
    fn listing(self, run: Option<&str>) -> Result<Listing, Failure> {
        let Some(root) = self.root() else { return Ok(Listing::default()) };
        let folders = self.workspace.ancestors().take_while(|folder| folder.starts_with(root));
        let nearby: BTreeSet<_> = folders.flat_map(env_files_in).collect();
        let kept = fs::read(self.kept_at()).ok().and_then(|bytes| serde_json::from_slice::<Listing>(&bytes).ok());
        let earlier = match kept {
            Some(kept) if kept.copy == self.copy && kept.nearby == nearby && kept.holds_for(run) => return Ok(kept),
            kept => kept.unwrap_or_default(),
        };
        let Some(repo) = Repo::find(self.workspace)? else { return Ok(Listing::default()) };
        let mut listing = Listing {
            made_for: run.map(|run| (run.into(), SystemTime::now())),
            copy: self.copy.to_vec(),
            nearby,
            files: self.find(&repo, &earlier)?,
            public: BTreeSet::new(),
        };
        let is_as_before = listing.files == earlier.files;
        listing.public =
            if is_as_before { earlier.public } else { private_text::public_in(&repo, &listing.texts(root)?)? };
        // Without it the next launch only looks again.
        let _ = self.keep(&listing);
        Ok(listing)
    }

    fn find(self, repo: &Repo, earlier: &Listing) -> Result<Vec<Listed>, Failure> {
        let ignored = repo.ignored_paths()?;
        let mut paths = BTreeSet::new();
        for path in &ignored {
            if path.is_dir() && !path.is_symlink() {
                paths.extend(env_files_in(path));
            } else if is_env(path) && !leads_to_source(repo, path) {
                paths.insert(path.clone());
            }
        }
        // An edit of `.gitignore` does not make one public.
        for Listed { path, .. } in earlier.files.iter().filter(|file| is_env(&file.path)) {
            if !paths.contains(path) && may_be_untracked(repo, path) {
                paths.insert(path.clone());
            }
        }
        let mut copied = BTreeSet::new();
        for pattern in self.copy {
            // A whole ignored folder may be large. What is private in a small one is noted when it is copied.
            let places = [self.workspace, repo.root()].map(|folder| folder.join(pattern));
            if let Some(folder) = places.into_iter().find(|place| place.is_dir() && ignored.contains(place)) {
                copied.insert(folder);
                continue;
            }
            // A pattern that git refuses is reported when a worktree is made.
            let named = files_to_copy(repo, self.workspace, pattern).unwrap_or_default();
            let named = Vec::from_iter(named.iter().map(|file| repo.root().join(file)));
            if named.len() <= MOST_FILES {
                paths.extend(named.clone());
            }
            copied.extend(named);
        }
        let listed = |path: PathBuf| Listed {
            is_copied: path.ancestors().any(|place| copied.contains(place)),
            stamp: stamp_of(&path),
            path,
        };
        Ok(paths.into_iter().map(listed).collect())
    }

    fn kept_at(self) -> PathBuf {
        self.worktrees_root.with_file_name("listings").join(name_of(self.workspace)).with_extension("json")
    }

    fn keep(self, listing: &Listing) -> io::Result<()> {
        let file = self.kept_at();
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        rondo_sandbox::files::replace(&file, &serde_json::to_vec(listing)?)
    }
}

impl Listing {
    /// Whether its files are as they were and, with `run`, it has just been made for that.
    fn holds_for(&self, run: Option<&str>) -> bool {
        let is_new_for = |run: &str| {
            self.made_for.as_ref().is_some_and(|(own, at)| own == run && at.elapsed().is_ok_and(|age| age < FRESH))
        };
        run.is_none_or(is_new_for) && self.files.iter().all(|file| file.stamp == stamp_of(&file.path))
    }

    fn texts(&self, root: &Path) -> Result<Vec<PrivateText>, Failure> {
        self.files.iter().map(|file| PrivateText::read(root, &file.path)).collect()
    }
}

/// The untracked files of `checkout` that `pattern` names as a file, a folder or a glob, from the workspace's folder or
/// else from the repository's root.
pub(crate) fn files_to_copy(checkout: &Repo, workspace: &Path, pattern: &str) -> Result<Vec<String>, Failure> {
    let summary = format!("[workflow] copy cannot use `{pattern}`");
    let files = checkout.untracked_files(workspace, pattern, &summary)?;
    if files.is_empty() { checkout.untracked_files(checkout.root(), pattern, &summary) } else { Ok(files) }
}

fn stamp_of(file: &Path) -> Option<(SystemTime, u64)> {
    let found = file.metadata().ok()?;
    Some((found.modified().ok()?, found.len()))
}

/// Whether `path` is an environment file. A folder named `.env` is Python's.
fn is_env(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_env_file(&name.to_string_lossy())) && path.is_file()
}

fn env_files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| is_env(path))
}

/// Whether `path` is a link to a file of `repo` that is not ignored, such as an example.
fn leads_to_source(repo: &Repo, path: &Path) -> bool {
    let target = path.canonicalize().ok().filter(|_| path.is_symlink());
    let Some(inside) = target.as_deref().and_then(|target| target.strip_prefix(repo.root()).ok()) else { return false };
    repo.ignored(&[inside.to_string_lossy().into()]).is_ok_and(|ignored| ignored.is_empty())
}

/// Where git cannot tell, the file stays private.
fn may_be_untracked(repo: &Repo, path: &Path) -> bool {
    let pattern = format!(":(literal){}", path.display());
    repo.untracked_files(repo.root(), &pattern, "").map_or_else(|_| path.is_file(), |files| !files.is_empty())
}

#[cfg(test)]
mod tests {
    use rondo_testkit::TestRepo;

    use super::*;

    #[test]
    fn ignored_environment_files_are_found_and_what_the_repository_has_is_no_secret() {
        let repo = TestRepo::new();
        repo.commit(".gitignore", ".env*\nlocal/\n*.key\n");
        repo.commit("api/example", "TOKEN=Placeholder-0123456789\n");
        repo.write(".env", "TOKEN=Placeholder-0123456789\n");
        repo.write("api/.env.local", "TOKEN=Decoy-x7Kq2mZ1");
        repo.write("local/prod.env", "TOKEN=Decoy-x7Kq2mZ2");
        repo.write("tool/.env/pyvenv.cfg", "TOKEN=Unseen-1");
        repo.write("master.key", "decoy-0123456789abcdef");
        let (workspace, worktrees_root) = (repo.path().canonicalize().unwrap(), repo.beside("worktrees"));
        let copy = ["*.key".to_owned(), "api/.env.local".to_owned()];
        let files = PrivateFiles { workspace: &workspace, worktrees_root: &worktrees_root, copy: &copy };
        let values = || Vec::from_iter(files.secrets().unwrap().into_iter().map(|(found, _)| found.value));

        assert_eq!(values(), ["Decoy-x7Kq2mZ1", "Decoy-x7Kq2mZ2", "decoy-0123456789abcdef"]);
        let hidden = [".env", "local/prod.env"].map(|name| workspace.join(name));
        assert_eq!(files.not_copied("first").unwrap(), hidden);
        assert!(!fs::read_to_string(files.kept_at()).unwrap().contains("Decoy"));

        repo.write(".gitignore", "");
        assert_eq!(files.not_copied("second").unwrap(), hidden);
        repo.write(".env", "TOKEN=Decoy-x7Kq2mZ3");
        assert_eq!(values()[0], "Decoy-x7Kq2mZ3");
    }
}
