//! Measures a `rondo` binary as a whole process, beside its peers and the floor that the disk sets.

mod arena;
mod confinement;
mod files;
mod floor;
mod jobs;
mod queue;
mod scale;
mod server;
mod ship;
mod sizes;
mod speed;
mod table;
mod workers;

use std::path::PathBuf;

use clap::Parser;

use crate::table::Table;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Measures one thing, and adds its rows.
type Group = fn(&Options, &mut Table) -> Result<()>;

const GROUPS: &[(&str, Group)] = &[
    ("sequence", speed::sequence),
    ("fan-out", speed::fan_out),
    ("start", speed::start),
    ("shell", speed::shell),
    ("confinement", confinement::launch),
    ("growth", scale::growth),
    ("memory", scale::memory),
    ("sizes", sizes::all),
    ("resume", scale::resume),
    ("listing", scale::listing),
    ("contention", scale::contention),
    ("checkpoint", files::checkpoint),
    ("approval", files::approval),
    ("ship", ship::own_time),
    ("queue", queue::checks),
    ("api", server::requests),
    ("waiting", server::waiting),
    (ON_TEMPORAL, workers::throughput),
];
/// It needs another build and a Temporal server, so it runs only when it is named.
const ON_TEMPORAL: &str = "workers";

#[derive(Parser)]
struct Options {
    /// The binary to measure
    #[arg(long)]
    rondo: PathBuf,
    /// A Python that has the peers installed; without it they are left out
    #[arg(long)]
    python: Option<PathBuf>,
    /// Where the stores go; it should be on the disk that you care about
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    dir: PathBuf,
    /// How many interleaved rounds each median is taken over
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Default: all but `workers`
    #[arg(value_parser = Vec::from_iter(GROUPS.iter().map(|(name, _)| *name)))]
    groups: Vec<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut table = Table::begin();
    for (name, group) in GROUPS {
        if (options.groups.is_empty() && *name != ON_TEMPORAL) || options.groups.iter().any(|chosen| chosen == name) {
            group(&options, &mut table)?;
        }
    }
    Ok(())
}
