//! Has pre-commit fetch its hooks on the untouched base, since a commit's own hooks may reach only the hosts known by then.

use std::path::PathBuf;

use rondo_git::Repo;
use rondo_machine::Failure;
use rondo_sandbox::process::Options;

use crate::Context;
use crate::confine::{Confined, Origin, Purpose, Task};

/// The Python with which pre-commit would fetch hooks for `repo`, if that is how its hooks run.
pub(super) fn installer(repo: &Repo) -> Result<Option<PathBuf>, Failure> {
    if repo.root().join(".pre-commit-config.yaml").exists() { repo.python_of_pre_commit() } else { Ok(None) }
}

/// Fetches them into the private homes. A failure is only told of: it may be that of a hook which no commit runs.
pub(super) fn fetch(context: &Context, repo: &Repo) -> Result<(), Failure> {
    let Some(python) = installer(repo)? else { return Ok(()) };
    context.activity("fetching pre-commit's hooks");
    let mut command = context.command_in(&python, repo.root());
    command.args(["-m", "pre_commit", "install-hooks"]);
    let task = Task { hook_python: Some(&python), ..Task::new(Purpose::Check, Origin::UntouchedBase, repo.root()) };
    let finished = Confined::open(context, task)?.run(context, command, Options::default())?;
    if let Some(failure) = finished.failure("pre-commit install-hooks") {
        context.activity(&failure.message);
    }
    Ok(())
}
