//! The binary parts of a git repository, its objects and indexes, as text and back.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_testkit::{git, git_with_input};
use serde::{Deserialize, Serialize};

/// Objects that no commit reaches are kept too, since journals name the trees of uncommitted work.
#[derive(Default, Serialize, Deserialize)]
pub struct Repository {
    blobs: Vec<String>,
    /// As `git ls-tree` lists them.
    trees: Vec<String>,
    commits: Vec<String>,
    /// Each working tree's folder, and its index as `git ls-files --stage` lists it.
    indexes: Vec<(PathBuf, String)>,
}

impl Repository {
    pub fn read(root: &Path) -> Self {
        let mut this = Self::default();
        for line in git(root, &["cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)"]).lines()
        {
            let (kind, id) = line.split_once(' ').unwrap();
            let text = git_with_input(root, &["cat-file", "-p", id], "");
            match kind {
                "blob" => this.blobs.push(text),
                "tree" => this.trees.push(text),
                "commit" => this.commits.push(text),
                _ => panic!("a {kind} cannot be recorded"),
            }
        }
        for line in git(root, &["worktree", "list", "--porcelain"]).lines() {
            if let Some(folder) = line.strip_prefix("worktree ").map(PathBuf::from) {
                let index = git_with_input(&folder, &["ls-files", "--stage"], "");
                this.indexes.push((folder, index));
            }
        }
        this
    }

    /// Writes the objects and indexes. The repository's other files, and its working trees, must be in place.
    pub fn write(&self, root: &Path) {
        fs::create_dir(root.join(".git/objects")).unwrap();
        write_objects(root, "blob", &self.blobs);
        git_with_input(root, &["mktree", "--missing", "--batch"], &self.trees.join("\n"));
        write_objects(root, "commit", &self.commits);
        for (folder, index) in &self.indexes {
            git_with_input(folder, &["update-index", "--index-info"], index);
            git(folder, &["update-index", "-q", "--refresh"]);
        }
    }
}

fn write_objects(root: &Path, kind: &str, objects: &[String]) {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = String::new();
    for (number, text) in objects.iter().enumerate() {
        let path = folder.path().join(number.to_string());
        fs::write(&path, text).unwrap();
        paths += &format!("{}\n", path.display());
    }
    git_with_input(root, &["hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths"], &paths);
}
