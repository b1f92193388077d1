//! What a person should know beside a change that they decide on: its round, what was said before, and what has
//! changed since.

use std::collections::HashMap;

use rondo_git::{Changes, DiffLimit, Repo};
use rondo_machine::{
    CheckPlace, DecisionKind, Evidence, HumanDecision, PartKind, StepKind, StepPath, StepRecord, StepStatus,
};
use rondo_spec::job::Job;
use rondo_store::StepFilter;
use serde_json::Value;

use super::{Question, decisions};
use crate::access::Role;
use crate::{Caller, Result, Run, Runtime, engine};

#[derive(Debug, Clone, Default)]
pub struct Review {
    /// Set if the question is asked in a loop.
    pub round: Option<Round>,
    /// What people have decided on earlier versions of the change, oldest first.
    pub earlier: Vec<EarlierDecision>,
    /// What each step that led here said the last time that it ran.
    pub reports: Vec<Report>,
}

#[derive(Debug, Clone, Copy)]
pub struct Round {
    /// From one.
    pub number: u32,
    pub most: u32,
    /// Whether the loop goes on after a rejection, if it has rounds left.
    pub outlasts_rejection: bool,
}

#[derive(Debug, Clone)]
pub struct EarlierDecision {
    pub step: StepPath,
    pub decision: HumanDecision,
}

#[derive(Debug, Clone)]
pub struct Report {
    pub step: StepPath,
    pub serial: u64,
    /// Whether it is known to be about other files than those in question.
    pub is_outdated: bool,
    pub said: Said,
}

#[derive(Debug, Clone)]
pub enum Said {
    /// An agent's account of its work.
    Summary(String),
    /// The workspace's check or, with no `command`, a shell step.
    Check { command: Option<String>, passed: bool, output: Option<String> },
    /// A reviewer's whole answer.
    Verdict { approved: bool, answer: Value },
}

impl Round {
    /// Whether a rejection leads to another round.
    pub fn has_next(self) -> bool {
        self.outlasts_rejection && self.number < self.most
    }
}

impl Review {
    /// The latest decision, if it was a rejection.
    pub fn last_rejection(&self) -> Option<&EarlierDecision> {
        self.earlier.last().filter(|earlier| earlier.decision.decision == DecisionKind::Rejected)
    }
}

/// What there is to know beside `question` or, with none, beside the run's change as a whole.
pub fn review(caller: &Caller, run: &Run, question: Option<&Question>) -> Result<Review> {
    caller.check(Role::Viewer, &run.workspace)?;
    let runtime = &caller.runtime;
    let job = &runtime.store.frozen_job(run.key)?.job;
    let path = question.map(|question| question.step.clone()).unwrap_or_default();
    let mut records = runtime.store.steps(run.key, &StepFilter::default())?;
    records.retain(|record| !engine::are_side_by_side(job, &record.path, &path));

    let tree = question.and_then(|question| question.files.as_ref()).map(|files| files.tree.as_str());
    let mut reports = Vec::new();
    for record in latest_passes(&records) {
        reports.extend(report(runtime, record, tree)?);
    }
    let mut earlier = Vec::new();
    // A fork has the decisions of the steps that it keeps only as their outputs.
    for record in records.iter().filter(|it| run.setup.fork.as_ref().is_some_and(|fork| fork.keeps(it))) {
        if record.kind == StepKind::Approval
            && let Ok(decision) = serde_json::from_value(runtime.load(record.output.as_ref())?)
        {
            earlier.push(EarlierDecision { step: record.path.clone(), decision });
        }
    }
    for past in decisions(caller, run)? {
        if past.decision.tree.is_some() && !engine::are_side_by_side(job, &past.step, &path) {
            earlier.push(EarlierDecision { step: past.step, decision: past.decision });
        }
    }
    Ok(Review { round: round_of(job, &records, &path), earlier, reports })
}

