//! Jobs written in YAML, run on the simulation with scripted answers.

mod blocks;
mod conversations;
mod fork;
mod graph;
mod isolation;
mod limits;
mod news;
mod random;
mod reload;
mod replay;
mod rounds;
mod steps;
mod types;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rondo_spec::catalog::{Catalog, Layer, Origin, Runnable, Source};
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::loops::{Harness, Scope};
use rondo_spec::vocabulary::Vocabulary;
use serde_json::{Value, json};

use crate::simulation::{Answer, MemoryBlobs, Simulation, World};
use crate::*;

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;

/// The activities that every job here can call, each with its `type` and further fields.
const ACTIVITIES: [(&str, &str); 9] = [
    ("work", "agent_loop"),
    ("mend", "agent_loop"),
    ("alarm", "agent_loop"),
    ("land_repair", "agent_loop"),
    ("picky", "agent_loop, input_schema_json: {required: [file]}"),
    ("gate", "approval"),
    ("quiz", "quiz, config: {quiz: {questions: [{id: q, prompt: Why}]}}"),
    (
        "refine",
        "refinement_loop, config: {stop_conditions: {max_iterations: 2, max_tokens: 100, timeout_seconds: 60},
         output_contract: {type: text, description: d}, agents: [{persona_id: p, role: generator},
         {id: x, persona_id: p, role: reviewer}, {id: y, persona_id: p, role: reviewer}]}",
    ),
    (
        "table",
        "roundtable_loop, config: {stop_conditions: {max_iterations: 1},
         output_contract: {type: text, description: d}, agents: [{id: z, persona_id: p, role: aggregator},
         {id: x, persona_id: p, role: generator}, {id: y, persona_id: p, role: generator}]}",
    ),
];

