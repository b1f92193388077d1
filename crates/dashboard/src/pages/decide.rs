//! A run's questions as cards, the forms that answer them, and what is said of each answer.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, Decision, Effect, Question, Review, Verdict};
use rondo_runtime::{Error, Result, Run};
use rondo_spec::Object;
use rondo_spec::json::as_text;
use rondo_spec::quiz::Quiz;
use serde_json::Value;

use super::reports;
use crate::fields::with_field;
use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::show::{change, text};
use crate::visit::Visit;
use crate::widgets::{self, heading};

/// A longer request is no title.
const TITLE_CHARS: usize = 200;

/// The run's open question with this number.
pub fn question(visit: &Visit, run: &Run, number: u64) -> Result<Question> {
    let open = runs::questions(&visit.caller, run)?.into_iter().find(|question| question.number == number);
    open.ok_or_else(|| Error::refused("it has just been decided"))
}

/// A question in a list. One about a change leads to the review, where it is decided.
pub fn card(visit: &Visit, run: &Run, serial: u64, number: u64) -> Result<Markup> {
    let question = question(visit, run, number)?;
    if let Some(quiz) = &question.quiz {
        return Ok(html! { (request(&question, "Quiz")) (quiz_form(visit, run, &question, quiz)) });
    }
    if !question.hosts.is_empty() {
        return Ok(hosts_card(visit, run, &question));
    }
    if let Some(asked) = &question.asked {
        let content = html! {
            @if !asked.options.is_empty() { div.buttons { @for option in &asked.options {
                button.option type="button" data-fills="text" { (option) }
            } } }
            (text_area("Your answer", "text", 2, ""))
            div.buttons {
                button.primary name="verdict" value="text" { "Answer" }
                button.danger name="verdict" value="reject" { "Fail the step" }
                @let url = widgets::step_url(&run.id, serial);
                @if url != visit.uri.path() { a href=(url) { "Read the conversation" } }
            }
        };
        let form = form(run, &question).about(&format!("question {number}"));
        return Ok(html! { (request(&question, "Agent's question")) (form.or_say_who_may(visit, content)) });
    }
    let review = runs::review(&visit.caller, run, Some(&question))?;
    let diff = runs::question_diff(&visit.caller, run, &question)?.unwrap_or_default();
    let url = with_field(&format!("/runs/{}/review/{serial}", run.id), "back", &visit.here());
    Ok(html! {
        (request(&question, "Approval"))
        @if diff.is_empty() { (reports::all(run, &review)) } @else { (reports::at_a_glance(&review)) }
        (widgets::left_out(question.left_out()))
        @if diff.is_empty() { (form(run, &question).class("verdict").or_say_who_may(visit, approval_fields(&review))) } @else {
            div.buttons { a.button.primary href=(url) { "Review the change" } span { (change::totals(&runs::read_diff(&diff))) } }
        }
    })
}

/// What is asked, under the name of its `kind`.
pub fn request(question: &Question, kind: &str) -> Markup {
    let mut rest = question.request.clone();
    let prompt = rest.as_object_mut().and_then(|fields| fields.shift_remove("prompt"));
    let prompt = prompt.as_ref().map(as_text).unwrap_or_default();
    let is_title = !prompt.trim().contains('\n') && prompt.chars().count() <= TITLE_CHARS;
    let title = match prompt.trim() {
        "" => question.step.name(),
        whole if is_title => whole,
        // The prompt itself follows, and the step's id would say less.
        _ => "",
    };
    html! {
        (heading("waiting", kind, title))
        @if !question.description.is_empty() { div.quiet { (text::prose(&question.description)) } }
        @if !is_title { (text::prose(&prompt)) }
        @if rest.as_object().map_or(!rest.is_null(), |fields| !fields.is_empty()) { (text::value(&rest)) }
    }
}

/// The form for a question. What is typed stays when the same step asks again.
pub fn form(run: &Run, question: &Question) -> Form {
    Form::new(Role::Approver, format!("/runs/{}/decide", run.id), question.number).about(question.step.as_str())
}

pub fn approval_fields(review: &Review) -> Markup {
    let label = match review.round {
        Some(round) if round.has_next() => {
            format!("Comment. A rejection goes to the agent of round {}.", round.number + 1)
        }
        Some(round) if round.outlasts_rejection => "Comment. This is the last round: no other follows.".into(),
        _ => "Comment. A rejection fails this step.".into(),
    };
    html! {
        (text_area(&label, "comment", 1, ""))
        div.buttons {
            button.danger name="verdict" value="reject" { "Reject" }
            button.primary name="verdict" value="approve" { "Approve" }
        }
    }
}

