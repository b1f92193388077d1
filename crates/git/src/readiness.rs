//! Finds out, before any work is paid for, whether the work could be delivered.

use rondo_machine::{Code, Failure};

use crate::Repo;
use crate::forge::GitHub;

impl Repo {
    /// Fails unless commits can be made here and, with `by_pull_request`, a pull request can be opened.
    pub fn require_delivery(&self, by_pull_request: bool) -> Result<(), Failure> {
        self.require_identity().map_err(|failure| {
            failure.with_hint("set `git config --global user.name NAME` and `git config --global user.email ADDRESS`")
        })?;
        self.require_signing()?;
        if !by_pull_request {
            return Ok(());
        }
        let remote = self.require_remote()?;
        GitHub::of(self).require_access().map_err(|failure| {
            let otherwise = "or ship with `--mode local`";
            match failure.code {
                Code::Setup => Failure::new(Code::Setup, "a pull request needs `gh`, which is not on PATH")
                    .with_hint(format!("install the GitHub CLI, {otherwise}")),
                Code::Authentication => failure
                    .with_hint(format!("run `gh auth login` or set GH_TOKEN if `{remote}` is on GitHub, {otherwise}")),
                Code::Failed if failure.stderr.as_deref().is_some_and(|said| said.contains(NO_GITHUB_REMOTE)) => {
                    Failure::new(Code::Setup, format!("the remote `{remote}` is not on GitHub, as far as `gh` knows"))
                        .with_hint(format!("for GitHub Enterprise run `gh auth login --hostname HOST`, {otherwise}"))
                }
                _ => failure,
            }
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

/// How `gh` begins to say that no remote leads to a host that it is logged in to.
const NO_GITHUB_REMOTE: &str = "none of the git remotes";
