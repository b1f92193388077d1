//! The git actions on real repositories, with a bare one as the remote.

mod commit;
mod merge;
mod queue;
mod remote;
mod worktree;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use jiff::Timestamp;
use rondo_git::{Changes, Repo};
use rondo_machine::{AuditEvent, BlobRef, Blobs, Code, Ending, Failure, Work};
use rondo_spec::activity::Action;
use rondo_spec::task::{Actor, Status, Task};
use rondo_testkit::{TestRepo, git};
use serde_json::{Value, json};

use crate::testing::{Bench, MemoryHost};
use crate::{Context, Host, Request, Trackers, execute, plan_worktree};

/// Keeps tasks under their real rules.
#[derive(Default)]
struct Tasks {
    memory: MemoryHost,
    tasks: Mutex<Vec<Task>>,
}

impl Blobs for Tasks {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        self.memory.put(bytes)
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.memory.get(blob)
    }
}

impl Host for Tasks {
    fn describe_tool(&self, _: &str) -> Option<(String, Value)> {
        None
    }

    fn call_tool(&self, name: &str, mut arguments: Value) -> Result<Value, Failure> {
        let id = arguments.as_object_mut().unwrap().remove("id").unwrap();
        let mut tasks = self.tasks.lock().unwrap();
        let task = tasks.iter_mut().find(|task| task.id == id).unwrap();
        if name == "orbit.task.update" {
            let patch = serde_json::from_value(arguments).unwrap();
            *task = task.patched(patch, &Actor::Engine("r1".into()), Timestamp::now(), false).unwrap();
        }
        Ok(json!(task))
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        self.memory.run_action(action, context)
    }

    fn receipt(&self, pending: Vec<rondo_machine::Evidence>) -> Result<String, Failure> {
        Ok(format!("{pending:?}"))
    }

    fn host_rules(&self) -> Result<Vec<rondo_machine::HostRule>, Failure> {
        Ok(Vec::new())
    }

    fn learn_host(&self, _: &rondo_spec::config::HostName) -> Result<(), Failure> {
        Ok(())
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        self.memory.audit(event)
    }
}

/// One run in a repository.
struct Run {
    request: Request,
    host: Arc<Tasks>,
}

impl Run {
    fn in_checkout(repo: &TestRepo, id: &str) -> Self {
        let request = Request {
            run_id: id.into(),
            workspace: repo.path().into(),
            folder: repo.path().into(),
            worktrees_root: repo.beside("work trees"),
            ..Bench::new(Work::RecordFiles, json!({})).request
        };
        Self { request, host: Arc::default() }
    }

    /// With a worktree of its own that is not made yet.
    fn planned(repo: &TestRepo, id: &str) -> Self {
        let mut run = Self::in_checkout(repo, id);
        let worktree = plan_worktree(repo.path(), &run.request.worktrees_root, id).unwrap();
        run.request.folder = worktree.path.clone();
        run.request.worktree = Some(worktree);
        run
    }

    fn isolated(repo: &TestRepo, id: &str) -> Self {
        let run = Self::planned(repo, id);
        run.make_worktree().unwrap();
        run
    }

    fn make_worktree(&self) -> Result<Value, Failure> {
        self.launch(Bench::new(Work::Worktree, json!({})))
    }

    fn act(&self, action: &str, input: Value) -> Result<Value, Failure> {
        self.launch(Bench::action(action, json!({}), input))
    }

    fn launch(&self, bench: Bench) -> Result<Value, Failure> {
        let mut request = Request { launch: bench.request.launch.clone(), ..self.request.clone() };
        request.launch.path = self.request.launch.path.clone();
        match execute(&Context::new(request, bench.dir.clone(), self.host.clone(), bench.stop.clone())?).ending {
            Ending::Done(output) => Ok(output.load(&*self.host)?),
            Ending::Failed { error, .. } => Err(error),
            other => panic!("{other:?}"),
        }
    }

    /// Runs `worktree_setup`, and works there from then on.
    fn set_up(&mut self, input: Value) -> Value {
        let output = self.act("worktree_setup", input).unwrap();
        self.request.folder = output["workspace_path"].as_str().unwrap().into();
        output
    }

    fn add_task(&self, fields: Value) {
        let mut tasks = self.host.tasks.lock().unwrap();
        let (number, new) = (tasks.len() as i64 + 1, serde_json::from_value(fields).unwrap());
        tasks.push(Task::new(number, new, &Actor::Person("me".into()), Timestamp::now()).unwrap());
    }

    fn first_task(&self) -> Task {
        self.host.tasks.lock().unwrap()[0].clone()
    }

    fn folder(&self) -> &Path {
        &self.request.folder
    }

    fn git(&self, arguments: &[&str]) -> String {
        git(self.folder(), arguments)
    }

    fn git_path(&self, name: &str) -> PathBuf {
        self.git(&["rev-parse", "--path-format=absolute", "--git-path", name]).into()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder().join(name), text).unwrap();
    }

    fn commit(&self, name: &str, text: &str) -> String {
        self.write(name, text);
        self.act("git_commit", json!({})).unwrap()["commit_sha"].as_str().unwrap().into()
    }

    fn diff(&self) -> String {
        let checkout = Repo::open(&self.request.workspace).unwrap();
        let worktree = self.request.worktree.as_ref().unwrap();
        let changes = match checkout.at(&worktree.path) {
            Some(live) => {
                let now = Trackers::of(&self.request).track(live.clone()).unwrap().preview().unwrap();
                Changes::at(live, &now.checkpoint)
            }
            None => Changes::on_branch(checkout, worktree).unwrap(),
        };
        changes.diff(rondo_git::DiffLimit::STORED).unwrap()
    }
}

#[track_caller]
fn assert_fails(result: Result<Value, Failure>, code: Code, words: &str) {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message.contains(words), "{error:?}");
}
