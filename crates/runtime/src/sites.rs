//! The files of runs on workers, as the server knows them: by the checkpoints on the remote.

use std::path::{Path, PathBuf};

use rondo_exec::git::{self, Changes, Repo};
use rondo_machine::{Checkpoint, Survey, Worktree};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Isolation;
use rondo_store::{AuditEntry, OnWorkers};
use serde_json::json;

use crate::create::uses_git;
use crate::home::maker_of;
use crate::{Error, NewRun, Result, Run, RunStatus, Runtime, now};

/// The site that stands in for the user's checkout, which no worker has.
pub(crate) fn stand_in(run: &Run) -> String {
    format!("{}-checkout", run.id)
}

/// Where people find the run's work.
fn shown_site(run: &Run) -> String {
    let shown = run.setup.shown_worktree().and_then(|worktree| worktree.path.file_name());
    shown.map_or_else(|| stand_in(run), |name| name.to_string_lossy().into_owned())
}

/// A site as it is before any launch. Unset for one that a step makes, and outside a repository.
pub(crate) fn pristine(run: &Run, name: &str) -> Option<Checkpoint> {
    run.setup.shared_repo()?;
    let is_planned = name == stand_in(run) || (name == run.id && run.setup.worktree.is_some());
    let start = run.setup.start_commit.clone().filter(|_| is_planned)?;
    let (branch, tasks) = (Some(format!("rondo/{name}")), Vec::new());
    Some(Checkpoint { serial: 0, branch, fork: start.clone(), head: start.clone(), tree: start, commit: None, tasks })
}

impl Runtime {
    /// Refuses a run that workers could not carry out. `start` is the repository and the commit to start from.
    pub(crate) fn ready_for_workers(
        &self,
        new: &NewRun,
        job: &FrozenJob,
        start: Option<(&Repo, &str)>,
        warnings: &mut Vec<String>,
    ) -> Result<OnWorkers> {
        if new.parent.is_none() && !self.home.is_coordinated() {
            return Err(Error::refused(
                "`[engine] kind = \"temporal\"` needs `rondo serve`, which is not running with it",
            )
            .with_hint("start `rondo serve` on this machine, or set RONDO_SERVER to use another's"));
        }
        let repo = start.map(|(repo, _)| repo.remote_key()).transpose()?.flatten();
        match start.filter(|_| repo.is_some()) {
            Some((repo, commit)) if !repo.share_start(commit)? => warnings.push(
                "the checkout has commits that the remote's branches lack: a run that starts from it publishes them with \
                 its own, and `ship` and `worktree_setup` start without them".into(),
            ),
            Some(_) => {}
            None if job.isolation == Isolation::Worktree || uses_git(job) => {
                return Err(Error::refused(
                    "the job works with git, and workers reach a repository only by its remote",
                )
                .with_hint("add one with `git remote add origin URL`, and give it to `rondo worker --repo`"));
            }
            None => {
                warnings.push("the workspace has no git remote, so steps on workers start in an empty folder".into())
            }
        }
        Ok(OnWorkers { repo })
    }

    /// The site that holds a path of any host, the run that made it, and the rest of the path.
    pub(crate) fn site_at(&self, path: &Path) -> Result<Option<(String, Run, PathBuf)>> {
        for root in path.ancestors().filter(|root| root.parent().is_some_and(|all| all.ends_with("worktrees"))) {
            let name = root.file_name().unwrap_or_default().to_string_lossy();
            // A copy stands for its original.
            let name = name.split('+').next().unwrap_or_default();
            if let Some(maker) = self.store.run(&maker_of(root))? {
                return Ok(Some((name.into(), maker, path.strip_prefix(root).unwrap_or(path).into())));
            }
        }
        Ok(None)
    }

    pub(crate) fn has_changed_on_workers(&self, survey: &Survey) -> Result<bool> {
        let Some((name, ..)) = self.site_at(Path::new(&survey.folder))? else { return Ok(false) };
        Ok(self.store.site(&name)?.checkpoint.is_some_and(|latest| latest.tree != survey.tree))
    }

