//! Tells the work of steps from everything else in a working tree, and keeps it as checkpoints.
//!
//! Whatever may write announces itself with [`Tracker::begin`]. The tracker looks at the files before and after, and
//! notes who made each edit. *The change* is `HEAD` with the files that steps wrote: not what setup made, nor the
//! check's new files, nor the user's own work in their checkout. Commits, diffs and approvals are all of the change.
//!
//! All of this is kept under the repository's git folder, and never touches an index or a branch of the user's.

mod aside;
mod attribute;
mod build_output;
mod commit;
mod disputes;
mod dropped;
mod follow;
mod history;
mod hook_guards;
mod ignored;
mod index;
mod isolation;
mod look;
mod path;
mod record;
mod rescue;
mod secrets;
mod seed;
mod seen;
mod stashes;
#[cfg(test)]
mod tests;
mod unseen;
mod writers;
mod writing;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use rondo_machine::{Checkpoint, Code, Failure, LeftOut};
use rondo_sandbox::Secrets;

pub use self::aside::is_set_aside;
pub(crate) use self::build_output::is_mere_cache;
pub(crate) use self::commit::key_line;
pub use self::commit::{Commit, NewCommit};
use self::index::Index;
pub use self::isolation::PresentFiles;
use self::look::Look;
use self::path::{Paths, TreePath, names};
use self::record::Record;
pub use self::seen::Seen;
use self::writers::Present;
pub use self::writers::{Author, Writer};
pub use self::writing::{Writing, Written};
use crate::Repo;

/// Whose working tree it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// Rondo made it for the work, so what a person edits there is part of that work.
    Rondo,
    /// It is a person's checkout, where they have work of their own.
    User,
}

#[derive(Clone)]
pub struct TrackerOptions {
    pub owner: Owner,
    /// A file that is given one of these stays out of every commit.
    pub secrets: Secrets,
    /// The values that the user has said are no secrets. An earlier look may have withheld a file for one.
    pub public: Secrets,
    /// The branch that the work is meant for. Its commits may be merged in.
    pub base: Option<String>,
    /// Set for work that began before it was tracked.
    pub untracked_start: Option<UntrackedStart>,
}

/// What is known of the start of work that nothing watched.
#[derive(Debug, Clone)]
pub struct UntrackedStart {
    pub commit: Option<String>,
    /// The files that were uncommitted then. The others that are so now count as the work.
    pub dirty: Vec<String>,
}

/// The change in one working tree, under one name.
pub struct Tracker {
    repo: Repo,
    name: String,
    /// Holds the record, the index that goes with it, and the folder of writers.
    dir: PathBuf,
    git_dir: PathBuf,
    options: TrackerOptions,
    /// The files that hooks have changed in the commits made through it, until they are asked for.
    hook_edits: Mutex<Vec<String>>,
}

/// The files as they are now.
pub struct FilesNow {
    pub checkpoint: Checkpoint,
    /// Whether any file was edited since the last look, also one that is no part of the change.
    pub has_edits: bool,
    /// A digest of what the submodules hold outside their commits. Unset if that is nothing.
    pub submodules: Option<String>,
    /// The files of the change that `HEAD` lacks.
    pub uncommitted: Vec<String>,
    /// The files that differ from `HEAD` and are no part of the change.
    pub foreign: Vec<String>,
}

/// The ref that keeps the checkpoints under `name` alive.
fn checkpoints_ref(name: &str) -> String {
    format!("refs/rondo/runs/{name}")
}

impl Repo {
    /// Tracks this working tree's change under `name`, going on from what is known under that name.
    pub fn track(self, name: &str, options: TrackerOptions) -> Result<Tracker, Failure> {
        let dir = self.tracking_dir()?.join(name);
        Ok(Tracker {
            git_dir: self.git_dir()?,
            repo: self,
            name: name.into(),
            dir,
            options,
            hook_edits: Mutex::default(),
        })
    }

    /// The latest checkpoint under `name`, whether or not its working tree is still there.
    pub fn last_checkpoint(&self, name: &str) -> Result<Option<Checkpoint>, Failure> {
        Ok(read_record(&self.tracking_dir()?.join(name))?.checkpoint)
    }

    /// Keeps `commit` from git's clean-up for work that will start from it, until that has a checkpoint under `name`.
    pub fn keep_start(&self, name: &str, commit: &str) -> Result<(), Failure> {
        fs::create_dir_all(self.tracking_dir()?.join(name))?;
        self.clear_lock(&checkpoints_ref(name))?;
        self.git(["update-ref", &checkpoints_ref(name), commit]).run().map(drop)
    }

