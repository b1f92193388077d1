//! The network of a confined command: a proxy that lives as long as the command, and is its way out.
//!
//! The proxy runs in this process. Under bubblewrap its listeners lie in the command's own namespace, which has no other
//! route. Without namespaces it listens on the machine's loopback, and asks for a password that only this command has.

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod namespace;
mod ports;
mod proxy;
mod route;
mod rules;
#[cfg(test)]
mod tests;
mod variables;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use self::namespace::Door;
pub use self::namespace::{ENTER_COMMAND, enter};
use self::proxy::Proxy;
use self::route::Router;
pub use self::rules::{Ledger, Refusal, Rules};
pub use self::variables::variables;
use crate::confine::NetworkRules;

/// The network of one command. Dropping it closes the proxy and all its connections.
pub struct Network {
    /// What the command's sandbox must hold it to.
    pub rules: NetworkRules,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Network {
    /// For a command under bubblewrap, whose variables are set to use it. It keeps a socket in `folder`.
    pub fn in_namespace(rules: Rules, command: &mut Command, folder: &Path) -> io::Result<Self> {
        let door = Door::open(folder, rules.local_ports())?;
        let proxy = Proxy::new(Router::new(rules, variables::users_proxy(command)), None);
        variables::point_at_proxy(command, door.proxy_port, None);
        Self::start(door.network_rules(), door.take_listeners(Arc::new(proxy)))
    }

    /// For a command that shares the machine's network, whose variables are set to use it.
    pub fn on_loopback(rules: Rules, command: &mut Command) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        let tcp_ports = Some(ports::within_reach(rules.local_ports().into_iter().chain([port])));
        // Other users and other commands can reach the listener, and must not get this one's hosts.
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let password = hex::encode(random);
        let proxy = Proxy::new(Router::new(rules, variables::users_proxy(command)), Some(&password));
        variables::point_at_proxy(command, port, Some(&password));
        Self::start(NetworkRules { tcp_ports, ..NetworkRules::default() }, async { Arc::new(proxy).serve(listener) })
    }

    /// Does `serving` on a thread of its own.
    fn start(rules: NetworkRules, serving: impl Future<Output = io::Result<()>> + Send + 'static) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(serving);
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // A look-up of a name cannot be interrupted, and nobody waits for its answer now.
            runtime.shutdown_background();
        })?;
        Ok(Self { rules, stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
