//! Does the work of `rondo tick` every few seconds.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use rondo_runtime::tick::{TickAction, Ticked};

use crate::state::Server;

const BEAT: Duration = Duration::from_secs(2);

pub async fn run(server: Server) {
    // A problem is logged when it appears, and not on every beat while it lasts.
    let mut known = HashSet::new();
    loop {
        let mut problems = HashSet::new();
        match server.work(|runtime| runtime.tick(Timestamp::now(), false)).await {
            Err(error) => drop(problems.insert(error.message)),
            Ok(done) => {
                for Ticked { action, workspace_id, routine, run_id, detail } in done {
                    if action == TickAction::Problem {
                        problems.insert(format!("{}: {detail}", routine.or(run_id).unwrap_or(workspace_id)));
                    } else {
                        tracing::info!(?action, workspace_id, routine, run_id, detail, "tick");
                    }
                }
            }
        }
        problems.difference(&known).for_each(|problem| tracing::warn!(problem, "tick"));
        known = problems;
        if !server.sleep(BEAT).await {
            return;
        }
    }
}
