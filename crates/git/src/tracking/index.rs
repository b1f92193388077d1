//! Rondo's own index of a working tree. It holds the files as they were at the last look, so git can tell what has been
//! edited since, whatever anyone does to the real index.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rondo_machine::Failure;
use tempfile::{NamedTempFile, TempPath};

use super::path::{Paths, TreePath};
use crate::Repo;
use crate::command::{GitCommand, terminated};
use crate::index_file::copy_index_to_scratch;
use crate::raw_diff::RawChange;

/// Keeps the user's settings from splitting the index or making it trust stale answers, and large files out of memory.
const SETTINGS: [&str; 5] = [
    "core.splitIndex=false",
    "index.sparse=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    crate::command::STREAM_LARGE_FILES,
];
/// How many folders a status leaves unread. They are passed as arguments.
const MAX_SKIPPED: usize = 200;

/// A copy of an index to work in. It is deleted unless it is kept.
pub(super) struct Index<'a> {
    repo: &'a Repo,
    file: TempPath,
}

/// How a working tree differs from an index.
#[derive(Default)]
pub(super) struct Status {
    /// Unset before the first commit.
    pub head: Option<String>,
    /// Unset while `HEAD` is detached.
    pub branch: Option<String>,
    /// Files that were changed or deleted.
    pub changed: Paths,
    /// Files that the index lacks, and that are not ignored. A repository of its own is listed as a folder.
    pub new: Paths,
    pub ignored: Paths,
    /// Files that `HEAD` has and the index lacks.
    pub only_in_head: Paths,
}

/// A file that an index and a commit do not agree on.
pub(super) struct Difference {
    pub path: TreePath,
    /// Its mode and object in the commit. They are zeros if the commit lacks it.
    in_commit: String,
    pub is_new: bool,
    pub is_deleted: bool,
}

impl Difference {
    /// Whether the commit has a submodule there.
    pub fn is_link(&self) -> bool {
        self.in_commit.starts_with("160000")
    }
}

impl<'a> Index<'a> {
    /// Copies the index file at `from` into `folder`. Where there is no such file, the copy is empty.
    pub fn copy(repo: &'a Repo, from: &Path, folder: &Path) -> Result<Self, Failure> {
        let file = NamedTempFile::new_in(folder)?.into_temp_path();
        copy_index_to_scratch(from, &file)?;
        Ok(Self { repo, file })
    }

    /// Another copy of this index.
    pub fn duplicate(&self) -> Result<Self, Failure> {
        Self::copy(self.repo, &self.file, self.file.parent().unwrap_or(&self.file))
    }

    pub fn path(&self) -> &Path {
        &self.file
    }

    /// Moves it to `path`, on disk.
    pub fn keep(self, path: &Path) -> Result<(), Failure> {
        File::open(&self.file)?.sync_data()?;
        Ok(self.file.persist(path).map_err(io::Error::from)?)
    }

    /// Makes it hold `commit`, keeping what it knows of the files that are the same.
    pub fn reset(&self, commit: &str) -> Result<(), Failure> {
        self.restore(&self.differences(commit)?)?;
        // An index must exist to be kept, also an empty one.
        if !self.file.exists() {
            self.git(["read-tree", "--empty"]).run()?;
        }
        Ok(())
    }

    /// Compares the files with it. The folders among `skipped` are not read.
    pub fn status(&self, skipped: &Paths) -> Result<Status, Failure> {
        let format = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
        let scope = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty", "--"];
        // It may write what it learns of unchanged files, so that later looks need not read them.
        let mut command = self.git(["status"].into_iter().chain(format).chain(scope)).env("GIT_OPTIONAL_LOCKS", "1");
        for folder in skipped.iter().filter(|path| path.is_folder()).take(MAX_SKIPPED) {
            let mut pathspec = PathBuf::from(":(exclude,literal)").into_os_string();
            pathspec.push(AsRef::<Path>::as_ref(folder));
            command = command.arg(pathspec);
        }
        let mut status = Status::default();
        for entry in command.run()?.entries() {
            status.note(entry);
        }
        Ok(status)
    }

    /// Those of its files that a rule ignores.
    pub fn ignored(&self) -> Result<Paths, Failure> {
        let listed = self.git(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).run()?;
        Ok(listed.entries().map(TreePath::new).collect())
    }

    /// The object that it has for each of these files. None for one that it lacks.
    pub fn versions(&self, paths: &Paths) -> Result<BTreeMap<TreePath, Option<String>>, Failure> {
        let mut versions: BTreeMap<_, _> = paths.iter().map(|path| (path.clone(), None)).collect();
        if paths.is_empty() {
            return Ok(versions);
        }
        for entry in self.git(["ls-files", "-z", "--stage"]).run()?.entries() {
            let mut halves = entry.splitn(2, |byte| *byte == b'\t');
            if let (Some(facts), Some(version)) = (halves.next(), halves.next().and_then(|it| versions.get_mut(it))) {
                *version = String::from_utf8_lossy(facts).split(' ').nth(1).map(String::from);
            }
        }
        Ok(versions)
    }

