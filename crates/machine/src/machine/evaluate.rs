//! Answers the machine's questions that need values: conditions, templates and lists.

mod secrets;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::expr::{Bindings, Computation, ExprError, StepField, Template};
use rondo_spec::job::{Body, Dependency, Loop, Sequence, Step};
use rondo_spec::withheld::Masks;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::secrets::Reader;
use super::state::{Node, Phase, Query, Role};
use crate::{Blobs, Code, Evaluation, Event, Failure, Fault, Machine, Payload, StepPath, StepResult, StepStatus};

/// How many values stay parsed: enough for the run's input and the item lists of nested blocks.
const CACHED_VALUES: usize = 12;
/// Keys of a failed step's input that tell its recovery activity where and with what to work.
const INHERITED_BY_HOOKS: [&str; 5] = ["workspace_path", "repo_root", "task_id", "task_ids", "crew"];

/// Works out the values that one run's machine asks for.
pub struct Evaluator {
    run_id: String,
    support: Option<Box<dyn Support>>,
    cache: RefCell<VecDeque<Loaded>>,
    /// The activities whose schema the run's input is known to meet. Each item of a fan-out may be given all of it.
    take_run_input: RefCell<Vec<Arc<Activity>>>,
}

/// What an engine does for an [`Evaluator`], which has neither threads nor secrets.
pub trait Support: Send {
    /// A stored value with its masks taken off, as far as that can be done.
    fn restore(&self, value: Value) -> Value;
    /// The same, but real secrets stay masked.
    fn restore_guessed(&self, value: Value) -> Value;
    /// The masks of the run's store.
    fn masks(&self) -> Masks;
    /// A value with its secrets masked for storing.
    fn seal(&self, value: Value) -> Value;
    /// Does an expression's work, or gives it up: after `timeout_ms`, or with [`Code::Cancelled`] when the run has
    /// something more urgent to do.
    fn compute(&self, work: Computation, timeout_ms: Option<u64>) -> Result<(), Failure>;
}

/// A payload's value, as expressions read it.
struct Loaded {
    payload: Payload,
    value: Arc<Value>,
    /// The value with its real secrets still masked, if it has any.
    masked: Option<Arc<Value>>,
    /// Whether it was stored with masks.
    had_masks: bool,
    /// How many children had a later result when it was loaded.
    revisions: usize,
}

/// What is visible from one node.
struct View<'a> {
    evaluator: &'a Evaluator,
    blobs: &'a dyn Blobs,
    machine: &'a Machine,
    path: &'a StepPath,
    /// Whether to read as if from inside the loop's pass, as `break_when` does although it is asked of the loop.
    inside_pass: bool,
    /// Whether it has read a value whose masks were taken off, so that what it gives must be masked again.
    has_read_secrets: Cell<bool>,
    /// Whether the template at hand has read a value that holds a real secret.
    has_read_real_secret: Cell<bool>,
    /// Whether values are read with their real secrets still masked.
    reads_masked: Cell<bool>,
    /// Why the engine gave up an expression, if it did.
    given_up: Cell<Option<Code>>,
}

impl From<ExprError> for Failure {
    fn from(error: ExprError) -> Self {
        Self::new(Code::Expression, error.to_string())
    }
}

impl Evaluator {
    pub fn new(run_id: &str) -> Self {
        Self { run_id: run_id.into(), support: None, cache: RefCell::default(), take_run_input: RefCell::default() }
    }

    pub fn with_support(run_id: &str, support: Box<dyn Support>) -> Self {
        Self { support: Some(support), ..Self::new(run_id) }
    }

