//! How time and memory grow with the size of a run and of the store.

use serde_json::{Value, json};

use crate::arena::Arena;
use crate::table::{Table, medians};
use crate::{Options, Result, jobs};

pub fn growth(options: &Options, table: &mut Table) -> Result<()> {
    let mut measure = |what: &str, job: fn(u32) -> Vec<Value>| -> Result<()> {
        let (small, large) = (Arena::with_job(options, job(1000))?, Arena::with_job(options, job(10_000))?);
        let times = medians(options, &mut [&mut || small.time_job(), &mut || large.time_job()])?;
        table.at_most(&format!("10,000 {what}, against 1,000"), times[1] / times[0], 12.0, "×");
        Ok(())
    };
    measure("steps", jobs::sequence)?;
    measure("fan-out items", jobs::fan_out)?;
    measure("loop passes", jobs::passes)
}

pub fn memory(options: &Options, table: &mut Table) -> Result<()> {
    let peak = |steps| Arena::with_job(options, steps)?.run(&["run", "job"], 0).map(|measured| measured.peak_mb);
    table.at_most("Fan-out of 100,000, peak memory", peak(jobs::fan_out(100_000))?, 150.0, "MB");
    let flood = jobs::shell("flood", json!({ "script": "yes 'a line of output' | head -c 1000000000" }));
    // As the run's own output, so much text would be refused.
    let steps = [vec![flood], jobs::sequence(1)].concat();
    table.at_most("A step that prints 1 GB, peak memory", peak(steps)?, 50.0, "MB");
    Ok(())
}

pub fn resume(options: &Options, table: &mut Table) -> Result<()> {
    // Each item makes two events. The last step always fails, so every resume replays them all and runs it again.
    let mut steps = jobs::fan_out(50_000);
    steps.push(jobs::shell("last", json!({ "command": "false" })));
    let arena = Arena::with_job(options, steps)?;
    arena.run(&["run", "job"], 1)?;
    let events: u32 = arena.database()?.query_row("SELECT count(*) FROM events", [], |row| row.get(0))?;
    let times = medians(options, &mut [&mut || Ok(arena.run(&["resume", "last"], 1)?.time)])?;
    table.at_most(&format!("Resume of a run with {events} events"), times[0], 1000.0, "ms");
    Ok(())
}

pub fn listing(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(3))?;
    arena.time_job()?;
    arena.multiply_runs(100_000)?;
    let time = |args: &[&str]| Ok(arena.run(args, 0)?.time);
    let times = medians(options, &mut [&mut || time(&["runs"]), &mut || time(&["show", "last"])])?;
    table.at_most("`rondo runs` with 100,000 stored runs", times[0], 30.0, "ms");
    table.at_most("`rondo show` with 100,000 stored runs", times[1], 30.0, "ms");
    Ok(())
}

pub fn contention(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(200))?;
    let started = (0..32).map(|_| arena.command(&["run", "job"]).spawn());
    let mut failed = 0;
    for mut child in started.collect::<std::io::Result<Vec<_>>>()? {
        failed += u32::from(!child.wait()?.success());
    }
    table.at_most("32 `rondo run`s of 200 steps on one store", failed.into(), 0.0, "failed");
    Ok(())
}
