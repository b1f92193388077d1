//! Runs: creating them, finding them, and admitting them under `max_active_runs`.

use std::path::PathBuf;
use std::sync::Arc;

use rondo_machine::{CheckoutTracking, Checkpoint, Code, Failure, Millis, Payload, StepResult, Usage, Worktree};
use rondo_spec::frozen::{self, FrozenJob};
use rondo_spec::job::Budget;
use rondo_spec::loops::Scope;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Row, ToSql, named_params};
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::blobs::digest;
use crate::sql::{Json, Sql};
use crate::{Error, Fork, Result, Store};

/// A run's row. It means nothing outside one store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunKey(pub(crate) i64);

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    utoipa::ToSchema,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_status)]
pub enum RunStatus {
    Prepared,
    Queued,
    InProgress,
    Waiting,
    /// Never stored: how a queued or running run reads when no process holds its lock.
    Interrupted,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub key: RunKey,
    pub id: String,
    pub workspace: String,
    pub job: String,
    /// The id of its job, or of its activity when that runs alone.
    pub job_id: String,
    pub parent: Option<String>,
    /// The drain that started it, whose budget it shares.
    pub drain: Option<String>,
    pub status: RunStatus,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
    pub wake_at: Option<Millis>,
    pub setup: RunSetup,
    pub usage: Usage,
    pub result: Option<StepResult>,
}

/// What was settled when a run was created, beside its job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSetup {
    /// The run's input. Unset only in a record that is damaged.
    pub input: Option<Payload>,
    /// What `rondo run` would be given to load the same definition again.
    pub source: String,
    pub created_by: String,
    pub crew: Option<String>,
    pub tasks: Vec<String>,
    /// From `--harness` and `--model`.
    pub scope: Scope,
    /// From `--budget`. These limits outlast a reload.
    pub budget: Budget,
    pub forbid_commits: bool,
    pub start_commit: Option<String>,
    /// The user's uncommitted files. Only a run that began unwatched has them.
    pub dirty_at_start: Vec<String>,
    /// Unset in a run from a store of format 1. [`CheckoutTracking::of`] reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkout: Option<CheckoutTracking>,
    /// The workspace's folder from the root of its repository, which is where steps start in any worktree.
    pub subfolder: PathBuf,
    /// Set for a child run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_from: Option<Box<CallingStep>>,
    pub worktree: Option<Worktree>,
    /// The first that a `worktree_setup` step made.
    pub made_worktree: Option<Worktree>,
    /// Those that were made after it, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later_worktrees: Vec<Worktree>,
    /// The names of the variables that its steps need and that were set when it was created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// For how much of the time since its start nothing was at work, as of its last commit.
    pub idle_ms: u64,
    /// Set if Temporal drives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_workers: Option<OnWorkers>,
    /// Set if it was made from another run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<Box<Fork>>,
}

/// What is settled for a run that workers carry out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OnWorkers {
    /// The workspace's remote, as workers are matched by it. Unset if it has none.
    pub repo: Option<String>,
}

/// The step that started a child run, and where it worked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallingStep {
    /// Empty in a run made by 0.1.
    #[serde(default)]
    pub id: String,
    pub folder: PathBuf,
    /// The worktree that holds that folder.
    pub worktree: Option<Worktree>,
    /// The files there, for a child with a worktree of its own to start from.
    pub files: Option<Checkpoint>,
}

impl RunSetup {
    /// The run's own worktree, and then those that its steps made.
    pub fn worktrees(&self) -> impl Iterator<Item = &Worktree> {
        self.worktree.iter().chain(&self.made_worktree).chain(&self.later_worktrees)
    }

    /// The first of its worktrees, which stands for them all where there is room for one.
    pub fn shown_worktree(&self) -> Option<&Worktree> {
        self.worktrees().next()
    }

    /// For a child run, the worktree of the step that started it.
    pub fn inherited_worktree(&self) -> Option<&Worktree> {
        self.called_from.as_ref()?.worktree.as_ref()
    }

    /// The remote through which workers reach the run's files.
    pub fn shared_repo(&self) -> Option<&str> {
        self.on_workers.as_ref()?.repo.as_deref()
    }
}

#[derive(Debug)]
pub struct NewRun<'a> {
    pub id: &'a str,
    pub workspace: &'a str,
    pub parent: Option<&'a str>,
    pub drain: Option<&'a str>,
    pub once: Option<&'a str>,
    pub job: &'a FrozenJob,
    pub setup: &'a RunSetup,
    /// `Prepared` or `Queued`.
    pub status: RunStatus,
    pub now: Millis,
}

impl RunKey {
    /// The key of the run's event or step with this number. Ask for ranges of these: `run` has no index.
    pub(crate) fn row(self, number: u64) -> i64 {
        self.0 << 32 | i64::from(u32::try_from(number).unwrap_or(u32::MAX))
    }

