//! Where a launch can run: on the server, on any worker that has what it needs, or on the host of its files.

use std::cell::Cell;
use std::fs::File;
use std::path::PathBuf;

use rondo_exec::{HostedCaller, HostedWorktree, Request, WorktreeName, actions};
use rondo_machine::{Failure, Launch, Work};
use rondo_runtime::Run;
use rondo_runtime::engine::workers::{pristine, stand_in, worktree_at};
use rondo_runtime::engine::{Preparer, uses_git};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::frozen::{FrozenJob, LAND};
use rondo_spec::job::Body;
use rondo_store::Store;

use crate::wire::Needs;

/// The actions that need their base as it stands.
const ON_PRESENT_BASE: [&str; 3] = [LAND, "git_merge", "git_rebase"];

/// What a launch needs of the host that runs it.
#[derive(Default)]
pub(super) struct Place {
    pub is_on_server: bool,
    pub needs: Needs,
    pub worktree: Option<HostedWorktree>,
    pub caller: Option<HostedCaller>,
    /// The host that has the worktree or, for a merge into the caller's, that one.
    pub host: Option<String>,
    /// The step's folder, from the worktree's root. Unset: the clone.
    pub within: Option<PathBuf>,
}

/// The worktree that a launch makes or works in.
struct Target {
    name: WorktreeName,
    /// The run that it belongs to.
    owner: Run,
    /// The step's folder, from its root. Unset for a launch that makes it.
    within: Option<PathBuf>,
}

impl Place {
    pub fn of(preparer: &Preparer, store: &Store, job: &FrozenJob, request: &Request) -> Result<Self, Failure> {
        if let Some(action) = request.launch.action_name()
            && rondo_exec::runs_in_process(&request.launch)
        {
            // The actions that `exec` lacks are those that work on the store.
            return Ok(Self { is_on_server: actions::find(action).is_none(), ..Self::default() });
        }
        let Target { name, owner, within } = target(preparer, store, request)?;
        let needs = Needs {
            repo: owner.setup.shared_repo().map(str::to_owned),
            crew: request.agent.as_ref().map(|call| call.crew_name.clone()),
        };
        let record = store.placement(name.as_str())?;
        let from = record.checkpoint.or_else(|| pristine(&owner, &name));
        let (caller, callers_host) = caller_of(preparer, store, &owner, &name, &request.launch)?.unzip();
        let is_checkout = name == WorktreeName::of_checkout(&preparer.run.id);
        let (worktree, host) = if is_checkout && is_independent(&preparer.run, job, &request.launch) {
            (HostedWorktree { name, generation: None, from }, None)
        } else {
            (HostedWorktree { name, generation: Some(record.generation), from }, callers_host.flatten().or(record.host))
        };
        Ok(Self { is_on_server: false, needs, worktree: Some(worktree), caller, host, within })
    }

    /// Names the copy that the launch gets on `host`, if it gets one. Each host's is its own, and is saved apart.
    pub fn name_copy(&mut self, host: &str) -> Option<WorktreeName> {
        let copy = self.worktree.as_mut().filter(|worktree| worktree.generation.is_none())?;
        let tree = copy.from.as_ref().map_or("", |from| &from.tree);
        copy.name = copy.name.copy(&format!("{host} {tree}"));
        Some(copy.name.clone())
    }

    /// The worktree's name, unless it is a copy.
    pub fn own_worktree(&self) -> Option<&WorktreeName> {
        self.worktree.as_ref().filter(|worktree| worktree.generation.is_some()).map(|worktree| &worktree.name)
    }

    /// The name of the caller's worktree, if the launch must have it on its host.
    pub fn callers_worktree(&self) -> Option<&WorktreeName> {
        self.caller.as_ref().filter(|caller| caller.is_target).map(|caller| &caller.hosted.name)
    }

    /// Takes the launch's locks on its folder and its crew's seat, or gives `None` if it would have to wait.
    pub fn try_locks(&self, preparer: &Preparer, request: &Request) -> Result<Option<Vec<File>>, Failure> {
        let mut folder = request.worktrees_root.join(self.worktree.as_ref().map_or("", |it| it.name.as_str()));
        if let Some(within) = &self.within {
            folder = folder.join(within).components().collect();
        }
        let must_wait = Cell::new(false);
        let pause = || {
            must_wait.set(true);
            Err(Failure::cancelled())
        };
        let locks = preparer.take_locks(request, &folder, &pause);
        if must_wait.get() { Ok(None) } else { locks.map(Some) }
    }
}

