//! Checks, reviews and edits in different runs that work on the same files.
//!
//! A run's machine knows its own checks and reviews, and what its own steps have made of the files since. Where those and
//! the delivery are spread over a parent and its children, the same rules are applied here to the records of all of them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rondo_exec::WorktreeName;
use rondo_machine::{
    CheckRun, Checker, DeliveryWay, Evidence, FilesLeft, KeptChecks, KeptRejections, Launch, LaunchRecord, Millis,
    PartKind, Payload, Reason, Review, ReviewEvidence, StepCheck, StepKind, StepPath, StepRecord, Surroundings,
};
use rondo_spec::frozen::{ADOPT, FrozenJob, RELEASING};
use rondo_store::StepFilter;
use serde_json::Value;

use super::workers::worktree_at;
use super::{Preparer, with_descendants, worktree_name};
use crate::{Result, Run, Runtime};

/// Something that bears on the checks or the rejections of a working tree.
#[derive(Clone)]
enum Happening {
    Checked(CheckRun),
    /// A review that binds its job.
    Reviewed(Review),
    Left(FilesLeft),
    /// A change that was kept apart has been taken in, which has made this tree.
    Adopted(String),
    /// A person may have changed the files.
    Edited,
}

/// What has happened in the working trees of a family of runs.
#[derive(Default)]
struct History {
    happenings: BTreeMap<WorktreeName, Vec<(Millis, Happening)>>,
    /// For each working tree, those whose changes are merged into it.
    tributaries: BTreeMap<WorktreeName, Vec<WorktreeName>>,
    /// For a child's own worktree: the working tree whose files it started from, and when.
    sources: BTreeMap<WorktreeName, (WorktreeName, Millis)>,
}

impl Preparer {
    /// Gives a delivery in `folder` the checks and rejections that it is held to when its run's relatives count too.
    pub(super) fn add_related_checks(&self, launch: &mut Launch, folder: &Path) -> Result<()> {
        let Self { runtime, run, .. } = self;
        let Some(history) = History::around(runtime, run)? else { return Ok(()) };
        let name = worktree_at(runtime, folder)?.map_or_else(|| checkout_of(run), |found| found.name);
        let mut happenings = history.leading_to(&name, Millis::MAX);
        happenings.sort_by_key(|(at, _)| *at);
        let has_asked = launch.continuation.as_ref().is_some_and(|it| it.reason == Reason::Approved);
        let in_order = happenings.into_iter().map(|(_, happening)| happening);
        let (checks, rejections) = kept_after(in_order.chain(has_asked.then_some(Happening::Edited)));
        // These replace the machine's, which has not seen what a relative's agent has mended.
        if launch.action_name().is_some_and(|action| RELEASING.contains(&action)) {
            launch.rejections = rejections.all().cloned().collect();
        }
        for check in checks.for_delivery(&Surroundings::of(&*runtime.store.frozen_job(run.key)?, &launch.path)) {
            match launch.checks.iter_mut().find(|known| known.is_same(&check)) {
                Some(known) => known.is_outdated |= check.is_outdated,
                None => launch.checks.push(self.for_any_working_tree(check)?),
            }
        }
        Ok(())
    }

    /// The check with a `workspace_path` that no longer names the working tree in which it ran.
    fn for_any_working_tree(&self, check: StepCheck) -> Result<StepCheck> {
        let mut input: Value = self.runtime.load(Some(&check.input))?;
        let Some(folder) = input["workspace_path"].as_str().map(Path::new) else { return Ok(check) };
        let found = worktree_at(&self.runtime, folder)?;
        let inside = match &found {
            Some(found) => found.within.strip_prefix(&self.run.setup.subfolder),
            None => folder.strip_prefix(&self.workspace.root),
        };
        let Ok(inside) = inside.map(|inside| inside.to_string_lossy().into_owned()) else { return Ok(check) };
        input["workspace_path"] = inside.into();
        Ok(StepCheck { input: Payload::store(&input, &self.runtime.store.blobs)?, ..check })
    }
}

fn kept_after(happenings: impl Iterator<Item = Happening>) -> (KeptChecks, KeptRejections) {
    let (mut checks, mut rejections) = (KeptChecks::default(), KeptRejections::default());
    for happening in happenings {
        match happening {
            Happening::Checked(run) => checks.note(run),
            Happening::Reviewed(review) => rejections.note_review(review),
            Happening::Left(files) => rejections.note_files(&files),
            Happening::Adopted(tree) => {
                checks.note_adopted(&tree);
                rejections.note_adopted(&tree);
            }
            Happening::Edited => checks.note_edit(),
        }
    }
    (checks, rejections)
}

fn checkout_of(run: &Run) -> WorktreeName {
    WorktreeName::of_checkout(run.setup.checkout.as_ref().map_or(&run.id, |checkout| &checkout.owner))
}

impl History {
    /// That of `run` and all its relatives. `None` if it has none.
    fn around(runtime: &Runtime, run: &Run) -> Result<Option<Self>> {
        let top = runtime.top_of(run)?;
        let mut relatives = Vec::from_iter(with_descendants(runtime, &top)?.into_iter().map(|run| (run, None)));
        // The children of the steps that a fork keeps have stayed with its origin.
        let (mut later, mut until) = (top.clone(), Millis::MAX);
        while let Some(fork) = later.setup.fork.clone()
            && let Some(origin) = runtime.store.run(&fork.origin)?
        {
            until = until.min(fork.kept_until);
            let children = with_descendants(runtime, &origin)?.into_iter().skip(1);
            let kept = children.filter(|child| child.created_at <= until);
            relatives.extend(kept.map(|child| (child, Some(origin.id.clone()))));
            later = origin;
        }
        if relatives.len() == 1 {
            return Ok(None);
        }
        let mut history = Self::default();
        for (relative, origin) in &relatives {
            history.add(runtime, relative, &|name| match origin {
                Some(origin) => name.as_str().replace(origin, &top.id).into(),
                None => name,
            })?;
        }
        Ok(Some(history))
    }

