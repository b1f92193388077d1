//! Puts a launch's context together.

use std::path::PathBuf;
use std::sync::Arc;

use rondo_machine::{Failure, Work};
use rondo_sandbox::{Secrets, Stop};
use rondo_spec::activity::Kind;

use super::runs_in_process;
use crate::actions::local_shell;
use crate::confine::HookSandbox;
use crate::{Context, Host, Request, SecretSources};

impl Context {
    /// Loads the launch's input and secrets, and starts its clock.
    pub fn new(request: Request, dir: PathBuf, host: Arc<dyn Host>, stop: Stop) -> Result<Self, Failure> {
        let secrets = secrets_of(&request)?;
        Self::with_hook_sandbox(request, dir, host, stop, secrets, |context| Arc::new(HookSandbox(context)))
    }
}

/// The values to mask for `request`.
fn secrets_of(request: &Request) -> Result<Secrets, Failure> {
    let sources = SecretSources::of(request);
    // Such a launch starts no program, so it meets what is in files only under masks.
    if runs_in_process(&request.launch) {
        return Secrets::sealing_with(&request.mask_key, sources.in_variables());
    }
    if needs_new_listing(request) {
        sources.files.look_for(&request.run_id)?;
    }
    Secrets::sealing_with(&request.mask_key, sources.all(request.worktree_root().as_deref())?)
}

/// Whether the launch makes a worktree from the checkout, or has an agent or git work in the checkout itself.
fn needs_new_listing(request: &Request) -> bool {
    let is_in_checkout = request.worktree_root().is_none();
    match &request.launch.work {
        Work::Worktree => true,
        Work::Activity(activity) if let Kind::Action(action) = &activity.kind => {
            action.action == "worktree_setup" || (is_in_checkout && action.action != local_shell::ACTION.info.name)
        }
        _ => is_in_checkout,
    }
}
