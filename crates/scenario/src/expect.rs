//! A test's `expect`, and how a run differs from it.

use std::collections::HashMap;

use rondo_machine::simulation::Simulation;
use rondo_machine::{Blobs, Payload, Standing, StepKind, StepPath, StepRecord, StepStatus};
use rondo_runtime::Result;
use rondo_spec::activity::Kind;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::keys::Key;
use rondo_spec::suggest::listed;
use rondo_spec::yaml::{Field, Fields};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::fields::{entries, line_of};
use crate::keys::{OF_AGENT_STEPS, OF_RUNS, OF_STEPS, RUN_STATUSES, STEP_STATUSES};
use crate::pattern::{Pattern, Target};
use crate::problem::Problem;
use crate::values::{overlaid, yaml};

/// What must be true at the end of a test.
pub(crate) struct Expected {
    run: Vec<Check>,
    /// The activities that must have run, in order, with the line of their list.
    ran: Option<(usize, Vec<Pattern>)>,
    steps: Vec<OfStep>,
}

/// What is expected of the steps that one pattern names.
struct OfStep {
    pattern: Pattern,
    line: usize,
    /// For each instance in order or, if it was no list, for the last.
    instances: Vec<Vec<Check>>,
    is_list: bool,
}

/// One expected fact, such as a status.
struct Check {
    key: &'static str,
    value: Value,
    line: usize,
}

impl Expected {
    /// Reads `expect`. `line` is the test's own, for the status that is expected by default.
    pub fn read(field: Option<Field<'_>>, line: usize, job: &FrozenJob) -> Option<Self> {
        let mut expected = Self { run: Vec::new(), ran: None, steps: Vec::new() };
        if let Some(field) = field {
            let fields = field.keyed(OF_RUNS)?;
            expected.run = checks(&fields, &OF_RUNS[..3], RUN_STATUSES);
            expected.ran = fields
                .get("ran")
                .and_then(|list| Some((line_of(list), list.each(|entry| Pattern::read(entry.text()?, entry, job))?)));
            expected.steps = entries(fields.get("steps"), |field| OfStep::read(field, job))?;
        }
        if !expected.run.iter().any(|check| check.key == "status") {
            expected.run.insert(0, Check { key: "status", value: StepStatus::Completed.name().into(), line });
        }
        Some(expected)
    }

    /// Lists how the run differs. `received` holds the tools and tasks that each agent was launched with.
    pub fn compare(
        &self,
        run: &Simulation,
        received: &HashMap<StepPath, Value>,
        blobs: &dyn Blobs,
    ) -> Result<Vec<Problem>> {
        let load = |payload: Option<&Payload>| payload.map(|payload| payload.load::<Value>(blobs)).transpose();
        let (found, cause) = match run.machine.standing() {
            Standing::Ended(result) => {
                let error = result.fault().map(|fault| &fault.failure.message);
                let cause = result.fault().map(|fault| match &fault.path {
                    path if path.is_root() => format!("the job's `output` failed: {}", fault.failure),
                    path => format!("`{path}` failed: {}", fault.failure),
                });
                (json!({"status": result.status(), "output": load(result.output())?, "error": error}), cause)
            }
            _ => {
                let waiting = listed(run.machine.waits().map(|(path, _)| path));
                (json!({"status": StepStatus::Waiting}), Some(format!("it waits at {waiting}")))
            }
        };
        let mut problems = differences("the run", &self.run, &found)?;
        if let Some(first) = problems.first_mut() {
            first.hint = cause;
        }

        let records = run.records();
        if let Some((line, patterns)) = &self.ran {
            let ran: Vec<_> = records.iter().filter(|step| step.attempts > 0 && is_activity(step)).collect();
            // A step is shown as the test names it, so that only real differences stand out.
            let shown = ran.iter().enumerate().map(|(at, step)| {
                let named = patterns.get(at).into_iter().chain(patterns).find(|pattern| pattern.matches(&step.path));
                named.map_or(step.path.as_str(), |pattern| &pattern.text)
            });
            let expected: Value = patterns.iter().map(|pattern| pattern.text.as_str()).collect();
            problems.extend(difference(*line, "other steps ran than expected".into(), &expected, &shown.collect())?);
        }

        let by_path: HashMap<_, _> = records.iter().map(|step| (step.path.as_str(), *step)).collect();
        for OfStep { pattern, line, instances, is_list } in &self.steps {
            let mut found = match by_path.get(pattern.in_full().as_str()) {
                Some(only) => vec![*only],
                None => records.iter().copied().filter(|step| pattern.matches(&step.path)).collect(),
            };
            if *is_list && found.len() != instances.len() {
                let message =
                    format!("`{}` is expected {} times, and occurs {}", pattern.text, instances.len(), found.len());
                problems.push(Problem::new(*line, message));
                continue;
            }
            let found = found.split_off(found.len().saturating_sub(instances.len()));
            for (at, checks) in instances.iter().enumerate() {
                let Some(step) = found.get(at) else {
                    let pending = json!({"status": StepStatus::Pending, "attempts": 0});
                    problems.extend(differences(
                        &format!("`{}`, which never started,", pattern.text),
                        checks,
                        &pending,
                    )?);
                    continue;
                };
                let delivered = step.messages.iter().filter(|known| known.delivered_at.is_some());
                let facts = json!({
                    "messages": Vec::from_iter(delivered.map(|known| &known.message.text)),
                    "status": step.status, "attempts": step.attempts, "input": load(step.input.as_ref())?,
                    "output": load(step.output.as_ref())?, "error": step.error.as_ref().map(|fault| &fault.failure.message),
                });
                let facts = overlaid(facts, received.get(&step.path));
                problems.extend(differences(&format!("`{}`", step.path), checks, &facts)?);
            }
        }
        Ok(problems)
    }
}

