//! Throughput on Temporal, as workers are added.

use std::time::Instant;

use rondo_testkit::{Cluster, Project};

use crate::table::{Table, medians};
use crate::{Options, Result};

const CAPACITY: u32 = 2;
const ITEMS: u32 = 64;
const QUICK_STEPS: u32 = 100;
const QUICK_ITEMS: u32 = 1000;

/// Temporal, the server and the workers all share this machine.
pub fn throughput(options: &Options, table: &mut Table) -> Result<()> {
    let mut cluster = Cluster::start(Project::plain(options.rondo.canonicalize()?), 30);
    let fan_out = |items: u32, seconds: u32| {
        format!(
            "steps: [{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: '{{{{ range({items}) | list }}}}', \
             max_workers: 64, worker: {{id: nap, target: 'activity:sleep', default_input: {{seconds: {seconds}}}}}}}}}]"
        )
    };
    cluster.job("naps", &fan_out(ITEMS, 1));
    cluster.job("items", &fan_out(QUICK_ITEMS, 0));
    let step = |n| format!("{{id: step{n}, target: 'activity:sleep', default_input: {{seconds: 0}}}}");
    cluster.job("sequence", &format!("steps: [{}]", Vec::from_iter((0..QUICK_STEPS).map(step)).join(", ")));
    let seconds = |cluster: &Cluster, job: &str| -> Result<f64> {
        let mut run = || {
            let began = Instant::now();
            cluster.rondo(&["run", job]).exits(0);
            Ok(began.elapsed())
        };
        Ok(medians(options, &mut [&mut run])?[0] / 1e3)
    };

    let mut rates = Vec::new();
    for workers in [1, 2, 4] {
        while cluster.workers.len() < workers {
            cluster.add_worker_with("", &["--capacity", &CAPACITY.to_string()]);
        }
        let rate = f64::from(ITEMS) / seconds(&cluster, "naps")?;
        table.note(&format!("{ITEMS} steps of 1 s, on {workers} × {CAPACITY} places"), format!("{rate:.2} a second"));
        rates.push(rate);
    }
    table.at_least("… four workers, against one", rates[2] / rates[0], 3.2, "×");
    let each = seconds(&cluster, "sequence")? * 1e3 / f64::from(QUICK_STEPS);
    table.note("No-op steps in sequence", format!("{each:.0} ms each"));
    table.note(
        "No-op items of one fan-out",
        format!("{:.0} a second", f64::from(QUICK_ITEMS) / seconds(&cluster, "items")?),
    );
    Ok(())
}
