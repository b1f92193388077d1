//! The Temporal driver, on Temporal's dev server. `scripts/test-temporal` runs these.

mod conformance;
mod failures;
mod forks;
mod isolation;
mod limits;
mod placement;
mod tls;

use std::fs;
use std::path::PathBuf;

use rondo_spec::config::{Config, File};
use rondo_testkit::{Cluster, Project, step, wait_until};
use serde_json::Value;

const HOST_TIMEOUT_SECONDS: u32 = 6;

/// A repository with a remote. Scripts meet the test in the folder that [`shared`] gives.
fn project() -> Project {
    let project = Project::new(env!("CARGO_BIN_EXE_rondo"));
    project.add_remote();
    fs::create_dir(shared(&project, "")).unwrap();
    project
}

fn cluster(project: Project, workers: usize) -> Cluster {
    let mut cluster = Cluster::start(project, HOST_TIMEOUT_SECONDS);
    (0..workers).for_each(|_| _ = cluster.add_worker(2));
    cluster
}

fn shared(project: &Project, name: &str) -> PathBuf {
    project.beside("shared").join(name)
}

/// `script` with `$S` for the shared folder, and `hold NAME`, which notes that it is there and waits for [`release`].
fn script(project: &Project, script: &str) -> String {
    let hold = r#"hold() { echo $$ >> "$S/$1"; until [ -e "$S/$1.go" ]; do sleep 0.05; done; }"#;
    format!("S='{}'\n{hold}\n{script}", shared(project, "").display())
}

/// The fields of a step that runs a [`script`].
fn sh(project: &Project, text: &str) -> String {
    let text = Value::from(script(project, text));
    format!("spec: {{type: deterministic, action: local_shell, config: {{script: {text}}}}}")
}

fn lines(project: &Project, name: &str) -> Vec<String> {
    fs::read_to_string(shared(project, name)).unwrap_or_default().lines().map(String::from).collect()
}

#[track_caller]
fn wait_for(project: &Project, name: &str) {
    wait_until(&format!("a step is at `{name}`"), || !lines(project, name).is_empty());
}

fn release(project: &Project, name: &str) {
    fs::write(shared(project, &format!("{name}.go")), "").unwrap();
}

fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn detach(project: &Project, arguments: &[&str]) -> String {
    project.json(&[&["run"], arguments, &["--detach"]].concat())["id"].as_str().unwrap().to_owned()
}

/// The host of the step's last launch.
#[track_caller]
fn host(run: &Value, path: &str) -> Value {
    step(run, path)["launches"].as_array().unwrap().last().unwrap()["host"].clone()
}

/// With `RONDO_NEW_HISTORIES=FOLDER`, saves the run's history there for the replay test.
fn save_history(cluster: &Cluster, run: &str, name: &str) {
    if let Some(folder) = std::env::var_os("RONDO_NEW_HISTORIES") {
        let text = fs::read_to_string(cluster.home().join("config.toml")).unwrap();
        let settings = Config::parse(Some(File { name: "config.toml", text: &text }), None).unwrap().temporal.unwrap();
        let history = rondo_cluster::history(&settings, run).unwrap();
        fs::write(PathBuf::from(folder).join(format!("{name}.json")), history).unwrap();
    }
}
