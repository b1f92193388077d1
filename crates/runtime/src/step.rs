//! The step process's way to the store.

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rondo_exec::{Context, Host, step_process};
use rondo_machine::{BlobRef, Blobs, Ending, Failure};
use rondo_spec::activity::Action;
use serde_json::Value;

use crate::host::StepHost;
use crate::worker::{Link, RemoteHost};
use crate::{Home, Runtime, now, tools};

/// Carries out the launch in `dir`. Call it on the main thread, before installing any signal handler.
pub fn serve_step(dir: &Path) -> Result<(), Failure> {
    step_process::serve(dir, |request| {
        if request.hosted.is_some() {
            return Ok(Arc::new(RemoteHost::of(Link::of_this_worker()?, request)));
        }
        let (root, run, launch) = (request.workspace.clone(), request.run_id.clone(), request.launch.clone());
        let host = Unopened(LazyLock::new(move || {
            let runtime = Runtime::open(Home::locate()?)?;
            let workspace = runtime.store.register_workspace(&root, now())?;
            Ok(StepHost::new(runtime, workspace, &run, &launch))
        }));
        // What costs money finds out first whether its result can be stored.
        if crate::dispatch::account(request).is_some() {
            host.open()?;
        }
        Ok(Arc::new(host))
    })
}

/// Most shell steps never need the store, and opening it is a good part of a quick one's time.
struct Unopened<F>(LazyLock<Result<StepHost, Failure>, F>);

impl<F: FnOnce() -> Result<StepHost, Failure>> Unopened<F> {
    fn open(&self) -> Result<&StepHost, Failure> {
        self.0.as_ref().map_err(Failure::clone)
    }
}

impl<F: FnOnce() -> Result<StepHost, Failure>> Blobs for Unopened<F> {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        self.open().map_err(io::Error::other)?.put(bytes)
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.open().map_err(io::Error::other)?.get(blob)
    }
}

impl<F: FnOnce() -> Result<StepHost, Failure> + Send> Host for Unopened<F> {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        tools::describe(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.open()?.call_tool(name, arguments)
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        self.open()?.run_action(action, context)
    }

    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure> {
        self.open()?.audit(event, detail)
    }
}
