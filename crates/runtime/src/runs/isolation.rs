//! What is checked before a run with isolated steps is created.

use rondo_spec::Object;
use rondo_spec::activity::Kind;
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Step};
use serde_json::Value;

use crate::{Error, Result};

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
