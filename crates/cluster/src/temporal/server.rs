//! What `rondo serve` does on Temporal: it runs the workflows and their cycles, and tells them of outside events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use rondo_runtime::{Error, ErrorKind, Result};
use temporalio_client::{Client, WorkflowStartOptions};
use temporalio_sdk::{Runtime, Worker};

use super::connect::{RETRY, Target, internal};
use super::cycle::Cycles;
use super::launch::{Launches, UNBOUNDED};
use super::workflow::{RunWorkflow, workflow_id};
use crate::coordinator::Coordinator;

/// How often the store is asked for nudges.
const BEAT: Duration = Duration::from_millis(50);
/// How often runs are looked for whose nudge or workflow was lost.
const SWEEP: Duration = Duration::from_secs(60);
const NUDGES_AT_ONCE: usize = 16;

/// Drives the coordinator's runs on threads of its own, for as long as the process lives.
pub fn drive(coordinator: Arc<Coordinator>) -> Result<()> {
    let target = Target::new(&coordinator.hello.temporal, "rondo serve")?;
    let tasks = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    std::thread::Builder::new().spawn(move || {
        tasks.block_on(async {
            loop {
                let client = target.connect().await;
                let Err(error) = tokio::select! {
                    stopped = poll(&coordinator, client.clone()) => stopped,
                    stopped = pass_on_nudges(&coordinator, &client) => stopped,
                };
                tracing::error!(%error, "starting over with Temporal");
                tokio::time::sleep(RETRY).await;
            }
        })
    })?;
    Ok(())
}

/// Serves the server's queue: the workflows, their cycles, and the actions that work on the store.
async fn poll(coordinator: &Arc<Coordinator>, client: Client) -> Result<std::convert::Infallible> {
    let attendant = coordinator.clone();
    let launches = Launches(Arc::new(move |run, launch| attendant.attend(run, launch)));
    let mut options = launches.options(coordinator.hello.queues.of_server(), UNBOUNDED);
    options.register_activities(Cycles(coordinator.clone())).register_workflow::<RunWorkflow>().map_err(internal)?;
    let sdk = Runtime::from_current_tokio(Default::default()).map_err(internal)?;
    Worker::new(&sdk, client, options).map_err(internal)?.run().await.map_err(internal)?;
    Err(Error::new(ErrorKind::Internal, "Temporal's SDK stopped polling"))
}

/// Tells workflows of the nudges in the store. Other processes leave them there, so they need no way to Temporal and
/// lose nothing while it is down.
async fn pass_on_nudges(coordinator: &Arc<Coordinator>, client: &Client) -> Result<std::convert::Infallible> {
    let mut swept: Option<Instant> = None;
    loop {
        let sweeps = swept.is_none_or(|at| at.elapsed() > SWEEP);
        if sweeps {
            swept = Some(Instant::now());
        }
        let nudges = coordinator.on_thread(move |coordinator| {
            if sweeps {
                coordinator.nudge_overlooked(SWEEP)?;
            }
            coordinator.tell_of_waits()?;
            coordinator.nudges()
        });
        let each = futures::stream::iter(nudges.await.inspect_err(warn).unwrap_or_default());
        each.for_each_concurrent(NUDGES_AT_ONCE, async |(run, key)| {
            if let Err(error) = nudge(coordinator, client, run, key).await {
                warn(&error);
                tokio::time::sleep(RETRY).await;
            }
        })
        .await;
        tokio::time::sleep(BEAT).await;
    }
}

/// Signals the run's workflow, and starts one if it has none open: at its beginning, at a resume, or after Temporal has
/// lost it.
async fn nudge(coordinator: &Arc<Coordinator>, client: &Client, run: String, key: i64) -> Result<()> {
    let options = WorkflowStartOptions::new(coordinator.hello.queues.of_server(), workflow_id(&run)).build();
    client
        .signal_with_start_workflow(RunWorkflow::run, run.clone(), RunWorkflow::nudge, (), options)
        .await
        .map_err(internal)?;
    coordinator.on_thread(move |coordinator| coordinator.nudged(&run, key)).await
}

fn warn(error: &Error) {
    tracing::warn!(%error, "cannot pass on a nudge");
}
