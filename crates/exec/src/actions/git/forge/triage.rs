//! Whose fault a failed check is: the change's, the base's, or chance's.

use rondo_git::forge::{Check, CheckState, ForgeResult};
use serde::Serialize;

use super::verdict::{looks_flaky, names_of};
use super::watch::{Look, Pause};

/// For how many failed checks the log is read. A matrix of jobs mostly fails alike.
const MOST_LOGS: usize = 8;

/// A check that goes back to the agent.
#[derive(Serialize)]
pub struct FailedCheck {
    pub name: String,
    url: Option<String>,
    log: Option<String>,
}

pub enum Blame {
    Change(Vec<FailedCheck>),
    /// The base had the same failure, and has moved on since.
    EarlierBase,
    /// There is nothing to mend.
    Wait(Pause),
}

/// The base of a pull request, as git has it.
pub struct BaseNow {
    pub tip: String,
    /// Where the branch leaves it.
    pub start: String,
    /// Whether the change is meant to mend its failures.
    pub is_to_mend: bool,
}

/// Sorts out the checks that have `stopped` without a pass, and runs those again that look flaky.
pub fn blame(look: &mut Look, stopped: &[&Check], base: &BaseNow) -> ForgeResult<Blame> {
    let (failed, cancelled): (Vec<&Check>, Vec<&Check>) = stopped.iter().partition(|it| it.state == CheckState::Failed);
    let is_behind = base.start != base.tip && !base.is_to_mend && !failed.is_empty();
    let at_start = if is_behind { look.forge.base_checks(&base.start, &look.glance.pull.base)? } else { Vec::new() };
    let (mut own, mut shared, mut undecided, mut is_outdated) = (Vec::new(), Vec::new(), Vec::new(), false);
    for &check in &failed {
        let is_same_failure = |other: &Check| other.name == check.name && other.state == CheckState::Failed;
        if base.is_to_mend {
            own.push(check);
        } else if look.glance.on_base(check).any(is_same_failure) {
            shared.push(check);
        } else if look.glance.on_base(check).any(Check::is_bound_to_end) {
            undecided.push(check);
        } else if is_behind && (at_start.iter().any(is_same_failure) || look.memo.failed_on_base.contains(&check.name))
        {
            is_outdated = true;
        } else {
            own.push(check);
        }
    }
    for check in &shared {
        if !look.memo.failed_on_base.contains(&check.name) {
            look.memo.failed_on_base.push(check.name.clone());
        }
    }
    if is_outdated && own.is_empty() {
        return Ok(Blame::EarlierBase);
    }

    let mut logs = Vec::new();
    for (index, check) in own.iter().enumerate() {
        logs.push(if index < MOST_LOGS { look.forge.log(check)? } else { None });
    }
    // A job's failure cancels those beside it, which is no sign of chance.
    let pipeline = |check: &Check| check.job.map(|job| job.pipeline);
    let is_alone =
        |check: &&Check| pipeline(check).is_none() || failed.iter().all(|it| pipeline(it) != pipeline(check));
    let cancelled = Vec::from_iter(cancelled.into_iter().filter(is_alone));
    let doubtful = [&own[..], &cancelled[..]].concat();
    let is_chance = own.iter().zip(&logs).all(|(check, log)| looks_flaky(check, log.as_deref()));
    if is_chance && run_again(look, &doubtful)? {
        return Ok(Blame::Wait(Pause::for_machine(format!("a second run of {}", names_of(&doubtful)))));
    }

    let name = &look.glance.pull.base;
    Ok(if !own.is_empty() {
        let describe =
            |(check, log): (&&Check, _)| FailedCheck { name: check.name.clone(), url: check.url.clone(), log };
        Blame::Change(own.iter().zip(logs).map(describe).collect())
    } else if !undecided.is_empty() {
        Blame::Wait(Pause::for_machine(format!("{} on `{name}`, to tell whose failure it is", names_of(&undecided))))
    } else if !shared.is_empty() {
        Blame::Wait(Pause::for_person(format!("`{name}` to be mended, which fails {} too", names_of(&shared))))
    } else {
        Blame::Wait(Pause::for_person(format!("somebody to run {} again after a cancellation", names_of(&cancelled))))
    })
}

/// Has the pipelines of `checks` run again, unless they have before. Gives whether any is now to be waited for.
fn run_again(look: &mut Look, checks: &[&Check]) -> ForgeResult<bool> {
    let mut is_any_running = false;
    for job in checks.iter().filter_map(|check| check.job).filter(|job| !job.is_rerun) {
        // The forge takes a moment to show the second run.
        if look.memo.reruns.contains(&job.pipeline) {
            is_any_running = true;
        } else if look.forge.run_again(job.pipeline)? {
            look.memo.reruns.push(job.pipeline);
            is_any_running = true;
        }
    }
    Ok(is_any_running)
}
