//! The step process's way to the store.

use std::io;
use std::sync::{Arc, LazyLock};

use rondo_exec::{Context, Host, Request};
use rondo_machine::{AuditEvent, BlobRef, Blobs, Ending, Evidence, Failure, HostRule};
use rondo_spec::activity::Action;
use rondo_spec::config::HostName;
use serde_json::Value;

use super::StepHost;
use crate::{Home, Runtime, engine};

/// The host of a step process that runs beside the store.
pub fn local_host(request: &Request) -> Result<Arc<dyn Host>, Failure> {
    let (root, run, launch) = (request.workspace.clone(), request.run_id.clone(), request.launch.clone());
    let host = Unopened(LazyLock::new(move || {
        let runtime = Runtime::open(Home::locate()?)?;
        let workspace = runtime.store.register_workspace(&root, runtime.now())?;
        Ok(StepHost::new(runtime, workspace, &run, &launch))
    }));
    // What costs money finds out first whether its result can be stored.
    if engine::Account::of(request).is_some() {
        host.open()?;
    }
    Ok(Arc::new(host))
}

/// Opens the store on first use. Most shell steps never need it, and opening it is much of a quick one's time.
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
        super::describe(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.open()?.call_tool(name, arguments)
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        self.open()?.run_action(action, context)
    }

    fn receipt(&self, pending: Vec<Evidence>) -> Result<String, Failure> {
        self.open()?.receipt(pending)
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        self.open()?.audit(event)
    }

    fn host_rules(&self) -> Result<Vec<HostRule>, Failure> {
        self.open()?.host_rules()
    }

    fn learn_host(&self, host: &HostName) -> Result<(), Failure> {
        self.open()?.learn_host(host)
    }
}
