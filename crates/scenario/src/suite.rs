//! Reads a workspace's tests, and runs them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rondo_machine::simulation::{MemoryBlobs, Simulation};
use rondo_machine::{Event, Payload, StepKind};
use rondo_runtime::definitions::{self, files::read_files};
use rondo_runtime::{Caller, Error, ErrorKind, Result, Workspace};
use rondo_spec::catalog::{DefinitionKind, Layer};
use rondo_spec::diagnostic::{Diagnostic, SourceFile};
use rondo_spec::policy::ToolInfo;
use serde::Serialize;

use crate::case::{Case, Reader};
use crate::problem::Problem;
use crate::world::ScriptedWorld;

/// Where a workspace keeps its tests.
pub(crate) const FOLDER: &str = ".orbit/tests";
/// Ends a test whose loop or retry would go on for hours.
const MAX_EVENTS: usize = 1_000_000;
/// Each stop replays the whole journal, so past this many events they come ever further apart.
const EVERY_EVENT_UP_TO: usize = 2000;

/// Tests as they were read from their files.
pub struct Suite {
    cases: Vec<Case>,
    /// Mistakes in the files. A test that has one is left out.
    pub diagnostics: Vec<Diagnostic>,
    /// Mistakes in the definitions that tests name. Those tests are left out too.
    pub of_definitions: Vec<Diagnostic>,
    /// The workspace's jobs that no test names, when all of its tests were read.
    untested_jobs: Vec<String>,
    registry: Vec<ToolInfo>,
}

/// How a suite went.
#[derive(Debug, Serialize)]
pub struct SuiteResult {
    pub tests: Vec<TestResult>,
    /// For each tested job, the ids of the steps that no test ran.
    pub unreached: BTreeMap<String, Vec<String>>,
    pub untested_jobs: Vec<String>,
}

/// How one test went.
#[derive(Debug, Serialize)]
pub struct TestResult {
    pub name: String,
    pub job: String,
    pub file: String,
    pub line: usize,
    pub passed: bool,
    pub problems: Vec<Problem>,
    /// How often the engine was stopped and brought back.
    pub stops: usize,
}

/// Reads the tests in these files and folders or, with none given, all of the workspace's.
pub fn load(caller: &Caller, workspace: &Workspace, given: &[PathBuf]) -> Result<Suite> {
    if let Some(missing) = given.iter().find(|path| !path.exists()) {
        return Err(Error::file(missing, &"there is no such file or folder"));
    }
    let catalog = definitions::catalog(caller, workspace, &[])?;

    let mut reader = Reader::new(&catalog);
    let (mut cases, mut diagnostics) = (Vec::new(), Vec::new());
    let all = [workspace.root.join(FOLDER)];
    for root in if given.is_empty() { &all } else { given } {
        for source in read_files(workspace, root) {
            match source {
                Ok(source) => {
                    reader.file(&SourceFile::new(source.origin.path, source.text), &mut cases, &mut diagnostics)
                }
                Err(unreadable) => diagnostics.push(unreadable.diagnostic().clone()),
            }
        }
    }
    let own = catalog.list(DefinitionKind::Job).filter(|job| given.is_empty() && job.origin.layer == Layer::Workspace);
    let untested = own.filter(|job| !reader.jobs.contains_key(&job.name) && !reader.jobs.contains_key(&job.id));
    let untested_jobs = untested.map(|job| job.name.clone()).collect();
    Ok(Suite {
        cases,
        diagnostics,
        of_definitions: reader.of_definitions,
        untested_jobs,
        registry: definitions::vocabulary(caller.runtime())?.tools,
    })
}

impl Suite {
    /// The file of each sound test.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.cases.iter().map(|case| case.file.as_str())
    }

    /// Runs every test. With `crash`, each that passes runs once more, with the engine stopped after every event.
    pub fn run(&self, crash: bool) -> Result<SuiteResult> {
        let mut reached = BTreeMap::<&str, BTreeSet<String>>::new();
        let mut tests = Vec::new();
        for case in &self.cases {
            let blobs = MemoryBlobs::default();
            let unstopped = self.simulate(case, &blobs, false)?;
            let records =
                unstopped.run.records().into_iter().filter(|step| step.attempts > 0 && step.kind != StepKind::Turn);
            reached.entry(&case.job.job.name).or_default().extend(records.map(|step| step.path.name().to_owned()));
            let Simulated { mut problems, mut stops, .. } = unstopped;
            if crash && problems.is_empty() {
                let other_blobs = MemoryBlobs::default();
                let stopped = self.simulate(case, &other_blobs, true)?;
                (problems, stops) = (stopped.problems, stopped.stops);
                if stopped.run.journal != unstopped.run.journal {
                    problems.push(Problem::new(case.line, "the run went differently when the engine was stopped"));
                }
            }
            let (name, job, file) = (case.name.clone(), case.job.job.name.clone(), case.file.clone());
            tests.push(TestResult { name, job, file, line: case.line, passed: problems.is_empty(), problems, stops });
        }
        let mut unreached = BTreeMap::new();
        for job in self.cases.iter().map(|case| &case.job.job) {
            let missed = job.all_steps().map(|step| &step.id).filter(|id| !reached[job.name.as_str()].contains(*id));
            unreached.entry(job.name.clone()).or_insert_with(|| Vec::from_iter(missed.cloned()));
        }
        unreached.retain(|_, steps| !steps.is_empty());
        Ok(SuiteResult { tests, unreached, untested_jobs: self.untested_jobs.clone() })
    }

    /// Runs one test to its end, and compares the run with what the test expects.
    fn simulate<'a>(&self, case: &Case, blobs: &'a MemoryBlobs, crash: bool) -> Result<Simulated<'a>> {
        let internal = |why: &dyn std::error::Error| Error::new(ErrorKind::Internal, format!("{}: {why}", case.file));
        let mut run = Simulation::new(case.job.clone(), &case.run_id, blobs).map_err(|why| internal(&why))?;
        let mut world = ScriptedWorld::new(case, &self.registry, blobs);
        run.apply(Event::Started { input: Payload::store(&case.input, blobs)? }).map_err(|why| internal(&why))?;
        let (mut resumes, mut stops) = (case.resumes, 0);
        while world.problem.is_none() {
            let events = run.journal.len();
            if crash && (events <= EVERY_EVENT_UP_TO || events.is_power_of_two()) {
                run.restart(0).map_err(|why| internal(&why))?;
                stops += 1;
            }
            if events == MAX_EVENTS {
                let problem = Problem::new(case.line, "the run has not ended after 1,000,000 events");
                world.problem = Some(problem.with_hint("script a reply that ends its loop or its retries"));
            } else if !run.advance(&mut world) {
                if resumes == 0 || run.apply(Event::Resumed).is_err() {
                    break;
                }
                resumes -= 1;
            }
        }
        let problems = match world.problem.take() {
            Some(problem) => vec![problem],
            None => {
                let mut problems = case.expected.compare(&run, &world.received, blobs)?;
                if resumes > 0 {
                    let message =
                        format!("`resumes` is {}, and the run needed {}", case.resumes, case.resumes - resumes);
                    problems.push(Problem::new(case.line, message));
                }
                // When the run went another way, unused replies only follow from that.
                if problems.is_empty() { world.unused() } else { problems }
            }
        };
        Ok(Simulated { run, problems, stops })
    }
}

/// One run of one test.
struct Simulated<'a> {
    run: Simulation<'a>,
    problems: Vec<Problem>,
    stops: usize,
}
