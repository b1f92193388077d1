//! Where a launch can run: on the server, on any worker that has what it needs, or on the host of its files.

use std::cell::Cell;
use std::fs::File;
use std::path::PathBuf;

use rondo_exec::git::Site;
use rondo_exec::{Request, actions};
use rondo_machine::{Failure, Work};
use rondo_spec::activity::{Access, Kind};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Body;

use crate::create::uses_git;
use crate::dispatch::Setting;
use crate::sites::{pristine, stand_in};
use crate::wire::Needs;

#[derive(Default)]
pub(super) struct Place {
    pub is_on_server: bool,
    pub needs: Needs,
    pub site: Option<Site>,
    /// The host that has the site.
    pub host: Option<String>,
    /// The step's folder, from the site's root. Unset: the clone.
    pub within: Option<PathBuf>,
}

impl Place {
    pub fn of(setting: &Setting, job: &FrozenJob, request: &Request) -> Result<Self, Failure> {
        let Setting { runtime, run, workspace, .. } = setting;
        let launch = &request.launch;
        let action = match &launch.work {
            Work::Activity(activity) if let Kind::Action(action) = &activity.kind => {
                Some(actions::find(&action.action))
            }
            _ => None,
        };
        if action.is_some() && rondo_exec::runs_in_process(launch) {
            return Ok(Self { is_on_server: action.flatten().is_none(), ..Self::default() });
        }
        let makes_worktree = action.flatten().is_some_and(|it| it.info.name == actions::WORKTREE_SETUP.info.name);
        let (name, maker, within) = match runtime.site_at(&request.folder)? {
            _ if launch.work == Work::Worktree => (run.id.clone(), run.clone(), None),
            _ if makes_worktree => {
                (actions::worktree_name(request, &launch.input.load(&runtime.store.blobs)?).into(), run.clone(), None)
            }
            Some((name, maker, rest)) if !workspace.root.starts_with(runtime.home.worktrees().join(&name)) => {
                (name, maker, Some(rest))
            }
            // A folder outside the checkout is taken as it stands, on whichever host.
            _ => {
                let rest = request.folder.strip_prefix(&workspace.root).unwrap_or(&request.folder);
                (stand_in(run), run.clone(), Some(rest.into()))
            }
        };
        let repo = maker.setup.shared_repo().map(str::to_owned);
        let needs = Needs { repo, crew: request.agent.as_ref().map(|call| call.crew_name.clone()) };
        let record = runtime.store.site(&name)?;
        let from = record.checkpoint.or_else(|| pristine(&maker, &name));
        let (site, host) = if name == stand_in(run) && is_independent(setting, job, request) {
            let name = format!("{name}+{}", from.as_ref().and_then(|from| from.tree.get(..8)).unwrap_or_default());
            (Site { name: name.into(), generation: None, from }, None)
        } else {
            (Site { name: name.into(), generation: Some(record.tenure), from }, record.host)
        };
        Ok(Self { is_on_server: false, needs, site: Some(site), host, within })
    }

    /// The site's name, unless it is a copy.
    pub fn own_site(&self) -> Option<&str> {
        self.site.as_ref().filter(|site| site.generation.is_some()).map(|site| site.name.as_str())
    }

    /// The launch's turns at its folder and its crew's seats, if it can have them at once.
    pub fn try_turns(&self, setting: &Setting, request: &Request) -> Result<Option<Vec<File>>, Failure> {
        let site = request.worktrees_root.join(self.site.as_ref().map_or("", |site| site.name.as_str()));
        let folder = self.within.as_ref().map_or_else(|| site.clone(), |rest| site.join(rest).components().collect());
        let must_wait = Cell::new(false);
        let pause = || {
            must_wait.set(true);
            Err(Failure::cancelled())
        };
        let turns = setting.take_turns(request, &folder, &pause);
        if must_wait.get() { Ok(None) } else { turns.map(Some) }
    }
}

/// Whether a launch in the checkout is a fan-out's item that leaves no files for later steps, as far as can be told.
fn is_independent(setting: &Setting, job: &FrozenJob, request: &Request) -> bool {
    let has_repo = setting.run.setup.shared_repo().is_some();
    let may_leave_work = match &request.launch.work {
        Work::Activity(activity) => {
            matches!(&activity.kind, Kind::Agent(it) if has_repo && it.access != Access::ReadOnly)
        }
        _ => true,
    };
    let mut blocks = request.launch.path.as_str().split('/').filter_map(|part| Some(part.split_once('[')?.0));
    let is_fan_out = |id: &str| job.job.all_steps().any(|step| step.id == id && matches!(step.body, Body::FanOut(_)));
    !may_leave_work && blocks.any(is_fan_out) && !uses_git(job)
}
