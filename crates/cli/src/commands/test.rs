//! `rondo test`.

use std::path::PathBuf;

use rondo_runtime::testing::{Problem, Report, Tested};
use rondo_runtime::{Error, Result};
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
        let file = app.runtime.record_test(&app.workspace, &app.find_run(&name)?)?;
        note(format!(
            "Wrote {}. It holds the run's input and outputs, so read it before you share it.",
            file.display()
        ));
        paths.push(file);
    }
    let suite = app.runtime.tests(&app.workspace, &paths)?;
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

fn tested(test: &Tested) -> Text {
    let verdict = if test.passed { Tone::Good.on("ok    ") } else { Tone::Bad.on("FAILED") };
    let name = if test.name == test.job { test.job.clone() } else { format!("{}: {}", test.job, test.name) };
    let problems = test.problems.iter().map(|found| problem(test, found).indented("    "));
    Text::lines([verdict + format!(" {name}")].into_iter().chain(problems))
}

fn problem(test: &Tested, problem: &Problem) -> Text {
    let head = Tone::Faint.on(format!("{}:{}: ", test.file, problem.line)) + Tone::Strong.on(&problem.message);
    let (diff, hint) = (problem.diff.as_deref().map(format::diff), problem.hint.as_ref().map(terminal::hint));
    Text::lines([head].into_iter().chain(diff).chain(hint))
}

fn summary(report: &Report, failed: usize, mistakes: usize) -> Text {
    let unreached =
        report.unreached.iter().map(|(job, steps)| format!("No test reaches, in {job}: {}", steps.join(", ")));
    let untested =
        (!report.untested_jobs.is_empty()).then(|| format!("Jobs with no test: {}", report.untested_jobs.join(", ")));
    let stops: usize = report.tests.iter().map(|test| test.stops).sum();
    let counts = [
        Some(Tone::Good.on(format!("{} passed", report.tests.len() - failed))),
        (failed > 0).then(|| Tone::Bad.on(format!("{failed} failed"))),
        (mistakes > 0).then(|| Tone::Bad.on(format!("others not run for {}", format::count(mistakes, "mistake")))),
        (stops > 0).then(|| format!("with {} of the engine", format::count(stops, "stop")).into()),
    ];
    let gaps = unreached.chain(untested).map(|line| Tone::Caution.on(line));
    Text::lines(gaps.chain([Text::join(counts.into_iter().flatten(), ", ")]))
}
