//! Carries out one launch: actions, agents, the turns of loops, the tool gate and the step process.

pub mod actions;
mod agents;
mod context;
pub mod gate;
mod launch;
mod launch_folder;
mod loops;
mod plan;
mod program;
mod request;
mod spawner;
pub mod step_process;
#[cfg(test)]
mod testing;
mod worktree_name;
mod worktrees;

pub use context::{Context, HOST_VARIABLE, Host, LAUNCH_VARIABLE};
pub use launch::{execute, is_instant, runs_in_process};
pub use loops::contract::check as check_contract;
#[cfg(any(test, feature = "fuzz"))]
pub use plan::fuzz;
pub use request::{Hosted, HostedWorktree, Request};
pub use worktree_name::WorktreeName;
pub use worktrees::plan_worktree;

// TEMPORARY: the old paths and names, until the crates above use the new ones. It runs to the end of this file.
pub use old_paths::*;
mod old_paths {
    pub use rondo_agents::AgentCall;
    pub use rondo_sandbox::process::inside_step;
    pub use rondo_sandbox::{Stop, bubblewrap as sandbox, logs};

    pub mod agent {
        pub use rondo_agents::{knows_cost, locate, locate_from};
    }

    pub mod git {
        pub use rondo_git::{Changes, Removal, Repo, changes, fingerprint, remote_key, remove_worktree, some_of};

        pub use crate::{HostedWorktree as Site, plan_worktree};

        impl Site {
            pub fn discard(path: &std::path::Path) -> Result<(), rondo_machine::Failure> {
                rondo_git::discard_worktree(path)
            }
        }
    }

    pub mod process {
        pub use rondo_sandbox::BASE_ENVIRONMENT;
    }
}
