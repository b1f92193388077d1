//! A launch in a scratch folder, for this crate's tests.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rondo_machine::{AuditEvent, BlobRef, Blobs, Ending, Failure, Launch, Payload, Work};
use rondo_sandbox::Stop;
use rondo_spec::activity::{Action, Activity, Kind};
use rondo_spec::config::{Execution, Sandbox};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Context, Host, Request, execute};

/// Keeps blobs and audit events in memory. Its tools and actions say how they were called.
#[derive(Default)]
pub struct MemoryHost {
    blobs: Mutex<Vec<Vec<u8>>>,
    pub audited: Mutex<Vec<(String, Value)>>,
}

impl Blobs for MemoryHost {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        let mut blobs = self.blobs.lock().unwrap();
        blobs.push(bytes.to_vec());
        Ok(BlobRef((blobs.len() - 1).to_string()))
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        Ok(self.blobs.lock().unwrap()[blob.0.parse::<usize>().unwrap()].clone())
    }
}

impl Host for MemoryHost {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        Some((format!("About {name}"), json!({"type": "object"})))
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        Ok(json!({"tool": name, "arguments": arguments}))
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        context.done(&json!({"host_ran": action.action}))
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
        self.audited.lock().unwrap().push((event.name().into(), event.detail()));
        Ok(())
    }
}

/// Change `request` as the test needs, then take a `context()`.
pub struct Bench {
    pub request: Request,
    /// The attempt's folder.
    pub dir: PathBuf,
    pub host: Arc<MemoryHost>,
    pub stop: Stop,
    _root: TempDir,
}

impl Bench {
    pub fn new(work: Work, input: Value) -> Self {
        let root = TempDir::new().unwrap();
        let [folder, dir, worktrees_root] = ["work", "attempt", "worktrees"].map(|name| {
            let path = root.path().canonicalize().unwrap().join(name);
            std::fs::create_dir(&path).unwrap();
            path
        });
        let launch = Launch::new(1, "step".into(), work, Payload::inline(&input));
        let request = Request {
            may_commit: true,
            execution: Execution { sandbox: Sandbox::Off, ..Execution::default() },
            mask_key: "key".into(),
            ..Request::new("run-1", launch, folder, worktrees_root)
        };
        Self { request, dir, host: Arc::default(), stop: Stop::default(), _root: root }
    }

    pub fn activity(kind: Kind, input: Value) -> Self {
        let (id, name, description) = ("id".into(), "step".into(), String::new());
        let activity = Activity { id, name, description, input_schema: None, output_schema: None, kind };
        Self::new(Work::Activity(activity.into()), input)
    }

    pub fn action(name: &str, config: Value, input: Value) -> Self {
        Self::activity(Kind::Action(Action { action: name.into(), config }), input)
    }

    pub fn context(&self) -> Context {
        Context::new(self.request.clone(), self.dir.clone(), self.host.clone(), self.stop.clone()).unwrap()
    }

    /// Executes the launch, which must succeed.
    pub fn output(&self) -> Value {
        match execute(&self.context()).ending {
            Ending::Done(output) => output.load(&*self.host).unwrap(),
            other => panic!("expected an output, got {other:?}"),
        }
    }

    /// Executes the launch, which must fail. The output is null if it kept none.
    pub fn failure(&self) -> (Failure, Value) {
        match execute(&self.context()).ending {
            Ending::Failed { error, output } => (error, output.map_or(Value::Null, |o| o.load(&*self.host).unwrap())),
            other => panic!("expected a failure, got {other:?}"),
        }
    }

    /// A file of the attempt's folder; empty if there is none.
    pub fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.dir.join(name)).unwrap_or_default()
    }
}

pub fn wait_for_file(path: &Path) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !path.exists() {
        assert!(Instant::now() < deadline, "{} never appeared", path.display());
        std::thread::sleep(Duration::from_millis(10));
    }
}
