//! The launches that this process is carrying out for Temporal's activities.
//!
//! A launch outlives its activity when Temporal is down for a while, or the workflow continues as new. The next
//! activity for it finds it here.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rondo_exec::Stop;

use crate::lock::locked;

#[derive(Default)]
pub struct Job {
    /// Requested once nothing is left to do for the launch.
    pub over: Stop,
    doubted: AtomicBool,
}

impl Job {
    /// Its activity was cancelled or lost. Only the server can tell whether the launch is still wanted.
    pub fn doubt(&self) {
        self.doubted.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_doubted(&self) -> bool {
        self.doubted.load(Ordering::Relaxed)
    }
}

#[derive(Default, Clone)]
pub(crate) struct Jobs(Arc<Mutex<HashMap<Key, Arc<Job>>>>);

/// A run's id, and a launch's.
type Key = (String, u64);

impl Jobs {
    /// Gives `work` a thread, unless the launch has one.
    pub fn attach(&self, run: &str, launch: u64, work: impl FnOnce(&Job) + Send + 'static) -> Arc<Job> {
        let (key, mut jobs) = ((run.to_owned(), launch), locked(&self.0));
        if let Some(job) = jobs.get(&key) {
            job.doubt();
            return job.clone();
        }
        let job = jobs.entry(key.clone()).or_default().clone();
        let ending = Ending { jobs: self.clone(), key, job: job.clone() };
        drop(jobs);
        // Without a thread the job is over at once, and the launch is offered again.
        let _ = std::thread::Builder::new().spawn(move || ending.after(work));
        job
    }
}

/// Ends the job also after a panic.
struct Ending {
    jobs: Jobs,
    key: Key,
    job: Arc<Job>,
}

impl Ending {
    fn after(self, work: impl FnOnce(&Job)) {
        work(&self.job);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        locked(&self.jobs.0).remove(&self.key);
        self.job.over.request();
    }
}