    /// The last checkpoint of a run on workers, if it has files that the run's branch lacks.
    pub fn uncommitted_on_workers(&self, run: &Run) -> Result<Option<Checkpoint>> {
        let Some(latest) = self.store.site(&shown_site(run))?.checkpoint else { return Ok(None) };
        Ok(Repo::open(&self.workspace_of(run)?.root)?.has_uncommitted(&latest)?.then_some(latest))
    }

    /// The run's worktrees, each with its host, whose latest files could not be saved to the remote.
    pub fn unsaved_sites(&self, run: &Run) -> Result<Vec<(String, String)>> {
        if run.setup.shared_repo().is_none() {
            return Ok(Vec::new());
        }
        let sites = self.store.sites_of(&run.id)?.into_iter().filter(|(_, site)| site.is_unsaved);
        Ok(sites.filter_map(|(name, site)| Some((name, site.host?))).collect())
    }

    pub(crate) fn changes_on_workers(&self, run: &Run, root: &Path) -> Result<Option<Changes>> {
        let name = shown_site(run);
        let latest = self.store.site(&name)?.checkpoint;
        if latest.is_none() && run.status.has_ended() && run.setup.shown_worktree().is_some() {
            // Its checkpoints were removed, and its branch is here.
            return Ok(git::changes(root, run.setup.shown_worktree(), None)?);
        }
        let latest = latest.or_else(|| pristine(run, &name));
        latest.map(|latest| Ok(Repo::open(root)?.changes_at(&name, &latest)?)).transpose()
    }

    /// Gives the server's checkout the branches of a run that is ending, as the embedded driver would have left them.
    /// A completed run's own branch also goes to the remote, for those who have no access to the server's disk.
    pub(crate) fn bring_home(&self, run: &Run, status: RunStatus) -> Result<()> {
        let root = self.workspace_of(run)?.root;
        for (name, record) in self.store.sites_of(&run.id)? {
            let Some(latest) = record.checkpoint else { continue };
            let has_commits = latest.head != latest.fork;
            if let (true, Some(branch)) = (name == stand_in(run), latest.branch.clone()) {
                if latest.commit.is_none() {
                    continue;
                }
                let (path, base_sha) = (self.home.worktrees().join(&name), latest.fork.clone());
                self.store.note_worktree(&run.id, &json!(Worktree { path, branch, base: None, base_sha }))?;
            }
            let share =
                status == RunStatus::Completed && has_commits && !record.is_unsaved && pristine(run, &name).is_some();
            // The work is safe in its checkpoint, so this does not keep the run from ending.
            if let Err(failure) = Repo::open(&root).and_then(|repo| repo.adopt(&name, &latest, share)) {
                self.store.audit(&AuditEntry {
                    at: now(),
                    workspace: run.workspace.clone(),
                    run: Some(run.id.clone()),
                    step: None,
                    event: "branch.not_delivered".into(),
                    detail: json!({ "branch": latest.branch, "checkpoint": latest.commit, "error": failure.message }),
                })?;
            }
        }
        Ok(())
    }

    /// Removes a run's checkpoints from the remote, except those with uncommitted work. Gives their sites' names.
    pub(crate) fn drop_sites(&self, run: &Run, dry_run: bool) -> Result<Vec<String>> {
        let mut dropped = Vec::new();
        for (name, record) in self.store.sites_of(&run.id)? {
            let Some(latest) = record.checkpoint.filter(|latest| latest.commit.is_some()) else { continue };
            // A repository or remote that is out of reach keeps its checkpoints for another time.
            let Ok(repo) = Repo::open(&self.workspace_of(run)?.root) else { continue };
            let is_committed = matches!(repo.has_uncommitted(&latest), Ok(false));
            if is_committed && (dry_run || repo.drop_checkpoints(&name).is_ok()) {
                if !dry_run {
                    self.store.forget_site(&name)?;
                }
                dropped.push(name);
            }
        }
        Ok(dropped)
    }
}
