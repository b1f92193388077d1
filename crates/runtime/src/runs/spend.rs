//! What runs have spent, and how they ended, in sums.

use jiff::SignedDuration;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rondo_agents::transcript::Latest;
use rondo_machine::{StepRecord, Usage};
use rondo_store::{Endings, SpendGroup, SpendRow, StepFilter};

use crate::access::Role;
use crate::{Caller, Error, Result, Run};

const EPOCH: Date = jiff::civil::date(1970, 1, 1);

/// What was spent over some whole days, and how the runs ended that did so then.
#[derive(Debug, Clone)]
pub struct UsageReport {
    /// The last day is today.
    pub first_day: Date,
    /// The machine's time zone, in which days are counted.
    pub zone: String,
    pub total: SpendRow,
    pub by_day: UsageGroup,
    pub by_job: UsageGroup,
    pub by_crew: UsageGroup,
}

#[derive(Debug, Clone)]
pub struct UsageGroup {
    pub spend: Vec<SpendRow>,
    pub endings: Vec<Endings>,
}

/// The report on today and the days before it, `days` in all, in `workspace` or else in all that the caller reaches.
pub fn usage_report(caller: &Caller, workspace: Option<&str>, days: u32) -> Result<UsageReport> {
    let (store, workspaces) = (&caller.runtime.store, caller.within(workspace)?);
    let now = caller.runtime.timestamp().to_zoned_datetime(TimeZone::system());
    let back = SignedDuration::from_hours(24 * i64::from(days.saturating_sub(1)));
    let first_day = now.date().checked_sub(back).unwrap_or(EPOCH).max(EPOCH);
    let since = TimeZone::system().to_timestamp(first_day.into()).map_err(Error::invalid)?.as_millisecond();
    let group = |by| -> Result<_> {
        let within = workspaces.as_deref();
        Ok(UsageGroup { spend: store.spend(within, since, by)?, endings: store.endings(within, since, by)? })
    };
    let (by_day, by_job, by_crew) = (group(SpendGroup::Day)?, group(SpendGroup::Job)?, group(SpendGroup::Crew)?);
    let mut total = SpendRow { name: "total".into(), calls: 0, usage: Usage::default() };
    for row in &by_job.spend {
        total.calls += row.calls;
        total.usage += row.usage;
    }
    Ok(UsageReport { first_day, zone: now.strftime("%Z").to_string(), total, by_day, by_job, by_crew })
}

/// What the own steps of each run have spent, or `None` where that cannot be read. A run's `usage` also takes in the runs
/// below it.
pub fn own_usages(caller: &Caller, runs: &[Run]) -> Result<Vec<Option<Usage>>> {
    runs.iter().try_for_each(|run| caller.check(Role::Viewer, &run.workspace))?;
    let store = &caller.runtime.store;
    let parents = store.parents_among(runs)?;
    let own = |run: &Run| if parents.contains(&run.id) { store.spent_by(run.key).ok() } else { Some(run.usage) };
    Ok(runs.iter().map(own).collect())
}

/// The records of the run's steps and its usage, both with what the launches under way have used so far.
pub fn live_steps(caller: &Caller, run: &Run) -> Result<(Vec<StepRecord>, Usage)> {
    let mut records = super::steps(caller, run, &StepFilter::default())?;
    let usage = add_live_usage(caller, run, &mut records);
    Ok((records, usage))
}

/// The limit of its budget that a run which has ended went beyond, in words.
pub fn over_budget(caller: &Caller, run: &Run) -> Result<Option<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(caller.runtime.store.passed_limit(run)?)
}

/// Adds to the records what the launches under way have used so far, and gives the run's usage with that.
pub(super) fn add_live_usage(caller: &Caller, run: &Run, records: &mut [StepRecord]) -> Usage {
    let mut live = Vec::new();
    for record in records.iter_mut() {
        if let Some(launch) = record.launches.last_mut().filter(|launch| launch.finished_at.is_none()) {
            launch.usage = Latest::of(&caller.runtime.home.launch_dir(&run.id, launch.id)).usage;
            live.push((record.path.clone(), launch.usage));
        }
    }
    let mut total = run.usage;
    for (path, usage) in live.into_iter().filter(|(_, usage)| !usage.is_zero()) {
        total += usage;
        for record in records.iter_mut().filter(|record| path.is_within(&record.path)) {
            record.usage += usage;
        }
    }
    total
}
