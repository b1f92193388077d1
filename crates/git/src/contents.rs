//! The files of a tree, with what they hold.

use rondo_machine::{Bytes, Code, Failure, FileContent};

use crate::Repo;

/// One entry of a tree, at any depth.
#[derive(Debug)]
pub struct TreeEntry {
    pub path: String,
    /// Unset for a link and for a submodule.
    pub size: Option<u64>,
    executable: bool,
    object: String,
}

impl Repo {
    /// All that a tree holds, but for names that are not UTF-8.
    pub fn entries_of(&self, tree: &str) -> Result<Vec<TreeEntry>, Failure> {
        let listed = self.git(["ls-tree", "-r", "-l", "-z", "--full-tree", "--end-of-options", tree]).run()?;
        let read = |entry: &[u8]| {
            let (about, path) = str::from_utf8(entry).ok()?.split_once('\t')?;
            let [mode, _, object, size] = Vec::from_iter(about.split_whitespace())[..] else { return None };
            let size = size.parse().ok().filter(|_| mode.starts_with("100"));
            Some(TreeEntry { path: path.into(), size, executable: mode == "100755", object: object.into() })
        };
        Ok(listed.entries().filter_map(read).collect())
    }

    /// What these files hold, as it is stored.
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
            let content = Some(Bytes(content.into()));
            contents.push(FileContent { path: file.path.clone(), content, executable: file.executable });
            rest = after;
        }
        Ok(contents)
    }
}
