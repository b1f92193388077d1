//! A job with everything it refers to resolved, as stored with a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::activity::Activity;
use crate::config::ModelConfig;
use crate::job::{Isolation, Job, Step, Target};
use crate::loops::{Harness, Roles};

/// The format of a stored [`FrozenJob`].
pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FrozenJob {
    pub format: u32,
    pub job: Job,
    pub isolation: Isolation,
    /// Each catalog activity that the job names anywhere, by the name it uses.
    pub activities: BTreeMap<String, Arc<Activity>>,
    /// The cast of each loop activity, by activity id.
    pub casts: BTreeMap<String, Arc<Cast>>,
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

    /// The activity that a target names. Freezing resolves every name, so `None` means a damaged record.
    pub fn activity<'a>(&'a self, target: &'a Target) -> Option<&'a Arc<Activity>> {
        match target {
            Target::Catalog(name) => self.activities.get(name),
            Target::Inline(activity) => Some(activity),
        }
    }
}