    /// The first and last key that the run's events or steps can have.
    pub(crate) fn rows(self) -> (i64, i64) {
        (self.row(0), self.row(u64::MAX))
    }
}

impl RunStatus {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Whether a process should be holding the run's lock.
    pub fn needs_engine(self) -> bool {
        matches!(self, Self::Queued | Self::InProgress)
    }
}

/// The error for text that names no status.
fn unknown_status(name: &str) -> String {
    format!("`{name}` is not one of {}", RunStatus::ALL.map(RunStatus::name).join(", "))
}

impl ToSql for RunStatus {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        self.name().to_sql(slot)
    }
}

impl FromSql for RunStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(|why: String| FromSqlError::Other(why.into()))
    }
}

impl Run {
    /// Reads a run. A damaged row reads as a failed run, so that it cannot break a listing.
    pub(crate) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let mut run = Self {
            key: RunKey(row.get("key")?),
            id: row.get("id")?,
            workspace: row.get("workspace")?,
            job: row.get("job")?,
            job_id: row.get("job_id")?,
            parent: row.get("parent")?,
            drain: row.get("drain")?,
            status: RunStatus::Failed,
            created_at: row.get("created_at")?,
            started_at: row.get("started_at")?,
            finished_at: row.get("finished_at")?,
            wake_at: row.get("wake_at")?,
            setup: RunSetup::default(),
            usage: Usage::default(),
            result: None,
        };
        let parse = || -> Result<_> {
            let usage = row.get::<_, Option<Json<_>>>("usage")?.map(|usage| usage.0).unwrap_or_default();
            let result = row.get::<_, Option<Json<_>>>("result")?.map(|result| result.0);
            Ok((row.get("status")?, row.get::<_, Json<_>>("setup")?.0, usage, result))
        };
        match parse() {
            Ok(parsed) => (run.status, run.setup, run.usage, run.result) = parsed,
            Err(error) => {
                let failure = Failure::new(Code::Io, error.to_string()).with_hint(error.hint());
                run.result = Some(Arc::new(rondo_machine::Fault { path: Default::default(), failure }).into());
            }
        }
        Ok(run)
    }
}

impl Store {
    /// Stores a new run with its job; `None` if a run with the same `once` exists.
    pub fn create_run(&self, new: &NewRun) -> Result<Option<Run>> {
        self.write(|tx| insert_run(tx, new))
    }

    pub fn run(&self, id: &str) -> Result<Option<Run>> {
        self.read().first("SELECT * FROM runs WHERE id = ?", [id], Run::from_row)
    }

    /// Has the run watch what its steps write in the checkout from now on.
    pub fn watch_checkout(&self, run_id: &str) -> Result<()> {
        let sql = "UPDATE runs SET setup = json_replace(setup, '$.checkout.is_watched', json('true')) WHERE id = ?";
        self.write(|tx| tx.run(sql, [run_id])).map(drop)
    }

    /// Adds a worktree that no step's outcome tells of to [`RunSetup::worktrees`].
    pub fn note_worktree(&self, run: RunKey, worktree: &Worktree) -> Result<()> {
        self.write(|tx| add_worktree(tx, run, worktree))
    }

    /// The run that was created with this `once`.
    pub fn run_created_once(&self, once: &str) -> Result<Option<Run>> {
        self.read().first("SELECT * FROM runs WHERE once = ?", [once], Run::from_row)
    }

    /// The workspace's newest run that no other run started.
    pub fn last_run(&self, workspace: &str) -> Result<Option<Run>> {
        let sql = "SELECT * FROM runs WHERE workspace = ? AND parent IS NULL ORDER BY key DESC LIMIT 1";
        self.read().first(sql, [workspace], Run::from_row)
    }

    /// The first few runs, of one workspace or of all, whose id begins with `prefix`.
    pub fn runs_with_prefix(&self, workspace: Option<&str>, prefix: &str) -> Result<Vec<Run>> {
        let sql = "SELECT * FROM runs WHERE id >= ?1 AND id < ?1 || '~' AND (?2 IS NULL OR workspace = ?2) LIMIT 5";
        self.read().all(sql, (prefix, workspace), Run::from_row)
    }

    /// Waiting runs whose time has come.
    pub fn runs_due(&self, now: Millis) -> Result<Vec<Run>> {
        // Left to itself, SQLite reads every waiting run.
        let sql = "SELECT * FROM runs INDEXED BY runs_by_wake WHERE wake_at <= ? AND status = 'waiting'";
        self.read().all(sql, [now], Run::from_row)
    }

    /// The job that the run was created with.
    pub fn first_frozen_job(&self, run: RunKey) -> Result<Arc<FrozenJob>> {
        self.load_frozen("SELECT body FROM frozen_jobs WHERE key = (SELECT first_frozen FROM runs WHERE key = ?)", run)
    }

