//! The launches that this process is carrying out for Temporal's activities, each on a thread of its own.
//!
//! A launch outlives its activity when Temporal is down for a while, or the workflow continues as new. The next
//! activity for it finds it here.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rondo_runtime::lock::locked;
use rondo_sandbox::Stop;

/// What a launch's thread shares with the activities that stand for it.
#[derive(Default)]
pub struct LaunchThread {
    /// Requested once nothing is left to do for the launch.
    pub over: Stop,
    has_lost_activity: AtomicBool,
}

impl LaunchThread {
    /// Notes that its activity was cancelled or lost. Its end must then bring on the run's next cycle by other means.
    pub fn note_lost_activity(&self) {
        self.has_lost_activity.store(true, Ordering::Relaxed);
    }

    pub fn has_lost_activity(&self) -> bool {
        self.has_lost_activity.load(Ordering::Relaxed)
    }
}

/// The threads that are at work, by their launch.
#[derive(Default, Clone)]
pub struct LaunchThreads(Arc<Mutex<HashMap<Key, Arc<LaunchThread>>>>);

/// A run's id, and a launch's.
type Key = (String, u64);

impl LaunchThreads {
    /// Gives `work` a thread, unless the launch has one.
    pub fn attach(
        &self,
        run: &str,
        launch: u64,
        work: impl FnOnce(&LaunchThread) + Send + 'static,
    ) -> Arc<LaunchThread> {
        let key = (run.to_owned(), launch);
        let mut threads = locked(&self.0);
        if let Some(thread) = threads.get(&key) {
            thread.note_lost_activity();
            return thread.clone();
        }
        let thread = threads.entry(key.clone()).or_default().clone();
        drop(threads);
        let guard = EndGuard { threads: self.clone(), key, thread: thread.clone() };
        // If no thread can be had, the guard is dropped at once, and the launch is offered again.
        let _ = std::thread::Builder::new().spawn(move || guard.run(work));
        thread
    }
}

/// Marks a launch's thread as over when it is dropped, so also after a panic.
struct EndGuard {
    threads: LaunchThreads,
    key: Key,
    thread: Arc<LaunchThread>,
}

impl EndGuard {
    fn run(self, work: impl FnOnce(&LaunchThread)) {
        work(&self.thread);
    }
}

impl Drop for EndGuard {
    fn drop(&mut self) {
        locked(&self.threads.0).remove(&self.key);
        self.thread.over.request();
    }
}
