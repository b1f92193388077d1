//! Whether each crew's program is there, and has a login.

use std::collections::BTreeSet;

use rondo_machine::Failure;
use rondo_runtime::engine::Trial;
use rondo_spec::config::{Config, Crew, Provider};

use super::{Finding, Status};
use crate::terminal::format;

/// One finding for each crew. With a `trial` their programs are started, and with `calls` their models are asked too.
pub(super) fn findings(config: &Config, trial: Option<&Trial>, calls: bool) -> Vec<Finding> {
    let default = config.workflow.default_crew.as_deref();
    let declared: BTreeSet<_> =
        config.crews.keys().chain(config.unavailable_crews.keys()).map(String::as_str).chain(default).collect();
    let vendors = Provider::VENDORS.map(Provider::name);
    let is_installed = |name: &&str| config.crew(name).is_ok_and(|crew| rondo_agents::locate(&crew).is_ok());
    let ships = default.or_else(|| vendors.into_iter().find(is_installed));
    let finding = |name: &str| {
        let label = format!("crew {name}{}", if default == Some(name) { " (default)" } else { "" });
        let fault = if ships == Some(name) { Status::of_fault_here(config) } else { Status::Warning };
        let (program, crew) = match config.crew(name).map(|crew| (rondo_agents::locate(&crew), crew)) {
            Ok((Ok(program), crew)) => (program, crew),
            Ok((Err(_), _)) if !declared.contains(name) => return Status::Absent.of(label, "not on PATH"),
            Ok((Err(failure), _)) => return fault.of_error(label, failure),
            Err(error) => return fault.of(label, error),
        };
        match trial.map_or(Ok(None), |trial| login(trial, name, &crew, calls)) {
            Ok(login) => {
                let effort = crew.effort.map(|effort| effort.name().into());
                let is_chosen = default.is_none() && ships == Some(name);
                let chosen = is_chosen.then(|| "the default as the first on PATH".into());
                let facts = [Some(program.display().to_string()), crew.model, effort, login, chosen];
                Status::Ok.of(label, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
            }
            Err(failure) => fault.of_failure(label, failure),
        }
    };
    let undeclared = vendors.into_iter().filter(|name| !declared.contains(name));
    let mut findings: Vec<_> = declared.iter().copied().chain(undeclared).map(finding).collect();
    if findings.iter().all(|finding| finding.status == Status::Absent) {
        let hint = "install one (`npm install -g @anthropic-ai/claude-code`), or declare a crew in config.toml";
        findings
            .push(Status::Warning.of("agents", "no agent CLI was found, so agent steps cannot run").with_hint(hint));
    }
    findings
}

/// What can be said of the crew's login.
fn login(trial: &Trial, name: &str, crew: &Crew, calls: bool) -> Result<Option<String>, Failure> {
    if calls {
        return Ok(Some(format!("answered for {}", format::usage(trial.call(name, crew)?.into()))));
    }
    trial.login(name, crew)?;
    // Such a program has no way to tell.
    Ok(if crew.provider == Provider::Command { None } else { Some("has a login (`--call` tries it)".into()) })
}
