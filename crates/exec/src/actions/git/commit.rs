//! `git_commit`.

use std::path::Path;

use rondo_git::{Commit, NewCommit, Owner, Repo, Seen, some_of};
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::task::Task;
use rondo_spec::text::fit;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{given, tasks};
use crate::landing::{as_git_after_look, without_repair};
use crate::{Context, actions, commit_message};

/// A task with this tag may end without a change.
const NO_DIFF_TAG: &str = "no-diff-expected";
/// How many characters of a longer text may become a commit's title.
const TITLE_LIMIT: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    job_run_id: Option<String>,
    #[serde(deserialize_with = "given")]
    message: Option<String>,
    #[serde(deserialize_with = "given")]
    base_sha: Option<String>,
    #[serde(deserialize_with = "given")]
    no_change_reason: Option<String>,
    scope: Scope,
    allow_empty: bool,
    allow_moved_head: Option<bool>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    #[default]
    All,
    /// A commit for each task, of the changes to its context files.
    PerTask,
    /// What those left over.
    PerTaskFinalize,
}

/// What the step did, as its output names it.
#[derive(PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Performed,
    AlreadyCommitted,
    SkippedCommitForbidden,
    SkippedNoDiffExpected,
}

/// What [`commit`] did.
pub struct Committed {
    pub decision: Decision,
    /// The output of `git_commit`.
    output: Value,
}

impl Committed {
    /// Whether there is nothing to deliver.
    pub fn is_skipped(&self) -> bool {
        matches!(self.decision, Decision::SkippedCommitForbidden | Decision::SkippedNoDiffExpected)
    }
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let title = title_from(&context.input["title_from"]);
    let committed = as_git_after_look(context, |seen| commit(context, title.as_deref(), seen));
    context.done(&committed.map_err(without_repair)?.output)
}

/// The first line of `text`, cut to the length of a title.
pub fn title_from(text: &Value) -> Option<String> {
    let line = text.as_str()?.lines().map(str::trim).find(|line| !line.is_empty())?;
    Some(fit(line, TITLE_LIMIT))
}

