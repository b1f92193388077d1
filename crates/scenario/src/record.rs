//! Turns a real run into a test.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use rondo_machine::{
    Awaited, Code, DecisionKind, Ending, Entry, Evaluation, Event, HumanDecision, Millis, Outcome, PartKind, Payload,
    Reason, StepKind, StepPath, StepRecord, StepStatus, Usage,
};
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, StepFilter};
use rondo_runtime::{Caller, Error, ErrorKind, Result, Run, RunStatus, Workspace, tasks};
use rondo_spec::Object;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Body;
use serde_json::{Value, json};

use crate::expect::is_activity;
use crate::loop_parts;
use crate::pattern::{Pattern, Target};
use crate::suite::FOLDER;
use crate::values::yaml;

/// Gathers replies from a journal. What a cancellation cut short is left out, as if the run had never been stopped.
struct Recorder<'a> {
    job: &'a FrozenJob,
    caller: &'a Caller,
    run: &'a Run,
    steps: HashMap<&'a StepPath, &'a StepRecord>,
    replies: HashMap<StepPath, Vec<Value>>,
    /// Whether replies get durations. They are worth their lines only where time decides how a block ends.
    is_timed: bool,
    resumes: u32,
    is_cancelling: bool,
    /// Whether the budget was raised. A test cannot raise one, so its replies then spend nothing.
    had_more_budget: bool,
    /// The steps that wait to retry, whose next wake is no timeout.
    backing_off: HashSet<StepPath>,
    /// The steps that ask for a host, whose next decision is no reply: a test has no sandbox.
    asks_hosts: HashSet<StepPath>,
    /// The messages for each agent since its last reply.
    steering: HashMap<StepPath, Vec<String>>,
}

/// Writes a test that replays `run` into the workspace, and gives its file.
pub fn record(caller: &Caller, workspace: &Workspace, run: &Run) -> Result<PathBuf> {
    caller.require(Role::Operator, "recording a test")?;
    if !matches!(run.status, RunStatus::Completed | RunStatus::Failed | RunStatus::Waiting) {
        return Err(Error::refused(format!("run {} is {}, so it cannot be recorded", run.id, run.status.name()))
            .with_hint(format!("it must have completed, failed or come to a wait: see `rondo resume {}`", run.id)));
    }
    let text = yaml(&as_test(caller, run)?)?;
    let name = run.job.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    let path = workspace.root.join(FOLDER).join(format!("{name}-{}.yaml", run.id));
    fs::create_dir_all(workspace.root.join(FOLDER))
        .and_then(|()| fs::File::create_new(&path))
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| {
            Error::refused(format!("cannot write {}: {error}", path.display()))
                .with_hint("an earlier recording is never replaced")
        })?;
    Ok(path)
}

/// The test that replays `run`.
fn as_test(caller: &Caller, run: &Run) -> Result<Value> {
    let load = |payload| runs::load::<Value>(caller, run, payload);
    let job = runs::frozen_job(caller, run)?;
    let mut records = runs::steps(caller, run, &StepFilter::default())?;
    // A reload may have removed some.
    records.retain(|step| Pattern::resolve(step.path.as_str(), &job).is_ok());
    let mut recorder = Recorder::new(caller, run, &job, &records);
    runs::read_journal(caller, run, 0, None, |_, entry| recorder.note(entry))?;

    let (mut steps, mut task_ids) = (Object::new(), run.setup.tasks.clone());
    for step in records.iter().filter(|step| is_activity(step) || step.status == StepStatus::Skipped) {
        // A test sees a step as its job does.
        let mut expected = json!({"status": if step.is_failed_check() { StepStatus::Completed } else { step.status }});
        if step.input.is_some() && step.input != run.setup.input {
            expected["input"] = load(step.input.as_ref())?;
        }
        if let (StepKind::Agent, Some(launch)) = (step.kind, step.launches.last()) {
            task_ids.extend(tasks::ids_in(&load(step.input.as_ref())?).unwrap_or_default());
            if let Some(facts) = &launch.facts {
                expected["tools"] = facts.tools.clone().into();
            }
        }
        steps.insert(step.path.to_string(), expected);
    }
    let mut expect = json!({"status": run.status.name()});
    if let (RunStatus::Completed, Some(result)) = (run.status, &run.result) {
        expect["output"] = load(result.output())?;
    }
    expect["steps"] = steps.into();

    let mut test = json!({"name": format!("replays run {}", run.id), "job": job.job.name, "run_id": run.id});
    test["input"] = load(run.setup.input.as_ref())?;
    let workspace = runs::workspace_of(caller, run)?;
    let mut tasks = BTreeMap::new();
    for (at, id) in task_ids.iter().enumerate() {
        // It may have been deleted since.
        let Ok(task) = tasks::get(caller, &workspace, id) else { continue };
        let given = at < run.setup.tasks.len();
        let entry =
            json!({"id": task.id, "title": task.title, "required_tools": task.required_tools(), "given": given});
        tasks.entry(task.id).or_insert(entry);
    }
    if !tasks.is_empty() {
        test["tasks"] = tasks.into_values().collect();
    }
    if recorder.resumes > 0 {
        test["resumes"] = recorder.resumes.into();
    }
    test["replies"] =
        records.iter().filter_map(|step| Some((step.path.as_str(), recorder.replies_of(step)?))).collect();
    test["expect"] = expect;
    Ok(test)
}

