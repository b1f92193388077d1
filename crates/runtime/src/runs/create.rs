//! Creating a run: everything that can be checked is checked before anything is stored.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rondo_exec::{Request, WorktreeName};
use rondo_git::Repo;
use rondo_machine::{CheckoutTracking, Checkpoint, Payload, Worktree};
use rondo_spec::Object;
use rondo_spec::config::{Config, ModelConfig};
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Budget, Isolation};
use rondo_spec::loops::Scope;
use rondo_store::{CallingStep, RunSetup};
use serde_json::Value;

use super::control::check_budget;
use super::input::{Input, forbids_commits, merge_input};
use super::preview::{Planned, StepPreview, missing_setup, preview, variables_in_use};
use super::step_secrets::Survey;
use crate::access::{self, Role};
use crate::definitions::files::given_file;
use crate::engine::{self, Engine, Handle, Proposal};
use crate::{Caller, Error, Result, Run, RunStatus, Runtime, Workspace, definitions, tasks};

/// Without letters that read like digits.
const ID_ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 10;

/// A request for a run.
#[derive(Debug, Clone, Default)]
pub struct NewRun {
    /// A job's name or id, `activity:NAME`, or the path of a YAML file.
    pub source: String,
    pub input: Input,
    pub tasks: Vec<String>,
    pub crew: Option<String>,
    pub scope: Scope,
    /// Models that this run can name beside the configured ones.
    pub models: BTreeMap<String, ModelConfig>,
    /// Each limit set here replaces the job's own.
    pub budget: Budget,
    /// The drain whose budget it shares.
    pub drain: Option<String>,
    /// Of several requests with the same value, one creates a run and all get that run.
    pub once: Option<String>,
    /// Leave it `prepared` until [`super::resume`] starts it.
    pub prepared: bool,
    /// Drive it on this machine, whatever `[engine]` says.
    pub embedded: bool,
}

/// A run as it would be created.
#[derive(Debug)]
pub struct Draft {
    pub job: FrozenJob,
    pub input: Object,
    /// Each once, and as `TASK-1` however it was written.
    pub tasks: Vec<String>,
    pub steps: Vec<StepPreview>,
    /// The names of the variables that its steps would get from this process.
    pub variables: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// Warnings that concern no line of a definition.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Created {
    pub handle: Handle,
    /// False if `once` found an earlier run.
    pub is_new: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub warnings: Vec<String>,
}

/// Whose run it is, where that is not the caller of a use case.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner<'a> {
    /// A user, or a routine.
    pub name: &'a str,
    pub parent: Option<Parent<'a>>,
}

/// The run and the launch that start a child run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Parent<'a> {
    pub run: &'a Run,
    pub request: &'a Request,
}

/// Checks and freezes a run, and stores nothing.
pub fn draft(caller: &Caller, workspace: &Workspace, new: &NewRun) -> Result<Draft> {
    caller.check(Role::Operator, &workspace.id)?;
    draft_as(&caller.runtime, Owner { name: &caller.name(), parent: None }, workspace, new)
}

/// Creates a run. Nothing happens until its handle is driven or detached.
pub fn create(caller: &Caller, workspace: &Workspace, new: &NewRun) -> Result<Created> {
    caller.check(Role::Operator, &workspace.id)?;
    create_as(&caller.runtime, Owner { name: &caller.name(), parent: None }, workspace, new)
}

pub(crate) fn draft_as(runtime: &Runtime, owner: Owner, workspace: &Workspace, new: &NewRun) -> Result<Draft> {
    Ok(draft_with_engine(runtime, owner, workspace, new)?.0)
}

