//! What a run asks of people, and which question a decision is about.

use rondo_machine::{AgentQuestion, Blobs, FilesToApprove, LeftOut, StepPath, StepRecord, StepStatus, Wait};
use rondo_spec::config::HostName;
use rondo_spec::quiz::Quiz;
use rondo_spec::suggest::listed;
use rondo_store::StepFilter;
use serde::Serialize;
use serde_json::{Value, json};

use super::Decision;
use crate::access::Role;
use crate::{Caller, Error, Result, Run};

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
    #[serde(rename = "survey")]
    pub files: Option<FilesToApprove>,
    /// The hosts that a command failed without, if the question is whether to allow them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostName>,
    /// What the step's agent asks, if the question is its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<AgentQuestion>,
}

impl Question {
    /// The name of the isolated step's worktree that it is about, if it is about one.
    pub fn isolated_worktree(&self) -> Option<&str> {
        let name = self.files.as_ref()?.worktree.as_deref()?;
        rondo_exec::WorktreeName::from(name.to_owned()).is_lane().then_some(name)
    }

    fn about_hosts(step: &StepRecord, number: u64, hosts: &[HostName]) -> Self {
        let prompt = format!(
            "A command failed after the sandbox refused it {}. An agent's code may be behind that. Allow that for this workspace? Either way the command runs again; after a no, its failure counts.",
            listed(hosts)
        );
        Self {
            step: step.path.clone(),
            number,
            activity_id: step.activity_id.clone().unwrap_or_default(),
            description: String::new(),
            request: json!({ "prompt": prompt }),
            quiz: None,
            files: None,
            hosts: hosts.into(),
            asked: None,
        }
    }

    fn of_agent(step: &StepRecord, number: u64, asked: &AgentQuestion) -> Self {
        Self {
            request: json!({ "prompt": asked.question }),
            asked: Some(asked.clone()),
            ..Self::about_hosts(step, number, &[])
        }
    }

    /// The files that are there and that an approval does not cover.
    pub fn left_out(&self) -> &[LeftOut] {
        self.files.as_ref().map_or(&[], |files| &files.left_out)
    }
}

/// The run's questions that have no answer yet.
pub fn questions(caller: &Caller, run: &Run) -> Result<Vec<Question>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let (runtime, store) = (&caller.runtime, &caller.runtime.store);
    let waiting = store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))?;
    if waiting.is_empty() {
        return Ok(Vec::new());
    }
    let job = store.frozen_job(run.key)?;
    let mut questions = Vec::new();
    for record in &waiting {
        let Some(Wait::Person { question, files, hosts, asked, .. }) = &record.wait else { continue };
        if store.answer_to(run.key, *question)?.is_some() {
            continue;
        }
        if let Some(asked) = asked {
            questions.push(Question::of_agent(record, *question, asked));
            continue;
        }
        if !hosts.is_empty() {
            questions.push(Question::about_hosts(record, *question, hosts));
            continue;
        }
        let Some(activity) = record.activity_id.as_ref().and_then(|id| job.activity_by_id(id)) else { continue };
        let files: Option<FilesToApprove> = runtime.load(files.as_ref())?;
        let (description, request) = match &files {
            Some(FilesToApprove { held_because: Some(why), .. }) => {
                let prompt = format!("It is held back because {why}. Go on with this change?");
                (String::new(), json!({ "prompt": prompt }))
            }
            Some(FilesToApprove { changed_since_approval: changed, .. }) if !changed.is_empty() => {
                let prompt = format!(
                    "These files were changed after the approval, by hand or by a recovery: {}. Go on with the change as it is now?",
                    rondo_git::some_of(changed)
                );
                (String::new(), json!({ "prompt": prompt }))
            }
            Some(FilesToApprove { failed_check: Some(report), .. }) => {
                let prompt =
                    "The edited files fail a check, so they cannot be delivered. Mend them, and approve the result.";
                (String::new(), json!({ "prompt": prompt, "check": report }))
            }
            _ => (activity.description.clone(), runtime.load(record.input.as_ref())?),
        };
        questions.push(Question {
            step: record.path.clone(),
            number: *question,
            activity_id: activity.id.clone(),
            description,
            request,
            quiz: job.quiz_of(record.path.name(), activity).as_ref().map(Quiz::public),
            files,
            hosts: Vec::new(),
            asked: None,
        });
    }
    Ok(questions)
}

/// The diff that an approval is bound to, as it is kept: with every file, and each cut by itself.
pub fn question_diff(caller: &Caller, run: &Run, question: &Question) -> Result<Option<String>> {
    caller.check(Role::Viewer, &run.workspace)?;
    let Some(blob) = question.files.as_ref().and_then(|files| files.diff.as_ref()) else { return Ok(None) };
    Ok(Some(String::from_utf8_lossy(&caller.runtime.store.blobs.get(blob)?).into_owned()))
}

/// The open question that `decision` is about.
pub(super) fn open_question(caller: &Caller, run: &Run, decision: &Decision) -> Result<Question> {
    let open = questions(caller, run)?;
    if open.is_empty()
        && let Some(child) = child_that_asks(caller, run)?
    {
        return Err(Error::refused(format!("run {} asks nothing itself; it waits for its child {child}", run.id))
            .with_hint(format!("give the same command for {child}; `rondo show {child}` tells what it asks")));
    }
    pick(run, open, decision)
}

/// The id of a run with an open question that this one waits for, at any depth.
fn child_that_asks(caller: &Caller, run: &Run) -> Result<Option<String>> {
    for step in caller.runtime.store.steps(run.key, &StepFilter::with_status(StepStatus::Waiting))? {
        let Some(Wait::Child { run: child, .. }) = step.wait else { continue };
        let child = caller.runtime.stored_run(&child)?;
        if !questions(caller, &child)?.is_empty() {
            return Ok(Some(child.id));
        }
        if let Some(deeper) = child_that_asks(caller, &child)? {
            return Ok(Some(deeper));
        }
    }
    Ok(None)
}

/// The one open question that a decision is about.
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
        (None, _) => Err(Error::refused(format!("that question is not open; waiting now: {all}")).with_hint(format!(
            "it may have been decided, or asked anew; `rondo show {}` tells what is asked now",
            run.id
        ))),
    }
}
