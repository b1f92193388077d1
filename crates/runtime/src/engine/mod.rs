//! Moving a run on.
//!
//! An [`Engine`] turns the loop of events and commands for a run: [`embedded`] in a process on this machine, and
//! [`workers`] through the cluster's coordinator. Both journal with [`JournalledMachine`] and prepare launches with
//! [`Preparer`], so that a rule about journals, crews or policy lives once. Nothing outside this folder asks which
//! engine a run has.

mod accounts;
mod children;
mod control;
pub mod embedded;
mod expressions;
mod follower;
mod fork;
mod journal;
mod launch;
mod launch_locks;
pub(crate) mod leftovers;
pub mod notifier;
mod prepare;
mod rejections;
mod related_checks;
mod replay;
mod settings;
mod trial;
pub mod workers;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_exec::WorktreeName;
use rondo_git::{Changes, Repo};
use rondo_machine::{CheckoutTracking, Checkpoint, FilesToApprove, LeftOut, StepRecord, Worktree};
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_store::OnWorkers;

pub use self::accounts::Account;
pub use self::control::Handle;
pub(crate) use self::control::{
    Postable, abandoned_runs, as_it_reads, cancel, current, lacking_variables, needs_person, post, take_up, wake,
    why_left,
};
pub use self::follower::Follower;
pub(crate) use self::fork::{takes_forks_crew, was_never_released, with_descendants};
pub use self::journal::{Committed, JournalledMachine, Slot};
pub use self::launch::{guarded, run_here};
pub use self::launch_locks::{LockWaiter, LoopFolders};
pub(crate) use self::prepare::watches_checkout;
pub use self::prepare::{Preparer, uses_git};
pub(crate) use self::rejections::are_side_by_side;
pub use self::replay::StepHistory;
pub use self::replay::mark_if_damaged;
pub(crate) use self::replay::{past, replay};
pub(crate) use self::settings::{secrets_of, take_present_check};
pub(crate) use self::trial::NAME as TRIAL;
pub use self::trial::Trial;
use crate::{Result, Run, RunStatus, Runtime};

/// What differs between the engines, as any process sees them.
pub(crate) trait Engine: Sync {
    /// Refuses a run that this engine could not carry out, and readies what it needs for one that it can. Gives what the run's setup must record, if anything.
    fn accept(&self, runtime: &Runtime, proposal: &Proposal, warnings: &mut Vec<String>) -> Result<Option<OnWorkers>>;

    /// Takes the right to drive a run in this process, if that can be had.
    fn claim(&self, runtime: &Runtime, run_id: &str) -> io::Result<Option<File>>;

    /// What moves the run on without being asked to.
    fn attendance(&self, runtime: &Runtime, run: &Run) -> Result<Attendance>;

    /// Says that the store holds something for the run to do.
    fn notify(&self, runtime: &Runtime, run: &Run) -> Result<()>;

    /// Lets the run go on without the calling process. `claim` is what [`Self::claim`] gave.
    fn detach(&self, runtime: &Runtime, run: &Run, claim: Option<File>) -> Result<()>;

    /// How long a run may be queued merely on its way to this engine, which is not worth telling of.
    fn start_delay(&self) -> Duration;

    /// What may keep a run in the queue, for a person who waits for it.
    fn why_queued(&self) -> &'static str;

    /// Whether agents run on this machine, so that a CLI which is missing here is missing for them.
    fn runs_agents_here(&self) -> bool;

    fn files(&self) -> &'static dyn RunFiles;
}

/// Lets a person edit some files in a folder, and returns when they are done.
pub type Editor<'a> = &'a mut dyn FnMut(&Path, &[PathBuf]) -> Result<()>;

