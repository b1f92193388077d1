//! What `--crew`, `--model` and `--note` do to the steps that follow. One that would do nothing is refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_machine::{PartKind, StepKind, StepPath};
use rondo_spec::Object;
use rondo_spec::activity::Kind;
use rondo_spec::config::Config;
use rondo_spec::frozen::{Cast, FrozenJob, Player};
use rondo_spec::job::{Body, Step, descend};
use rondo_spec::loops::Harness;

use super::start::Start;
use super::{NewFork, Origin};
use crate::definitions::crews;
use crate::runs::preview::{Planned, preview, variables_in_use};
use crate::runs::step_secrets::Survey;
use crate::runs::{Input, merge_input};
use crate::{Error, Result, engine, tasks};

/// A fork that has been checked, and is not stored yet.
pub(super) struct Draft {
    pub job: Arc<FrozenJob>,
    pub input: Object,
    /// The run's crew.
    pub crew: Option<String>,
    /// The crew of the turns of loop activities.
    pub loop_crew: Option<String>,
    pub model: Option<String>,
    /// The step that gets the note, and the crew whichever it names.
    pub named: StepPath,
    pub variables: Vec<String>,
    pub warnings: Vec<String>,
}

impl Origin<'_> {
    /// Settles the job and the agents of the fork that has `crew`.
    pub(super) fn draft(
        &self,
        new: &NewFork,
        crew: Option<&str>,
        job: &Arc<FrozenJob>,
        start: &Start,
    ) -> Result<Draft> {
        let Self { runtime, run, workspace, config, .. } = self;
        if let Some(name) = crew {
            config.crew(name).map_err(Error::invalid)?;
        }
        let finished = self.finished_before(job, start);
        let following: Vec<_> =
            job.job.all_steps().filter(|step| !finished.contains(&step.id)).map(Arc::as_ref).collect();
        let named = self.named_step(new, job, start)?;
        let run_crew = crew.or(run.setup.crew.as_deref());
        let takers: Vec<_> = following.iter().filter(|step| takes_crew(job, step, &start.named)).collect();
        let starts_children = |step: &&Step| job.called_by(step).is_some_and(|activity| activity.starts_run());
        let reaches_agents = !takers.is_empty() || following.iter().any(starts_children);
        if crew.is_some() && !reaches_loops(job, &following, &start.named)? && !reaches_agents {
            return Err(Error::invalid(
                "`--crew` would change nothing, since no agent that follows takes the run's crew",
            )
            .with_hint("fork from an agent step or a loop activity"));
        }

        let job = match &new.model {
            Some(model) => {
                let recast = with_model(job, &following, model, config)?;
                let has_loop = following.iter().any(|step| matches!(kind_of(job, step), Some(Kind::Loop(_))));
                if !reaches_agents && !has_loop {
                    return Err(Error::invalid("`--model` would change nothing, since no agent follows that takes it")
                        .with_hint("fork from an agent step or a loop activity"));
                }
                Arc::new(recast)
            }
            None => job.clone(),
        };
        // A model was chosen for its crew, and another crew may not know it.
        let inherited = run.setup.fork.as_ref().filter(|_| crew.is_none()).and_then(|fork| fork.model.clone());
        let model = new.model.clone().or(inherited);

        let tasks = tasks::of_step(runtime, workspace, &serde_json::Value::Null, &run.setup.tasks)?;
        let given = Input { values: runtime.load(run.setup.input.as_ref())?, text: Vec::new() };
        let input = merge_input(&job, &given, crew, &[])?;
        let mut warnings = config.warnings.clone();
        let planned = Planned { job: &job, config, run_crew, tasks: &tasks, cost_is_capped: false };
        let steps = preview(runtime, planned, &mut warnings)?;
        if let (Some(model), Some(_)) = (&model, job.job.budget.max_cost_usd) {
            let agents = steps
                .iter()
                .filter(|step| takers.iter().any(|taker| taker.id == step.id))
                .flat_map(|step| &step.agents);
            for name in agents.filter_map(|agent| agent.crew.as_ref()) {
                if config.crew(name).is_ok_and(|crew| !rondo_agents::knows_cost(&crews::with_model(crew, model))) {
                    return Err(Error::refused(format!(
                        "`max_cost_usd` cannot be kept, because `{model}` has no known price"
                    ))
                    .with_hint("declare a crew with that `model` and its `price`, and fork with `--crew`"));
                }
            }
        }
        let finished = Vec::from_iter(finished);
        let secrets = Survey { runtime, workspace, config, scope: &run.setup.scope }.check(&job, &finished)?;
        warnings.extend(secrets.warnings);
        let mut variables = secrets.names;
        variables.extend(variables_in_use(&job, config, &steps));
        let loop_crew = crew.map(String::from).or_else(|| run.setup.fork.as_ref()?.loop_crew.clone());
        let (crew, variables) = (run_crew.map(String::from), Vec::from_iter(variables));
        Ok(Draft { job, input, crew, loop_crew, model, named, variables, warnings })
    }

    /// The ids of the steps that the fork will not run: the top-level ones that it keeps, and those inside them.
    fn finished_before(&self, job: &FrozenJob, start: &Start) -> BTreeSet<String> {
        let is_kept = |step: &&Arc<Step>| {
            let ended = self.past.find(&step.id).and_then(|step| step.ended);
            let holds_start = |path: &StepPath| path.has_step(&step.id);
            start
                .kept
                .as_ref()
                .is_some_and(|kept| ended.is_some_and(|at| kept.cut.keeps(at)) && !holds_start(&kept.point.step))
        };
        let kept = job.job.steps.iter().filter(is_kept);
        kept.flat_map(|step| descend(std::slice::from_ref(step))).map(|step| step.id.clone()).collect()
    }

    /// The step that a note is for. In a fork of the whole run, that is the first to hold an agent.
    fn named_step(&self, new: &NewFork, job: &FrozenJob, start: &Start) -> Result<StepPath> {
        if new.note.is_none() {
            return Ok(start.named.clone());
        }
        let Some(kept) = &start.kept else {
            let first = job.job.all_steps().find(|step| is_agent(job, step));
            return first
                .map(|step| step.id.as_str().into())
                .ok_or_else(|| Error::invalid("the job has no agent to give the note to").about("note"));
        };
        // A part of a loop activity is no step of the job, so the step around it counts.
        let mut ids = kept.point.step.segments().rev().map(|segment| segment.id);
        let step = ids.find_map(|id| job.job.all_steps().find(|step| step.id == id));
        let is_bookkeeping = PartKind::of(StepKind::Turn, &kept.point.step)
            .is_some_and(|part| !part.is_turn() && step.is_some_and(|step| step.id != kept.point.step.name()));
        if is_bookkeeping || !takes_note(job, Some(&kept.point.step)) {
            return Err(Error::invalid(format!("step `{}` has no agent to give the note to", kept.point.step))
                .with_hint("name an agent's step with `--from`, or leave out `--note`")
                .about("note"));
        }
        Ok(start.named.clone())
    }
}

