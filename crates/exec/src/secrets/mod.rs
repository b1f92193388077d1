//! The one set of a run's secrets, which is kept out of logs, outputs, commits and pull requests alike.

pub(crate) mod copied;
mod private_files;
mod private_text;

use std::path::Path;

use rondo_git::StoredCredentials;
use rondo_sandbox::Secret;
use rondo_spec::config::Env;
use rondo_spec::withheld::Strength;

pub use self::private_files::PrivateFiles;
pub(crate) use self::private_files::{MOST_FILES, files_to_copy};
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
    pub fn all(&self, worktree: Option<&Path>) -> Vec<Secret> {
        // Where git cannot read the repository, no step that runs an agent or commits can work either.
        let mut found = StoredCredentials::values_around(self.files.workspace).unwrap_or_default();
        found.extend(self.files.secrets().unwrap_or_default());
        found.extend(worktree.map(copied::kept).unwrap_or_default());
        found.retain(|value| value.len() <= LONGEST_IN_TEXT);
        let mut all = self.in_variables();
        all.extend(found.into_iter().map(|value| (value, Strength::Real)));
        all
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
