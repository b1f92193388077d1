//! Everything that waits for a person, across workspaces.

use maud::{Markup, html};
use rondo_machine::{StepKind, StepStatus, Wait};
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, Decided, Decision, Question, RunSummary, StepFilter, Verdict};
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{ErrorCode, ErrorKind, Result, Run, RunFilter, RunStatus, digest};
use rondo_spec::Object;
use rondo_spec::quiz::Quiz;
use rondo_spec::task::Status;
use serde_json::Value;

use super::tasks::proposal;
use crate::layout::Page;
use crate::visit::{Done, Visit};
use crate::{text, widgets};

/// How many items are shown. The rest come up as these are dealt with.
const SHOWN: usize = 20;

pub fn show(visit: &Visit) -> Result<Page> {
    let mut items = Vec::new();
    // A run whose other branches are still at work, or were interrupted, can have a question too.
    let statuses = vec![RunStatus::Waiting, RunStatus::InProgress, RunStatus::Queued, RunStatus::Interrupted];
    let open = RunFilter { workspace: visit.chosen_workspace()?, statuses, ..RunFilter::default() };
    for run in runs::list(&visit.caller, &open)? {
        if items.len() > SHOWN {
            break;
        }
        items.extend(asked_by(visit, &run)?);
    }
    let proposed = TaskFilter { status: vec![Status::Proposed], ..TaskFilter::default() };
    for workspace in visit.workspaces()? {
        let tasks = tasks::list(&visit.caller, &workspace, &proposed)?;
        items.extend(tasks.iter().take(SHOWN).map(|task| proposal(visit, &workspace, task)));
    }
    let body = html! {
        div #items .items data-live="items" { @for item in items.iter().take(SHOWN) { (item) } }
        div #rest data-live {
            @if items.is_empty() {
                (widgets::empty("Nothing is waiting for you.", html! {
                    "Approvals, quizzes, spent budgets and tasks that agents propose appear here. Start a job from the "
                    a href="/catalog" { "catalog" } ", or try " code { "rondo demo --web" } "."
                }))
            } @else if items.len() > SHOWN {
                p.quiet { "More are waiting, and appear as these are decided." }
            }
        }
    };
    Ok(Page::new("Inbox", body))
}

/// The items for all that a run waits on a person for. Each item's id changes when its question is asked again, so the
/// script never changes one that is being read.
pub fn asked_by(visit: &Visit, run: &Run) -> Result<Vec<Markup>> {
    let caller = &visit.caller;
    let mut items = Vec::new();
    for question in runs::questions(caller, run)?.iter().take(SHOWN) {
        let content = match &question.quiz {
            Some(quiz) => decision_form(visit, run, question, Some(quiz)),
            None if !question.hosts.is_empty() || question.asked.is_some() => decision_form(visit, run, question, None),
            None => html! {
                (verdicts(visit, run)?)
                @if let Some(diff) = runs::question_diff(caller, run, question)? {
                    h3 { "The change that you are deciding on" }
                    (text::diff(&diff))
                }
                (widgets::left_out(question.left_out()))
                (decision_form(visit, run, question, None))
            },
        };
        let kind = match question {
            Question { quiz: Some(_), .. } => "Quiz",
            Question { hosts, .. } if !hosts.is_empty() => "Refused host",
            Question { asked: Some(_), .. } => "Question",
            _ => "Approval",
        };
        let content = html! { (request(question)) (content) };
        items.push(item(visit, run, &question.number.to_string(), &format!("{kind}: {}", question.step), content)?);
    }
    for step in runs::steps(caller, run, &StepFilter::with_status(StepStatus::Waiting))? {
        if let Some(Wait::Budget(reason)) = step.wait {
            let key = format!("budget-{}", &digest(reason.as_bytes())[..8]);
            let content = html! { p { (reason) "." } (budget_form(visit, run)) };
            items.push(item(visit, run, &key, "Budget used up", content)?);
            break;
        }
    }
    Ok(items)
}

fn item(visit: &Visit, run: &Run, key: &str, title: &str, content: Markup) -> Result<Markup> {
    let summary = RunSummary::from(run);
    Ok(html! {
        article.card id={ "ask-" (run.id) "-" (key) } {
            header {
                h2 { (title) }
                p.quiet {
                    (run.job) " · " (widgets::run_link(&summary)) " · " (runs::workspace_of(&visit.caller, run)?.name())
                    @if !run.usage.is_zero() { " · so far " (rondo_runtime::words::usage(summary.usage)) }
                }
            }
            (content)
        }
    })
}

fn request(question: &Question) -> Markup {
    let mut rest = question.request.clone();
    let prompt = rest.as_object_mut().and_then(|fields| fields.shift_remove("prompt"));
    html! {
        @if !question.description.is_empty() { (text::markdown(&question.description)) }
        @if let Some(prompt) = prompt { (text::markdown(&prompt.as_str().map_or_else(|| prompt.to_string(), str::to_owned))) }
        @if rest.as_object().is_some_and(|fields| !fields.is_empty()) { (text::value(&rest)) }
    }
}