/// Whether the job has an agent or, with `from`, whether that step holds one.
pub(super) fn takes_note(job: &FrozenJob, from: Option<&StepPath>) -> bool {
    let Some(from) = from else { return job.job.all_steps().any(|step| is_agent(job, step)) };
    let step = from.segments().rev().find_map(|segment| job.job.all_steps().find(|step| step.id == segment.id));
    step.is_some_and(|step| descend(std::slice::from_ref(step)).any(|step| is_agent(job, step)))
}

fn is_agent(job: &FrozenJob, step: &Step) -> bool {
    matches!(kind_of(job, step), Some(Kind::Agent(_) | Kind::Loop(_)))
}

fn kind_of<'a>(job: &'a FrozenJob, step: &'a Step) -> Option<&'a Kind> {
    job.called_by(step).map(|activity| &activity.kind)
}

/// Whether the step is an agent that may take the run's crew: it is the named one, or writes out none of its own.
fn takes_crew(job: &FrozenJob, step: &Step, named: &StepPath) -> bool {
    let (Some(Kind::Agent(_)), Body::Call(call)) = (kind_of(job, step), &step.body) else { return false };
    let own = call.input.as_ref().and_then(|input| input.source()["crew"].as_str());
    step.id == named.name() || own.is_none_or(|own| own.is_empty() || own.contains("{{"))
}

/// Whether a fork's crew takes a turn of a loop activity among `following`. Fails for one that it is meant for and cannot
/// take.
fn reaches_loops(job: &FrozenJob, following: &[&Step], named: &StepPath) -> Result<bool> {
    let mut reaches = false;
    for step in following {
        let Some(activity) = job.called_by(step) else { continue };
        let (Kind::Loop(spec), Some(cast)) = (&activity.kind, job.casts.get(&activity.id)) else { continue };
        if !spec.roles.iter().any(|member| engine::takes_forks_crew(spec, &member.id, named.has_step(&step.id))) {
            continue;
        }
        if cast.harness == Harness::Louie {
            return Err(Error::invalid(format!(
                "`--crew` cannot reach `{}`, a loop activity whose `louie` harness calls a model's API and no crew",
                step.id
            ))
            .with_hint("fork with `--model` in its place"));
        }
        reaches = true;
    }
    Ok(reaches)
}

/// The job with `model` for each agent of a loop activity among `following` that names none, as `rondo run` gives it.
fn with_model(job: &FrozenJob, following: &[&Step], model: &str, config: &Config) -> Result<FrozenJob> {
    let mut recast = job.clone();
    recast.job.scope.model_id = Some(model.into());
    for activity in following.iter().filter_map(|step| job.called_by(step)) {
        let (Kind::Loop(spec), Some(cast)) = (&activity.kind, job.casts.get(&activity.id)) else { continue };
        let roles = cast.roles.try_map(|player| {
            let member = spec.roles.iter().find(|member| member.id == player.id);
            if spec.scope.model_id.is_some() || member.is_some_and(|member| member.model_id.is_some()) {
                return Ok(player.clone());
            }
            let endpoint = if cast.harness == Harness::Louie { config.endpoint(model) } else { None };
            if cast.harness == Harness::Louie && endpoint.is_none() {
                return Err(Error::refused(format!(
                    "the `louie` harness does not know where model `{model}` is served"
                ))
                .with_hint(format!("add [models.{model:?}] to config.toml")));
            }
            Ok(Player { requested_model: model.into(), endpoint, ..player.clone() })
        })?;
        recast.casts.insert(activity.id.clone(), Arc::new(Cast { harness: cast.harness, roles }));
    }
    Ok(recast)
}
