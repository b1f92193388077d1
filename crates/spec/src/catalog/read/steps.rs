//! A step: its id, its modifiers, and the bodies that call an activity.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::activity::{PROFILES, narrow};
use super::blocks::{FAN_IN, FAN_OUT, LOOP, PARALLEL};
use super::flow::{Flow, Moment};
use super::{ACTIVITY_PREFIX, Context, MAX_SECONDS, Model, USE_A_CREW, isolation, path_part, secrets};
use crate::activity::{Access, Activity, Kind};
use crate::catalog::DefinitionKind;
use crate::catalog::short::BODIES;
use crate::diagnostic::one_of;
use crate::expr::Subject;
use crate::frozen::{BARRED_IN_ISOLATION, CHECK};
use crate::job::{Backoff, Body, Call, Continue, Dependency, Edge, Isolation, Retry, Step, Target};
use crate::keys;
use crate::keys::{Key, any, choice, defined, either, filled_list, flag, list, map, number, text, whole, with, words};
use crate::limits::MAX_NESTING;
use crate::yaml::{Field, Fields};

const KEYS: &[Key] = keys! {
    /// Unique in the whole job. Later steps read `steps.ID.output`.
    Required "id": text(),
    /// A condition, such as "{{ input.mode }} == fast". When it is false, the step is skipped.
    Optional "when": condition_schema(),
    /// Try again after a failure. Within a block, what has finished is not repeated.
    Optional "retry": map(RETRY),
    /// Bounds each attempt. Default: 0, which means none.
    Optional "timeout_seconds": number(0.0..=MAX_SECONDS as f64),
    /// The bare name of an activity that runs once after the retries. If it succeeds, the step gets one more try.
    Optional "recovery_activity": text(),
    /// The run goes on if the step fails. Default: false.
    Optional "continue_on_error": flag(),
    /// For top-level steps. If any step has it, dependencies order the job instead of position.
    Optional "depends_on": list(map(DEPENDENCY)),
    /// `worktree` has the step work in a worktree of its own, and merges its change back when it succeeds.
    Optional "isolation": choice(&words::<Isolation>()),
    /// Beside `isolation`: `false` keeps the change apart, and `repair` has an agent resolve a conflict. Default: true.
    Optional "merge": isolation::merge_schema(),
    /// The input of a `target` or `spec`: a map with templates, or one template. It replaces the run's input.
    Optional "default_input": json!({"type": ["object", "string"], "pattern": r"\{\{"}),
    /// `reviewer` makes the agent of a `target` or `spec` read-only. A step cannot widen access.
    Optional "fsProfile": choice(&PROFILES),
    /// The names of environment variables that this step gets, and no other. Their values are masked.
    Optional "secrets": list(text()),
    /// Beside `fan_out`: when it counts as a success.
    Optional "fan_in": map(FAN_IN),
    /// Runs an activity, as `activity:NAME`. `rondo activity list` names them.
    Optional "target": with(text(), json!({"pattern": format!("^{ACTIVITY_PREFIX}")})),
    /// Runs an activity that is written here.
    Optional "spec": defined("activity"),
    /// Runs several steps at once.
    Optional "parallel": map(PARALLEL),
    /// Runs one step for each item of a list. It needs `fan_in` beside it.
    Optional "fan_out": map(FAN_OUT),
    /// Repeats steps.
    Optional "loop": map(LOOP),
    /// Runs steps in order, so that a branch or a worker can hold several.
    Optional "steps": filled_list(defined("step")),
    /// Beside `steps` or `loop`: the step's output. Any value, with templates.
    Optional "output": any(),
    /// Has an agent do this. Short for a `spec` of type `agent_loop` with this `instruction`.
    Optional "agent": text(),
    /// Beside `agent`: a command that must pass. Its failures go back to the same conversation.
    Optional "until": either(text(), map(UNTIL)),
    /// Runs this shell script. Short for a `spec` with `action: local_shell`.
    Optional "run": text(),
    /// Asks a person this, with templates. Short for a `spec` of type `approval`.
    Optional "approve": text(),
    /// For an agent: the id of an earlier one, to go on in its conversation. Its own id means the previous pass.
    Optional "continue": either(text(), map(CONTINUE)),
};
const UNTIL: &[Key] = keys! {
    /// The shell command.
    Required "run": text(),
    /// How often the agent works and the command runs, before the step fails. Default: 4.
    Optional "max_rounds": whole(1..=u32::MAX),
    /// With true it is about this stage of the work only. Default: it must also hold for what is merged or pushed.
    Optional "stage": flag(),
};
const CONTINUE: &[Key] = keys! {
    /// The id of an earlier agent's step, or the step's own.
    Required "step": text(),
    /// What the agent is told, with templates: after its request or, in its own conversation, in place of that.
    Optional "message": text(),
    /// With true it begins a new conversation if that step was skipped or its session is gone. Default: it fails.
    Optional "optional": flag(),
};
/// The keys that go with some bodies only.
const OWNERS: [(&str, &[&str]); 7] = [
    ("default_input", &["target", "spec", "agent", "run", "approve"]),
    ("fsProfile", &["target", "spec", "agent"]),
    ("continue", &["target", "spec", "agent"]),
    ("secrets", &["target", "spec", "agent", "run"]),
    ("fan_in", &["fan_out"]),
    ("until", &["agent"]),
    ("output", &["steps", "loop"]),
];
const RETRY: &[Key] = keys! {
    /// Counts the first attempt.
    Required "max_attempts": whole(1..=u32::MAX),
    /// The longest first wait. Default: 1000.
    Optional "initial_backoff_ms": whole(1..=MAX_SECONDS * 1000),
    /// The longest wait. Default: 60000.
    Optional "backoff_cap_ms": whole(1..=MAX_SECONDS * 1000),
    /// How the wait grows. Default: exponential.
    Optional "backoff_strategy": choice(&words::<Backoff>()),
};
const DEPENDENCY: &[Key] = keys! {
    /// The id of a top-level step.
    Required "step": text(),
    /// How that step must end. Default: success.
    Optional "condition": choice(&words::<Edge>()),
};
const STEP_INPUT: &str = "a step's input is its `default_input`";
const MISPLACED: [(&str, &str); 7] = [
    USE_A_CREW,
    ("session", "`session` is retired: pass what the agent needs through `default_input`"),
    ("crew", "put `crew` in the step's `default_input`"),
    ("failure_activity", "it belongs to the job, beside `steps`"),
    ("name", "a step is named by its `id`"),
    ("input", STEP_INPUT),
    ("with", STEP_INPUT),
];

