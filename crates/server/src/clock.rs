//! What the server does by itself: the work of `rondo tick`, and keeping up with files and runs.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use rondo_runtime::tick::{TickAction, Ticked};

use crate::state::Server;

const BEAT: Duration = Duration::from_secs(2);
const BOOKKEEPING: Duration = Duration::from_secs(60);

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

/// Requests do all this too. Doing it ahead keeps them quick, and notes edits to files that nobody asks about.
pub async fn keep_books(server: Server) {
    loop {
        let noted = server.work(|runtime| {
            runtime.store.workspaces()?.iter().try_for_each(|workspace| runtime.note_file_changes(workspace))
        });
        let mut more = noted.await.map(|()| true);
        // The pauses let engines at the write lock.
        while matches!(more, Ok(true)) && server.sleep(Duration::from_millis(10)).await {
            more = server.work(|runtime| Ok(runtime.store.index_changed_runs()?)).await;
        }
        if let Err(error) = more {
            tracing::warn!(%error, "bookkeeping failed");
        }
        if !server.sleep(BOOKKEEPING).await {
            return;
        }
    }
}
