//! What `rondo serve` does on Temporal: it runs the workflows and their turns, and tells them of outside events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use rondo_runtime::coordinator::{Coordinator, Plan, Turn};
use rondo_runtime::{Error, ErrorKind, Result};
use temporalio_client::{Client, WorkflowStartOptions};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{Runtime, Worker};

use crate::RunWorkflow;
use crate::connect::{RETRY, Target, internal};
use crate::launch::{Launches, UNBOUNDED};

/// How often the store is asked for nudges.
const BEAT: Duration = Duration::from_millis(50);
/// How often runs are looked for whose nudge or workflow was lost.
const SWEEP: Duration = Duration::from_secs(60);
const NUDGES_AT_ONCE: usize = 16;

pub struct Turns(Arc<Coordinator>);

#[activities]
impl Turns {
    #[activity(name = "rondo.turn")]
    pub async fn turn(self: Arc<Self>, _: ActivityContext, turn: Turn) -> Result<Plan, ActivityError> {
        let run = turn.run.clone();
        let plan = on_thread(&self.0, move |coordinator| coordinator.turn(&turn)).await;
        Ok(plan.inspect_err(|error| tracing::error!(run, %error, "a turn failed, and will be tried again"))?)
    }
}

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

async fn poll(coordinator: &Arc<Coordinator>, client: Client) -> Result<std::convert::Infallible> {
    let attendant = coordinator.clone();
    let launches = Launches(Arc::new(move |run, launch| attendant.attend(run, launch)));
    let mut options = launches.options(coordinator.hello.queues.of_server(), UNBOUNDED);
    options.register_activities(Turns(coordinator.clone())).register_workflow::<RunWorkflow>().map_err(internal)?;
    let sdk = Runtime::from_current_tokio(Default::default()).map_err(internal)?;
    Worker::new(&sdk, client, options).map_err(internal)?.run().await.map_err(internal)?;
    Err(Error::new(ErrorKind::Internal, "Temporal's SDK stopped polling"))
}

/// Other processes leave nudges in the store, so they need no way to Temporal and lose nothing while it is down.
async fn pass_on_nudges(coordinator: &Arc<Coordinator>, client: &Client) -> Result<std::convert::Infallible> {
    let mut swept: Option<Instant> = None;
    loop {
        let sweeps = swept.is_none_or(|at| at.elapsed() > SWEEP);
        if sweeps {
            swept = Some(Instant::now());
        }
        let nudges = on_thread(coordinator, move |coordinator| {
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

/// Starts the run's workflow if it has none open: at its beginning, at a resume, or after Temporal has lost it.
async fn nudge(coordinator: &Arc<Coordinator>, client: &Client, run: String, key: i64) -> Result<()> {
    let options = WorkflowStartOptions::new(coordinator.hello.queues.of_server(), workflow_id(&run)).build();
    client
        .signal_with_start_workflow(RunWorkflow::run, run.clone(), RunWorkflow::nudge, (), options)
        .await
        .map_err(internal)?;
    on_thread(coordinator, move |coordinator| coordinator.nudged(&run, key)).await
}

pub fn workflow_id(run: &str) -> String {
    format!("rondo-{run}")
}

fn warn(error: &Error) {
    tracing::warn!(%error, "cannot pass on a nudge");
}

async fn on_thread<T: Send + 'static>(
    coordinator: &Arc<Coordinator>,
    work: impl FnOnce(&Coordinator) -> Result<T> + Send + 'static,
) -> Result<T> {
    let coordinator = coordinator.clone();
    let done = tokio::task::spawn_blocking(move || work(&coordinator)).await;
    done.map_err(|error| Error::new(ErrorKind::Internal, error))?
}
