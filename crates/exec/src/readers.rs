//! Tells whether a run's steps could read a private file that `copy` does not give them. If none could, nothing in it
//! can have leaked.

use std::env;
use std::path::{Path, PathBuf};

use rondo_git::{Owner, Repo};
use rondo_machine::Failure;
use rondo_sandbox::confine::Confinement;
use rondo_spec::activity::Kind;
use rondo_spec::config::Execution;
use rondo_spec::frozen::FrozenJob;
use serde::{Deserialize, Serialize};

use crate::confine::{choose, locate};

/// Of the programs that a job runs, the kind that sees most of the checkout.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readers {
    /// Environment files are hidden from them.
    Agents,
    /// They read the files of the working tree in which they run.
    Checks,
    /// They are not confined. It is also what is assumed of an unknown job.
    #[default]
    ShellSteps,
}

impl Readers {
    /// Those of one job. An action that may lead to a check counts as one.
    pub fn of(job: &FrozenJob) -> Self {
        let kinds = job.all_activities().map(|activity| match &activity.kind {
            Kind::Action(call) if call.action == "local_shell" => Self::ShellSteps,
            Kind::Action(call) if call.action == "git_commit" => Self::Agents,
            Kind::Action(_) | Kind::Loop(_) => Self::Checks,
            Kind::Agent(_) | Kind::Approval | Kind::Quiz(_) => Self::Agents,
        });
        kinds.max().unwrap_or(Self::Agents)
    }

    /// Whether steps that work in `repo` could read all of the checkout's private files.
    pub(crate) fn see_all(self, repo: &Repo, owner: Owner, execution: &Execution) -> Result<bool, Failure> {
        if self == Self::ShellSteps || (owner == Owner::User && (self == Self::Checks || repo.runs_programs()?)) {
            return Ok(true);
        }
        // A provider's own sandbox hides no files.
        Ok(!matches!(choose(execution.sandbox, None), Ok(Confinement::Bubblewrap | Confinement::Landlock)))
    }
}

/// Whether the user's settings show `file` to confined code, by a path in them or in a variable that they pass.
pub(crate) fn is_shown(file: &Path, execution: &Execution, workspace: &Path) -> bool {
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let listed = execution.readable.iter().chain(&execution.writable).map(|path| locate(path, &home, workspace));
    let passed = execution.env.pass.iter().filter_map(env::var_os).map(PathBuf::from).filter(|path| path.is_absolute());
    let real = file.canonicalize().unwrap_or_else(|_| file.into());
    listed.chain(passed).filter_map(|path| path.canonicalize().ok()).any(|path| real.starts_with(path))
}
