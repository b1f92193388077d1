//! Makes the server's order a request for this host: its paths, its programs and its keys.

use rondo_exec::{Hosted, Request, WorktreeName};
use rondo_machine::{Code, Failure, Payload};
use rondo_spec::config::{Execution, NetworkMode, Sandbox};
use serde_json::Value;

use super::{RemoteHost, Worker, read_config};
use crate::wire::Order;

impl Worker {
    /// Gives the request that this host carries out for `order`.
    pub(super) fn localize(&self, order: Order) -> Result<Request, Failure> {
        let Order { mut request, repo, worktree, mut caller, within } = order;
        let root = self.home.worktrees();
        let worktree_path = match &worktree {
            Some(worktree) => root.join(&worktree.name),
            None => root.clone(),
        };
        request.workspace = match repo.and_then(|key| self.clones.get(&key)) {
            Some(clone) => request.folder_in(clone),
            None => worktree_path.clone(),
        };
        std::fs::create_dir_all(
            request.workspace.parent().filter(|_| request.workspace == worktree_path).unwrap_or(&request.workspace),
        )?;
        request.folder = match &within {
            Some(within) => worktree_path.join(within).components().collect(),
            None => request.workspace.clone(),
        };
        for known in request.worktree.iter_mut().chain(caller.iter_mut().map(|caller| &mut caller.worktree)) {
            known.path = root.join(WorktreeName::of_path(&known.path));
        }
        // A worker has built it from those files before the launch begins.
        request.starts_from = None;
        request.worktrees_root = root;
        request.dirty_at_start.clear();
        request.hidden = vec![self.user.data.clone(), self.user.config_file()];
        request.hosted = Some(Hosted { host: self.host.clone(), worktree, caller });

        // Agents and scripts read `workspace_path` too, and it may name another host's folder.
        let blobs = RemoteHost::of(self.link.clone(), &request);
        if within.is_some() {
            let mut input: Value = request.launch.input.load(&blobs)?;
            if input["workspace_path"].as_str().is_some_and(|path| path.starts_with('/')) {
                input["workspace_path"] = request.folder.to_string_lossy().into();
                request.launch.input = Payload::store(&input, &blobs)?;
            }
        }

        // What the run was checked against stays the server's: the model, its price and the tool policy.
        let has_clone = request.workspace != worktree_path;
        let config = read_config(&self.home, if has_clone { &request.workspace } else { &self.home.data })?;
        if let Some(call) = &mut request.agent {
            let own = config.crew(&call.crew_name).map_err(|error| Failure::new(Code::Setup, error.to_string()))?;
            if own.provider != call.crew.provider {
                let [here, there] = [own.provider, call.crew.provider].map(|provider| provider.name());
                let message =
                    format!("crew `{}` is `{here}` on {}, and `{there}` on the server", call.crew_name, self.host);
                return Err(Failure::new(Code::Setup, message).with_hint("give it the same `provider` in both files"));
            }
            (call.crew.command, call.crew.env) = (own.command, own.env);
            call.crew.command_is_workspaces = own.command_is_workspaces;
            call.crew.hosts.extend(own.hosts);
        }
        request.execution = combined(request.execution, config.execution);
        Ok(request)
    }
}

/// Joins the server's `[execution]` with this host's. The stricter of the two sandboxes holds.
fn combined(server: Execution, mut own: Execution) -> Execution {
    own.sandbox = match (server.sandbox, own.sandbox) {
        (Sandbox::Required, _) | (_, Sandbox::Required) => Sandbox::Required,
        (Sandbox::Off, Sandbox::Off) => Sandbox::Off,
        _ => Sandbox::Auto,
    };
    own.writable.extend(server.writable);
    own.readable.extend(server.readable);
    if server.network == NetworkMode::Allowlist {
        own.network = NetworkMode::Allowlist;
    }
    own.allow_hosts.extend(server.allow_hosts);
    own.allow_ports.extend(server.allow_ports);
    own.env.pass.extend(server.env.pass);
    own.env.secrets.extend(server.env.secrets);
    own.env.agent_secrets.extend(server.env.agent_secrets);
    own.env.public.extend(server.env.public);
    Execution { idle_timeout_seconds: own.idle_timeout_seconds.or(server.idle_timeout_seconds), ..own }
}
