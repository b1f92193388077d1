//! `rondo test`.

use std::path::PathBuf;

use rondo_runtime::{Error, Result};
use rondo_scenario::{Problem, SuiteResult, TestResult};
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{self, Text, Tone, format, note};

/// Test jobs against scripted replies, with no model, command or git write
#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests in these files and folders, instead of .orbit/tests
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run each test again, with the engine stopped and brought back after every event
    #[arg(long)]
    crash: bool,
    /// Write a test that replays this run into .orbit/tests, and run it
    #[arg(long, value_name = "RUN", conflicts_with = "paths")]
    pub(super) record: Option<String>,
}

pub fn run(Args { mut paths, crash, record }: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    if let Some(name) = record {
        let file = rondo_scenario::record(&app.caller, &app.workspace, &app.find_run(&name)?)?;
        note(format!(
            "Wrote {}. It holds the run's input and outputs, so read it before you share it.",
            file.display()
        ));
        paths.push(file);
    }
    let suite = rondo_scenario::load(&app.caller, &app.workspace, &paths)?;
    let diagnostics = [&suite.of_definitions[..], &suite.diagnostics].concat();
    let mistakes = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let report = suite.run(crash)?;
    if report.tests.is_empty() && mistakes == 0 {
        return Err(Error::invalid("there are no tests")
            .with_hint("write one in .orbit/tests/NAME.yaml, or make one from a run with `rondo test --record last`"));
    }
    if !global.json {
        diagnostics.iter().for_each(note);
    }
    let failed = report.tests.iter().filter(|test| !test.passed).count();
    let value = json!({
        "ok": failed + mistakes == 0, "passed": report.tests.len() - failed, "failed": failed, "tests": report.tests,
        "unreached": report.unreached, "untested_jobs": report.untested_jobs, "diagnostics": diagnostics,
    });
    global.print(&value, || {
        Text::lines(report.tests.iter().map(tested).chain([Text::default(), summary(&report, failed, mistakes)]))
    });
    Ok(match (mistakes, failed) {
        (0, 0) => Exit::Done,
        (0, _) => Exit::Failed,
        _ => Exit::Invalid,
    })
}

fn tested(test: &TestResult) -> Text {
    let verdict = if test.passed { Tone::Good.on("ok    ") } else { Tone::Bad.on("FAILED") };
    let name = if test.name == test.job { test.job.clone() } else { format!("{}: {}", test.job, test.name) };
    let problems = test.problems.iter().map(|found| problem(test, found).indented("    "));
    Text::lines([verdict + format!(" {name}")].into_iter().chain(problems))
}

fn problem(test: &TestResult, problem: &Problem) -> Text {
    let head = Tone::Faint.on(format!("{}:{}: ", test.file, problem.line)) + Tone::Strong.on(&problem.message);
    let (diff, hint) = (problem.diff.as_deref().map(format::diff), problem.hint.as_ref().map(terminal::hint));
    Text::lines([head].into_iter().chain(diff).chain(hint))
}

/// What the tests leave uncovered, and how many passed.
fn summary(report: &SuiteResult, failed: usize, mistakes: usize) -> Text {
    let mut lines = Vec::new();
    for (job, steps) in &report.unreached {
        lines.push(Tone::Caution.on(format!("No test reaches, in {job}: {}", steps.join(", "))));
    }
    if !report.untested_jobs.is_empty() {
        lines.push(Tone::Caution.on(format!("Jobs with no test: {}", report.untested_jobs.join(", "))));
    }
    let mut counts = vec![Tone::Good.on(format!("{} passed", report.tests.len() - failed))];
    if failed > 0 {
        counts.push(Tone::Bad.on(format!("{failed} failed")));
    }
    if mistakes > 0 {
        counts.push(Tone::Bad.on(format!("others not run for {}", format::count(mistakes, "mistake"))));
    }
    let stops: usize = report.tests.iter().map(|test| test.stops).sum();
    if stops > 0 {
        counts.push(format!("with {} of the engine", format::count(stops, "stop")).into());
    }
    lines.push(Text::join(counts, ", "));
    Text::lines(lines)
}
