//! Finds the tracker of a working tree's change, for a launch and for whoever looks at a run from outside.

use std::path::Path;

use rondo_git::{Owner, Repo, Tracker, TrackerOptions, UntrackedStart};
use rondo_machine::{CheckoutTracking, Failure};
use rondo_sandbox::Secrets;
use rondo_spec::withheld::{Masks, Strength};

use crate::{Request, SecretSources, WorktreeName, secret_names, secrets};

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
        let secrets = self.secrets(repo.root())?;
        repo.track(name.as_str(), TrackerOptions { owner, secrets, base, untracked_start })
    }

    /// The values that no commit in the working tree at `root` may be given.
    fn secrets(&self, root: &Path) -> Result<Secrets, Failure> {
        let all = self.secrets.all(None);
        // A guessed one is a word that files have anyway.
        let real = all.iter().filter(|(_, strength)| *strength == Strength::Real).map(|(value, _)| value.clone());
        let mut values = Vec::from_iter(real.chain(secrets::copied::kept(root)));
        // With no secret there is no mask, and files need not be searched.
        if !values.is_empty() || !all.is_empty() || secret_names(self.secrets.env).next().is_some() {
            values.extend([Strength::Real, Strength::Guessed].map(|strength| self.masks.start(strength)));
        }
        Secrets::new(values)
    }
}
