//! A job with everything it refers to resolved, as stored with a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::activity::{Access, Activity, Agent, Kind};
use crate::config::ModelConfig;
use crate::job::{Isolation, Job, Step, Target};
use crate::loops::{Harness, Roles};
use crate::quiz::Quiz;
use crate::verdict::{self, Children, OpenVerdicts, Unheeded};

/// The format of a stored [`FrozenJob`].
pub const FORMAT: u32 = 1;
/// The action that may send a change back to an agent.
pub const LAND: &str = "land";
/// The action that merges a change which was kept apart. It may send a conflict to an agent too.
pub const ADOPT: &str = "git_adopt";
/// The action that runs a check.
pub const CHECK: &str = "workflow_check";
/// The action that starts a child run and waits for it.
pub const CALL: &str = "invoke_and_wait";
/// The action that starts a child run and goes on.
pub const DETACH: &str = "invoke_detached";
/// The action that fails over child runs which did not succeed.
pub const GUARD: &str = "pipeline_success_guard";
/// The actions that deliver or rebase a branch, which a step with `isolation: worktree` must not do with its own.
pub const BARRED_IN_ISOLATION: [&str; 7] =
    [LAND, "git_merge", "git_push", "git_rebase", "pr_prepare", "pr_wait", "pr_failure_handoff"];
/// The action that gives the steps after it a worktree.
pub const NEW_WORKTREE: &str = "worktree_setup";
/// The actions that commit, merge or push the change.
pub const DELIVERING: [&str; 6] = [LAND, "git_commit", "git_merge", "git_push", "pr_wait", "pr_failure_handoff"];
/// Those of them that merge or push it as finished work.
pub const RELEASING: [&str; 4] = [LAND, "git_merge", "git_push", "pr_wait"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FrozenJob {
    pub format: u32,
    pub job: Job,
    pub isolation: Isolation,
    /// Each catalog activity that the job names anywhere, by the name it uses.
    pub activities: BTreeMap<String, Arc<Activity>>,
    /// The cast of each loop activity, by activity id.
    pub casts: BTreeMap<String, Arc<Cast>>,
    /// The activity that mends a change which `land` or a merge sends back. Unset if the job has no agent that may write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<String>,
    /// The ids of the steps that fail on a negative verdict, since the job would go on as if there were none.
    /// Empty in a job frozen by 0.1.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub must_pass: BTreeSet<String>,
    /// The ids of the reviews whose verdict the job reads but does not decide on. What they reject must change before it is
    /// merged or pushed. Empty in a job frozen by 0.1.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub binding_reviews: BTreeSet<String>,
    /// The ids of the steps whose child run need only succeed for the job to go on to a merge or push. Empty in a job frozen
    /// by 0.1.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub calls_before_release: BTreeSet<String>,
    /// Whether its work would stay in a worktree that it has not asked for, since nothing merges or pushes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_work_behind: bool,
}

/// The harness, instructions and models that a loop activity runs with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cast {
    pub harness: Harness,
    pub roles: Roles<Player>,
}

/// An agent of a loop activity, with its instructions and model settled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Player {
    pub id: String,
    pub persona: String,
    pub instructions: String,
    pub requested_model: String,
    /// Where that model is served. Set exactly when the harness is `louie`.
    pub endpoint: Option<ModelConfig>,
}

impl FrozenJob {
    /// Every activity that the job can run, inline or not.
    pub fn all_activities(&self) -> impl Iterator<Item = &Arc<Activity>> {
        self.activities.values().chain(self.job.inline_activities())
    }

    /// The activity with this id, as step records name it.
    pub fn activity_by_id(&self, id: &str) -> Option<&Activity> {
        self.all_activities().find(|activity| activity.id == id).map(|activity| &**activity)
    }

    /// The activity that a step calls; `None` for a block.
    pub fn called_by<'a>(&'a self, step: &'a Step) -> Option<&'a Arc<Activity>> {
        self.activity(step.target()?)
    }

    /// The activity that mends what `step` sends back.
    pub fn repair_of(&self, step: &Step) -> Option<&String> {
        self.repair.as_ref().filter(|_| self.may_send_back(step))
    }

    /// The first agent that may write, with its step. Repairs are done in its name.
    pub fn author(&self) -> Option<(&Step, &Agent)> {
        self.job.all_steps().find_map(|step| match &self.called_by(step)?.kind {
            Kind::Agent(agent) if agent.access == Access::Write => Some((&**step, agent)),
            _ => None,
        })
    }

    /// Whether `step` runs the action `land` or `git_adopt`.
    pub(crate) fn may_send_back(&self, step: &Step) -> bool {
        self.runs_action(step, &[LAND, ADOPT])
    }

    /// Whether it can start child runs.
    pub fn starts_runs(&self) -> bool {
        self.all_activities().any(|activity| activity.starts_run())
    }

    /// The first step that runs one of these actions.
    pub fn step_that_runs(&self, actions: &[&str]) -> Option<&Step> {
        self.job.all_steps().map(|step| &**step).find(|step| self.runs_action(step, actions))
    }

    /// Whether `step` runs one of these actions.
    pub fn runs_action(&self, step: &Step, actions: &[&str]) -> bool {
        self.called_by(step).is_some_and(|activity| actions.iter().any(|action| activity.runs(action)))
    }

    /// The step with this id.
    pub fn step(&self, id: &str) -> Option<&Step> {
        self.job.all_steps().find(|step| step.id == id).map(|step| &**step)
    }

    /// The verdicts that can let a run of the job complete although they say no.
    pub fn open_verdicts(&self) -> OpenVerdicts {
        // A step that must pass for the sake of a later child has not completed with a no.
        verdict::unheeded(self, Children::Apart(&|_| false)).open
    }

    /// Those that are still open when the job starts its next child or ends, with the ones that fail their step.
    pub fn verdicts_open_to_next_child(&self) -> OpenVerdicts {
        let Unheeded { must_pass, mut open, .. } = verdict::unheeded(self, Children::InOneFolder);
        let is_heeded = |id: &String| self.step(id).is_some_and(|step| !step.continue_on_error);
        open.only_shown.extend(must_pass.into_iter().filter(is_heeded));
        open
    }

    /// The quiz of `activity` as the step with this id asks it: one that must pass takes no wrong answer.
    pub fn quiz_of(&self, step: &str, activity: &Activity) -> Option<Quiz> {
        let Kind::Quiz(quiz) = &activity.kind else { return None };
        Some(Quiz { pass_score: quiz.pass_score.or(self.must_pass.contains(step).then_some(1.0)), ..quiz.clone() })
    }

    /// The activity that a target names. Freezing resolves every name, so `None` means a damaged record.
    pub fn activity<'a>(&'a self, target: &'a Target) -> Option<&'a Arc<Activity>> {
        match target {
            Target::Catalog(name) => self.activities.get(name),
            Target::Inline(activity) => Some(activity),
        }
    }
}
