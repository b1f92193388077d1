//! What a run's worktrees held when some step began, as far as the checkpoints in its journal tell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rondo_exec::WorktreeName;
use rondo_machine::{
    Cautions, Checkpoint, CheckpointRef, Chore, Cut, DeliveryWay, Ending, Evidence, FolderChange, ForkPoint,
    IgnoredPlace, Launch, PastLaunch, PastStep, StepPath, Work, Worktree,
};
use rondo_store::StepFilter;
use serde_json::Value;

use super::isolated::{Isolated, IsolatedStep};
use super::start::{Kept, Obstacle};
use super::{Origin, ignored, siblings};
use crate::{Result, Run, engine};

/// A worktree of the origin, and what it held.
pub(super) struct KeptWorktree {
    pub worktree: Worktree,
    pub files: Checkpoint,
    /// Whether a step that the fork keeps has written there.
    pub was_written: bool,
    /// What those steps wrote there that git ignores.
    pub ignored: Vec<IgnoredPlace>,
}

/// A working tree that steps use.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Checkout,
    Worktree(WorktreeName),
    /// The lane of the isolated step with this path. Others use it before and after.
    Lane(StepPath),
    /// A folder that only a `workspace_path` leads to.
    Elsewhere,
}

/// What one launch had to do with the files of its place.
pub(super) struct Visit<'a> {
    pub step: &'a StepPath,
    /// Positions in the journal. A launch that has not ended, or whose child outlived it, has the greatest `ended`.
    pub began: usize,
    pub ended: usize,
    pub is_kept: bool,
    /// Unset for a chore that only makes or removes a lane.
    pub uses_files: bool,
    pub writes: bool,
    /// Whether what it wrote is in its checkpoint, or in that of a writer beside it.
    pub is_watched: bool,
    /// Whether a person was asked about the files.
    asks: bool,
    pub checkpoint: Option<CheckpointRef>,
    /// The ignored files that steps had written there by its end, if it tells.
    pub ignored: Option<Vec<IgnoredPlace>>,
}

/// All launches of a run, sorted by where they worked.
pub(super) struct Survey<'a> {
    pub visits: BTreeMap<Place, Vec<Visit<'a>>>,
    /// The worktrees that the kept ones have made.
    made: Vec<Worktree>,
    isolated: Isolated,
}

