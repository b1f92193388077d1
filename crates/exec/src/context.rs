//! What a launch can reach while it runs.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rondo_machine::{Blobs, Ending, Failure, Payload};
use rondo_spec::activity::Action;
use serde::Serialize;
use serde_json::Value;

use crate::Request;

/// The store, as far as a launch may reach it. One host serves one launch.
pub trait Host: Blobs + Send + Sync {
    /// The description and input schema of a tool.
    fn describe_tool(&self, name: &str) -> Option<(String, Value)>;
    /// Runs a tool that the caller has already admitted.
    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure>;
    /// Runs an action that works on the store rather than on files.
    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure>;
    /// Adds to the audit trail of this run and step.
    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure>;
}

pub struct Context {
    pub request: Request,
    /// The step's input, with `run_id` added if it had none.
    pub input: Value,
    /// The attempt's folder. It exists only for a launch under a step process.
    pub dir: PathBuf,
    pub host: Arc<dyn Host>,
    pub stop: Stop,
    pub deadline: Option<Instant>,
}

impl Context {
    pub fn new(request: Request, dir: PathBuf, host: Arc<dyn Host>, stop: Stop) -> Result<Self, Failure> {
        let mut input: Value = request.launch.input.load(&*host)?;
        if let Some(fields) = input.as_object_mut() {
            fields.entry("run_id").or_insert_with(|| request.run_id.as_str().into());
        }
        let deadline = request.launch.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        Ok(Self { request, input, dir, host, stop, deadline })
    }

    /// Ends the launch with `output`.
    pub fn done(&self, output: &impl Serialize) -> Result<Ending, Failure> {
        Ok(Ending::Done(Payload::store(output, &*self.host)?))
    }
}

/// A request to stop, shared between threads.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        *self.0.0.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.0.1.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        *self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps for `duration`, unless a stop is requested first.
    pub fn sleep(&self, duration: Duration) -> Result<(), Failure> {
        let guard = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (stopped, _) =
            self.0.1.wait_timeout_while(guard, duration, |stopped| !*stopped).unwrap_or_else(PoisonError::into_inner);
        if *stopped { Err(Failure::cancelled()) } else { Ok(()) }
    }
}
