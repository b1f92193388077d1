//! A layer over the `git` program: repositories, worktrees, checkpoints, diffs and landing, and the forge.
//!
//! Paths are relative to the root of the working tree.

mod changes;
mod checkpoint;
mod command;
mod commit;
pub mod forge;
mod land;
mod lock;
mod remote;
mod removal;
mod replica;
mod repo;
#[cfg(test)]
mod tests;
mod tree;
mod worktree;

pub use changes::{Changes, changes};
pub use command::GitOptions;
pub use commit::{Commit, Include};
pub use lock::RepoLock;
pub use removal::{Removal, discard_worktree, remove_worktree};
pub use replica::remote_key;
pub use repo::{Repo, some_of};
pub use tree::{fingerprint, list_files};
