//! How many checks the queue runs for changes that finish at once.

use std::fs;
use std::process::Command;

use rondo_testkit::wait_until;
use serde_json::json;

use crate::arena::Arena;
use crate::table::Table;
use crate::{Options, Result, jobs};

const TASKS: usize = 16;

/// Gives the most checks that any round took.
pub fn checks(options: &Options, table: &mut Table) -> Result<()> {
    let (mut sound, mut broken) = (0, 0);
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..options.rounds {
        sound = sound.max(count_checks(options, None)?);
        broken = broken.max(count_checks(options, Some(random.usize(..TASKS)))?);
    }
    table.at_most("16 independent changes that finish at once", sound as f64, 4.0, "checks");
    table.at_most("… when one of them breaks the build", broken as f64, 12.0, "checks");
    Ok(())
}

/// Lets all runs finish their work in the same moment. Only the `culprit` may fail.
fn count_checks(options: &Options, culprit: Option<usize>) -> Result<usize> {
    let work =
        r#"touch "$INPUT_FILE"; echo >> "$RONDO_HOME/ready"; until [ -e "$RONDO_HOME/go" ]; do sleep 0.05; done"#;
    let steps = vec![
        json!({ "id": "tree", "target": "activity:worktree_setup" }),
        jobs::shell("work", json!({ "script": work })),
        json!({ "id": "land", "target": "activity:land" }),
    ];
    let arena = Arena::with_job(options, steps)?;
    // It keeps its count outside its folder, which a sandbox would not let it.
    let check = r#"echo >> "$RONDO_HOME/checked" && sleep 1 && test ! -e broken"#;
    fs::write(arena.home().join("config.toml"), format!("execution.sandbox = 'off'\nworkflow.check = '{check}'\n"))?;
    let ready = || fs::read(arena.home().join("ready")).unwrap_or_default().len();

    let mut runs = Vec::new();
    for task in 0..TASKS {
        let file = if culprit == Some(task) { "file=broken".into() } else { format!("file=f{task}") };
        runs.push(arena.command(&["run", "job", "--input", &file]).spawn()?);
    }
    wait_until("all have done their work", || ready() == TASKS);
    fs::write(arena.home().join("go"), "")?;
    for (task, run) in runs.iter_mut().enumerate() {
        if run.wait()?.success() == (culprit == Some(task)) {
            return Err(format!("run {task} ended wrongly, with {culprit:?} as the one that breaks the build").into());
        }
    }
    let landed = Command::new("git").args(["ls-files", "f*", "broken"]).current_dir(arena.project()).output()?.stdout;
    if String::from_utf8(landed)?.lines().count() != TASKS - usize::from(culprit.is_some()) {
        return Err("the base lacks a change, or has the one that breaks it".into());
    }
    Ok(fs::read(arena.home().join("checked"))?.len())
}
