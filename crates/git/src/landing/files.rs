//! Exchanges the files of a working tree for those of another commit, by renaming alone.
//!
//! Each file is therefore always wholly the old one or wholly the new one, and any other content is a person's.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rondo_machine::{Code, Failure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::Repo;
use crate::clean::remove_all;
use crate::command::terminated;
use crate::raw_diff::{RawChange, Side};

/// Holds the new files and then the old ones. It is in the working tree, since nothing else is sure to be on its disk.
const STAGE: &str = ".rondo-moving";
/// Up to how many files git is told to look at only those. It holds each file of the index against each name.
const MOST_NAMED: usize = 32;

/// What tells a file from its replacement or an edited version. Renaming keeps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    /// That of the file or symlink at `path`. A folder has none.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
        Some(Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
    }
}

/// What a commit has at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Nothing,
    File,
    Submodule,
}

/// A path on which two commits differ.
struct Change {
    path: PathBuf,
    before: Entry,
    after: Entry,
    /// Its new mode and object.
    object: String,
    /// That of the file on disk, before it was compared with the index.
    stamp: Option<Stamp>,
}

/// What it takes to bring a working tree from one commit to another.
pub(super) struct Plan {
    changes: Vec<Change>,
    /// What keeps git from walking the whole working tree. Empty if it must.
    pub pathspecs: Vec<String>,
    /// Uncommitted files that are already as the new commit has them. They stay.
    pub in_place: Vec<String>,
    /// Uncommitted and ignored files that would be lost.
    pub in_the_way: Vec<String>,
}

/// An exchange whose new files are ready.
#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    root: OsString,
    /// The files that go or are replaced.
    old: Vec<OsString>,
    new: Vec<(OsString, Option<Stamp>)>,
    /// The folders of submodules that come or go. Their files are the user's to update.
    new_submodules: Vec<OsString>,
    old_submodules: Vec<OsString>,
}

impl Plan {
    pub fn of(repo: &Repo, from: &str, to: &str) -> Result<Self, Failure> {
        let mut plan = Self::for_changes(changes(repo, from, to)?);
        if plan.changes.is_empty() {
            return Ok(plan);
        }
        plan.refuse_stage()?;
        let dirty: HashSet<_> = repo.dirty_files_among(&plan.pathspecs)?.into_iter().collect();
        let name = |change: &Change| change.path.to_string_lossy().into_owned();
        let is_dirty = |change: &mut Change| change.before != Entry::Submodule && dirty.contains(&name(change));
        let edited: Vec<_> = plan.changes.extract_if(.., is_dirty).map(|change| name(&change)).collect();
        if !edited.is_empty() {
            let differing = repo.changed_files(&repo.write_tree()?, to)?;
            (plan.in_the_way, plan.in_place) = edited.into_iter().partition(|file| differing.contains(file));
        }
        plan.find_strangers(repo);
        Ok(plan)
    }

    /// The plan for a working tree whose files are those of the tree `from`, committed or not. The files among
    /// `replaceable` may be overwritten although `from` lacks them.
    pub fn over_uncommitted(repo: &Repo, from: &str, to: &str, replaceable: &[String]) -> Result<Self, Failure> {
        let mut plan = Self::for_changes(changes(repo, from, to)?);
        plan.refuse_stage()?;
        for change in &mut plan.changes {
            let name = change.path.to_string_lossy().into_owned();
            let obstacle = match (change.before, change.after, change.stamp) {
                (Entry::Submodule, ..) | (_, Entry::Submodule, _) => "is a submodule",
                (Entry::File, _, None) => "is not on disk, as in a sparse checkout",
                (Entry::Nothing, _, Some(_)) if replaceable.contains(&name) => {
                    change.before = Entry::File;
                    continue;
                }
                _ => continue,
            };
            return Err(Failure::new(
                Code::Conflict,
                format!("a change is about {name}, which {obstacle}; nothing was merged"),
            )
            .with_hint("change it in a step without `isolation: worktree`"));
        }
        plan.find_strangers(repo);
        Ok(plan)
    }