fn draft_with_engine(
    runtime: &Runtime,
    owner: Owner,
    workspace: &Workspace,
    new: &NewRun,
) -> Result<(Draft, &'static dyn Engine)> {
    check_budget(new.budget)?;
    let mut config = definitions::read_config(&runtime.home, workspace)?;
    engine::settle(&mut config, new.embedded, owner.parent.map(|parent| parent.run));
    let engine = engine::configured(&config);
    config.models.extend(new.models.clone());
    config.user = runtime.store.user_defaults(owner.name)?.or(&config.user);
    let (mut job, diagnostics) = definitions::freeze(runtime, workspace, &new.source, &new.scope, &config)?;
    let name = &job.job.name;
    if job.job.disabled {
        return Err(Error::refused(format!("job `{name}` is disabled")).with_hint("set `state: enabled` to run it"));
    }
    if job.job.subroutine && owner.parent.is_none() {
        return Err(Error::refused(format!("job `{name}` is a subroutine, which only another job can start"))
            .with_hint("set `kind: workflow` to run it by name"));
    }
    job.job.budget = budget_of(&job, new.budget, &config, owner.parent.is_some());
    if let Some(parent) = owner.parent {
        job.isolation = super::child_folder::isolation_of_child(runtime, parent, &job)?;
    }
    let tasks = tasks::of_step(runtime, workspace, &Value::Null, &new.tasks)?;
    let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
    let input = merge_input(&job, &new.input, new.crew.as_deref(), &ids)?;
    super::isolation::require_crews(&job, &config, &input)?;
    let cost_is_capped = match (owner.parent, &new.drain) {
        (Some(parent), _) => has_cost_budget(runtime, parent.run)?,
        (None, Some(id)) => runtime.store.drain(id)?.is_some_and(|drain| drain.budget.max_cost_usd.is_some()),
        (None, None) => false,
    };
    let mut warnings = config.warnings.clone();
    let planned = Planned { job: &job, config: &config, run_crew: crew_of(new, &input), tasks: &tasks, cost_is_capped };
    let steps = preview(runtime, planned, &mut warnings)?;
    // A worker has a clone and a sandbox of its own, and looks at them before each launch.
    if engine.runs_agents_here() && steps.iter().any(|step| !step.agents.is_empty()) {
        rondo_exec::confine::require_hidden_credentials(config.execution.sandbox, &workspace.root)?;
    }
    warnings.extend(missing_setup(&job, &config.workflow, &workspace.root).filter(|_| owner.parent.is_none()));
    let secrets = Survey { runtime, workspace, config: &config, scope: &new.scope }.check(&job, &[])?;
    warnings.extend(secrets.warnings);
    let mut variables = secrets.names;
    variables.extend(variables_in_use(&job, &config, &steps));
    let variables = variables.into_iter().collect();
    Ok((Draft { job, input, tasks: ids, steps, variables, diagnostics, warnings }, engine))
}