pub(super) fn schema() -> Value {
    let bodies = BODIES.map(|body| json!({"required": [body]}));
    with(map(KEYS), json!({"oneOf": bodies, "dependencies": {"fan_out": ["fan_in"]}}))
}

pub(super) fn condition_schema() -> Value {
    json!({"type": ["string", "boolean"]})
}

/// Reads the steps of one job.
pub(super) struct Steps<'a, 'c> {
    pub(super) context: &'a Context<'c>,
    pub flow: Flow<'a>,
    /// Whether a step so far runs an agent that may change files.
    pub has_writing_agent: bool,
    /// The steps so far that start a job which allows one run at a time, by its name.
    pub(super) starters: HashMap<&'a str, Vec<usize>>,
}

impl<'a, 'c> Steps<'a, 'c> {
    pub fn new(context: &'a Context<'c>) -> Self {
        Self { context, flow: Flow::default(), has_writing_agent: false, starters: HashMap::new() }
    }

    pub fn list(&mut self, field: Field<'a>, parent: Option<usize>) -> Option<Vec<Arc<Step>>> {
        field.each(|step| self.step(step, parent))
    }

    pub fn step(&mut self, field: Field<'a>, parent: Option<usize>) -> Option<Arc<Step>> {
        if self.flow.depth_inside(parent) > MAX_NESTING {
            let hint = "move the inner steps to a job of their own, and start it with `activity:invoke_and_wait`";
            field.error(format!("steps are nested past the limit of {MAX_NESTING} deep")).hint(hint);
            return None;
        }
        let fields = field.map()?.keyed(KEYS, &MISPLACED);
        let id = fields.require("id").and_then(|field| Some((path_part(field)?, field)));
        let at = self.flow.open(parent, id);
        let when = fields.written("when").and_then(|field| self.flow.condition(field, Moment::Before(at)));
        let depends_on = fields.get("depends_on").and_then(|field| self.dependencies(field, at, parent));
        let isolation = isolation::read(&fields);
        if isolation.is_some() {
            self.flow.isolates(at);
        }
        let body = self.body(&fields, at);
        self.flow.close(at);
        Some(Arc::new(Step {
            when,
            retry: fields.get("retry").and_then(retry),
            timeout_ms: fields.get("timeout_seconds").and_then(timeout_ms),
            recovery_activity: self.context.helper_activity(fields.get("recovery_activity")),
            continue_on_error: fields.flag("continue_on_error"),
            depends_on: depends_on.unwrap_or_default(),
            isolation,
            id: id?.0.to_owned(),
            body: body?,
        }))
    }