/// A run's files, wherever its engine keeps them.
pub(crate) trait RunFiles {
    /// What the run changed in one of its worktrees or, with none, in the folder that it was started in. `None` outside
    /// a git repository.
    fn changes(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Option<Changes>>;

    /// What its steps wrote there that cannot be committed, as of the last checkpoint.
    fn left_out(&self, runtime: &Runtime, run: &Run, worktree: Option<&Worktree>) -> Result<Vec<LeftOut>>;

    /// Whether the files differ from those that a person was asked about.
    fn have_changed(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove) -> Result<bool>;

    /// Has a person edit the files that they were asked about, so that their edits are part of the change. `edit` gets
    /// the folder and the changed files in it.
    fn edit(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove, edit: Editor) -> Result<()>;

    /// A repository that has the tree which a person was asked about, and the commit at which the work began, if any.
    fn asked_tree(&self, runtime: &Runtime, run: &Run, asked_about: &FilesToApprove) -> Result<(Repo, Option<String>)>;

    /// A checkpoint of the working tree that holds a step's `folder`, if that is of the workspace's repository.
    fn checkpoint_at(&self, runtime: &Runtime, run: &Run, folder: &Path) -> Result<Option<Checkpoint>>;

    /// The latest checkpoint of the worktree `name`, with its commits brought into `repo`. `None` once it is removed.
    fn last_checkpoint(&self, runtime: &Runtime, repo: &Repo, name: &WorktreeName) -> Result<Option<Checkpoint>>;

    /// Has the worktree `name`, which does not exist yet, built from `files` when a step needs it.
    fn seed(&self, runtime: &Runtime, repo: &Repo, name: &WorktreeName, files: &Checkpoint) -> Result<()>;

    /// Whether worktrees are on this machine.
    fn are_local(&self) -> bool;

    /// Removes what is kept for the run on other machines, and gives the names of the worktrees that it was for.
    fn release(&self, runtime: &Runtime, run: &Run, dry_run: bool) -> Result<Vec<String>>;
}

/// Who is seeing to a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attendance {
    /// Nobody. If it has something to do, it needs a resume or a tick.
    Nobody,
    /// A process holds it, and acts at once on whatever happens to it.
    Held,
    /// No process holds it, and its engine has work for it: it is queued, under way, or waits for quota.
    Scheduled,
    /// Its engine has nothing to do for it now, and will take it up when it has.
    Idle,
}

/// A run that is about to be created.
pub(crate) struct Proposal<'a> {
    pub id: &'a str,
    pub job: &'a FrozenJob,
    pub is_child: bool,
    /// The repository, and the commit to start from.
    pub start: Option<(&'a Repo, &'a str)>,
}

/// A worktree on a worker, whose latest files could not be saved to the remote.
#[derive(Debug)]
pub struct UnsavedWorktree {
    pub name: String,
    /// The worker that has it.
    pub host: String,
}

/// What an engine tells whoever watches a run, once it is on disk.
#[derive(Debug, Clone, Copy)]
pub enum Update<'a> {
    Status(RunStatus),
    Steps(&'a [StepRecord]),
}

/// The name of one of a run's worktrees or, with none, of the working tree that the run was started in.
fn worktree_name(run: &Run, worktree: Option<&Worktree>) -> WorktreeName {
    match worktree.or(run.setup.inherited_worktree()) {
        Some(worktree) => WorktreeName::of_path(&worktree.path),
        None => WorktreeName::of_checkout(&CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id).owner),
    }
}

/// The engine of a run, which never changes.
pub(crate) fn of(run: &Run) -> &'static dyn Engine {
    match run.setup.on_workers {
        Some(_) => &workers::Workers,
        None => &embedded::Embedded,
    }
}

/// The engine that `config` asks for.
pub(crate) fn configured(config: &Config) -> &'static dyn Engine {
    match config.temporal {
        Some(_) => &workers::Workers,
        None => &embedded::Embedded,
    }
}

/// Takes `[engine]` out of `config` where that does not apply: when a run is to stay on this machine, or goes with an
/// `earlier` one that does, as a child goes with its parent.
pub(crate) fn settle(config: &mut Config, stays_here: bool, earlier: Option<&Run>) {
    if stays_here || earlier.is_some_and(|run| run.setup.on_workers.is_none()) {
        config.temporal = None;
    }
}
