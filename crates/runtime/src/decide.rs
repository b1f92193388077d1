//! People's decisions on approvals and quizzes.

use std::path::Path;

use rondo_machine::{Blobs, Code, Ending, Event, Failure, Payload, StepPath, StepRecord, StepStatus, Survey, Wait};
use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::quiz::Quiz;
use rondo_spec::suggest::listed;
use rondo_store::{AuditEntry, StepFilter};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Error, Handle, Result, Run, Runtime, now};

const MAX_COMMENT_CHARS: usize = 4000;

/// Something that a run asks of a person.
#[derive(Debug, Clone, Serialize)]
pub struct Question {
    pub step: StepPath,
    /// Changes when the question is asked again.
    pub number: u64,
    pub activity_id: String,
    pub description: String,
    /// The step's input, led by its `prompt`.
    pub request: Value,
    /// Without its correct answers. Unset for an approval.
    pub quiz: Option<Quiz>,
    /// The files that an approval is bound to.
    pub survey: Option<Survey>,
}

#[derive(Debug, Clone)]
pub struct Decision {
    /// A step's path or id. Needed when several wait.
    pub step: Option<String>,
    /// The [`Question::number`] that the person was shown, if known.
    pub question: Option<u64>,
    pub verdict: Verdict,
    pub comment: Option<String>,
    pub by: String,
}

#[derive(Debug, Clone)]
pub enum Verdict {
    Approve,
    Reject,
    /// By question id.
    Answer(Value),
}

/// Either way the run has something to do.
#[derive(Debug)]
pub enum Decided {
    Accepted(Handle),
    /// The files changed after the question was asked. The decision is refused, and the question is asked again.
    Outdated(Handle),
}

impl Runtime {
    /// Those that have no answer yet.
    pub fn questions(&self, run: &Run) -> Result<Vec<Question>> {
        let waiting = self.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?;
        if waiting.is_empty() {
            return Ok(Vec::new());
        }
        let (job, blobs) = (self.store.frozen_job(run.key)?, &self.store.blobs);
        let mut questions = Vec::new();
        for record in &waiting {
            let (Some(Wait::Person { question, survey, .. }), Some(activity)) =
                (&record.wait, activity_of(&job, record))
            else {
                continue;
            };
            if self.store.answer_to(run.key, *question)?.is_none() {
                questions.push(Question {
                    step: record.path.clone(),
                    number: *question,
                    activity_id: activity.id.clone(),
                    description: activity.description.clone(),
                    request: record.input.as_ref().map(|input| input.load(blobs)).transpose()?.unwrap_or_default(),
                    quiz: quiz_of(activity).map(Quiz::public),
                    survey: survey.as_ref().map(|survey| survey.load(blobs)).transpose()?,
                });
            }
        }
        Ok(questions)
    }

