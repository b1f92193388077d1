//! End-to-end tests of the real binary. They need only git and a shell.

mod accounts;
mod agents;
mod allow;
mod api;
mod attaching;
mod best_of;
mod budgets;
mod catalog;
mod changes;
mod check;
mod children;
mod conversations;
mod crashes;
mod dashboard;
mod demo;
mod edits;
mod engine;
mod examples;
mod fixture;
mod forks;
mod git;
mod human;
mod init;
mod journals;
mod landing;
mod layout;
mod limits;
mod line_comments;
mod loops;
mod manual;
mod mcp_servers;
mod notify;
mod pipelines;
mod processes;
mod released;
mod reload;
mod remote;
mod routines;
mod run;
mod schemas;
mod secrets;
mod shell;
mod ship;
mod short_jobs;
mod shown_by_children;
mod snapshots;
mod sql;
mod step_secrets;
mod tasks;
mod tools;
mod values;
mod variants;
mod verdicts;
mod waits;
mod workflow_tests;

use rondo_testkit::Project;

const RONDO: &str = env!("CARGO_BIN_EXE_rondo");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
/// The root of Rondo's own repository.
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A scratch git repository with its own store.
fn project() -> Project {
    Project::new(RONDO)
}
