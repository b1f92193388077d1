//! The checks of a commit: the jobs of GitHub Actions, other apps' check runs, and the statuses of older services.

use std::collections::BTreeMap;

use rondo_machine::{Code, Failure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::pulls::Named;
use super::text::{end_of_log, label};
use super::{Check, CheckState, Forge, ForgeError, ForgeResult, Job};

/// How many characters of another service's report are kept.
const REPORT_CHARS: usize = 4000;

#[derive(Serialize, Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Serialize, Deserialize)]
struct WorkflowRun {
    id: u64,
    workflow_id: u64,
    /// The file that defines it. Its `name` may be built from an issue's or a pull request's title.
    path: String,
    event: String,
    status: Option<String>,
    conclusion: Option<String>,
    run_attempt: Option<u32>,
    check_suite_id: Option<u64>,
    head_branch: Option<String>,
    head_repository: Option<Named>,
    html_url: String,
}

#[derive(Serialize, Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Serialize, Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    check_suite: Option<Suite>,
    app: Option<App>,
    output: Output,
}

#[derive(Serialize, Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Serialize, Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

/// The latest status of each service.
#[derive(Serialize, Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Serialize, Deserialize)]
struct Status {
    context: String,
    state: String,
    target_url: Option<String>,
}

impl Forge {
    /// The checks of a commit as the head of `branch` in the project `source`, by name.
    pub(super) fn checks(&self, commit: &str, branch: &str, source: &str) -> ForgeResult<Vec<Check>> {
        // The same commit may also be the head of a stranger's pull request, and anyone's comment may set a workflow off.
        // Their words get into such a run's logs, and its outcome says nothing of the change.
        self.checks_where(commit, |run| {
            let from = run.head_repository.as_ref().map(|repo| repo.full_name.as_str());
            let is_for_comment = run.event.contains("comment") || run.event.contains("review");
            run.head_branch.as_deref() == Some(branch) && from == Some(source) && !is_for_comment
        })
    }

    /// The checks of a commit of the branch `base`, by name.
    pub fn base_checks(&self, commit: &str, base: &str) -> ForgeResult<Vec<Check>> {
        self.checks_where(commit, |run| run.head_branch.as_deref() == Some(base) && run.event == "push")
    }

    /// Fails if the login may not read checks, which it tries on the branch `base`.
    pub fn require_checks(&self, base: &str) -> ForgeResult<()> {
        match self.branch_tip(base).and_then(|tip| self.base_checks(&tip, base)) {
            Err(ForgeError::Refused { status: 403, message }) => {
                let failure = Failure::new(Code::Setup, format!("the login of `gh` may not read checks: {message}"));
                let hint = "use a classic token, or an app's that may read checks, statuses and actions";
                Err(failure.with_hint(hint).into())
            }
            // Whatever needs the base says that it is missing.
            Ok(_) | Err(ForgeError::Refused { status: 404, .. }) => Ok(()),
            Err(other) => Err(other),
        }
    }

    fn checks_where(&self, commit: &str, counts: impl Fn(&WorkflowRun) -> bool) -> ForgeResult<Vec<Check>> {
        // First, so that the jobs are never older than their run's conclusion.
        let runs =
            match self.get_all(&format!("/actions/runs?head_sha={commit}"), |page: WorkflowRuns| page.workflow_runs) {
                Err(ForgeError::Refused { status: 404, .. }) => Vec::new(),
                runs => runs?,
            };
        let jobs = self.get_all(&format!("/commits/{commit}/check-runs"), |page: CheckRuns| page.check_runs)?;
        let statuses = self.get_all(&format!("/commits/{commit}/status"), |page: Statuses| page.statuses)?;
        let mut checks = of_runs(&runs, jobs, counts, |app| self.is_listed(&format!("{app}[bot]")));
        checks.extend(statuses.into_iter().map(of_status));
        checks.sort_by(|one, other| (&one.name, &one.url).cmp(&(&other.name, &other.url)));
        Ok(checks)
    }

