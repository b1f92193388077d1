//! Stores a fork: its journal, the files that its worktrees start from, and the logs of the steps that it keeps.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use rondo_exec::WorktreeName;
use rondo_exec::actions::WORKTREE_SETUP;
use rondo_machine::{
    CheckoutTracking, Checkpoint, Entry, Event, FolderChange, Inheritance, Payload, StepPath, Worktree,
};
use rondo_sandbox::logs;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Isolation, Step};
use rondo_store::{Fork, KeptJournal, RunSetup};

use super::agents::Draft;
use super::files::KeptWorktree;
use super::journal::Renamer;
use super::start::{Kept, Start};
use super::{NewFork, Origin};
use crate::engine::{self, Handle, Proposal};
use crate::runs::Created;
use crate::runs::create::new_id;
use crate::tasks::holding;
use crate::{Error, Result, RunStatus};

/// A worktree of the fork, with the files that it starts from. Those are unset if the job's `isolation` makes it.
type Planned = (Worktree, Option<Checkpoint>);

impl Origin<'_> {
    pub(super) fn create(&self, by: &str, new: &NewFork, start: &Start, draft: Draft) -> Result<Created> {
        let Self { runtime, run: origin, repo, .. } = self;
        let Draft { job, input, crew, loop_crew, model, named, variables, mut warnings } = draft;
        let (id, engine, kept) = (new_id(), engine::of(origin), start.kept.as_ref());
        let input = Payload::store(&input, &runtime.store.blobs)?;
        let renamer = Renamer::new(&runtime.store.blobs, &origin.id, &id, origin.setup.worktrees());

        let root = runtime.stored_run(origin.setup.fork.as_ref().map_or(&origin.id, |fork| &fork.root))?;
        let mut fork = Fork {
            origin: origin.id.clone(),
            root: root.id,
            named,
            kept_until: root.created_at,
            has_own_crew: !new.crews.is_empty(),
            loop_crew,
            model,
            note: new.note.clone(),
            hold: self.hold_from_the_start(new, kept)?,
            borrowed_tasks: self.borrowed_tasks(new)?,
            bases: self.bases(kept),
            ..Fork::default()
        };
        let (mut entries, mut records, mut first_job) = (Vec::new(), Vec::new(), &job);
        if let Some(kept) = kept {
            first_job = &self.past.first_job;
            entries = self.journal(kept, &renamer, &input, &job)?;
            let inherited = Inheritance::of(first_job.clone(), &entries)
                .map_err(|why| Error::refused(format!("run {} cannot be forked there: {why}", origin.id)))?;
            (fork.step, fork.kept_until) = (Some(kept.point.step.clone()), kept.cut.kept_until());
            fork.last_kept_launch = kept_launches(&entries).max().unwrap_or_default();
            (fork.kept_usage, fork.kept_ms, records) = (inherited.usage, inherited.worked_ms, inherited.records);
            warnings.extend(self.cautions(kept)?);
        }
        warnings.extend(self.messages_not_repeated(new, kept)?);

        let (own, made) = self.worktrees(&id, &job, kept, &renamer)?;
        if own.is_some() && origin.setup.worktree.is_none() {
            let commit = self.start_commit;
            warnings.push(format!(
                "run {} worked in the checkout; the fork starts from commit {commit:.10}, without what was uncommitted",
                origin.id
            ));
        }
        let proposal = Proposal { id: &id, job: &job, is_child: false, start: Some((repo, self.start_commit)) };
        let on_workers = engine.accept(runtime, &proposal, &mut warnings)?;
        let mut lanes = Vec::new();
        if let Some(kept) = kept {
            self.copy_ignored(kept, &renamer)?;
            self.copy_changes(&id, &kept.isolated, &renamer)?;
            lanes = counterparts(&kept.lanes, &renamer)?;
        }
        for (worktree, files) in own.iter().chain(&made).chain(&lanes) {
            let name = WorktreeName::of_path(&worktree.path);
            match files {
                Some(files) => engine.files().seed(runtime, repo, &name, files)?,
                None if on_workers.is_none() => repo.keep_start(name.as_str(), &worktree.base_sha)?,
                None => {}
            }
        }
        let mut made = made.into_iter().map(|(worktree, _)| worktree);
        let mut scope = origin.setup.scope.clone();
        scope.model_id = new.model.clone().or(scope.model_id);
        let is_watched = engine::watches_checkout(&job);
        let setup = RunSetup {
            input: Some(input),
            source: origin.setup.source.clone(),
            created_by: by.into(),
            crew,
            tasks: origin.setup.tasks.clone(),
            scope,
            budget: origin.setup.budget,
            forbid_commits: origin.setup.forbid_commits,
            start_commit: Some(self.start_commit.into()),
            checkout: Some(CheckoutTracking { owner: id.clone(), is_watched, began_unwatched: false }),
            subfolder: origin.setup.subfolder.clone(),
            worktree: own.map(|(worktree, _)| worktree),
            made_worktree: made.next(),
            later_worktrees: made.collect(),
            variables,
            on_workers,
            fork: Some(Box::new(fork)),
            ..RunSetup::default()
        };

        fs::create_dir_all(runtime.home.run_dir(&id))?;
        self.link_logs(&id, &entries)?;
        // The claim comes first, so that the run never reads as interrupted.
        let claim = engine.claim(runtime, &id)?;
        let row = rondo_store::NewRun {
            id: &id,
            workspace: &origin.workspace,
            parent: None,
            drain: None,
            once: None,
            job: &job,
            setup: &setup,
            status: RunStatus::Queued,
            // Its machine is idle from the entry that ends the kept ones, and its time in the queue must count from the same.
            now: entries.last().map_or_else(|| runtime.now(), |mark| mark.at),
        };
        let run = runtime.store.create_fork(&row, &KeptJournal { first_job, entries: &entries, records: &records })?;
        Ok(Created { handle: Handle::new(runtime, run, claim), is_new: true, diagnostics: Vec::new(), warnings })
    }

    /// The kept events as the fork's own, and the one that ends them.
    fn journal(&self, kept: &Kept, renamer: &Renamer, input: &Payload, job: &Arc<FrozenJob>) -> Result<Vec<Entry>> {
        let mut entries =
            kept.cut.entries.iter().map(|entry| renamer.entry(entry, input)).collect::<Result<Vec<_>>>()?;
        let reloaded = entries.iter().rev().find_map(|entry| match &entry.event {
            Event::Reloaded { job } => Some(job),
            _ => None,
        });
        // Another model for the loop activities is no change to what they have done.
        if reloaded.unwrap_or(&self.past.first_job) != job {
            entries.push(Entry { at: kept.cut.kept_until(), event: Event::Reloaded { job: job.clone() } });
        }
        entries.push(kept.cut.mark(&self.run.id, self.runtime.now()));
        Ok(entries)
    }

    /// The fork's own worktree, and those that the kept steps made.
    fn worktrees(
        &self,
        id: &str,
        job: &FrozenJob,
        kept: Option<&Kept>,
        renamer: &Renamer,
    ) -> Result<(Option<Planned>, Vec<Planned>)> {
        let mut made = counterparts(kept.map_or(&[], |kept| &kept.worktrees), renamer)?;
        if kept.is_some() && self.run.setup.worktree.is_some() {
            return Ok((Some(made.remove(0)), made));
        }
        let makes_one = |step: &Arc<Step>| job.called_by(step).is_some_and(|it| it.runs(WORKTREE_SETUP.info.name));
        let is_isolated = job.isolation == Isolation::Worktree;
        let leaves_at_once =
            !job.job.is_graph() && job.job.steps.first().is_some_and(|it| makes_one(it) && it.when.is_none());
        if leaves_at_once && !is_isolated {
            return Ok((None, made));
        }
        // A top-level `worktree_setup` takes the run's own name.
        let is_taken = !is_isolated && job.job.steps.iter().any(makes_one);
        let name = if is_taken { WorktreeName::of_step(id, "@fork") } else { WorktreeName::of_run(id) };
        let base = match (&self.run.setup.worktree, &self.config.workflow.base_branch) {
            (Some(own), _) => own.base.clone(),
            (None, Some(base)) => Some(base.clone()),
            (None, None) => self.repo.default_branch()?,
        };
        let path = self.runtime.home.worktrees().join(&name);
        let worktree = Worktree { path, branch: name.branch(), base, base_sha: self.start_commit.into() };
        if is_isolated {
            return Ok((Some((worktree, None)), made));
        }
        // It stands in for the checkout, and no step of the job makes it.
        let mut files = self.repo.read_checkpoint(self.start_commit, self.start_commit)?;
        files.branch = Some(name.branch());
        files.cautions.changed_since_asked = kept.filter(|kept| kept.was_asked_in_checkout).map(|_| Vec::new());
        Ok((Some((worktree, Some(files))), made))
    }

    /// What the `worktree_setup` steps made that the fork runs again.
    fn bases(&self, kept: Option<&Kept>) -> BTreeMap<StepPath, Worktree> {
        let mut bases = self.run.setup.fork.as_ref().map(|fork| fork.bases.clone()).unwrap_or_default();
        for (position, entry) in self.past.journal.iter().enumerate() {
            if let Event::Finished { path, outcome, .. } = &entry.event
                && let Some(FolderChange::Entered(worktree)) = outcome.folder.as_deref()
                && kept.is_none_or(|kept| !kept.cut.keeps(position))
            {
                bases.insert(path.clone(), worktree.clone());
            }
        }
        bases
    }

    /// The tasks that the origin has taken up, or that the fork may not be the only one to work on.
    fn borrowed_tasks(&self, new: &NewFork) -> Result<Vec<String>> {
        let origin = self.run;
        let is_contested = new.crews.len() > 1 || origin.job == holding::SHIP_JOB;
        let inherited = origin.setup.fork.as_ref().map_or(&[][..], |fork| &fork.borrowed_tasks);
        let mut tasks = self.runtime.store.tasks(&origin.workspace, &[])?;
        tasks.retain(|task| {
            task.job_run_id.as_ref() == Some(&origin.id)
                || inherited.contains(&task.id)
                || (origin.setup.tasks.contains(&task.id) && (is_contested || task.job_run_id.is_some()))
        });
        Ok(tasks.into_iter().map(|task| task.id).collect())
    }

    /// Gives the fork the logs of the launches that it keeps, as links that outlast the origin's.
    fn link_logs(&self, id: &str, entries: &[Entry]) -> Result<()> {
        let home = &self.runtime.home;
        for launch in kept_launches(entries) {
            let (from, to) = (home.launch_dir(&self.run.id, launch), home.launch_dir(id, launch));
            for name in logs::ALL.into_iter().filter(|name| from.join(name).exists()) {
                fs::create_dir_all(&to)?;
                fs::hard_link(from.join(name), to.join(name))
                    .or_else(|_| fs::copy(from.join(name), to.join(name)).map(drop))?;
            }
        }
        Ok(())
    }
}

/// The fork's worktrees that stand for these of its origin.
fn counterparts(kept: &[KeptWorktree], renamer: &Renamer) -> Result<Vec<Planned>> {
    let counterpart = |kept: &KeptWorktree| {
        let worktree: Worktree = renamer.rename(&kept.worktree)?;
        let files = Checkpoint { branch: Some(worktree.branch.clone()), left_out: Vec::new(), ..kept.files.clone() };
        Ok((worktree, Some(files)))
    };
    kept.iter().map(counterpart).collect()
}

fn kept_launches(entries: &[Entry]) -> impl Iterator<Item = u64> {
    entries.iter().filter_map(|entry| match entry.event {
        Event::Finished { launch, .. } => Some(launch),
        _ => None,
    })
}
