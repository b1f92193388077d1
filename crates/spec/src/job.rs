//! A job: steps and how they compose.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Object;
use crate::activity::Activity;
use crate::expr::{Condition, Template};
use crate::limits::MAX_SECONDS;
use crate::loops::Scope;
use crate::schema::Schema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// That of its definition, which is an activity when one runs alone.
    pub id: String,
    pub name: String,
    pub description: String,
    pub disabled: bool,
    /// Only another job can start it.
    pub subroutine: bool,
    /// It is always a graph, and [`Self::feeds`] its steps.
    pub pipeline: bool,
    pub default_input: Object,
    pub input_schema: Option<Schema>,
    /// How many of its runs may be under way at once. Zero means no limit.
    pub max_active_runs: u32,
    /// Catalog name of the fallback for every activity step that names none.
    pub recovery_activity: Option<String>,
    pub failure_activity: Option<String>,
    /// The run's output. Unset: that of the last step that completed.
    pub output: Option<Template>,
    /// Whether a run has its own worktree. Unset: it has when the job holds a loop activity.
    pub isolation: Option<Isolation>,
    /// Whether `isolation` is not written, and follows from an agent that may write in a job of the short form.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub isolation_is_implied: bool,
    pub budget: Budget,
    /// Whether a wait for a person counts only against its own step's timeout. Unset in a job frozen by 0.1.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub questions_pause_timeouts: bool,
    /// The Pipeline scope of its loop activities.
    pub scope: Scope,
    pub steps: Vec<Arc<Step>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Isolation {
    None,
    Worktree,
}

/// Whether the change of an isolated step is merged into the enclosing folder, and what follows from a conflict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeBack {
    /// `merge: true`.
    OrFail,
    /// `merge: repair`.
    OrRepair,
    /// `merge: false`.
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<u64>,
    pub max_duration_seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Unique in the whole job; never holds `/`, `[`, `]` or `@`.
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Bounds each attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_activity: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continue_on_error: bool,
    /// The steps that must end first. Only top-level steps have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// Set under `isolation: worktree`: what becomes of its change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<MergeBack>,
    /// What it does. Flattened so that the deepest job stays within a JSON parser's 128 levels.
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Call(Call),
    Parallel(Parallel),
    FanOut(FanOut),
    Loop(Loop),
    Sequence(Sequence),
}

/// A `target` or `spec` body.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub target: Target,
    /// `default_input`. Unset: the step gets the run's input.
    pub input: Option<Template>,
    /// `continue`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<Continue>,
    /// The names of the variables that its programs get, and no other step's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

/// An agent goes on in an earlier conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Continue {
    /// The id of the step whose conversation that is. Unset: its own, of the previous pass of the loop around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// What it is told there: in its own conversation in place of its request, and in another's after it.
    pub message: Option<Template>,
    /// Whether it begins a new conversation if that of `step` cannot be had.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl Continue {
    /// The other step without whose conversation it fails.
    pub fn required_step(self) -> Option<String> {
        if self.optional { None } else { self.step }
    }
}

