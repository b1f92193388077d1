//! Where a run stands and what to do next, as the end of `run` and of `show` tell it.

use rondo_machine::{Code, StepStatus, Usage, Wait};
use rondo_runtime::engine::{Attendance, UnsavedWorktree};
use rondo_runtime::runs::{self, ErrorView, Question, RunSummary, StepFilter};
use rondo_runtime::{Caller, Result, Run, RunStatus};
use serde_json::Value;

use crate::progress::{turn_after, waiting};
use crate::terminal::format::{self, quoted};
use crate::terminal::{self, Table, Text, Tone};
use crate::work;

const STDERR_LINES: usize = 12;
const MOST_QUESTIONS: usize = 5;
const MOST_HOSTS: usize = 5;

/// One line on the run, and then [`details`].
pub fn ending(caller: &Caller, run: &Run) -> Result<Text> {
    let hint = if run.status.has_ended() { price_hint(run.usage) } else { Text::default() };
    let headline = Text::join([headline(&run.into()), hint], "\n");
    Ok(Text::from("\n") + Text::join([headline, details(caller, run)?], "\n\n"))
}

/// How to learn the cost of tokens that have none. Empty if there are no such tokens.
pub fn price_hint(usage: Usage) -> Text {
    if usage.unpriced_calls <= usage.uncounted_calls {
        return Text::default();
    }
    terminal::hint("set `price` on a crew or model that reports no cost; `max_cost_usd` needs that too").indented("  ")
}

/// The run's status, time and usage in one line.
pub fn headline(run: &RunSummary) -> Text {
    let time = match (run.started_at, run.finished_at) {
        (Some(_), Some(_)) => format!(" after {}", format::run_time(run)),
        _ => String::new(),
    };
    let verb = if run.status.has_ended() { " " } else { " is " };
    let status = match run.status {
        RunStatus::InProgress => Tone::Active.on("in progress"),
        other => format::status(other),
    };
    let state = Text::from(format!("Run {}{verb}", run.id)) + status + time;
    Text::join([state, format::usage(run.usage).into()], ", ")
}

/// Why it failed or what it waits for, its branch, and the commands that move it on.
pub fn details(caller: &Caller, run: &Run) -> Result<Text> {
    let id = &run.id;
    let resume = |why| next([(format!("rondo resume {id}"), why)]);
    let state = match (run.status, RunSummary::from(run).error) {
        (RunStatus::Failed, Some(error)) => failure(id, &error),
        (RunStatus::Completed | RunStatus::Failed, _) => Text::default(),
        (RunStatus::Cancelled | RunStatus::Interrupted, _) => resume("go on; finished steps do not run again"),
        (RunStatus::Prepared, _) => resume("start it"),
        (RunStatus::Waiting, _) => waits(caller, run)?,
        (RunStatus::Queued | RunStatus::InProgress, _) => {
            let commands = [(format!("rondo logs {id} -f"), "follow it"), (format!("rondo cancel {id}"), "end it")];
            let ahead = runs::queued_behind(caller, run)?;
            let turn = if ahead.is_empty() { String::new() } else { format!("It waits {}.", turn_after(&ahead)) };
            Text::join([turn.into(), waits(caller, run)?, next(commands)], "\n\n")
        }
    };
    let unsaved = runs::unsaved_worktrees(caller, run)?.into_iter().map(|UnsavedWorktree { name, host }| {
        Tone::Caution.on(format!("The latest files are not on the remote, only on {host}, in worktrees/{name}. "))
            + format!("`rondo logs {id}` says why.")
    });
    let over_budget = runs::over_budget(caller, run)?
        .map(|limit| Tone::Caution.on(format!("Work that was under way took it over its budget: {limit}.")));
    let parent = run.parent.as_ref().map(|id| runs::get(caller, id)).transpose()?;
    let mut left = Vec::new();
    for run in [run].into_iter().chain(&parent) {
        left.extend(runs::why_left(caller, run)?.map(|why| Tone::Caution.on(why)));
    }
    let failed_check = runs::last_check_failed(caller, run)?
        .then(|| Tone::Caution.on("Its last check failed. ") + format!("`rondo logs {id}` has what that printed."));
    let parts = [
        failed_check.unwrap_or_default(),
        over_budget.unwrap_or_default(),
        Text::lines(unsaved),
        work::summary(caller, run)?,
        refused_hosts(caller, run)?,
        state,
        Text::lines(left),
    ];
    Ok(Text::join(parts, "\n\n"))
}

