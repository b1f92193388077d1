//! What the server does by itself: the work of `rondo tick`, and keeping up with files and runs.

use std::collections::HashSet;
use std::time::Duration;

use rondo_runtime::definitions::library;
use rondo_runtime::runs::activity_index;
use rondo_runtime::schedule::{self, TickAction, Ticked};
use rondo_runtime::{Result, access};

use crate::state::Server;

const TICK_INTERVAL: Duration = Duration::from_secs(2);
const BOOKKEEPING_INTERVAL: Duration = Duration::from_secs(60);
/// The pause between two batches of indexing, which lets engines at the write lock.
const INDEX_PAUSE: Duration = Duration::from_millis(10);

/// Runs the tick until the server stops, and logs what it does.
pub async fn tick(server: Server) {
    // A problem is logged when it appears, and not on every tick while it lasts.
    let mut known = HashSet::new();
    loop {
        let mut problems = HashSet::new();
        match server.work_as_local(|caller| schedule::tick(caller, caller.runtime().timestamp(), false)).await {
            Err(error) => {
                problems.insert(error.message);
            }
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
        for problem in problems.difference(&known) {
            tracing::warn!(problem, "tick");
        }
        known = problems;
        if !server.sleep(TICK_INTERVAL).await {
            return;
        }
    }
}

/// Keeps changelogs and the index of activity runs up to date until the server stops.
///
/// Requests do all this too. Doing it ahead keeps them quick, and notes edits to files that nobody asks about.
pub async fn keep_books(server: Server) {
    loop {
        if let Err(error) = update_books(&server).await {
            tracing::warn!(%error, "bookkeeping failed");
        }
        if !server.sleep(BOOKKEEPING_INTERVAL).await {
            return;
        }
    }
}

async fn update_books(server: &Server) -> Result<()> {
    let noted = server.work_as_local(|caller| {
        access::workspaces(caller)?.iter().try_for_each(|workspace| library::note_file_changes(caller, workspace))
    });
    noted.await?;
    let mut has_more = true;
    while has_more && server.sleep(INDEX_PAUSE).await {
        has_more = server.work_as_local(activity_index::catch_up).await?;
    }
    Ok(())
}
