//! The inputs that `land`, `git_merge` and `git_push` share.

use std::num::NonZeroU64;
use std::time::Duration;

use rondo_machine::Failure;
use rondo_spec::task::Task;
use serde::Deserialize;

use super::{Base, forge, tasks, wanted, working_tree};
use crate::landing::{Delivery, Settings, Target, clean};
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    check_timeout_seconds: Option<NonZeroU64>,
    mends_base: bool,
}

/// How an action delivers.
pub struct Way {
    /// Whether the base is the remote's.
    pub is_remote: bool,
    pub takes_repairs: bool,
}

pub fn check_timeout(context: &Context) -> Result<Duration, Failure> {
    let seconds = actions::input::<Input>(context)?.check_timeout_seconds;
    Ok(seconds.map_or(clean::DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.get())))
}

/// The delivery of the step's branch to its base.
pub fn begin(context: &Context, Way { is_remote, takes_repairs }: Way) -> Result<Delivery<'_>, Failure> {
    let repo = working_tree(context)?;
    let name = Base::name(context, &repo)?;
    let own_base = context.request.worktree.as_ref().and_then(|own| own.base.as_ref());
    let remote = match &context.request.hosted {
        _ if is_remote => Some(forge::base_remote(context, &repo)?),
        Some(hosted) if hosted.caller.is_some() && own_base == Some(&name) => None,
        // A worker's other branches mean nothing to anyone.
        Some(_) => Some(repo.require_remote()?),
        None => None,
    };
    let tasks = tasks::of(context, &repo)?;
    let is_tagged = tasks.iter().any(Task::mends_base);
    let mends_base = is_tagged || actions::input::<Input>(context)?.mends_base;
    let settings = Settings {
        check_timeout: check_timeout(context)?,
        mends_base,
        takes_repairs,
        purpose: wanted::purpose(context, &tasks),
        require_wanted: wanted::require_still,
    };
    Delivery::new(context, Target { repo, name, remote }, settings)
}