/// The diff from the files of an `earlier` decision to those of `question`. `None` if either is in no repository.
pub fn changed_since(
    caller: &Caller,
    run: &Run,
    question: &Question,
    earlier: &HumanDecision,
) -> Result<Option<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let (Some(files), Some(before)) = (question.files.as_ref().filter(|it| it.diff.is_some()), &earlier.tree) else {
        return Ok(None);
    };
    let runtime = &caller.runtime;
    let repo = Repo::open(&runtime.workspace_of(run)?.root)?;
    if let Some(name) = &files.worktree {
        // This fetches a worker's checkpoint, which holds those before it.
        engine::of(run).files().last_checkpoint(runtime, &repo, &name.clone().into())?;
    }
    Ok(Some(Changes::between(repo, before, &files.tree).diff(DiffLimit::STORED)?))
}

/// The round of the nearest loop around `path`.
fn round_of(job: &Job, records: &[StepRecord], path: &StepPath) -> Option<Round> {
    let mut outlasts_rejection = false;
    for inner in std::iter::successors(Some(path.clone()), StepPath::parent) {
        outlasts_rejection |= job.all_steps().any(|step| step.id == inner.name() && step.continue_on_error);
        let parent = inner.parent()?;
        if let Some(block) = records.iter().rfind(|it| it.path == parent && it.kind == StepKind::Loop) {
            return Some(Round { number: inner.index()? + 1, most: block.tally?.total, outlasts_rejection });
        }
    }
    None
}

/// `records` without those of a step that has run again in a later pass or round.
fn latest_passes(records: &[StepRecord]) -> Vec<&StepRecord> {
    let repeats = |record: &&StepRecord| matches!(record.kind, StepKind::Loop | StepKind::LoopActivity);
    let loops = Vec::from_iter(records.iter().filter(repeats).map(|record| record.path.name()));
    let mut latest = HashMap::new();
    for record in records {
        let place = record.path.segments().map(|it| (it.id, it.index.filter(|_| !loops.contains(&it.id))));
        latest.insert(Vec::from_iter(place), record);
    }
    let mut latest = Vec::from_iter(latest.into_values());
    latest.sort_by_key(|record| record.serial);
    latest
}

/// What a step has to tell a reviewer of the files with this `tree`.
fn report(runtime: &Runtime, record: &StepRecord, tree: Option<&str>) -> Result<Option<Report>> {
    let has_ended = matches!(record.status, StepStatus::Completed | StepStatus::Failed);
    if !has_ended || !matches!(record.kind, StepKind::Agent | StepKind::Action | StepKind::Turn) {
        return Ok(None);
    }
    let output: Value = runtime.load(record.output.as_ref())?;
    let text = |value: &Value| value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
    let left = record.launches.last().and_then(|launch| launch.checkpoint.as_ref()).map(|it| &it.tree);
    let (said, about) = if let Some(check) = Evidence::last_check(record.evidence()) {
        if check.place == CheckPlace::Base {
            return Ok(None);
        }
        let output = check.failure.as_ref().map(|it| it.stderr.clone().unwrap_or_else(|| it.message.clone()));
        let command = Some(check.command.clone());
        (Said::Check { command, passed: check.failure.is_none(), output }, check.tree.as_ref())
    } else if let Some(approved) = output["approved"].as_bool().filter(|_| record.kind != StepKind::Action) {
        let about = Evidence::review(record.evidence()).and_then(|review| review.tree.as_ref());
        (Said::Verdict { approved, answer: output }, about)
    } else if record.kind == StepKind::Action {
        let Some(passed) = output["success"].as_bool().filter(|_| output.get("exit_code").is_some()) else {
            return Ok(None);
        };
        (Said::Check { command: None, passed, output: text(&output["tail"]).filter(|_| !passed) }, left)
    } else {
        let summary = match record.part {
            Some(PartKind::Plan) => text(&output["plan"]["commit_message"]),
            Some(_) => None,
            None => text(&output["summary"]).or(text(&output["final_message"])).or(text(&output)),
        };
        let Some(summary) = summary else { return Ok(None) };
        (Said::Summary(summary), None)
    };
    let is_outdated = about.zip(tree).is_some_and(|(about, tree)| about != tree);
    Ok(Some(Report { step: record.path.clone(), serial: record.serial, is_outdated, said }))
}
