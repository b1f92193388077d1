//! What every request and background task shares.

use std::sync::{Arc, Mutex};

use rondo_runtime::lock::locked;
use rondo_runtime::{Caller, Error, ErrorKind, Result, Runtime};
use tokio::sync::watch;

use crate::model::event_pages::EventPages;

/// Each connection has a cache of its own, so few are kept.
const MAX_IDLE_CONNECTIONS: usize = 4;
/// The name under which the server does its own work.
const OWN_NAME: &str = "rondo";

/// The connections to the store, and whether the server is stopping. Cheap to clone.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    /// What further connections are opened from.
    first: Runtime,
    /// Connections that nothing is using. With only one, every read would wait behind any write.
    idle: Mutex<Vec<Runtime>>,
    stopping: watch::Sender<bool>,
    event_pages: EventPages,
}

impl Server {
    pub fn new(runtime: Runtime) -> Self {
        let idle = Mutex::new(vec![runtime.clone()]);
        Self(Arc::new(Shared {
            first: runtime,
            idle,
            stopping: watch::Sender::new(false),
            event_pages: EventPages::default(),
        }))
    }

    pub(crate) fn event_pages(&self) -> &EventPages {
        &self.0.event_pages
    }

    /// Runs a use case on a thread that may block. It goes on to its end even if the client leaves.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Runtime) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let idle = locked(&shared.idle).pop();
            let runtime = match idle {
                Some(runtime) => runtime,
                None => shared.first.reopen()?,
            };
            let result = work(&runtime);
            let mut idle = locked(&shared.idle);
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(runtime);
            }
            result
        });
        task.await.map_err(|error| Error::new(ErrorKind::Internal, error))?
    }

    /// Runs a use case that the server itself asks for, with the rights of the person at this machine.
    pub(crate) async fn work_as_local<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.work(move |runtime| work(&Caller::local(runtime, OWN_NAME))).await
    }

    /// Ready once the server is asked to stop. An endless reply must end then.
    pub fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.0.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }

    /// Waits for `time`. Gives false if the server began to stop meanwhile.
    pub async fn sleep(&self, time: std::time::Duration) -> bool {
        tokio::time::timeout(time, self.stopping()).await.is_err()
    }

    /// Tells background tasks and endless replies to end.
    pub fn stop(&self) {
        self.0.stopping.send_replace(true);
    }
}