    /// The job as of the run's latest reload.
    pub fn frozen_job(&self, run: RunKey) -> Result<Arc<FrozenJob>> {
        self.load_frozen("SELECT body FROM frozen_jobs WHERE key = (SELECT frozen FROM runs WHERE key = ?)", run)
    }

    fn load_frozen(&self, sql: &str, run: RunKey) -> Result<Arc<FrozenJob>> {
        match self.read().first(sql, [run.0], |row| row.get::<_, Json<FrozenJob>>(0))? {
            Some(Json(job)) if job.format > frozen::FORMAT => {
                Err(Error::TooNew { found: job.format, known: frozen::FORMAT })
            }
            Some(Json(job)) => Ok(Arc::new(job)),
            None => Err(Error::Damaged("the run's frozen job is missing".into())),
        }
    }

    /// The ids of up to `limit` live runs of its job that are running or ahead of this one.
    pub fn runs_ahead(&self, run: &Run, limit: u32, is_live: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        runs_ahead(&self.read(), run, limit, is_live)
    }

    /// Marks a queued run as in progress if fewer than `limit` live runs of its job are running or ahead of it.
    pub fn admit(&self, run: &Run, limit: u32, is_live: impl Fn(&str) -> bool) -> Result<bool> {
        self.write(|tx| {
            let admitted = runs_ahead(tx, run, limit, is_live)?.len() < limit as usize;
            if admitted {
                tx.run("UPDATE runs SET status = 'in_progress' WHERE key = ?", [run.key.0])?;
            }
            Ok(admitted)
        })
    }
}

pub(crate) fn insert_run(tx: &Connection, new: &NewRun) -> Result<Option<Run>> {
    let params = named_params! {
        ":id": new.id, ":workspace": new.workspace, ":job": new.job.job.name, ":parent": new.parent,
        ":once": new.once, ":frozen": put_frozen(tx, new.job)?, ":status": new.status, ":now": new.now,
        ":setup": Json(new.setup), ":job_id": new.job.job.id, ":drain": new.drain,
    };
    tx.first(
        "INSERT INTO runs (id, workspace, job, job_id, parent, once, first_frozen, frozen, status, created_at,
           queued_at, setup, drain)
         VALUES (:id, :workspace, :job, :job_id, :parent, :once, :frozen, :frozen, :status, :now, :now, :setup,
           :drain)
         ON CONFLICT (once) WHERE once IS NOT NULL DO NOTHING RETURNING *",
        params,
        Run::from_row,
    )
}

fn runs_ahead(connection: &Connection, run: &Run, limit: u32, is_live: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let rivals: Vec<(String, bool)> = connection.all(
        "SELECT id, setup -> 'on_workers' IS NOT NULL FROM runs INDEXED BY runs_open
         WHERE workspace = ?1 AND job = ?2 AND finished_at IS NULL AND key != ?3
           AND (status = 'in_progress'
             OR status = 'queued' AND (queued_at, key) < (SELECT queued_at, key FROM runs WHERE key = ?3))",
        (&run.workspace, &run.job, run.key.0),
        |row| row.try_into(),
    )?;
    let live = rivals.into_iter().filter(|(id, on_workers)| *on_workers || is_live(id));
    Ok(live.map(|(id, _)| id).take(limit as usize).collect())
}

/// Stores a frozen job unless an equal one is stored, and gives its key.
pub(crate) fn put_frozen(connection: &Connection, job: &FrozenJob) -> Result<i64> {
    let body = serde_json::to_string(job).map_err(std::io::Error::from)?;
    let hash = digest(body.as_bytes());
    if let Some(key) = connection.first("SELECT key FROM frozen_jobs WHERE hash = ?", [&hash], |row| row.get(0))? {
        return Ok(key);
    }
    connection.run("INSERT INTO frozen_jobs (hash, body) VALUES (?, ?)", (hash, body))?;
    Ok(connection.last_insert_rowid())
}

/// Adds to [`RunSetup::worktrees`], unless an earlier attempt has, perhaps on another host.
pub(crate) fn add_worktree(tx: &Connection, run: RunKey, worktree: &Worktree) -> Result<()> {
    let stored = tx.first("SELECT setup FROM runs WHERE key = ?", [run.0], |row| row.get::<_, Json<RunSetup>>(0))?;
    let Some(Json(mut setup)) = stored else { return Ok(()) };
    if setup.worktrees().any(|known| known.path.file_name() == worktree.path.file_name()) {
        return Ok(());
    }
    match setup.made_worktree {
        None => setup.made_worktree = Some(worktree.clone()),
        Some(_) => setup.later_worktrees.push(worktree.clone()),
    }
    tx.run("UPDATE runs SET setup = ? WHERE key = ?", (Json(&setup), run.0)).map(drop)
}
