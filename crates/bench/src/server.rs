//! `rondo serve` over a large store: how long requests take, and what waiting runs cost.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::arena::Arena;
use crate::table::Table;
use crate::{Options, Result, jobs};

const STORED_RUNS: u32 = 100_000;
const WAITING_RUNS: u32 = 10_000;
const REQUESTS: usize = 1000;
/// Longer than the slowest of the server's periodic jobs takes to come round.
const WATCHED: Duration = Duration::from_secs(65);

pub struct Served {
    child: Child,
    url: String,
    token: String,
    client: ureq::Agent,
}

impl Served {
    pub fn start(arena: &Arena) -> Result<Self> {
        let token = arena.command(&["token", "create", "--user", "bench"]).stdout(Stdio::piped()).output()?.stdout;
        let child = arena.command(&["serve", "--listen", "127.0.0.1:0", "--json"]).stdout(Stdio::piped()).spawn()?;
        let client = ureq::Agent::config_builder().proxy(None).build().into();
        let mut served = Self { child, url: String::new(), token: String::from_utf8(token)?.trim().into(), client };
        let stdout = BufReader::new(served.child.stdout.take().ok_or("no output")?);
        let line = stdout.lines().map_while(|line| line.ok()).find(|line| line.contains("http://"));
        served.url = line.as_ref().and_then(|line| line.split('"').nth(3)).ok_or("the server did not start")?.into();
        Ok(served)
    }

    /// Any status but success is an error.
    pub fn get(&self, path: &str) -> Result<Value> {
        let request = self.client.get(format!("{}/api/v1/{path}", self.url));
        let mut reply = request.header("Authorization", format!("Bearer {}", self.token)).call()?;
        Ok(serde_json::from_reader(reply.body_mut().as_reader())?)
    }

    /// One column of `ps`.
    fn ps(&self, column: &str) -> Result<String> {
        let listing =
            Command::new("ps").args(["-o", &format!("{column}="), "-p", &self.child.id().to_string()]).output()?;
        Ok(String::from_utf8(listing.stdout)?.trim().into())
    }

    fn cpu_seconds(&self) -> Result<f64> {
        // The `ps` of Linux counts whole seconds, and that of macOS hundredths.
        if let Ok(stat) = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())) {
            return Ok(
                stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / 100.0
            );
        }
        self.ps("time")?.split(':').try_fold(0.0, |sum, part| Ok(sum * 60.0 + part.parse::<f64>()?))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn requests(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(3))?;
    arena.time_job()?;
    arena.multiply_runs(STORED_RUNS)?;
    let database = arena.database()?;
    let mut sample = database.prepare("SELECT id FROM runs ORDER BY random() LIMIT ?")?;
    let ids: Vec<String> = sample.query_map([REQUESTS as u32], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    let served = Served::start(&arena)?;
    let id_of = |path| -> Result<String> { Ok(served.get(path)?["id"].as_str().ok_or("no id")?.into()) };
    let (job, activity) = (id_of("pipelines/job")?, id_of("activities/sleep")?);

    let began = Instant::now();
    if served.get(&format!("activities/{activity}/runs"))?["total"] != 3 * STORED_RUNS {
        return Err("the server does not list every activity run".into());
    }
    table
        .note("API: indexing 100,000 runs made while no server ran", format!("{:.1} s", began.elapsed().as_secs_f64()));
    for (what, path) in [
        ("list runs", "pipeline-runs".into()),
        ("list failed runs", "pipeline-runs?status=failed".into()),
        ("list a pipeline's runs", format!("pipelines/{job}/runs")),
        ("get a run", format!("pipelines/{job}/runs/RUN")),
        ("list an activity's runs", format!("activities/{activity}/runs")),
    ] {
        let time = |id: &String| {
            let began = Instant::now();
            served.get(&path.replace("RUN", id)).map(|_| began.elapsed())
        };
        let mut times = ids.iter().map(time).collect::<Result<Vec<_>>>()?;
        times.sort();
        let p99 = times[times.len() * 99 / 100].as_secs_f64() * 1e3;
        table.at_most(&format!("API with 100,000 stored runs: {what}, p99"), p99, 10.0, "ms");
    }
    Ok(())
}

pub fn waiting(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, vec![json!({ "id": "gate", "spec": { "type": "approval" } })])?;
    arena.run(&["run", "job"], 3)?;
    arena.multiply_runs(WAITING_RUNS)?;
    let served = Served::start(&arena)?;
    let listed = served.get("pipeline-runs?status=waiting")?;
    if listed["total"] != WAITING_RUNS {
        return Err("the server does not list every waiting run".into());
    }
    // Lets it finish what it does once, on meeting these runs.
    served.get("activities/sleep/runs")?;
    let before = served.cpu_seconds()?;
    std::thread::sleep(WATCHED);
    let share = (served.cpu_seconds()? - before) / WATCHED.as_secs_f64();
    table.at_most("Server with 10,000 waiting runs, processor", share * 100.0, 1.0, "% of a core");
    table.at_most(
        "Server with 10,000 waiting runs, memory",
        served.ps("rss")?.parse::<f64>()? * 1024.0 / 1e6,
        50.0,
        "MB",
    );
    Ok(())
}
