//! A job's `spec`, around its steps.

use serde_json::Value;

use super::flow::Site;
use super::steps::Steps;
use super::{Context, MAX_SECONDS, USE_A_CREW, description, ignore, keys_of, loops};
use crate::job::{Budget, Isolation, Job};
use crate::yaml::Field;

const KEYS: [&str; 14] = [
    "state",
    "steps",
    "kind",
    "description",
    "default_input",
    "input_schema_json",
    "output",
    "max_active_runs",
    "recovery_activity",
    "failure_activity",
    "isolation",
    "budget",
    "harness",
    "model_id",
];
/// Orbit's keys that Rondo does not act on.
const INERT: [(&str, &str); 3] = [
    ("final_recovery_activity", "use `recovery_activity`, or `rondo resume` after a failure"),
    ("owns_task_worktree", "`isolation: worktree` gives a run a worktree that Rondo looks after"),
    ("task_delivery", "a task's tags do not choose the job that ships it; remove the key"),
];
const MISPLACED: [(&str, &str); 3] =
    [USE_A_CREW, ("crew", "put `crew` in `default_input`"), ("name", "the name goes under `metadata`")];

impl Context<'_> {
    pub(super) fn job(&self, spec: Field<'_>) -> Option<Job> {
        let fields = spec.map()?.only(&Vec::from_iter(KEYS.into_iter().chain(keys_of(&INERT))), &MISPLACED);
        ignore(&fields, &INERT);
        if fields.written("state").is_none() && !fields.misspelt("state") {
            spec.error(format!("{spec} needs `state`")).hint("add `state: enabled`");
        }
        let mut reader = Steps::new(self);
        let steps = fields.require("steps").and_then(|list| reader.list(list.non_empty()?, None));
        let output = fields.get("output").and_then(|field| reader.flow.template(field, Site::End));
        reader.flow.check();
        let kinds = [("workflow", (false, false)), ("subroutine", (true, false)), ("pipeline", (false, true))];
        let (subroutine, pipeline) = fields.choice("kind", &kinds).unwrap_or_default();
        Some(Job {
            id: self.definition.id.clone(),
            name: self.definition.name.clone(),
            description: description(&fields),
            disabled: fields.written("state").and_then(|state| state.choice(&[("enabled", false), ("disabled", true)]))
                == Some(true),
            subroutine,
            pipeline,
            default_input: match fields.get("default_input").and_then(Field::map).map(|input| input.field.json()) {
                Some(Value::Object(input)) => input,
                _ => Default::default(),
            },
            input_schema: fields.get("input_schema_json").and_then(|field| self.schema(field)),
            max_active_runs: fields.whole("max_active_runs", 0..=u32::MAX).unwrap_or(1),
            recovery_activity: self.helper_activity(fields.get("recovery_activity")),
            failure_activity: self.helper_activity(fields.get("failure_activity")),
            output,
            isolation: fields.choice("isolation", &[("none", Isolation::None), ("worktree", Isolation::Worktree)]),
            budget: fields.get("budget").and_then(budget).unwrap_or_default(),
            scope: loops::scope(&fields),
            steps: steps?,
        })
    }
}

fn budget(field: Field<'_>) -> Option<Budget> {
    let fields = field.fields(&["max_cost_usd", "max_tokens", "max_duration_seconds"])?;
    let above_zero = |field: Field<'_>| {
        field.json().as_f64().filter(|usd| *usd > 0.0).or_else(|| field.expected("a number above 0"))
    };
    Some(Budget {
        max_cost_usd: fields.get("max_cost_usd").and_then(above_zero),
        max_tokens: fields.whole("max_tokens", 1..=u64::MAX),
        max_duration_seconds: fields.whole("max_duration_seconds", 1..=MAX_SECONDS),
    })
}