impl<'a> Recorder<'a> {
    fn new(caller: &'a Caller, run: &'a Run, job: &'a FrozenJob, records: &'a [StepRecord]) -> Self {
        let is_timed = job.job.all_steps().any(|step| match &step.body {
            Body::Call(_) => false,
            Body::Parallel(parallel) if parallel.join.cancel_rest => true,
            Body::FanOut(fan_out) if fan_out.join.cancel_rest => true,
            _ => step.timeout_ms.is_some(),
        });
        Self {
            job,
            caller,
            run,
            steps: records.iter().map(|step| (&step.path, step)).collect(),
            replies: HashMap::new(),
            is_timed: is_timed || job.job.budget.max_duration_seconds.is_some(),
            resumes: 0,
            is_cancelling: false,
            had_more_budget: false,
            backing_off: HashSet::new(),
            asks_hosts: HashSet::new(),
            steering: HashMap::new(),
        }
    }

    fn load(&self, payload: Option<&Payload>) -> Result<Value> {
        runs::load(self.caller, self.run, payload)
    }

    /// The error for an output that is not what its step writes.
    fn damaged(&self, path: &StepPath, why: &serde_json::Error) -> Error {
        Error::new(ErrorKind::Damaged, format!("the output of `{path}` in run {} cannot be read: {why}", self.run.id))
    }

    /// Takes in one event of the journal.
    fn note(&mut self, Entry { at, event }: Entry) -> Result<()> {
        let is_asked = |path: &StepPath| self.steps.get(path).is_some_and(|step| step.kind.is_human());
        let is_agent = |path: &StepPath| self.steps.get(path).is_some_and(|step| step.kind == StepKind::Agent);
        let (path, reply) = match event {
            Event::Finished { path, launch, outcome } if !is_asked(&path) => {
                if matches!(outcome.ending, Ending::AskHosts(_)) {
                    self.asks_hosts.insert(path.clone());
                }
                let mut reply = self.of_launch(&path, launch, at, &outcome)?;
                if let Some(reply) = &mut reply
                    && let Some(messages) = self.steering.remove(&path)
                {
                    reply["steer"] = messages.into();
                }
                (path, reply)
            }
            Event::Steered { path, message, .. } if is_agent(&path) => {
                self.steering.entry(path).or_default().push(message.text);
                return Ok(());
            }
            Event::Decided { path, .. } if self.asks_hosts.remove(&path) => return Ok(()),
            Event::Decided {
                path, ending: Ending::Done(output) | Ending::Failed { output: Some(output), .. }, ..
            } => {
                let decision =
                    serde_json::from_value(self.load(Some(&output))?).map_err(|why| self.damaged(&path, &why))?;
                if is_agent(&path) {
                    if let Some(asking) = self.replies.get_mut(&path).and_then(|replies| replies.last_mut()) {
                        asking["answer"] = of_answer(decision);
                    }
                    return Ok(());
                }
                (path, Some(of_decision(decision)))
            }
            Event::Woke { path } if is_asked(&path) && !self.backing_off.remove(&path) => {
                (path, Some(json!({"decision": "none"})))
            }
            other => {
                match other {
                    Event::Evaluated { path, value: Evaluation::DelayMs(_) } => drop(self.backing_off.insert(path)),
                    Event::CancelRequested => self.is_cancelling = true,
                    Event::Resumed => self.resumes += u32::from(!std::mem::take(&mut self.is_cancelling)),
                    Event::BudgetSet { .. } => self.had_more_budget = true,
                    _ => {}
                }
                return Ok(());
            }
        };
        self.replies.entry(path).or_default().extend(reply);
        Ok(())
    }

