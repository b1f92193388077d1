//! What `rondo ship` costs by itself, beside the git commands with which a person would do the same.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::arena::Arena;
use crate::table::{Contender, Table, medians};
use crate::{Options, Result, files, jobs};

/// It adds a line to one file, or approves.
const AGENT: &str = r#"cat >/dev/null
case $RONDO_STEP in
*review) result='{"approved":true,"findings":[]}' ;;
*) echo edit >> d0/f0; result='{"summary":"Added a line"}' ;;
esac
printf '{"schemaVersion":1,"status":"success","result":%s}\n' "$result""#;

/// The same work by hand, on the branch `$1`. `../checks` is a worktree that is kept.
const BY_HAND: &str = r#"git worktree add -q -b "$1" ../work
echo edit >> ../work/d0/f0
git -C ../work status --short
git -C ../work diff
git -C ../work add -A
git -C ../work commit -qm "Add a line"
git -C ../checks checkout -q --detach "$1"
git merge -q --ff-only "$1"
git worktree remove ../work"#;

pub fn own_time(options: &Options, table: &mut Table) -> Result<()> {
    let small = measure(options, 10)?;
    small.note(table, "1,000");
    table.note("… time, against bare git", format!("{:.2} ×", small.ship / small.bare));
    let large = measure(options, 1000)?;
    large.note(table, "100,000");
    table.at_most("… time, against bare git", large.ship / large.bare, 1.5, "×");
    table.note("… with the deletion that goes on after it", format!("{:.2} ×", large.until_deleted / large.bare));
    Ok(())
}

/// Medians, in milliseconds.
struct Times {
    ship: f64,
    /// From the start of a ship until the last file of its worktree is gone.
    until_deleted: f64,
    bare: f64,
}

impl Times {
    fn note(&self, table: &mut Table, files: &str) {
        table.note(&format!("`rondo ship` among {files} files"), format!("{:.0} ms", self.ship));
        table.note("… the bare git commands", format!("{:.0} ms", self.bare));
    }
}

fn measure(options: &Options, folders: usize) -> Result<Times> {
    let arena = Arena::with_job(options, jobs::sequence(1))?;
    let root = arena.project();
    files::commit_many(&root, folders)?;
    let command = serde_json::json!(["sh", "-c", AGENT]);
    let config = "[workflow]\ndefault_crew = 'instant'\ncheck = 'true'\n[crews.instant]\nprovider = 'command'";
    fs::write(arena.home().join("config.toml"), format!("{config}\ncommand = {command}\n"))?;
    // Git's own upkeep would pack the files' objects in the middle of a round.
    shell(&root, "git config gc.auto 0 && git worktree add -q --detach ../checks", "")?;

    let mut until_deleted = Vec::new();
    let mut ship = || -> Result<Duration> {
        let began = Instant::now();
        let time = arena.run(&["ship", "--new", "Add a line"], 0)?.time;
        wait_until_empty(&arena.home().join("worktrees"))?;
        until_deleted.push(began.elapsed());
        Ok(time)
    };
    // The commit by hand is taken back, so that each ship starts from the last one's, as it would alone.
    let mut round = 0;
    let mut by_hand = || -> Result<Duration> {
        round += 1;
        let shipped = format!("shipped-{round}");
        shell(&root, r#"git branch "$1""#, &shipped)?;
        let time = shell(&root, BY_HAND, &format!("by-hand-{round}"))?;
        shell(&root, r#"git reset -q --hard "$1""#, &shipped)?;
        Ok(time)
    };
    let mut contenders: [Contender; 2] = [&mut ship, &mut by_hand];
    for warm_up in &mut contenders {
        warm_up()?;
    }
    let times = medians(options, &mut contenders)?;

    if fs::read_to_string(root.join("d0/f0"))?.matches("edit").count() != until_deleted.len() {
        return Err("a ship did not land its change".into());
    }
    let timed = &mut until_deleted[1..];
    timed.sort();
    Ok(Times { ship: times[0], bare: times[1], until_deleted: timed[timed.len() / 2].as_secs_f64() * 1e3 })
}

/// Waits for the deletion that a ship leaves running, so that it slows no other round.
fn wait_until_empty(folder: &Path) -> Result<()> {
    let began = Instant::now();
    while fs::read_dir(folder)?.next().is_some() {
        if began.elapsed() > Duration::from_secs(300) {
            return Err(format!("a ship has left its worktree in {}", folder.display()).into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn shell(folder: &Path, script: &str, argument: &str) -> Result<Duration> {
    let began = Instant::now();
    let mut command = Command::new("sh");
    if !command.args(["-ec", script, "sh", argument]).current_dir(folder).stdout(Stdio::null()).status()?.success() {
        return Err(format!("this failed: {script}").into());
    }
    Ok(began.elapsed())
}
