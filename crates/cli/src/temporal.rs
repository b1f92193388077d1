//! All that the command line uses of the cluster, or a refusal in a build without it.

#[cfg(not(feature = "temporal"))]
pub use absent::{coordinate, server_tools, step_host, work};
#[cfg(feature = "temporal")]
pub use present::{coordinate, server_tools, step_host, work};
use rondo_runtime::{Error, Result};

/// Fails in a build without the cluster.
pub fn require() -> Result<()> {
    if cfg!(feature = "temporal") { Ok(()) } else { Err(refusal()) }
}

fn refusal() -> Error {
    Error::invalid("this build of rondo has no Temporal driver")
        .with_hint("install it again with `--features temporal`")
}

#[cfg(feature = "temporal")]
mod present {
    use std::num::NonZeroU32;
    use std::sync::Arc;

    use rondo_cluster::{Coordinator, Link, RemoteHost, Worker};
    use rondo_exec::gate::Tools;
    use rondo_exec::{Host, Request};
    use rondo_machine::Failure;
    use rondo_runtime::engine::workers::roster::Offer;
    use rondo_runtime::{Home, Result};
    use rondo_server::WorkerRoutes;
    use rondo_spec::config::Temporal;

    /// Begins to drive the store's runs on Temporal, and gives the routes that workers call.
    pub fn coordinate(home: &Home, settings: Temporal) -> Result<WorkerRoutes> {
        rondo_server::start_logs();
        let coordinator = Coordinator::open(home.clone(), settings)?;
        rondo_cluster::drive(coordinator.clone())?;
        Ok(rondo_cluster::routes(coordinator))
    }

    /// Works for `server` until SIGTERM or SIGINT. `ready` is called once it takes steps.
    pub fn work(
        server: &str,
        token: &str,
        remotes: &[String],
        capacity: NonZeroU32,
        ready: impl FnOnce(&Offer),
    ) -> Result<()> {
        rondo_server::start_logs();
        let worker = Worker::open(Home::locate()?, Link::new(server, token)?, remotes, capacity)?;
        rondo_cluster::work(&worker, || ready(&worker.offer()))
    }

    /// The host of a step process on a worker.
    pub fn step_host(request: &Request) -> Result<Arc<dyn Host>, Failure> {
        Ok(Arc::new(RemoteHost::of_step_process(request)?))
    }

    /// The server's tools, for a command in a shell step on a worker. `None` anywhere else.
    pub fn server_tools() -> Result<Option<Box<dyn Tools>>> {
        match RemoteHost::from_env()? {
            Some(server) => Ok(Some(Box::new(server))),
            None => Ok(None),
        }
    }
}

/// Compiled in both builds, so that one run of the lints sees all the code.
#[cfg_attr(feature = "temporal", expect(dead_code))]
mod absent {
    use std::num::NonZeroU32;
    use std::sync::Arc;

    use rondo_exec::gate::Tools;
    use rondo_exec::{HOST_VARIABLE, Host, LAUNCH_VARIABLE, Request};
    use rondo_machine::{Code, Failure};
    use rondo_runtime::engine::workers::roster::Offer;
    use rondo_runtime::{Home, Result};
    use rondo_server::WorkerRoutes;
    use rondo_spec::config::Temporal;

    use super::refusal;

    pub fn coordinate(_: &Home, _: Temporal) -> Result<WorkerRoutes> {
        Err(refusal())
    }

    pub fn work(_: &str, _: &str, _: &[String], _: NonZeroU32, _: impl FnOnce(&Offer)) -> Result<()> {
        Err(refusal())
    }

    pub fn step_host(_: &Request) -> Result<Arc<dyn Host>, Failure> {
        Err(Failure { code: Code::Setup, ..refusal().into() })
    }

    /// Refuses in a shell step on a worker, whose calls must not go to this machine's own store.
    pub fn server_tools() -> Result<Option<Box<dyn Tools>>> {
        let is_on_worker = [HOST_VARIABLE, LAUNCH_VARIABLE].iter().all(|name| std::env::var_os(name).is_some());
        if is_on_worker { Err(refusal()) } else { Ok(None) }
    }
}