    /// The diff that an approval is bound to.
    pub fn question_diff(&self, question: &Question) -> Result<Option<String>> {
        let blob = question.survey.as_ref().and_then(|survey| survey.diff.as_ref());
        Ok(blob
            .map(|blob| self.store.blobs.get(blob))
            .transpose()?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Of two racing decisions exactly one is accepted.
    pub fn decide(&self, run: &Run, decision: &Decision) -> Result<Decided> {
        if decision.comment.as_ref().is_some_and(|comment| comment.chars().count() > MAX_COMMENT_CHARS) {
            return Err(Error::invalid("a comment is limited to 4,000 characters"));
        }
        let question = pick(run, self.questions(run)?, decision)?;
        let (path, number) = (question.step.clone(), question.number);
        let job = self.store.frozen_job(run.key)?;
        let quiz = activity_by_id(&job, &question.activity_id).and_then(quiz_of);
        let tree = question.survey.as_ref().map(|survey| survey.tree.as_str());
        let (output, refusal) = decision.judge(&run.id, path.as_str(), quiz, tree)?;
        let stored = Payload::store(&output, &self.store.blobs)?;
        let ending = match refusal {
            Some(error) => Ending::Failed { error, output: Some(stored) },
            None => Ending::Done(stored),
        };
        let outdated = match &question.survey {
            Some(survey) if run.setup.on_workers.is_some() => self.has_changed_on_workers(survey)?,
            Some(survey) => rondo_exec::git::fingerprint(Path::new(&survey.folder))? != survey.tree,
            None => false,
        };
        let event = if outdated {
            Event::Outdated { path, question: number }
        } else {
            Event::Decided { path, question: number, ending }
        };
        let handle = self.signal(run, self.try_drive(run)?, &[event])?;
        let handle = handle.ok_or_else(|| Error::refused(format!("`{}` has already been decided", question.step)))?;
        self.store.audit(&AuditEntry {
            at: now(),
            workspace: run.workspace.clone(),
            run: Some(run.id.clone()),
            step: Some(question.step.to_string()),
            event: if outdated { "human.outdated" } else { "human.decided" }.into(),
            detail: output,
        })?;
        Ok(if outdated { Decided::Outdated(handle) } else { Decided::Accepted(handle) })
    }
}

impl Decision {
    /// The step's output, and why the step fails, if it does. `tree` is what an approval was asked about.
    pub(crate) fn judge(
        &self,
        run: &str,
        step: &str,
        quiz: Option<&Quiz>,
        tree: Option<&str>,
    ) -> Result<(Value, Option<Failure>)> {
        let grade = |quiz: &Quiz, answers: &Value| {
            let hint = format!("`rondo answer {run} --answers '{{\"QUESTION_ID\": \"…\"}}'` answers the quiz");
            quiz.grade(answers).map_err(|why| Error::invalid(why).with_hint(hint))
        };
        let grade = match (&self.verdict, quiz) {
            (Verdict::Answer(answers), Some(quiz)) => Some(grade(quiz, answers)?),
            (Verdict::Approve, Some(quiz)) => Some(grade(quiz, &json!({}))?),
            (Verdict::Answer(_), None) => {
                return Err(Error::invalid(format!("`{step}` is an approval, which takes no answers"))
                    .with_hint(format!("use `rondo approve {run}` or `rondo reject {run}`")));
            }
            _ => None,
        };
        let refusal = match (&self.verdict, &grade, &self.comment) {
            (Verdict::Reject, _, Some(comment)) => Some(format!("rejected by {}: {comment}", self.by)),
            (Verdict::Reject, _, None) => Some(format!("rejected by {}", self.by)),
            (_, Some(grade), _) if !grade.passed => Some(format!(
                "the quiz was not passed: {:.0}% of the answers were right",
                grade.score.unwrap_or(0.0) * 100.0
            )),
            _ => None,
        };
        let output = json!({
            "decision": if refusal.is_some() { "rejected" } else { "approved" },
            "comment": self.comment.as_deref().unwrap_or_default(),
            "decided_by": self.by,
            "answers": grade.as_ref().map(|grade| &grade.answers),
            "score": grade.as_ref().and_then(|grade| grade.score),
            "tree": tree,
        });
        Ok((output, refusal.map(|message| Failure::new(Code::Rejected, message))))
    }
}

fn pick(run: &Run, mut open: Vec<Question>, decision: &Decision) -> Result<Question> {
    let all = listed(open.iter().map(|question| &question.step));
    if open.is_empty() {
        return Err(Error::refused(format!(
            "run {} is not waiting for a decision; it may already have had one",
            run.id
        ))
        .with_hint(format!("`rondo show {}` tells where it stands", run.id)));
    }
    if let Some(step) = &decision.step {
        open.retain(|question| question.step.as_str() == step || question.step.name() == step);
    }
    if let Some(number) = decision.question {
        open.retain(|question| question.number == number);
    }
    match (open.pop(), open.is_empty()) {
        (Some(question), true) => Ok(question),
        (Some(_), false) => {
            Err(Error::invalid(format!("several steps are waiting: {all}")).with_hint("choose one with `--step`"))
        }
        (None, _) => Err(Error::refused(format!("that question is not open; waiting now: {all}"))),
    }
}

fn activity_of<'a>(job: &'a FrozenJob, record: &StepRecord) -> Option<&'a Activity> {
    activity_by_id(job, record.activity_id.as_ref()?)
}

pub(crate) fn activity_by_id<'a>(job: &'a FrozenJob, id: &str) -> Option<&'a Activity> {
    job.all_activities().find(|activity| activity.id == id).map(|activity| &**activity)
}

fn quiz_of(activity: &Activity) -> Option<&Quiz> {
    match &activity.kind {
        Kind::Quiz(quiz) => Some(quiz),
        _ => None,
    }
}
