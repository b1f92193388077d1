//! Forks: runs that begin with a part of another's journal.

use std::collections::BTreeMap;

use rondo_machine::{Checkpoint, Entry, Event, Millis, StepPath, StepRecord, Usage, Worktree};
use rondo_spec::frozen::FrozenJob;
use serde::{Deserialize, Serialize};

use crate::runs::{insert_run, put_frozen};
use crate::sql::{Json, Sql};
use crate::workers::put_placement;
use crate::{Error, NewRun, Placement, Result, Run, RunKey, Store, steps};

/// What was settled when a run was made from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    /// The run that it was made from.
    pub origin: String,
    /// The run that all of its family descend from, which is no fork.
    pub root: String,
    /// The first step that it runs. Unset if it keeps nothing.
    pub step: Option<StepPath>,
    /// That step as it was named: an id stands for all of its instances.
    pub named: StepPath,
    /// The time of the last event that it keeps or, if it keeps none, at which `root` was created.
    pub kept_until: Millis,
    /// The launches up to this number were another run's.
    pub last_kept_launch: u64,
    /// What those cost, and for how long they worked.
    pub kept_usage: Usage,
    pub kept_ms: u64,
    /// Whether `--crew` was given. That crew then also takes the named step, whichever its input asks for.
    pub has_own_crew: bool,
    /// The crew that `--crew` gave it or a fork that it descends from, for the turns of loop activities.
    pub loop_crew: Option<String>,
    pub model: Option<String>,
    /// For the agents of the named step.
    pub note: Option<String>,
    /// Why it must ask before anything leaves its worktree, if that was known when it was made.
    pub hold: Option<String>,
    /// The tasks that it leaves as they are until it delivers.
    pub borrowed_tasks: Vec<String>,
    /// What each `worktree_setup` that it does not keep made in its origin, so that it starts from the same commit.
    pub bases: BTreeMap<StepPath, Worktree>,
}

/// The journal that a fork begins with.
#[derive(Debug)]
pub struct KeptJournal<'a> {
    /// The job at its first event.
    pub first_job: &'a FrozenJob,
    pub entries: &'a [Entry],
    pub records: &'a [StepRecord],
}

impl Fork {
    /// Whether this step was done by another run.
    pub fn keeps(&self, step: &StepRecord) -> bool {
        self.step.is_some() && step.finished_at.is_some_and(|at| at <= self.kept_until)
    }
}

impl Store {
    /// Stores a run together with the journal that it begins with. What those events spent is not recorded again.
    pub fn create_fork(&self, new: &NewRun, kept: &KeptJournal) -> Result<Run> {
        self.write(|tx| {
            let run = insert_run(tx, new)?.ok_or_else(|| Error::Damaged("the fork was not stored".into()))?;
            tx.run("UPDATE runs SET first_frozen = ? WHERE key = ?", (put_frozen(tx, kept.first_job)?, run.key.0))?;
            for (seq, entry) in (1..).zip(kept.entries) {
                let row = (run.key.row(seq), entry.at, Event::FORMAT, Json(&entry.event));
                tx.run("INSERT INTO events VALUES (?, ?, ?, ?)", row)?;
            }
            steps::write(tx, run.key, kept.entries.len() as u64, kept.records)?;
            Ok(run)
        })
    }

    /// The first origin of `run`, which may be `run` itself, and all the forks that descend from it, oldest first.
    pub fn family(&self, run: &Run) -> Result<Vec<Run>> {
        let root = run.setup.fork.as_ref().map_or(&run.id, |fork| &fork.root);
        let sql = "SELECT * FROM runs WHERE workspace = ?1 AND key >= (SELECT key FROM runs WHERE id = ?2)
                   AND (id = ?2 OR iif(json_valid(setup), setup ->> '$.fork.root', NULL) = ?2) ORDER BY key";
        self.read().all(sql, (&run.workspace, root), Run::from_row)
    }

    /// Lets a fork change its tasks from now on.
    pub fn clear_borrowed_tasks(&self, run: RunKey) -> Result<()> {
        let sql = "UPDATE runs SET setup = json_remove(setup, '$.fork.borrowed_tasks') WHERE key = ?";
        self.write(|tx| tx.run(sql, [run.0])).map(drop)
    }

    /// Records the files that workers are to build a worktree from, which none has had yet.
    pub fn seed_placement(&self, name: &str, files: &Checkpoint) -> Result<()> {
        self.write(|tx| put_placement(tx, name, &Placement { checkpoint: Some(files.clone()), ..Placement::default() }))
    }
}
