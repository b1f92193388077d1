//! Freezing: a job with its activities, personas, harnesses and models settled for one run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::read::{ACTIVITY_PREFIX, Model, step_id_from};
use super::{Catalog, DefinitionKind, Error, Refusal, Resolved};
use crate::activity::{Activity, Agent, Kind};
use crate::config::Config;
use crate::diagnostic::{Diagnostic, Severity, one_of};
use crate::frozen::{Cast, FORMAT, FrozenJob, Player, RELEASING};
use crate::job::{Body, Call, Job, MergeBack, Step, Target};
use crate::loops::{Harness, LoopActivity, Member, Scope};
use crate::suggest::did_you_mean;
use crate::verdict::{self, Children};

/// The name of the activity to which `land` sends a change back.
const REPAIR: &str = "land_repair";

/// What a run is made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runnable<'a> {
    /// A name or id.
    Job(&'a str),
    /// A name or id. It runs as the one step of a job named `activity:NAME`, which has no limit on runs.
    Activity(&'a str),
    /// The path of an origin: its one job or, when it has none, its one activity.
    File(&'a str),
}

impl<'a> Runnable<'a> {
    /// `activity:NAME`, or else a job. The name of a frozen job leads back to its definition this way.
    pub fn named(name: &'a str) -> Self {
        name.strip_prefix(ACTIVITY_PREFIX).map_or(Self::Job(name), Self::Activity)
    }
}

impl Catalog {
    /// Settles a job for one run, and gives the warnings of the job and of all that it uses. `pipeline` wins over the
    /// job's own `harness` and `model_id`. Whether the job may start (`disabled`, `subroutine`) is left to the caller.
    pub fn freeze(
        &self,
        what: Runnable<'_>,
        pipeline: &Scope,
        config: &Config,
    ) -> Result<(FrozenJob, Vec<Diagnostic>), Error> {
        let root = Resolved::Definition(match what {
            Runnable::Job(key) => self.locate(DefinitionKind::Job, key)?,
            Runnable::Activity(key) => self.locate(DefinitionKind::Activity, key)?,
            Runnable::File(path) => self.runnable_in(path)?,
        });
        let used = self.with_uses([root]);
        let mut diagnostics = self.diagnostics(&used);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::Invalid(diagnostics));
        }
        let (mut job, mut activities) = match self.model(root) {
            Some(Model::Job(job)) => (Job::clone(job), BTreeMap::new()),
            Some(Model::Activity(activity)) => {
                (alone(activity), BTreeMap::from([(activity.name.clone(), activity.clone())]))
            }
            _ => return Err(Error::Invalid(diagnostics)),
        };
        self.refuse_inactive(&used)?;
        diagnostics.extend(self.hiding_warnings(&used));
        diagnostics.dedup();
        job.scope = pipeline.or(&job.scope);

        let called = job.all_steps().filter_map(|step| match step.target()? {
            Target::Catalog(name) => Some(name),
            Target::Inline(_) => None,
        });
        for name in job.hooks().chain(called) {
            if !activities.contains_key(name) {
                activities.insert(name.clone(), self.activity(name)?.clone());
            }
        }

        let outer = job.scope.or(&config.user);
        let mut casts = BTreeMap::new();
        for activity in activities.values().chain(job.inline_activities()) {
            if let Kind::Loop(spec) = &activity.kind {
                casts.insert(activity.id.clone(), Arc::new(self.cast(&activity.name, spec, &outer, config)?));
            }
        }
        let isolation = self.isolation_of(&job);
        let mut frozen = FrozenJob {
            format: FORMAT,
            job,
            isolation,
            activities,
            casts,
            repair: None,
            must_pass: BTreeSet::new(),
            binding_reviews: BTreeSet::new(),
            calls_before_release: BTreeSet::new(),
            leaves_work_behind: false,
        };
        let releases =
            |step: &Arc<Step>| frozen.runs_action(step, &RELEASING) || self.releases_own_folder_through_child(step);
        frozen.leaves_work_behind = frozen.job.isolation_is_implied && !frozen.job.all_steps().any(releases);
        let unheeded = verdict::unheeded(&frozen, Children::Apart(&|step| self.may_release_through_child(step)));
        (frozen.must_pass, frozen.binding_reviews) = (unheeded.must_pass, unheeded.binding_reviews);
        frozen.calls_before_release = unheeded.calls_before_release;
        if let Some(repair) = self.repair(&frozen)? {
            frozen.activities.insert(REPAIR.into(), repair);
            frozen.repair = Some(REPAIR.into());
        }
        Ok((frozen, diagnostics))
    }

    /// The activity that mends what the job's `land` steps and merges send back. It is the job's first agent that may write, with
    /// another instruction, so that a repair has no model or tool that the job's author did not choose.
    fn repair(&self, frozen: &FrozenJob) -> Result<Option<Arc<Activity>>, Error> {
        let takes_repairs =
            |step: &Arc<Step>| frozen.may_send_back(step) || step.isolation == Some(MergeBack::OrRepair);
        let Some((_, author)) = frozen.author().filter(|_| frozen.job.all_steps().any(takes_repairs)) else {
            return Ok(None);
        };
        let repair = self.activity(REPAIR)?;
        Ok(Some(match &repair.kind {
            Kind::Agent(Agent { instruction, .. }) => {
                let instruction =
                    format!("{instruction}\nThe change was made under this instruction:\n\n{}", author.instruction);
                Arc::new(Activity {
                    kind: Kind::Agent(Agent { instruction, ..author.clone() }),
                    ..Activity::clone(repair)
                })
            }
            Kind::Action(_) => repair.clone(),
            other => {
                return Err(Error::Refused {
                    reason: Refusal::Ambiguous,
                    message: format!(
                        "activity `{REPAIR}` is of type `{}`, which cannot mend a change",
                        other.type_name()
                    ),
                    hint: "make it an `agent_loop` or a `deterministic` activity".into(),
                });
            }
        }))
    }

    /// Refuses a run that would use a disabled or archived definition.
    fn refuse_inactive(&self, used: &BTreeSet<Resolved>) -> Result<(), Error> {
        let inactive = used.iter().find_map(|resolved| match resolved {
            Resolved::Definition(index) => Some(&self.definitions[*index]).filter(|found| !found.active),
            _ => None,
        });
        let Some(found) = inactive else { return Ok(()) };
        Err(Error::Refused {
            reason: Refusal::Inactive,
            message: format!("{} `{}` is not active, so it starts no new run", found.kind.noun(), found.name),
            hint: format!("enable `{}` through the API", found.id),
        })
    }

    /// The one job of the file at `path` or, when it has none, its one activity.
    fn runnable_in(&self, path: &str) -> Result<usize, Error> {
        let in_file = |index: &usize| self.definitions[*index].origin.path == path;
        let all: Vec<_> = (0..self.definitions.len()).filter(in_file).collect();
        let of_kind = |kind| -> Vec<usize> {
            let layer = all.first().map(|index| self.definitions[*index].origin.layer);
            let fits = |index: &usize| {
                self.definitions[*index].kind == kind && Some(self.definitions[*index].origin.layer) == layer
            };
            all.iter().copied().filter(fits).collect()
        };
        // The document that did not parse may be the one that was meant.
        if self.strays.iter().any(|stray| stray.origin.path == path) {
            return Err(Error::Invalid(self.check_where(|origin| origin.path == path)));
        }
        let jobs = of_kind(DefinitionKind::Job);
        let candidates = if jobs.is_empty() { of_kind(DefinitionKind::Activity) } else { jobs };
        let (message, hint) = match candidates[..] {
            [only] => return Ok(only),
            [] => (format!("{path} defines no job or activity"), "name a file with `kind: Job` in it"),
            _ => {
                let names = one_of(candidates.iter().take(10).map(|index| self.definitions[*index].name.as_str()));
                (format!("{path} could run {names}"), "put the file under .orbit/resources/ and run one by name")
            }
        };
        Err(Error::Refused { reason: Refusal::Ambiguous, message, hint: hint.into() })
    }

    /// Warns of each file, with no name legible in it, that might hide a definition in use.
    fn hiding_warnings<'a>(&'a self, used: &'a BTreeSet<Resolved>) -> impl Iterator<Item = Diagnostic> + 'a {
        self.strays.iter().filter(|stray| stray.nameless).filter_map(move |stray| {
            let hidden = used.iter().find_map(|resolved| match resolved {
                Resolved::Definition(index) => Some(&self.definitions[*index])
                    .filter(|found| found.origin.layer > stray.origin.layer && stray.kinds.contains(&found.kind)),
                _ => None,
            })?;
            let (noun, name, path) = (hidden.kind.noun(), &hidden.name, &hidden.origin.path);
            let message = format!("this file could not be loaded, so {noun} `{name}` comes from {path}");
            Some(Diagnostic::about(Severity::Warning, &stray.origin.path, &message).with_hint("`rondo check` says why"))
        })
    }

    /// Settles the harness of a loop activity, and each agent's instructions and model.
    fn cast(&self, activity: &str, spec: &LoopActivity, outer: &Scope, config: &Config) -> Result<Cast, Error> {
        let scope = spec.scope.or(outer);
        let harness = scope.harness.unwrap_or(Harness::Louie);
        let roles = spec.roles.try_map(|member: &Member| {
            let Some(model) = member.model_id.as_ref().or(scope.model_id.as_ref()) else {
                return Err(Error::Refused {
                    reason: Refusal::MissingEffectiveModel,
                    message: format!("no model is set for agent `{}` of `{activity}`", member.id),
                    hint: "pass --model, or set `model_id` on the agent, the activity or the job, \
                           or under [user] in config.toml"
                        .into(),
                });
            };
            let endpoint = match harness {
                Harness::Louie => Some(config.endpoint(model).ok_or_else(|| unknown_model(model, activity, config))?),
                _ => None,
            };
            let persona = self.persona(&member.persona_id)?;
            Ok(Player {
                id: member.id.clone(),
                persona: persona.name.clone(),
                instructions: persona.instructions.clone(),
                requested_model: model.clone(),
                endpoint,
            })
        })?;
        Ok(Cast { harness, roles })
    }
}

fn unknown_model(model: &str, activity: &str, config: &Config) -> Error {
    Error::Refused {
        reason: Refusal::ModelNotFound,
        message: format!("the `louie` harness does not know where model `{model}` of `{activity}` is served"),
        hint: did_you_mean(model, config.models.keys().map(String::as_str)).unwrap_or_else(|| {
            format!("add [models.{model:?}] to config.toml, or use a CLI, as with `--harness claude_cli`")
        }),
    }
}

/// The job that runs one activity on the run's input.
fn alone(activity: &Activity) -> Job {
    let step = Step {
        id: step_id_from(&activity.name),
        when: None,
        retry: None,
        timeout_ms: None,
        recovery_activity: None,
        continue_on_error: false,
        depends_on: Vec::new(),
        isolation: None,
        body: Body::Call(Call {
            target: Target::Catalog(activity.name.clone()),
            input: None,
            continues: None,
            secrets: Vec::new(),
        }),
    };
    Job {
        id: activity.id.clone(),
        name: format!("{ACTIVITY_PREFIX}{}", activity.name),
        description: activity.description.clone(),
        input_schema: activity.input_schema.clone(),
        max_active_runs: 0,
        steps: vec![Arc::new(step)],
        ..Job::default()
    }
}
