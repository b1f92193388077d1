//! Creating a run: everything that can be checked is checked before anything is stored.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rondo_exec::git::{self, Repo};
use rondo_machine::Payload;
use rondo_spec::Object;
use rondo_spec::activity::Kind;
use rondo_spec::catalog::Runnable;
use rondo_spec::config::{Config, ModelConfig};
use rondo_spec::diagnostic::Diagnostic;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Budget, Isolation};
use rondo_spec::json::{self, Fault};
use rondo_spec::loops::Scope;
use rondo_spec::schema::Schema;
use rondo_store::RunSetup;
use serde_json::Value;

use crate::catalog::{is_yaml, shown_path};
use crate::{Error, Handle, Result, Run, RunStatus, Runtime, StepPreview, Workspace, now, tasks};

/// Without letters that read like digits.
const ID_ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 10;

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
    pub created_by: String,
    pub parent: Option<String>,
    /// Of several requests with the same value, one creates a run and all get that run.
    pub once: Option<String>,
    /// Leave it `prepared` until [`Runtime::resume`] starts it.
    pub prepared: bool,
    /// Drive it on this machine, whatever `[engine]` says.
    pub embedded: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Input {
    pub values: Object,
    /// `--input K=V`. Each takes the type that the job's schema or default gives its key, and wins over `values`.
    pub text: Vec<(String, String)>,
}

/// A run as it would be created.
#[derive(Debug)]
pub struct Draft {
    pub job: FrozenJob,
    pub input: Object,
    /// Each once, and as `TASK-1` however it was written.
    pub tasks: Vec<String>,
    pub steps: Vec<StepPreview>,
    /// Whether Temporal would drive it.
    pub on_workers: bool,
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

impl Runtime {
    /// Checks and freezes a run, and stores nothing.
    pub fn draft(&self, workspace: &Workspace, new: &NewRun) -> Result<Draft> {
        crate::control::check_budget(new.budget)?;
        let mut config = self.config(workspace)?;
        config.temporal.take_if(|_| new.embedded);
        config.models.extend(new.models.clone());
        config.user = self.store.user_defaults(&new.created_by)?.or(&config.user);
        let (mut job, diagnostics) = self.freeze(workspace, &new.source, &new.scope, &config)?;
        let name = &job.job.name;
        if job.job.disabled {
            return Err(Error::refused(format!("job `{name}` is disabled")).with_hint("set `state: enabled` to run it"));
        }
        if job.job.subroutine && new.parent.is_none() {
            return Err(Error::refused(format!("job `{name}` is a subroutine, which only another job can start"))
                .with_hint("set `kind: workflow` to run it by name"));
        }
        job.job.budget = new.budget.or(job.job.budget);
        let tasks = tasks::of_step(self, workspace, &Value::Null, &new.tasks)?;
        let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
        let input = merge_input(&job, new, &ids)?;
        let mut warnings = config.warnings.clone();
        let run_crew = new.crew.as_deref().or_else(|| input.get("crew")?.as_str());
        let capped = new.parent.as_ref().map(|parent| self.has_cost_budget(parent)).transpose()?.unwrap_or_default();
        let steps = self.preview(&job, &config, run_crew, &tasks, capped, &mut warnings)?;
        Ok(Draft { job, input, tasks: ids, steps, on_workers: config.temporal.is_some(), diagnostics, warnings })
    }

