//! Runs with isolated steps: what is checked before one is created, and each such step's change.

use std::collections::BTreeMap;

use rondo_exec::{MergedBranch, WorktreeName};
use rondo_git::{Changes, Repo};
use rondo_machine::{Chore, LeftOut, StepKind, StepPath, StepRecord, StepStatus, Worktree};
use rondo_spec::Object;
use rondo_spec::activity::Kind;
use rondo_spec::config::Config;
use rondo_spec::frozen::{ADOPT, FrozenJob};
use rondo_spec::job::{Body, Step};
use serde::Deserialize;
use serde_json::Value;

use super::StepFilter;
use crate::{Caller, Error, Result, Run, Runtime, engine};

/// The change of the isolated step at `path`, or the one that the approval at `path` is about.
pub fn change_of_step(caller: &Caller, run: &Run, path: &StepPath) -> Result<Option<Changes>> {
    let question = super::questions(caller, run)?.into_iter().find(|question| question.step == *path);
    if let Some(name) = question.as_ref().and_then(super::Question::isolated_worktree) {
        let path = caller.runtime.home.worktrees().join(name);
        let lane = Worktree { path, branch: String::new(), base: None, base_sha: String::new() };
        return super::changes(caller, run, Some(&lane));
    }
    let kept = path.child(None, Chore::KEEP);
    let record = super::steps(caller, run, &StepFilter::default())?.into_iter().rfind(|record| record.path == kept);
    let change: Value = super::load(caller, run, record.as_ref().and_then(|record| record.output.as_ref()))?;
    let (Some(base), Some(commit)) = (change["base"].as_str(), change["commit"].as_str()) else {
        return Err(Error::invalid(format!("run {} has no isolated step `{path}` that has ended", run.id))
            .with_hint(format!("in `rondo show {}`, each such step has a `{}`", run.id, Chore::KEEP)));
    };
    let repo = Repo::open(&caller.runtime.workspace_of(run)?.root)?;
    repo.require_commit(Some(run.id.as_str()).filter(|_| !engine::of(run).files().are_local()), commit)?;
    Ok(Some(Changes::between(repo, base, commit)))
}

/// What the run's isolated steps wrote and their changes lack, whether those were merged or not.
pub(super) fn left_out(runtime: &Runtime, run: &Run) -> Result<Vec<LeftOut>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Change {
        left_out: Vec<LeftOut>,
    }
    let mut files = Vec::new();
    for record in completed_steps(runtime, run)?.iter().filter(|record| record.kind == StepKind::Change) {
        files.extend(runtime.load::<Change>(record.output.as_ref())?.left_out);
    }
    LeftOut::condense(&mut files);
    Ok(files)
}

/// The run's own branches whose changes it has merged, each with the commit at which its step left it.
pub(super) fn merged_branches(runtime: &Runtime, run: &Run) -> Result<BTreeMap<String, String>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Merged {
        branches: Vec<MergedBranch>,
    }
    let records = completed_steps(runtime, run)?;
    if records.is_empty() {
        return Ok(BTreeMap::new());
    }
    let job = runtime.store.frozen_job(run.key)?;
    let adopts = |id: &str| {
        let mut called = job.job.all_steps().filter(|step| step.id == id).filter_map(|step| job.called_by(step));
        called.any(|activity| activity.runs(ADOPT))
    };
    let is_merge =
        |it: &&StepRecord| it.kind == StepKind::Merge || (it.kind == StepKind::Action && adopts(it.path.name()));
    let (own, mut merged) = (format!("{}-", WorktreeName::of_run(&run.id).branch()), BTreeMap::new());
    for record in records.iter().filter(is_merge) {
        let branches = runtime.load::<Merged>(record.output.as_ref())?.branches.into_iter();
        merged.extend(branches.filter(|it| it.branch.starts_with(&own)).map(|it| (it.branch, it.commit)));
    }
    Ok(merged)
}

/// The records of the steps that have completed. None are read for a job without isolated steps.
fn completed_steps(runtime: &Runtime, run: &Run) -> Result<Vec<StepRecord>> {
    if !runtime.store.frozen_job(run.key)?.job.has_isolated_steps() {
        return Ok(Vec::new());
    }
    Ok(runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Completed))?)
}

/// Refuses a job with isolated steps where there is no commit for their worktrees to start from.
pub(super) fn require_commit(job: &FrozenJob, start_commit: Option<&str>) -> Result<()> {
    let Some(step) = job.job.all_steps().find(|step| step.isolation.is_some() && start_commit.is_none()) else {
        return Ok(());
    };
    Err(Error::refused(format!("step `{}` needs a worktree, and so a git repository with a commit", step.id))
        .with_hint("run `git init` and make a first commit, or take `isolation` off the step"))
}

/// Refuses a crew that the input names for an agent and that does not exist. Among attempts of which one is enough, its
/// failure would only show after the others were paid for.
pub(super) fn require_crews(job: &FrozenJob, config: &Config, input: &Object) -> Result<()> {
    if !job.job.has_isolated_steps() {
        return Ok(());
    }
    let mut names = Vec::new();
    job.job.steps.iter().for_each(|step| gather_crews(job, step, input, &[], &mut names));
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        config.crew(name).map_err(|error| Error::refused(error.to_string()))?;
    }
    Ok(())
}

/// Adds the crews that `{{ input.KEY }}` or `{{ item }}` names, in steps that no condition may skip.
fn gather_crews<'a>(job: &FrozenJob, step: &'a Step, input: &'a Object, items: &'a [Value], names: &mut Vec<&'a str>) {
    let from_input = |source: &Value| input.get(lone_expression(source)?.strip_prefix("input.")?);
    let list = |source: &'a Value| from_input(source).unwrap_or(source).as_array().map_or(&[][..], Vec::as_slice);
    let items = match &step.body {
        _ if step.when.is_some() => return,
        Body::FanOut(fan_out) => list(fan_out.items.source()),
        Body::Loop(repeat) => repeat.items.as_ref().map_or(items, |own| list(own.source())),
        Body::Call(call) if job.called_by(step).is_some_and(|called| matches!(called.kind, Kind::Agent(_))) => {
            let crew = call.input.as_ref().map_or(&Value::Null, |given| &given.source()["crew"]);
            if lone_expression(crew) == Some("item") {
                names.extend(items.iter().filter_map(Value::as_str).filter(|name| !name.contains("{{")));
            }
            return names.extend(from_input(crew).and_then(Value::as_str));
        }
        _ => items,
    };
    step.children().iter().for_each(|inner| gather_crews(job, inner, input, items, names));
}

/// The inside of a template that is one pair of braces.
fn lone_expression(source: &Value) -> Option<&str> {
    Some(source.as_str()?.strip_prefix("{{")?.strip_suffix("}}")?.trim())
}
