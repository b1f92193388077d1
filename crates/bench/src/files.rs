//! What it costs to know a run's files: checkpoints in a large repository, and an approval beside a large file.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rondo_git::{Author, Owner, Repo, TrackerOptions, Writer};
use rondo_sandbox::Secrets;
use serde_json::json;

use crate::arena::Arena;
use crate::table::{Table, medians};
use crate::{Options, Result, jobs};

const LARGE_FILE_BYTES: usize = 40_000_000;

/// Times the tracker in this process, since a run's own start and first look would be most of a whole process's time.
pub fn checkpoint(options: &Options, table: &mut Table) -> Result<()> {
    let arena = Arena::with_job(options, jobs::sequence(1))?;
    let root = arena.project();
    commit_many(&root, 1000)?;

    let tracking = TrackerOptions {
        owner: Owner::Rondo,
        secrets: Secrets::new([])?,
        public: Secrets::default(),
        base: None,
        untracked_start: None,
    };
    let tracker = Repo::open(&root)?.track("bench", tracking)?;
    let mut serial = tracker.checkpoint()?.checkpoint.serial;
    let mut before = Vec::new();
    let mut after_an_edit = || {
        let began = Instant::now();
        let writing = tracker.begin(Writer { author: Author::Step, is_agent: false })?;
        before.push(began.elapsed());
        fs::write(root.join("d500/f50"), format!("edit {serial}\n"))?;
        let began = Instant::now();
        let taken = writing.end()?.checkpoint.filter(|taken| taken.serial > serial).ok_or("the edit was missed")?;
        serial = taken.serial;
        Ok(began.elapsed())
    };
    let times = medians(options, &mut [&mut after_an_edit, &mut || git(&root, &["status"])])?;
    before.sort();
    table.note("Checkpoint of a small edit among 100,000 files", format!("{:.0} ms", times[0]));
    table.note("… `git status` there", format!("{:.0} ms", times[1]));
    table.at_most("… time, against `git status`", times[0] / times[1], 3.0, "×");
    table.note(
        "… the look before the step, which finds no edit",
        format!("{} ms", before[before.len() / 2].as_millis()),
    );
    Ok(())
}

/// Commits this many folders of 100 small files each.
pub fn commit_many(root: &Path, folders: usize) -> Result<()> {
    for folder in 0..folders {
        fs::create_dir(root.join(format!("d{folder}")))?;
        for file in 0..100 {
            fs::write(root.join(format!("d{folder}/f{file}")), format!("{file}\n"))?;
        }
    }
    // Git reads every file again that is as new as its index.
    std::thread::sleep(Duration::from_millis(1100));
    git(root, &["add", "."])?;
    git(
        root,
        &["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0", "commit", "-qm", "files"],
    )?;
    Ok(())
}

/// Gives the worst of text and binary content, in a worktree and in a checkout that is watched or not.
pub fn approval(options: &Options, table: &mut Table) -> Result<()> {
    let ask = json!({ "id": "ask", "spec": { "type": "approval" } });
    let set_up = json!({ "id": "tree", "target": "activity:worktree_setup" });
    let commit = json!({ "id": "commit", "target": "activity:git_commit" });
    let mut peak: f64 = 0.0;
    for is_text in [true, false] {
        let large = tempfile::NamedTempFile::new_in(&options.dir)?;
        fill(large.as_file(), is_text)?;
        let copy = jobs::shell("copy", json!({ "command": "cp", "args": [large.path().canonicalize()?, "large"] }));
        for steps in [vec![&copy, &ask], vec![&copy, &ask, &commit], vec![&set_up, &copy, &ask]] {
            let arena = Arena::with_job(options, steps.into_iter().cloned().collect())?;
            peak = peak.max(arena.run(&["run", "job"], 3)?.peak_mb);
            peak = peak.max(arena.run(&["reject", "last"], 1)?.peak_mb);
        }
    }
    table.at_most("An approval beside an untracked 40 MB file, peak memory", peak, 100.0, "MB");
    Ok(())
}

/// Writes short lines, or bytes that do not compress.
fn fill(file: &File, is_text: bool) -> Result<()> {
    let (mut file, mut random) = (BufWriter::new(file), fastrand::Rng::with_seed(0));
    for line in 0..LARGE_FILE_BYTES / 8 {
        if is_text { writeln!(file, "{line:07}")? } else { file.write_all(&random.u64(..).to_le_bytes())? }
    }
    Ok(file.flush()?)
}

fn git(folder: &Path, arguments: &[&str]) -> Result<Duration> {
    let began = Instant::now();
    if !Command::new("git").args(arguments).current_dir(folder).stdout(Stdio::null()).status()?.success() {
        return Err(format!("`git {}` failed", arguments.join(" ")).into());
    }
    Ok(began.elapsed())
}
