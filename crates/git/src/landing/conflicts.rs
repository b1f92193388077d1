//! Puts a conflict into a worktree's files for somebody to resolve, and keeps its markers from going any further.
//!
//! An open conflict is an ordinary commit on top of the base, which holds the whole change with markers. So the worktree
//! stays on its branch, a checkpoint can carry it to another host, and to resolve it is only to edit files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rondo_machine::Failure;

use super::Conflict;
use super::moving::Move;
use super::replay::{Merge, Original};
use crate::command::terminated;
use crate::tracking::key_line;
use crate::{Repo, RepoLock};

/// Starts each line that names a marked file, in the message of a commit that holds a conflict.
pub(crate) const TRAILER: &str = "Rondo-Conflict: ";
/// The length of a marker, unless the attribute `conflict-marker-size` gives another.
const MARKER_SIZE: usize = 7;

/// What came of [`Repo::open_conflict`].
#[derive(Debug, PartialEq, Eq)]
pub enum Opened {
    /// The branch is on the base, with markers in these files.
    Marked(Vec<String>),
    /// The branch is on the base as one commit. Only its commits in between had conflicts.
    Clean,
    /// Nothing has changed, since some conflict cannot be shown as text, such as one in an image or a submodule.
    NotText,
}

impl Repo {
    /// Puts the whole work of `branch`, which is checked out, on `onto` as one commit, with markers where it conflicts.
    pub fn open_conflict(
        &self,
        branch: &str,
        base: &str,
        onto: &str,
        conflict: &Conflict,
        lock: &RepoLock,
    ) -> Result<Opened, Failure> {
        let head = self.first_commit_made()?;
        let merge = Merge::of(self, [onto, &conflict.start, &head], [base, "this change"])?;
        let files = merge.conflicts()?;
        let all = Original::for_all(&self.originals(&[&head, "--not", &conflict.start])?);
        let (Some(mut all), true) = (all, mark_all(&merge, base)?) else { return Ok(Opened::NotText) };
        all.message.push('\n');
        for file in &files {
            all.message += &format!("\n{TRAILER}{file}");
        }
        let copy = self.copy_commit(&all, &merge.tree()?, onto)?;
        self.follow(branch, &head, &copy, onto, lock)?;
        Ok(if files.is_empty() { Opened::Clean } else { Opened::Marked(files) })
    }

    /// The files in which the tree `to` has more conflict markers than the commit `from`.
    pub fn marked_files(&self, from: &str, to: &str) -> Result<Vec<String>, Failure> {
        // A row of `=` alone is also how some headings are underlined, so it counts only where a conflict was.
        let mut opened = Vec::new();
        for commit in self.originals(&["HEAD", "--not", from])? {
            opened.extend(commit.message.lines().filter_map(|line| line.strip_prefix(TRAILER)).map(String::from));
        }
        self.with_more_markers(from, to, &opened)
    }

    /// Those of `files`, which were given conflict markers since the last commit, that have any left in the tree `to`.
    pub fn still_marked(&self, files: &[String], to: &str) -> Result<Vec<String>, Failure> {
        let mut marked = if files.is_empty() { Vec::new() } else { self.with_more_markers("HEAD", to, files)? };
        marked.retain(|file| files.contains(file));
        Ok(marked)
    }

    /// The files in which `to` has more markers than `from`. `opened` are those that are known to have had a conflict.
    fn with_more_markers(&self, from: &str, to: &str, opened: &[String]) -> Result<Vec<String>, Failure> {
        let search = ["diff-tree", "-r", "-z", "--name-status", "-M", "--diff-filter=d", "-G^(<<<|>>>|===|\\|\\|\\|)"];
        let found = self.git(search.into_iter().chain([from, to])).run()?;
        let (mut entries, mut marked) = (found.entries(), Vec::new());
        while let (Some(status), Some(before)) = (entries.next(), entries.next()) {
            let after = if status.starts_with(b"R") { entries.next().unwrap_or(before) } else { before };
            let name = String::from_utf8_lossy(after).into_owned();
            let signs: &[u8] = if opened.contains(&name) { b"<>|=" } else { b"<>|" };
            let size = self.git(["check-attr", "-z", "conflict-marker-size", "--"]).arg(OsStr::from_bytes(after));
            let size = size.run()?.names().last().and_then(|size| size.parse().ok()).unwrap_or(MARKER_SIZE);
            let count = |tree: &str, path: &[u8]| -> Result<usize, Failure> {
                let object = [tree.as_bytes(), b":", path].concat();
                let text = self.git(["cat-file", "blob"]).arg(OsStr::from_bytes(&object)).output()?.stdout;
                Ok(text.split(|byte| *byte == b'\n').filter(|line| is_marker(line, signs, size)).count())
            };
            if count(to, after)? > count(from, before)? {
                marked.push(name);
            }
        }
        Ok(marked)
    }

