//! Polls for a run that a command stays with, so that it needs no tick.

use std::time::Duration;

use rondo_sandbox::Stop;

use super::poll::poll;
use super::record::Tracked;
use crate::{Caller, Run, Runtime};

/// How often it looks whether a request is due.
const BEAT: Duration = Duration::from_secs(1);

/// Watches the pull requests of a run and of those below it, until it is dropped.
#[must_use]
pub struct Polling {
    runtime: Runtime,
    run: String,
    stop: Stop,
}

impl Polling {
    /// For a run that `caller` is driving.
    pub fn start(caller: &Caller, run: &Run) -> Self {
        let this = Self { runtime: caller.runtime.clone(), run: run.id.clone(), stop: Stop::default() };
        let (runtime, run, stop) = (this.runtime.clone(), this.run.clone(), this.stop.clone());
        std::thread::spawn(move || {
            while stop.sleep(BEAT).is_ok() {
                pass(&runtime, &run);
            }
        });
        this
    }
}

impl Drop for Polling {
    /// One more pass says on the pull request that the run has stopped, if it has.
    fn drop(&mut self) {
        self.stop.request();
        let rows = self.runtime.store.watched_pull_requests::<Tracked>().unwrap_or_default();
        let is_unfinished = |row: &Tracked| row.follower.as_ref().is_some_and(|it| !it.is_done);
        if rows.iter().any(|row| is_unfinished(row) && is_within(&self.runtime, row.run(), &self.run)) {
            pass(&self.runtime, &self.run);
        }
    }
}

/// What goes wrong is kept with the pull request, where `rondo show` finds it.
fn pass(runtime: &Runtime, top: &str) {
    let _ = poll(runtime, runtime.now(), &|run| is_within(runtime, run, top));
}

/// Whether the run `id` is `top`, or one below it.
fn is_within(runtime: &Runtime, id: &str, top: &str) -> bool {
    std::iter::successors(Some(id.to_owned()), |id| runtime.stored_run(id).ok()?.parent).any(|id| id == top)
}
