//! Who runs an agent, and with which of Rondo's tools.

use std::collections::BTreeSet;

use rondo_machine::{Code, Failure};
use rondo_spec::activity::Agent;
use rondo_spec::config::{Config, Crew, ModelConfig, Provider};
use rondo_spec::frozen::Player;
use rondo_spec::loops::Harness;
use rondo_spec::policy::{self, Effective, ToolInfo};
use rondo_spec::suggest::listed;
use rondo_spec::task::Task;

/// Chooses an agent's crew: the step's, the run's, the tasks', or the default. With none of those it is the activity's
/// own provider, or the first vendor's CLI on `PATH`.
pub fn named(
    config: &Config,
    of_step: Option<&str>,
    of_run: Option<&str>,
    tasks: &[Task],
    agent: &Agent,
) -> Result<Option<(String, Crew)>, Failure> {
    let lookup = |name: &str| match config.crew(name) {
        Ok(crew) => Ok((name.to_owned(), crew)),
        Err(error) => Err(Failure::new(Code::Setup, error.to_string())),
    };
    if let Some(name) = [of_step, of_run].into_iter().flatten().find(|name| !name.is_empty()) {
        return lookup(name).map(Some);
    }
    let of_tasks: BTreeSet<_> = tasks.iter().filter_map(|task| task.crew.as_deref()).collect();
    if of_tasks.len() > 1 {
        return Err(Failure::new(Code::Setup, format!("the tasks ask for different crews: {}", listed(of_tasks)))
            .with_hint("run them apart, or choose one with `--crew`"));
    }
    if let Some(name) = of_tasks.first().copied().or(config.workflow.default_crew.as_deref()) {
        return lookup(name).map(Some);
    }
    let on_path = || Provider::VENDORS.map(Provider::name).into_iter().find(|name| which::which(name).is_ok());
    let Some(name) = agent.provider.as_deref().or_else(on_path) else { return Ok(None) };
    let (name, crew) = lookup(name)?;
    Ok(Some((name, Crew { model: crew.model.or(agent.model.clone()), effort: crew.effort.or(agent.effort), ..crew })))
}

/// The failure of an agent for which [`named`] finds no crew.
pub fn none_found() -> Failure {
    Failure::new(Code::Setup, "no crew is configured, and none of claude, codex, gemini or opencode is on PATH")
        .with_hint("install one (`npm install -g @anthropic-ai/claude-code`), or declare a crew in config.toml; for agents on workers, set `[workflow] default_crew`")
}

/// The crew for a turn on a CLI harness: the one named after its vendor, with the frozen model.
pub fn for_harness(config: &Config, harness: Harness, player: &Player) -> Option<(String, Crew)> {
    let provider = harness.provider()?;
    let declared = config.crew(provider.name()).ok().filter(|crew| crew.provider == provider);
    // Another crew could not take the frozen model.
    let crew = Crew {
        model: Some(player.requested_model.clone()),
        fallback: Vec::new(),
        ..declared.unwrap_or_else(|| Crew::of(provider))
    };
    Some((provider.name().into(), crew))
}

/// The crew with another model. Its price was that of its own.
pub fn with_model(crew: Crew, model: &str) -> Crew {
    if crew.model.as_deref() == Some(model) {
        return crew;
    }
    Crew { model: Some(model.into()), price: None, ..crew }
}

/// The tools that an agent gets, given what its tasks require.
pub fn policy(agent: &Agent, tasks: &[Task], registry: &[ToolInfo]) -> Result<Effective, Failure> {
    let requirements: Vec<_> = tasks.iter().map(Task::requirements).collect();
    policy::effective(&agent.policy, &requirements, registry)
        .map_err(|refusal| Failure::new(Code::Policy, refusal.to_string()))
}

/// Names the account that a crew spends from. Crews that differ only in model or effort share a login, and so a quota.
/// The name is a hash, since `env` may hold keys.
pub fn account(crew: &Crew) -> String {
    rondo_store::digest(format!("{} {:?} {:?}", crew.provider.name(), crew.command, crew.env).as_bytes())
}

/// Names the account that calls to a model's API spend from.
pub fn model_account(model: &ModelConfig) -> String {
    rondo_store::digest(format!("{:?} {:?} {:?}", model.api, model.base_url, model.api_key_env).as_bytes())
}
