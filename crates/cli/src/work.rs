//! What a run has done to the files: each branch, what was left out, and the commands that bring the work in.

use std::fmt;

use rondo_exec::WorktreeName;
use rondo_git::{Changes, Repo, some_of};
use rondo_machine::{DeliveryWay, FilesToApprove, LeftOut, Omission, StepPath, Worktree};
use rondo_runtime::pull_requests::{self, PullRequestState, PullRequestView};
use rondo_runtime::runs::{self, WorkView, WorktreeView};
use rondo_runtime::{Caller, Result, Run, RunStatus, definitions};

use crate::standing::next;
use crate::terminal::format::quoted;
use crate::terminal::{Text, Tone};

const MOST_FILES: usize = 20;
const MOST_BRANCHES: usize = 10;
const MOST_LEFT_OUT: usize = 120;
const MOST_OF_A_FOLDER: usize = 10;

/// The branches of a run that has ended, and the files that were left out, unless an approval names them.
pub fn summary(caller: &Caller, run: &Run) -> Result<Text> {
    let WorkView { worktrees, left_out: mut unnamed } = runs::work_view(caller, run)?;
    let pull_requests = pull_requests::of_run(caller, run)?;
    let has_pull_request =
        !pull_requests.is_empty() || (!worktrees.is_empty() && runs::output(caller, run)?["pr_url"].is_string());
    let mut parts = Vec::new();
    for (worktree, seen) in run.setup.worktrees().zip(worktrees) {
        if run.status.has_ended() && parts.len() < MOST_BRANCHES {
            // The run's own outcome is told even if its repository is gone.
            let told = branch(caller, run, worktree, &seen, has_pull_request);
            parts.push(told.unwrap_or_else(|error| format!("Branch {}: {error}", worktree.branch).into()));
        } else {
            unnamed.extend(seen.left_out);
        }
    }
    let more = run.setup.worktrees().count() - parts.len();
    if run.status.has_ended() && more > 0 {
        parts.push(format!("There are {more} more; `rondo diff {} --stat` lists them all.", run.id).into());
    }
    parts.extend(pull_requests.iter().map(pull_request));
    let questions = runs::questions(caller, run)?;
    unnamed.retain(|file| !questions.iter().any(|question| question.left_out().contains(file)));
    parts.push(left_out(&unnamed));
    let folders = runs::set_aside(caller, run).into_iter().take(MOST_BRANCHES);
    let told = folders.map(|folder| format!("Files outside the change were set aside in {}", folder.display()).into());
    parts.push(Text::lines(told.collect::<Vec<Text>>()));
    Ok(Text::join(parts, "\n\n"))
}

/// A pull request's address, and where it stands.
pub fn pull_request(view: &PullRequestView) -> Text {
    let cautions = view.cautions().into_iter().map(|caution| Tone::Caution.on(caution));
    let details = Text::lines([Text::from(view.summary())].into_iter().chain(cautions));
    Text::from("Pull request ") + Tone::Strong.on(&view.url) + "\n" + details.indented("  ")
}

/// The files that are no part of a change, each with why. Empty if there are none.
pub fn left_out(files: &[LeftOut]) -> Text {
    if files.is_empty() {
        return Text::default();
    }
    // Only what git ignores is told by the folder. Each other file needs a person's eye.
    let folder_of = |file: &LeftOut| {
        let (folder, _) = file.path.split_once('/').filter(|_| file.reason == Omission::Ignored)?;
        Some(folder.to_owned())
    };
    let mut lines = Vec::new();
    for alike in files.chunk_by(|one, next| folder_of(one).is_some() && folder_of(one) == folder_of(next)) {
        match folder_of(&alike[0]).filter(|_| alike.len() > MOST_OF_A_FOLDER) {
            Some(folder) => {
                lines.push(
                    Tone::Strong.on(format!("{folder}/")) + format!(" has {} files that git ignores", alike.len()),
                );
            }
            None => lines.extend(alike.iter().map(|file| Tone::Strong.on(&file.path) + format!(" {}", file.why()))),
        }
    }
    if lines.len() > MOST_LEFT_OUT {
        let more = lines.split_off(MOST_LEFT_OUT).len();
        lines.push(format!("and {more} more, which `rondo show --json` lists").into());
    }
    Tone::Caution.on("Left out of the change:\n") + Text::lines(lines).indented("  ")
}

/// The warning about what a change's commits hold and its diff does not. Empty if that is nothing.
pub fn only_in_history(files: &[String]) -> Text {
    if files.is_empty() {
        return Text::default();
    }
    Tone::Caution.on(format!("Committed and then deleted or replaced, so it stays in the history: {}", some_of(files)))
}

/// The worktree of the run that an approval is about, if it is about one.
pub fn asked_about<'a>(run: &'a Run, files: &FilesToApprove) -> Option<&'a Worktree> {
    let name = files.worktree.as_deref()?;
    run.setup.worktrees().find(|worktree| WorktreeName::of_path(&worktree.path).as_str() == name)
}

/// The command that shows the change in `worktree` alone.
pub fn diff_command(run: &Run, worktree: Option<&Worktree>) -> String {
    match worktree {
        Some(worktree) if run.setup.worktrees().count() > 1 => {
            format!("rondo diff {} --branch {}", run.id, quoted(&worktree.branch))
        }
        _ => format!("rondo diff {}", run.id),
    }
}

/// The command that shows the change of an isolated step, or the one that an approval inside it is about.
pub fn step_diff_command(run: &Run, step: &StepPath) -> String {
    format!("rondo diff {} --step {}", run.id, quoted(step))
}

