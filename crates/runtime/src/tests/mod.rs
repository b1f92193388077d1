//! The use cases, called in this process on a real store with a manual clock. Their jobs start no step process.

mod access;
mod replay;
mod sessions;
mod time;

use std::fs;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::access::{Role, create_token, workspace_at};
use crate::runs::{self, Decided, Decision, NewRun, Verdict};
use crate::{Background, Caller, Clock, Home, Result, Run, RunStatus, Runtime, Surroundings, Workspace};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// The steps of a job that waits for one approval.
const ASKS: &str = "steps: [{id: ask, spec: {type: approval}}]";

/// A store, one workspace, and the person at the machine.
struct World {
    dir: TempDir,
    clock: Clock,
    caller: Caller,
    workspace: Workspace,
}

impl World {
    /// Its clock shows half past nine on a Monday.
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::manual("2027-03-01T09:30:00Z".parse().unwrap());
        let surroundings = Surroundings { clock: clock.clone(), background: Background::Thread };
        let runtime = Runtime::open_with(Home::at(&dir.path().join("home")), surroundings).unwrap();
        let caller = Caller::local(&runtime, "ada");
        let workspace = add_workspace(&caller, &dir, "first");
        Self { dir, clock, caller, workspace }
    }

    fn runtime(&self) -> &Runtime {
        self.caller.runtime()
    }

    fn other_workspace(&self) -> Workspace {
        add_workspace(&self.caller, &self.dir, "second")
    }

    /// Whoever has a new token with this role, for these workspaces or else for all.
    fn holder(&self, role: Role, workspaces: &[Workspace]) -> Caller {
        Caller::of_token(self.runtime(), &create_token(&self.caller, "grace", role, workspaces).unwrap().0)
    }

    /// Defines a job for every workspace. `fields` are those of its `spec`, in YAML's flow style.
    fn job(&self, name: &str, fields: &str) {
        let text =
            format!("schemaVersion: 2\nkind: Job\nmetadata: {{name: {name}}}\nspec: {{state: enabled, {fields}}}\n");
        let folder = self.runtime().home().resources();
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{name}.yaml")), text).unwrap();
    }

    /// Runs a job until it ends or waits.
    fn run(&self, job: &str) -> Run {
        self.run_in(&self.workspace, job)
    }

    fn run_in(&self, workspace: &Workspace, job: &str) -> Run {
        runs::create(&self.caller, workspace, &new_run(job)).unwrap().handle.wait().unwrap()
    }

    fn status(&self, run: &Run) -> RunStatus {
        runs::get(&self.caller, &run.id).unwrap().status
    }
}

fn add_workspace(caller: &Caller, dir: &TempDir, name: &str) -> Workspace {
    fs::create_dir_all(dir.path().join(name).join(".orbit")).unwrap();
    workspace_at(caller, &dir.path().join(name)).unwrap()
}

fn new_run(job: &str) -> NewRun {
    NewRun { source: job.into(), ..NewRun::default() }
}

/// Approves the run's one question, and drives it on.
fn approve(caller: &Caller, run: &Run) -> Result<Run> {
    let decision = Decision::of(Verdict::Approve);
    match runs::decide(caller, run, &decision)? {
        Decided::Accepted(handle) | Decided::Outdated(handle) => handle.wait(),
    }
}

/// Waits for another thread to bring something about.
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < MINUTE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