/// A `steps` body.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub steps: Vec<Arc<Step>>,
    /// Unset: that of the last step that completed.
    pub output: Option<Template>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Catalog(String),
    Inline(Arc<Activity>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parallel {
    pub join: Join,
    pub branches: Vec<Arc<Step>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    pub items: Template,
    pub worker: Arc<Step>,
    /// How many items run at once; at least one.
    pub max_workers: u32,
    pub join: Join,
    /// A second name for the step's result.
    pub collect: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// The most passes; at least one.
    pub max_iterations: u32,
    pub items: Option<Template>,
    pub break_when: Option<Condition>,
    /// `on_exhausted: fail`.
    pub fail_when_exhausted: bool,
    /// What that failure says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhausted_message: Option<Template>,
    /// Its output when it succeeds. Unset: how many passes it made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Template>,
    pub steps: Vec<Arc<Step>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    pub mode: JoinMode,
    /// Stop the other branches as soon as the outcome is certain.
    pub cancel_rest: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinMode {
    All,
    Any,
    Quorum(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// The most attempts, the first included.
    pub max_attempts: u32,
    pub initial_backoff_ms: u64,
    pub backoff_cap_ms: u64,
    pub backoff: Backoff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Backoff {
    Exponential,
    Linear,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dependency {
    pub step: String,
    pub condition: Edge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Edge {
    Success,
    Failure,
}

impl Job {
    /// Every step at any depth, parents first.
    pub fn all_steps(&self) -> impl Iterator<Item = &Arc<Step>> {
        descend(&self.steps)
    }

    /// Whether any step has `isolation: worktree`.
    pub fn has_isolated_steps(&self) -> bool {
        self.all_steps().any(|step| step.isolation.is_some())
    }

    /// The activities that are written inside steps.
    pub fn inline_activities(&self) -> impl Iterator<Item = &Arc<Activity>> {
        self.all_steps().filter_map(|step| match step.target()? {
            Target::Inline(activity) => Some(activity),
            Target::Catalog(_) => None,
        })
    }

    /// The names of its recovery and failure activities, and of its steps'.
    pub fn hooks(&self) -> impl Iterator<Item = &String> {
        let of_steps = self.all_steps().flat_map(|step| &step.recovery_activity);
        self.recovery_activity.iter().chain(&self.failure_activity).chain(of_steps)
    }

    /// The step's recovery activity, or else the job's. The job's is for activities only, or one failure would be
    /// recovered from once for each block around it.
    pub fn recovery_of<'a>(&'a self, step: &'a Step) -> Option<&'a String> {
        match step.body {
            Body::Call(_) => step.recovery_activity.as_ref().or(self.recovery_activity.as_ref()),
            _ => step.recovery_activity.as_ref(),
        }
    }

    /// Whether the step's input, unless it has its own, also holds the results of its dependencies.
    pub fn feeds(&self, step: &Step) -> bool {
        self.pipeline && !step.depends_on.is_empty()
    }

    /// Whether `depends_on`, rather than position, orders the steps.
    pub fn is_graph(&self) -> bool {
        self.pipeline || self.steps.iter().any(|step| !step.depends_on.is_empty())
    }

    /// The top-level steps as they take their turns: each time the first whose dependencies have had theirs.
    pub fn in_running_order(&self) -> Vec<&Arc<Step>> {
        let mut dependents: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, step) in self.steps.iter().enumerate() {
            for dependency in &step.depends_on {
                dependents.entry(&dependency.step).or_default().push(at);
            }
        }
        let mut awaited = Vec::from_iter(self.steps.iter().map(|step| step.depends_on.len()));
        let mut ready = BTreeSet::from_iter((0..awaited.len()).filter(|at| awaited[*at] == 0));
        let mut order = Vec::new();
        while let Some(step) = ready.pop_first().map(|at| &self.steps[at]) {
            order.push(step);
            for &at in dependents.get(step.id.as_str()).into_iter().flatten() {
                awaited[at] -= 1;
                if awaited[at] == 0 {
                    ready.insert(at);
                }
            }
        }
        order
    }
}

impl Step {
    /// The step whose conversation a `continue` means that names `named`: itself, or the agent inside its `until`.
    pub fn agent_of(named: &Arc<Self>) -> Option<&Arc<Self>> {
        match &named.body {
            Body::Call(_) => Some(named),
            _ => named.children().first(),
        }
    }

    /// Its `continue`.
    pub fn continues(&self) -> Option<&Continue> {
        match &self.body {
            Body::Call(call) => call.continues.as_ref(),
            _ => None,
        }
    }

    /// The activity that it calls; `None` for a block.
    pub fn target(&self) -> Option<&Target> {
        if let Body::Call(call) = &self.body { Some(&call.target) } else { None }
    }

    /// The `job_name` in its input, if that is written out as a name: not as a template, nor as a path.
    pub fn child_job(&self) -> Option<&str> {
        let Body::Call(call) = &self.body else { return None };
        call.input.as_ref()?.source()["job_name"].as_str().filter(|name| !name.contains(['{', '/']))
    }

    /// The names of the variables that it alone gets.
    pub fn secrets(&self) -> &[String] {
        if let Body::Call(call) = &self.body { &call.secrets } else { &[] }
    }

    /// The steps directly inside it.
    pub fn children(&self) -> &[Arc<Step>] {
        match &self.body {
            Body::Call(_) => &[],
            Body::Parallel(parallel) => &parallel.branches,
            Body::FanOut(fan_out) => std::slice::from_ref(&fan_out.worker),
            Body::Loop(repeat) => &repeat.steps,
            Body::Sequence(sequence) => &sequence.steps,
        }
    }
}

/// The steps that come after the one with this id, which is among `steps` or inside them. The branches of a `parallel`
/// do not follow one another.
pub fn steps_after<'a>(steps: &'a [Arc<Step>], id: &str) -> impl Iterator<Item = &'a Arc<Step>> + use<'a> {
    let (mut level, mut are_branches, mut later) = (steps, false, Vec::new());
    let holds_it = |step: &Arc<Step>| step.id == id || descend(step.children()).any(|inner| inner.id == id);
    while let Some(at) = level.iter().position(holds_it) {
        later.extend((!are_branches).then_some(&level[at + 1..]));
        (level, are_branches) = (level[at].children(), matches!(level[at].body, Body::Parallel(_)));
    }
    later.into_iter().rev().flat_map(descend)
}

/// `steps` and everything inside them, parents first.
pub fn descend(steps: &[Arc<Step>]) -> impl Iterator<Item = &Arc<Step>> {
    let mut stack: Vec<_> = steps.iter().rev().collect();
    std::iter::from_fn(move || {
        let step = stack.pop()?;
        stack.extend(step.children().iter().rev());
        Some(step)
    })
}

impl Budget {
    /// A limit that cannot be meant, and why.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let is_amount = |usd: f64| usd.is_finite() && usd > 0.0;
        let is_time = |seconds| (1..=MAX_SECONDS).contains(&seconds);
        let checks = [
            (self.max_cost_usd.is_none_or(is_amount), ("max_cost_usd", "it must be a number above zero")),
            (self.max_tokens != Some(0), ("max_tokens", "it must be at least 1")),
            (
                self.max_duration_seconds.is_none_or(is_time),
                ("max_duration_seconds", "it must be from 1 second to 10 years"),
            ),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
    }

    /// Each limit of this, or else that of `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            max_cost_usd: self.max_cost_usd.or(other.max_cost_usd),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_duration_seconds: self.max_duration_seconds.or(other.max_duration_seconds),
        }
    }
}

impl JoinMode {
    /// How many of `total` branches must succeed. An empty block needs none.
    pub fn needed(self, total: u32) -> u32 {
        match self {
            _ if total == 0 => 0,
            Self::All => total,
            Self::Any => 1,
            Self::Quorum(n) => n,
        }
    }
}

impl Retry {
    /// The longest wait after `failures` failed attempts.
    pub fn bound_ms(&self, failures: u32) -> u64 {
        let factor = match self.backoff {
            Backoff::Exponential => 2u64.saturating_pow(failures.saturating_sub(1)),
            Backoff::Linear => u64::from(failures),
        };
        self.initial_backoff_ms.saturating_mul(factor).min(self.backoff_cap_ms)
    }
}