    /// The names under which changes are tracked in this repository.
    pub fn tracked_names(&self) -> Result<Vec<String>, Failure> {
        let entries = fs::read_dir(self.tracking_dir()?).into_iter().flatten().flatten();
        Ok(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    /// Forgets all that is tracked under `name`, and lets its checkpoints go.
    pub fn forget_tracked(&self, name: &str) -> Result<(), Failure> {
        self.git(["update-ref", "-d", &checkpoints_ref(name)]).run()?;
        match fs::remove_dir_all(self.tracking_dir()?.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn tracking_dir(&self) -> Result<PathBuf, Failure> {
        Ok(self.common_dir()?.join("rondo"))
    }
}

impl Tracker {
    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn owner(&self) -> Owner {
        self.options.owner
    }

    /// Takes a checkpoint of the files as they are now.
    pub fn checkpoint(&self) -> Result<FilesNow, Failure> {
        self.checkpoint_with(|_| {})
    }

    /// Takes a checkpoint for a person to be asked about. From now on, the edits that no step makes are noted.
    pub fn checkpoint_for_question(&self) -> Result<FilesNow, Failure> {
        self.checkpoint_with(|next| next.cautions.changed_since_asked = Some(Vec::new()))
    }

    /// Notes that a person has approved `tree`. That counts only if the change is still that.
    pub fn note_approved(&self, tree: &str) -> Result<FilesNow, Failure> {
        self.checkpoint_with(|next| {
            if next.tree == tree {
                next.cautions.changed_since_asked = Some(Vec::new());
            }
        })
    }

    /// Notes the new `files` that the check makes on the untouched base. A step that runs the check makes them too, and
    /// they would count as its work. Gives those that are not here yet, as setup's are.
    pub fn expect_of_check(&self, mut files: Vec<String>) -> Result<Vec<String>, Failure> {
        let is_missing = |path: &str| self.repo.root.join(path).symlink_metadata().is_err();
        files.retain(|file| is_missing(file));
        if files.is_empty() {
            return Ok(files);
        }
        let folders = files.iter().filter_map(|file| Some(&file[..=file.rfind('/')?]));
        let folders: Vec<_> = folders.filter(|folder| is_missing(folder)).map(String::from).collect();
        self.checkpoint_with(|next| {
            let known = &mut next.cautions.made_by_check;
            known.extend(files.iter().cloned().chain(folders));
            known.sort();
            known.dedup();
        })?;
        Ok(files)
    }

    /// What a checkpoint would be now. It keeps nothing, and waits for nobody.
    pub fn preview(&self) -> Result<FilesNow, Failure> {
        Ok(self.last_look()?.files)
    }

    /// What steps wrote and the last checkpoint lacks.
    pub fn left_out(&self) -> Result<Vec<LeftOut>, Failure> {
        Ok(read_record(&self.dir)?.checkpoint.map(|last| last.all_left_out()).unwrap_or_default())
    }

    /// Whether a writer is at work.
    pub(crate) fn is_being_written(&self) -> Result<bool, Failure> {
        Ok(Present::all(&self.writers_dir())?.iter().any(|present| present.lived_until.is_none()))
    }

    /// Starts anew in a working tree that has just been rebuilt from `from`.
    pub fn start_from(&self, from: &Checkpoint) -> Result<(), Failure> {
        let _lock = self.lock()?;
        let record = Record { index: read_record(&self.dir)?.index, ..Record::default() };
        let mut look = self.start_look(record, Author::Step, true)?;
        let found = look.take_in()?;
        look.record.checkpoint = Some(from.clone());
        let Checkpoint { serial, commit, cautions, .. } = from.clone();
        self.save((look, Checkpoint { serial, commit, cautions, ..found })).map(drop)
    }

    fn checkpoint_with(&self, amend: impl FnOnce(&mut Checkpoint)) -> Result<FilesNow, Failure> {
        let _lock = self.lock()?;
        let (look, mut next) = self.look()?;
        amend(&mut next);
        let mut now = describe(&look, next.clone())?;
        now.checkpoint = self.save((look, next))?;
        Ok(now)
    }

    /// Looks at the files, and gives the checkpoint that they come to.
    fn look(&self) -> Result<(Look<'_>, Checkpoint), Failure> {
        self.look_unless_seen(None)
    }

    /// The look that is due, before it has taken anything in.
    fn next_look(&self) -> Result<Look<'_>, Failure> {
        let mut record = read_record(&self.dir)?;
        let is_first = record.checkpoint.is_none();
        let mut otherwise = Author::Person;
        if is_first && let Some(start) = &self.options.untracked_start {
            otherwise = Author::Step;
            record.made.extend(start.dirty.iter().map(|path| TreePath::new(path.as_bytes())));
        }
        self.start_look(record, otherwise, is_first)
    }

    /// A look that goes on from the last or, `from_head`, takes every difference from `HEAD` as an edit.
    fn start_look(&self, record: Record, otherwise: Author, from_head: bool) -> Result<Look<'_>, Failure> {
        // The real index knows which files are unchanged, and which a sparse checkout hides.
        let from = if from_head { self.git_dir.join("index") } else { self.index_file(record.index) };
        let index = Index::copy(&self.repo, &from, &self.dir)?;
        if from_head {
            index.reset(&self.repo.head_tree()?)?;
            if self.owner() == Owner::User {
                index.distrust_marks()?;
            }
        }
        let writers = Present::all(&self.writers_dir())?;
        Ok(Look {
            tracker: self,
            record,
            index,
            writers,
            otherwise,
            edited: Paths::new(),
            edited_beside_change: Paths::new(),
            is_after_telling: false,
            overwritten: Paths::new(),
        })
    }

    /// Keeps what a look has found, and gives the checkpoint as it is kept.
    fn save(&self, (look, mut next): (Look, Checkpoint)) -> Result<Checkpoint, Failure> {
        self.copy_aside(&look)?;
        let Look { mut record, index, writers, edited, .. } = look;
        let stored = read_record(&self.dir)?;
        let last = record.checkpoint.as_ref();
        if last.is_none_or(|last| (&last.tree, &last.head, &last.fork) != (&next.tree, &next.head, &next.fork)) {
            next.commit = self.repo.commit_checkpoint(&next)?;
        }
        if last != Some(&next) {
            next.serial += 1;
        }
        let alive = |at: &Checkpoint| at.commit.clone().unwrap_or_else(|| at.head.clone());
        if stored.checkpoint.as_ref().map(alive) != Some(alive(&next)) {
            // Only the holder of the tracker's lock writes this ref, so a lock on it is a dead one's.
            self.repo.clear_lock(&checkpoints_ref(&self.name))?;
            self.repo.git(["update-ref", &checkpoints_ref(&self.name), &alive(&next)]).run()?;
        }
        record.checkpoint = Some(next.clone());
        // The record names its index, so that one rename puts both in place.
        if !edited.is_empty() || record != stored {
            record.index += 1;
            index.keep(&self.index_file(record.index))?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(&serde_json::to_vec(&record).map_err(io::Error::from)?)?;
            file.as_file().sync_data()?;
            file.persist(self.dir.join(RECORD)).map_err(io::Error::from)?;
            // A preview may be about to read the one in between.
            let _ = fs::remove_file(self.index_file(record.index.saturating_sub(2)));
        }
        for dead in writers.iter().filter(|present| present.lived_until.is_some()) {
            fs::remove_file(&dead.file)?;
        }
        Ok(next)
    }

    fn assigned_tasks(&self) -> Result<Vec<String>, Failure> {
        Ok(crate::worktree::assigned_tasks(&self.git_dir)?)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.writers_dir())?;
        let folder = File::open(&self.dir)?;
        folder.lock()?;
        Ok(folder)
    }

    fn index_file(&self, number: u64) -> PathBuf {
        self.dir.join(format!("index-{number}"))
    }

    fn writers_dir(&self) -> PathBuf {
        self.dir.join("writers")
    }
}

const RECORD: &str = "record.json";

fn read_record(dir: &std::path::Path) -> Result<Record, Failure> {
    match fs::read(dir.join(RECORD)) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| {
            Failure::new(
                Code::Setup,
                format!("the record of the run's change in {} is damaged: {error}", dir.display()),
            )
            .with_hint("commit what you want to keep by hand, and start a new run")
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Record::default()),
        Err(error) => Err(error.into()),
    }
}

fn describe(look: &Look, checkpoint: Checkpoint) -> Result<FilesNow, Failure> {
    Ok(FilesNow {
        checkpoint,
        has_edits: !look.edited.is_empty(),
        submodules: look.tracker.repo.submodules_digest()?,
        uncommitted: names(&look.record.uncommitted),
        foreign: names(&look.record.foreign),
    })
}
