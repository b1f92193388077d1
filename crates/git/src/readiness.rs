//! Finds out, before any work is paid for, whether the work could be delivered.

use rondo_machine::{Code, Failure};
use rondo_spec::config::PullRequests;

use crate::Repo;
use crate::forge::{Forge, ForgeError, ForgeResult};

impl Repo {
    /// Fails unless commits can be made here.
    pub fn require_commits(&self) -> Result<(), Failure> {
        self.require_identity().map_err(|failure| {
            failure.with_hint("set `git config --global user.name NAME` and `git config --global user.email ADDRESS`")
        })?;
        self.require_signing()
    }

    /// Fails unless a pull request can be opened, and gives the forge that it would go to.
    pub fn require_forge(&self, settings: &PullRequests) -> ForgeResult<Forge> {
        self.require_remote()?;
        let reached = || -> ForgeResult<Forge> {
            let forge = Forge::of(self, settings)?;
            forge.require_access()?;
            Ok(forge)
        };
        reached().map_err(|error| {
            if matches!(error, ForgeError::Limited(_)) {
                return error;
            }
            let failure = Failure::from(error);
            let remedy = match failure.code {
                Code::Authentication => "run `gh auth login` or set GH_TOKEN".into(),
                _ => failure.hint.clone().unwrap_or_else(|| "mend that".into()),
            };
            failure.with_hint(format!("{remedy}, or ship with `--mode local`")).into()
        })
    }

    /// The first of the repository's own settings that holds a credential for a remote. Agents can read those.
    pub fn setting_with_credential(&self) -> Result<Option<String>, Failure> {
        let settings = self.git(["config", "--local", "--includes", "--list", "-z"]).run()?.names();
        let has_credential = |key: &str, value: &str| {
            let authority = value.strip_prefix("https://").and_then(|rest| rest.split('/').next()?.rsplit_once('@'));
            let is_token = |user: &str| user.contains(':') || user.contains('_') && user.len() > 30;
            (key.ends_with(".extraheader") && value.to_lowercase().starts_with("authorization"))
                || (key.starts_with("remote.") && authority.is_some_and(|(user, _)| is_token(user)))
        };
        let mut pairs = settings.iter().filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.find(|(key, value)| has_credential(key, value)).map(|(key, _)| key.into()))
    }

    /// Fails if commits are to be signed, and cannot be.
    fn require_signing(&self) -> Result<(), Failure> {
        if !self.signs_commits()? {
            return Ok(());
        }
        let trial = self.git(["commit-tree", "-S", "-m", "Trial", &self.empty_tree()?]).remote().output()?;
        if trial.succeeded() {
            return Ok(());
        }
        Err(Failure { code: Code::Setup, ..trial.failure("git cannot sign commits") }
            .with_hint("unlock or mend `user.signingKey`, or set `commit.gpgSign` to false"))
    }
}
