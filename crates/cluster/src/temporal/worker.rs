//! What `rondo worker` does on Temporal: it polls its own queue, and one for each need that it can meet.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use rondo_runtime::engine::workers::roster::REPORT_EVERY;
use rondo_runtime::{Error, ErrorKind, Result};
use temporalio_sdk::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::connect::{Target, internal};
use super::launch::{Launches, UNBOUNDED};
use crate::worker::Worker;

/// How often the files of finished runs are removed, which also finds out about a revoked token.
const SWEEP: Duration = Duration::from_secs(60);

/// Works until SIGTERM or SIGINT. Step processes go on, for the next worker in this home to take up.
pub fn work(worker: &Arc<Worker>, polling: impl FnOnce()) -> Result<()> {
    let target = Target::new(&worker.hello.temporal, &worker.host)?;
    let tasks = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let worked = tasks.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            stopped = poll(worker, &target, polling) => stopped,
            turned_away = sweep(worker) => turned_away,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    tasks.shutdown_background();
    worked
}

/// Takes launches from every queue of the worker. `polling` is called once that has begun.
async fn poll(worker: &Arc<Worker>, target: &Target, polling: impl FnOnce()) -> Result<()> {
    let (client, queues) = (target.connect().await, &worker.hello.queues);
    let sdk = Runtime::from_current_tokio(Default::default()).map_err(internal)?;
    let shared = worker.serves.iter().map(|needs| (queues.of_needs(needs), true));
    let mut pollers = Vec::new();
    for (queue, is_shared) in shared.chain([(queues.of_host(&worker.host), false)]) {
        let (attendant, slots) = (worker.clone(), if is_shared { worker.capacity.get() as usize } else { UNBOUNDED });
        let options =
            Launches(Arc::new(move |run, launch| attendant.attend(run, launch, is_shared))).options(queue, slots);
        pollers.push(temporalio_sdk::Worker::new(&sdk, client.clone(), options).map_err(internal)?);
    }
    report_alive(worker).await;
    polling();
    let reports = async {
        loop {
            tokio::time::sleep(REPORT_EVERY).await;
            report_alive(worker).await;
        }
    };
    tokio::select! {
        stopped = try_join_all(pollers.iter_mut().map(temporalio_sdk::Worker::run)) => stopped.map(drop).map_err(internal),
        never = reports => never,
    }
}

async fn report_alive(worker: &Arc<Worker>) {
    let worker = worker.clone();
    let _ = tokio::task::spawn_blocking(move || worker.report_alive()).await;
}

/// Sweeps from time to time, until the server turns the worker away.
async fn sweep(worker: &Arc<Worker>) -> Result<()> {
    loop {
        let worker = worker.clone();
        let swept = tokio::task::spawn_blocking(move || worker.sweep()).await;
        swept.map_err(|error| Error::new(ErrorKind::Internal, error))??;
        tokio::time::sleep(SWEEP).await;
    }
}