/// Commits the change as the step's input says. `title` is for a commit that has neither a message nor a task.
pub fn commit(context: &Context, title: Option<&str>, seen: Option<&Seen>) -> Result<Committed, Failure> {
    let (input, request): (Input, _) = (actions::input(context)?, &context.request);
    let tracker = context.tracker()?;
    let repo = tracker.repo();
    let tasks = tasks::of(context, repo)?;
    let key = request.step_key();
    let fork = repo.current_fork()?;
    let base = input.base_sha.clone().or(fork);
    if input.allow_moved_head == Some(false) {
        refuse_moved_head(repo, base.as_deref(), &key, &tasks)?;
    }

    let (mut commits, mut covered): (Vec<Commit>, Vec<&Task>) = Default::default();
    if request.may_commit && input.scope == Scope::PerTask {
        for task in &tasks {
            let folders: Vec<_> = task.context_files.iter().map(|own| own.path()).collect();
            let is_tasks = |file: &str| folders.iter().any(|own| Path::new(file).starts_with(own));
            let (message, key) =
                (context.publishable(subject(context, std::slice::from_ref(task), None)?), task_key(&key, task));
            let new = NewCommit { only: Some(&is_tasks), message: &message, key: &key, is_bookkeeping: false };
            if let Some(commit) = tracker.commit(new, None)? {
                covered.push(task);
                commits.push(commit);
            }
        }
    } else if request.may_commit {
        let message = context.publishable(message(context, &input, &tasks, title)?);
        let new = NewCommit { only: None, message: &message, key: &key, is_bookkeeping: false };
        commits.extend(tracker.commit(new, seen)?);
        if !commits.is_empty() {
            covered.extend(&tasks);
        }
    }

    let may_be_empty = input.allow_empty
        || input.no_change_reason.is_some()
        || input.scope == Scope::PerTaskFinalize
        || !tasks.is_empty() && tasks.iter().all(|task| task.tags.iter().any(|tag| tag == NO_DIFF_TAG));
    let mut files: Vec<String> = commits.iter().flat_map(|commit| commit.files.clone()).collect();
    if let (Some(base), []) = (&base, commits.as_slice()) {
        files = repo.changed_files(base, "HEAD")?;
    }
    let decision = if !request.may_commit {
        Decision::SkippedCommitForbidden
    } else if !commits.is_empty() {
        Decision::Performed
    } else if !files.is_empty() {
        covered.extend(&tasks);
        Decision::AlreadyCommitted
    } else if may_be_empty {
        Decision::SkippedNoDiffExpected
    } else {
        let users = if tracker.owner() == Owner::User { tracker.preview()?.foreign } else { Vec::new() };
        let has_user_committed = tracker.owner() == Owner::User && repo.head()? != request.start_commit;
        let hint = match &users[..] {
            [] if has_user_committed => {
                "if you have committed its files yourself, put `allow_empty: true` in the step's `default_input` and \
                 resume with `--reload`"
                    .into()
            }
            [] if !tasks.is_empty() => format!(
                "if no change is needed, tag the task `{NO_DIFF_TAG}` and resume the run; otherwise ship it again"
            ),
            [] => "set `allow_empty` or give a `no_change_reason` if that is expected".to_owned(),
            _ => format!("files that you have changed yourself are left alone: {}", some_of(&users)),
        };
        let message =
            format!("there is nothing to commit: the run has no uncommitted change in {}", repo.root().display());
        return Err(Failure::new(Code::Failed, message).with_hint(hint));
    };
    let covered = tasks::ids(covered);
    let output = json!({
        "phase": "commit",
        "decision": decision.to_string(),
        "committed": !commits.is_empty(),
        "commit_sha": repo.head()?.unwrap_or_default(),
        "base_sha": base.unwrap_or_default(),
        "job_run_id": input.job_run_id.as_ref().unwrap_or(&request.run_id),
        "skipped_no_diff_expected": decision == Decision::SkippedNoDiffExpected,
        "skipped_task_ids": tasks::ids(tasks.iter().filter(|task| !covered.contains(&task.id.as_str()))),
        "committed_task_ids": covered,
        "committed_files": files,
    });
    Ok(Committed { decision, output })
}

fn task_key(key: &str, task: &Task) -> String {
    format!("{key}#{}", task.id)
}

/// The step's own message, or else one about its tasks.
fn message(context: &Context, input: &Input, tasks: &[Task], title: Option<&str>) -> Result<String, Failure> {
    if let Some(message) = &input.message {
        return Ok(message.clone());
    }
    let mut message = subject(context, tasks, title)?;
    if tasks.len() > 1 {
        message += "\n";
        for task in tasks {
            message += &format!("\n- {}", tasks::subject_of(task));
        }
    }
    Ok(message)
}

/// The first line of a commit for these tasks.
fn subject(context: &Context, tasks: &[Task], title: Option<&str>) -> Result<String, Failure> {
    let mut of_run = title.map_or_else(|| format!("Apply the changes of run {}", context.request.run_id), String::from);
    let mut tasks = tasks.to_vec();
    let note = context.request.follow_up.clone().and_then(|note| title_from(&context.publishable(note).into()));
    if let Some(note) = note {
        *tasks.first_mut().map_or(&mut of_run, |task| &mut task.title) += &format!(": {note}");
    }
    let (title, id) = tasks.first().map_or((of_run.as_str(), ""), |task| (&task.title, &task.id));
    Ok(commit_message::configured(&context.request, title, id)?.or_else(|| tasks::subject(&tasks)).unwrap_or(of_run))
}

/// Only this step's own commits may stand between `base` and `HEAD`.
fn refuse_moved_head(repo: &Repo, base: Option<&str>, key: &str, tasks: &[Task]) -> Result<(), Failure> {
    let Some(base) = base else { return Ok(()) };
    let keys = tasks.iter().map(|task| task_key(key, task)).chain([key.to_owned()]);
    let own = keys.map(|key| repo.commit_with(&key)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().count();
    if repo.count(base, "HEAD")? > own {
        return Err(Failure::new(Code::Policy, format!("another step has made commits on top of {base}"))
            .with_hint("set `allow_moved_head: true` if earlier steps may commit"));
    }
    Ok(())
}
