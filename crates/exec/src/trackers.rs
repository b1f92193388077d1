//! Finds the tracker of a working tree's change, for a launch and for whoever looks at a run from outside.

use std::path::{Path, PathBuf};

use rondo_git::{Owner, Repo, Tracker, TrackerOptions, UntrackedStart};
use rondo_machine::{CheckoutTracking, Failure};
use rondo_sandbox::Secrets;
use rondo_spec::config::Execution;
use rondo_spec::withheld::{Masks, Strength};

use crate::readers::{Readers, is_shown};
use crate::{Request, SecretSources, WorktreeName, secret_names};

/// What a run has settled about the tracking of its changes.
pub struct Trackers<'a> {
    pub workspace: &'a Path,
    pub worktrees_root: &'a Path,
    pub checkout: CheckoutTracking,
    pub start_commit: Option<&'a str>,
    pub dirty_at_start: &'a [String],
    /// The branch that the work is meant for.
    pub base: Option<&'a str>,
    pub secrets: SecretSources<'a>,
    /// These two tell which private files the run's steps could read.
    pub readers: Readers,
    pub execution: &'a Execution,
    /// The store's masks. An agent that copies one from its input has not written the text that it stands for.
    pub masks: Masks,
}

impl<'a> Trackers<'a> {
    /// Those of a launch.
    pub(crate) fn of(request: &'a Request) -> Self {
        let base = request.worktree.as_ref().and_then(|worktree| worktree.base.as_deref());
        Self {
            workspace: &request.workspace,
            worktrees_root: &request.worktrees_root,
            checkout: CheckoutTracking::of(request.checkout.as_ref(), &request.run_id),
            start_commit: request.start_commit.as_deref(),
            dirty_at_start: &request.dirty_at_start,
            base: base.or(request.workflow.base_branch.as_deref()),
            secrets: SecretSources::of(request),
            readers: request.readers,
            execution: &request.execution,
            masks: Masks::of(&request.mask_key),
        }
    }

    /// Whether Rondo made this working tree, or it is a person's.
    pub fn owner_of(&self, repo: &Repo) -> Owner {
        let is_rondos = self.worktrees_root.canonicalize().is_ok_and(|all| repo.root().parent() == Some(&all));
        if is_rondos { Owner::Rondo } else { Owner::User }
    }

    /// The tracker of the change in `repo`.
    pub fn track(&self, repo: Repo) -> Result<Tracker, Failure> {
        let owner = self.owner_of(&repo);
        let is_checkout = self.workspace.canonicalize().is_ok_and(|workspace| workspace.starts_with(repo.root()));
        let name = match owner {
            Owner::Rondo => WorktreeName::of_path(repo.root()),
            Owner::User if is_checkout => WorktreeName::of_checkout(&self.checkout.owner),
            // `workspace_path` may lead to another working tree of the user's.
            Owner::User => WorktreeName::of_step(&self.checkout.owner, &repo.root().to_string_lossy()),
        };
        let mut untracked_start = None;
        if owner == Owner::User && self.checkout.began_unwatched {
            let commit = if is_checkout { self.start_commit.map(String::from) } else { repo.head()? };
            let dirty = if is_checkout { self.dirty_at_start.to_vec() } else { Vec::new() };
            untracked_start = Some(UntrackedStart { commit, dirty });
        }
        let base = self.base.map(String::from);
        let (secrets, public) = self.secrets(&repo, owner)?;
        repo.track(name.as_str(), TrackerOptions { owner, secrets, public, base, untracked_start })
    }

    /// The values that no commit in `repo` may be given, and those that would be among them but for `env.public`.
    fn secrets(&self, repo: &Repo, owner: Owner) -> Result<(Secrets, Secrets), Failure> {
        let (in_variables, mut in_files) = (self.secrets.in_variables(), self.secrets.in_files(Some(repo.root()))?);
        // With no secret there is no mask, and files need not be searched.
        let has_masks =
            !in_variables.is_empty() || !in_files.is_empty() || secret_names(self.secrets.env).next().is_some();
        let is_hidden = |not_copied: &Option<PathBuf>| {
            not_copied.as_ref().is_some_and(|file| !is_shown(file, self.execution, self.workspace))
        };
        if in_files.iter().any(|(_, file)| is_hidden(file)) && !self.readers.see_all(repo, owner, self.execution)? {
            in_files.retain(|(_, file)| !is_hidden(file));
        }
        // A guessed one is a word that files have anyway.
        let real = in_variables.into_iter().filter(|(_, strength)| *strength == Strength::Real);
        let mut values = Vec::from_iter(real.map(|(value, _)| (value, None)));
        let (public, private): (Vec<_>, Vec<_>) =
            in_files.into_iter().map(|(found, _)| found).partition(|found| found.is_public(self.secrets.env));
        values.extend(private.into_iter().map(|found| (found.value, found.origin)));
        if has_masks {
            values.extend([Strength::Real, Strength::Guessed].map(|strength| (self.masks.start(strength), None)));
        }
        Ok((Secrets::with_origins(values)?, Secrets::new(public.into_iter().map(|found| found.value))?))
    }
}
