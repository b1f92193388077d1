//! Progress on a terminal: finished steps scroll away, and those under way are redrawn in place.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use rondo_agents::transcript::Latest;
use rondo_machine::{StepKind, StepRecord, StepStatus, Usage};
use rondo_runtime::engine::{Handle, Update};
use rondo_runtime::lock::locked;
use rondo_runtime::runs::{self, StepFilter};
use rondo_runtime::{Caller, Home, Result, Run, RunStatus};
use rondo_sandbox::{Stop, logs};

use super::tree::{Line, Tree};
use super::{Row, why_queued};
use crate::terminal::{self, Text, Tone, write_stderr};

const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
const BAR_WIDTH: u64 = 20;
const LABEL_WIDTH: usize = 30;
const MOST_UPCOMING: usize = 5;

/// What the driver's thread tells the drawing one.
#[derive(Default)]
struct Progress {
    tree: Tree,
    /// Top-level steps that have ended and are not yet printed.
    finished: Vec<Tree>,
    upcoming: VecDeque<String>,
    queued: Option<String>,
}

/// Draws the frames.
struct Painter<'a> {
    home: &'a Home,
    run_id: String,
    cancel: &'a Stop,
    frame: usize,
    /// The last frame stays on the screen.
    is_last: bool,
    /// The widths of the lines that the next frame draws over.
    drawn: Vec<usize>,
    /// Where the agents stand that the last frame showed, by launch.
    agents: RefCell<HashMap<u64, (usize, Latest)>>,
}

/// Drives the run, and draws its progress. Drawing has its own thread and pace, so that it costs a fast run nothing.
pub fn drive(caller: &Caller, handle: Handle, cancel: &Stop) -> Result<Run> {
    let upcoming = runs::frozen_job(caller, &handle.run)?.job.steps.iter().map(|step| step.id.clone()).collect();
    let run = handle.run.clone();
    let mut progress = Progress { upcoming, ..Progress::default() };
    progress.take_in(&runs::steps(caller, &handle.run, &StepFilter::default())?);
    progress.finished.clear();
    let (progress, ended) = (Mutex::new(progress), Stop::default());
    let mut painter = Painter {
        home: caller.runtime().home(),
        run_id: handle.run.id.clone(),
        cancel,
        frame: 0,
        is_last: false,
        drawn: Vec::new(),
        agents: RefCell::default(),
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while ended.sleep(FRAME).is_ok() {
                painter.draw(&progress);
            }
            painter.is_last = true;
            painter.draw(&progress);
        });
        // Also after a panic, which would otherwise wait for the drawing thread for ever.
        let _end = RequestOnDrop(&ended);
        handle.drive(cancel, &mut |update| match update {
            Update::Status(status) => {
                locked(&progress).queued =
                    if status == RunStatus::Queued { Some(why_queued(caller, &run)) } else { None };
            }
            Update::Steps(records) => locked(&progress).take_in(records),
        })
    })
}

struct RequestOnDrop<'a>(&'a Stop);

impl Drop for RequestOnDrop<'_> {
    fn drop(&mut self) {
        self.0.request();
    }
}

impl Progress {
    fn take_in(&mut self, records: &[StepRecord]) {
        for record in records {
            if record.path.depth() == 0
                && let Some(at) = self.upcoming.iter().position(|id| id == record.path.as_str())
            {
                self.upcoming.remove(at);
            }
            self.tree.update(record.into());
        }
        self.finished.push(self.tree.take_finished());
    }
}