    /// What led up to the failure of a check, as far as that may reach an agent.
    pub fn log(&self, check: &Check) -> ForgeResult<Option<String>> {
        let Some(id) = check.job.and_then(|job| job.id) else { return Ok(check.report.clone()) };
        match self.get_text(&format!("/actions/jobs/{id}/logs")) {
            Ok(log) => Ok(Some(end_of_log(&log))),
            // It has expired, or the job never began.
            Err(ForgeError::Refused { status: 404 | 410, .. }) => Ok(None),
            Err(other) => Err(other),
        }
    }

    /// Has the jobs of a pipeline that did not pass run again. Gives false if that is not allowed.
    pub fn run_again(&self, pipeline: u64) -> ForgeResult<bool> {
        match self.send::<IgnoredAny>("POST", &format!("/actions/runs/{pipeline}/rerun-failed-jobs"), &json!({})) {
            Ok(_) => Ok(true),
            Err(ForgeError::Refused { message, .. }) => Ok(message.contains("already running")),
            Err(other) => Err(other),
        }
    }
}

/// The checks that `jobs` and the workflow runs which `count` come to.
fn of_runs(
    runs: &[WorkflowRun],
    jobs: Vec<CheckRun>,
    counts: impl Fn(&WorkflowRun) -> bool,
    is_trusted_app: impl Fn(&str) -> bool,
) -> Vec<Check> {
    // A later run of a workflow stands in for an earlier one, which is often cancelled for it. One that was skipped, as
    // when a label set it off, says nothing about the earlier one.
    let stands_in = |later: &WorkflowRun, run: &WorkflowRun| {
        let is_same = (later.workflow_id, &later.event) == (run.workflow_id, &run.event);
        is_same && later.id > run.id && counts(later) && later.state() != CheckState::Skipped
    };
    let is_current = |run: &WorkflowRun| counts(run) && !runs.iter().any(|later| stands_in(later, run));
    let mut latest = BTreeMap::<_, CheckRun>::new();
    for job in jobs {
        let suite = job.check_suite.as_ref().map(|suite| suite.id);
        // Jobs of one workflow may share a name. An app that runs a check again only adds another.
        let is_job = runs.iter().any(|run| suite.is_some() && run.check_suite_id == suite);
        let key = (suite, job.name.clone(), is_job.then_some(job.id));
        if latest.get(&key).is_none_or(|known| known.id < job.id) {
            latest.insert(key, job);
        }
    }
    let mut checks = Vec::new();
    for ((suite, ..), job) in latest {
        let run = runs.iter().find(|run| suite.is_some() && run.check_suite_id == suite);
        if run.is_some_and(|run| !is_current(run)) {
            continue;
        }
        let app = job.app.and_then(|app| app.slug).unwrap_or_default();
        let state = match state_of(Some(&job.status), job.conclusion.as_deref()) {
            // Its workflow allows it to fail.
            CheckState::Failed | CheckState::Cancelled if run.is_some_and(|run| run.state() == CheckState::Passed) => {
                CheckState::Skipped
            }
            state => state,
        };
        let has_timed_out = job.conclusion.as_deref() == Some("timed_out");
        let said = [job.output.title, job.output.summary].into_iter().flatten().collect::<Vec<_>>().join("\n");
        checks.push(Check {
            name: label(&job.name),
            state,
            url: job.html_url.and_then(link),
            job: run.map(|run| Job { id: Some(job.id), has_timed_out, ..run.job() }),
            report: (state == CheckState::Failed && is_trusted_app(&app))
                .then(|| said.chars().take(REPORT_CHARS).collect()),
        });
    }
    // A job that needs another has no check run until that has ended, and a workflow that cannot start never has one.
    for run in runs.iter().filter(|run| is_current(run)) {
        let state = run.state();
        let is_shown = checks.iter().any(|it| it.state == state && it.job.is_some_and(|job| job.pipeline == run.id));
        if !is_shown && !matches!(state, CheckState::Passed | CheckState::Skipped) {
            let url = link(run.html_url.clone());
            checks.push(Check { name: label(&run.path), state, url, job: Some(run.job()), report: None });
        }
    }
    checks
}

impl WorkflowRun {
    fn state(&self) -> CheckState {
        state_of(self.status.as_deref(), self.conclusion.as_deref())
    }

    fn job(&self) -> Job {
        Job { id: None, pipeline: self.id, is_rerun: self.run_attempt.is_some_and(|n| n > 1), has_timed_out: false }
    }
}