/// The reviews of the run's loop activities, and the outputs of agents that say `approved`.
fn verdicts(visit: &Visit, run: &Run) -> Result<Markup> {
    let mut reviews = Vec::new();
    for record in runs::steps(&visit.caller, run, &StepFilter::default())? {
        if matches!(record.kind, StepKind::LoopActivity | StepKind::Agent) {
            let mut step = runs::step_view(&visit.caller, run, record)?;
            if step.kind == StepKind::LoopActivity {
                reviews.extend(step.output["reviews"].as_array().cloned().unwrap_or_default());
            } else if step.output["approved"].is_boolean() {
                step.output["agent"] = step.id.into();
                reviews.push(step.output);
            }
        }
    }
    let latest = &reviews[reviews.len().saturating_sub(SHOWN)..];
    Ok(
        html! { @if !latest.is_empty() { h3 { "What the reviewers said" } @for review in latest { (widgets::review(review)) } } },
    )
}

fn decision_form(visit: &Visit, run: &Run, question: &Question, quiz: Option<&Quiz>) -> Markup {
    if !visit.may(Role::Approver) {
        return html! { p.quiet { "Deciding needs the role " code { "approver" } "." } };
    }
    let content = html! {
        input type="hidden" name="question" value=(question.number);
        @if let Some(title) = quiz.and_then(|quiz| quiz.title.as_ref()) { h3 { (title) } }
        @for asked in quiz.iter().flat_map(|quiz| &quiz.questions) {
            @let name = format!("answer.{}", asked.id);
            @let prompt = html! { (asked.prompt) @if !asked.required { span.quiet { " (optional)" } } };
            @if asked.options.is_empty() {
                label { span { (prompt) } input name=(name) required[asked.required]; }
            } @else {
                fieldset { legend { (prompt) } @for option in &asked.options {
                    label.choice {
                        input type=(if asked.multiple { "checkbox" } else { "radio" }) name=(name) value=(option)
                            required[asked.required && !asked.multiple];
                        (option)
                    }
                } }
            }
        }
        @if let Some(asked) = &question.asked {
            @if !asked.options.is_empty() { ul { @for option in &asked.options { li { (option) } } } }
            label { "Your answer" textarea name="comment" rows="3" maxlength="4000" required {} }
        } @else {
            label { "Comment" textarea name="comment" rows="2" maxlength="4000" {} }
        }
        div.buttons {
            @if quiz.is_some() { button.primary name="verdict" value="answer" { "Submit answers" } }
            @else if question.asked.is_some() { button.primary name="verdict" value="text" { "Answer" } }
            @else { button.primary name="verdict" value="approve" { "Approve" } }
            button.danger name="verdict" value="reject" formnovalidate { "Reject" }
        }
    };
    visit.form(&format!("/runs/{}/decide", run.id), "fields", content)
}

/// The form that gives a run a new budget and resumes it.
fn budget_form(visit: &Visit, run: &Run) -> Markup {
    let content = html! {
        label { "Cost, US$" input type="number" name="max_cost_usd" min="0" step="any"; }
        label { "Tokens" input type="number" name="max_tokens" min="1"; }
        label { "Seconds" input type="number" name="max_duration_seconds" min="1"; }
        button.primary { "Set the new total and resume" }
    };
    html! { @if visit.may(Role::Operator) { (visit.form(&format!("/runs/{}/resume", run.id), "filters", content)) } }
}

pub fn decide(visit: &Visit) -> Result<Done> {
    let (run, fields) = (visit.run()?, &visit.fields);
    let number = fields.parsed("question")?;
    let mut comment = fields.get("comment").map(str::to_owned);
    let (verdict, said) = match fields.get("verdict") {
        Some("text") => (Verdict::Text(comment.take().unwrap_or_default()), "The agent goes on with your answer."),
        Some("approve") => (Verdict::Approve, "Approved."),
        Some("answer") => (Verdict::Answer(answers(visit, &run, number)?), "Your answers are in."),
        Some("reject") => (Verdict::Reject, "Rejected."),
        _ => return Err(rondo_runtime::Error::invalid("the form did not say what you decided")),
    };
    let page = format!("/runs/{}", run.id);
    match runs::decide(&visit.caller, &run, &Decision { step: None, question: number, verdict, comment }) {
        Ok(Decided::Accepted(handle)) => handle.detach().map(|_| Done::new(page, said)),
        Ok(Decided::Outdated(handle)) => handle.detach().map(|_| {
            Done::refused(
                page,
                "The files changed after you were asked, so your decision was not taken. Here is the question again.",
            )
        }),
        Err(error) if error.particulars.as_ref().is_some_and(|it| it.code == Some(ErrorCode::InsufficientRole)) => {
            Err(error)
        }
        Err(error) if error.kind == ErrorKind::Refused => {
            Ok(Done::refused(page, "That question was already decided or withdrawn, so your decision was not taken."))
        }
        Err(error) => Err(error),
    }
}

/// The form's answers to the quiz with this number, by question id.
fn answers(visit: &Visit, run: &Run, number: Option<u64>) -> Result<Value> {
    let quiz = runs::questions(&visit.caller, run)?
        .into_iter()
        .find(|open| Some(open.number) == number)
        .and_then(|open| open.quiz);
    let mut answers = Object::new();
    for asked in quiz.iter().flat_map(|quiz| &quiz.questions) {
        let given: Vec<_> =
            visit.fields.with_prefix("answer.").filter(|(id, _)| *id == asked.id).map(|(_, value)| value).collect();
        if let Some(first) = given.first() {
            answers.insert(asked.id.clone(), if asked.multiple { given.clone().into() } else { (*first).into() });
        }
    }
    Ok(answers.into())
}