impl Painter<'_> {
    fn draw(&mut self, progress: &Mutex<Progress>) {
        let (height, width) = terminal::Screen::current().stderr_size;
        let (height, width) = (usize::from(height).max(4), usize::from(width).max(2));
        let mut progress = locked(progress);
        let (finished, mut live) = (std::mem::take(&mut progress.finished), self.lines(&progress.tree, height));
        if !self.is_last {
            let upcoming = progress.upcoming.iter().take(MOST_UPCOMING);
            live.extend(upcoming.map(|id| Tone::Faint.on(format!("○ {id}"))));
            let more = progress.upcoming.len().saturating_sub(MOST_UPCOMING);
            if more > 0 {
                live.push(Tone::Faint.on(format!("  {more} more")));
            }
            let status = if self.cancel.is_requested() {
                Some("Cancelling. A second Ctrl-C leaves without waiting.")
            } else {
                progress.queued.as_deref()
            };
            // The cursor cannot go back to a line that has scrolled off.
            live.truncate(height - 2);
            live.extend(status.map(|status| Tone::Caution.on(status)));
        }
        drop(progress);
        let finished: Vec<_> = finished.iter().flat_map(|tree| self.lines(tree, usize::MAX)).collect();
        let above: usize = self.drawn.iter().map(|drawn| drawn.div_ceil(width).max(1)).sum();
        let mut output = if above > 0 { format!("\r\x1b[{above}A") } else { "\r".to_owned() };
        for line in finished.iter().chain(&live) {
            output += &line.fitted(width - 1).render(console::colors_enabled_stderr());
            output += "\x1b[K\n";
        }
        write_stderr(&(output + "\x1b[J"));
        self.drawn = live.iter().map(|line| line.width().min(width - 1)).collect();
        self.agents.get_mut().retain(|_, (shown_in, _)| *shown_in == self.frame);
        self.frame += 1;
    }

    fn lines(&self, tree: &Tree, most: usize) -> Vec<Text> {
        let mut lines = tree.lines();
        let room = most.saturating_sub(2);
        if lines.len() > room {
            lines.retain(|line| !matches!(line, Line::Step(row) if row.status.has_ended()));
        }
        // What failed checks printed takes the room that steps leave, the latest first.
        let mut room = room.saturating_sub(lines.len());
        let mut texts = Vec::new();
        for line in lines.into_iter().take(most).rev() {
            match line {
                Line::Step(row) => {
                    let output = row.check_output();
                    if let Some(left) = room.checked_sub(output.len()) {
                        room = left;
                        texts.extend(
                            output.into_iter().rev().map(|line| Text::from("  ".repeat(row.path.depth())) + line),
                        );
                    }
                    texts.push(self.step(row));
                }
                Line::More { depth, count } => {
                    texts.push(Tone::Faint.on(format!("{}  {count} more running", "  ".repeat(depth))));
                }
            }
        }
        texts.reverse();
        texts
    }

    fn step(&self, row: &Row) -> Text {
        let (mark, word) = match row.status {
            StepStatus::InProgress if self.is_last => ("… ", ""),
            StepStatus::InProgress => (SPINNER[self.frame % SPINNER.len()], ""),
            StepStatus::Completed => ("✓ ", ""),
            StepStatus::Failed => ("✗ ", ""),
            StepStatus::Waiting => ("◆ ", ""),
            other => ("– ", other.name()),
        };
        let label = row.label(mark);
        let gap = " ".repeat(LABEL_WIDTH.saturating_sub(label.width()));
        let (doing, used) = self.agent(row).unwrap_or_default();
        let usage = if used.is_zero() { row.usage() } else { row.usage_with(used) };
        let activity =
            doing.map(|doing| Tone::Faint.on(Text::of_program(&doing).render(false))).or_else(|| self.activity(row));
        let details = [bar(row), row.progress().into(), Tone::Faint.on(word), Tone::Faint.on(usage), row.remarks()];
        let details = Text::join(details.into_iter().chain(activity), "  ");
        label + gap + Tone::Faint.on(format!(" {:>6}  ", row.elapsed())) + details
    }

    /// What the step's agent is doing, and what its launch has used so far.
    fn agent(&self, row: &Row) -> Option<(Option<String>, Usage)> {
        let (launch, mut agents) = (row.launch?, self.agents.borrow_mut());
        let (shown_in, latest) =
            agents.entry(launch).or_insert_with(|| (0, Latest::of(&self.home.launch_dir(&self.run_id, launch))));
        *shown_in = self.frame;
        latest.catch_up();
        Some((latest.doing.clone(), latest.usage))
    }

    /// The last thing that the step's command printed.
    fn activity(&self, row: &Row) -> Option<Text> {
        let dir = self.home.launch_dir(&self.run_id, row.launch?);
        let is_command = matches!(row.kind, StepKind::Action | StepKind::Worktree);
        // An action's own word, such as its place in the queue, holds until one of its programs prints something.
        let written = |name: &str| dir.join(name).metadata().and_then(|log| log.modified()).ok();
        let has_printed = is_command && written(logs::STDOUT).max(written(logs::STDERR)) >= written(logs::TRANSCRIPT);
        let names = if has_printed { [logs::STDOUT, logs::STDERR] } else { [logs::TRANSCRIPT, logs::STDERR] };
        let mut ends = names.into_iter().flat_map(|name| logs::tail(&dir.join(name), 2048));
        let end = ends.find(|end| !end.text.is_empty())?.text;
        let end = Text::of_program(&end).render(false);
        end.lines().map(str::trim).rfind(|line| !line.is_empty()).map(|line| Tone::Faint.on(line))
    }
}

/// The progress bar of a fan-out that is under way.
fn bar(row: &Row) -> Text {
    let (Some(tally), StepKind::FanOut, false) = (row.tally, row.kind, row.status.has_ended()) else {
        return Text::default();
    };
    let full =
        (u64::from(tally.done + tally.failed) * BAR_WIDTH).checked_div(tally.total.into()).unwrap_or(0).min(BAR_WIDTH);
    Tone::Active.on("━".repeat(full as usize)) + Tone::Faint.on("─".repeat((BAR_WIDTH - full) as usize))
}
