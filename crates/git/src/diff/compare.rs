//! Has git compare two trees by their contents alone.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rondo_machine::Failure;
use tempfile::TempDir;

use crate::Repo;
use crate::command::{GitCommand, LARGE_FILE_BYTES, STREAM_LARGE_FILES};

/// Paths as git names them, in any encoding.
pub(super) type RawPaths = BTreeSet<Vec<u8>>;

/// Runs git in an empty folder with no index, so that no `.gitattributes` has a say in what is text.
pub(super) struct Comparer {
    nowhere: Repo,
    git_dir: PathBuf,
    _folder: TempDir,
}

/// A file that git would have to hold in memory, several times over, to compare it.
struct LargeFile {
    path: Vec<u8>,
    /// Its size on each side, where it exists.
    before: Option<u64>,
    after: Option<u64>,
}

impl Comparer {
    pub fn of(repo: &Repo) -> Result<Self, Failure> {
        let folder = tempfile::tempdir()?;
        let nowhere = Repo::new(folder.path().into(), repo.options.clone());
        Ok(Self { nowhere, git_dir: repo.git_dir()?, _folder: folder })
    }

    pub fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
        let settings = ["core.quotePath=false", "core.attributesFile=/dev/null", STREAM_LARGE_FILES];
        let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
        let folder = &self.nowhere.root;
        self.nowhere
            .git(settings.chain(arguments))
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", folder)
            .env("GIT_INDEX_FILE", folder.join("index"))
    }

    /// `git diff-tree` with the options in `format`. It is plumbing, which the user's colours, prefixes and diff
    /// programs do not reach. Unset `only` means all files.
    pub fn diff_tree(&self, format: &[&str], from: &str, to: &str, only: Option<&RawPaths>) -> GitCommand {
        let start = ["diff-tree", "-r", "--ignore-submodules=none"];
        let command = self.git([&start, format, &["--end-of-options", from, to, "--"]].concat());
        only.into_iter().flatten().fold(command, |command, path| with_pathspec(command, ":(literal)", path))
    }

    /// The files that differ.
    pub fn changed(&self, from: &str, to: &str) -> Result<RawPaths, Failure> {
        Ok(self.diff_tree(&["--name-only", "-z"], from, to, None).run()?.entries().map(Vec::from).collect())
    }

    /// Adds a diff for people to `out`, which only names the binary and the large files. Gives the large ones' size.
    pub fn write_readable(
        &self,
        from: &str,
        to: &str,
        only: Option<&RawPaths>,
        out: &mut File,
    ) -> Result<u64, Failure> {
        if only.is_some_and(RawPaths::is_empty) {
            return Ok(0);
        }
        let large = self.large_files(from, to, only)?;
        let mut command = self.diff_tree(&["--patch", "--find-renames"], from, to, only);
        for file in &large {
            command = with_pathspec(command, ":(exclude,literal)", &file.path);
        }
        io::copy(&mut command.run_into_file()?, out)?;
        for file in &large {
            out.write_all(file.entry().as_bytes())?;
        }
        Ok(large.iter().filter_map(|file| file.after).sum())
    }

    fn large_files(&self, from: &str, to: &str, only: Option<&RawPaths>) -> Result<Vec<LargeFile>, Failure> {
        let listed = self.diff_tree(&["--raw", "-z"], from, to, only).run()?;
        let changes = listed.raw_changes();
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let objects =
            String::from_iter(changes.iter().map(|it| format!("{}\n{}\n", it.before.object, it.after.object)));
        // A side that lacks the file, and a submodule's commit, are answered with `missing`.
        let sizes = self.git(["cat-file", "--batch-check=%(objectsize)"]).stdin(objects).run()?.text();
        let mut sizes = sizes.lines().map(|size| size.parse().ok());
        let files = changes.iter().map(|change| LargeFile {
            path: change.path.into(),
            before: sizes.next().flatten(),
            after: sizes.next().flatten(),
        });
        Ok(files.filter(|file| file.before.max(file.after) > Some(LARGE_FILE_BYTES)).collect())
    }
}

fn with_pathspec(command: GitCommand, magic: &str, path: &[u8]) -> GitCommand {
    command.arg(OsStr::from_bytes(&[magic.as_bytes(), path].concat()))
}

impl LargeFile {
    /// The lines that stand for it in a diff.
    fn entry(&self) -> String {
        let name = |side: &str| {
            let name = format!("{side}/{}", String::from_utf8_lossy(&self.path));
            if name.contains(char::is_control) { format!("{name:?}") } else { name }
        };
        let size = |size: Option<u64>| size.map_or("no file".into(), |bytes| format!("{bytes} bytes"));
        let (before, after) = (size(self.before), size(self.after));
        format!("diff --git {} {}\nToo large to show: {before} before, {after} after\n", name("a"), name("b"))
    }
}
