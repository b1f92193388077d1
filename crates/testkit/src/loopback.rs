//! An HTTP server on a free loopback port.

use axum::Router;
use tokio::runtime::{Builder, Runtime};

/// Stops when dropped.
pub struct Loopback {
    pub url: String,
    runtime: Option<Runtime>,
}

impl Loopback {
    pub fn serve(app: Router) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        listener.set_nonblocking(true).expect("a non-blocking listener");
        let url = format!("http://{}", listener.local_addr().expect("a bound address"));
        runtime.spawn(async move { axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await });
        Self { url, runtime: Some(runtime) }
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        // A handler that blocks must not hold up the end of its test.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
