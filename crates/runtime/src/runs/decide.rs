//! People's decisions on approvals and quizzes, and their answers to agents.

use rondo_machine::{
    AuditEvent, Code, DecisionKind, Ending, Event, Failure, HostRule, HostStanding, HumanDecision, LineComment,
    Payload, StepPath,
};
use rondo_spec::quiz::Quiz;
use serde_json::{Value, json};

use super::questions::{Question, open_question, question_diff};
use super::{hosts, steer};
use crate::access::Role;
use crate::audit::{self, Origin};
use crate::engine::{self, Handle};
use crate::{Caller, Error, Result, Run};

const MAX_COMMENT_CHARS: usize = 4000;

/// What a person says to a question.
#[derive(Debug, Clone)]
pub struct Decision {
    /// A step's path or id. Needed when several wait.
    pub step: Option<String>,
    /// The [`Question::number`] that the person was shown, if known.
    pub question: Option<u64>,
    pub verdict: Verdict,
    pub comment: Option<String>,
    /// On the change of an approval.
    pub line_comments: Vec<LineComment>,
}

#[derive(Debug, Clone)]
pub enum Verdict {
    Approve,
    Reject,
    /// By question id.
    Answer(Value),
    /// To an agent's question.
    Text(String),
}

/// What became of a decision. Either way the run has something to do.
#[derive(Debug)]
pub enum Decided {
    Accepted(Handle),
    /// The files changed after the question was asked. The decision is refused, and the question is asked again.
    Outdated(Handle),
}

/// Answers one of the run's questions. Of two racing decisions exactly one is accepted.
pub fn decide(caller: &Caller, run: &Run, decision: &Decision) -> Result<Decided> {
    caller.check(Role::Approver, &run.workspace)?;
    let runtime = &caller.runtime;
    check_comment(decision)?;
    let question = open_question(caller, run, decision)?;
    let decision = &with_placed_comments(caller, run, &question, decision)?;
    let overtaken = || Error::refused(format!("`{}` has already been decided", question.step));
    if !question.hosts.is_empty() {
        list_hosts(caller, run, &question, &decision.verdict)?;
        return answer_hosts(caller, run, &question, decision)?.map(Decided::Accepted).ok_or_else(overtaken);
    }
    let (path, number) = (question.step.clone(), question.number);
    let job = runtime.store.frozen_job(run.key)?;
    let quiz = job.activity_by_id(&question.activity_id).and_then(|activity| job.quiz_of(path.name(), activity));
    let asked = Asked {
        run: &run.id,
        step: &question.step,
        quiz: quiz.as_ref(),
        tree: question.files.as_ref().map(|files| files.tree.as_str()),
    };
    let decision = Decision { question: Some(number), ..decision.clone() };
    let (output, refusal) = match question.asked {
        Some(_) => decision.judge_for_agent(&caller.name(), asked)?,
        None => decision.judge(&caller.name(), asked)?,
    };
    // The machine reads an answer to an agent, and cannot load a blob.
    let stored = match question.asked {
        Some(_) => Payload::inline(&json!(output)),
        None => Payload::store(&output, &runtime.store.blobs)?,
    };
    let ending = match refusal {
        Some(error) => Ending::Failed { error, output: Some(stored) },
        None => Ending::Done(stored),
    };
    let engine = engine::of(run);
    let outdated = match &question.files {
        Some(files) => engine.files().have_changed(runtime, run, files)?,
        None => false,
    };
    let (event, audited) = if outdated {
        (Event::Outdated { path, question: number, edit: None }, AuditEvent::HumanOutdated(output))
    } else {
        (Event::Decided { path, question: number, ending }, AuditEvent::HumanDecided(output))
    };
    let handle = engine::post(runtime, run, engine.claim(runtime, &run.id)?, &[event])?;
    let handle = handle.ok_or_else(overtaken)?;
    let origin = Origin { workspace: &run.workspace, run: Some(&run.id), step: Some(question.step.as_str()) };
    audit::record(runtime, origin, &audited)?;
    Ok(if outdated { Decided::Outdated(handle) } else { Decided::Accepted(handle) })
}

/// `decision`, with its comments on lines checked against the change in question.
fn with_placed_comments(caller: &Caller, run: &Run, question: &Question, decision: &Decision) -> Result<Decision> {
    if decision.line_comments.is_empty() {
        return Ok(decision.clone());
    }
    let Some(diff) = question_diff(caller, run, question)? else {
        return Err(Error::field("line_comments", format!("`{}` asks about no change", question.step)));
    };
    Ok(Decision { line_comments: super::place_comments(&decision.line_comments, &diff)?, ..decision.clone() })
}

pub(super) fn check_comment(decision: &Decision) -> Result<()> {
    if decision.comment.as_ref().is_some_and(|comment| comment.chars().count() > MAX_COMMENT_CHARS) {
        return Err(Error::invalid("a comment is limited to 4,000 characters").about("comment"));
    }
    Ok(())
}

/// Puts the hosts of a question on the workspace's list, where the launch that is made again finds the verdict.
fn list_hosts(caller: &Caller, run: &Run, question: &Question, verdict: &Verdict) -> Result<()> {
    let standing = match verdict {
        Verdict::Approve => {
            caller.require(Role::Operator, "allowing a host")?;
            HostStanding::Allowed
        }
        Verdict::Reject => HostStanding::Refused,
        Verdict::Answer(_) | Verdict::Text(_) => {
            return Err(Error::invalid(format!(
                "`{}` asks whether to allow a host, which takes no answers",
                question.step
            ))
            .with_hint("use `rondo allow HOST` or `rondo reject`"));
        }
    };
    let origin = Origin { workspace: &run.workspace, run: Some(&run.id), step: Some(question.step.as_str()) };
    for host in &question.hosts {
        hosts::add(&caller.runtime, origin, HostRule { host: host.clone().into(), standing }, &caller.name())?;
    }
    Ok(())
}