    /// The reply that would end a launch as it ended, unless a test has no use for one.
    fn of_launch(&self, path: &StepPath, id: u64, at: Millis, outcome: &Outcome) -> Result<Option<Value>> {
        let (Some(step), Ok(pattern)) = (self.steps.get(path), Pattern::resolve(path.as_str(), self.job)) else {
            return Ok(None);
        };
        let mut reply = match &outcome.ending {
            Ending::Done(output) | Ending::Reviewed { output, .. } => match &pattern.target {
                Target::Part(part) => {
                    let reply = loop_parts::as_reply(part, &self.load(Some(output))?);
                    json!({"output": reply.map_err(|why| self.damaged(path, &why))?})
                }
                Target::Worktree | Target::Merge => json!({"output": {}}),
                _ => json!({"output": self.load(Some(output))?}),
            },
            Ending::Failed { .. } if self.is_cancelling => return Ok(None),
            Ending::Failed { error, output } => {
                let mut reply = json!({"fail": {"code": error.code, "message": error.message}});
                if let Some(stderr) = &error.stderr {
                    reply["fail"]["stderr"] = stderr.as_str().into();
                }
                if output.is_some() {
                    reply["output"] = self.load(output.as_ref())?;
                }
                reply
            }
            Ending::Ask(_) | Ending::AskHosts(_) | Ending::Wait(Awaited::Child { .. } | Awaited::News { .. }) => {
                return Ok(None);
            }
            // How such a wait ended is not in this event.
            Ending::Wait(_) => match &step.error {
                None if step.output.is_some() && step.launches.last().is_some_and(|last| last.id == id) => {
                    json!({"output": self.load(step.output.as_ref())?})
                }
                _ => json!({"fail": {"code": Code::Timeout, "message": "the wait did not end in time"}}),
            },
            Ending::Again(continuation) => match &continuation.reason {
                Reason::Repair(why) => json!({"unusable": why}),
                Reason::Asked(asked) => json!({"ask": asked.question}),
                _ => return Ok(None),
            },
        };
        if self.is_timed
            && let Some(launch) = step.launches.iter().find(|launch| launch.id == id)
        {
            // A launch that was stopped must still be running when the one that beat it ends.
            let was_stopped = matches!(&outcome.ending, Ending::Failed { error, .. } if error.code == Code::Cancelled);
            reply["after_seconds"] = ((at - launch.started_at + 1000 * i64::from(was_stopped)) as f64 / 1000.0).into();
        }
        if !outcome.usage.is_zero() {
            let usage @ Usage { input_tokens, output_tokens, .. } = outcome.usage;
            reply["usage"] =
                json!({"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": usage.cost_usd()});
        }
        Ok(Some(reply))
    }

    /// The replies to write for a step, unless it would go the same way without any.
    fn replies_of(&mut self, step: &StepRecord) -> Option<Value> {
        let mut replies = self.replies.remove(&step.path).unwrap_or_default();
        if step.kind.is_human()
            && step.attempts > 0
            && matches!(step.status, StepStatus::Waiting | StepStatus::Cancelled)
        {
            replies.push(json!({"decision": "none"}));
        }
        if self.had_more_budget {
            for reply in replies.iter_mut().filter_map(Value::as_object_mut) {
                reply.shift_remove("usage");
            }
        }
        let needs_reply = is_activity(step) || step.part == Some(PartKind::Propose);
        // How many worktrees are made and removed depends on which steps overlap.
        let is_plain = |reply: &Value| reply.get("fail").is_none();
        let is_routine = (!needs_reply && replies == [json!({"output": {}})])
            || (step.kind == StepKind::Worktree && step.path.depth() > 0 && replies.iter().all(is_plain));
        if replies.is_empty() || is_routine { None } else { Some(replies.into()) }
    }
}

/// The `answer` that would end an agent's question as a person did.
fn of_answer(decided: HumanDecision) -> Value {
    match decided.decision {
        DecisionKind::Approved => decided.comment.into(),
        DecisionKind::Rejected => json!({"reject": decided.comment}),
    }
}

/// The reply that would decide as a person did.
fn of_decision(decided: HumanDecision) -> Value {
    let mut reply = match (decided.answers, decided.decision) {
        (Some(answers), _) => json!({"answers": answers}),
        (None, DecisionKind::Approved) => json!({"decision": "approve"}),
        (None, DecisionKind::Rejected) => json!({"decision": "reject"}),
    };
    if !decided.comment.is_empty() {
        reply["comment"] = decided.comment.into();
    }
    reply["output"] = json!({"decided_by": decided.decided_by, "tree": decided.tree});
    reply
}
