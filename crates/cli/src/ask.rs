//! Asks the person at the terminal a waiting run's approvals, quizzes and agents' questions.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use rondo_machine::AgentQuestion;
use rondo_runtime::access::Role;
use rondo_runtime::engine::{Attendance, Handle};
use rondo_runtime::runs::{self, Decided, Decision, DiffLimit, Question, Verdict};
use rondo_runtime::{Caller, Error, ErrorKind, Result, Run, RunStatus};
use rondo_sandbox::Stop;
use rondo_sandbox::process::inside_step;
use rondo_spec::quiz::{self, Quiz};
use serde_json::Value;

use crate::app::App;
use crate::interrupt::ctrl_c;
use crate::terminal::{self, Screen, Text, Tone, format, note};
use crate::{standing, work};

/// What a person is told whose decision came too late.
pub const OUTDATED: &str = "the files changed after the question was asked, so the decision was refused";

const POLL: Duration = Duration::from_millis(200);
/// A longer diff is shown whole only on request.
const DIFF_LINES: DiffLimit = DiffLimit::Lines(300);

/// Asks questions one at a time, and passes on the decisions.
pub struct Asker<'a> {
    caller: &'a Caller,
    cancel: Stop,
    /// A read that was given up is still under way, and gets the next line.
    reading: Option<Receiver<Option<String>>>,
}

/// Why a question got no decision here.
enum Unanswered {
    Later,
    CtrlC,
    /// It was decided elsewhere, or its time ran out.
    Overtaken,
    Failed(Error),
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A question of a run.
#[derive(Clone, Copy)]
struct Asked<'a>(&'a Run, &'a Question);

impl<'a> Asker<'a> {
    /// Gives an asker if a person can read, type and decide: not in a pipe, the background, a step or under `--json`.
    pub fn at_terminal(app: &'a App) -> Result<Option<Self>> {
        if app.global.json || !Screen::current().is_attended || !app.caller.may(Role::Approver) || inside_step() {
            return Ok(None);
        }
        Ok(Some(Self { caller: &app.caller, cancel: ctrl_c()?, reading: None }))
    }

