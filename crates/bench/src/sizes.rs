//! How the cost of large values grows: in a run's input, in its outputs and in its events.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use rondo_testkit::{ModelRequest, ModelServer, Reply};
use serde_json::{Value, json};

use crate::arena::Arena;
use crate::server::Served;
use crate::table::{Table, medians};
use crate::{Options, Result, jobs};

/// The most that ten times the size may cost.
const GROWTH: f64 = 12.0;
const RUN_WITH_INPUT: [&str; 4] = ["run", "job", "--input-json", "@input.json"];

pub fn all(options: &Options, table: &mut Table) -> Result<()> {
    shared_input(options, table)?;
    large_input(options, table)?;
    large_outputs(options, table)?;
    refinement(options, table)?;
    event_pages(options, table)
}

fn fan_out(items: Value, worker: Value) -> Vec<Value> {
    let fan_out = json!({ "items": items, "max_workers": 8, "worker": worker });
    vec![json!({ "id": "all", "fan_out": fan_out, "fan_in": { "join": { "mode": "all" } } })]
}

fn with_input(options: &Options, steps: Vec<Value>, input: &str) -> Result<Arena> {
    let arena = Arena::with_job(options, steps)?;
    std::fs::write(arena.project().join("input.json"), input)?;
    Ok(arena)
}

fn shared_input(options: &Options, table: &mut Table) -> Result<()> {
    let arena = |count: u32| {
        let files = Vec::from_iter((0..count).map(|n| format!("src/some/folder/file{n}.rs")));
        let steps = fan_out("{{ input.files }}".into(), json!({ "id": "worker", "target": "activity:sleep" }));
        with_input(options, steps, &json!({ "seconds": 0, "files": files }).to_string())
    };
    let (small, large) = (arena(1000)?, arena(10_000)?);
    let time = |arena: &Arena| Ok(arena.run(&RUN_WITH_INPUT, 0)?.time);
    let times = medians(options, &mut [&mut || time(&small), &mut || time(&large)])?;
    table.at_most("10,000 items that each get the run's input, against 1,000", times[1] / times[0], GROWTH, "×");
    Ok(())
}

fn large_input(options: &Options, table: &mut Table) -> Result<()> {
    let peak = |item: &str, megabytes: usize, exit: i32| -> Result<f64> {
        // Written in pieces, since a child's peak memory starts from that of this process.
        let arena = Arena::with_job(options, jobs::sequence(1))?;
        let mut file = BufWriter::new(std::fs::File::create(arena.project().join("input.json"))?);
        write!(file, r#"{{"items": [{item}"#)?;
        for _ in 1..megabytes * 1_000_000 / (item.len() + 1) {
            write!(file, ",{item}")?;
        }
        file.write_all(b"]}")?;
        file.flush()?;
        Ok(arena.run(&RUN_WITH_INPUT, exit)?.peak_mb)
    };
    let path = r#""src/some/folder/with/a/longer/name/file.rs""#;
    table.at_most("An input of 60 MB, peak memory against 6 MB", peak(path, 60, 0)? / peak(path, 6, 0)?, GROWTH, "×");
    table.at_most("Refusing an input of 30,000,000 values, peak memory", peak("0", 60, 2)?, 150.0, "MB");
    Ok(())
}

fn large_outputs(options: &Options, table: &mut Table) -> Result<()> {
    let peak = |count: u32| -> Result<f64> {
        let worker = jobs::shell("worker", json!({ "script": "yes $RONDO_STEP | head -c 1000000" }));
        let arena = Arena::with_job(options, fan_out(Vec::from_iter(0..count).into(), worker))?;
        arena.time_job()?;
        Ok(arena.run(&["show", "last"], 0)?.peak_mb)
    };
    table.at_most("`rondo show` of 300 outputs of 1 MB, peak memory against 30", peak(300)? / peak(30)?, GROWTH, "×");
    Ok(())
}

/// Each round writes a file of 10 KB anew, and gets a paragraph of feedback.
fn refinement(options: &Options, table: &mut Table) -> Result<()> {
    let store_bytes = |rounds: u32| -> Result<f64> {
        let round = AtomicU32::new(0);
        let server = ModelServer::start(move |request: &ModelRequest| {
            if request.text().contains("You review another agent's answer") {
                let approved = round.load(Ordering::SeqCst) == rounds;
                return Reply::json(json!({ "approved": approved, "feedback": "Try once more. ".repeat(30) }));
            }
            let number = round.fetch_add(1, Ordering::SeqCst);
            let operation = if number == 0 { "create" } else { "replace" };
            let content = format!("This is a line of round {number:03}.\n").repeat(350);
            Reply::json(json!({ "operations": [{ "operation": operation, "path": "a.txt", "content": content }] }))
        });
        let config = json!({
            "agents": [{ "persona_id": "engineer", "role": "generator" }, { "persona_id": "reviewer", "role": "reviewer" }],
            "stop_conditions": { "max_iterations": rounds },
            "output_contract": { "type": "text", "description": "A change." },
        });
        let step = json!({ "id": "refine", "spec": { "type": "refinement_loop", "model_id": "m", "config": config } });
        let arena = Arena::with_job(options, vec![step])?;
        let model = format!("[models.m]\napi = 'openai'\nname = 'm'\nbase_url = '{}/v1'\n", server.url());
        std::fs::write(arena.home().join("config.toml"), model)?;
        let before = bytes_in(&arena.home().join("store"))?;
        arena.time_job()?;
        Ok((bytes_in(&arena.home().join("store"))? - before) as f64)
    };
    table.at_most(
        "A refinement of 50 rounds, growth of the store against 5",
        store_bytes(50)? / store_bytes(5)?,
        GROWTH,
        "×",
    );
    Ok(())
}

fn bytes_in(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    std::fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum()
}

fn event_pages(options: &Options, table: &mut Table) -> Result<()> {
    let (small, large) =
        (Arena::with_job(options, jobs::fan_out(1000))?, Arena::with_job(options, jobs::fan_out(10_000))?);
    small.time_job()?;
    large.time_job()?;
    let time = |arena: &Arena| {
        let served = Served::start(arena)?;
        let runs = served.get("pipeline-runs")?;
        let events = format!("pipelines/job/runs/{}/events", runs["items"][0]["id"].as_str().ok_or("no run")?);
        let (began, mut offset) = (Instant::now(), 0);
        while served.get(&format!("{events}?limit=100&offset={offset}"))?["total"].as_u64() > Some(offset + 100) {
            offset += 100;
        }
        Ok(began.elapsed())
    };
    let times = medians(options, &mut [&mut || time(&small), &mut || time(&large)])?;
    table.at_most("Every page of 20,000 events, against 2,000", times[1] / times[0], GROWTH, "×");
    Ok(())
}
