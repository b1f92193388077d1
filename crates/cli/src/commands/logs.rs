//! `rondo logs`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rondo_agents::transcript::{self, Detail, Entry, Reader};
use rondo_machine::StepPath;
use rondo_runtime::engine::Attendance;
use rondo_runtime::runs::{self, LogSource};
use rondo_runtime::{Caller, Error, Result, Run};
use rondo_sandbox::logs::{EVENTS, STDERR, STDOUT, TRANSCRIPT, Tail, tail};
use serde::Serialize;

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{self, Text, Tone, note, say};

const POLL: Duration = Duration::from_millis(200);
/// A longer line is shown in pieces, and JSON holds this much of a log's end.
const PIECE: u64 = 1 << 20;

/// Print what a run's steps wrote: an agent's transcript, or a command's stdout and stderr
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Only this step and those inside it, by path or id
    step: Option<String>,
    /// Keep printing until the run ends or waits
    #[arg(short, long)]
    follow: bool,
    /// Print an agent CLI's own stdout in place of the transcript
    #[arg(long)]
    raw: bool,
    /// Show all of a transcript: prompts, reasoning, each call's input and whole output, and usage
    #[arg(long, conflicts_with = "raw")]
    full: bool,
}

#[derive(Serialize)]
struct Log {
    step: StepPath,
    attempt: u32,
    stream: &'static str,
    path: PathBuf,
}

#[derive(Serialize)]
struct Excerpt {
    #[serde(flatten)]
    log: Log,
    text: String,
    truncated: bool,
    /// All the events of a transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<Entry>>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    if global.json && args.follow {
        return Err(Error::invalid("`--follow` cannot give the single value that `--json` prints"));
    }
    let app = global.open()?;
    let mut run = app.find_run(&args.run.name)?;
    let mut printer = Printer::default();
    loop {
        let sources = runs::log_sources(&app.caller, &run, args.step.as_deref())?;
        let logs: Vec<_> = sources.iter().flat_map(|source| logs_of(source, args.raw)).collect();
        if global.json {
            terminal::say_json(&logs.into_iter().rev().map(excerpt).collect::<io::Result<Vec<_>>>()?);
            return Ok(Exit::Done);
        }
        let goes_on = args.follow && is_at_work(&app.caller, &run)?;
        printer.headed = args.follow || logs.len() > 1 || args.step.is_none();
        for log in &logs {
            let printed = match log.transcript() {
                Some(dir) => printer.tell(log, dir, if args.full { Detail::Full } else { Detail::Brief }),
                None => printer.catch_up(log, goes_on),
            };
            printed.map_err(|error| Error::file(&log.path, &error))?;
        }
        // One more reading follows the run's end, so that its last steps are not missed.
        let was_at_rest = !run.status.needs_engine() && !goes_on;
        if !args.follow || was_at_rest || !terminal::stdout_is_open() {
            break;
        }
        std::thread::sleep(POLL);
        run = runs::get(&app.caller, &run.id)?;
    }
    if printer.last.is_none() {
        note("Nothing was logged.");
    }
    Ok(Exit::Done)
}

/// Whether something is moving the run on, so that its logs may grow.
fn is_at_work(caller: &Caller, run: &Run) -> Result<bool> {
    Ok(match runs::attendance(caller, run)? {
        Attendance::Held => true,
        Attendance::Scheduled => run.status.needs_engine(),
        Attendance::Nobody | Attendance::Idle => false,
    })
}

/// The logs of one launch that are not empty.
fn logs_of(source: &LogSource, raw: bool) -> impl Iterator<Item = Log> {
    let has_text = |name: &&str| source.dir.join(name).metadata().is_ok_and(|file| file.len() > 0);
    let mut names = vec![TRANSCRIPT, STDOUT];
    if source.is_agent {
        let choices = if raw { [STDOUT, EVENTS, TRANSCRIPT] } else { [EVENTS, TRANSCRIPT, STDOUT] };
        names = Vec::from_iter(choices.into_iter().find(has_text));
    }
    names.push(STDERR);
    names.retain(has_text);
    names.into_iter().map(|name| Log {
        step: source.step.clone(),
        attempt: source.attempt,
        stream: name.split_once('.').map_or(name, |(stream, _)| stream),
        path: source.dir.join(name),
    })
}

impl Log {
    /// The folder of its launch, if it is a transcript of events.
    fn transcript(&self) -> Option<&Path> {
        self.path.parent().filter(|_| self.path.ends_with(EVENTS))
    }
}

fn excerpt(log: Log) -> io::Result<Excerpt> {
    let Some(dir) = log.transcript() else {
        let Tail { text, cut } = tail(&log.path, PIECE)?;
        return Ok(Excerpt { log, text, truncated: cut, events: None });
    };
    let mut events = Vec::new();
    Reader::of(dir).catch_up(|entry| events.push(entry))?;
    let Tail { text, cut } = transcript::brief_tail(dir, PIECE as usize)?;
    Ok(Excerpt { log, text, truncated: cut, events: Some(events) })
}

#[derive(Default)]
struct Printer {
    headed: bool,
    printed: HashMap<PathBuf, u64>,
    readers: HashMap<PathBuf, transcript::Printer>,
    last: Option<PathBuf>,
}

/// Names the log that the next lines come from, unless the `last` ones came from it too.
fn head(log: &Log, last: &mut Option<PathBuf>, is_wanted: bool) {
    if last.replace(log.path.clone()).as_ref() != Some(&log.path) && is_wanted {
        let attempt = if log.attempt > 1 { format!(", attempt {}", log.attempt) } else { String::new() };
        say(Tone::Active.on(format!("── {} ({}{attempt})", log.step, log.stream)));
    }
}

impl Printer {
    /// Prints the new events of the transcript in `dir`.
    fn tell(&mut self, log: &Log, dir: &Path, detail: Detail) -> io::Result<()> {
        let reader = self.readers.entry(log.path.clone()).or_insert_with(|| transcript::Printer::of(dir, detail));
        reader.catch_up(|event, shown| {
            head(log, &mut self.last, self.headed);
            let shown = Text::of_program(&shown);
            say(if event.is_failure() { Tone::Bad.on(shown.render(false)) } else { shown });
        })
    }

    /// Prints what is new in a log. While it `may_grow`, an unfinished line is left for the next time.
    fn catch_up(&mut self, log: &Log, may_grow: bool) -> io::Result<()> {
        let printed = self.printed.entry(log.path.clone()).or_default();
        let mut file = BufReader::with_capacity(1 << 16, File::open(&log.path)?);
        file.seek(SeekFrom::Start(*printed))?;
        while terminal::stdout_is_open() {
            let mut bytes = Vec::new();
            let length = file.by_ref().take(PIECE).read_until(b'\n', &mut bytes)? as u64;
            if length == 0 || (may_grow && length < PIECE && !bytes.ends_with(b"\n")) {
                break;
            }
            // The whole lines that are already in memory share one write.
            let ready = file.buffer().iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            bytes.extend(&file.buffer()[..ready]);
            file.consume(ready);
            *printed += bytes.len() as u64;
            head(log, &mut self.last, self.headed);
            let text = String::from_utf8_lossy(&bytes);
            say(Text::of_program(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text)));
        }
        Ok(())
    }
}
