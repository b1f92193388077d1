//! The keys of a test file.

use rondo_machine::{Code, StepStatus};
use rondo_spec::keys;
use rondo_spec::keys::{Key, among, any, choice, document, either, flag, list, map, map_of, number, text, whole, with};
use rondo_spec::task::Priority;
use serde_json::{Value, json};

pub(crate) const TEST: &[Key] = keys! {
    /// The name of the job to run, or `activity:NAME`.
    Required "job": text(),
    /// What the test proves. Default: the job's name.
    Optional "name": text(),
    /// Laid over the job's `default_input`.
    Optional "input": map_of(any()),
    /// Tasks that exist for this test.
    Optional "tasks": list(map(TASK)),
    /// What each step answers, by a name such as `lint` or `each[2]/lint`. A lone reply serves every call, and a list
    /// gives one to each.
    Optional "replies": map_of(one_or_list(map(&[OF_AGENTS, OF_PEOPLE].concat()))),
    /// What must be true at the end. Default: the run completes.
    Optional "expect": map(OF_RUNS),
    /// How often the run is resumed after it fails. Default: 0.
    Optional "resumes": whole(0..=1000),
    /// What `{{ run_id }}` gives. Default: test-run.
    Optional "run_id": text(),
};
pub(crate) const TASK: &[Key] = keys! {
    /// One line.
    Required "title": text(),
    /// Default: `TASK-1`, `TASK-2` and so on, by position.
    Optional "id": with(text(), json!({"pattern": "[0-9]"})),
    /// Whether the run is started with it, as with `--task`. Default: true.
    Optional "given": flag(),
    /// What is to be done.
    Optional "description": text(),
    /// What must hold when it is done.
    Optional "acceptance_criteria": list(text()),
    /// Default: medium.
    Optional "priority": among(Priority::ALL),
    /// Labels.
    Optional "tags": list(text()),
    /// How it is to be done.
    Optional "plan": text(),
    /// Each is `PATH`, `dir:PATH` or `symbol:PATH#NAME`.
    Optional "context_files": list(text()),
    /// Tools that its agent needs.
    Optional "required_tools": list(text()),
};

/// The first three are for actions too, and the first five for turns.
pub(crate) const OF_AGENTS: &[Key] = keys! {
    /// The step's output. Default: {}.
    Optional "output": any(),
    /// Fails the attempt, with this message.
    Optional "fail": either(text(), map(FAILURE)),
    /// How long it takes on the virtual clock. Default: 0.
    Optional "after_seconds": number(0.0..=YEAR_SECONDS),
    /// For agents and turns: what the call spends.
    Optional "usage": map(USAGE),
    /// For agents and turns: why the reply goes back for repair.
    Optional "unusable": text(),
    /// For agents: what a person tells it during this call, as with `rondo steer`.
    Optional "steer": one_or_list(text()),
    /// For agents: the question with which it ends this call. The next reply in the list is for the call that follows.
    Optional "ask": text(),
    /// Beside `ask`: the person's answer, or `{reject: COMMENT}`. Default: nobody answers.
    Optional "answer": either(text(), map(REFUSAL)),
};
pub(crate) const REFUSAL: &[Key] = keys! {
    /// What the person says as they fail the step. It may be empty.
    Required "reject": text(),
};
pub(crate) const OF_MODELS: &[Key] = OF_AGENTS.split_at(5).0;
pub(crate) const OF_ACTIONS: &[Key] = OF_AGENTS.split_at(3).0;
pub(crate) const OF_PEOPLE: &[Key] = keys! {
    /// For approvals and quizzes. With `none`, nobody decides.
    Optional "decision": choice(&DECISIONS),
    /// What the person says with the decision.
    Optional "comment": text(),
    /// For quizzes: answers by question id. They need no `decision`.
    Optional "answers": map_of(any()),
    /// How long it takes on the virtual clock. Default: 0.
    Optional "after_seconds": number(0.0..=YEAR_SECONDS),
    /// The step's output. Beside a decision it overrides keys such as `decided_by`.
    Optional "output": any(),
};
pub(crate) const FAILURE: &[Key] = keys! {
    /// The error.
    Required "message": text(),
    /// It decides whether the step is retried and recovered from. Default: failed.
    Optional "code": codes(),
    /// What the program wrote there.
    Optional "stderr": text(),
};
pub(crate) const USAGE: &[Key] = keys! {
    /// Default: 0.
    Optional "input_tokens": whole(0..=u64::MAX),
    /// Default: 0.
    Optional "output_tokens": whole(0..=u64::MAX),
    /// US dollars. Default: unknown.
    Optional "cost_usd": number(0.0..=1e9),
};
pub(crate) const DECISIONS: [(&str, Option<bool>); 3] =
    [("approve", Some(true)), ("reject", Some(false)), ("none", None)];
pub(crate) const YEAR_SECONDS: f64 = 365.0 * 86_400.0;

/// The first three are facts of the run itself.
pub(crate) const OF_RUNS: &[Key] = keys! {
    /// Default: completed.
    Optional "status": among(RUN_STATUSES),
    /// The run's output. A map is compared only in the keys given.
    Optional "output": any(),
    /// Text that the run's error contains.
    Optional "error": text(),
    /// Every activity that ran, in the order in which they started.
    Optional "ran": list(text()),
    /// By a step's name: a map for its last instance, or a list with a map for each.
    Optional "steps": map_of(one_or_list(map(OF_AGENT_STEPS))),
};
/// The last three are for agents only.
pub(crate) const OF_AGENT_STEPS: &[Key] = keys! {
    /// It is `pending` if the run never came to the step.
    Optional "status": among(STEP_STATUSES),
    /// The step's output. A map is compared only in the keys given.
    Optional "output": any(),
    /// Text that the step's error contains.
    Optional "error": text(),
    /// The step's input. A map is compared only in the keys given.
    Optional "input": any(),
    /// How often it was tried.
    Optional "attempts": whole(0..=u32::MAX),
    /// An agent's effective tools, in any order.
    Optional "tools": list(text()),
    /// The tasks in an agent's envelope.
    Optional "tasks": any(),
    /// The messages and answers that reached an agent, in order.
    Optional "messages": list(text()),
};
pub(crate) const OF_STEPS: &[Key] = OF_AGENT_STEPS.split_at(5).0;
pub(crate) const STEP_STATUSES: &[StepStatus] = {
    use StepStatus::*;
    &[Completed, Failed, Waiting, Cancelled, Skipped, Pending]
};
pub(crate) const RUN_STATUSES: &[StepStatus] = STEP_STATUSES.split_at(4).0;

/// The JSON Schema of a test file, for editors.
pub fn json_schema() -> Value {
    document("Rondo test", map(TEST))
}

fn one_or_list(entry: Value) -> Value {
    either(entry.clone(), list(entry))
}

fn codes() -> Value {
    json!({"enum": json!(<Code as utoipa::PartialSchema>::schema())["enum"]})
}