    fn for_changes(changes: Vec<Change>) -> Self {
        // On macOS git recomposes other characters in an argument, which may then match nothing.
        let pathspec =
            |change: &Change| Some(format!(":(literal){}", change.path.to_str().filter(|it| it.is_ascii())?));
        let pathspecs = if changes.len() <= MOST_NAMED { changes.iter().map(pathspec).collect() } else { None };
        Self { changes, pathspecs: pathspecs.unwrap_or_default(), in_place: Vec::new(), in_the_way: Vec::new() }
    }

    fn refuse_stage(&self) -> Result<(), Failure> {
        let is_stage = |part: &OsStr| part.eq_ignore_ascii_case(STAGE);
        if self.changes.iter().any(|change| change.path.iter().next().is_some_and(is_stage)) {
            return Err(Failure::new(
                Code::Policy,
                format!("a commit has `{STAGE}`, which is a name that Rondo needs"),
            )
            .with_hint("take it out of the commit, then resume the run"));
        }
        Ok(())
    }

    /// Notes the files on disk that git does not know, and that a new one would displace.
    fn find_strangers(&mut self, repo: &Repo) {
        let going = self.changes.iter().filter(|change| change.before == Entry::File);
        // By inode, since on some disks a file answers to a name in either case.
        let going: HashSet<_> = going.filter_map(|change| Some(change.stamp?.inode)).collect();
        let mut strangers = BTreeSet::new();
        for change in self.changes.iter().filter(|change| change.after != Entry::Nothing) {
            let found = files_at(&repo.root, change).into_iter();
            strangers.extend(found.filter(|file| Stamp::of(file).is_some_and(|stamp| !going.contains(&stamp.inode))));
        }
        let names = strangers.iter().filter_map(|file| file.strip_prefix(&repo.root).ok());
        self.in_the_way.extend(names.map(|file| file.to_string_lossy().into_owned()));
    }

    /// Whether no file has been touched since the plan was made.
    pub fn still_holds(&self, root: &Path) -> bool {
        self.changes.iter().all(|change| Stamp::of(&root.join(&change.path)) == change.stamp)
    }

    /// Has git write the new files of the commit `to` beside the old ones.
    pub fn stage(&self, repo: &Repo, to: &str) -> Result<Exchange, Failure> {
        let stage = repo.root.join(STAGE);
        Exchange::clear(&repo.root)?;
        fs::create_dir(&stage)?;
        fs::write(stage.join(".gitignore"), "*\n")?;
        // One that is neither on disk nor missed by git is hidden by a sparse checkout.
        let is_hidden = |change: &Change| change.before == Entry::File && change.stamp.is_none();
        let shown = || self.changes.iter().filter(|change| !is_hidden(change));
        let new: Vec<_> = shown().filter(|change| change.after == Entry::File).collect();
        if !new.is_empty() {
            let git = |arguments: &[&str]| {
                let settings = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
                let command = repo.git(settings.iter().chain(arguments).copied());
                command.env("GIT_INDEX_FILE", stage.join("index")).env("GIT_ATTR_SOURCE", to)
            };
            let lines = new.iter().map(|it| [it.object.as_bytes(), b"\t", it.path.as_os_str().as_bytes()].concat());
            git(&["update-index", "-z", "--index-info"]).stdin(terminated(lines, "")).run()?;
            git(&["checkout-index", "--all", &format!("--prefix={STAGE}/new/")]).remote().run()?;
        }
        let paths = |wanted: &dyn Fn(&Change) -> bool| -> Vec<OsString> {
            shown().filter(|change| wanted(change)).map(|change| change.path.clone().into()).collect()
        };
        let old = paths(&|change| change.before == Entry::File);
        for folder in old.iter().filter_map(|path| Path::new(path).parent()) {
            fs::create_dir_all(stage.join("old").join(folder))?;
        }
        Ok(Exchange {
            root: repo.root.clone().into(),
            old,
            new: new.iter().map(|it| (it.path.clone().into(), Stamp::of(&stage.join("new").join(&it.path)))).collect(),
            new_submodules: paths(&|change| change.after == Entry::Submodule && change.before != Entry::Submodule),
            old_submodules: paths(&|change| change.before == Entry::Submodule && change.after == Entry::Nothing),
        })
    }
}

impl Exchange {
    pub fn root(&self) -> &Path {
        Path::new(&self.root)
    }