/// What one branch holds, and the commands that bring it in, unless a pull request is to.
fn branch(
    caller: &Caller,
    run: &Run,
    worktree: &Worktree,
    seen: &WorktreeView,
    has_pull_request: bool,
) -> Result<Text> {
    let Worktree { branch, base, .. } = worktree;
    let name = Text::from("Branch ") + Tone::Strong.on(branch);
    let changes = runs::changes(caller, run, Some(worktree))?;
    let (stat, history) = match &changes {
        Some(changes) => (changes.diffstat()?, changes.only_in_history()?),
        None => Default::default(),
    };
    let cautions = Text::join([only_in_history(&history), left_out(&seen.left_out)], "\n");
    let Some(changes) = changes.filter(|_| !stat.is_empty()) else {
        return Ok(Text::join([name + " has no changes.", cautions], "\n\n"));
    };
    let mut stat: Vec<_> = stat.lines().map(str::trim).collect();
    if stat.len() > MOST_FILES + 2 {
        stat.splice(MOST_FILES..stat.len() - 1, ["…"]);
    }

    let repo = Repo::open(&runs::workspace_of(caller, run)?.root)?;
    let is_committed = changes.is_committed()?;
    let merged_into = match (base, changes.head()) {
        (Some(base), Some(head)) => merged_into(caller, run, &repo, base, head)?,
        _ => None,
    };
    let diff = diff_command(run, Some(worktree));
    let mut commands = vec![(diff.clone(), "see the change")];
    // On workers there is no folder to look in, however the run ended.
    if !is_committed && (run.status == RunStatus::Completed || seen.path.is_none()) {
        let patch = if merged_into.is_some() { uncommitted_patch(&changes) } else { diff };
        commands.push((
            format!("{patch} | {}", apply_command(&repo)),
            "not all of it is committed; bring it into your files",
        ));
    } else if run.status == RunStatus::Completed && merged_into.is_none() && !has_pull_request {
        commands.push((format!("git merge {}", quoted(branch)), "bring it into your branch"));
    }
    if let Some(Base { remote: Some(remote), name }) = &merged_into {
        commands.push((format!("git pull {} {}", quoted(remote), quoted(name)), "bring it into your branch"));
    }
    let state = merged_into.filter(|_| is_committed).map(|base| format!(", merged into {base}")).unwrap_or_default();
    Ok(Text::join([name + state + "\n" + Text::lines(stat).indented("  "), cautions, next(commands)], "\n\n"))
}

/// A branch that a change was merged into.
struct Base<'a> {
    /// Set for as long as only the remote's copy has the change.
    remote: Option<String>,
    name: &'a str,
}

impl fmt::Display for Base<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remote {
            Some(remote) => write!(formatter, "{remote}/{}", self.name),
            None => formatter.write_str(self.name),
        }
    }
}

/// Which copy of `base` has the change that ends in the commit `head`. Workers and pull requests merge at the remote.
fn merged_into<'a>(caller: &Caller, run: &Run, repo: &Repo, base: &'a str, head: &str) -> Result<Option<Base<'a>>> {
    let is_here = |commit: &str| repo.holds(base, commit).unwrap_or(false);
    if is_here(head) {
        return Ok(Some(Base { remote: None, name: base }));
    }
    let pulls = pull_requests::of_run(caller, run)?;
    let is_by_pull = pulls.iter().any(|pull| pull.state == PullRequestState::Merged && pull.head_sha == head);
    if !is_by_pull && run.setup.on_workers.is_none() {
        return Ok(None);
    }
    let merge = runs::receipt(caller, run)?.deliveries.into_iter().rfind(|delivered| {
        let is_its_own = is_by_pull || delivered.own_commit.as_ref().unwrap_or(&delivered.commit) == head;
        delivered.way == DeliveryWay::Merged && delivered.branch.as_deref() == Some(base) && is_its_own
    });
    let Some(merge) = merge else { return Ok(None) };
    let is_callers = run.setup.inherited_worktree().is_some_and(|callers| callers.branch == base);
    if is_callers || is_here(&merge.commit) {
        return Ok(Some(Base { remote: None, name: base }));
    }
    let settings = definitions::config(caller, &runs::workspace_of(caller, run)?).ok().filter(|_| is_by_pull);
    let remote = settings.and_then(|config| config.workflow.pull_requests.remote).or(repo.remote()?);
    Ok(Some(Base { remote, name: base }))
}

/// The command that prints what the commits of `changes` lack.
fn uncommitted_patch(changes: &Changes) -> String {
    format!("git diff-tree --binary -r {:.12} {:.12}", changes.head().unwrap_or_default(), changes.tree())
}

/// The command that applies a patch. In a subfolder, git would skip the files outside it without a word.
fn apply_command(repo: &Repo) -> String {
    if std::env::current_dir().is_ok_and(|here| here == repo.root()) {
        "git apply".into()
    } else {
        format!("git -C {} apply", quoted(repo.root().display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ignored_files_of_one_folder_take_one_line() {
        let paths = (0..46).map(|n| format!("lib/{n}.js")).chain(["notes/plan".into()]);
        let told = left_out(&Vec::from_iter(paths.map(|path| LeftOut::new(path, Omission::Ignored)))).render(false);
        assert_eq!(told.lines().count(), 3, "{told}");
        assert!(told.contains("lib/ has 46 files that git ignores") && told.contains("notes/plan"), "{told}");
    }
}