/// What the sandbox refused the run, each with how to allow it, but for what a question names already.
fn refused_hosts(caller: &Caller, run: &Run) -> Result<Text> {
    let mut refused = runs::hosts::refused(caller, run)?;
    if refused.is_empty() {
        return Ok(Text::default());
    }
    let asked: Vec<_> = runs::questions(caller, run)?.into_iter().flat_map(|question| question.hosts).collect();
    refused.retain(|refusal| asked.iter().all(|host| host.as_str() != refusal.host));
    let mut lines: Vec<_> =
        refused.iter().take(MOST_HOSTS).map(|refusal| Tone::Caution.on("Network: ") + &refusal.message).collect();
    if refused.len() > MOST_HOSTS {
        lines.push(
            format!("There are {} more; `rondo audit --run {}` lists them.", refused.len() - MOST_HOSTS, run.id).into(),
        );
    }
    Ok(Text::lines(lines))
}

/// Commands to paste, each with what it does.
pub fn next<'a>(commands: impl IntoIterator<Item = (String, &'a str)>) -> Text {
    let rows =
        commands.into_iter().map(|(command, why)| [Tone::Active.on(command), Tone::Faint.on(format!("# {why}"))]);
    Text::from(Table::bare(rows)).indented("  ")
}

/// Why the run failed, and the commands that help.
fn failure(id: &str, error: &ErrorView) -> Text {
    let subject = if error.step.is_root() { "the job".into() } else { format!("step `{}`", error.step) };
    let mut parts = vec![terminal::error(format!("{subject} failed: ")) + &error.message];
    if let Some(stderr) = &error.stderr {
        let lines: Vec<_> = stderr.trim_end().lines().collect();
        let end = Text::of_program(&lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n"));
        parts.push(end.indented(Tone::Faint.on("  │ ")));
    }
    parts.extend(error.hint.iter().map(|hint| terminal::hint(hint).indented("  ")));
    let has_logs = !error.step.is_root() && !matches!(error.code, Code::Rejected | Code::Expression | Code::Setup);
    let mut commands = Vec::new();
    if has_logs {
        commands.push((format!("rondo logs {id} {}", quoted(&error.step)), "read all its output"));
    }
    commands.push((format!("rondo resume {id}"), "retry what did not finish"));
    commands.push((format!("rondo resume {id} --reload"), "the same, after editing the job"));
    Text::lines(parts) + "\n\n" + next(commands)
}

/// What the run waits for: its questions, and the first step that waits for something else.
fn waits(caller: &Caller, run: &Run) -> Result<Text> {
    let questions = runs::questions(caller, run)?;
    let shown = questions.iter().take(MOST_QUESTIONS);
    let mut parts: Vec<_> = shown.map(|question| invitation(run, question, questions.len() > 1)).collect();
    if questions.len() > MOST_QUESTIONS {
        let more = questions.len() - MOST_QUESTIONS;
        parts.push(format!("{more} more wait; `rondo show {} --all` lists them.", run.id).into());
    }
    let filter = StepFilter::with_status(StepStatus::Waiting);
    let held = runs::steps(caller, run, &filter)?.into_iter().find_map(|step| match step.wait? {
        wait @ (Wait::Budget(_) | Wait::Quota { .. } | Wait::Time { .. } | Wait::Event { .. } | Wait::Child { .. }) => {
            Some((step.path, wait))
        }
        Wait::Attached { .. } | Wait::Person { .. } | Wait::Retry { .. } | Wait::Worker(_) => None,
    });
    if let Some((path, wait)) = held {
        let command = match &wait {
            Wait::Budget(reason) => {
                let limit = reason.split([' ', '=']).find(|word| word.starts_with("max_")).unwrap_or("LIMIT");
                Some((format!("rondo resume {} --budget {limit}=N", run.id), "raise the limit to N in all"))
            }
            Wait::Event { key, about: None, .. } => {
                Some((format!("rondo signal {} {} JSON", run.id, quoted(key)), "bring the event"))
            }
            Wait::Child { .. } => None,
            _ if runs::attendance(caller, run)? != Attendance::Nobody => None,
            Wait::Event { .. } => {
                Some((format!("rondo resume {}", run.id), "watch it here, unless `rondo tick` or `rondo serve` does"))
            }
            _ => Some((format!("rondo resume {}", run.id), "wait for it here")),
        };
        parts.push(Text::join(
            [format!("Step `{path}` is {}", waiting(&wait.clone().into())).into(), next(command)],
            "\n\n",
        ));
        if let Wait::Child { run: child, .. } = wait {
            parts.push(waits(caller, &runs::get(caller, &child)?)?);
        }
    }
    Ok(Text::join(parts, "\n\n"))
}

/// The question, and the commands that answer it. They name it, so that they cannot answer a later one.
fn invitation(run: &Run, question: &Question, is_one_of_several: bool) -> Text {
    let step = if is_one_of_several { format!(" --step {}", quoted(&question.step)) } else { String::new() };
    let which = format!("{}{step} --question {}", run.id, question.number);
    if !question.hosts.is_empty() {
        let hosts: Vec<_> = question.hosts.iter().map(quoted).collect();
        let allow = (format!("rondo allow {}", hosts.join(" ")), "allow it, and go on");
        let refuse = (format!("rondo reject {which}"), "go on without it");
        return Text::join([request(question), next([allow, refuse])], "\n\n");
    }
    let reject = (format!("rondo reject {which} --comment TEXT"), "fail the step, and say why");
    if let Some(asked) = &question.asked {
        let options = Text::lines(asked.options.iter().map(|option| Text::from(format!("- {option}")))).indented("  ");
        let answer = (format!("rondo answer {which} --text TEXT"), "go on in the same conversation");
        return Text::join([request(question), options, next([answer, reject])], "\n\n");
    }
    let Some(quiz) = &question.quiz else {
        let mut commands = Vec::new();
        if question.isolated_worktree().is_some() {
            commands.push((work::step_diff_command(run, &question.step), "see the change"));
        } else if let Some(files) = question.files.as_ref().filter(|files| files.diff.is_some()) {
            commands.push((work::diff_command(run, work::asked_about(run, files)), "see the change"));
        }
        commands.extend([(format!("rondo approve {which}"), "go on"), reject]);
        return Text::join([request(question), work::left_out(question.left_out()), next(commands)], "\n\n");
    };
    let asked = quiz.questions.iter().map(|asked| {
        let mut notes = Vec::new();
        if !asked.options.is_empty() {
            notes.push(asked.options.join(" | "));
        }
        if asked.multiple {
            notes.push("any number".into());
        }
        if !asked.required {
            notes.push("optional".into());
        }
        let notes = notes.into_iter().map(|note| Tone::Faint.on(format!("({note})")));
        Text::join([Tone::Strong.on(format!("{}:", asked.id)), Text::from(&asked.prompt)].into_iter().chain(notes), " ")
    });
    let blank = |multiple| if multiple { Value::from(["…"]) } else { "…".into() };
    let form: Value = quiz.questions.iter().map(|asked| (&asked.id, blank(asked.multiple))).collect();
    let answer = (format!("rondo answer {which} --answers {}", quoted(form)), "go on");
    Text::join([request(question), Text::lines(asked).indented("  "), next([answer, reject])], "\n\n")
}

/// What the person is asked, without the questions of a quiz.
pub fn request(question: &Question) -> Text {
    let what = match question {
        Question { quiz: Some(_), .. } => "answers",
        Question { hosts, .. } if !hosts.is_empty() => "a host",
        Question { asked: Some(_), .. } => "an answer",
        _ => "approval",
    };
    let title = question.quiz.as_ref().and_then(|quiz| quiz.title.as_deref()).unwrap_or_default();
    let prompt = question.request["prompt"].as_str();
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim_end().to_owned());
    let rest = match &question.request {
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| *key != "prompt" || prompt.is_none());
            Text::lines(fields.map(|(key, value)| Tone::Faint.on(format!("{key}: ")) + shown(value)))
        }
        Value::Null => Text::default(),
        other => shown(other).into(),
    };
    let lead = [title, &question.description, prompt.unwrap_or_default()].map(|text| Text::from(text.trim()));
    let body = Text::join(lead.into_iter().chain([rest]), "\n");
    Text::join([Tone::Strong.on(format!("Step `{}` asks for {what}", question.step)), body.indented("  ")], "\n")
}
