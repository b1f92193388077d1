//! The branch that changes are meant for: in this repository, or at its remote.

use rondo_git::Repo;
use rondo_machine::{Code, Failure};

pub(crate) struct Target {
    pub repo: Repo,
    pub name: String,
    /// The remote whose branch it is. Unset for the repository's own.
    pub remote: Option<String>,
}

impl Target {
    /// `origin/main` or `main`.
    pub fn reference(&self) -> String {
        match &self.remote {
            Some(remote) => format!("{remote}/{}", self.name),
            None => self.name.clone(),
        }
    }

    /// The commit that it is on now. The caller must not hold the repository's lock.
    pub fn tip(&self) -> Result<String, Failure> {
        let (tip, place) = match &self.remote {
            Some(remote) => (self.repo.fetch(remote, &self.name)?, format!("at `{remote}`")),
            None => (self.repo.tip(&self.name)?, "here".into()),
        };
        tip.ok_or_else(|| {
            Failure::new(Code::Setup, format!("the base branch `{}` does not exist {place}", self.name))
                .with_hint("create it, or name another in the `base` input or in [workflow] base_branch")
        })
    }

    /// The working tree whose files move with it.
    pub(super) fn checkout(&self) -> Result<Option<Repo>, Failure> {
        if self.remote.is_some() {
            return Ok(None);
        }
        let lock = self.repo.lock()?;
        self.repo.undo_cut_off_move(&lock)?;
        self.repo.working_tree_of(&self.name, &lock)
    }

    /// Moves it up to the commit `to`, unless it has left `from`.
    pub(super) fn advance(&self, from: &str, to: &str) -> Result<(), Failure> {
        let lock = self.repo.lock()?;
        match &self.remote {
            Some(remote) => self.repo.land_on_remote(remote, &self.name, from, to, &lock),
            None => self.repo.fast_forward(&self.name, from, to, &lock),
        }
    }
}