impl Origin<'_> {
    /// Goes through the run's launches, of which `cut` keeps some.
    pub(super) fn survey(&self, cut: &Cut) -> Result<Survey<'_>> {
        let mut made = Vec::from_iter(self.run.setup.worktree.clone());
        let mut visits: BTreeMap<Place, Vec<Visit>> = BTreeMap::new();
        let mut isolated = Isolated::default();
        for launch in &self.past.launches {
            let (mut place, visit) = self.visit(launch, cut)?;
            if let Place::Worktree(name) = &place
                && let Some(tenant) = isolated.tenant_of(name)
            {
                place = Place::Lane(tenant.clone());
            }
            self.note_chore(&mut isolated, launch, visit.is_kept)?;
            if visit.is_kept
                && let Some(FolderChange::Entered(worktree)) =
                    self.past.outcome_of(launch).and_then(|it| it.folder.as_deref())
                && made.iter().all(|known| known.path.file_name() != worktree.path.file_name())
            {
                made.push(worktree.clone());
            }
            visits.entry(place).or_default().push(visit);
        }
        for worktree in self.run.setup.worktrees() {
            if let Some(visits) = visits.get_mut(&place_of(worktree)) {
                siblings::spot_readers(&worktree.base_sha, visits);
            }
        }
        Ok(Survey { visits, made, isolated })
    }

    /// Adds to a cut the files of each worktree that it has made. `later` are the items and branches that it keeps out of
    /// turn.
    pub(super) fn files_at(&self, point: &ForkPoint, cut: Cut, later: &[&PastStep]) -> Result<Result<Kept, Obstacle>> {
        let Survey { mut visits, made, mut isolated } = self.survey(&cut)?;
        self.take_in_mends(&mut isolated)?;
        // A lane that one of those never gave up is free for the steps that run again.
        for (_, step) in isolated.steps.iter_mut().filter(|(path, _)| later.iter().any(|it| path.is_within(&it.path))) {
            step.is_inside = false;
        }

        let is_tracked =
            |place: &Place| matches!(place, Place::Lane(_)) || made.iter().any(|it| place_of(it) == *place);
        let untracked = visits.iter().filter(|(place, _)| !is_tracked(place));
        let written = untracked.flat_map(|(place, visits)| visits.iter().map(move |visit| (place, visit)));
        if let Some((place, first)) = written.filter(|(_, it)| it.is_kept && it.writes).min_by_key(|(_, it)| it.began) {
            let place = if *place == Place::Checkout { "in the checkout" } else { "outside the run's worktrees" };
            let why = format!("`{}` worked {place}, so the files of that moment are not known", first.step);
            return Ok(Err(Obstacle { why, clear_up_to: Some(first.began) }));
        }
        let mut worktrees = Vec::new();
        for worktree in made {
            let visits = visits.get(&place_of(&worktree)).map_or(&[][..], Vec::as_slice);
            match self.files_of(worktree, None, visits, point)? {
                Ok(kept) => worktrees.push(kept),
                Err(obstacle) => return Ok(Err(obstacle)),
            }
        }
        let mut lanes = Vec::new();
        for (path, step) in isolated.steps.iter().filter(|(_, step)| step.is_inside) {
            let mut visits = visits.remove(&Place::Lane(path.clone())).unwrap_or_default();
            visits.retain(|visit| visit.began >= step.since);
            match self.files_of(step.worktree.clone(), Some(step), &visits, point)? {
                Ok(kept) => lanes.push(kept),
                Err(obstacle) => return Ok(Err(obstacle)),
            }
        }
        let was_asked_in_checkout = visits.get(&Place::Checkout).into_iter().flatten().any(|it| it.is_kept && it.asks);
        Ok(Ok(Kept { point: point.clone(), cut, worktrees, lanes, isolated, was_asked_in_checkout }))
    }

    /// The files of one worktree after the launches that are kept, and before any other has written there.
    fn files_of(
        &self,
        worktree: Worktree,
        tenant: Option<&IsolatedStep>,
        visits: &[Visit],
        point: &ForkPoint,
    ) -> Result<Result<KeptWorktree, Obstacle>> {
        let next = visits.iter().find(|it| !it.is_kept && (it.writes || it.step.is_within(&point.step)));
        let barrier = next.map_or(usize::MAX - 1, |next| next.began);
        let writers: Vec<_> = visits.iter().filter(|it| it.is_kept && it.writes).collect();
        if let Some(late) = writers.iter().find(|writer| writer.ended > barrier) {
            let beside = next.map(|next| format!(" while `{}` worked there", next.step)).unwrap_or_default();
            let why = format!(
                "`{}` was writing in the same folder{beside}, so the files of that moment are not known",
                late.step
            );
            return Ok(Err(Obstacle { why, clear_up_to: Some(late.began.min(barrier)) }));
        }
        let saved: Vec<_> =
            visits.iter().filter(|it| it.is_kept && it.ended <= barrier && it.checkpoint.is_some()).collect();
        // Writers that work at the same time share the checkpoint of the last to end.
        if let Some(unsaved) = writers.iter().filter(|it| it.checkpoint.is_none()).max_by_key(|it| it.ended)
            && !saved.iter().any(|it| it.began >= unsaved.ended || (it.writes && it.ended > unsaved.began))
        {
            let why = format!("no checkpoint holds the files as `{}` left them", unsaved.step);
            return Ok(Err(Obstacle { why, clear_up_to: Some(unsaved.began) }));
        }

        let (name, engine) = (WorktreeName::of_path(&worktree.path), engine::of(self.run).files());
        let (latest, base, tip) = match (engine.last_checkpoint(self.runtime, &self.repo, &name)?, tenant) {
            // A lane's latest record may be another step's.
            (_, Some(step)) if self.has_commit(&step.tip) => {
                let cautions = Cautions { changed_since_asked: None, ..step.start.cautions.clone() };
                (Checkpoint { cautions, ..Checkpoint::default() }, &step.start.commit, &step.tip)
            }
            (Some(latest), None) => (latest, &worktree.base_sha, &worktree.base_sha),
            _ => return Ok(Err(Obstacle { why: "`rondo gc` has removed its checkpoints".into(), clear_up_to: None })),
        };
        // Launches that overlap may be journalled in another order than their checkpoints were taken in.
        let last_began = saved.iter().max_by_key(|it| it.ended).map_or(0, |last| last.began);
        let mut commit = None;
        for visit in saved.iter().filter(|it| it.ended > last_began) {
            let Some(CheckpointRef { commit: other, .. }) = &visit.checkpoint else { continue };
            if self.repo.resolve(other)?.is_none() {
                let why = format!("the checkpoint of `{}` is not in the repository", visit.step);
                return Ok(Err(Obstacle { why, clear_up_to: Some(visit.began) }));
            }
            commit = match commit {
                Some(known) if self.repo.holds(known, other)? => Some(known),
                _ => Some(other.as_str()),
            };
        }
        let mut found = self.repo.read_checkpoint(commit.unwrap_or(tip), base)?;
        let mut changed_since_asked = self.changed_since_asked(visits, &latest, &found)?;
        if let Some(step) = tenant {
            found.fork.clone_from(base);
            // Nothing says any more who wrote in it after an approval outside it.
            if changed_since_asked.is_none() && step.start.cautions.changed_since_asked.is_some() {
                changed_since_asked = Some(self.repo.changed_files(base, &found.tree)?);
            }
        }
        let cautions = Cautions { changed_since_asked, left_branch: None, merges: BTreeMap::new(), ..latest.cautions };
        let files = Checkpoint { tasks: latest.tasks, left_out: latest.left_out, cautions, ..found };
        // No step works any more in the lane of one whose change is on its branch.
        let is_in_use = tenant.is_none_or(|step| !step.is_at_rest);
        let ignored = self.ignored_in(&worktree, if is_in_use { visits } else { &[] });
        Ok(ignored.map(|ignored| KeptWorktree { worktree, files, was_written: !writers.is_empty(), ignored }))
    }

    /// The files that a kept approval may not cover. Only the latest record knows who changed what, so unless that
    /// clears all that came after the approval, every difference counts.
    fn changed_since_asked(
        &self,
        visits: &[Visit],
        latest: &Checkpoint,
        now: &Checkpoint,
    ) -> Result<Option<Vec<String>>> {
        let Some(asked) = visits.iter().rfind(|it| it.is_kept && it.asks) else { return Ok(None) };
        let was_asked_later = visits.iter().any(|it| !it.is_kept && it.asks);
        let is_cleared = !was_asked_later && latest.cautions.changed_since_asked.as_ref().is_some_and(Vec::is_empty);
        Ok(Some(match &asked.checkpoint {
            Some(approved) if !is_cleared => self.repo.changed_files(&approved.tree, &now.tree)?,
            _ => Vec::new(),
        }))
    }

    fn visit<'a>(&self, past: &'a PastLaunch, cut: &Cut) -> Result<(Place, Visit<'a>)> {
        let (launch, outcome) = (&past.launch, self.past.outcome_of(past));
        let mut visit = Visit {
            step: &launch.path,
            began: past.began,
            ended: past.ended.unwrap_or(usize::MAX),
            is_kept: past.ended.is_some_and(|position| cut.keeps(position)),
            uses_files: !matches!(&launch.work, Work::Chore(chore) if chore.lane().is_some()),
            is_watched: true,
            writes: rondo_exec::may_write(launch) && !matches!(&launch.work, Work::Chore(it) if **it == Chore::Start),
            asks: launch.work == Work::RecordFiles || outcome.is_some_and(|it| matches!(it.ending, Ending::Ask(_))),
            checkpoint: outcome.and_then(|it| it.checkpoint.as_deref().cloned()),
            ignored: outcome.and_then(|it| ignored::among(&it.evidence)),
        };
        let place = match &visit.checkpoint {
            Some(checkpoint) => self.place_named(&checkpoint.worktree),
            None => self.place_of(launch)?,
        };
        if let Work::Activity(activity) = &launch.work
            && activity.starts_run()
        {
            self.add_child(&mut visit, &place, past)?;
            visit.is_watched = visit.checkpoint.is_some();
        }
        Ok((place, visit))
    }

    /// Counts what a child run did in its caller's folder as the work of the launch that started it.
    fn add_child(&self, visit: &mut Visit, place: &Place, past: &PastLaunch) -> Result<()> {
        let store = &self.runtime.store;
        let Some(child) = store.run_created_once(&format!("{}/{}", self.run.id, visit.step))? else {
            // In a fork, a kept step's child is another run's.
            visit.writes = self.run.setup.fork.as_ref().is_some_and(|fork| past.launch.id <= fork.last_kept_launch);
            return Ok(());
        };
        let (mut launches, mut has_merged) = (Vec::new(), false);
        for run in engine::with_descendants(self.runtime, &child)? {
            launches.extend(store.steps(run.key, &StepFilter::default())?.into_iter().flat_map(|step| step.launches));
        }
        launches.sort_by_key(|launch| launch.finished_at);
        for launch in launches {
            let is_merge = |found: &Evidence| matches!(found, Evidence::Delivery(it) if it.way == DeliveryWay::Merged);
            if let Some(checkpoint) = launch.checkpoint.filter(|it| self.place_named(&it.worktree) == *place) {
                (visit.checkpoint, has_merged) = (Some(*checkpoint), false);
                visit.ignored = ignored::among(&launch.evidence).or(visit.ignored.take());
            } else if launch.evidence.iter().any(is_merge) {
                (visit.checkpoint, has_merged) = (None, true);
            }
        }
        visit.writes = has_merged || visit.checkpoint.as_ref().is_some_and(|it| it.commit != self.start_commit);
        if self.outlived(&child, past) && (visit.writes || child.setup.worktree.is_none()) {
            (visit.writes, visit.checkpoint) = (true, None);
            if self.past.outcome_of(past).is_some_and(|outcome| matches!(outcome.ending, Ending::Done(_))) {
                visit.ended = usize::MAX;
            }
        }
        Ok(())
    }

    /// Whether a child went on after the launch that started it, or waited for it, had ended.
    fn outlived(&self, child: &Run, past: &PastLaunch) -> bool {
        let ended_at = past.ended.map(|position| self.past.journal[position].at);
        child.finished_at.zip(ended_at).is_none_or(|(child, launch)| child > launch)
    }

    /// The place whose checkpoints have this name.
    fn place_named(&self, name: &str) -> Place {
        let name = WorktreeName::from(name.to_owned()).original();
        if name == WorktreeName::of_checkout(&self.run.id) { Place::Checkout } else { Place::Worktree(name) }
    }

    /// Where a launch worked that names no checkpoint.
    fn place_of(&self, launch: &Launch) -> Result<Place> {
        let setup = &self.run.setup;
        let inherited = launch.worktree.as_deref().or(setup.worktree.as_ref());
        let input: Value = self.runtime.load(Some(&launch.input))?;
        let Some(given) = input["workspace_path"].as_str() else {
            return Ok(inherited.map_or(Place::Checkout, |it| Place::Worktree(WorktreeName::of_path(&it.path))));
        };
        let start = inherited.map_or(self.workspace.root.clone(), |worktree| worktree.path.join(&setup.subfolder));
        let folder: PathBuf = start.join(given).components().collect();
        Ok(match engine::workers::worktree_at(self.runtime, &folder)? {
            _ if given.split('/').any(|name| name == "..") => Place::Elsewhere,
            _ if folder.starts_with(self.repo.root()) => Place::Checkout,
            Some(found) => self.place_named(found.name.as_str()),
            None => Place::Elsewhere,
        })
    }
}

fn place_of(worktree: &Worktree) -> Place {
    Place::Worktree(WorktreeName::of_path(&worktree.path))
}
