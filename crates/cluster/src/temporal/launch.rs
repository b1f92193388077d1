//! The activity that stands for a launch. It beats while the launch lives, so that Temporal notices a lost host.
//!
//! Temporal's hosted service bills each heartbeat, so they are rare, and a cancellation does not wait for one: whoever
//! carries out the launch learns of it from the coordinator.

use std::sync::Arc;
use std::time::Duration;

use temporalio_macros::activities;
use temporalio_sdk::WorkerOptions;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use tokio::sync::oneshot;
use tokio::time::MissedTickBehavior;

use crate::threads::LaunchThread;

/// For how long the SDK may hold a heartbeat back. The activity paces them itself.
const THROTTLE: Duration = Duration::from_secs(1);
/// However impatient the user is with hosts, a busy one gets this long for a heartbeat.
pub const LEAST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// The slots of a queue whose launches no other process could take. They must be taken at once, or the host would seem
/// lost.
pub const UNBOUNDED: usize = 10_000;

type Attend = dyn Fn(&str, u64) -> Arc<LaunchThread> + Send + Sync;

/// Begins a launch of a run, or finds it under way.
pub struct Launches(pub Arc<Attend>);

#[activities]
impl Launches {
    #[activity(name = "rondo.launch")]
    pub async fn launch(self: Arc<Self>, ctx: ActivityContext, launch: (String, u64)) -> Result<(), ActivityError> {
        let thread = (self.0)(&launch.0, launch.1);
        let (sender, mut over) = oneshot::channel();
        let _watch = thread.over.watch(move || _ = sender.send(()));
        let pause = ctx.info().heartbeat_timeout.unwrap_or(LEAST_HEARTBEAT_TIMEOUT) / 2;
        let mut beats = tokio::time::interval_at(tokio::time::Instant::now() + pause, pause);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_cancelled = false;
        loop {
            tokio::select! {
                _ = &mut over => return Ok(()),
                () = ctx.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    thread.note_lost_activity();
                }
                _ = beats.tick() => ctx.record_heartbeat(()).await?,
            }
        }
    }
}

impl Launches {
    /// The options for polling `queue`, and holding up to `slots` of its launches.
    pub fn options(self, queue: String, slots: usize) -> WorkerOptions {
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            // A cycle may wait for its children's, so these two must never run out.
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(UNBOUNDED))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(UNBOUNDED))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .build();
        WorkerOptions::new(queue)
            .register_activities(self)
            .tuner(tuner)
            .max_heartbeat_throttle_interval(THROTTLE)
            .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2))
            .build()
    }
}