    /// Makes one commit of a change and its repairs: of all from a commit with a conflict on, so that no marker stays in
    /// the history, and of the last commits that carry `key`. Only commits after `start` are looked at.
    pub fn fold_repairs(&self, branch: &str, start: &str, key: &str, lock: &RepoLock) -> Result<(), Failure> {
        let mut commits = self.originals(&["--first-parent", "HEAD", "--not", start])?;
        let has_line = |commit: &Original, holds: &dyn Fn(&str) -> bool| commit.message.lines().any(holds);
        let key = key_line(key);
        let repairs = commits.iter().rev().take_while(|commit| has_line(commit, &|line| line == key)).count();
        let first = match commits.iter().position(|commit| has_line(commit, &|line| line.starts_with(TRAILER))) {
            Some(conflict) => conflict,
            None if repairs > 1 => commits.len() - repairs,
            None => return Ok(()),
        };
        let head = self.first_commit_made()?;
        let mut folded = commits.split_off(first);
        for commit in &mut folded {
            let lines: Vec<_> = commit.message.lines().filter(|line| !line.starts_with(TRAILER)).collect();
            commit.message = lines.join("\n");
        }
        // The first commit's message already says what a repair's does.
        let said = folded[0].message.clone();
        for repair in folded.iter_mut().skip(1).filter(|commit| said.contains(commit.message.trim())) {
            repair.message.clone_from(&said);
        }
        let Some(all) = Original::for_all(&folded) else { return Ok(()) };
        // A person may have merged the base in since.
        let parent = match all.parents.first() {
            Some(parent) if !self.holds(start, parent)? => parent.clone(),
            _ => start.to_owned(),
        };
        let tree = self.tree_of(&head)?;
        let to = match &folded[0].parents[..] {
            // The conflict was that of a merge, whose other side must stay in the history.
            [first, second] => self.commit_merge(&tree, [first, second], &said)?,
            _ if tree == self.tree_of(&parent)? => parent,
            _ => self.copy_commit(&all, &tree, &parent)?,
        };
        self.move_branch(
            Some(self),
            &Move { branch, from: &head, to: &to, fork: None, why: "rondo: fold repairs" },
            lock,
        )
    }
}

/// Whether `line` is `size` of one of `signs`, alone or before a label.
fn is_marker(line: &[u8], signs: &[u8], size: usize) -> bool {
    let Some((marker, rest)) = line.split_at_checked(size) else { return false };
    signs.iter().any(|sign| marker.iter().all(|byte| byte == sign)) && rest.first().is_none_or(u8::is_ascii_whitespace)
}

/// Stages each file of `merge` that is not merged, with markers in it. Gives false if one can have none.
pub(super) fn mark_all(merge: &Merge, base: &str) -> Result<bool, Failure> {
    let unmerged = merge.git(["ls-files", "--unmerged", "-z"]).run()?;
    // Stage 1 is the version that both began with, 2 the base's and 3 the change's.
    let mut stages = BTreeMap::<&[u8], Vec<u8>>::new();
    for entry in unmerged.entries() {
        let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
        if !entry.starts_with(b"100") {
            return Ok(false);
        }
        stages.entry(&entry[tab + 1..]).or_default().push(entry[tab - 1]);
    }
    for (path, stages) in &stages {
        // Git takes the base's version to be on disk already.
        if stages.contains(&b'2') && !merge.folder().join(OsStr::from_bytes(path)).exists() {
            merge.git(["checkout-index", "--stage=2", "--"]).arg(OsStr::from_bytes(path)).remote().run()?;
        }
        if stages != b"1" && !mark(&merge.folder().join(OsStr::from_bytes(path)), stages, base)? {
            return Ok(false);
        }
    }
    merge.git(["update-index", "--add", "--remove", "-z", "--stdin"]).stdin(terminated(stages.keys(), "")).run()?;
    Ok(true)
}

/// Makes sure that `file` has markers, and gives whether it can. Git writes none into a file that one side lacks, and that
/// would pass for resolved before anyone had looked at it.
fn mark(file: &Path, stages: &[u8], base: &str) -> Result<bool, Failure> {
    let Some(mut text) = fs::read(file).ok().filter(|text| !text.contains(&0)) else { return Ok(false) };
    if stages.contains(&b'2') && stages.contains(&b'3') {
        return Ok(text.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<")));
    }
    if !text.ends_with(b"\n") {
        text.push(b'\n');
    }
    let (before, after) = if stages.contains(&b'2') {
        (format!("<<<<<<< {base}\n"), "=======\n>>>>>>> this change, which has no such file\n")
    } else {
        (format!("<<<<<<< {base}, which has no such file\n=======\n"), ">>>>>>> this change\n")
    };
    fs::write(file, [before.as_bytes(), &text, after.as_bytes()].concat())?;
    Ok(true)
}
