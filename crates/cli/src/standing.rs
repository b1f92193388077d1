//! Where a run stands and what to do next, as the end of `run` and of `show` tell it.

use rondo_exec::git::Repo;
use rondo_machine::{Checkpoint, Code, StepStatus, Wait, Worktree};
use rondo_runtime::{ErrorView, Question, Result, Run, RunStatus, RunSummary, Runtime};
use rondo_store::StepFilter;
use serde_json::Value;

use crate::progress::waiting;
use crate::terminal::format::{self, quoted};
use crate::terminal::{self, Table, Text, Tone};

const STDERR_LINES: usize = 12;
const MOST_QUESTIONS: usize = 5;
const MOST_FILES: usize = 20;

/// One line on the run, and then [`details`].
pub fn ending(runtime: &Runtime, run: &Run) -> Result<Text> {
    Ok(Text::from("\n") + Text::join([headline(&run.into()), details(runtime, run)?], "\n\n"))
}

pub fn headline(run: &RunSummary) -> Text {
    let time = run.finished_at.map(|_| format::elapsed(run.started_at, run.finished_at)).filter(|it| !it.is_empty());
    let verb = if run.status.has_ended() { " " } else { " is " };
    let time = time.map(|time| format!(" after {time}")).unwrap_or_default();
    let state = Text::from(format!("Run {}{verb}", run.id)) + format::status(run.status) + time;
    Text::join([state, format::usage(run.usage).into()], ", ")
}

/// Why it failed or what it waits for, its branch, and the commands that move it on.
pub fn details(runtime: &Runtime, run: &Run) -> Result<Text> {
    let id = &run.id;
    let resume = |why| next([(format!("rondo resume {id}"), why)]);
    let state = match (run.status, RunSummary::from(run).error) {
        (RunStatus::Failed, Some(error)) => failure(id, &error),
        (RunStatus::Completed | RunStatus::Failed, _) => Text::default(),
        (RunStatus::Cancelled | RunStatus::Interrupted, _) => resume("go on; finished steps do not run again"),
        (RunStatus::Prepared, _) => resume("start it"),
        (RunStatus::Waiting, _) => waits(runtime, run)?,
        (RunStatus::Queued | RunStatus::InProgress, _) => {
            let commands = [(format!("rondo logs {id} -f"), "follow it"), (format!("rondo cancel {id}"), "end it")];
            Text::join([waits(runtime, run)?, next(commands)], "\n\n")
        }
    };
    let worktree = run.setup.shown_worktree().filter(|_| run.status.has_ended());
    // The run's own outcome is told even if its repository is gone.
    let branch = worktree.map(|worktree| {
        branch(runtime, run, worktree)
            .unwrap_or_else(|error| Text::from(format!("Branch {}: {error}", worktree.branch)))
    });
    let unsaved = runtime.unsaved_sites(run)?.into_iter().map(|(site, host)| {
        Tone::Caution.on(format!("The latest files are not on the remote, only on {host}, in worktrees/{site}. "))
            + format!("`rondo logs {id}` says why.")
    });
    Ok(Text::join([Text::lines(unsaved), branch.unwrap_or_default(), state], "\n\n"))
}

/// Commands to paste, each with what it does.
pub fn next<'a>(commands: impl IntoIterator<Item = (String, &'a str)>) -> Text {
    let rows =
        commands.into_iter().map(|(command, why)| [Tone::Active.on(command), Tone::Faint.on(format!("# {why}"))]);
    Text::from(Table::bare(rows)).indented("  ")
}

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
    let logs = has_logs.then(|| (format!("rondo logs {id} {}", quoted(&error.step)), "read all its output"));
    let resumes = [
        (format!("rondo resume {id}"), "retry what did not finish"),
        (format!("rondo resume {id} --reload"), "the same, after editing the job"),
    ];
    Text::lines(parts) + "\n\n" + next(logs.into_iter().chain(resumes))
}

fn waits(runtime: &Runtime, run: &Run) -> Result<Text> {
    let questions = runtime.questions(run)?;
    let shown = questions.iter().take(MOST_QUESTIONS);
    let mut parts: Vec<_> = shown.map(|question| invitation(&run.id, question, questions.len() > 1)).collect();
    if let Some(more) = questions.len().checked_sub(MOST_QUESTIONS).filter(|more| *more > 0) {
        parts.push(format!("{more} more wait; `rondo show {} --all` lists them.", run.id).into());
    }
    let filter = StepFilter::with_status(StepStatus::Waiting);
    let held = runtime.store.steps(run.key, &filter)?.into_iter().find_map(|step| match step.wait? {
        wait @ (Wait::Budget(_) | Wait::Quota { .. }) => Some((step.path, wait)),
        Wait::Person { .. } | Wait::Retry { .. } | Wait::Worker(_) => None,
    });
    if let Some((path, wait)) = held {
        let command = match &wait {
            Wait::Budget(reason) => {
                let limit = reason.split([' ', '=']).find(|word| word.starts_with("max_")).unwrap_or("LIMIT");
                Some((format!("rondo resume {} --budget {limit}=N", run.id), "raise the limit to N in all"))
            }
            _ if run.setup.on_workers.is_some() || runtime.is_driven(run) => None,
            _ => Some((format!("rondo resume {}", run.id), "wait for it here")),
        };
        parts.push(Text::join([format!("Step `{path}` is {}", waiting(&wait.into())).into(), next(command)], "\n\n"));
    }
    Ok(Text::join(parts, "\n\n"))
}

