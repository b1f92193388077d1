//! Serves a confined command's connections: CONNECT, plain HTTP, and ports that are forwarded as they are.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rondo_spec::config::Destination;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::route::{NoRoute, Route, Router, dial};
use super::variables;

/// What a destination has sent, or the proxy's own words.
type Body = Either<Incoming, String>;

pub(super) struct Proxy {
    router: Router,
    /// What a request must hold as `Proxy-Authorization`, where others could reach the listener.
    credentials: Option<HeaderValue>,
}

impl Proxy {
    pub fn new(router: Router, password: Option<&str>) -> Self {
        // Read as a client reads the address that it is given.
        let as_sent = |password| {
            let proxy = Matcher::builder().all(variables::proxy_url(1, Some(password))).build();
            let found = proxy.intercept(&Uri::from_static("http://any"));
            found.and_then(|it| it.basic_auth().cloned()).expect("the address holds a password")
        };
        Self { router, credentials: password.map(as_sent) }
    }

    /// Serves as an HTTP proxy on `listener`.
    pub fn serve(self: Arc<Self>, listener: std::net::TcpListener) -> io::Result<()> {
        accept_all(listener, move |stream| {
            let proxy = Arc::clone(&self);
            let service = service_fn(move |request| {
                let proxy = Arc::clone(&proxy);
                async move { Ok::<_, Infallible>(proxy.answer(request).await) }
            });
            let mut http = server::conn::http1::Builder::new();
            http.preserve_header_case(true).half_close(true);
            http.serve_connection(TokioIo::new(stream), service).with_upgrades()
        })
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Response<Body> {
        let credentials = request.headers_mut().remove(header::PROXY_AUTHORIZATION);
        if self.credentials.is_some() && credentials != self.credentials {
            let mut challenge =
                saying(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "use the proxy as HTTP_PROXY gives it");
            challenge
                .headers_mut()
                .insert(header::PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"rondo\""));
            return challenge;
        }
        let Some(to) = destination(&request) else {
            return saying(
                StatusCode::BAD_REQUEST,
                "the sandbox takes CONNECT to HOST:PORT, or a whole http:// address",
            );
        };
        let answered = if request.method() == Method::CONNECT {
            self.tunnel(request, &to).await
        } else {
            self.pass_on(request, &to).await
        };
        answered.unwrap_or_else(|why| match why {
            NoRoute::Refused(refusal) => saying(StatusCode::FORBIDDEN, &refusal.to_string()),
            NoRoute::Failed(why) => saying(StatusCode::BAD_GATEWAY, &why),
        })
    }

    async fn tunnel(&self, request: Request<Incoming>, to: &Destination) -> Result<Response<Body>, NoRoute> {
        match self.router.connect(to, "https").await? {
            Route::Direct(stream) => join_after(hyper::upgrade::on(request), stream),
            Route::Proxied { stream, credentials } => {
                let onward = Request::connect(to.to_string()).header(header::HOST, to.to_string());
                let onward = onward.body(Body::Right(String::new())).map_err(|error| failed(to, &error))?;
                let response = send(stream, onward, credentials).await.map_err(|error| failed(to, &error))?;
                if !response.status().is_success() {
                    return Err(NoRoute::Failed(format!("your proxy answered {} for {to}", response.status())));
                }
                let far = hyper::upgrade::on(response).await.map_err(|error| failed(to, &error))?;
                join_after(hyper::upgrade::on(request), TokioIo::new(far));
            }
        }
        Ok(Response::new(Body::Right(String::new())))
    }

    /// Sends a plain request on over a connection of its own, since the next may be for another host.
    async fn pass_on(&self, request: Request<Incoming>, to: &Destination) -> Result<Response<Body>, NoRoute> {
        let route = self.router.connect(to, "http").await?;
        let (mut head, body) = request.into_parts();
        // The host that was checked is the one that is named, so that a shared server cannot be asked for another.
        let authority = if to.port == 80 { to.host.to_string() } else { to.to_string() };
        head.headers.insert(header::HOST, authority.parse().map_err(|error| failed(to, &error))?);
        for name in ["connection", "keep-alive", "proxy-connection", "upgrade"] {
            head.headers.remove(name);
        }
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let (stream, target, credentials) = match route {
            Route::Direct(stream) => (stream, path.to_owned(), None),
            Route::Proxied { stream, credentials } => (stream, format!("http://{authority}{path}"), credentials),
        };
        head.uri = target.parse().map_err(|error| failed(to, &error))?;
        let onward = Request::from_parts(head, Body::Left(body));
        Ok(send(stream, onward, credentials).await.map_err(|error| failed(to, &error))?.map(Body::Left))
    }
}

/// Joins each connection to `listener` to `port` on this machine's loopback.
pub(super) fn forward(listener: std::net::TcpListener, port: u16) -> io::Result<()> {
    accept_all(listener, move |mut near| async move {
        copy_bidirectional(&mut near, &mut dial(loopback(port).into()).await?).await
    })
}

/// `port` on both addresses of `localhost`.
pub(super) fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// Has `serve` deal with each connection, in the background.
fn accept_all<F: Future<Output: Send> + Send + 'static>(
    listener: std::net::TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    tokio::spawn(serve(stream));
                }
                // Out of file descriptors, until some connection ends.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
    Ok(())
}

pub(super) fn destination<B>(request: &Request<B>) -> Option<Destination> {
    let uri = request.uri();
    let port = match (request.method(), uri.scheme_str()) {
        (&Method::CONNECT, _) => uri.port_u16()?,
        (_, Some("http")) => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Some(Destination { host: uri.host()?.parse().ok()?, port })
}

async fn send(
    stream: TcpStream,
    mut request: Request<Body>,
    credentials: Option<HeaderValue>,
) -> hyper::Result<Response<Incoming>> {
    request.headers_mut().extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
    let mut http = client::conn::http1::Builder::new();
    let (mut sender, connection) = http.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

/// Copies between the command and `far`, once the command has been told that its tunnel stands.
fn join_after(upgrade: OnUpgrade, mut far: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    tokio::spawn(async move {
        let near = upgrade.await.map_err(io::Error::other)?;
        copy_bidirectional(&mut TokioIo::new(near), &mut far).await
    });
}

fn failed(to: &Destination, error: &dyn std::error::Error) -> NoRoute {
    NoRoute::Failed(format!("cannot reach {to}: {error}"))
}

/// The proxy's own answer. The words are in the status line too, which is all that many clients show of it.
fn saying(status: StatusCode, words: &str) -> Response<Body> {
    let mut response = Response::new(Body::Right(format!("{words}\n")));
    *response.status_mut() = status;
    if let Ok(reason) = ReasonPhrase::try_from(words.as_bytes()) {
        response.extensions_mut().insert(reason);
    }
    response
}