    /// Asks one question. Gives the run to drive on, or `None` when it is to be left as it stands.
    pub fn ask(&mut self, run: &Run) -> Result<Option<Handle>> {
        if run.status != RunStatus::Waiting {
            return Ok(None);
        }
        while let Some(question) = runs::questions(self.caller, run)?.first() {
            let decision = match self.decision(Asked(run, question)) {
                Ok(decision) => decision,
                Err(Unanswered::Later) => break,
                Err(Unanswered::CtrlC) => return runs::cancel(self.caller, run).map(Some),
                Err(Unanswered::Overtaken) => return runs::take_up(self.caller, run),
                Err(Unanswered::Failed(error)) => return Err(error),
            };
            note("");
            match runs::decide(self.caller, run, &decision) {
                Ok(Decided::Accepted(handle)) => return Ok(Some(handle)),
                Ok(Decided::Outdated(handle)) => {
                    terminal::warn(OUTDATED);
                    return Ok(Some(handle));
                }
                Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Refused) => terminal::warn(error),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Shows the question, and reads what the person says to it.
    fn decision(&mut self, asked: Asked) -> Result<Decision, Unanswered> {
        let Asked(run, question) = asked;
        note(Text::from("\n") + standing::request(question) + "\n");
        let diff = runs::question_diff(self.caller, run, question)?;
        // Keys that were pressed before the question was shown must not decide it.
        terminal::discard_typed();
        self.reading.take_if(|reading| reading.try_recv().is_ok());
        let (verdict, comment) = match (&question.quiz, &question.asked) {
            (Some(quiz), _) => (Verdict::Answer(self.answers(asked, quiz)?), None),
            (_, Some(of_agent)) => (Verdict::Text(self.text(asked, of_agent)?), None),
            (None, None) => self.approval(asked, diff.as_deref())?,
        };
        let step = Some(question.step.to_string());
        Ok(Decision { step, question: Some(question.number), comment, ..Decision::of(verdict) })
    }

    /// Shows the diff, and reads a verdict and a comment.
    fn approval(&mut self, asked: Asked, diff: Option<&str>) -> Result<(Verdict, Option<String>), Unanswered> {
        let shown = diff.map(|diff| runs::abridge_diff(diff, DIFF_LINES));
        match shown.as_deref() {
            Some("") => note(Tone::Faint.on("No file has changed.\n")),
            Some(shown) => note(format::diff(shown) + "\n"),
            None => {}
        }
        if !asked.1.left_out().is_empty() {
            note(work::left_out(asked.1.left_out()) + "\n");
        }
        let mut choices = "[y]es, [n]o or [l]ater";
        if shown.as_deref() != diff {
            note(Tone::Caution.on("Every file is listed, and the long ones are cut."));
            choices = "[y]es, [n]o, [l]ater, or see the whole [d]iff";
        }
        loop {
            match self.line(asked, Tone::Strong.on("Approve? ") + choices + ": ")?.to_lowercase().as_str() {
                "y" | "yes" => return Ok((Verdict::Approve, None)),
                "n" | "no" => {
                    let comment = self.line(asked, Tone::Strong.on("Why? ") + "(optional): ")?;
                    return Ok((Verdict::Reject, Some(comment).filter(|comment| !comment.is_empty())));
                }
                "l" | "later" => return Err(Unanswered::Later),
                "d" | "diff" => note(format::diff(diff.unwrap_or_default())),
                _ => {}
            }
        }
    }

    /// Reads an answer to each question of a quiz.
    fn answers(&mut self, asked: Asked, quiz: &Quiz) -> Result<Value, Unanswered> {
        note(Tone::Faint.on("Ctrl-D leaves the quiz for later."));
        let mut answers = serde_json::Map::new();
        for question in &quiz.questions {
            let several = if question.multiple { " (any number, with commas between)" } else { "" };
            let optional = if question.required { "" } else { " (optional)" };
            note(Text::from("\n") + Tone::Strong.on(question.prompt.trim()) + Tone::Faint.on(several) + optional);
            for (at, option) in question.options.iter().enumerate() {
                note(if is_numbered(question) { format!("  {}. {option}", at + 1) } else { format!("  - {option}") });
            }
            let answer = loop {
                match question.accept(&typed_answer(question, &self.line(asked, "> ".into())?)) {
                    Ok(answer) => break answer,
                    Err(why) => note(Tone::Caution.on(why)),
                }
            };
            answers.insert(question.id.clone(), answer);
        }
        Ok(answers.into())
    }

    /// Reads the answer to an agent. A number stands for that option, unless options are numbers themselves.
    fn text(&mut self, asked: Asked, AgentQuestion { options, .. }: &AgentQuestion) -> Result<String, Unanswered> {
        let is_numbered = options.iter().all(|option| option.parse::<usize>().is_err());
        for (at, option) in options.iter().enumerate() {
            note(if is_numbered { format!("  {}. {option}", at + 1) } else { format!("  - {option}") });
        }
        note(Tone::Faint.on("Ctrl-D leaves the question for later."));
        loop {
            let line = self.line(asked, Tone::Strong.on("Answer: "))?;
            let picked =
                line.parse::<usize>().ok().filter(|_| is_numbered).and_then(|n| options.get(n.checked_sub(1)?));
            if !line.is_empty() {
                return Ok(picked.cloned().unwrap_or(line));
            }
        }
    }

    /// Prompts for a line. It reads on a thread, so that Ctrl-C and decisions from elsewhere are noticed meanwhile.
    fn line(&mut self, asked: Asked, prompt: Text) -> Result<String, Unanswered> {
        terminal::write_stderr(&prompt.render(console::colors_enabled_stderr()));
        let reading = self.reading.take().unwrap_or_else(|| {
            let (sender, receiver) = mpsc::channel();
            std::thread::spawn(move || sender.send(terminal::read_line()));
            receiver
        });
        let (why, words) = loop {
            match reading.recv_timeout(POLL) {
                Ok(Some(line)) => return Ok(line.trim().to_owned()),
                Ok(None) | Err(RecvTimeoutError::Disconnected) => break (Unanswered::Later, ""),
                Err(_) if self.cancel.is_requested() => break (Unanswered::CtrlC, ""),
                Err(_) if self.is_overtaken(asked)? => break (Unanswered::Overtaken, "(no longer open)"),
                Err(_) => {}
            }
        };
        self.reading = Some(reading);
        note(Tone::Faint.on(words));
        Err(why)
    }

    /// Whether the question was decided elsewhere or its time ran out, and no process is seeing to the run.
    fn is_overtaken(&self, Asked(run, question): Asked) -> Result<bool> {
        let run = runs::get(self.caller, &run.id)?;
        let is_open = runs::questions(self.caller, &run)?.iter().any(|open| open.number == question.number);
        let is_due = run.wake_at.is_some_and(|at| at <= self.caller.runtime().now());
        Ok((!is_open || is_due) && runs::attendance(self.caller, &run)? != Attendance::Held)
    }
}

/// Whether options are picked by number, which they cannot be if any is a number itself.
fn is_numbered(question: &quiz::Question) -> bool {
    question.options.iter().all(|option| option.trim().parse::<usize>().is_err())
}

/// The answer that a typed line stands for.
fn typed_answer(question: &quiz::Question, typed: &str) -> Value {
    let is_list = question.multiple && !question.options.iter().any(|option| option == typed);
    let option = |word: &str| {
        if is_numbered(question)
            && let Ok(number @ 1..) = word.trim().parse::<usize>()
            && let Some(option) = question.options.get(number - 1)
        {
            return option.clone();
        }
        word.to_owned()
    };
    if is_list { typed.split(',').map(option).collect() } else { option(typed).into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn question(options: &[&str], multiple: bool) -> quiz::Question {
        let options = options.iter().map(ToString::to_string).collect();
        quiz::Question { id: "q".into(), prompt: "?".into(), required: true, options, multiple, answer: None }
    }

    #[test]
    fn a_number_picks_an_option_unless_options_are_numbers() {
        assert_eq!(typed_answer(&question(&["red", "blue"], false), "2"), "blue");
        assert_eq!(typed_answer(&question(&["2", "4"], false), "2"), "2");
        assert_eq!(typed_answer(&question(&[], false), "2, or 3"), "2, or 3");
        assert_eq!(typed_answer(&question(&["a", "b, c", "d"], true), "1, 3"), json!(["a", "d"]));
        assert_eq!(typed_answer(&question(&["a", "b, c", "d"], true), "b, c"), "b, c");
    }
}