impl OfStep {
    fn read(field: Field<'_>, job: &FrozenJob) -> Option<Self> {
        let pattern = Pattern::read(field.key(), field, job)?;
        let is_agent = matches!(&pattern.target, Target::Activity(activity) if matches!(activity.kind, Kind::Agent(_)));
        let keys = if is_agent { OF_AGENT_STEPS } else { OF_STEPS };
        let read = |field: Field<'_>| Some(checks(&field.keyed(keys)?, keys, STEP_STATUSES));
        let instances = if field.is_list() { field.each(read)? } else { vec![read(field)?] };
        Some(Self { pattern, line: line_of(field), instances, is_list: field.is_list() })
    }
}

/// Whether a step calls an activity, unlike a block or a part of a loop activity.
pub(crate) fn is_activity(step: &StepRecord) -> bool {
    matches!(
        step.kind,
        StepKind::Agent | StepKind::Action | StepKind::LoopActivity | StepKind::Approval | StepKind::Quiz
    )
}

/// Reads those of `keys` that the test wrote.
fn checks(fields: &Fields<'_>, keys: &[Key], statuses: &[StepStatus]) -> Vec<Check> {
    let check = |Key { name: key, .. }: &Key| {
        let field = fields.written(key)?;
        match *key {
            "status" => field.choice(&Vec::from_iter(statuses.iter().map(|status| (status.name(), ()))))?,
            "error" => drop(field.filled()?),
            "attempts" => drop(field.whole(0..=u32::MAX)?),
            "tools" | "messages" => drop(field.each(Field::text)?),
            _ => {}
        }
        Some(Check { key, value: field.json(), line: line_of(field) })
    };
    keys.iter().filter_map(check).collect()
}

/// A problem for each check that `facts` do not pass.
fn differences(subject: &str, checks: &[Check], facts: &Value) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for Check { key, value, line } in checks {
        let fits = match (*key, value, &facts[key]) {
            ("error", Value::String(part), Value::String(message)) => message.contains(part),
            ("tools", Value::Array(a), Value::Array(b)) => {
                a.iter().all(|it| b.contains(it)) && b.iter().all(|it| a.contains(it))
            }
            _ => false,
        };
        if !fits {
            let (expected, found) = (json!({ *key: value }), json!({ *key: narrowed(&facts[key], value) }));
            problems.extend(difference(*line, format!("{subject} differs in `{key}`"), &expected, &found)?);
        }
    }
    Ok(problems)
}

/// A problem with a diff, unless the values are equal.
fn difference(line: usize, message: String, expected: &Value, found: &Value) -> Result<Option<Problem>> {
    if expected == found {
        return Ok(None);
    }
    let (expected, found) = (yaml(expected)?, yaml(found)?);
    let diff = TextDiff::from_lines(&expected, &found).unified_diff().header("expected", "found").to_string();
    Ok(Some(Problem { diff: Some(diff), ..Problem::new(line, message) }))
}

/// `found` without the keys that `expected` leaves out, at any depth. A map that lacks a key keeps all of its own.
fn narrowed(found: &Value, expected: &Value) -> Value {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            let shared =
                expected.iter().filter_map(|(key, value)| Some((key.clone(), narrowed(found.get(key)?, value))));
            let is_lacking = expected.keys().any(|key| !found.contains_key(key));
            let others = found.iter().filter(|(key, _)| is_lacking && !expected.contains_key(*key));
            shared.chain(others.map(|(key, value)| (key.clone(), value.clone()))).collect()
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.iter().enumerate().map(|(at, item)| narrowed(item, expected.get(at).unwrap_or(item))).collect()
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() != b.is_f64() && a.as_f64() == b.as_f64() => {
            expected.clone()
        }
        _ => found.clone(),
    }
}
