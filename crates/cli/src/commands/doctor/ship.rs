//! Whether a change could be checked, committed and delivered.

use rondo_git::Repo;
use rondo_machine::Failure;
use rondo_runtime::Result;
use rondo_runtime::backlog::Delivery;
use rondo_runtime::engine::Trial;
use rondo_spec::config::Config;

use super::{Finding, Status};
use crate::app::App;
use crate::terminal::{self, Tone};

pub(super) fn findings(config: &Config, trial: &Trial, app: &App) -> Vec<Finding> {
    let fault = Status::of_fault_here(config);
    let mut findings = Vec::from_iter(trial.commits().err().map(|failure| fault.of_failure("commits", failure)));
    // Plain jobs and `--mode local` work all the same.
    findings.push(delivery(config, app).unwrap_or_else(|error| Status::Warning.of_error("delivery", error)));
    let check = check(config, trial, app);
    // The hook may need what `setup` installs.
    if matches!(check.status, Status::Ok | Status::Absent) {
        findings.extend(trial.message().err().map(|failure| Status::Warning.of_failure("commit message", failure)));
    }
    findings.push(check);
    findings
}

/// Whether `setup` works and the check passes on the base.
fn check(config: &Config, trial: &Trial, app: &App) -> Finding {
    let what = match (&config.workflow.setup, &config.workflow.check) {
        (None, None) => {
            return Status::Absent.of("check", "none in `[workflow]`, so a ship lands what its review approves");
        }
        (Some(_), None) => "`setup` works",
        (None, Some(_)) => "the check passes",
        (Some(_), Some(_)) => "`setup` works and the check passes",
    };
    if !app.global.json {
        terminal::note(Tone::Faint.on("Trying the base in a clean folder; `--quick` leaves that out."));
    }
    match trial.base() {
        Ok(base) => Status::Ok.of("check", format!("{what} on `{base}`, in a clean folder")),
        Err(failure) => {
            // There is no run here.
            let hint = failure.hint.as_ref().map(|hint| hint.replace(", then resume the run", ""));
            Status::of_fault_here(config).of_failure("check", Failure { hint, ..failure })
        }
    }
}

/// Where a ship without `--mode` goes. Fails if it would be refused.
fn delivery(config: &Config, app: &App) -> Result<Finding> {
    let repo = Repo::open(&app.workspace.root)?;
    let detail = match Delivery::by_default(config, &repo)? {
        Delivery::Local => "A ship merges into the base branch.".into(),
        Delivery::Pr => repo.require_forge(&config.workflow.pull_requests).map_err(Failure::from)?.destination()?,
    };
    Ok(Status::Ok.of("delivery", detail))
}