    fn body(&mut self, fields: &Fields<'a>, at: usize) -> Option<Body> {
        let mut written: Vec<_> = BODIES.iter().filter_map(|key| fields.written(key)).collect();
        written.sort_by_key(|body| body.key_span().start);
        let (step, choices) = (self.flow.label(at), || format!("a step has exactly one of {}", one_of(BODIES)));
        match written[..] {
            [] if BODIES.iter().any(|key| fields.misspelt(key)) => return None,
            [] => _ = fields.field.error(format!("{step} has no body")).hint(choices()),
            [first, second, ..] => {
                second.refuse(format!("{step} has two bodies, {first} and {second}")).hint(choices());
            }
            [_] => {}
        }
        for (key, owners) in OWNERS {
            if let Some(field) = fields.get(key)
                && !written.is_empty()
                && !written.iter().any(|body| owners.contains(&body.key()))
            {
                field.refuse(format!("{field} goes with {} only", one_of(owners.iter().copied())));
            }
        }
        // Every body is read, so that the steps inside a surplus one are known.
        let is_alone = written.len() == 1;
        let bodies = written.into_iter().map(|body| match body.key() {
            "parallel" => self.parallel(body, at).map(Body::Parallel),
            "fan_out" => self.fan_out(body, fields, at).map(Body::FanOut),
            "loop" => self.repeat(body, fields, at).map(Body::Loop),
            "steps" => self.sequence(body, fields, at).map(Body::Sequence),
            "agent" | "run" | "approve" => {
                if is_alone {
                    report_short(body, fields);
                }
                None
            }
            _ => self.call(body, fields, at).map(Body::Call),
        });
        bodies.fold(None, Option::or)
    }

    fn call(&mut self, body: Field<'a>, fields: &Fields<'a>, at: usize) -> Option<Call> {
        let written = fields.get("default_input").and_then(|field| {
            let is_template = field.as_text().is_some_and(|text| text.contains("{{"));
            if field.is_map() || is_template {
                Some(field)
            } else {
                field.expected("a map, or a template that gives one")
            }
        });
        let input = written.and_then(|field| self.flow.template(field, Moment::Before(at)));
        let (name, mut activity) = if body.key() == "spec" {
            let step = self.flow.id(at);
            let id = DefinitionKind::Activity.derive_id(&[&self.context.definition.id, step]);
            (None, Arc::new(self.context.activity(body, id, step, true)?))
        } else {
            let name = target(body)?;
            match self.context.refer(DefinitionKind::Activity, name, body).and_then(Model::activity) {
                Some(activity) => (Some(name), activity.clone()),
                None => {
                    let target = Target::Catalog(name.to_owned());
                    return Some(Call { target, input, continues: None, secrets: Vec::new() });
                }
            }
        };
        let profile = fields.get("fsProfile");
        if let Some(profile) = profile {
            narrow(&mut Arc::make_mut(&mut activity).kind, profile);
        }
        if let Some(written) = written.filter(|field| field.is_map()) {
            check_required(written, &activity);
            refuse_command_as_input(written, &activity);
        }
        self.flow.calls(at, matches!(activity.kind, Kind::Approval), self.writes(&activity));
        if matches!(activity.kind, Kind::Agent(_)) {
            self.flow.runs_agent(at);
        }
        self.has_writing_agent |= matches!(&activity.kind, Kind::Agent(agent) if agent.access == Access::Write);
        if let Kind::Action(action) = &activity.kind
            && BARRED_IN_ISOLATION.contains(&action.action.as_str())
            && self.flow.is_in_isolation(at)
        {
            body.error(format!("`{}` cannot run under a step's `isolation: worktree`", action.action))
                .hint("deliver after the change is merged back, or make the worktree with `activity:worktree_setup`");
        }
        if let (Kind::Action(action), Some(input)) = (&activity.kind, written) {
            self.note_child(&action.action, input, at);
        }
        if let (Kind::Action(action), None) = (&activity.kind, fields.get("default_input")) {
            self.check_position_variables(body, &action.config, at);
        }
        let continues = fields.get("continue").and_then(|field| self.continues(field, &activity, at));
        let secrets = fields.get("secrets").and_then(|field| secrets::read(field, &activity)).unwrap_or_default();
        // A narrowed activity is this step's own copy, under the id of the original.
        let target = match name {
            Some(name) if profile.is_none() => Target::Catalog(name.into()),
            _ => Target::Inline(activity),
        };
        Some(Call { target, input, continues, secrets })
    }

