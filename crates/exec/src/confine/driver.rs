//! Runs one of git's filters or merge drivers confined: in its working tree, with an empty home and no network.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{env, fs};

use rondo_git::{Driver, Repo, StoredCredentials};
use rondo_machine::Failure;
use rondo_sandbox::Environment;
use rondo_sandbox::confine::{Mechanism, NetworkRules, Sandbox};
use rondo_sandbox::home::{Credentials, Item};
use rondo_spec::activity::Access;
use rondo_spec::config::Execution;

use super::view::View;
use crate::program::installed_program;

/// The hidden command that calls [`run_driver`] with the arguments that git gives it.
pub const DRIVER_COMMAND: &str = "__driver";
/// What tells a driver's own calls of git where they are.
const OF_GIT: [&str; 4] = ["GIT_CONFIG_NOSYSTEM", "GIT_DIR", "GIT_PREFIX", "GIT_WORK_TREE"];

/// The command line that git is to run its drivers with.
pub fn driver_command_line() -> Option<Vec<String>> {
    Some(vec![installed_program().ok()?.to_string_lossy().into(), DRIVER_COMMAND.into(), "--".into()])
}

/// Runs `driver` in the present folder, with this process's streams. `hidden` is Rondo's own files.
pub fn run_driver(driver: &Driver, execution: &Execution, hidden: &[PathBuf]) -> Result<ExitStatus, Failure> {
    let folder = env::current_dir()?;
    let declared = execution.env.pass.iter().chain(&execution.env.secrets).cloned().chain(OF_GIT.map(Into::into));
    let mut shell =
        Environment { folder: folder.clone(), declared: declared.collect(), variables: Vec::new() }.command("/bin/sh");
    shell.args(["-c", &driver.script]);
    // Where nothing can confine, no agent has been started in a repository that has drivers.
    let Ok(mechanism) = Mechanism::best() else { return Ok(shell.status()?) };

    let repo = Repo::find(&folder)?;
    let checkout = repo.as_ref().map(Repo::main_root).transpose()?.unwrap_or_else(|| folder.clone());
    let scratch = tempfile::tempdir()?;
    let home = scratch.path().join("home");
    fs::create_dir(&home)?;
    let mut view = View::of_system(&checkout, &[hidden, std::slice::from_ref(&checkout)].concat());
    view.move_home(&home, &home);
    view.add_working_folder(&folder, repo.as_ref(), if driver.writes { Access::Write } else { Access::ReadOnly })?;
    view.add_readable(execution, &checkout, &mechanism, Credentials::Withheld);
    let settings = view.git_settings(&folder, Credentials::Withheld);
    view.furnishings.insert(".gitconfig".into(), Item::File(settings.into()));
    if let Some(repo) = &repo {
        let stored = StoredCredentials::around(repo.root())?;
        super::choice::require_hidden(&stored, Some(&mechanism))?;
        repo.show_without_credentials(&scratch.path().join("git"), &stored, &mut view.files)?;
    }
    view.furnish(&home)?;
    super::set_variables(&mut shell, &view.variables);

    let sandbox = Sandbox::new(mechanism, installed_program()?, view.files);
    let guard = super::guard::Guard::before(&sandbox, repo.as_ref(), &folder, None)?;
    let status = sandbox.wrap(Path::new("/bin/sh"), &shell, &NetworkRules::closed())?.status()?;
    guard.after()?;
    Ok(status)
}
