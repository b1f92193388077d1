//! Temporal's dev server, `rondo serve` and workers on loopback. Each worker has a home of its own.

use std::net::{TcpListener, TcpStream};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Project, Ran, Running, Served, git, wait_until};

/// It derefs to the server's project, whose remote is a bare repository beside it.
pub struct Cluster {
    pub workers: Vec<Host>,
    pub served: Option<Served>,
    pub temporal: Option<Running>,
    /// Like `listen`, it stays the same through restarts.
    pub temporal_port: u16,
    project: Project,
    /// Values of Temporal's dynamic configuration, each as `KEY=VALUE`.
    temporal_settings: &'static [&'static str],
    listen: String,
    token: String,
}

/// A machine, and the worker on it. Dropping it kills all its processes and wipes its disk.
pub struct Host {
    pub name: String,
    pub process: Option<Running>,
    pub machine: Project,
    arguments: Vec<String>,
}

impl Cluster {
    /// A variable that every worker has, and the server lacks.
    pub const WORKERS_SECRET: (&str, &str) = ("DEPLOY_WORD", "decoy-value");

    /// `project` has its remote and its crews. The `temporal` program is the one that `RONDO_TEMPORAL` names.
    pub fn start(project: Project, host_timeout_seconds: u32) -> Self {
        Self::start_with(project, host_timeout_seconds, &[])
    }

    pub fn start_with(project: Project, host_timeout_seconds: u32, temporal_settings: &'static [&'static str]) -> Self {
        let (temporal_port, listen) = (free_port(), format!("127.0.0.1:{}", free_port()));
        project.config(&format!(
            "[engine]\nkind = 'temporal'\naddress = '127.0.0.1:{temporal_port}'\nhost_timeout_seconds = {host_timeout_seconds}"
        ));
        let token = project.token(&["--user", "fleet", "--role", "worker"]);
        let mut cluster = Self {
            workers: Vec::new(),
            served: None,
            temporal: None,
            project,
            temporal_port,
            temporal_settings,
            listen,
            token,
        };
        cluster.start_temporal();
        cluster.start_server();
        cluster
    }

    pub fn start_temporal(&mut self) {
        let mut command =
            self.temporal_cli(&["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--log-level", "error"]);
        command.args(["--port", &self.temporal_port.to_string(), "--db-filename"]).arg(self.beside("temporal.db"));
        command.args(self.temporal_settings.iter().flat_map(|setting| ["--dynamic-config-value", setting]));
        let process = self.temporal.insert(Running::start(&mut command));
        wait_until("Temporal listens", || {
            assert!(!process.stderr().contains("Error"), "{}", process.stderr());
            TcpStream::connect(("127.0.0.1", self.temporal_port)).is_ok()
        });
    }

    pub fn start_server(&mut self) {
        let served = self.served.insert(self.project.serve_at(&self.listen, &[]));
        wait_until("the server reaches Temporal", || served.process.stderr().contains("reached Temporal"));
    }

    /// Adds a worker for the remote, with the server's crews.
    pub fn add_worker(&mut self, capacity: u32) -> &Host {
        let mut config: toml::Table = self.config_text().parse().expect("the file is TOML");
        config.retain(|key, _| key == "crews");
        let remote = self.git(&["remote", "get-url", "origin"]);
        self.add_worker_with(&config.to_string(), &["--repo", &remote, "--capacity", &capacity.to_string()])
    }

    pub fn add_worker_with(&mut self, config: &str, arguments: &[&str]) -> &Host {
        let machine = Project::plain(self.binary());
        machine.config(config);
        for (name, value) in self.exported().lines().filter_map(|line| line.split_once('=')) {
            machine.export(name, value);
        }
        // The remotes of submodules are folders.
        let settings = "[user]\nname = Worker\nemail = worker@example.com\n[protocol \"file\"]\nallow = always\n";
        std::fs::write(machine.user_home().join(".gitconfig"), settings).expect("the folder is writable");
        let arguments = arguments.iter().map(ToString::to_string).collect();
        self.workers.push(Host { name: String::new(), process: None, machine, arguments });
        self.start_worker(self.workers.len() - 1)
    }

    pub fn start_worker(&mut self, index: usize) -> &Host {
        let host = &mut self.workers[index];
        let mut command = host.machine.command(&["worker", "--json", "--server", &format!("http://{}", self.listen)]);
        command.envs([Self::WORKERS_SECRET]);
        let process =
            host.process.insert(Running::start(command.args(&host.arguments).env("RONDO_TOKEN", &self.token)));
        let told = || serde_json::from_str::<Value>(&process.stdout());
        wait_until("the worker polls or gives up", || told().is_ok());
        let name = told().ok().and_then(|told| Some(told["host"].as_str()?.to_owned()));
        host.name = name.unwrap_or_else(|| panic!("{}", process.stderr()));
        host
    }

    /// The index of the worker with this name.
    pub fn worker_named(&self, name: &Value) -> usize {
        self.workers.iter().position(|host| *name == host.name).unwrap_or_else(|| panic!("no worker is {name}"))
    }

    /// Runs git in the remote.
    pub fn at_remote(&self, arguments: &[&str]) -> String {
        git(Path::new(&self.git(&["remote", "get-url", "origin"])), arguments)
    }

    /// Runs `temporal workflow ARGUMENTS`, which must succeed, and asks for JSON.
    pub fn workflow(&self, arguments: &[&str]) -> Ran {
        let mut command = self.temporal_cli(&[&["workflow"], arguments, &["--output", "json"]].concat());
        Running::start(command.args(["--address", &format!("127.0.0.1:{}", self.temporal_port)])).wait().exits(0)
    }

    fn temporal_cli(&self, arguments: &[&str]) -> Command {
        let program = std::env::var_os("RONDO_TEMPORAL").map(PathBuf::from);
        let mut command = Command::new(program.expect("RONDO_TEMPORAL is not set; run scripts/test-temporal"));
        command.args(arguments).env_clear().env("HOME", self.user_home()).env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
        command
    }
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for Cluster {
    /// A failed test shows what the servers and workers said.
    fn drop(&mut self) {
        let workers = self.workers.iter().filter_map(|host| host.process.as_ref());
        let all = workers.chain(self.served.as_ref().map(|served| &served.process)).chain(&self.temporal);
        for process in all.filter(|_| std::thread::panicking()) {
            let log = process.stderr();
            let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("\"INFO\"")));
            eprintln!("--- process {}\n{}", process.pid(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

/// Below the range that the system hands out, so that nothing takes it while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() * 97 + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) % 20_000;
    let mut ports = std::iter::repeat_with(next).map(|port| port as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("the search has no end")
}