fn state_of(status: Option<&str>, conclusion: Option<&str>) -> CheckState {
    match (status, conclusion) {
        (Some("waiting" | "action_required"), _) | (Some("completed"), Some("action_required")) => CheckState::Held,
        (Some("completed"), Some("success")) => CheckState::Passed,
        (Some("completed"), Some("skipped" | "neutral")) => CheckState::Skipped,
        (Some("completed"), Some("cancelled" | "stale")) => CheckState::Cancelled,
        (Some("completed"), _) => CheckState::Failed,
        _ => CheckState::Running,
    }
}

/// Its description is left out, since GitHub does not say here who wrote it.
fn of_status(status: Status) -> Check {
    let state = match status.state.as_str() {
        "success" => CheckState::Passed,
        "pending" => CheckState::Running,
        _ => CheckState::Failed,
    };
    Check { name: label(&status.context), state, url: status.target_url.and_then(link), job: None, report: None }
}

/// `url`, if it leads to a page.
fn link(url: String) -> Option<String> {
    let is_page = url.starts_with("https://") || url.starts_with("http://");
    (is_page && url.len() <= 500 && !url.contains(|c: char| c.is_whitespace() || c.is_control())).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::CheckState::*;
    use super::*;

    /// A run of the workflow `workflow`, whose suite has its id. An empty `conclusion` is one that is under way.
    fn run(id: u64, workflow: u64, branch: &str, conclusion: &str) -> WorkflowRun {
        let status = if conclusion.is_empty() { "in_progress" } else { "completed" };
        let run = json!({
            "id": id, "workflow_id": workflow, "path": "ci.yml", "event": "pull_request", "status": status,
            "conclusion": conclusion, "check_suite_id": id, "head_branch": branch, "html_url": "",
        });
        serde_json::from_value(run).unwrap()
    }

    fn job(id: u64, suite: u64, name: &str, conclusion: &str) -> CheckRun {
        let job = json!({
            "id": id, "name": name, "status": "completed", "conclusion": conclusion, "check_suite": {"id": suite},
            "app": {"slug": "other"}, "output": {"summary": "Said"},
        });
        serde_json::from_value(job).unwrap()
    }

    fn states<const N: usize>(runs: &[WorkflowRun], jobs: [CheckRun; N]) -> Vec<CheckState> {
        let checks = of_runs(runs, jobs.into(), |run| run.head_branch.as_deref() == Some("own"), |_| false);
        assert!(checks.iter().all(|check| check.report.is_none()));
        checks.iter().map(|check| check.state).collect()
    }

    #[test]
    fn a_workflow_counts_until_it_has_ended_and_also_without_jobs() {
        assert_eq!(states(&[run(1, 1, "own", "")], [job(10, 1, "build", "success")]), [Passed, Running]);
        assert_eq!(states(&[run(1, 1, "own", "startup_failure")], []), [Failed]);
        assert_eq!(states(&[run(1, 1, "own", "action_required")], []), [Held]);
    }

    #[test]
    fn only_a_later_run_of_the_same_workflow_stands_in_for_one() {
        let jobs = || [job(10, 1, "test", "failure"), job(20, 2, "test", "success")];
        assert_eq!(states(&[run(1, 1, "own", "failure"), run(2, 1, "own", "success")], jobs()), [Passed]);
        assert_eq!(states(&[run(1, 1, "own", "failure"), run(2, 2, "own", "success")], jobs()), [Failed, Passed]);
        assert_eq!(states(&[run(1, 1, "own", "failure"), run(2, 1, "strangers", "success")], jobs()), [Failed]);
        let skipped = [job(10, 1, "test", "failure"), job(20, 2, "test", "skipped")];
        assert_eq!(states(&[run(1, 1, "own", "failure"), run(2, 1, "own", "skipped")], skipped), [Failed, Skipped]);
    }

    #[test]
    fn an_apps_latest_check_counts_and_a_conclusion_that_is_not_known_is_no_pass() {
        assert_eq!(states(&[], [job(2, 5, "scan", "success"), job(1, 5, "scan", "failure")]), [Passed]);
        assert_eq!(states(&[], [job(1, 5, "a", "neutral"), job(2, 5, "b", "new_kind")]), [Skipped, Failed]);
    }
}
