//! Keeps polling within a fifth of the forge's hourly allowance, and quiet while that takes no requests.
//!
//! Every request that is sent counts here, although the forge charges nothing for one that finds no change. So the bound
//! holds even in a repository where everything changes all the time.

use rondo_git::Repo;
use rondo_git::forge::{Answers, Forge, ForgeError, ForgeResult, Project};
use rondo_machine::{Failure, Millis};
use serde::{Deserialize, Serialize};

use crate::{Result, Runtime, Workspace, definitions};

const HOUR_MS: i64 = 3_600_000;
/// What GitHub allows a person's token, until it says otherwise.
const USUAL_ALLOWANCE: u32 = 5000;
/// The shares of the allowance that polling may use in each hour, and may run ahead of that. With the last look, which
/// may go a few requests over, they stay under a fifth.
const STEADY: f64 = 0.15;
const AHEAD: f64 = 0.04;
const LONGEST_BACK_OFF_MS: i64 = 900_000;

/// How a host stands, for all processes and workspaces.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Pace {
    /// By how many requests polling was ahead of its steady rate, and when.
    ahead: f64,
    at: Millis,
    allowance: Option<u32>,
    paused_until: Millis,
    /// How often in a row it has not answered.
    outages: u32,
}

/// How much of what polling may run ahead a request can use, so that the less urgent leave some for the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// A list, or a look at what a list has shown to have changed.
    News,
    /// A look at what a machine is about to change, and no list would show.
    Expected,
    Routine,
}

/// A workspace's way to the forge during one pass. Its holder has the lock that makes passes go one at a time.
pub(crate) struct Poller<'a> {
    runtime: &'a Runtime,
    pub forge: Forge,
    /// The least time between two looks at the same thing.
    pub interval_ms: i64,
    now: Millis,
    /// Whether nothing may be stored.
    pub is_dry_run: bool,
}

impl<'a> Poller<'a> {
    /// The name of that lock.
    pub const LOCK: &'static str = "forge";

    /// For `project`, or else for the one that the workspace's remotes lead to.
    pub fn new(runtime: &'a Runtime, workspace: &Workspace, project: Option<&Project>, now: Millis) -> Result<Self> {
        let settings = definitions::read_config(&runtime.home, workspace)?.workflow.pull_requests;
        let repo = Repo::open(&workspace.root)?;
        let forge = match project {
            Some(project) => Forge::at(&repo, project.clone(), &settings),
            None => Forge::of(&repo, &settings)?,
        };
        Ok(Self { runtime, forge, interval_ms: i64::from(settings.poll_seconds()) * 1000, now, is_dry_run: false })
    }

    /// Does `work` with conditional requests, whose answers are kept under `subject`. Gives `None` if it is not yet time
    /// for more requests, or if the forge has just said so.
    pub fn ask<T>(
        &self,
        subject: &str,
        urgency: Urgency,
        work: impl FnOnce(&Forge) -> ForgeResult<T>,
    ) -> Result<Option<T>> {
        let (store, pace_key) = (&self.runtime.store, format!("pace {}", self.forge.project().host));
        let mut pace: Pace = store.forge_note(&pace_key)?;
        if !pace.admits(urgency, self.now) {
            return Ok(None);
        }
        let known: Answers = store.forge_note(&answers_key(subject))?;
        let mut answers = known.clone();
        let result = self.forge.remembering(&mut answers, work);
        pace.ahead += f64::from(self.forge.take_request_count());
        pace.allowance = self.forge.hourly_allowance().or(pace.allowance);
        let outages = std::mem::take(&mut pace.outages);
        match &result {
            Err(ForgeError::Limited(pause)) => pace.paused_until = self.now + pause.as_millis() as Millis,
            Err(ForgeError::Unavailable(_)) => {
                pace.paused_until = self.now + (self.interval_ms << outages.min(10)).min(LONGEST_BACK_OFF_MS);
                pace.outages = outages + 1;
            }
            _ => {}
        }
        if !self.is_dry_run {
            store.set_forge_note(&pace_key, &pace)?;
            if result.is_ok() && answers != known {
                store.set_forge_note(&answers_key(subject), &answers)?;
            }
        }
        match result {
            Ok(found) => Ok(Some(found)),
            Err(ForgeError::Limited(_)) => Ok(None),
            Err(other) => Err(Failure::from(other).into()),
        }
    }
}

/// Drops the answers that were kept under `subject`.
pub(super) fn forget(runtime: &Runtime, subject: &str) -> Result<()> {
    Ok(runtime.store.remove_forge_note(&answers_key(subject))?)
}

fn answers_key(subject: &str) -> String {
    format!("answers {subject}")
}

impl Pace {
    /// Brings it up to `now`, and gives whether requests of this urgency may be sent.
    fn admits(&mut self, urgency: Urgency, now: Millis) -> bool {
        let allowance = f64::from(self.allowance.unwrap_or(USUAL_ALLOWANCE));
        let hours = (now - self.at).max(0) as f64 / HOUR_MS as f64;
        (self.ahead, self.at) = ((self.ahead - hours * STEADY * allowance).max(0.0), now);
        let share = match urgency {
            Urgency::News => 1.0,
            Urgency::Expected => 0.75,
            Urgency::Routine => 0.5,
        };
        // No pause is that long, unless the clock was set back.
        let is_paused = (1..2 * HOUR_MS).contains(&(self.paused_until - now));
        !is_paused && self.ahead < share * AHEAD * allowance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_hour_of_ceaseless_polling_takes_more_than_a_fifth_of_any_allowance() {
        for allowance in [1000, 5000, 15_000] {
            let (mut pace, mut sent) = (Pace { allowance: Some(allowance), ..Pace::default() }, Vec::new());
            for second in 0..3 * 3600 {
                while pace.admits(Urgency::News, second * 1000) {
                    pace.ahead += 9.0;
                    sent.extend([second; 9]);
                }
            }
            let in_hour_from = |start: i64| sent.iter().filter(|at| (start..start + 3600).contains(at)).count() as u32;
            let most = (0..2 * 3600).step_by(60).map(in_hour_from).max().unwrap();
            assert!((allowance / 7..=allowance / 5).contains(&most), "{most} of {allowance}");
        }
    }
}
