//! Answers the machine's questions that need values: conditions, templates and lists.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use rondo_spec::expr::{Bindings, ExprError, StepField, Template};
use rondo_spec::job::{Body, Dependency, Step};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::state::{Node, Phase, Query, Role};
use crate::{Blobs, Code, Evaluation, Event, Failure, Fault, Machine, Payload, StepPath, StepResult, StepStatus};

/// How many values stay parsed: enough for the run's input and the item lists of nested blocks.
const CACHED_VALUES: usize = 12;
/// Keys of a failed step's input that tell its recovery activity where and with what to work.
const INHERITED_BY_HOOKS: [&str; 5] = ["workspace_path", "repo_root", "task_id", "task_ids", "crew"];

/// Works out the values that one run's machine asks for.
pub struct Evaluator {
    run_id: String,
    cache: RefCell<VecDeque<(Payload, Arc<Value>)>>,
}

/// What is visible from one node.
struct View<'a> {
    evaluator: &'a Evaluator,
    blobs: &'a dyn Blobs,
    machine: &'a Machine,
    path: &'a StepPath,
    /// Whether to read as if from inside the loop's pass, as `break_when` does although it is asked of the loop.
    inside_pass: bool,
}

impl From<ExprError> for Failure {
    fn from(error: ExprError) -> Self {
        Self::new(Code::Expression, error.to_string())
    }
}

impl Evaluator {
    pub fn new(run_id: &str) -> Self {
        Self { run_id: run_id.into(), cache: RefCell::default() }
    }

    /// The event that answers the node's question; `None` if that has lapsed. `jitter` picks a delay from zero up to
    /// its argument.
    pub fn evaluate(
        &self,
        machine: &Machine,
        blobs: &dyn Blobs,
        path: &StepPath,
        jitter: impl FnOnce(u64) -> u64,
    ) -> Option<Event> {
        let Phase::Evaluating(query) = machine.state.nodes.get(path)?.phase else { return None };
        let view = View { evaluator: self, blobs, machine, path, inside_pass: query == Query::BreakWhen };
        let value = match query {
            Query::Backoff { bound_ms } => Evaluation::DelayMs(jitter(bound_ms)),
            query => view.answer(query).unwrap_or_else(Evaluation::Failed),
        };
        Some(Event::Evaluated { path: path.clone(), value })
    }
}

impl View<'_> {
    /// A payload's value, parsed once for as long as it stays in the cache.
    fn load(&self, payload: &Payload) -> Result<Arc<Value>, ExprError> {
        let mut cache = self.evaluator.cache.borrow_mut();
        let entry = match cache.iter().position(|(key, _)| key == payload).and_then(|at| cache.remove(at)) {
            Some(entry) => entry,
            None => {
                let value = payload
                    .load(self.blobs)
                    .map_err(|error| ExprError(format!("a stored value is unreadable: {error}")))?;
                (payload.clone(), Arc::new(value))
            }
        };
        let value = entry.1.clone();
        if cache.len() == CACHED_VALUES {
            // Small values go first: parsing a long item list again for each item would take quadratic time.
            let small = cache.iter().rposition(|(key, _)| matches!(key, Payload::Json(_)));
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
                Ok(Evaluation::Holds(when.map_or(Ok(true), |when| when.holds(self))?))
            }
            (Query::BreakWhen, Some(Body::Loop(repeat))) => {
                Ok(Evaluation::Holds(repeat.break_when.as_ref().map_or(Ok(false), |when| when.holds(self))?))
            }
            (Query::Items, Some(Body::FanOut(fan_out))) => self.items(Some(&fan_out.items)),
            (Query::Items, Some(Body::Loop(repeat))) => self.items(repeat.items.as_ref()),
            (Query::Input, Some(Body::Call(call))) => self.step_input(call.input.as_ref()),
            (Query::Input, _) => self.step_input(None),
            (Query::Collect, _) => {
                let outputs = self.node().progress.outputs().iter();
                let texts = outputs.map(|output| match output {
                    Some(Payload::Json(text)) => Ok(Some(text.clone())),
                    Some(stored) => stored.load::<Box<RawValue>>(self.blobs).map(|text| Some(text.into())),
                    None => Ok(None),
                });
                self.value(&texts.collect::<Result<Vec<Option<Arc<RawValue>>>, _>>()?)
            }
            _ => self.value(&self.machine.job().job.output.as_ref().map(|output| output.render(self)).transpose()?),
        }
    }

    fn value(&self, value: &impl serde::Serialize) -> Result<Evaluation, Failure> {
        Ok(Evaluation::Value(Payload::store(value, self.blobs)?))
    }

    fn items(&self, template: Option<&Template>) -> Result<Evaluation, Failure> {
        let items = template.map(|template| template.render_items(self)).transpose()?.unwrap_or_default();
        Ok(Evaluation::Items { list: Payload::store(&items, self.blobs)?, count: items.len() as u32 })
    }

    /// The input of a step or hook, checked against its activity's schema.
    fn step_input(&self, template: Option<&Template>) -> Result<Evaluation, Failure> {
        let fed = self.machine.step_of(self.path).filter(|step| self.machine.job().job.feeds(step));
        let input = match (template, &self.node().role) {
            (Some(template), _) => Arc::new(template.render(self)?),
            (None, Role::Hook { fault, .. }) => Arc::new(self.hook_input(fault)?),
            (None, _) => match &fed {
                Some(step) => self.input_with_dependencies(step)?,
                None => self.input()?,
            },
        };
        if let Some(activity) = self.machine.activity_of(self.path)
            && let Some(Err(why)) = activity.input_schema.as_ref().map(|schema| schema.validate(&input))
        {
            let message = format!("the input does not fit the schema of `{}`: {why}", activity.name);
            return Err(Failure::new(Code::InvalidInput, message));
        }
        match (&self.machine.state.input, template, &self.node().role) {
            (Some(run_input), None, Role::Step) if fed.is_none() => Ok(Evaluation::Value(run_input.clone())),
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
        Ok(input)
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
        let result = self.machine.state.nodes.lineage(self.path).find_map(|(_, node)| node.results.get(id));
        let value: Value = match field {
            StepField::Output => {
                return result.and_then(StepResult::output).map(|output| self.load(output)).transpose();
            }
            StepField::Status => result.map_or(StepStatus::Pending, StepResult::status).name().into(),
            StepField::Error => result.and_then(StepResult::fault).map(|fault| fault.failure.message.as_str()).into(),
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
}
