//! A job's `spec`, around its steps.

use serde_json::{Value, json};

use super::flow::Moment;
use super::steps::Steps;
use super::{Context, MAX_SECONDS, USE_A_CREW, description, json_schema, loops, shared_commits};
use crate::job::{Budget, Isolation, Job};
use crate::keys;
use crate::keys::{Key, Need, any, choice, defined, filled_list, map, map_of, text, whole, words};
use crate::yaml::Field;

const KEYS: &[Key] = keys! {
    /// A disabled job does not start.
    Required "state": choice(&DISABLED),
    /// They run in order, and the first failure ends the run.
    Required "steps": filled_list(defined("step")),
    /// A `subroutine` is started only by another job. A `pipeline` is a graph whose steps get the results of their
    /// dependencies. Default: workflow.
    Optional "kind": choice(&KINDS),
    /// What it is for, as listings show it.
    Optional "description": text(),
    /// The run's input, with the caller's keys laid over it. Never templated.
    Optional "default_input": map_of(any()),
    /// A JSON Schema that the run's input must meet.
    Optional "input_schema_json": json_schema(),
    /// The run's output: any value, with templates. Default: that of the last step.
    Optional "output": any(),
    /// Further runs queue. 0 means no limit. Default: 1.
    Optional "max_active_runs": whole(0..=u32::MAX),
    /// The bare name of the recovery activity for each activity step that names none.
    Optional "recovery_activity": text(),
    /// The bare name of an activity that runs once after the failure that ends the run.
    Optional "failure_activity": text(),
    /// `worktree` gives the run its own worktree and branch. It is the default when the job uses a loop activity,
    /// and in a file with `steps` at the top also when an agent may write.
    Optional "isolation": choice(&words::<Isolation>()),
    /// Once a limit is reached, nothing more launches and the run waits.
    Optional "budget": map(BUDGET),
    /// use `recovery_activity`, or `rondo resume` after a failure
    Inert "final_recovery_activity": any(),
    /// `isolation: worktree` gives a run a worktree that Rondo looks after
    Inert "owns_task_worktree": any(),
    /// a task's tags do not choose the job that ships it; remove the key
    Inert "task_delivery": any(),
};
const BUDGET: &[Key] = keys! {
    /// US dollars. Every model must have a known price.
    Optional "max_cost_usd": json!({"type": "number", "exclusiveMinimum": 0}),
    /// Input and output tokens together.
    Optional "max_tokens": whole(1..=u64::MAX),
    /// Time for which something runs. Waiting is not counted.
    Optional "max_duration_seconds": whole(1..=MAX_SECONDS),
};
const DISABLED: [(&str, bool); 2] = [("enabled", false), ("disabled", true)];
/// Whether it is a subroutine, and whether a pipeline.
const KINDS: [(&str, (bool, bool)); 3] =
    [("workflow", (false, false)), ("subroutine", (true, false)), ("pipeline", (false, true))];
const MISPLACED: [(&str, &str); 3] =
    [USE_A_CREW, ("crew", "put `crew` in `default_input`"), ("name", "the name goes under `metadata`")];

const HAS_NO_HEADER: &str = "a file with `steps` at the top is named after the file, and has no header";
const MISPLACED_IN_BARE: [(&str, &str); 3] =
    [("name", HAS_NO_HEADER), ("metadata", HAS_NO_HEADER), ("schemaVersion", HAS_NO_HEADER)];

/// The keys of a job that is written without a header.
pub(super) fn bare_keys() -> Vec<Key> {
    let keys = all_keys().into_iter();
    keys.map(|key| if key.name == "state" { Key { need: Need::Optional, ..key } } else { key }).collect()
}

pub(super) fn all_keys() -> Vec<Key> {
    [KEYS, loops::SCOPE].concat()
}

impl Context<'_> {
    pub(super) fn job(&self, spec: Field<'_>) -> Option<Job> {
        let is_bare = self.definition.parsed().is_bare;
        let spec = if is_bare { spec.as_document() } else { spec };
        let fields = spec.map()?.keyed(&all_keys(), if is_bare { &MISPLACED_IN_BARE } else { &MISPLACED });
        if fields.written("state").is_none() && !fields.misspelt("state") {
            spec.error(format!("{spec} needs `state`")).hint("add `state: enabled`");
        }
        let mut reader = Steps::new(self);
        let steps = fields.require("steps").and_then(|list| reader.list(list.non_empty()?, None));
        let output = fields.get("output").and_then(|field| reader.flow.template(field, Moment::End));
        reader.flow.check();
        shared_commits::check(self, &reader.flow, steps.as_deref().unwrap_or_default());
        let (subroutine, pipeline) = fields.choice("kind", &KINDS).unwrap_or_default();
        let isolation = fields.choice("isolation", &words::<Isolation>());
        let isolation_is_implied = isolation.is_none() && is_bare && reader.has_writing_agent;
        Some(Job {
            id: self.definition.id.clone(),
            name: self.definition.name.clone(),
            description: description(&fields),
            disabled: fields.written("state").and_then(|state| state.choice(&DISABLED)) == Some(true),
            subroutine,
            pipeline,
            default_input: match fields.get("default_input").and_then(Field::map).map(|input| input.field.data()) {
                Some(Value::Object(input)) => input,
                _ => Default::default(),
            },
            input_schema: fields.get("input_schema_json").and_then(|field| self.schema(field)),
            max_active_runs: fields.whole("max_active_runs", 0..=u32::MAX).unwrap_or(1),
            recovery_activity: self.helper_activity(fields.get("recovery_activity")),
            failure_activity: self.helper_activity(fields.get("failure_activity")),
            output,
            isolation: isolation.or(isolation_is_implied.then_some(Isolation::Worktree)),
            isolation_is_implied,
            questions_pause_timeouts: true,
            budget: fields.get("budget").and_then(budget).unwrap_or_default(),
            scope: loops::scope(&fields),
            steps: steps?,
        })
    }
}

fn budget(field: Field<'_>) -> Option<Budget> {
    let fields = field.keyed(BUDGET)?;
    let above_zero = |field: Field<'_>| {
        field.json().as_f64().filter(|usd| *usd > 0.0).or_else(|| field.expected("a number above 0"))
    };
    Some(Budget {
        max_cost_usd: fields.get("max_cost_usd").and_then(above_zero),
        max_tokens: fields.whole("max_tokens", 1..=u64::MAX),
        max_duration_seconds: fields.whole("max_duration_seconds", 1..=MAX_SECONDS),
    })
}