fn hosts_card(visit: &Visit, run: &Run, question: &Question) -> Markup {
    let hosts = Vec::from_iter(question.hosts.iter().map(ToString::to_string)).join(", ");
    let buttons = html! {
        @if visit.may(Role::Operator) { button.primary name="verdict" value="approve" { "Allow" } }
        button.danger name="verdict" value="reject" { "Refuse" }
    };
    html! {
        (heading("waiting", "Refused host", &hosts))
        (text::prose(question.request["prompt"].as_str().unwrap_or_default()))
        (form(run, question).class("buttons").or_say_who_may(visit, buttons))
    }
}

fn quiz_form(visit: &Visit, run: &Run, question: &Question, quiz: &Quiz) -> Markup {
    let content = html! {
        @if let Some(title) = &quiz.title { h3 { (title) } }
        @for asked in &quiz.questions {
            @let name = format!("answer.{}", asked.id);
            @let prompt = html! { (asked.prompt) @if !asked.required { span.quiet { " (optional)" } } };
            @if asked.options.is_empty() {
                label { span { (prompt) } input name=(name); }
            } @else {
                fieldset { legend { (prompt) } @for option in &asked.options {
                    label.choice { input type=(if asked.multiple { "checkbox" } else { "radio" }) name=(name) value=(option); (option) }
                } }
            }
        }
        (text_area("Comment", "comment", 1, ""))
        div.buttons {
            button.primary name="verdict" value="answer" { "Submit answers" }
            button.danger name="verdict" value="reject" { "Reject" }
        }
    };
    form(run, question).or_say_who_may(visit, content)
}

pub fn submit(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
    let (run, fields) = (visit.run()?, &visit.fields);
    let number = seen.parse().map_err(|_| Error::invalid("the form did not name its question"))?;
    let (verdict, comment) = match fields.get("verdict") {
        Some("text") => (Verdict::Text(fields.get("text").unwrap_or_default().into()), None),
        Some("approve") => (Verdict::Approve, fields.get("comment")),
        Some("answer") => (Verdict::Answer(answers(visit, &run, number)?), fields.get("comment")),
        Some("reject") => (Verdict::Reject, fields.get("comment").or(fields.get("text"))),
        _ => return Err(Error::invalid("the form did not say what you decided")),
    };
    let line_comments = fields.line_comments()?;
    let with_comments = match line_comments.len() {
        0 => String::new(),
        1 => ", with a comment on one line".into(),
        count => format!(", with comments on {count} lines"),
    };
    let decision = Decision { comment: comment.map(String::from), line_comments, ..Decision::of(verdict) };
    Ok(match runs::decide_in_background(&visit.caller, &run, number, decision)? {
        Effect::Approved => Done::new(format!("Approved{with_comments}.")),
        Effect::Rejected => Done::new(format!("Rejected{with_comments}.")),
        Effect::QuizPassed => Done::new("The quiz is passed."),
        Effect::QuizFailed(score) => {
            Done::problem(format!("The quiz was not passed: {:.0}% of the answers were right.", score * 100.0))
        }
        Effect::AgentAnswered => Done::new("The agent goes on with your answer."),
        Effect::HostsAllowed => Done::new("Allowed. The command runs again."),
        Effect::HostsRefused => Done::new("Refused. The command runs again without it."),
        Effect::TooLate => Done::problem("The step had timed out, so your decision was not taken."),
        // As an error it leaves the person on the page, with all that they typed.
        Effect::FilesChanged => {
            let why = "the files changed after you were asked, so your decision was not taken. You are asked again, and your comments are kept";
            return Err(Error::refused(why));
        }
    })
})
}

/// The form's answers to the quiz with this number, by question id.
fn answers(visit: &Visit, run: &Run, number: u64) -> Result<Value> {
    let open = runs::questions(&visit.caller, run)?.into_iter().find(|open| open.number == number);
    let mut answers = Object::new();
    for asked in open.and_then(|open| open.quiz).iter().flat_map(|quiz| &quiz.questions) {
        let name = format!("answer.{}", asked.id);
        let given = match &visit.fields.all(&name)[..] {
            [] => Value::Null,
            [only] if !asked.multiple => (*only).into(),
            several => several.into(),
        };
        asked
            .accept(&given)
            .map_err(|why| Error::field(&name, if given.is_null() { "it needs an answer".into() } else { why }))?;
        answers.insert(asked.id.clone(), given);
    }
    Ok(answers.into())
}
