//! A layer over the `git` program: repositories, worktrees, checkpoints, diffs and landing, and the forge.
//!
//! Paths are relative to the root of the working tree.

mod checkpoint;
mod clean;
mod command;
mod contents;
mod credentials;
mod diff;
mod drivers;
pub mod forge;
mod hooks;
mod ignored;
mod index_file;
mod isolated;
mod landing;
mod lock;
mod origin;
mod raw_diff;
mod readiness;
mod remote;
mod removal;
mod repair;
mod replica;
mod repo;
mod settings;
mod submodules;
#[cfg(test)]
mod tests;
mod tracking;
mod tree;
mod worktree;

pub use clean::remove_all;
pub use command::GitOptions;
pub use contents::TreeEntry;
pub use credentials::StoredCredentials;
pub use diff::{Changes, DiffLimit, ReadableDiff, abridge};
pub use drivers::{Driver, DriverRunner, confine_drivers};
pub use hooks::{ConfinedHooks, HookConfiner};
pub use ignored::Ignored;
pub use landing::{Combined, Conflict, Opened, Replayed};
pub use lock::RepoLock;
pub use removal::{Deletion, Removal, discard_worktree, remove_worktree};
pub use replica::remote_key;
pub use repo::{Repo, some_of};
pub use settings::UserSettings;
pub use submodules::LeftEmpty;
pub use tracking::{
    Author, Commit, FilesNow, NewCommit, Owner, PresentFiles, Seen, Tracker, TrackerOptions, UntrackedStart, Writer,
    Writing, Written, is_set_aside,
};
pub use tree::{fingerprint, list_files};
pub use worktree::linked_git_dir;
