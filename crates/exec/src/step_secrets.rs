//! The variables that a step's `secrets` names: who may have them, and their values.

use rondo_machine::{Code, Failure, Work};
use rondo_sandbox::{SHORTEST_SECRET, Secret};
use rondo_spec::activity::Kind;
use rondo_spec::config::Env;
use rondo_spec::withheld::Strength;

use crate::Request;
use crate::actions::local_shell;

/// The values that `names` have in this process.
pub fn values(names: &[String]) -> impl Iterator<Item = Secret> {
    names.iter().filter_map(|name| Some((std::env::var(name).ok()?, Strength::Real)))
}

/// Fails if a variable in `env.secrets` has a value in this process that is too short to be masked.
pub fn require_maskable(env: &Env) -> Result<(), Failure> {
    env.secrets.iter().try_for_each(|name| require_long_enough(name, &std::env::var(name).unwrap_or_default()))
}

fn require_long_enough(name: &str, value: &str) -> Result<(), Failure> {
    if !(1..SHORTEST_SECRET).contains(&value.trim().len()) {
        return Ok(());
    }
    let message = format!(
        "the secret {name} has fewer than {SHORTEST_SECRET} characters, so it could not be kept out of logs and commits"
    );
    Err(Failure::new(Code::Setup, message)
        .with_hint("give it a longer value. If it need not stay secret, list it in `[execution] env.pass` instead"))
}

/// Fails unless this process has the variable, with a value that can be masked.
pub fn require_set(name: &str) -> Result<(), Failure> {
    match std::env::var(name) {
        Ok(value) if !value.is_empty() => require_long_enough(name, &value),
        Err(std::env::VarError::NotUnicode(_)) => {
            Err(Failure::new(Code::Setup, format!("the secret {name} is not UTF-8, so it could not be masked")))
        }
        _ => Err(Failure::new(Code::Setup, format!("the secret {name} is not set")).with_hint(format!(
            "export {name} for the process that runs the step: your shell, the server or the worker"
        ))),
    }
}

/// Fails if a step of this kind would give the variable to an agent or to its code, and the user has not allowed that.
/// A job may come from a repository, which must not choose what agents get.
pub fn require_allowed(name: &str, kind: &Kind, env: &Env) -> Result<(), Failure> {
    let is_authors_own = matches!(kind, Kind::Action(call) if call.action == local_shell::ACTION.info.name);
    if is_authors_own || env.agent_secrets.iter().chain(&env.pass).chain(&env.secrets).any(|listed| listed == name) {
        return Ok(());
    }
    let all: Vec<_> = env.agent_secrets.iter().map(String::as_str).chain([name]).collect();
    Err(Failure::new(
        Code::Setup,
        format!("the secret {name} would reach an agent or its code, which you have not allowed"),
    )
    .with_hint(format!("to allow it, set `env.agent_secrets = {all:?}` under `[execution]` in your config.toml")))
}

/// Fails unless the launch can and may have all its secrets.
pub(crate) fn require(request: &Request) -> Result<(), Failure> {
    let activity = match &request.launch.work {
        Work::Activity(activity) => activity,
        Work::Loop(work) => &work.activity,
        Work::RecordFiles | Work::Worktree | Work::Chore(_) => return Ok(()),
    };
    let env = &request.execution.env;
    require_maskable(env)?;
    let of_crew = request.agent.iter().flat_map(|call| &call.crew.env);
    for (name, value) in of_crew.filter(|(name, _)| env.secrets.contains(name)) {
        require_long_enough(name, value)?;
    }
    for name in &request.launch.secrets {
        require_allowed(name, &activity.kind, env)?;
        require_set(name)?;
    }
    Ok(())
}