/// `spec` holds the job's fields as the inside of a YAML flow map. `do: NAME` is short for `target: activity:NAME`.
fn job(spec: &str) -> Arc<FrozenJob> {
    let document = |kind: &str, name: &str, spec: &str| {
        format!("--- {{schemaVersion: 2, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
    };
    let isolation = if spec.split("steps:").next().unwrap().contains("isolation:") { "" } else { "isolation: none," };
    let mut text =
        document("Job", "j", &format!("state: enabled, {isolation} {spec}").replace("do: ", "target: activity:"));
    text += &document("Persona", "p", "instructions: Work");
    text.extend(ACTIVITIES.map(|(name, rest)| document("Activity", name, &format!("description: d, type: {rest}"))));
    let source = Source { origin: Origin { layer: Layer::Workspace, path: "j.yaml".into() }, text };
    let scope = Scope { harness: Some(Harness::ClaudeCli), model_id: Some("m".into()) };
    let frozen =
        Catalog::load([Ok(source)], &Vocabulary::default()).freeze(Runnable::Job("j"), &scope, &Config::default());
    Arc::new(frozen.unwrap_or_else(|error| panic!("{error}\n{spec}")).0)
}

/// Answers by path, in order. Past those, a launch gives back its input, a reviewer approves and a person is silent.
#[derive(Default)]
struct Script {
    answers: HashMap<String, VecDeque<Answer>>,
    launches: Vec<Launch>,
    questions: Vec<StepRecord>,
}

impl World for Script {
    fn launch(&mut self, launch: &Launch) -> Option<Answer> {
        self.launches.push(launch.clone());
        let scripted = self.answers.get_mut(launch.path.as_str()).filter(|_| launch.work != Work::RecordFiles);
        scripted.and_then(VecDeque::pop_front).or_else(|| match &launch.work {
            Work::Loop(LoopWork { part: Part::Review(_), .. }) => Some(review(true)),
            _ => Some(at_once(Ending::Done(launch.input.clone()))),
        })
    }

    fn ask(&mut self, step: &StepRecord) -> Option<Answer> {
        self.questions.push(step.clone());
        self.answers.get_mut(step.path.as_str())?.pop_front()
    }
}

fn at_once(ending: impl Into<Outcome>) -> Answer {
    Answer { after_ms: 0, outcome: ending.into() }
}

fn done(output: Value) -> Answer {
    at_once(Ending::Done(Payload::inline(&output)))
}

fn ok() -> Answer {
    done(json!({}))
}

fn fail() -> Answer {
    fail_as(Code::Failed)
}

fn fail_as(code: Code) -> Answer {
    at_once(Failure::new(code, "boom"))
}

fn review(approved: bool) -> Answer {
    at_once(Ending::Reviewed { approved, output: Payload::inline(&json!({ "approved": approved })) })
}

fn again(reason: Reason) -> Answer {
    at_once(Ending::Again(Continuation { reason, conversation: Some(Payload::inline(&json!("so far"))) }))
}

impl Answer {
    fn after(self, seconds: u64) -> Self {
        Self { after_ms: seconds * 1000, ..self }
    }

    fn using(mut self, tokens: u64, cost_usd: Option<f64>) -> Self {
        self.outcome.usage = Usage::call(tokens, 0, cost_usd);
        self
    }
}

struct Run<W = Script> {
    sim: Simulation<'static>,
    blobs: &'static MemoryBlobs,
    world: W,
}

/// A started run of `job(spec)`, before its first launch.
fn start(spec: &str) -> Run {
    Run::new(job(spec), &json!({"n": 1}), Script::default())
}

impl<W: World> Run<W> {
    fn new(job: Arc<FrozenJob>, input: &Value, world: W) -> Self {
        let blobs = Box::leak(Box::<MemoryBlobs>::default());
        let mut sim = Simulation::new(job, "run-1", blobs).unwrap();
        sim.apply(Event::Started { input: Payload::store(input, blobs).unwrap() }).unwrap();
        Self { sim, blobs, world }
    }

    /// Goes on until nothing more happens by itself.
    fn go(mut self) -> Self {
        while self.sim.advance(&mut self.world) {}
        self
    }

    fn then(mut self, event: Event) -> Self {
        self.sim.apply(event).unwrap();
        self.go()
    }

    fn resume(self) -> Self {
        self.then(Event::Resumed)
    }

    fn result(&self) -> StepResult {
        match self.sim.machine.standing() {
            Standing::Ended(result) => result,
            other => panic!("the run has not ended: {other:?}"),
        }
    }

    fn is_waiting(&self) -> bool {
        self.sim.machine.standing() == Standing::Waiting
    }

    fn load(&self, payload: Option<&Payload>) -> Value {
        payload.map_or(Value::Null, |payload| payload.load(self.blobs).unwrap())
    }

    #[track_caller]
    fn output(&self) -> Value {
        assert_eq!(self.result().fault(), None);
        self.load(self.result().output())
    }

    /// Where the run failed, and how.
    #[track_caller]
    fn fault(&self) -> (String, Code) {
        let fault = self.result().fault().cloned().expect("the run failed");
        (fault.path.to_string(), fault.failure.code)
    }

    #[track_caller]
    fn step(&self, path: &str) -> &StepRecord {
        self.sim.records().into_iter().find(|record| record.path.as_str() == path).expect("the step has a record")
    }

    fn output_of(&self, path: &str) -> Value {
        self.load(self.step(path).output.as_ref())
    }

    fn input_of(&self, path: &str) -> Value {
        self.load(self.step(path).input.as_ref())
    }
}

impl Run {
    fn on(mut self, path: &str, answers: impl IntoIterator<Item = Answer>) -> Self {
        self.world.answers.entry(path.into()).or_default().extend(answers);
        self
    }

    /// Goes on until `path` has been launched, and one event further.
    fn past(mut self, path: &str) -> Self {
        while !self.world.launches.iter().any(|launch| launch.path.as_str() == path) {
            assert!(self.sim.advance(&mut self.world), "`{path}` is never launched");
        }
        self
    }

    /// Every launch so far, by path.
    fn launched(&self) -> String {
        Vec::from_iter(self.world.launches.iter().map(|launch| launch.path.as_str())).join(" ")
    }

    /// When each launch of a step began, in milliseconds.
    fn starts(&self, path: &str) -> Vec<i64> {
        self.step(path).launches.iter().map(|launch| launch.started_at).collect()
    }
}

fn at(path: &str, code: Code) -> (String, Code) {
    (path.into(), code)
}
