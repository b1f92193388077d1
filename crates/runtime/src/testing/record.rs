//! Turns a real run into a test.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use rondo_machine::{
    Code, Ending, Entry, Evaluation, Event, Millis, Outcome, Reason, StepKind, StepPath, StepRecord, StepStatus, Usage,
};
use rondo_spec::Object;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::Body;
use rondo_store::StepFilter;
use serde_json::{Value, json};

use super::expect::is_activity;
use super::pattern::{Pattern, Target};
use super::{FOLDER, turns, yaml};
use crate::{Error, Result, Run, RunStatus, Runtime, Workspace, tasks};

/// Gathers replies from a journal. What a cancellation cut short is left out, as if the run had never been stopped.
struct Recorder<'a> {
    job: &'a FrozenJob,
    runtime: &'a Runtime,
    steps: HashMap<&'a StepPath, &'a StepRecord>,
    replies: HashMap<StepPath, Vec<Value>>,
    /// Only where time decides how a block ends are durations worth their lines.
    is_timed: bool,
    resumes: u32,
    is_cancelling: bool,
    /// A test cannot raise a budget, so it must not reach one that was raised.
    had_more_budget: bool,
    backing_off: HashSet<StepPath>,
}

impl Runtime {
    /// Writes a test that replays `run` into the workspace, and gives its file.
    pub fn record_test(&self, workspace: &Workspace, run: &Run) -> Result<PathBuf> {
        if !matches!(run.status, RunStatus::Completed | RunStatus::Failed | RunStatus::Waiting) {
            return Err(Error::refused(format!("run {} is {}, so it cannot be recorded", run.id, run.status.name()))
                .with_hint(format!(
                    "it must have completed, failed or come to a wait: see `rondo resume {}`",
                    run.id
                )));
        }
        let text = yaml(&self.as_test(run)?)?;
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

    fn as_test(&self, run: &Run) -> Result<Value> {
        let job = self.store.frozen_job(run.key)?;
        let mut records = self.store.steps(run.key, &StepFilter::default())?;
        // A reload may have removed some.
        records.retain(|step| Pattern::resolve(step.path.as_str(), &job).is_ok());
        let mut recorder = Recorder::new(&job, &records, self);
        self.store.read_journal(run.key, 0, None, |_, entry| recorder.note(entry))?;

        let (mut steps, mut task_ids) = (Object::new(), run.setup.tasks.clone());
        for step in records.iter().filter(|step| is_activity(step) || step.status == StepStatus::Skipped) {
            let mut expected = json!({"status": step.status});
            if step.input.is_some() && step.input != run.setup.input {
                expected["input"] = self.load(step.input.as_ref())?;
            }
            if let (StepKind::Agent, Some(launch)) = (step.kind, step.launches.last()) {
                task_ids.extend(tasks::ids_in(&self.load(step.input.as_ref())?).unwrap_or_default());
                launch.facts.iter().for_each(|facts| expected["tools"] = facts.tools.clone().into());
            }
            steps.insert(step.path.to_string(), expected);
        }
        let mut expect = json!({"status": run.status.name()});
        if let (RunStatus::Completed, Some(result)) = (run.status, &run.result) {
            expect["output"] = self.load(result.output())?;
        }
        expect["steps"] = steps.into();

        let mut test = json!({"name": format!("replays run {}", run.id), "job": job.job.name, "run_id": run.id});
        test["input"] = self.load(run.setup.input.as_ref())?;
        let workspace = self.workspace_of(run)?;
        let mut tasks = BTreeMap::new();
        for (at, task) in task_ids.iter().enumerate().filter_map(|(at, id)| Some((at, self.task(&workspace, id).ok()?)))
        {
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
}

impl<'a> Recorder<'a> {
    fn new(job: &'a FrozenJob, records: &'a [StepRecord], runtime: &'a Runtime) -> Self {
        let is_timed = job.job.all_steps().any(|step| match &step.body {
            Body::Call(_) => false,
            Body::Parallel(parallel) if parallel.join.cancel_rest => true,
            Body::FanOut(fan_out) if fan_out.join.cancel_rest => true,
            _ => step.timeout_ms.is_some(),
        });
        Self {
            job,
            runtime,
            steps: records.iter().map(|step| (&step.path, step)).collect(),
            replies: HashMap::new(),
            is_timed: is_timed || job.job.budget.max_duration_seconds.is_some(),
            resumes: 0,
            is_cancelling: false,
            had_more_budget: false,
            backing_off: HashSet::new(),
        }
    }

    fn note(&mut self, Entry { at, event }: Entry) -> Result<()> {
        let is_asked = |path: &StepPath| self.steps.get(path).is_some_and(|step| step.kind.is_human());
        let (path, reply) = match event {
            Event::Finished { path, launch, outcome } if !is_asked(&path) => {
                let reply = self.of_launch(&path, launch, at, &outcome)?;
                (path, reply)
            }
            Event::Decided {
                path, ending: Ending::Done(output) | Ending::Failed { output: Some(output), .. }, ..
            } => (path, Some(of_decision(&self.runtime.load(Some(&output))?))),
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

    fn of_launch(&self, path: &StepPath, id: u64, at: Millis, outcome: &Outcome) -> Result<Option<Value>> {
        let (Some(step), Ok(pattern)) = (self.steps.get(path), Pattern::resolve(path.as_str(), self.job)) else {
            return Ok(None);
        };
        let mut reply = match &outcome.ending {
            Ending::Done(output) | Ending::Reviewed { output, .. } => match &pattern.target {
                Target::Part(part) => json!({"output": turns::as_reply(part, &self.runtime.load(Some(output))?)}),
                Target::Worktree => json!({"output": {}}),
                _ => json!({"output": self.runtime.load(Some(output))?}),
            },
            Ending::Failed { .. } if self.is_cancelling => return Ok(None),
            Ending::Failed { error, output } => {
                let mut reply = json!({"fail": {"code": error.code, "message": error.message}});
                error.stderr.iter().for_each(|stderr| reply["fail"]["stderr"] = stderr.as_str().into());
                if output.is_some() {
                    reply["output"] = self.runtime.load(output.as_ref())?;
                }
                reply
            }
            Ending::Again(continuation) => match &continuation.reason {
                Reason::Repair(why) => json!({"unusable": why}),
                _ => return Ok(None),
            },
        };
        if let Some(launch) = step.launches.iter().find(|launch| self.is_timed && launch.id == id) {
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

    fn replies_of(&mut self, step: &StepRecord) -> Option<Value> {
        let mut replies = self.replies.remove(&step.path).unwrap_or_default();
        if step.kind.is_human()
            && step.attempts > 0
            && matches!(step.status, StepStatus::Waiting | StepStatus::Cancelled)
        {
            replies.push(json!({"decision": "none"}));
        }
        for reply in replies.iter_mut().filter(|_| self.had_more_budget).filter_map(Value::as_object_mut) {
            reply.shift_remove("usage");
        }
        let is_routine =
            !is_activity(step) && replies == [json!({"output": {}})] && !step.path.name().starts_with("propose-");
        (!replies.is_empty() && !is_routine).then(|| replies.into())
    }
}

fn of_decision(output: &Value) -> Value {
    let mut reply = match &output["answers"] {
        Value::Null => json!({"decision": if output["decision"] == "approved" { "approve" } else { "reject" }}),
        answers => json!({"answers": answers}),
    };
    if output["comment"] != "" {
        reply["comment"] = output["comment"].clone();
    }
    reply["output"] = json!({"decided_by": output["decided_by"], "tree": output["tree"]});
    reply
}