    /// Reports a script that reads its item or iteration as a variable, in a step that only gets the run's input.
    fn check_position_variables(&self, body: Field<'a>, config: &Value, at: usize) {
        let script = config["script"].as_str().or(config["command"].as_str()).unwrap_or_default();
        for (variable, key) in [(Subject::Item, "item"), (Subject::Iteration, "iteration")] {
            let name = format!("INPUT_{}", key.to_uppercase());
            let mut words = script.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            if words.any(|word| word == name) && self.flow.sets(at, &variable) {
                let message = format!("{} reads `${name}`, but its input is the run's", self.flow.label(at));
                // A short form's `spec` stands where its script does. A long form may mean a key of the run's input.
                let is_short = body.key_span() == body.span();
                let reported = if is_short { body.error(message) } else { body.warn(message) };
                reported.hint(format!("add `default_input: {{{key}: \"{{{{ {key} }}}}\"}}` to the step"));
            }
        }
    }

    fn continues(&mut self, field: Field<'a>, activity: &Activity, at: usize) -> Option<Continue> {
        let (step, message, optional) = if field.is_map() {
            let fields = field.keyed(CONTINUE)?;
            let message = fields.get("message").filter(|message| message.text().is_some());
            (fields.require("step")?, message, fields.flag("optional"))
        } else {
            (field, None, false)
        };
        let message = message.and_then(|message| self.flow.template(message, Moment::Before(at)));
        let id = step.filled()?;
        if !matches!(activity.kind, Kind::Agent(_)) {
            field.refuse("only an `agent_loop` has a conversation to continue");
        } else if id != self.flow.id(at) {
            self.flow.continues(at, id, step);
            return Some(Continue { step: Some(id.to_owned()), message, optional });
        } else if !self.flow.has_previous_pass(at) {
            field
                .refuse(format!("{} has no previous pass to continue", self.flow.label(at)))
                .hint("put it in a `loop`, or name an earlier step");
        }
        Some(Continue { step: None, message, optional })
    }

    fn writes(&self, activity: &Activity) -> bool {
        match &activity.kind {
            Kind::Agent(agent) => agent.access == Access::Write,
            Kind::Action(call) => {
                self.context.catalog.vocabulary.actions.iter().any(|it| it.name == call.action && it.writes)
            }
            Kind::Loop(_) => true,
            Kind::Approval | Kind::Quiz(_) => false,
        }
    }

    fn dependencies(&mut self, field: Field<'a>, at: usize, parent: Option<usize>) -> Option<Vec<Dependency>> {
        if parent.is_some() {
            field
                .refuse("only a top-level step can have `depends_on`")
                .hint("put it on the block that holds this step");
            return None;
        }
        field.each(|entry| {
            let fields = entry.keyed(DEPENDENCY)?;
            let condition = fields.choice("condition", &words::<Edge>());
            let step = fields.require("step")?;
            let id = step.filled()?;
            self.flow.depends(at, id, step);
            Some(Dependency { step: id.to_owned(), condition: condition.unwrap_or(Edge::Success) })
        })
    }
}