    /// The event that answers the node's question; `None` if that has lapsed or was put off. `jitter` picks a delay from zero up to
    /// its argument.
    pub fn evaluate(
        &self,
        machine: &Machine,
        blobs: &dyn Blobs,
        path: &StepPath,
        jitter: impl FnOnce(u64) -> u64,
    ) -> Option<Event> {
        let Phase::Evaluating(query) = machine.state.nodes.get(path)?.phase else { return None };
        let view = View {
            evaluator: self,
            blobs,
            machine,
            path,
            inside_pass: query == Query::BreakWhen,
            has_read_secrets: Cell::default(),
            has_read_real_secret: Cell::default(),
            reads_masked: Cell::default(),
            given_up: Cell::default(),
        };
        let value = match query {
            Query::Backoff { bound_ms } => Evaluation::DelayMs(jitter(bound_ms)),
            query => match (view.answer(query), view.given_up.get()) {
                (Ok(value), _) => value,
                (Err(_), Some(Code::Cancelled)) => return None,
                (Err(failure), code) => {
                    let message = view.sealed_text(failure.message);
                    Evaluation::Failed(Failure { code: code.unwrap_or(failure.code), message, ..failure })
                }
            },
        };
        Some(Event::Evaluated { path: path.clone(), value })
    }
}

/// Puts a child run's later result in place of each earlier one in `value`, which may be a fan-out's list of them.
fn replace_result(value: &mut Value, run: &str, later: &dyn Fn() -> Result<Value, ExprError>) -> Result<(), ExprError> {
    if value["run_id"] == run && ["status", "finished_at", "output"].iter().all(|key| value.get(key).is_some()) {
        *value = later()?;
        return Ok(());
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| replace_result(item, run, later)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| replace_result(field, run, later)),
        _ => Ok(()),
    }
}

