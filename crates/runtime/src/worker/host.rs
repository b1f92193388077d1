//! The store as a launch on a worker reaches it.

use std::io;
use std::sync::Arc;

use rondo_exec::gate::{Tool, Tools};
use rondo_exec::{Context, HOST_VARIABLE, Host, LAUNCH_VARIABLE, Request};
use rondo_machine::{BlobRef, Blobs, Code, Ending, Failure};
use rondo_spec::activity::Action;
use serde_json::Value;

use super::link::{Link, read};
use crate::access::random_hex;
use crate::wire::{Asks, Call, Claim, MAX_BODY_BYTES};
use crate::{Result, tools};

pub struct RemoteHost {
    link: Arc<Link>,
    claim: Claim,
}

impl RemoteHost {
    pub(crate) fn of(link: impl Into<Arc<Link>>, request: &Request) -> Self {
        let host = request.hosted.as_ref().map(|hosted| hosted.host.clone()).unwrap_or_default();
        Self { link: link.into(), claim: Claim { run: request.run_id.clone(), launch: request.launch.id, host } }
    }

    /// For a command in a shell step on a worker; `None` anywhere else.
    pub fn from_env() -> Result<Option<Self>> {
        let variable = |name| std::env::var(name).ok();
        let claim = (|| {
            let launch = variable(LAUNCH_VARIABLE)?.parse().ok()?;
            Some(Claim { run: variable("RONDO_RUN_ID")?, launch, host: variable(HOST_VARIABLE)? })
        })();
        claim.map(|claim| Ok(Self { link: Link::of_this_worker()?.into(), claim })).transpose()
    }

    fn ask(&self, asks: Asks) -> Result<Value, Failure> {
        self.link.ask("call", &(&self.claim, Call { id: random_hex::<8>()?, asks }))?
    }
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

    /// The server keeps the actions that work on the store, so this is one that only a later release has.
    fn run_action(&self, action: &Action, _: &Context) -> Result<Ending, Failure> {
        Err(Failure::new(Code::Setup, format!("worker {} has no action `{}`", self.claim.host, action.action))
            .with_hint("run the same release of Rondo on the server and its workers"))
    }

    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure> {
        self.ask(Asks::Audit { event: event.into(), detail }).map(drop)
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
