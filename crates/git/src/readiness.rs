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
            let local = r#"`--mode local`; `ship_mode = "local"` under [workflow] makes that the default"#;
            failure.with_hint(format!("{remedy}, or ship with {local}")).into()
        })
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
