//! A no that a child run has only shown, which counts as that child's failure where a merge or push follows.

use std::collections::HashMap;

use rondo_machine::{Code, Failure, StepStatus};
use rondo_store::StepFilter;
use serde_json::Value;

use crate::{Result, Run, RunStatus, Runtime};

/// A verdict that has let its run complete.
struct ShownNo {
    job: String,
    step: String,
    /// The run that the step has started. Unset for a quiz.
    failed: Option<Run>,
}

/// Why the step that has started `child` may not take it for a success, though it has completed.
pub(crate) fn objection_to(runtime: &Runtime, child: &Run) -> Result<Option<Failure>> {
    let (Some(parent), Some(calling)) = (&child.parent, &child.setup.called_from) else { return Ok(None) };
    let parent = runtime.stored_run(parent)?;
    let precedes_release = runtime.store.frozen_job(parent.key)?.calls_before_release.contains(&calling.id);
    if child.status != RunStatus::Completed || !precedes_release {
        return Ok(None);
    }
    let Some(ShownNo { job, step, failed }) = shown_no(runtime, child)? else { return Ok(None) };
    // The remedy is in the message, since a guard or a run further up passes on no hint.
    let what = match failed {
        Some(Run { id, job, .. }) => {
            format!(
                "the run of `{job}` in its step `{step}` did not succeed; `rondo resume {id}` must complete that first"
            )
        }
        None => format!("its quiz `{step}` got a wrong answer; only a new run asks again"),
    };
    let message = format!("a merge or push is to follow, and job `{job}` only shows that {what}");
    Ok(Some(Failure::new(Code::Failed, message).with_hint(format!(
        "to go on all the same, have a `when` of `{}` decide on `steps.{}.output.output`, and resume with `--reload`. \
         If that no never matters, give `{step}` of `{job}` `continue_on_error: true` for later runs",
        parent.job, calling.id
    ))))
}

/// The first in a completed run, or in those of its children whose output it does not decide on.
fn shown_no(runtime: &Runtime, run: &Run) -> Result<Option<ShownNo>> {
    let open = runtime.store.frozen_job(run.key)?.open_verdicts();
    if open.only_shown.is_empty() && open.unweighed_calls.is_empty() {
        return Ok(None);
    }
    let records = runtime.store.steps(run.key, &StepFilter::default())?;
    // A step that has run again has several records.
    let latest: HashMap<_, _> = records.iter().map(|record| (&record.path, record.serial)).collect();
    for record in records.iter().filter(|it| it.status == StepStatus::Completed && latest[&it.path] == it.serial) {
        let step = record.path.name();
        let (is_only_shown, is_unweighed) = (open.only_shown.contains(step), open.unweighed_calls.contains(step));
        if !is_only_shown && !is_unweighed {
            continue;
        }
        let output: Value = runtime.load(record.output.as_ref())?;
        let no = |failed| is_only_shown.then(|| ShownNo { job: run.job.clone(), step: step.into(), failed });
        let found = match output["run_id"].as_str().map(|id| runtime.store.run(id)).transpose()?.flatten() {
            Some(child) if child.status != RunStatus::Completed => no(Some(child)),
            Some(child) if is_unweighed => shown_no(runtime, &child)?,
            None if output["score"].as_f64().is_some_and(|score| score < 1.0) => no(None),
            _ => None,
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}