/// The question, and the commands that answer it.
fn invitation(id: &str, question: &Question, is_one_of_several: bool) -> Text {
    let step = if is_one_of_several { format!(" --step {}", quoted(&question.step)) } else { String::new() };
    let reject = (format!("rondo reject {id}{step} --comment TEXT"), "fail the step, and say why");
    let Some(quiz) = &question.quiz else {
        let has_diff = question.survey.as_ref().is_some_and(|survey| survey.diff.is_some());
        let diff = has_diff.then(|| (format!("rondo diff {id}"), "see the change"));
        let approve = (format!("rondo approve {id}{step}"), "go on");
        return request(question) + "\n\n" + next(diff.into_iter().chain([approve, reject]));
    };
    let asked = quiz.questions.iter().map(|asked| {
        let options = (!asked.options.is_empty()).then(|| asked.options.join(" | "));
        let notes =
            [options, asked.multiple.then(|| "any number".into()), (!asked.required).then(|| "optional".into())];
        let notes = notes.into_iter().flatten().map(|note| Tone::Faint.on(format!("({note})")));
        Text::join([Tone::Strong.on(format!("{}:", asked.id)), Text::from(&asked.prompt)].into_iter().chain(notes), " ")
    });
    let blank = |multiple| if multiple { Value::from(["…"]) } else { "…".into() };
    let form: Value = quiz.questions.iter().map(|asked| (&asked.id, blank(asked.multiple))).collect();
    let answer = (format!("rondo answer {id}{step} --answers {}", quoted(form)), "go on");
    Text::join([request(question), Text::lines(asked).indented("  "), next([answer, reject])], "\n\n")
}

/// What the person is asked, without the questions of a quiz.
pub fn request(question: &Question) -> Text {
    let what = if question.quiz.is_some() { "answers" } else { "approval" };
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

fn branch(runtime: &Runtime, run: &Run, worktree: &Worktree) -> Result<Text> {
    let Worktree { branch, path, base, .. } = worktree;
    let name = Text::from("Branch ") + Tone::Strong.on(branch);
    let stat = runtime.changes(run)?.map(|changes| changes.diffstat()).transpose()?.unwrap_or_default();
    if stat.is_empty() {
        return Ok(name + " has no changes.");
    }
    let mut stat: Vec<_> = stat.lines().map(str::trim).collect();
    if stat.len() > MOST_FILES + 2 {
        stat.splice(MOST_FILES..stat.len() - 1, ["…"]);
    }
    if let Some(Checkpoint { fork, tree, .. }) = runtime.uncommitted_on_workers(run)? {
        let apply = format!("git diff --binary {fork:.12} {tree:.12} | git apply");
        let apply = (apply, "not all of it is committed; bring it into your files");
        return Ok(name + "\n" + Text::lines(stat).indented("  ") + "\n\n" + next([apply]));
    }
    let live = if path.is_dir() { Repo::find(path)? } else { None };
    let is_committed = live.map(|live| live.dirty_files()).transpose()?.is_none_or(|files| files.is_empty());
    let repo = Repo::open(&runtime.workspace_of(run)?.root)?;
    let merged_into = base.as_ref().filter(|base| is_committed && repo.holds(base, branch).unwrap_or(false));
    let mut commands = vec![(format!("rondo diff {}", run.id), "see the change")];
    let folder = quoted(path.display());
    if run.status == RunStatus::Completed && merged_into.is_none() {
        let commit = format!("git -C {folder} add -A && git -C {folder} commit");
        commands.extend((!is_committed).then_some((commit, "not all of it is committed")));
        commands.push((format!("git merge {}", quoted(branch)), "bring it into your branch"));
    }
    let state = merged_into.map(|base| format!(", merged into {base}")).unwrap_or_default();
    // The command that commits is too long to align the others with.
    let commands = if is_committed { next(commands) } else { Text::lines(commands.into_iter().map(|it| next([it]))) };
    Ok(name + state + "\n" + Text::lines(stat).indented("  ") + "\n\n" + commands)
}
