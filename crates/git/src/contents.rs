//! The files of a tree, with what they hold.

use std::collections::BTreeSet;

use rondo_machine::{Bytes, Code, Failure, FileContent};

use crate::Repo;

/// One entry of a tree, at any depth.
#[derive(Debug)]
pub struct TreeEntry {
    pub path: String,
    /// Unset for a link and for a submodule.
    pub size: Option<u64>,
    /// Whether it is a file that is stored as a person sees it. One under a filter, such as that of LFS, is not.
    pub is_plain: bool,
    /// Whether a checkout gives its lines the ending CRLF.
    has_crlf: bool,
    executable: bool,
    object: String,
}

/// The files of a tree that git converts when it checks them out.
#[derive(Default)]
struct Conversions {
    /// By a filter, or to another encoding.
    filtered: BTreeSet<String>,
    to_crlf: BTreeSet<String>,
}

impl Repo {
    /// All that a tree holds, but for names that are not UTF-8.
    pub fn entries_of(&self, tree: &str) -> Result<Vec<TreeEntry>, Failure> {
        let listed = self.git(["ls-tree", "-r", "-l", "-z", "--full-tree", "--end-of-options", tree]).run()?;
        let Conversions { filtered, to_crlf } = self.conversions_in(tree)?;
        let read = |entry: &[u8]| {
            let (about, path) = str::from_utf8(entry).ok()?.split_once('\t')?;
            let [mode, _, object, size] = Vec::from_iter(about.split_whitespace())[..] else { return None };
            let size = size.parse().ok().filter(|_| mode.starts_with("100"));
            let is_plain = size.is_some() && !filtered.contains(path);
            let has_crlf = to_crlf.contains(path);
            Some(TreeEntry {
                path: path.into(),
                size,
                is_plain,
                has_crlf,
                executable: mode == "100755",
                object: object.into(),
            })
        };
        Ok(listed.entries().filter_map(read).collect())
    }

    fn conversions_in(&self, tree: &str) -> Result<Conversions, Failure> {
        let scratch = tempfile::tempdir()?;
        let git = |arguments: &[&str]| {
            let whole_index = ["-c", "core.splitIndex=false", "-c", "index.sparse=false"];
            self.git(whole_index.iter().chain(arguments).copied()).env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git(&["read-tree", "--end-of-options", tree]).run()?;
        let files = git(&["ls-files", "-z"]).run()?.stdout;
        let asked = ["check-attr", "--cached", "-z", "--stdin", "filter", "working-tree-encoding", "eol"];
        let answers = git(&asked).stdin(files).run()?.stdout;
        // Each answer is a path, an attribute and its value.
        let words = Vec::from_iter(answers.split(|byte| *byte == 0));
        let mut conversions = Conversions::default();
        for answer in words.chunks_exact(3) {
            let path = || String::from_utf8_lossy(answer[0]).into_owned();
            match (answer[1], answer[2]) {
                (b"eol", b"crlf") => _ = conversions.to_crlf.insert(path()),
                (b"eol", _) | (_, b"unspecified" | b"unset") => {}
                _ => _ = conversions.filtered.insert(path()),
            }
        }
        Ok(conversions)
    }

    /// What these plain files hold, as a checkout has it.
    pub fn contents_of(&self, files: &[&TreeEntry]) -> Result<Vec<FileContent>, Failure> {
        let asked: String = files.iter().map(|file| format!("{}\n", file.object)).collect();
        let printed = self.git(["cat-file", "--batch=%(objecttype)"]).stdin(asked).run()?.stdout;
        let (mut rest, mut contents) = (&printed[..], Vec::new());
        for file in files {
            let size = file.size.unwrap_or_default() as usize;
            let Some((content, [b'\n', after @ ..])) =
                rest.strip_prefix(b"blob\n").and_then(|it| it.split_at_checked(size))
            else {
                return Err(Failure::new(Code::Io, format!("git did not give the content of `{}`", file.path)));
            };
            // Git leaves the line endings of a binary file alone.
            let is_converted = file.has_crlf && !content.contains(&b'\r') && !content.contains(&0);
            let lines = content.split(|byte| *byte == b'\n');
            let content =
                Some(Bytes(if is_converted { Vec::from_iter(lines).join(&b"\r\n"[..]) } else { content.into() }));
            contents.push(FileContent { path: file.path.clone(), content, executable: file.executable });
            rest = after;
        }
        Ok(contents)
    }
}
