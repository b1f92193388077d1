//! What a step costs.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::arena::Arena;
use crate::table::{Table, medians};
use crate::{Options, Result, floor, jobs};

const STEPS: u32 = 1000;

pub fn sequence(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(STEPS))?;
    let times = medians(
        options,
        &mut [
            &mut || arena.time_job(),
            &mut || peer(options, "langgraph", "sequence"),
            &mut || peer(options, "dbos", "sequence"),
            &mut || floor::sqlite_commits(options, STEPS),
            &mut || floor::bare_syncs(options, STEPS),
        ],
    )?;
    table.note("1,000 no-op steps in sequence", format!("{:.0} ms", times[0]));
    table.note("… 1,000 single-row SQLite commits (the floor)", format!("{:.0} ms", times[3]));
    table.note("… 1,000 bare `fdatasync`s", format!("{:.0} ms", times[4]));
    table.at_most("… time, against the floor", times[0] / times[3], 1.25, "×");
    against_peers(options, table, &times, 4.0);
    Ok(())
}

pub fn fan_out(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::fan_out(STEPS))?;
    let times = medians(
        options,
        &mut [&mut || arena.time_job(), &mut || peer(options, "langgraph", "fan-out"), &mut || {
            peer(options, "dbos", "fan-out")
        }],
    )?;
    table.note("Fan-out of 1,000, 8 at once", format!("{:.0} ms", times[0]));
    against_peers(options, table, &times, 10.0);
    Ok(())
}

pub fn start(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(1))?;
    table.at_most("A one-step job, start to exit", medians(options, &mut [&mut || arena.time_job()])?[0], 25.0, "ms");
    Ok(())
}

pub fn shell(options: &Options, table: &mut Table) -> Result<()> {
    const SPAWNS: u32 = 200;
    let steps = (0..SPAWNS).map(|n| jobs::shell(&format!("step{n}"), json!({ "command": "true" })));
    let arena = Arena::with_job(options, steps.collect())?;
    let mut bare = || {
        let began = Instant::now();
        (0..SPAWNS).try_for_each(|_| Command::new("true").status().map(drop))?;
        Ok(began.elapsed())
    };
    let times = medians(options, &mut [&mut || arena.time_job(), &mut bare])?;
    table.at_most(
        "`local_shell` running `true`, above a bare spawn",
        (times[0] - times[1]) / f64::from(SPAWNS),
        10.0,
        "ms",
    );
    Ok(())
}

fn peer(options: &Options, engine: &str, shape: &str) -> Result<Duration> {
    options.python.as_ref().map_or(Ok(Duration::ZERO), |python| floor::peer(options, python, engine, shape, STEPS))
}

/// `times` begins with Rondo's, LangGraph's and DBOS's.
fn against_peers(options: &Options, table: &mut Table, times: &[f64], target: f64) {
    if options.python.is_some() {
        table.note("… in LangGraph", format!("{:.0} ms", times[1]));
        table.note("… in DBOS", format!("{:.0} ms", times[2]));
        table.at_least("… speed, against the faster peer", times[1].min(times[2]) / times[0], target, "×");
    }
}
