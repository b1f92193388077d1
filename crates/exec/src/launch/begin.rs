//! Puts a launch's context together.

use std::path::PathBuf;
use std::sync::Arc;

use rondo_machine::Failure;
use rondo_sandbox::Stop;

use crate::confine::HookSandbox;
use crate::{Context, Host, Request};

impl Context {
    /// Loads the launch's input and secrets, and starts its clock.
    pub fn new(request: Request, dir: PathBuf, host: Arc<dyn Host>, stop: Stop) -> Result<Self, Failure> {
        Self::with_hook_sandbox(request, dir, host, stop, |context| Arc::new(HookSandbox(context)))
    }
}
