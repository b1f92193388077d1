//! The one place where code that an agent could have written is confined: the agent, checks, hooks and `setup`.

mod choice;
mod driver;
mod guard;
mod homes;
mod hooks;
mod network;
mod open;
mod origin;
mod scratch;
mod state;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use rondo_agents::AgentProgram;
use rondo_git::{ConfinedHooks, Repo};
use rondo_machine::Failure;
use rondo_sandbox::confine::{Mechanism, NetworkRules, Sandbox};
use rondo_sandbox::home::Furnishings;
use rondo_sandbox::process::{self, Finished, Options};
use rondo_spec::activity::Access;
use tempfile::TempDir;

pub(crate) use self::choice::choose_for_agent;
pub use self::choice::{choose, require_hidden_credentials};
pub use self::driver::{DRIVER_COMMAND, driver_command_line, run_driver};
use self::guard::Guard;
use self::homes::{Homes, Trust};
pub(crate) use self::homes::{has_checked_a_base, learned_folder, uninstall_from_clean_home};
pub(crate) use self::hooks::HookSandbox;
use self::network::WayOut;
pub(crate) use self::origin::Origin;
pub(crate) use self::scratch::{make_scratch, remove_abandoned_scratch};
use self::state::ProgramState;
pub(crate) use self::view::locate;
use crate::Context;

/// Why a command runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// An agent's program, or one that `proc.spawn` starts for it.
    Agent,
    Check,
    Hook,
    Setup,
}

/// What is to be confined.
pub(crate) struct Task<'a> {
    pub purpose: Purpose,
    pub origin: Origin,
    /// The folder that it works in: the root of a worktree, or else the step's own.
    pub folder: &'a Path,
    pub access: Access,
    /// What else it must be able to read.
    pub readable: &'a [&'a Path],
    /// Its folder for temporary files, if it has one already.
    pub scratch: Option<&'a Path>,
    /// An agent's program.
    pub program: Option<&'a AgentProgram<'a>>,
    pub hooks: Option<&'a ConfinedHooks<'a>>,
    /// The Python that the user's hooks run, whose environment may lie in the checkout.
    pub hook_python: Option<&'a Path>,
}

impl<'a> Task<'a> {
    /// One that may write `folder`, and needs nothing else.
    pub fn new(purpose: Purpose, origin: Origin, folder: &'a Path) -> Self {
        Self {
            purpose,
            origin,
            folder,
            access: Access::Write,
            readable: &[],
            scratch: None,
            program: None,
            hooks: None,
            hook_python: None,
        }
    }
}

/// Runs the commands of one task.
pub(crate) struct Confined {
    pub purpose: Purpose,
    pub origin: Origin,
    /// Unset under `sandbox = "off"`, and for an agent that its provider's sandbox holds.
    inside: Option<Inside>,
}

/// A task's sandbox, with what its commands need there.
struct Inside {
    sandbox: Sandbox,
    /// The variables to set, or to remove.
    variables: Vec<(OsString, Option<OsString>)>,
    /// The folders to add at the end of `PATH`.
    programs: Vec<PathBuf>,
    homes: Homes,
    furnishings: Furnishings,
    state: ProgramState,
    repo: Option<Repo>,
    /// Where steps start in the task's folder.
    start: PathBuf,
    /// The workspace's `config.toml`.
    config: PathBuf,
    /// The folders that last as long as the sandbox.
    _temporary: Vec<TempDir>,
}

/// A command that runs confined. It is to be kept until that has ended.
pub(crate) struct Wrapped {
    pub command: Command,
    _way_out: Option<WayOut>,
}

impl Confined {
    /// Prepares the sandbox for `task`. Fails if nothing here can confine it.
    pub fn open(context: &Context, task: Task) -> Result<Self, Failure> {
        let inside = match (choice::mechanism(context.request.execution.sandbox), task.purpose) {
            // `choose_for_agent` has found that its provider's sandbox will do.
            (Err(_) | Ok(Some(Mechanism::Seatbelt)), Purpose::Agent) if task.program.is_some() => None,
            (mechanism, _) => mechanism?.map(|mechanism| open::prepare(context, &task, mechanism)).transpose()?,
        };
        Ok(Self { purpose: task.purpose, origin: task.origin, inside })
    }

    /// Where an agent's program keeps its sessions, if not where the user's does.
    pub fn sessions(&self) -> Option<&Path> {
        self.inside.as_ref()?.state.sessions.as_deref()
    }

    /// Runs a command from [`Context::command`] under the launch's limits.
    pub fn run(&self, context: &Context, command: Command, options: Options) -> Result<Finished, Failure> {
        let Some(inside) = &self.inside else { return context.run(command, options) };
        let wrapped = self.wrap(context, command)?;
        let (finished, synced) = inside.state.during(|| self.guarding(|| context.run(wrapped.command, options)));
        if finished.as_ref().is_ok_and(|finished| finished.exit_code() == Some(0)) {
            context.refusals.forget_lacking();
        }
        // The work is done, and is not failed for what follows it.
        if let Err(failure) = synced {
            context.activity(&failure.message);
        }
        if let Err(error) = inside.homes.hand_down(Trust::of(self.purpose, self.origin), &inside.furnishings) {
            context.activity(&format!("not all that was downloaded could be copied to the agents' home: {error}"));
        }
        finished
    }

    /// Makes a command that runs `command` in the sandbox.
    pub fn wrap(&self, context: &Context, mut command: Command) -> Result<Wrapped, Failure> {
        let Some(Inside { sandbox, variables, programs, .. }) = &self.inside else {
            return Ok(Wrapped { command, _way_out: None });
        };
        set_variables(&mut command, variables);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
        let folders = env::split_paths(path.unwrap_or("/usr/bin:/bin".as_ref())).chain(programs.iter().cloned());
        let path = env::join_paths(folders).map_err(io::Error::other)?;
        command.env("PATH", &path).env(view::SEARCH_PATH, &path);
        // The sandbox would report a missing program as an ordinary exit code.
        let folder = command.get_current_dir().unwrap_or(&context.request.folder);
        let program = which::which_in(command.get_program(), Some(path), folder)
            .map_err(|_| process::cannot_start(&command, &io::ErrorKind::NotFound.into()))?;
        context.refusals.forget_lacking();
        let way_out = network::open(context, (self.purpose, self.origin), sandbox.mechanism(), &mut command)?;
        let open = NetworkRules::default();
        let command = sandbox.wrap(&program, &command, way_out.as_ref().map_or(&open, |way| &way.network.rules))?;
        Ok(Wrapped { command, _way_out: way_out })
    }

    /// Does `work`, which runs commands in the sandbox. Fails if they changed settings that the sandbox cannot protect.
    fn guarding<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let Some(inside) = &self.inside else { return work() };
        let guard = Guard::before(&inside.sandbox, inside.repo.as_ref(), &inside.start, Some(&inside.config))?;
        let result = work();
        guard.after().and(result)
    }
}

impl Trust {
    fn of(purpose: Purpose, origin: Origin) -> Self {
        match (purpose, origin) {
            (Purpose::Setup, Origin::UntouchedBase) => Self::Setup,
            (Purpose::Check, Origin::UntouchedBase) => Self::Base,
            (_, Origin::Committed) => Self::Clean,
            _ => Self::Work,
        }
    }
}

fn set_variables(command: &mut Command, variables: &[(OsString, Option<OsString>)]) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
