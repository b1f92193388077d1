//! What every request and background task shares.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rondo_runtime::coordinator::Coordinator;
use rondo_runtime::{Error, ErrorKind, Home, Result, Runtime};
use tokio::sync::watch;

use crate::guard::Hosts;
use crate::metrics::Metrics;

/// Each connection has a cache of its own, so few are kept.
const MAX_IDLE_CONNECTIONS: usize = 4;

#[derive(Clone)]
pub struct Server(Arc<Shared>);

pub struct Shared {
    pub hosts: Hosts,
    pub metrics: Metrics,
    /// Set when Temporal drives the runs.
    pub coordinator: Option<Arc<Coordinator>>,
    home: Home,
    /// With one connection, every read would wait behind any write.
    idle: Mutex<Vec<Runtime>>,
    stopping: watch::Sender<bool>,
}

impl Server {
    pub fn new(runtime: Runtime, hosts: Hosts, coordinator: Option<Arc<Coordinator>>) -> Self {
        let (home, stopping) = (Home::clone(&runtime.home), watch::Sender::new(false));
        Self(Arc::new(Shared {
            hosts,
            metrics: Metrics::default(),
            coordinator,
            home,
            idle: Mutex::new(vec![runtime]),
            stopping,
        }))
    }

    /// Runs a use case on a thread that may block. It goes on to its end even if the client leaves.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Runtime) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let idle = lock(&server.idle).pop();
            let runtime = idle.map_or_else(|| Runtime::open(server.home.clone()), Ok)?;
            let result = work(&runtime);
            let mut idle = lock(&server.idle);
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(runtime);
            }
            result
        });
        task.await.map_err(|error| Error::new(ErrorKind::Internal, error))?
    }

    /// Ready once the server is asked to stop. An endless reply must end then.
    pub fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.0.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }

    /// Gives false if the server began to stop meanwhile.
    pub async fn sleep(&self, time: std::time::Duration) -> bool {
        tokio::time::timeout(time, self.stopping()).await.is_err()
    }

    pub fn stop(&self) {
        self.0.stopping.send_replace(true);
    }
}

impl Deref for Server {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
