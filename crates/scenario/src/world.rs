//! Answers for every agent, command and person of one run, from a test's replies.

use std::collections::HashMap;

use rondo_machine::simulation::{Answer, World};
use rondo_machine::{
    AgentQuestion, Blobs, Chore, Code, Continuation, Ending, Failure, FilesToApprove, Launch, Message, Outcome, Part,
    Payload, Reason, StepPath, StepRecord, Work,
};
use rondo_runtime::definitions::crews;
use rondo_runtime::runs::forbids_commits;
use rondo_runtime::tasks;
use rondo_spec::activity::{Agent, Kind};
use rondo_spec::job::Isolation;
use rondo_spec::policy::{ASK, ToolInfo};
use rondo_spec::task::{Task, number_of};
use serde_json::{Value, json};

use crate::case::Case;
use crate::loop_parts;
use crate::problem::Problem;
use crate::reply::{End, ScriptedReply, StepReplies, TREE};
use crate::values::overlaid;

/// All that lies outside the machine in one run of a test.
pub(crate) struct ScriptedWorld<'a> {
    case: &'a Case,
    registry: &'a [ToolInfo],
    blobs: &'a dyn Blobs,
    /// How often each entry of the script was asked for a reply.
    calls: Vec<usize>,
    /// What each agent was last launched with, beside its input: `tools` and `tasks`.
    pub received: HashMap<StepPath, Value>,
    /// What is told to the agent that was launched last.
    steering: Vec<String>,
    /// How a person ends each agent's open question, if they do.
    answers: HashMap<StepPath, Option<Ending>>,
    /// Why the test cannot go on.
    pub problem: Option<Problem>,
}

impl World for ScriptedWorld<'_> {
    fn launch(&mut self, launch: &Launch) -> Option<Answer> {
        self.answer(launch).unwrap_or_else(|failure| Some(Answer { after_ms: 0, outcome: failure.into() }))
    }

    fn steer(&mut self, launch: &Launch) -> Vec<Message> {
        let message = |(at, text): (usize, &String)| Message {
            id: format!("{}-{at}", launch.id),
            by: "tester".into(),
            text: text.clone(),
            answers: None,
        };
        std::mem::take(&mut self.steering).iter().enumerate().map(message).collect()
    }

    fn ask(&mut self, step: &StepRecord) -> Option<Answer> {
        if let Some(ending) = self.answers.remove(&step.path) {
            return Some(Answer { after_ms: 0, outcome: ending?.into() });
        }
        let reply = self.next_reply(&step.path, "{decision: approve}")?;
        self.answer_with(reply, |output| Ok(Ending::Done(Payload::inline(output))))
    }
}

impl<'a> ScriptedWorld<'a> {
    pub fn new(case: &'a Case, registry: &'a [ToolInfo], blobs: &'a dyn Blobs) -> Self {
        Self {
            case,
            registry,
            blobs,
            calls: vec![0; case.script.steps.len()],
            received: HashMap::new(),
            steering: Vec::new(),
            answers: HashMap::new(),
            problem: None,
        }
    }

    /// The replies that were never asked for. A lone one that names no instance may go unused, so that tests can
    /// share one set of them.
    pub fn unused(&self) -> Vec<Problem> {
        let steps = self.case.script.steps.iter().zip(&self.calls);
        let unused = steps
            .filter(|(entry, calls)| (entry.is_list || entry.pattern.indexes() > 0) && **calls < entry.replies.len());
        let problem = |(entry, calls): (&StepReplies, &usize)| {
            let message = format!("reply {} of `{}` was never asked for", calls + 1, entry.pattern.text);
            Problem::new(entry.replies[*calls].line, message)
                .with_hint("remove it, or find why the step ran less often")
        };
        unused.map(problem).collect()
    }

