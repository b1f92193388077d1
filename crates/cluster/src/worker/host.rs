//! The store as a launch on a worker reaches it.

use std::io;
use std::sync::Arc;

use rondo_exec::gate::{Tool, Tools};
use rondo_exec::{Context, HOST_VARIABLE, Host, LAUNCH_VARIABLE, Request};
use rondo_machine::{AuditEvent, BlobRef, Blobs, Code, Ending, Evidence, Failure, HostRule};
use rondo_runtime::{Result, random_hex, tools};
use rondo_spec::activity::Action;
use rondo_spec::config::HostName;
use serde_json::Value;

use super::link::{Link, read};
use crate::wire::{Asks, Claim, HostCall, MAX_BODY_BYTES};

/// Passes one launch's calls on to the server.
pub struct RemoteHost {
    link: Arc<Link>,
    claim: Claim,
}

impl RemoteHost {
    pub(super) fn of(link: Arc<Link>, request: &Request) -> Self {
        let host = request.hosted.as_ref().map(|hosted| hosted.host.clone()).unwrap_or_default();
        Self { link, claim: Claim { run: request.run_id.clone(), launch: request.launch.id, host } }
    }

    /// The host of a step process on a worker.
    pub fn of_step_process(request: &Request) -> Result<Self> {
        Ok(Self::of(Link::of_this_worker()?.into(), request))
    }

    /// The host of a command in a shell step on a worker. `None` anywhere else.
    pub fn from_env() -> Result<Option<Self>> {
        let Some(claim) = claim_from_env() else { return Ok(None) };
        Ok(Some(Self { link: Link::of_this_worker()?.into(), claim }))
    }

    fn ask(&self, asks: Asks) -> Result<Value, Failure> {
        self.link.ask("call", &(&self.claim, HostCall { id: random_hex::<8>()?, asks }))?
    }
}

fn claim_from_env() -> Option<Claim> {
    let variable = |name| std::env::var(name).ok();
    let launch = variable(LAUNCH_VARIABLE)?.parse().ok()?;
    Some(Claim { run: variable("RONDO_RUN_ID")?, launch, host: variable(HOST_VARIABLE)? })
}

impl Blobs for RemoteHost {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        if bytes.len() > MAX_BODY_BYTES {
            return Err(io::Error::other("a value from a worker is limited to 256 MiB; leave it in a file"));
        }
        self.link.send("put-blob", bytes).and_then(|name| read(&name)).map_err(io::Error::other)
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.link.send("get-blob", &serde_json::to_vec(blob)?).map_err(io::Error::other)
    }
}

impl Host for RemoteHost {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        tools::describe(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.ask(Asks::Tool { name: name.into(), arguments })
    }

    /// Always fails. The server keeps the actions that work on the store, so this is one that only a later release has.
    fn run_action(&self, action: &Action, _: &Context) -> Result<Ending, Failure> {
        Err(Failure::new(Code::Setup, format!("worker {} has no action `{}`", self.claim.host, action.action))
            .with_hint("run the same release of Rondo on the server and its workers"))
    }

    fn receipt(&self, pending: Vec<Evidence>) -> Result<String, Failure> {
        rondo_exec::actions::read(&self.ask(Asks::Receipt(pending))?, "the server's receipt")
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        self.ask(Asks::Audit(event)).map(drop)
    }

    fn host_rules(&self) -> Result<Vec<HostRule>, Failure> {
        rondo_exec::actions::read(&self.ask(Asks::HostRules)?, "the server's list of hosts")
    }

    fn learn_host(&self, host: &HostName) -> Result<(), Failure> {
        self.ask(Asks::LearnHost(host.clone())).map(drop)
    }
}

impl Tools for RemoteHost {
    fn list(&self) -> Result<Vec<Tool>, Failure> {
        rondo_exec::actions::read(&self.ask(Asks::ShellTools)?, "the server's list of tools")
    }

    fn call(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.ask(Asks::ShellTool { name: name.into(), arguments })
    }
}