/// Closes a question about hosts. `None` if it has had its answer.
pub(super) fn answer_hosts(
    caller: &Caller,
    run: &Run,
    question: &Question,
    decision: &Decision,
) -> Result<Option<Handle>> {
    let runtime = &caller.runtime;
    let asked = Asked { run: &run.id, step: &question.step, quiz: None, tree: None };
    // A refusal does not fail the step: its command may well pass without the host, or be mended.
    let (output, _) = decision.judge(&caller.name(), asked)?;
    let output = HumanDecision { hosts: question.hosts.clone(), ..output };
    let ending = Ending::Done(Payload::store(&output, &runtime.store.blobs)?);
    let event = Event::Decided { path: question.step.clone(), question: question.number, ending };
    engine::post(runtime, run, engine::of(run).claim(runtime, &run.id)?, &[event])
}

/// What a decision is about.
#[derive(Debug, Clone, Copy)]
pub struct Asked<'a> {
    /// The run's id.
    pub run: &'a str,
    pub step: &'a StepPath,
    /// With its correct answers. Unset for an approval.
    pub quiz: Option<&'a Quiz>,
    /// The files that an approval was asked about.
    pub tree: Option<&'a str>,
}

impl Decision {
    /// A verdict on whatever is asked, with no comment.
    pub fn of(verdict: Verdict) -> Self {
        Self { step: None, question: None, verdict, comment: None, line_comments: Vec::new() }
    }

    /// [`Self::judge`] for an agent's own question. The answer is the `comment` of what it gives.
    pub fn judge_for_agent(&self, by: &str, asked: Asked) -> Result<(HumanDecision, Option<Failure>)> {
        match &self.verdict {
            Verdict::Text(_) if self.comment.is_some() => {
                Err(Error::invalid("an answer to an agent takes no comment").with_hint("say it all in the text"))
            }
            Verdict::Text(text) => {
                steer::check_text("text", text)?;
                Self { verdict: Verdict::Approve, comment: Some(text.clone()), ..self.clone() }.judge(by, asked)
            }
            Verdict::Reject => self.judge(by, asked),
            Verdict::Approve | Verdict::Answer(_) => {
                Err(Error::invalid(format!("the agent of `{}` has asked a question, which takes text", asked.step))
                    .with_hint(format!("use `rondo answer {} --text TEXT`", asked.run)))
            }
        }
    }

    /// Gives the step's output, and why the step fails, if it does. `by` names the person.
    pub fn judge(&self, by: &str, Asked { run, step, quiz, tree }: Asked) -> Result<(HumanDecision, Option<Failure>)> {
        let question = match self.question {
            Some(number) => format!("{run} --question {number}"),
            None => run.to_owned(),
        };
        let grade = |quiz: &Quiz, answers: &Value| {
            let hint = format!("`rondo answer {question} --answers '{{\"QUESTION_ID\": \"…\"}}'` answers the quiz");
            quiz.grade(answers).map_err(|why| Error::invalid(why).with_hint(hint))
        };
        let grade = match (&self.verdict, quiz) {
            (Verdict::Answer(answers), Some(quiz)) => Some(grade(quiz, answers)?),
            (Verdict::Approve, Some(quiz)) => Some(grade(quiz, &json!({}))?),
            (Verdict::Text(_), Some(_)) => {
                return Err(Error::invalid(format!(
                    "`{step}` is a quiz, which takes an answer for each question's id"
                ))
                .with_hint(format!("use `rondo answer {question} --answers JSON`")));
            }
            (Verdict::Answer(_) | Verdict::Text(_), None) => {
                return Err(Error::invalid(format!("`{step}` is an approval, which takes no answers"))
                    .with_hint(format!("use `rondo approve {question}` or `rondo reject {question}`")));
            }
            _ => None,
        };
        let refusal = match (&self.verdict, &grade, &self.comment) {
            (Verdict::Reject, _, Some(comment)) => Some(format!("rejected by {by}: {comment}")),
            (Verdict::Reject, _, None) => Some(format!("rejected by {by}")),
            (_, Some(grade), _) if !grade.passed => Some(format!(
                "the quiz was not passed: {:.0}% of the answers were right",
                grade.score.unwrap_or(0.0) * 100.0
            )),
            _ => None,
        };
        let needed = quiz.and_then(|quiz| quiz.pass_score).filter(|_| grade.is_some());
        let hint = needed.map(|needed| {
            format!("it takes {:.0}%, which its `pass_score` can set; `rondo resume {run}` asks again", needed * 100.0)
        });
        let output = HumanDecision {
            decision: if refusal.is_some() { DecisionKind::Rejected } else { DecisionKind::Approved },
            comment: LineComment::after(self.comment.as_deref().unwrap_or_default(), &self.line_comments),
            line_comments: self.line_comments.clone(),
            decided_by: by.into(),
            score: grade.as_ref().and_then(|grade| grade.score),
            answers: grade.map(|grade| grade.answers),
            tree: tree.map(String::from),
            hosts: Vec::new(),
        };
        Ok((output, refusal.map(|message| Failure { hint, ..Failure::new(Code::Rejected, message) })))
    }
}
