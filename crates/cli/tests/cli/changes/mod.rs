//! Steps work in the right files, and only what they wrote, and a person saw, is delivered.

mod approvals;
mod branches;
mod by_hand;
mod commits;
mod diffs;
mod folders;
mod hooks;
mod isolated_steps;
mod made;
mod property;
mod questions;
mod receipts;
mod shapes;
mod sharing;
mod submodules;
mod summaries;
mod surviving;
mod toolchains;
mod users_work;

use std::fs;
use std::path::PathBuf;

use rondo_testkit::{Project, Served};
use serde_json::Value;

use crate::dashboard::Browser;

const SET_UP: &str = "{id: tree, target: 'activity:worktree_setup'}";
const AGENT: &str = "{id: work, spec: {type: agent_loop}}";
const CHECK: &str = "{id: check, target: 'activity:workflow_check'}";
const ASK: &str = "{id: ask, spec: {type: approval}}";
const COMMIT: &str = "{id: commit, target: 'activity:git_commit'}";
const MERGE: &str = "{id: merge, target: 'activity:git_merge'}";
const REMOVE: &str = "{id: remove, target: 'activity:worktree_remove'}";

/// A project whose agent runs `script`. When it is continued, it only keeps what it was told in `$HOME/told`.
fn with_agent(script: &str) -> Project {
    let project = crate::project();
    let continued = r#"case $ENVELOPE in *'"repair"'*) echo "$ENVELOPE" >> "$HOME/told"; reply '{}'; exit;; esac"#;
    project.crew("mine", &format!("{continued}\n{script}\nreply '{{}}'"));
    project
}

/// What the agent was told about its files.
fn told(project: &Project) -> String {
    fs::read_to_string(project.user_home().join("told")).unwrap_or_default()
}

/// Defines the job `job`, whose steps work in the checkout unless one of them makes a worktree.
fn job(project: &Project, steps: &[&str]) {
    project.job("job", &format!("steps: [{}]", steps.join(", ")));
}

/// Defines the job `job`, with a worktree of its own.
fn isolated(project: &Project, steps: &[&str]) {
    project.job("job", &format!("isolation: worktree\nsteps: [{}]", steps.join(", ")));
}

/// A step that runs a shell script.
fn sh(id: &str, script: &str) -> String {
    format!(
        "{{id: {id}, spec: {{type: deterministic, action: local_shell, config: {{script: {}}}}}}}",
        Value::from(script)
    )
}

/// The files in which `main` differs from `since`.
fn merged_since(project: &Project, since: &str) -> String {
    project.git(&["diff", "--name-only", since, "main"]).replace('\n', " ")
}

fn head(project: &Project) -> String {
    project.git(&["rev-parse", "HEAD"])
}

/// The worktree of the latest run.
fn worktree(project: &Project) -> PathBuf {
    project.show("last")["worktree"].as_str().unwrap().into()
}

/// The one folder of files that were set aside.
fn set_aside(project: &Project) -> PathBuf {
    let all = fs::read_dir(project.home().join("worktrees")).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = all.filter(|path| path.extension().is_some_and(|it| it == "aside")).collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

/// The line of `text` that offers a command with `words` in it.
fn offered<'a>(text: &'a str, words: &str) -> &'a str {
    text.lines().find(|line| line.contains(words) && line.contains(" # ")).unwrap_or_else(|| panic!("{text}"))
}

/// The path of the latest run in the API.
fn in_api(project: &Project) -> String {
    format!("pipeline-runs/{}", project.show("last")["id"].as_str().unwrap())
}

/// The dashboard's review of the change that waits, or else its page of the latest run.
fn page(project: &Project, server: &Served) -> String {
    let browser = Browser::with_token(server, &project.token(&["--user", "reader"]));
    let run = || format!("/runs/{}", project.show("last")["id"].as_str().unwrap());
    browser.client.get(&browser.review().unwrap_or_else(run)).text
}
