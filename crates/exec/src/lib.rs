//! Carries out one launch: actions, agents, the turns of loops, the tool gate and the step process.

pub mod actions;
mod agents;
pub mod attach;
mod base_check;
mod check_script;
mod commit_message;
pub mod confine;
mod context;
mod folder_check;
pub mod gate;
mod hosts;
mod isolation;
pub mod landing;
mod launch;
mod launch_folder;
pub mod loops;
mod markdown;
mod path_name;
mod plan;
mod program;
mod readers;
mod request;
mod secrets;
mod spawner;
mod step_checks;
pub mod step_process;
pub mod step_secrets;
#[cfg(test)]
mod testing;
mod toolchain;
mod trackers;
pub mod trial;
mod worktree_name;
mod worktrees;

pub use check_script::refuse_hidden_failure;
pub use context::{Context, HOST_VARIABLE, Host, LAUNCH_VARIABLE, with_run_id};
pub use isolation::MergedBranch;
pub use launch::{delivers, execute, is_instant, may_write, runs_in_process, write_file};
pub use loops::contract::check as check_contract;
pub use readers::Readers;
pub use request::{Hosted, HostedCaller, HostedWorktree, Request};
pub use secrets::{PrivateFiles, SecretSources, secret_in, secret_names};
pub use trackers::Trackers;
pub use worktree_name::WorktreeName;
pub use worktrees::{KeptFiles, plan_worktree};

/// The fuzz targets.
#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use crate::check_script::fuzz::check;
    pub use crate::plan::fuzz::plan;
}
