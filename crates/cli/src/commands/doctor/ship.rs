//! Whether a change could be checked and committed.

use rondo_machine::Failure;
use rondo_runtime::engine::Trial;
use rondo_spec::config::Config;

use super::{Finding, Status};
use crate::app::App;
use crate::terminal::{self, Tone};

pub(super) fn findings(config: &Config, trial: &Trial, app: &App) -> Vec<Finding> {
    let fault = Status::of_fault_here(config);
    let mut findings = Vec::from_iter(trial.commits().err().map(|failure| fault.of_failure("commits", failure)));
    let what = match (&config.workflow.setup, &config.workflow.check) {
        (None, None) => {
            findings.push(Status::Absent.of("check", "none in `[workflow]`, so a ship lands what its review approves"));
            return findings;
        }
        (Some(_), None) => "`setup` works",
        (None, Some(_)) => "the check passes",
        (Some(_), Some(_)) => "`setup` works and the check passes",
    };
    if !app.global.json {
        terminal::note(Tone::Faint.on("Trying the base in a clean folder; `--quick` leaves that out."));
    }
    findings.push(match trial.base() {
        Ok(base) => Status::Ok.of("check", format!("{what} on `{base}`, in a clean folder")),
        Err(failure) => {
            // There is no run here.
            let hint = failure.hint.as_ref().map(|hint| hint.replace(", then resume the run", ""));
            fault.of_failure("check", Failure { hint, ..failure })
        }
    });
    findings
}
