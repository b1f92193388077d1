//! The one set of a run's secrets, which is kept out of logs, outputs, commits and pull requests alike.

pub(crate) mod copied;
mod private_files;
mod private_text;

use std::path::{Path, PathBuf};

use rondo_git::StoredCredentials;
use rondo_machine::Failure;
use rondo_sandbox::Secret;
use rondo_spec::config::Env;
use rondo_spec::withheld::Strength;

pub use self::private_files::PrivateFiles;
pub(crate) use self::private_files::{MOST_FILES, files_to_copy};
use self::private_text::Found;
use crate::{Request, step_secrets};

/// A longer file counts as a secret of its own only in other files. Every launch would pay for the search.
const LONGEST_IN_TEXT: usize = 16 << 10;

/// Where the secrets of a run come from.
pub struct SecretSources<'a> {
    pub env: &'a Env,
    /// The names in the `secrets` of the run's steps.
    pub step_secrets: &'a [String],
    /// The values that its models and crews log in with.
    pub keys: Vec<Secret>,
    pub files: PrivateFiles<'a>,
}

impl<'a> SecretSources<'a> {
    /// Those of a launch.
    pub(crate) fn of(request: &'a Request) -> Self {
        Self {
            env: &request.execution.env,
            step_secrets: &request.step_secrets,
            keys: [request.keys(), request.crew_secrets.clone()].concat(),
            files: PrivateFiles::of(request),
        }
    }

    /// The secrets that this process has without a look at any file.
    pub(crate) fn in_variables(&self) -> Vec<Secret> {
        let of_steps = step_secrets::values(self.step_secrets);
        secret_variables(self.env).chain(self.keys.iter().cloned()).chain(of_steps).collect()
    }

    /// All secrets: also those in git's settings, in the checkout's private files, and in what `worktree` was given.
    pub fn all(&self, worktree: Option<&Path>) -> Result<Vec<Secret>, Failure> {
        let found = self.in_files(worktree)?.into_iter().filter(|(found, _)| !found.is_public(self.env));
        let found = found.map(|(found, _)| found.value);
        let mut all = self.in_variables();
        all.extend(found.filter(|value| value.len() <= LONGEST_IN_TEXT).map(|value| (value, Strength::Real)));
        Ok(all)
    }

    /// Those from files, each with the path of its file if that is an environment file which `copy` does not name.
    pub(crate) fn in_files(&self, worktree: Option<&Path>) -> Result<Vec<(Found, Option<PathBuf>)>, Failure> {
        let search = || -> Result<_, Failure> {
            let of_git = StoredCredentials::values_around(self.files.workspace)?.into_iter();
            let origin = "a credential of git's settings";
            let of_git = of_git.map(|value| Found { value, origin: Some(origin.into()), names: Vec::new() });
            let copied = worktree.map(copied::kept).transpose()?.unwrap_or_default();
            Ok(of_git.chain(copied).map(|found| (found, None)).chain(self.files.secrets()?).collect())
        };
        search().map_err(search_failed)
    }
}

/// Says why a run does not go on after `failure`.
fn search_failed(failure: Failure) -> Failure {
    Failure {
        message: format!("cannot tell which secrets to keep out of logs and commits: {}", failure.message),
        ..failure
    }
}

/// The values, in this process, of the declared secrets and of the passed variables that are named like secrets.
fn secret_variables(env: &Env) -> impl Iterator<Item = Secret> {
    let names = env.pass.iter().chain(&env.secrets);
    names.filter_map(|name| secret_in(env, name, &std::env::var(name).ok()?))
}

/// The variables that are declared as secrets, or passed and named like one.
pub fn secret_names(env: &Env) -> impl Iterator<Item = &str> {
    env.secrets.iter().chain(env.pass.iter().filter(|name| rondo_sandbox::sounds_secret(name))).map(String::as_str)
}

/// The value of the variable `name` as a secret, if it is one.
pub fn secret_in(env: &Env, name: &String, value: &str) -> Option<Secret> {
    let is_declared = env.secrets.contains(name);
    let strength = if is_declared { Strength::Real } else { rondo_sandbox::strength_of_variable(name, value)? };
    Some((value.into(), strength))
}