/// Says what kept a short step from being written out in its long form.
fn report_short(body: Field<'_>, step: &Fields<'_>) {
    if body.filled().is_none() {
        return;
    }
    match (body.key(), step.get("until"), step.get("default_input")) {
        ("agent", Some(until), _) => {
            if !until.is_map() {
                until.filled();
            } else if let Some(fields) = until.keyed(UNTIL) {
                fields.require("run").and_then(Field::filled);
                fields.whole("max_rounds", 1..=u32::MAX);
            }
            if let Some(field) = step.get("continue") {
                let hint = "remove `continue`, or give it only the id of an earlier step";
                field.refuse("`until` continues the step's conversation by itself").hint(hint);
            }
        }
        ("approve", None, Some(input)) => {
            if let Some(prompt) = input.map().and_then(|fields| fields.written("prompt")) {
                prompt.refuse("`approve` is the step's `prompt`").hint("keep one of the two");
            }
        }
        _ => {}
    }
}

fn target(field: Field<'_>) -> Option<&str> {
    let text = field.filled()?;
    let name = text.strip_prefix(ACTIVITY_PREFIX);
    if name.is_none() {
        field.error(format!("`target` must be `activity:<name>`, but is `{text}`")).hint(match text.split_once(':') {
            Some(("job", _)) => "a step starts a job with `activity:invoke_and_wait`".to_owned(),
            Some(("script", _)) => "a script runs as `run: SCRIPT`".to_owned(),
            other => format!("did you mean `activity:{}`?", other.map_or(text, |(_, name)| name)),
        });
    }
    name
}

/// Reports required keys that a step's input lacks. That input replaces the run's, so they can never arrive.
fn check_required(input: Field<'_>, activity: &Activity) {
    let required = activity.input_schema.as_ref().and_then(|schema| schema.as_json().get("required")?.as_array());
    let Some(required) = required else { return };
    let given: std::collections::HashSet<_> = input.children().into_iter().map(Field::key).chain(["run_id"]).collect();
    for key in required.iter().filter_map(Value::as_str).filter(|key| !given.contains(key)) {
        if input.report().is_full() {
            return;
        }
        input.error(format!("`default_input` lacks `{key}`, which activity `{}` requires", activity.name)).hint(
            match crate::suggest::closest(key, given.iter().copied()) {
                Some(written) => format!("is `{written}` meant to be `{key}`?"),
                None => format!("it replaces the run's input, so add `{key}: \"{{{{ input.{key} }}}}\"` or a value"),
            },
        );
    }
}

/// Reports a `command` in the input of a check that has none of its own, and so would never look at it.
fn refuse_command_as_input(input: Field<'_>, activity: &Activity) {
    let ignores_it = activity.action().is_some_and(|it| it.action == CHECK && it.config["command"].is_null());
    if ignores_it && let Some(command) = input.children().into_iter().find(|field| field.key() == "command") {
        command.refuse(format!("`{CHECK}` takes its command from `config.command`, not from its input")).hint(format!(
            "write `spec: {{type: deterministic, action: {CHECK}, config: {{command: COMMAND}}}}` as the step's body"
        ));
    }
}

/// Reads `timeout_seconds` as milliseconds. Zero means none.
fn timeout_ms(field: Field<'_>) -> Option<u64> {
    let seconds = field.number(0.0..=MAX_SECONDS as f64).filter(|seconds| *seconds > 0.0)?;
    Some(((seconds * 1000.0).round() as u64).max(1))
}

fn retry(field: Field<'_>) -> Option<Retry> {
    let fields = field.keyed(RETRY)?;
    let initial_backoff_ms = fields.whole("initial_backoff_ms", 1..=MAX_SECONDS * 1000);
    let backoff_cap_ms = fields.whole("backoff_cap_ms", 1..=MAX_SECONDS * 1000);
    let (initial_backoff_ms, backoff_cap_ms) = (initial_backoff_ms.unwrap_or(1000), backoff_cap_ms.unwrap_or(60_000));
    if backoff_cap_ms < initial_backoff_ms {
        let message =
            format!("`backoff_cap_ms` ({backoff_cap_ms}) is below `initial_backoff_ms` ({initial_backoff_ms})");
        fields.get("backoff_cap_ms").unwrap_or(field).error(message).hint("raise the cap or lower the first wait");
    }
    let backoff = fields.choice("backoff_strategy", &words::<Backoff>());
    Some(Retry {
        max_attempts: fields.require("max_attempts")?.whole(1..=u32::MAX)?,
        initial_backoff_ms,
        backoff_cap_ms,
        backoff: backoff.unwrap_or(Backoff::Exponential),
    })
}
