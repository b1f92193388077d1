//! Refuses what another site's page sends through the user's browser, also by way of DNS rebinding.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::error::{ApiError, HttpCode};

/// What a request may call the server. The port is free, since tunnels and containers change it.
pub struct Hosts {
    address: IpAddr,
    named: Vec<String>,
}

impl Hosts {
    pub fn new(address: IpAddr, named: Vec<String>) -> Self {
        Self { address, named }
    }

    fn is_named(&self, host: &Authority) -> bool {
        self.named.iter().any(|name| name.eq_ignore_ascii_case(host.host()) || host == name.as_str())
    }

    fn admits(&self, host: &Authority) -> bool {
        let is_own = match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address == self.address || self.address.is_unspecified(),
            Err(_) => host.host().eq_ignore_ascii_case("localhost"),
        };
        is_own || self.is_named(host)
    }

    /// Whether the request comes from one of this server's own pages. A page on another port of this machine is another
    /// site. A proxy may have replaced `host`.
    fn admits_origin(&self, origin: &HeaderValue, host: &Authority) -> bool {
        let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
        let origin = origin.as_ref().and_then(Uri::authority);
        origin.is_some_and(|origin| origin == host || (self.is_named(origin) && !self.is_named(host)))
    }
}

/// Passes on only a request whose `Host` and `Origin` name this server.
pub async fn refuse_foreign(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = host.filter(|host| hosts.admits(host)) else {
        let message = "the Host header does not name this server; start it with `--allow-host NAME` if it should";
        return ApiError::new(HttpCode::ForeignHost, message).into_response();
    };
    if !headers.get_all(header::ORIGIN).iter().all(|origin| hosts.admits_origin(origin, &host)) {
        let message = "the request comes from a page of another site";
        return ApiError::new(HttpCode::ForeignOrigin, message).into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
