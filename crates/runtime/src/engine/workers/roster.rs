//! Which workers are alive. Each reports to `rondo serve` regularly, which keeps the list in a file for other processes.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rondo_machine::Millis;
use serde::{Deserialize, Serialize};

use crate::access::Role;
use crate::{Caller, Result, Runtime, Workspace};

/// How often a worker reports.
pub const REPORT_EVERY: Duration = Duration::from_secs(10);
/// After how long a silence it no longer counts as alive.
const SILENCE_MS: Millis = 30_000;

/// What a worker takes steps for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub host: String,
    pub capacity: u32,
    pub repos: Vec<String>,
    pub crews: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    offer: Offer,
    at: Millis,
}

/// Notes that a worker has just reported.
pub fn note_alive(runtime: &Runtime, offer: Offer) -> Result<()> {
    let _lock = runtime.home.lock("roster")?;
    let mut reports = recent(runtime);
    reports.retain(|report| report.offer.host != offer.host);
    reports.push(Report { offer, at: runtime.now() });
    reports.sort_by(|one, other| one.offer.host.cmp(&other.offer.host));
    let draft = file(runtime).with_added_extension("draft");
    fs::write(&draft, serde_json::to_vec(&reports).map_err(io::Error::from)?)?;
    Ok(fs::rename(draft, file(runtime))?)
}

/// The workers that have reported lately, by name.
pub fn alive(caller: &Caller, workspace: &Workspace) -> Result<Vec<Offer>> {
    caller.check(Role::Operator, &workspace.id)?;
    Ok(recent(&caller.runtime).into_iter().map(|report| report.offer).collect())
}

/// A file that cannot be read lists nobody, until the next reports have written it anew.
fn recent(runtime: &Runtime) -> Vec<Report> {
    let text = fs::read(file(runtime)).unwrap_or_default();
    let mut reports: Vec<Report> = serde_json::from_slice(&text).unwrap_or_default();
    reports.retain(|report| runtime.now() - report.at < SILENCE_MS);
    reports
}

fn file(runtime: &Runtime) -> PathBuf {
    runtime.home.store().join("workers.json")
}
