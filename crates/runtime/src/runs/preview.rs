//! What a run would launch, worked out before it exists: for `--dry-run`, and to refuse a run that is bound to fail.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use rondo_machine::StepKind;
use rondo_spec::activity::{Activity, Kind};
use rondo_spec::config::{Config, Crew, Workflow};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Isolation, Step};
use rondo_spec::policy::ToolInfo;
use rondo_spec::task::Task;
use serde::Serialize;
use serde_json::Value;

use crate::definitions::{self, crews};
use crate::{Error, Result, Runtime, engine};

#[derive(Debug, Clone, Serialize)]
pub struct StepPreview {
    pub id: String,
    /// How many steps enclose it.
    pub depth: usize,
    pub kind: StepKind,
    pub activity: Option<String>,
    /// One for an agent, and one for each member of a loop activity.
    pub agents: Vec<AgentPreview>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct AgentPreview {
    /// Its id in a loop activity.
    pub member: Option<String>,
    /// Unset when the step's input decides it, or none can be found yet.
    pub crew: Option<String>,
    /// The provider, or a loop's harness.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub tools: Vec<String>,
    pub notes: Vec<String>,
}

/// A run that is to be created or reloaded.
pub(super) struct Planned<'a> {
    pub job: &'a FrozenJob,
    pub config: &'a Config,
    pub run_crew: Option<&'a str>,
    pub tasks: &'a [Task],
    /// Whether a run above it has a limit in dollars.
    pub cost_is_capped: bool,
}

struct Previewer<'a> {
    job: &'a FrozenJob,
    config: &'a Config,
    run_crew: Option<&'a str>,
    tasks: &'a [Task],
    registry: Vec<ToolInfo>,
    needs_prices: bool,
    warnings: &'a mut Vec<String>,
    steps: Vec<StepPreview>,
}

/// Lists the steps with their agents, and refuses a run whose agents could not be launched.
pub(super) fn preview(runtime: &Runtime, planned: Planned, warnings: &mut Vec<String>) -> Result<Vec<StepPreview>> {
    let Planned { job, config, run_crew, tasks, cost_is_capped } = planned;
    let registry = definitions::tool_registry(runtime)?;
    let needs_prices = cost_is_capped || job.job.budget.max_cost_usd.is_some();
    let mut previewer = Previewer { job, config, run_crew, tasks, registry, needs_prices, warnings, steps: Vec::new() };
    previewer.walk(&job.job.steps, 0)?;
    for name in job.job.hooks() {
        if let Some(activity) = job.activities.get(name) {
            previewer.agents(activity, &Value::Null)?;
        }
    }
    check_conversations(job, &previewer.steps)?;
    Ok(previewer.steps)
}

/// Refuses a step that is to go on in a conversation with another provider. One whose crew is decided later is checked
/// before its launch.
fn check_conversations(job: &FrozenJob, previews: &[StepPreview]) -> Result<()> {
    let provider_of = |id: &str| previews.iter().find(|step| step.id == id)?.agents.first()?.provider.as_ref();
    for step in job.job.all_steps() {
        let Some(name) = step.continues().and_then(|continues| continues.step.as_ref()) else { continue };
        let earlier = job.job.all_steps().find(|other| other.id == *name).and_then(Step::agent_of);
        if let (Some(then), Some(now)) = (earlier.and_then(|other| provider_of(&other.id)), provider_of(&step.id))
            && then != now
        {
            let message =
                format!("step `{}` runs on `{now}`, so it cannot continue `{name}`, which runs on `{then}`", step.id);
            return Err(
                Error::invalid(message).with_hint("give both steps crews of one provider, or remove `continue`")
            );
        }
    }
    Ok(())
}