impl View<'_> {
    /// A payload's value, parsed once for as long as it stays in the cache.
    fn load(&self, payload: &Payload) -> Result<Arc<Value>, ExprError> {
        let mut cache = self.evaluator.cache.borrow_mut();
        let revised = &self.machine.state.revised;
        cache.retain(|it| it.revisions == revised.len());
        let entry = match cache.iter().position(|it| it.payload == *payload).and_then(|at| cache.remove(at)) {
            Some(entry) => entry,
            None => {
                let read = |payload: &Payload| -> Result<Value, ExprError> {
                    payload
                        .load(self.blobs)
                        .map_err(|error| ExprError(format!("a stored value is unreadable: {error}")))
                };
                let mut value = read(payload)?;
                for (run, output) in revised {
                    replace_result(&mut value, run, &|| read(output))?;
                }
                let support = self.evaluator.support.as_ref().filter(|support| support.masks().are_in(&value));
                let mut masked = None;
                if let Some(support) = support {
                    let partly = support.restore_guessed(value);
                    value = support.restore(partly.clone());
                    if partly != value {
                        masked = Some(Arc::new(partly));
                    }
                }
                let (value, had_masks) = (Arc::new(value), support.is_some());
                Loaded { payload: payload.clone(), value, masked, had_masks, revisions: revised.len() }
            }
        };
        self.has_read_secrets.set(self.has_read_secrets.get() || entry.had_masks);
        self.has_read_real_secret.set(self.has_read_real_secret.get() || entry.masked.is_some());
        let value = entry.masked.as_ref().filter(|_| self.reads_masked.get()).unwrap_or(&entry.value).clone();
        if cache.len() == CACHED_VALUES {
            // Small values go first: parsing a long item list again for each item would take quadratic time.
            let small = cache.iter().rposition(|it| matches!(it.payload, Payload::Json(_)));
            cache.remove(small.unwrap_or(CACHED_VALUES - 1));
        }
        cache.push_front(entry);
        Ok(value)
    }

    fn answer(&self, query: Query) -> Result<Evaluation, Failure> {
        let step = self.machine.step_of(self.path);
        let body = step.as_ref().map(|step| &step.body);
        match (query, body) {
            (Query::When, _) => {
                let when = step.as_ref().and_then(|step| step.when.as_ref());
                Ok(Evaluation::Holds(when.map_or(Ok(true), |when| self.holds(when))?))
            }
            (Query::BreakWhen, Some(Body::Loop(repeat))) => {
                Ok(Evaluation::Holds(repeat.break_when.as_ref().map_or(Ok(false), |when| self.holds(when))?))
            }
            (Query::Items, Some(Body::FanOut(fan_out))) => self.items(Some(&fan_out.items)),
            (Query::Items, Some(Body::Loop(repeat))) => self.items(repeat.items.as_ref()),
            (Query::Input, Some(Body::Call(call))) => self.step_input(call.input.as_ref()),
            (Query::Input, _) => self.step_input(None),
            (Query::Output, Some(Body::Sequence(Sequence { output, .. }) | Body::Loop(Loop { output, .. }))) => {
                self.value(&output.as_ref().map(|output| self.render(output, Reader::Any)).transpose()?)
            }
            (Query::Message, _) => {
                let message = self.machine.continue_of(self.path).and_then(|continues| continues.message);
                self.message(message.as_ref())
            }
            (Query::Exhausted, Some(Body::Loop(repeat))) => self.message(repeat.exhausted_message.as_ref()),
            (Query::Collect, _) => {
                let outputs = self.node().progress.outputs().iter();
                let texts = outputs.map(|output| match output {
                    Some(Payload::Json(text)) => Ok(Some(text.clone())),
                    Some(stored) => stored.load::<Box<RawValue>>(self.blobs).map(|text| Some(text.into())),
                    None => Ok(None),
                });
                self.value(&texts.collect::<Result<Vec<Option<Arc<RawValue>>>, _>>()?)
            }
            _ => self.value(
                &self.machine.job().job.output.as_ref().map(|output| self.render(output, Reader::Any)).transpose()?,
            ),
        }
    }

    /// Text for an agent or a person.
    fn message(&self, template: Option<&Template>) -> Result<Evaluation, Failure> {
        let text = match template.map(|template| self.render(template, Reader::SeesMasks)).transpose()? {
            None => String::new(),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        Ok(Evaluation::Message(self.sealed_text(text)))
    }

    fn value(&self, value: &impl serde::Serialize) -> Result<Evaluation, Failure> {
        Ok(Evaluation::Value(self.store(value)?))
    }

    /// Stores a result, with the secrets that went into it masked again.
    fn store(&self, value: &impl serde::Serialize) -> std::io::Result<Payload> {
        match &self.evaluator.support {
            Some(support) if self.has_read_secrets.get() => {
                Payload::store(&support.seal(serde_json::to_value(value)?), self.blobs)
            }
            _ => Payload::store(value, self.blobs),
        }
    }

    fn sealed_text(&self, text: String) -> String {
        match &self.evaluator.support {
            Some(support) if self.has_read_secrets.get() => {
                support.seal(text.into()).as_str().unwrap_or_default().into()
            }
            _ => text,
        }
    }

    fn items(&self, template: Option<&Template>) -> Result<Evaluation, Failure> {
        let items = template.map(|template| self.render_items(template)).transpose()?.unwrap_or_default();
        Ok(Evaluation::Items { list: self.store(&items)?, count: items.len() as u32 })
    }

    /// The input of a step or hook, checked against its activity's schema.
    fn step_input(&self, template: Option<&Template>) -> Result<Evaluation, Failure> {
        let fed = self.machine.step_of(self.path).filter(|step| self.machine.job().job.feeds(step));
        let reader = match self.machine.activity_of(self.path).as_ref().map(|activity| &activity.kind) {
            None | Some(Kind::Action(_)) => Reader::Any,
            Some(_) => Reader::SeesMasks,
        };
        let activity = self.machine.activity_of(self.path);
        let schema = activity.as_ref().and_then(|activity| activity.input_schema.as_ref());
        let input = match (template, &self.node().role) {
            (Some(template), _) => {
                let rendered = self.render(template, reader)?;
                Arc::new(schema.and_then(|schema| schema.without_refused_nulls(&rendered)).unwrap_or(rendered))
            }
            (None, Role::Hook { fault, .. }) => {
                let mut offered = self.hook_input(fault)?;
                // No author wrote this input, so a closed schema chooses from it.
                if let (Some(schema), Some(fields)) = (schema, offered.as_object_mut()) {
                    fields.retain(|key, _| schema.has_room_for(key));
                }
                Arc::new(offered)
            }
            (None, _) => match &fed {
                Some(step) => self.input_with_dependencies(step)?,
                None => self.input()?,
            },
        };
        let is_run_input = template.is_none() && fed.is_none() && self.node().role == Role::Step;
        if let (Some(activity), Some(schema)) = (&activity, schema) {
            let mut known = self.evaluator.take_run_input.borrow_mut();
            if !is_run_input || !known.iter().any(|other| Arc::ptr_eq(other, activity)) {
                schema.validate(&input).map_err(|why| {
                    let why = self.misfit_without_secrets(schema, &input).unwrap_or(why.to_string());
                    let message = format!("the input does not fit the schema of `{}`: {why}", activity.name);
                    Failure::new(Code::InvalidInput, message)
                })?;
                if is_run_input {
                    known.push(activity.clone());
                }
            }
        }
        match &self.machine.state.input {
            Some(run_input) if is_run_input => Ok(Evaluation::Value(run_input.clone())),
            _ => self.value(&input),
        }
    }

    /// The run's input, with the results of the step's dependencies under `steps`.
    fn input_with_dependencies(&self, step: &Step) -> Result<Arc<Value>, ExprError> {
        let mut steps = json!({});
        for Dependency { step: id, .. } in &step.depends_on {
            let [status, output, error] =
                [StepField::Status, StepField::Output, StepField::Error].map(|field| self.step(id, field));
            steps[id] = json!({ "status": status?, "output": output?, "error": error? });
        }
        let mut input = self.input()?.as_object().cloned().unwrap_or_default();
        input.insert("steps".into(), steps);
        Ok(Arc::new(input.into()))
    }

    /// What a recovery or failure activity is told about the failure.
    fn hook_input(&self, fault: &Fault) -> Result<Value, ExprError> {
        let machine = self.machine;
        let owner = self.node().parent.clone().unwrap_or_default();
        // The failure activity is about the step where the fault began; a recovery activity, about its own step.
        let within = if owner.is_root() { &fault.path } else { &owner };
        let failed = machine.state.nodes.lineage(within).find(|(_, node)| node.role == Role::Step);
        let path = failed.map_or(&owner, |(path, _)| path);
        let mut input = json!({
            "failed_step_id": path.name(),
            "failed_step_path": fault.path,
            "activity_name": machine.activity_of(path).map_or_else(|| path.name().into(), |activity| activity.name.clone()),
            "error_message": fault.failure.message,
            "stderr": fault.failure.stderr.as_deref().unwrap_or_default(),
            "run_id": self.evaluator.run_id,
        });
        if owner.is_root() {
            let results = machine.node(&owner).results.iter();
            let outputs = results.filter_map(|(id, result)| Some((id, result.output()?)));
            let pipeline = outputs.map(|(id, output)| Ok((id.clone(), Value::clone(&*self.load(output)?))));
            input["error_code"] = "pipeline_step_failed".into();
            input["job_input"] = Value::clone(&*self.input()?);
            input["pipeline"] = Value::Object(pipeline.collect::<Result<_, ExprError>>()?);
        } else {
            input["attempt"] = machine.node(path).spent.failures.into();
            input["max_attempts"] =
                machine.step_of(path).and_then(|step| step.retry).map_or(1, |retry| retry.max_attempts).into();
        }
        if let Some(failed_input) = &machine.node(path).input {
            let failed_input = self.load(failed_input)?;
            for key in INHERITED_BY_HOOKS.into_iter().filter(|key| failed_input.get(key).is_some()) {
                input[key] = failed_input[key].clone();
            }
        }
        if matches!(&self.node().role, Role::Hook { activity, .. } if machine.job().repair.as_ref() == Some(activity)) {
            // A repair works where the change is, whatever folder its author's step names.
            for (key, value) in self.authors_input()?.into_iter().filter(|(key, _)| key != "workspace_path") {
                if input.get(&key).is_none() {
                    input[key] = value;
                }
            }
        }
        Ok(input)
    }

    /// The input of the agent in whose name a repair is done, which has its request and may name its crew. Where that
    /// cannot be worked out from here, as for an item of a fan-out, the run's stands in.
    fn authors_input(&self) -> Result<serde_json::Map<String, Value>, ExprError> {
        let template = match self.machine.job().author().map(|(step, _)| &step.body) {
            Some(Body::Call(call)) => call.input.as_ref(),
            _ => None,
        };
        Ok(match template.map(|template| template.render(self)) {
            Some(Ok(Value::Object(own))) => own,
            _ => self.input()?.as_object().cloned().unwrap_or_default(),
        })
    }

    fn node(&self) -> &Node {
        self.machine.node(self.path)
    }

    /// The loops and fan-outs around the node, innermost first, each with the index that the node has in it.
    fn positions(&self) -> impl Iterator<Item = (&Node, u32)> {
        let own = match self.node().progress.pass() {
            Some(pass) if self.inside_pass => Some((self.node(), pass)),
            _ => None,
        };
        let around = self.machine.state.nodes.lineage(self.path);
        own.into_iter()
            .chain(around.filter_map(|(_, node)| Some((self.machine.node(node.parent.as_ref()?), node.index?))))
    }
}

