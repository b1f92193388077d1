//! A scratch repository and store to run the binary in.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use wait4::Wait4;

use crate::{Options, Result};

pub struct Arena {
    dir: TempDir,
    rondo: PathBuf,
}

pub struct Measured {
    pub time: Duration,
    /// Of the largest process, step processes included.
    pub peak_mb: f64,
}

impl Arena {
    /// A repository with one commit and the job `job`, and a store that exists already.
    pub fn with_job(options: &Options, steps: Vec<Value>) -> Result<Self> {
        let arena = Self { dir: tempfile::tempdir_in(&options.dir)?, rondo: options.rondo.canonicalize()? };
        let resources = arena.project().join(".orbit/resources");
        std::fs::create_dir_all(&resources)?;
        let spec = json!({ "state": "enabled", "max_active_runs": 0, "steps": steps });
        let job = json!({ "schemaVersion": 2, "kind": "Job", "metadata": { "name": "job" }, "spec": spec });
        std::fs::write(resources.join("job.yaml"), serde_json::to_string_pretty(&job)?)?;
        let commit = "git init -q && git config user.name bench && git config user.email bench@localhost && git add . && git commit -qm job";
        if !Command::new("sh").args(["-c", commit]).current_dir(arena.project()).status()?.success() {
            return Err("git could not make a repository".into());
        }
        arena.run(&["runs"], 0)?;
        Ok(arena)
    }

    pub fn project(&self) -> PathBuf {
        self.dir.path().join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.dir.path().join("home")
    }

    pub fn database(&self) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(self.dir.path().join("home/store/rondo.db"))?)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.rondo);
        command.args(args).current_dir(self.project()).env("RONDO_HOME", self.dir.path().join("home"));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// From start to exit. Any exit code but `expected` is an error, so that no figure comes from a failed run.
    pub fn run(&self, args: &[&str], expected: i32) -> Result<Measured> {
        let began = Instant::now();
        let ended = self.command(args).spawn()?.wait4()?;
        let time = began.elapsed();
        if ended.status.code() != Some(expected) {
            return Err(format!("`rondo {}` ended with {}", args.join(" "), ended.status).into());
        }
        Ok(Measured { time, peak_mb: ended.rusage.maxrss as f64 / 1e6 })
    }

    pub fn time_job(&self) -> Result<Duration> {
        Ok(self.run(&["run", "job"], 0)?.time)
    }

    /// Copies the newest run with its steps and events until the store holds `total` runs.
    pub fn multiply_runs(&self, total: u32) -> Result<()> {
        Ok(self.database()?.execute_batch(&format!(
            "BEGIN;
             CREATE TEMP TABLE model AS SELECT * FROM runs ORDER BY key DESC LIMIT 1;
             CREATE TEMP TABLE keys AS WITH RECURSIVE n (key) AS
               (SELECT key + 1 FROM model UNION ALL SELECT key + 1 FROM n WHERE key < {total}) SELECT key FROM n;
             CREATE TEMP TABLE copies AS SELECT model.* FROM keys, model;
             UPDATE copies SET key = key + rowid, id = lower(hex(randomblob(7)));
             CREATE TEMP TABLE its_steps AS SELECT * FROM steps WHERE run = (SELECT key FROM model);
             CREATE TEMP TABLE its_events AS SELECT * FROM events WHERE run = (SELECT key FROM model);
             INSERT INTO runs SELECT * FROM copies;
             INSERT INTO steps SELECT keys.key << 32 | serial, seq, status, body FROM keys, its_steps;
             INSERT INTO events SELECT keys.key << 32 | seq, at, format, body FROM keys, its_events;
             COMMIT;"
        ))?)
    }
}