impl Previewer<'_> {
    fn walk(&mut self, steps: &[Arc<Step>], depth: usize) -> Result<()> {
        for step in steps {
            let kind = StepKind::of_step(self.job, step);
            let mut preview = StepPreview { id: step.id.clone(), depth, kind, activity: None, agents: Vec::new() };
            if let Body::Call(call) = &step.body
                && let Some(activity) = self.job.activity(&call.target)
            {
                preview.activity = Some(activity.name.clone());
                let input = call.input.as_ref().map_or(&Value::Null, |input| input.source());
                let named = |error: Error| Error { message: format!("step `{}`: {}", step.id, error.message), ..error };
                preview.agents = self.agents(activity, input).map_err(named)?;
            }
            self.steps.push(preview);
            self.walk(step.children(), depth + 1)?;
        }
        Ok(())
    }

    /// The agents that an activity would launch. `input` is the step's `default_input` as written.
    fn agents(&mut self, activity: &Activity, input: &Value) -> Result<Vec<AgentPreview>> {
        match &activity.kind {
            Kind::Agent(agent) => {
                let names_tasks = ["task_id", "task", "task_ids"].iter().any(|key| input.get(key).is_some());
                // With several tasks, a step that names its own may get only some of their requirements.
                let tasks = if names_tasks && self.tasks.len() > 1 { &[] } else { self.tasks };
                let policy = crews::policy(agent, tasks, &self.registry)?;
                let mut preview = AgentPreview { tools: policy.tools, notes: policy.notes, ..AgentPreview::default() };
                let step_crew = input["crew"].as_str();
                let decided_later = input.as_str().or(step_crew).is_some_and(|text| text.contains("{{"));
                if !decided_later {
                    match crews::named(self.config, step_crew, self.run_crew, tasks, agent)? {
                        Some((name, crew)) => {
                            for other in &crew.fallback {
                                if let Ok(fallback) = self.config.crew(other) {
                                    self.describe(&mut AgentPreview::default(), other.clone(), &fallback)?;
                                }
                            }
                            self.describe(&mut preview, name, &crew)?;
                        }
                        None if names_tasks => {}
                        None => self.warn(format!("{}; agent steps will fail", crews::none_found().message)),
                    }
                }
                Ok(vec![preview])
            }
            Kind::Loop(_) => {
                let cast = &self.job.casts[&activity.id];
                let mut previews = Vec::new();
                for player in cast.roles.iter() {
                    let mut preview = AgentPreview { member: Some(player.id.clone()), ..AgentPreview::default() };
                    match crews::for_harness(self.config, cast.harness, player) {
                        Some((name, crew)) => self.describe(&mut preview, name, &crew)?,
                        None if player.endpoint.as_ref().is_some_and(|model| model.price.is_some()) => {}
                        None => self.refuse_unpriced("models", &player.requested_model)?,
                    }
                    preview.provider = Some(cast.harness.name().into());
                    preview.model = Some(player.requested_model.clone());
                    previews.push(preview);
                }
                Ok(previews)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn describe(&mut self, preview: &mut AgentPreview, name: String, crew: &Crew) -> Result<()> {
        if !rondo_agents::knows_cost(crew) {
            self.refuse_unpriced("crews", &name)?;
        }
        // A worker has its own variables, and looks at them before each launch.
        if self.config.temporal.is_none() {
            rondo_agents::check_route(&name, crew, &self.config.execution.env)?;
            let (setting, workflow) = (self.config.execution.sandbox, &self.config.workflow);
            rondo_exec::confine::choose(setting, Some(crew.provider))?;
            if workflow.check.is_some() || workflow.setup.is_some() {
                rondo_exec::confine::choose(setting, None)?;
            }
        }
        // Only a warning: the step may be skipped, and a resume loses nothing once the program is installed.
        if engine::configured(self.config).runs_agents_here()
            && let Err(missing) = rondo_agents::locate(crew)
        {
            self.warn(missing.message);
        }
        preview.crew = Some(name);
        preview.provider = Some(crew.provider.name().into());
        preview.model.clone_from(&crew.model);
        preview.effort = crew.effort.map(|effort| effort.name().into());
        Ok(())
    }

    fn refuse_unpriced(&self, table: &str, name: &str) -> Result<()> {
        if !self.needs_prices {
            return Ok(());
        }
        Err(Error::refused(format!("`max_cost_usd` cannot be kept, because `{name}` has no known price")).with_hint(format!(
            "set `price = {{ input = …, output = … }}` (US dollars per million tokens) under `[{table}.\"{name}\"]` in config.toml, \
             or use `max_tokens`"
        )))
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// A warning if the job makes a worktree of a Node project, and nothing brings its packages there. Other ecosystems
/// fetch theirs by themselves.
pub(super) fn missing_setup(job: &FrozenJob, workflow: &Workflow, root: &Path) -> Option<String> {
    let is_worktree_setup = |kind: &Kind| matches!(kind, Kind::Action(action) if action.action == "worktree_setup");
    let makes_worktree = job.isolation == Isolation::Worktree
        || job.job.has_isolated_steps()
        || job.all_activities().any(|activity| is_worktree_setup(&activity.kind));
    let lacks_packages = workflow.setup.is_none() && root.join("node_modules").is_dir();
    (makes_worktree && lacks_packages).then(|| {
        "no `[workflow] setup` is set, so tests and git hooks run in a worktree without your installed packages; \
         `rondo init` proposes one"
            .into()
    })
}

/// The names of this process's variables that the run's steps would get, beyond those that every process has.
pub(super) fn variables_in_use(job: &FrozenJob, config: &Config, steps: &[StepPreview]) -> Vec<String> {
    let env = &config.execution.env;
    let players = job.casts.values().flat_map(|cast| cast.roles.iter());
    let keys = players.filter_map(|player| player.endpoint.as_ref()?.api_key_env.as_ref());
    let mut names: BTreeSet<&str> = env.pass.iter().chain(&env.secrets).chain(keys).map(String::as_str).collect();
    if steps.iter().any(|step| !step.agents.is_empty()) {
        names.extend(rondo_agents::setting_variables().into_iter().filter(|name| !name.starts_with("XDG_")));
    }
    names
        .into_iter()
        .filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
        .map(String::from)
        .collect()
}