/// The worktree that the one called `name` was made from, if that is the own of `owner`, a child run. With it comes its
/// host, if `launch` must go there.
fn caller_of(
    preparer: &Preparer,
    store: &Store,
    owner: &Run,
    name: &WorktreeName,
    launch: &Launch,
) -> Result<Option<(HostedCaller, Option<String>)>, Failure> {
    let Some(worktree) = owner.setup.inherited_worktree().filter(|_| *name == WorktreeName::of_run(&owner.id)) else {
        return Ok(None);
    };
    let Some(found) = worktree_at(&preparer.runtime, &worktree.path)? else { return Ok(None) };
    let record = store.placement(found.name.as_str())?;
    let from = record.checkpoint.or_else(|| pristine(&found.owner, &found.name));
    let hosted = HostedWorktree { name: found.name, generation: Some(record.generation), from };
    let is_target = launch.action_name().is_some_and(|action| ON_PRESENT_BASE.contains(&action));
    Ok(Some((HostedCaller { worktree: worktree.clone(), hosted, is_target }, record.host.filter(|_| is_target))))
}

fn target(preparer: &Preparer, store: &Store, request: &Request) -> Result<Target, Failure> {
    let Preparer { runtime, run, workspace, .. } = preparer;
    let launch = &request.launch;
    if launch.work == Work::Worktree {
        return Ok(Target { name: WorktreeName::of_run(&run.id), owner: run.clone(), within: None });
    }
    if let Work::Chore(chore) = &launch.work
        && let Some(lane) = chore.lane()
    {
        return Ok(Target { name: WorktreeName::of_lane(&run.id, lane), owner: run.clone(), within: None });
    }
    if launch.action_name() == Some(actions::WORKTREE_SETUP.info.name) {
        let name = actions::worktree_name(request, &launch.input.load(&store.blobs)?);
        return Ok(Target { name, owner: run.clone(), within: None });
    }
    if let Some(found) = worktree_at(runtime, &request.folder)?
        && !workspace.root.starts_with(runtime.home().worktrees().join(&found.name))
    {
        return Ok(Target { name: found.name, owner: found.owner, within: Some(found.within) });
    }
    // A folder outside the checkout is taken as it stands, on whichever host.
    let within = match request.folder.strip_prefix(&workspace.root) {
        Ok(inside) => run.setup.subfolder.join(inside),
        Err(_) => request.folder.clone(),
    };
    let (name, owner) = stand_in(runtime, run)?;
    Ok(Target { name, owner, within: Some(within) })
}

/// Whether a launch in the checkout is a fan-out's item whose files no other step can need, so that any host may run it
/// in a copy: it only reads, or nothing comes after it.
fn is_independent(run: &Run, job: &FrozenJob, launch: &Launch) -> bool {
    let Work::Activity(activity) = &launch.work else { return false };
    let is_fan_out = |id: &str| job.job.all_steps().any(|step| step.id == id && matches!(step.body, Body::FanOut(_)));
    let is_item = launch.path.segments().any(|segment| segment.index.is_some() && is_fan_out(segment.id));
    if !is_item || uses_git(job) {
        return false;
    }
    match &activity.kind {
        Kind::Agent(agent) if agent.access == Access::ReadOnly => true,
        Kind::Agent(_) if run.setup.shared_repo().is_some() => false,
        _ => is_last(job, launch),
    }
}

/// Whether an item's launch is the whole item, of the job's last step, with no recovery or failure activity to follow.
fn is_last(job: &FrozenJob, launch: &Launch) -> bool {
    let is_graph = job.job.steps.iter().any(|step| !step.depends_on.is_empty());
    let is_of_last_step =
        job.job.steps.last().map(|last| last.id.as_str()) == launch.path.segments().next().map(|first| first.id);
    is_of_last_step && launch.path.depth() == 1 && !is_graph && job.job.hooks().next().is_none()
}
