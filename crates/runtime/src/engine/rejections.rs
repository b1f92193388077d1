//! Takes what a person said in rejecting a change to the agents that follow in the same loop.

use std::sync::Arc;

use rondo_machine::{
    Continuation, DecisionKind, HumanDecision, Launch, Payload, Reason, StepKind, StepPath, StepRecord, StepStatus,
};
use rondo_spec::activity::Kind;
use rondo_spec::job::{Body, Job};
use rondo_store::StepFilter;
use serde_json::Value;

use crate::{Result, Run, Runtime};

/// The key of an agent's input that tells of the rejection.
const KEY: &str = "rejection";

/// `launch` and its `input`, with the last rejection in its loop unless the job has passed that on by itself.
pub(super) fn with_rejection(
    runtime: &Runtime,
    run: &Run,
    launch: &Launch,
    input: Arc<Value>,
) -> Result<(Launch, Arc<Value>)> {
    let mut launch = launch.clone();
    let Some(HumanDecision { comment, decided_by, .. }) = last_rejection(runtime, run, &launch)? else {
        return Ok((launch, input));
    };
    let told =
        format!("{decided_by} has rejected the work so far. The next version must answer each point:\n\n{comment}");
    // An agent that goes on with a message is not given its input again.
    if let Some(Continuation { reason: Reason::FollowUp(message), .. }) = &mut launch.continuation
        && !message.is_empty()
    {
        if !message.contains(&comment) {
            *message = format!("{message}\n\n{told}");
        }
        return Ok((launch, input));
    }
    if !input.is_object() || input.get(KEY).is_some() || mentions(&input, &comment) {
        return Ok((launch, input));
    }
    let mut input = Value::clone(&input);
    let mut stored: Value = runtime.load(Some(&launch.input))?;
    for input in [&mut input, &mut stored].into_iter().filter_map(Value::as_object_mut) {
        input.insert(KEY.into(), told.clone().into());
    }
    launch.input = Payload::store(&stored, &runtime.store.blobs)?;
    Ok((launch, Arc::new(input)))
}

/// The latest decision in a loop around `launch`, if it is a rejection with something to say.
fn last_rejection(runtime: &Runtime, run: &Run, launch: &Launch) -> Result<Option<HumanDecision>> {
    if !launch.work.calls_model() || launch.path.segments().all(|segment| segment.index.is_none()) {
        return Ok(None);
    }
    let frozen = runtime.store.frozen_job(run.key)?;
    if !frozen.all_activities().any(|activity| matches!(activity.kind, Kind::Approval)) {
        return Ok(None);
    }
    let is_decided = |record: &StepRecord| {
        record.kind == StepKind::Approval
            && matches!(record.status, StepStatus::Completed | StepStatus::Failed)
            && share_a_loop(&frozen.job, &record.path, &launch.path)
            && !are_side_by_side(&frozen.job, &record.path, &launch.path)
    };
    let Some(record) = runtime.store.steps(run.key, &StepFilter::default())?.into_iter().rfind(is_decided) else {
        return Ok(None);
    };
    let decision = serde_json::from_value::<HumanDecision>(runtime.load(record.output.as_ref())?).ok();
    Ok(decision.filter(|it| it.decision == DecisionKind::Rejected && !it.comment.trim().is_empty()))
}

fn body_of<'a>(job: &'a Job, id: &str) -> Option<&'a Body> {
    job.all_steps().find(|step| step.id == id).map(|step| &step.body)
}

fn share_a_loop(job: &Job, one: &StepPath, other: &StepPath) -> bool {
    let mut shared = one.segments().zip(other.segments()).take_while(|(one, other)| one.id == other.id);
    shared.any(|(block, _)| matches!(body_of(job, block.id), Some(Body::Loop(_))))
}

/// Whether two steps are in different items of a fan-out, or in different branches of a `parallel`.
pub(crate) fn are_side_by_side(job: &Job, one: &StepPath, other: &StepPath) -> bool {
    let mut is_in_parallel = false;
    for (one, other) in one.segments().zip(other.segments()) {
        if one.id != other.id {
            return is_in_parallel;
        }
        let body = body_of(job, one.id);
        if matches!(body, Some(Body::FanOut(_))) && one.index != other.index {
            return true;
        }
        is_in_parallel = matches!(body, Some(Body::Parallel(_)));
    }
    false
}

fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(own) => own.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}
