//! The local activity that stands for a cycle.

use std::sync::Arc;

use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::coordinator::{Coordinator, Cycle, Plan};

/// Has the coordinator carry out the workflows' cycles.
pub struct Cycles(pub Arc<Coordinator>);

#[activities]
impl Cycles {
    // Histories hold this name.
    #[activity(name = "rondo.turn")]
    pub async fn cycle(self: Arc<Self>, _: ActivityContext, cycle: Cycle) -> Result<Plan, ActivityError> {
        let run = cycle.run.clone();
        let plan = self.0.on_thread(move |coordinator| coordinator.cycle(&cycle)).await;
        Ok(plan.inspect_err(|error| tracing::error!(run, %error, "a cycle failed, and will be tried again"))?)
    }
}