    pub fn create_run(&self, workspace: &Workspace, new: &NewRun) -> Result<Created> {
        if let Some(earlier) = self.created_once(new)? {
            return Ok(earlier);
        }
        // Git takes about as long to start as the definitions take to check.
        let (draft, found) = std::thread::scope(|scope| {
            let finding = scope.spawn(|| Repo::find_with_head(&workspace.root));
            (self.draft(workspace, new), finding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let Draft { job, input, tasks, on_workers, diagnostics, mut warnings, .. } = draft?;
        let (repo, start_commit) = found?.map_or((None, None), |(repo, head)| (Some(repo), head));
        let id: String =
            (0..ID_LENGTH).map(|_| char::from(ID_ALPHABET[fastrand::usize(..ID_ALPHABET.len())])).collect();
        let isolated = job.isolation == Isolation::Worktree;
        let worktree =
            isolated.then(|| git::plan_worktree(&workspace.root, &self.home.worktrees(), &id)).transpose()?;
        let on_workers = on_workers
            .then(|| self.ready_for_workers(new, &job, repo.as_ref().zip(start_commit.as_deref()), &mut warnings))
            .transpose()?;
        let leaves_checkout = isolated || on_workers.as_ref().is_some_and(|it| it.repo.is_some());
        // Listing them can take seconds in a large repository, so it is done only where it matters.
        let dirty = repo
            .as_ref()
            .filter(|_| leaves_checkout || uses_git(&job))
            .map(Repo::dirty_files)
            .transpose()?
            .unwrap_or_default();
        if leaves_checkout && !dirty.is_empty() {
            let files = git::some_of(&dirty);
            warnings.push(format!("the run starts from the last commit and will not see uncommitted work in {files}"));
        }
        let setup = RunSetup {
            input: Some(Payload::store(&input, &self.store.blobs)?),
            source: given_file(&new.source).map_or_else(|| new.source.clone(), |file| file.display().to_string()),
            created_by: new.created_by.clone(),
            crew: new.crew.clone().or_else(|| Some(input.get("crew")?.as_str()?.to_owned())),
            tasks,
            scope: new.scope.clone(),
            budget: new.budget,
            forbid_commits: forbids_commits(&input)?,
            start_commit,
            dirty_at_start: dirty,
            worktree,
            made_worktree: None,
            on_workers,
        };
        // Also a run that takes no lock has its folder, for the log of the process that starts it.
        std::fs::create_dir_all(self.home.run_dir(&id))?;
        // The lock comes first, so that the run never reads as interrupted. A prepared run takes none: a process that
        // another thread is starting would hold it a moment longer, and the run's start would be refused.
        let lock = if new.prepared || setup.on_workers.is_some() { None } else { self.home.lock_run(&id)? };
        let created = self.store.create_run(&rondo_store::NewRun {
            id: &id,
            workspace: &workspace.id,
            parent: new.parent.as_deref(),
            once: new.once.as_deref(),
            job: &job,
            setup: &setup,
            status: if new.prepared { RunStatus::Prepared } else { RunStatus::Queued },
            now: now(),
        })?;
        match created {
            Some(run) => Ok(Created { handle: Handle::new(self, run, lock), is_new: true, diagnostics, warnings }),
            None => {
                std::fs::remove_dir_all(self.home.run_dir(&id))?;
                self.created_once(new)?
                    .ok_or_else(|| Error::refused("the run was created and removed at the same time"))
            }
        }
    }

    fn has_cost_budget(&self, run_id: &str) -> Result<bool> {
        let run = self.stored_run(run_id)?;
        Ok(self.store.frozen_job(run.key)?.job.budget.or(self.store.family(&run, now())?.above).max_cost_usd.is_some())
    }

    fn created_once(&self, new: &NewRun) -> Result<Option<Created>> {
        let earlier: Option<Run> =
            new.once.as_ref().map(|once| self.store.run_created_once(once)).transpose()?.flatten();
        Ok(earlier.map(|run| Created {
            handle: Handle::new(self, run, None),
            is_new: false,
            diagnostics: Vec::new(),
            warnings: Vec::new(),
        }))
    }

    pub(crate) fn freeze(
        &self,
        workspace: &Workspace,
        source: &str,
        scope: &Scope,
        config: &Config,
    ) -> Result<(FrozenJob, Vec<Diagnostic>)> {
        let file = given_file(source);
        let catalog = self.catalog(workspace, file.as_slice())?;
        let shown = file.map(|file| shown_path(workspace, &file));
        Ok(catalog.freeze(shown.as_deref().map_or_else(|| Runnable::named(source), Runnable::File), scope, config)?)
    }
}

/// A name cannot hold `/`, so that or a YAML ending on an existing file marks a path.
fn given_file(source: &str) -> Option<PathBuf> {
    let path = Path::new(source);
    (source.contains('/') || (is_yaml(path) && path.is_file())).then(|| std::path::absolute(path).ok())?
}

pub(crate) fn uses_git(job: &FrozenJob) -> bool {
    job.all_activities().any(|activity| match &activity.kind {
        Kind::Action(action) => rondo_exec::actions::find(&action.action).is_some_and(|found| found.takes_folder_alone),
        Kind::Loop(_) => true,
        _ => false,
    })
}

pub(crate) fn forbids_commits(input: &Object) -> Result<bool> {
    match input.get("commit_mode") {
        None | Some(Value::Null) => Ok(false),
        Some(mode) if mode == "allow" || mode == "forbid" => Ok(mode == "forbid"),
        Some(other) => Err(Error::invalid(format!("`commit_mode` is `allow` or `forbid`, not {other}"))),
    }
}

/// The job's schema, and those of activities that are sure to get the run's input as it stands.
fn input_schemas(frozen: &FrozenJob) -> impl Iterator<Item = (&str, &Schema)> {
    let unconditional = frozen.job.steps.iter().filter(|step| step.when.is_none() && step.depends_on.is_empty());
    let direct = unconditional.filter(|step| !step.continue_on_error).filter_map(|step| match &step.body {
        Body::Call(call) if call.input.is_none() => frozen.activity(&call.target),
        _ => None,
    });
    let own = frozen.job.input_schema.iter().map(|schema| (frozen.job.name.as_str(), schema));
    own.chain(direct.filter_map(|activity| Some((activity.name.as_str(), activity.input_schema.as_ref()?))))
}

pub(crate) fn merge_input(frozen: &FrozenJob, new: &NewRun, tasks: &[String]) -> Result<Object> {
    let mut input = frozen.job.default_input.clone();
    // Jobs written for tasks read them from these keys, in templates and in schemas.
    let declared = |key: &str| {
        frozen.job.default_input.contains_key(key)
            || input_schemas(frozen).any(|(_, schema)| schema.as_json()["properties"].get(key).is_some())
    };
    let is_closed = input_schemas(frozen).any(|(_, schema)| schema.as_json()["additionalProperties"] == false);
    if let [task] = tasks
        && (declared("task_id") || !is_closed)
    {
        input.insert("task_id".into(), task.as_str().into());
    }
    if !tasks.is_empty() && (declared("task_ids") || !is_closed) {
        input.insert("task_ids".into(), tasks.into());
    }
    input.extend(new.input.values.clone());
    for (key, text) in &new.input.text {
        input.insert(key.clone(), typed(frozen, key, text)?);
    }
    // Otherwise a `crew` among the defaults would reach steps as their own, and win over the flag.
    if let (Some(crew), Some(slot)) = (&new.crew, input.get_mut("crew")) {
        *slot = crew.as_str().into();
    }
    let whole = Value::Object(input.clone());
    for (name, schema) in input_schemas(frozen) {
        schema.validate(&whole).map_err(|why| {
            Error::invalid(format!("the input does not fit the schema of `{name}`: {why}"))
                .with_hint("give input with `--input KEY=VALUE` or `--input-json`")
        })?;
    }
    Ok(input)
}

fn typed(frozen: &FrozenJob, key: &str, text: &str) -> Result<Value> {
    let declared = input_schemas(frozen).find_map(|(_, schema)| schema.as_json()["properties"][key].get("type"));
    let types: Vec<&str> = match (declared, frozen.job.default_input.get(key)) {
        (Some(Value::Array(names)), _) => names.iter().filter_map(Value::as_str).collect(),
        (Some(name), _) => name.as_str().into_iter().collect(),
        (None, Some(default)) if !default.is_null() => vec![type_of(default)],
        (None, _) => Vec::new(),
    };
    if types.is_empty() || types.contains(&"string") {
        return Ok(text.into());
    }
    let parsed = match json::parse_text(text) {
        Err(fault @ Fault::TooDeep { .. }) => return Err(Error::invalid(format!("input `{key}` {fault}"))),
        parsed => parsed.ok(),
    };
    let fits = |value: &Value| types.contains(&type_of(value)) || (value.is_number() && types.contains(&"integer"));
    parsed.filter(fits).ok_or_else(|| {
        let example = match types[0] {
            "array" => r#"'["a", "b"]'"#,
            "object" => r#"'{"a": 1}'"#,
            "boolean" => "true",
            _ => "3",
        };
        Error::invalid(format!("input `{key}` must be of type {}, and `{text}` is not", types.join(" or ")))
            .with_hint(format!("write it as JSON, such as `--input {key}={example}`"))
    })
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Home;

    #[test]
    fn a_prepared_run_can_be_taken_up_while_its_creator_still_has_it_open() {
        let dir = tempfile::tempdir().unwrap();
        let runtime = Runtime::open(Home::at(dir.path())).unwrap();
        let workspace = runtime.store.register_workspace(dir.path(), 0).unwrap();
        let new = NewRun { source: "activity:sleep".into(), prepared: true, ..NewRun::default() };
        let created = runtime.create_run(&workspace, &new).unwrap();
        assert!(runtime.take_up(&created.handle.run).unwrap().is_some());
    }
}
