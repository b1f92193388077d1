//! What the sandbox adds to a launch.

use std::fs;

use serde_json::json;

use crate::arena::Arena;
use crate::table::{Table, medians};
use crate::{Options, Result};

const LAUNCHES: u32 = 40;
const CREW: &str = r#"
workflow.default_crew = "quick"
crews.quick = { provider = "command", command = ["/bin/echo", '{"schemaVersion":1,"status":"success","result":{}}'] }
"#;

/// Times an agent that answers at once, with the best sandbox that this machine has and with none.
pub fn launch(options: &Options, table: &mut Table) -> Result<()> {
    let arena_with = |sandbox: &str| -> Result<Arena> {
        let steps = (0..LAUNCHES).map(|n| json!({ "id": format!("step{n}"), "agent": "Answer." }));
        let arena = Arena::with_job(options, steps.collect())?;
        fs::write(arena.home().join("config.toml"), format!("{CREW}execution.sandbox = '{sandbox}'\n"))?;
        Ok(arena)
    };
    let (confined, bare) = (arena_with("auto")?, arena_with("off")?);
    let times = medians(options, &mut [&mut || confined.time_job(), &mut || bare.time_job()])?;
    let run: serde_json::Value = serde_json::from_slice(
        &confined.command(&["show", "last", "--json"]).stdout(std::process::Stdio::piped()).output()?.stdout,
    )?;
    let mechanism = run["steps"][0]["launches"][0]["confinement"].as_str().ok_or("the launch names no confinement")?;
    let added = (times[0] - times[1]) / f64::from(LAUNCHES);
    table.at_most(&format!("An agent's launch under {mechanism}, above one with no sandbox"), added, 50.0, "ms");
    Ok(())
}
