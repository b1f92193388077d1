//! What every request to the dashboard shares.

use std::sync::Arc;

use rondo_runtime::{Result, Runtime, Workspace};

use crate::session::Sessions;

/// The dashboard of one server. Cheap to clone.
#[derive(Clone)]
pub struct Dashboard {
    pub(crate) runtime: Runtime,
    /// The workspace that pages show when none is chosen.
    pub(crate) home: Workspace,
    pub(crate) sessions: Arc<Sessions>,
}

impl Dashboard {
    pub fn new(runtime: Runtime, home: Workspace) -> Result<Self> {
        Ok(Self { sessions: Arc::new(Sessions::new(&runtime)?), runtime, home })
    }

    /// A path that signs one browser in as `user`, an operator, once.
    pub fn sign_in_path(&self, user: &str) -> Result<String> {
        Ok(format!("/sign-in?code={}", self.sessions.invite(user)?))
    }
}
