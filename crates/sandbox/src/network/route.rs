//! Decides whether a connection may be made, and makes it: directly, or to the user's own proxy.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use rondo_spec::config::Destination;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;

use super::rules::{Ledger, Refusal, Rules};

/// How long an address has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// A connection that leads to a destination.
pub(super) enum Route {
    Direct(TcpStream),
    /// To the user's proxy, which has yet to be told the destination.
    Proxied {
        stream: TcpStream,
        credentials: Option<HeaderValue>,
    },
}

/// Why there is no connection.
pub(super) enum NoRoute {
    Refused(Refusal),
    Failed(String),
}

pub(super) struct Router {
    rules: Rules,
    users_proxy: Matcher,
}

impl Router {
    pub fn new(rules: Rules, users_proxy: Matcher) -> Self {
        Self { rules, users_proxy }
    }

    /// Connects to `to`, if the rules allow it. `scheme` chooses among the user's proxies.
    pub async fn connect(&self, to: &Destination, scheme: &str) -> Result<Route, NoRoute> {
        if to.host.is_local() {
            if !self.rules.ask_for_local(to, to.host.is_loopback()) {
                return Err(self.refuse(to, true).await);
            }
            return self.connect_directly(to).await;
        }
        // Before any look-up, since the name itself could carry data out.
        let is_named = self.rules.name(to);
        if !is_named && !self.tell(to, |ledger, to| ledger.allows(to)).await {
            return Err(self.refuse(to, false).await);
        }
        let uri = format!("{scheme}://{to}").parse::<Uri>().map_err(|error| NoRoute::Failed(error.to_string()))?;
        let route = match self.users_proxy.intercept(&uri) {
            Some(proxy) => Route::Proxied {
                stream: connect_to_proxy(proxy.uri()).await?,
                credentials: proxy.basic_auth().cloned(),
            },
            None => self.connect_directly(to).await?,
        };
        if !is_named {
            self.tell(to, |ledger, to| ledger.reached(&to.host)).await;
        }
        Ok(route)
    }

    /// Looks the name up once, and dials only the addresses that have been checked.
    async fn connect_directly(&self, to: &Destination) -> Result<Route, NoRoute> {
        let failed = |error| NoRoute::Failed(format!("cannot reach {to}: {error}"));
        let mut addresses: Vec<_> = if to.host.is_loopback() && to.host.address().is_none() {
            super::proxy::loopback(to.port).into()
        } else {
            lookup_host(to.to_string()).await.map_err(failed)?.collect()
        };
        addresses.retain(|address| self.rules.may_dial(to, address.ip()));
        if addresses.is_empty() {
            return Err(self.refuse(to, true).await);
        }
        dial(addresses).await.map(Route::Direct).map_err(failed)
    }

    async fn refuse(&self, to: &Destination, is_local: bool) -> NoRoute {
        let refusal = Refusal { to: to.clone(), is_local };
        self.tell(&refusal, |ledger, refusal| ledger.refused(refusal)).await;
        NoRoute::Refused(refusal)
    }

    /// Calls the ledger on a thread where it may block. One that panics has allowed nothing.
    async fn tell<A: Clone + Send + 'static, T: Default + Send + 'static>(
        &self,
        about: &A,
        call: fn(&dyn Ledger, &A) -> T,
    ) -> T {
        let (ledger, about) = (Arc::clone(&self.rules.ledger), about.clone());
        tokio::task::spawn_blocking(move || call(&*ledger, &about)).await.unwrap_or_default()
    }
}

async fn connect_to_proxy(proxy: &Uri) -> Result<TcpStream, NoRoute> {
    if proxy.scheme_str() != Some("http") {
        let remedy = "name an `http://` one, or set `network = \"open\"` under [execution]";
        return Err(NoRoute::Failed(format!("the sandbox cannot use the proxy {proxy}; {remedy}")));
    }
    let address = format!("{}:{}", proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(80));
    let failed = |error| NoRoute::Failed(format!("cannot reach your proxy {address}: {error}"));
    dial(lookup_host(&address).await.map_err(failed)?.collect()).await.map_err(failed)
}

/// The first of `addresses` to answer. One that is silent, as with IPv6 that leads nowhere, does not hold up the others.
pub(super) async fn dial(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut last_error = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let Ok(ended) = tokio::time::timeout(HEAD_START, attempts.join_next()).await else { continue };
        match ended.transpose()? {
            Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Some(Err(error)) => last_error = error,
            None => return Err(last_error),
        }
    }
}