    /// Answers a launch. The error is how it would fail before anything is started.
    fn answer(&mut self, launch: &Launch) -> Result<Option<Answer>, Failure> {
        let (blobs, case) = (self.blobs, self.case);
        let mut may_ask = false;
        let example = match &launch.work {
            Work::Activity(activity) => {
                if let Kind::Agent(agent) = &activity.kind {
                    may_ask = self.prepare_agent(launch, agent)?.iter().any(|tool| tool == ASK);
                }
                Some("{output: {…}}")
            }
            Work::Loop(work) => match work.part {
                Part::Propose(_) => Some("{output: {…}}"),
                Part::Write(_) => Some("{output: {changed_files: [FILE]}}"),
                Part::Review(_) => Some("{output: {approved: true}}"),
                Part::Begin | Part::Apply | Part::Check | Part::Finish { .. } => None,
            },
            Work::RecordFiles => {
                let files = FilesToApprove { tree: TREE.into(), ..FilesToApprove::default() };
                return Ok(Some(Answer { after_ms: 0, outcome: Ending::Done(Payload::store(&files, blobs)?).into() }));
            }
            Work::Worktree | Work::Chore(_) => None,
        };
        // The parts that Rondo carries out itself succeed unless the test says otherwise.
        let unscripted = ScriptedReply::default();
        let reply = match example {
            None if case.script.find(&launch.path).is_none() => Some(&unscripted),
            _ => self.next_reply(&launch.path, example.unwrap_or("{}")),
        };
        let Some(reply) = reply else { return Ok(None) };
        self.steering.clone_from(&reply.messages);
        if let End::Question { answer, .. } = &reply.end {
            if !may_ask {
                let message = format!("`{}` asks, but its agent does not have `{ASK}`", launch.path);
                self.stop(Problem::new(reply.line, message).with_hint("add `may_ask: true` to its activity"));
                return Ok(None);
            }
            self.answers.insert(launch.path.clone(), answer.clone());
        }
        let commits = !forbids_commits(&case.input)?;
        let mut answer = self.answer_with(reply, |output| match &launch.work {
            Work::Loop(work) => {
                let is_kept = work.part == Part::Finish { approved: false };
                loop_parts::ending(
                    work,
                    output,
                    commits && (!is_kept || case.job.isolation == Isolation::Worktree),
                    blobs,
                )
            }
            Work::Chore(chore) if matches!(**chore, Chore::Keep { .. }) => {
                let step = launch.path.parent().unwrap_or_default();
                let change = json!({"branch": format!("test/{step}"), "tree": TREE, "files": [], "step": step});
                Ok(Ending::Done(Payload::store(&overlaid(change, Some(output)), blobs)?))
            }
            _ => Ok(launch.judge(Ending::Done(Payload::store(output, blobs)?), "RUN", blobs)),
        });
        if let (Some(answer), Work::Loop(work), Some(output)) = (&mut answer, &launch.work, &reply.output) {
            answer.outcome.evidence.extend(loop_parts::evidence(&work.part, output));
        }
        if let Some(answer) = answer.as_mut().filter(|_| launch.keeps_conversation) {
            answer.outcome.conversation = Some(Payload::inline(&Value::Null));
        }
        Ok(answer)
    }

    /// Gives the tools that the agent may call, as a real launch does, and so also refuses what a real launch would.
    fn prepare_agent(&mut self, launch: &Launch, agent: &Agent) -> Result<Vec<String>, Failure> {
        let case = self.case;
        let tasks = tasks::named_by(&launch.input.load(self.blobs)?, &case.given_tasks, |id| {
            let found = case.tasks.iter().find(|task| number_of(&task.id) == number_of(id));
            found.cloned().ok_or_else(|| {
                let message = format!("`{}` is given the task `{id}`, which this test does not have", launch.path);
                self.stop(
                    Problem::new(case.line, &message).with_hint(format!("add `tasks: [{{id: {id}, title: …}}]`")),
                );
                Failure::new(Code::InvalidInput, message).into()
            })
        })?;
        let policy = crews::policy(agent, &tasks, self.registry)?;
        let tasks = Vec::from_iter(tasks.iter().map(Task::envelope));
        self.received.insert(launch.path.clone(), json!({"tools": policy.tools, "tasks": tasks}));
        Ok(policy.callable)
    }

    /// Takes the next reply for `path`. If there is none the test stops, with `example` in its hint.
    fn next_reply(&mut self, path: &StepPath, example: &str) -> Option<&'a ScriptedReply> {
        let Some(at) = self.case.script.find(path) else {
            let hint = format!("add `{path}: {example}` under `replies`");
            self.stop(Problem::new(self.case.line, format!("`{path}` ran, and has no reply")).with_hint(hint));
            return None;
        };
        let entry = &self.case.script.steps[at];
        let reply = entry.replies.get(if entry.is_list { self.calls[at] } else { 0 });
        self.calls[at] += 1;
        if reply.is_none() {
            let message = format!("`{path}` ran, and `{}` has no reply {}", entry.pattern.text, self.calls[at]);
            self.stop(
                Problem::new(entry.line, message).with_hint("a list needs a reply for each attempt, pass and item"),
            );
        }
        reply
    }

    /// Makes an answer of a reply. `succeed` gives the ending of one that does not fail.
    fn answer_with(
        &mut self,
        reply: &ScriptedReply,
        succeed: impl FnOnce(&Value) -> Result<Ending, Failure>,
    ) -> Option<Answer> {
        let ending = match &reply.end {
            End::Success => succeed(reply.output.as_ref().unwrap_or(&json!({}))),
            End::Failure(error) => {
                Ok(Ending::Failed { error: error.clone(), output: reply.output.as_ref().map(Payload::inline) })
            }
            End::Unusable(why) => {
                Ok(Ending::Again(Continuation { reason: Reason::Repair(why.clone()), conversation: None }))
            }
            End::Question { question, .. } => {
                let reason = Reason::Asked(AgentQuestion { question: question.clone(), options: Vec::new() });
                Ok(Ending::Again(Continuation { reason, conversation: None }))
            }
            End::Silence => return None,
        };
        let ending =
            ending.map_err(|why| self.stop(Problem::new(reply.line, format!("this reply would be refused: {why}"))));
        Some(Answer { after_ms: reply.after_ms, outcome: Outcome { usage: reply.usage, ..ending.ok()?.into() } })
    }

    /// Ends the test with its first problem.
    fn stop(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
    }
}
