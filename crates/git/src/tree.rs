//! The working folder as a tree object, and differences between trees.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::Repo;
use crate::command::{GitCommand, STREAM_LARGE_FILES};
use crate::index_file::copy_index_to_scratch;

/// A copy of the index to stage in, so that the user's own stays as it is.
pub(crate) struct ScratchIndex<'a> {
    repo: &'a Repo,
    folder: TempDir,
}

impl<'a> ScratchIndex<'a> {
    /// Copies the index of `repo`, if it has one.
    pub fn of(repo: &'a Repo) -> Result<Self, Failure> {
        let scratch = Self { repo, folder: tempfile::tempdir()? };
        copy_index_to_scratch(&repo.git_path("index")?, &scratch.path())?;
        Ok(scratch)
    }

    /// Where the copy is.
    fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    /// A `git` command that uses the copy.
    pub fn git<'b>(&self, arguments: impl IntoIterator<Item = &'b str>) -> GitCommand {
        self.repo.git(arguments).env("GIT_INDEX_FILE", self.path())
    }

    /// Stages every file that is not ignored.
    fn add_all(&self) -> Result<(), Failure> {
        // To see whether a nested repository has edits, `git add` would run what that one's settings name.
        let staged = self.git(["ls-files", "--stage", "-z"]).run()?;
        let links = staged.entries().filter(|entry| entry.starts_with(b"160000 "));
        let links: Vec<_> = links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1)).collect();
        let mut add =
            self.git(["-c", "core.safecrlf=false", "-c", STREAM_LARGE_FILES, "add", "--all", "--sparse", "--"]);
        let is_repository = |link: &&[u8]| self.repo.root.join(OsStr::from_bytes(link)).join(".git").exists();
        let links: Vec<_> = links.into_iter().filter(is_repository).collect();
        for link in &links {
            add = add.arg(OsStr::from_bytes(&[b":(exclude,literal)", *link].concat()));
        }
        add.run()?;
        if !links.is_empty() {
            self.git(["update-index", "-z", "--stdin"]).stdin(crate::command::terminated(links, "")).run()?;
        }
        Ok(())
    }

    /// Stores what is staged, and gives the tree's id.
    pub fn write_tree(&self) -> Result<String, Failure> {
        Ok(self.git(["write-tree"]).run()?.line())
    }
}

impl Repo {
    /// Stores the files as they are now, untracked ones included, and gives the tree's id.
    pub fn write_tree(&self) -> Result<String, Failure> {
        let index = ScratchIndex::of(self)?;
        index.add_all()?;
        index.write_tree()
    }

    /// The tree of `HEAD`; the empty tree before the first commit.
    pub fn head_tree(&self) -> Result<String, Failure> {
        match self.git(["rev-parse", "--verify", "--quiet", "HEAD^{tree}"]).answer()? {
            Some(tree) => Ok(tree),
            None => self.empty_tree(),
        }
    }

    /// The tree of a commit.
    pub fn tree_of(&self, commit: &str) -> Result<String, Failure> {
        Ok(self.git(["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")]).run()?.line())
    }

    /// What the file at `path` holds in `commit`, if that has one there. Links within the commit are followed.
    pub fn file_in(&self, commit: &str, path: &Path) -> Result<Option<Vec<u8>>, Failure> {
        let asked = format!("{commit}:{}\n", path.display());
        let mut printed =
            self.git(["cat-file", "--batch=%(objecttype)", "--follow-symlinks"]).stdin(asked).run()?.stdout;
        printed.pop();
        Ok(printed.strip_prefix(b"blob\n").map(<[u8]>::to_vec))
    }

    /// The id of the tree that holds nothing.
    pub fn empty_tree(&self) -> Result<String, Failure> {
        Ok(self.git(["hash-object", "-t", "tree", "--stdin"]).run()?.line())
    }

    /// Files that differ between two trees or commits. A renamed file is listed under both names.
    pub fn changed_files(&self, from: &str, to: &str) -> Result<Vec<String>, Failure> {
        let arguments = ["diff-tree", "-r", "--ignore-submodules=none", "--name-only", "-z", "--end-of-options"];
        Ok(self.git(arguments.into_iter().chain([from, to, "--"])).run()?.names())
    }
}

/// A digest that changes exactly when a file in `folder` does, ignored files aside. At the root of a working tree it is
/// the tree's id.
pub fn fingerprint(folder: &Path) -> Result<String, Failure> {
    if let Some(repo) = Repo::find(folder)?
        && repo.root == folder.canonicalize()?
    {
        return repo.write_tree();
    }
    let mut all = Sha256::new();
    for name in paths(folder)? {
        let path = folder.join(&name);
        let (kind, digest) = hash_file(&path)
            .map_err(|error| Failure::new(Code::Io, format!("cannot read {}: {error}", path.display())))?;
        all.update([name.as_os_str().as_bytes(), &[0, kind], &digest].concat());
    }
    Ok(hex::encode(all.finalize()))
}

/// A letter for a file's kind (link, plain or executable), and the digest of its content.
fn hash_file(path: &Path) -> io::Result<(u8, Vec<u8>)> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        return Ok((b'l', Sha256::digest(fs::read_link(path)?.as_os_str().as_bytes()).to_vec()));
    }
    let mut file = File::open(path)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    while let count @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    let kind = if metadata.permissions().mode() & 0o100 == 0 { b'f' } else { b'x' };
    Ok((kind, hash.finalize().to_vec()))
}

/// The files and symlinks under `folder` that are not ignored, sorted and relative to it. A plain folder will do.
pub fn list_files(folder: &Path) -> Result<Vec<String>, Failure> {
    Ok(paths(folder)?.iter().map(|path| path.to_string_lossy().into_owned()).collect())
}

/// What [`list_files`] lists, as paths.
fn paths(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let mut paths: Vec<PathBuf> = if let Some(repo) = Repo::find(folder)? {
        let here = Repo::new(folder.to_owned(), repo.options);
        let listed = here.git(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).run()?;
        listed.entries().map(|entry| OsStr::from_bytes(entry).into()).collect()
    } else {
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).git_ignore(true).require_git(false);
        let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().collect::<Result<Vec<_>, _>>();
        let entries = entries.map_err(|error| Failure::new(Code::Io, error.to_string()))?;
        entries.iter().filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned())).collect()
    };
    paths.retain(|path| fs::symlink_metadata(folder.join(path)).is_ok_and(|it| it.is_file() || it.is_symlink()));
    paths.sort();
    paths.dedup();
    Ok(paths)
}