    /// Has git look again at the files that the user told it to take as unchanged.
    pub fn distrust_marks(&self) -> Result<(), Failure> {
        let (mut assumed, mut skipped) = (Paths::new(), Paths::new());
        for entry in self.git(["ls-files", "-z", "-v"]).run()?.entries() {
            let [mark, b' ', path @ ..] = entry else { continue };
            if mark.is_ascii_lowercase() {
                assumed.insert(TreePath::new(path));
            }
            // One that is not on disk is hidden by a sparse checkout.
            if mark.eq_ignore_ascii_case(&b'S') && self.repo.root.join(TreePath::new(path)).exists() {
                skipped.insert(TreePath::new(path));
            }
        }
        self.update(&["--no-assume-unchanged"], &assumed)?;
        self.update(&["--no-skip-worktree"], &skipped)
    }

    /// Makes these files on disk what it has for them, and deletes those that it lacks.
    pub fn write_out(&self, paths: &Paths) -> Result<(), Failure> {
        let mut held = Paths::new();
        for (path, version) in self.versions(paths)? {
            match version {
                Some(_) => drop(held.insert(path)),
                None => fs::remove_file(self.repo.root.join(path))?,
            }
        }
        let write = self.git(["checkout-index", "--force", "-z", "--stdin"]).stdin(terminated(&held, ""));
        write.remote().run().map(drop)
    }

    /// Takes these files in as they now are, and stores their contents.
    pub fn store(&self, paths: &Paths) -> Result<(), Failure> {
        self.update(&["--add", "--remove", "--replace"], &self.remove_beyond_links(paths)?)
    }

    /// Takes these files in as they now are, and stores nothing of their contents.
    pub fn note(&self, paths: &Paths) -> Result<(), Failure> {
        self.update(&["--add", "--remove", "--replace", "--info-only"], &self.remove_beyond_links(paths)?)
    }

    /// Takes these files out, whether or not they are on disk.
    pub fn remove(&self, paths: &Paths) -> Result<(), Failure> {
        self.update(&["--force-remove"], paths)
    }

    /// The files that it and `commit` do not agree on.
    pub fn differences(&self, commit: &str) -> Result<Vec<Difference>, Failure> {
        differences(self.git([]), commit)
    }

    /// Puts these files back as their commit has them.
    pub fn restore(&self, differences: &[Difference]) -> Result<(), Failure> {
        if differences.is_empty() {
            return Ok(());
        }
        let lines = differences.iter().map(|it| [it.in_commit.as_bytes(), b"\t", it.path.as_ref()].concat());
        self.git(["update-index", "-z", "--index-info"]).stdin(terminated(lines, "")).run().map(drop)
    }

    pub fn write_tree(&self) -> Result<String, Failure> {
        Ok(self.git(["write-tree"]).run()?.line())
    }

    /// Takes out those of `paths` whose folder has become a link, which git refuses to look at. Gives the others.
    fn remove_beyond_links(&self, paths: &Paths) -> Result<Paths, Failure> {
        let is_link = |folder: &[u8]| self.repo.root.join(TreePath::new(&folder[..folder.len() - 1])).is_symlink();
        let (gone, others) = paths.iter().cloned().partition(|path| path.folders().any(is_link));
        self.remove(&gone)?;
        Ok(others)
    }

    fn update(&self, how: &[&str], paths: &Paths) -> Result<(), Failure> {
        if paths.is_empty() {
            return Ok(());
        }
        let arguments = ["update-index"].iter().chain(how).chain(&["-z", "--stdin"]).copied();
        self.git(arguments).stdin(terminated(paths, "")).run().map(drop)
    }

    fn git<'b>(&self, arguments: impl IntoIterator<Item = &'b str>) -> GitCommand {
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        self.repo.git(settings.chain(arguments)).env("GIT_INDEX_FILE", &self.file)
    }
}

/// The files that `commit` and the index of `git` do not agree on.
pub(super) fn differences(mut git: GitCommand, commit: &str) -> Result<Vec<Difference>, Failure> {
    for word in ["diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", commit, "--"] {
        git = git.arg(word);
    }
    let difference = |RawChange { path, before, after }| Difference {
        path: TreePath::new(path),
        in_commit: before.index_info(),
        is_new: before.is_absent() && !after.is_absent(),
        is_deleted: after.is_absent() && !before.is_absent(),
    };
    let output = git.run()?;
    Ok(output.raw_changes().into_iter().map(difference).collect())
}

impl Status {
    /// Takes in one entry of `git status --porcelain=v2`.
    fn note(&mut self, entry: &[u8]) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if let Some(head) = entry.strip_prefix(b"# branch.oid ") {
            self.head = Some(text(head)).filter(|head| head != "(initial)");
        } else if let Some(branch) = entry.strip_prefix(b"# branch.head ") {
            self.branch = Some(text(branch)).filter(|branch| branch != "(detached)");
        } else if let Some(path) = entry.strip_prefix(b"? ") {
            self.new.insert(TreePath::new(path));
        } else if let Some(path) = entry.strip_prefix(b"! ") {
            self.ignored.insert(TreePath::new(path));
        } else if let [b'1', b' ', staged, on_disk, rest @ ..] = entry
            && let Some(path) = rest.splitn(8, |byte| *byte == b' ').nth(7)
        {
            if *on_disk != b'.' {
                self.changed.insert(TreePath::new(path));
            }
            if *staged == b'D' {
                self.only_in_head.insert(TreePath::new(path));
            }
        }
    }
}