    /// Whether what it keeps in the working tree is still there.
    pub fn is_staged(&self) -> bool {
        self.root().join(STAGE).is_dir()
    }

    /// Moves the old files out and the new ones in.
    pub fn carry_out(&self) -> io::Result<()> {
        let (root, stage) = (self.root(), self.root().join(STAGE));
        for path in &self.old {
            fs::rename(root.join(path), stage.join("old").join(path))?;
        }
        for (path, _) in &self.new {
            put(&stage.join("new").join(path), &root.join(path))?;
        }
        for path in &self.new_submodules {
            fs::create_dir_all(root.join(path))?;
        }
        self.remove_emptied(self.old.iter().chain(&self.old_submodules));
        Ok(())
    }

    /// Puts back the old files, from any point of [`Self::carry_out`]. What a person has written since stays.
    pub fn undo(&self) -> io::Result<()> {
        let (root, stage) = (self.root(), self.root().join(STAGE));
        let mut placed = Vec::new();
        for (path, stamp) in &self.new {
            if stamp.is_some() && Stamp::of(&root.join(path)) == *stamp {
                fs::remove_file(root.join(path))?;
                placed.push(path);
            }
        }
        for path in &self.old {
            let (kept, place) = (stage.join("old").join(path), root.join(path));
            if Stamp::of(&kept).is_some() && Stamp::of(&place).is_none() {
                put(&kept, &place)?;
            }
        }
        self.remove_emptied(placed.into_iter().chain(&self.new_submodules));
        for path in &self.old_submodules {
            // Where a person has since put a file, that stays.
            let _ = fs::create_dir_all(root.join(path));
        }
        Ok(())
    }

    /// Removes what an exchange keeps in the working tree at `root`.
    pub fn clear(root: &Path) -> io::Result<()> {
        let stage = root.join(STAGE);
        // Anything but a folder is not Rondo's, and a symlink may lead anywhere.
        if !stage.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        // The file that hides the rest from git goes last.
        for part in ["new", "old", "index", "index.lock"] {
            remove_all(&stage.join(part))?;
        }
        remove_all(&stage)
    }

    /// Removes the empty folders at and above `paths`.
    fn remove_emptied<'a>(&self, paths: impl Iterator<Item = &'a OsString>) {
        for path in paths {
            for folder in Path::new(path).ancestors().filter(|folder| !folder.as_os_str().is_empty()) {
                let _ = fs::remove_dir(self.root().join(folder));
            }
        }
    }
}

/// Renames a file to a place where there is none, and at most empty folders.
fn put(file: &Path, place: &Path) -> io::Result<()> {
    let put = || {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        match place.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                for folder in WalkDir::new(place).contents_first(true) {
                    fs::remove_dir(folder?.path())?;
                }
            }
            Ok(_) => return Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => {}
        }
        fs::rename(file, place)
    };
    put().map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", place.display())))
}

/// The files on disk that the new entry of `change` would displace: one in place of a folder above it, one at its path,
/// or those in a folder there.
fn files_at(root: &Path, change: &Change) -> Vec<PathBuf> {
    let mut place = root.to_owned();
    for part in &change.path {
        place.push(part);
        if Stamp::of(&place).is_some() {
            return vec![place];
        }
    }
    if change.after == Entry::Submodule {
        return Vec::new();
    }
    WalkDir::new(place).into_iter().flatten().map(walkdir::DirEntry::into_path).collect()
}

fn changes(repo: &Repo, from: &str, to: &str) -> Result<Vec<Change>, Failure> {
    let raw =
        repo.git(["diff-tree", "-r", "--raw", "-z", "--no-renames", "--ignore-submodules=none", from, to]).run()?;
    let entry = |side: Side| match side {
        _ if side.is_absent() => Entry::Nothing,
        _ if side.is_submodule() => Entry::Submodule,
        _ => Entry::File,
    };
    let mut changes = Vec::new();
    for RawChange { path, before, after } in raw.raw_changes() {
        let path = PathBuf::from(OsStr::from_bytes(path));
        let stamp = Stamp::of(&repo.root.join(&path));
        changes.push(Change { path, before: entry(before), after: entry(after), object: after.index_info(), stamp });
    }
    Ok(changes)
}