pub(crate) fn create_as(runtime: &Runtime, owner: Owner, workspace: &Workspace, new: &NewRun) -> Result<Created> {
    if let Some(earlier) = created_once(runtime, new)? {
        return Ok(earlier);
    }
    access::require_in_place(runtime, workspace)?;
    // Git takes about as long to start as the definitions take to check.
    let (drafted, found) = std::thread::scope(|scope| {
        let finding = scope.spawn(|| Repo::find_with_head(&workspace.root));
        let drafted = draft_with_engine(runtime, owner, workspace, new);
        (drafted, finding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (Draft { job, input, tasks, variables, diagnostics, mut warnings, .. }, engine) = drafted?;
    let (repo, start_commit) = match found? {
        Some((repo, head)) => (Some(repo), head),
        None => (None, None),
    };
    if let Some(repo) = repo.as_ref().filter(|repo| !workspace.root.starts_with(repo.root())) {
        let (here, there) = (workspace.root.display(), repo.root().display());
        return Err(Error::refused(format!("`core.worktree` says that the files of {here} are in {there}"))
            .with_hint(format!("put a `.git` file with `gitdir: {here}/.git` there, and run Rondo there")));
    }
    super::isolation::require_commit(&job, start_commit.as_deref())?;
    let id = new_id();
    let mut worktree = match job.isolation {
        Isolation::Worktree => Some(rondo_exec::plan_worktree(&workspace.root, &runtime.home.worktrees(), &id)?),
        _ => None,
    };
    let called_from = match owner.parent {
        Some(parent) => Some(Box::new(calling_step(runtime, parent, worktree.as_mut())?)),
        None => None,
    };
    let subfolder = repo.as_ref().and_then(|repo| workspace.root.strip_prefix(repo.root()).ok());
    let checkout = match owner.parent {
        Some(Parent { run, .. }) => CheckoutTracking::of(run.setup.checkout.as_ref(), &run.id),
        None => {
            CheckoutTracking { owner: id.clone(), is_watched: engine::watches_checkout(&job), began_unwatched: false }
        }
    };
    let files = called_from.as_ref().and_then(|step| step.files.as_ref());
    let first_commit = files.map(|files| files.commit.as_ref().unwrap_or(&files.head)).or(start_commit.as_ref());
    let start = repo.as_ref().zip(first_commit.map(String::as_str));
    let on_workers = engine.accept(
        runtime,
        &Proposal { id: &id, job: &job, is_child: owner.parent.is_some(), start },
        &mut warnings,
    )?;
    let setup = RunSetup {
        idle_ms: 0,
        input: Some(Payload::store(&input, &runtime.store.blobs)?),
        source: given_file(&new.source).map_or_else(|| new.source.clone(), |file| file.display().to_string()),
        created_by: owner.name.into(),
        crew: crew_of(new, &input).map(String::from),
        tasks,
        scope: new.scope.clone(),
        budget: new.budget,
        forbid_commits: forbids_commits(&input)?,
        start_commit,
        dirty_at_start: owner.parent.map(|parent| parent.run.setup.dirty_at_start.clone()).unwrap_or_default(),
        checkout: Some(checkout),
        subfolder: subfolder.map(PathBuf::from).unwrap_or_default(),
        called_from,
        worktree,
        made_worktree: None,
        later_worktrees: Vec::new(),
        variables,
        on_workers,
        fork: None,
    };
    let leaves_checkout = setup.worktree.is_some() || setup.shared_repo().is_some();
    if let Some(repo) = &repo
        && leaves_checkout
        && owner.parent.is_none()
    {
        let mut dirty = repo.dirty_files()?;
        dirty.retain(|file| !is_read_from_checkout(Path::new(file)));
        if !dirty.is_empty() {
            let files = rondo_git::some_of(&dirty);
            warnings.push(format!("the run starts from the last commit and will not see uncommitted work in {files}"));
        }
    }
    // Until the worktree is made, no branch need hold what it starts from. Workers get that through the remote.
    let name = WorktreeName::of_run(&id);
    let keeper = repo.as_ref().filter(|_| setup.on_workers.is_none()).zip(setup.worktree.as_ref());
    if let Some((repo, worktree)) = keeper {
        let files = setup.called_from.as_ref().and_then(|step| step.files.as_ref()?.commit.as_ref());
        repo.keep_start(name.as_str(), files.unwrap_or(&worktree.base_sha))?;
    }
    // Also a run that takes no lock has its folder, for the log of the process that starts it.
    std::fs::create_dir_all(runtime.home.run_dir(&id))?;
    // The claim comes first, so that the run never reads as interrupted. A prepared run takes none: a process that
    // another thread is starting would hold it a moment longer, and the run's start would be refused.
    let claim = if new.prepared { None } else { engine.claim(runtime, &id)? };
    let created = runtime.store.create_run(&rondo_store::NewRun {
        id: &id,
        workspace: &workspace.id,
        parent: owner.parent.map(|parent| parent.run.id.as_str()),
        drain: new.drain.as_deref(),
        once: new.once.as_deref(),
        job: &job,
        setup: &setup,
        status: if new.prepared { RunStatus::Prepared } else { RunStatus::Queued },
        now: runtime.now(),
    })?;
    match created {
        Some(run) => Ok(Created { handle: Handle::new(runtime, run, claim), is_new: true, diagnostics, warnings }),
        None => {
            std::fs::remove_dir_all(runtime.home.run_dir(&id))?;
            if let Some((repo, _)) = keeper {
                repo.forget_tracked(name.as_str())?;
            }
            created_once(runtime, new)?
                .ok_or_else(|| Error::refused("the run was created and removed at the same time"))
        }
    }
}

/// Where the step works that starts a child. The child's `own` worktree is made to start from the files there, and to
/// have their branch for its base.
fn calling_step(runtime: &Runtime, Parent { run, request }: Parent, own: Option<&mut Worktree>) -> Result<CallingStep> {
    let folder = request.folder.clone();
    let worktree = worktree_of(request).cloned();
    let mut files = None;
    if let Some(own) = own
        && let Some(there) = engine::of(run).files().checkpoint_at(runtime, run, &folder)?
    {
        // A worker's stand-in for the checkout is on a branch that nobody means.
        if worktree.is_some() {
            own.base.clone_from(&there.branch);
        }
        own.base_sha.clone_from(&there.head);
        let (branch, fork) = (Some(own.branch.clone()), there.head.clone());
        files = Some(Checkpoint { serial: 0, branch, fork, left_out: Vec::new(), ..there });
    }
    Ok(CallingStep { id: request.launch.path.name().into(), folder, worktree, files })
}

/// The worktree in which a launch works.
pub(super) fn worktree_of(request: &Request) -> Option<&Worktree> {
    request.worktree.as_ref().filter(|worktree| request.folder.starts_with(&worktree.path))
}

pub(super) fn new_id() -> String {
    (0..ID_LENGTH).map(|_| char::from(ID_ALPHABET[fastrand::usize(..ID_ALPHABET.len())])).collect()
}

/// The crew of the run as a whole: the one asked for, or else its input's.
fn crew_of<'a>(new: &'a NewRun, input: &'a Object) -> Option<&'a str> {
    new.crew.as_deref().or_else(|| input.get("crew")?.as_str())
}

/// A run's budget: each limit that was `given`, and else its job's. The workspace's stands in for a job that sets none,
/// but not in a child run, which spends from its parent's.
pub(super) fn budget_of(job: &FrozenJob, given: Budget, config: &Config, is_child: bool) -> Budget {
    let has_own = is_child || job.job.budget != Budget::default();
    given.or(if has_own { job.job.budget } else { config.workflow.budget })
}

/// Whether a run, one above it or their drain has a limit in dollars.
fn has_cost_budget(runtime: &Runtime, run: &Run) -> Result<bool> {
    let own = runtime.store.frozen_job(run.key)?.job.budget;
    let shared = runtime.store.shared_budget(run, runtime.now())?;
    Ok(own.or(shared.above).or(shared.drain).max_cost_usd.is_some())
}

/// The run that an earlier request with the same `once` created.
fn created_once(runtime: &Runtime, new: &NewRun) -> Result<Option<Created>> {
    let Some(once) = &new.once else { return Ok(None) };
    let Some(run) = runtime.store.run_created_once(once)? else { return Ok(None) };
    let handle = Handle::new(runtime, run, None);
    Ok(Some(Created { handle, is_new: false, diagnostics: Vec::new(), warnings: Vec::new() }))
}

/// Whether `file` is a definition or a setting of Rondo's, which a run takes from the checkout as it is.
fn is_read_from_checkout(file: &Path) -> bool {
    let is_definition = file.extension().is_some_and(|it| ["yaml", "yml", "toml", "json"].iter().any(|own| it == *own));
    file.iter().any(|folder| folder == ".orbit") && (is_definition || file.ends_with(".gitignore"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;
    use crate::runs::take_up;

    #[test]
    fn a_prepared_run_can_be_taken_up_while_its_creator_still_has_it_open() {
        let dir = tempfile::tempdir().unwrap();
        let caller = Caller::local(&Runtime::open(Home::at(dir.path())).unwrap(), "ada");
        let workspace = access::workspace_at(&caller, dir.path()).unwrap();
        let new = NewRun { source: "activity:sleep".into(), prepared: true, ..NewRun::default() };
        let created = create(&caller, &workspace, &new).unwrap();
        assert!(take_up(&caller, &created.handle.run).unwrap().is_some());
    }
}
