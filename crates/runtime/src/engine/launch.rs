//! Carrying out a launch on the calling thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use rondo_exec::{Context, Host, Request};
use rondo_machine::{Code, Failure, Outcome};
use rondo_sandbox::Stop;

/// Carries out a launch that needs no step process. `request` is not called for one that is stopped already.
pub fn run_here(
    request: impl FnOnce() -> Result<Request, Failure>,
    dir: PathBuf,
    host: Arc<dyn Host>,
    stop: &Stop,
) -> Outcome {
    if stop.is_requested() {
        return Failure::cancelled().into();
    }
    match request().and_then(|request| Context::new(request, dir, host, stop.clone())) {
        Ok(context) => rondo_exec::execute(&context),
        Err(failure) => failure.into(),
    }
}

/// Runs `launch`, and turns a panic in it into the failure of that one launch.
pub fn guarded(launch: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(launch))
        .unwrap_or_else(|_| Failure::new(Code::Failed, "Rondo itself failed while running this step").into())
}