impl Bindings for View<'_> {
    fn input(&self) -> Result<Arc<Value>, ExprError> {
        match &self.machine.state.input {
            Some(input) => self.load(input),
            None => Ok(Arc::default()),
        }
    }

    fn step(&self, id: &str, field: StepField) -> Result<Option<Arc<Value>>, ExprError> {
        let owner = self.machine.state.nodes.lineage(self.path).find(|(_, node)| node.results.contains_key(id));
        let result = owner.and_then(|(_, node)| node.results.get(id));
        let changes = owner.and_then(|(_, node)| node.changes.get(id));
        let load_change = |change: &Option<Payload>| match change {
            Some(change) => self.load(change).map(|change| Value::clone(&change)),
            None => Ok(Value::Null),
        };
        let value: Value = match field {
            StepField::Output => {
                return result.and_then(StepResult::output).map(|output| self.load(output)).transpose();
            }
            StepField::Status => result.map_or(StepStatus::Pending, StepResult::status).name().into(),
            StepField::Error => result.and_then(StepResult::fault).map(|fault| fault.failure.message.as_str()).into(),
            StepField::Change | StepField::Changes if result.is_none() => return Ok(None),
            StepField::Change => changes.map(|changes| load_change(&changes.own)).transpose()?.into(),
            StepField::Changes => changes.iter().flat_map(|it| &it.inner).map(load_change).collect::<Result<_, _>>()?,
        };
        Ok(Some(Arc::new(value)))
    }

    fn item(&self) -> Result<Option<Arc<Value>>, ExprError> {
        let Some((items, index)) = self.positions().find_map(|(block, index)| Some((block.progress.items()?, index)))
        else {
            return Ok(None);
        };
        Ok(self.load(&items.list)?.get(index as usize).cloned().map(Arc::new))
    }

    fn iteration(&self) -> Option<u32> {
        self.positions().next().map(|(_, index)| index)
    }

    fn run_id(&self) -> &str {
        &self.evaluator.run_id
    }

    fn masks(&self) -> Option<Masks> {
        self.evaluator.support.as_ref().filter(|_| !self.reads_masked.get()).map(|support| support.masks())
    }

    fn compute(&self, work: Computation) -> Result<(), ExprError> {
        let Some(support) = &self.evaluator.support else {
            work();
            return Ok(());
        };
        let now = self.machine.state.clock.run_time();
        let outer = self.machine.outer_deadline(self.path).map(|deadline| (deadline.0 - now.0).max(0).unsigned_abs());
        let own = self.machine.step_of(self.path).and_then(|step| step.timeout_ms);
        support.compute(work, outer.into_iter().chain(own).min()).map_err(|failure| {
            self.given_up.set(Some(failure.code));
            ExprError(failure.message)
        })
    }
}
