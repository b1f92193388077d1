//! The one workflow, of which every run has an execution: run a cycle, start what it asks for, wait, and again.
//!
//! It holds only numbers and queue names. The machine's state is the run's journal, so a history stays small, has none
//! of the user's data, and can continue as new at any moment. Saved histories pin the order of its commands: change
//! that only behind `ctx.patched`.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use rondo_machine::Millis;
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, CancellableFuture, ContinueAsNewOptions, LocalActivityOptions,
    SyncWorkflowContext, WorkflowContext, WorkflowResult,
};

use super::cycle::Cycles;
use super::launch::{LEAST_HEARTBEAT_TIMEOUT, Launches};
use crate::coordinator::{Cycle, Start};

/// Temporal wants a bound. Steps have their own timeouts, and a launch outlives its activity.
const LONGEST_LAUNCH: Duration = Duration::from_secs(365 * 24 * 3600);
/// A cycle that ends a run waits for its children and for the git remote.
const LONGEST_CYCLE: Duration = Duration::from_secs(3600);

/// The workflow's state.
#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    is_nudged: bool,
}

/// A launch's activity.
struct Flight<F> {
    activity: Pin<Box<F>>,
    is_stopping: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "rondo.run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, run: String) -> WorkflowResult<()> {
        let ctx = &*ctx;
        let (mut flights, mut unanswered, mut timer) = (BTreeMap::new(), Vec::new(), None);
        loop {
            ctx.state_mut(|state| state.is_nudged = false);
            let in_flight = flights.keys().copied().collect();
            let cycle = Cycle { run: run.clone(), in_flight, unanswered: std::mem::take(&mut unanswered) };
            let plan = ctx.execute_local_activity(Cycles::cycle, cycle, cycle_options()).await?;
            if plan.ended && !ctx.state(|state| state.is_nudged) {
                return Ok(());
            }
            if ctx.continue_as_new_suggested() {
                // The next execution's first cycle gives all that is in flight, and workers attach it again.
                ctx.continue_as_new(run.clone(), ContinueAsNewOptions::default())?;
            }
            for start in plan.start {
                let activity =
                    ctx.execute_activity(Launches::launch, (run.clone(), start.launch), launch_options(&start));
                flights.insert(start.launch, Flight { activity: Box::pin(activity), is_stopping: start.stopping });
            }
            for launch in plan.stop {
                if let Some(flight) = flights.get_mut(&launch)
                    && !flight.is_stopping
                {
                    flight.is_stopping = true;
                    flight.activity.cancel();
                }
            }
            if timer.as_ref().map(|(at, _)| *at) != plan.wake_at {
                let next = plan.wake_at.map(|at| (at, Box::pin(ctx.timer(time_until(ctx, at)))));
                if let Some((_, replaced)) = std::mem::replace(&mut timer, next) {
                    replaced.cancel();
                }
            }

            let mut nudged = pin!(ctx.wait_condition(|state| state.is_nudged));
            poll_fn(|task| {
                let before = flights.len();
                flights.retain(|launch, flight| match flight.activity.as_mut().poll(task) {
                    Poll::Pending => true,
                    Poll::Ready(ended) => {
                        if ended.is_err_and(|error| error.as_timeout().is_some()) {
                            unanswered.push(*launch);
                        }
                        false
                    }
                });
                let is_time = timer.take_if(|(_, timer)| timer.as_mut().poll(task).is_ready()).is_some();
                if is_time || flights.len() < before { Poll::Ready(Ok(())) } else { nudged.as_mut().poll(task) }
            })
            .await?;
        }
    }

    /// Something outside has given the run work: a decision, a cancellation, a resume or a free place.
    #[signal(name = "nudge")]
    pub fn nudge(&mut self, _: &mut SyncWorkflowContext<Self>, _input: ()) {
        self.is_nudged = true;
    }
}

/// The id of a run's workflow in Temporal.
pub fn workflow_id(run: &str) -> String {
    format!("rondo-{run}")
}

fn time_until(ctx: &WorkflowContext<RunWorkflow>, at: Millis) -> Duration {
    let at = UNIX_EPOCH + Duration::from_millis(at.unsigned_abs());
    // With a floor, since Temporal's clock may be ahead of the server's, which decides what is due.
    let left = ctx.workflow_time().and_then(|now| at.duration_since(now).ok()).unwrap_or_default();
    left.clamp(Duration::from_millis(50), LONGEST_LAUNCH)
}

fn cycle_options() -> LocalActivityOptions {
    let for_ever = RetryPolicy::builder().maximum_interval(Duration::from_secs(30)).build();
    LocalActivityOptions::builder().start_to_close_timeout(LONGEST_CYCLE).retry_policy(for_ever).build()
}

/// One attempt: the machine owns retries, and the next cycle offers again whatever has not ended.
fn launch_options(start: &Start) -> ActivityOptions {
    ActivityOptions::with_start_to_close_timeout(LONGEST_LAUNCH)
        .task_queue(start.queue.clone())
        .summary(start.step.chars().take(80).collect::<String>())
        .maybe_schedule_to_start_timeout(start.patience_ms.map(Duration::from_millis))
        .heartbeat_timeout(Duration::from_millis(start.silence_ms).max(LEAST_HEARTBEAT_TIMEOUT))
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .build()
}