    /// Takes in one run. `rename` gives the name that a working tree of its has here.
    fn add(&mut self, runtime: &Runtime, run: &Run, rename: &dyn Fn(WorktreeName) -> WorktreeName) -> Result<()> {
        let (job, records) =
            (runtime.store.frozen_job(run.key)?, runtime.store.steps(run.key, &StepFilter::default())?);
        let inputs: HashMap<_, _> = records.iter().filter_map(|it| Some((&it.path, it.input.as_ref()?))).collect();
        let (own, calling) =
            (rename(worktree_name(run, run.setup.worktrees().last())), rename(worktree_name(run, None)));
        let derived = run.parent.as_ref().and(run.setup.worktree.as_ref()).map(|it| WorktreeName::of_path(&it.path));
        if let Some(derived) = &derived {
            self.sources.insert(derived.clone(), (calling.clone(), run.created_at));
        }
        let given_tree = run.setup.called_from.as_ref().and_then(|step| Some(&step.files.as_ref()?.tree));
        for record in &records {
            let mut around = std::iter::successors(Some(record.path.clone()), StepPath::parent);
            let Some(input) = around.find_map(|path| inputs.get(&path).copied()).or(run.setup.input.as_ref()) else {
                continue;
            };
            for (number, launch) in record.launches.iter().enumerate() {
                let Some(at) = launch.finished_at else { continue };
                let named = launch.checkpoint.as_ref().map(|it| WorktreeName::from(it.worktree.clone()).original());
                let name = named.map_or_else(|| own.clone(), rename);
                let has_merged = |it: &Evidence| matches!(it, Evidence::Delivery(it) if it.way == DeliveryWay::Merged);
                if name.is_lane() && name.run_id() == run.id {
                    self.add_tributary(&own, &name);
                } else if derived.as_ref() == Some(&name) && launch.evidence.iter().any(has_merged) {
                    self.add_tributary(&calling, &name);
                }
                // A child that has only looked at its caller's files has reviewed those.
                if let Some(review) = binding_review(&job, record, launch).filter(|it| it.tree.as_ref() == given_tree) {
                    let review = Happening::Reviewed(Review::of(&job, &record.path, review));
                    self.happenings.entry(calling.clone()).or_default().push((at, review));
                }
                let has_asked_again = record.kind == StepKind::Approval && number > 0;
                let edit = (has_asked_again || launch.reason == Some(Reason::Approved)).then_some(Happening::Edited);
                let happenings = edit.into_iter().chain(happenings_of(&job, record, launch, input));
                self.happenings.entry(name).or_default().extend(happenings.map(|happening| (at, happening)));
            }
        }
        Ok(())
    }

    fn add_tributary(&mut self, into: &WorktreeName, from: &WorktreeName) {
        let known = self.tributaries.entry(into.clone()).or_default();
        if !known.contains(from) {
            known.push(from.clone());
        }
    }

    /// All that happened, up to some time, to the files that a working tree has come to have.
    fn leading_to(&self, name: &WorktreeName, until: Millis) -> Vec<(Millis, Happening)> {
        let (mut all, mut open) = (Vec::new(), vec![name]);
        while let Some(name) = open.pop() {
            all.extend(self.happenings.get(name).into_iter().flatten().filter(|(at, _)| *at <= until).cloned());
            open.extend(self.tributaries.get(name).into_iter().flatten());
        }
        if let Some((source, since)) = self.sources.get(name) {
            all.extend(self.leading_to(source, until.min(*since)));
        }
        all
    }
}

fn binding_review<'a>(job: &FrozenJob, record: &StepRecord, launch: &'a LaunchRecord) -> Option<&'a ReviewEvidence> {
    Evidence::review(&launch.evidence).filter(|_| Review::binds(job, &record.path))
}

/// What one launch of a step has done and found in its folder. `input` is the step's.
fn happenings_of(job: &FrozenJob, record: &StepRecord, launch: &LaunchRecord, input: &Payload) -> Vec<Happening> {
    let activity = record.activity_id.as_ref().and_then(|id| job.activity_by_id(id));
    let adopted = launch.checkpoint.as_ref().filter(|_| activity.is_some_and(|it| it.runs(ADOPT)));
    let left = launch.checkpoint.as_ref().map(|it| FilesLeft::of(job, &record.path, activity, record.part, &it.tree));
    let mut happenings = Vec::from_iter(left.map(Happening::Left));
    happenings.extend(adopted.map(|it| Happening::Adopted(it.tree.clone())));
    if let Some(review) = binding_review(job, record, launch) {
        happenings.push(Happening::Reviewed(Review::of(job, &record.path, review)));
    }
    let checker =
        if record.part == Some(PartKind::Check) { Some(Checker::LoopPart) } else { activity.map(Checker::Step) };
    let runs = launch.evidence.iter().filter_map(|evidence| CheckRun::of(job, &record.path, checker?, input, evidence));
    happenings.extend(runs.map(Happening::Checked));
    happenings
}
