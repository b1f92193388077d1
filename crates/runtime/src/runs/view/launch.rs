//! A launch, as every surface shows it.

use jiff::Timestamp;
use rondo_machine::{CheckpointRef, Facts, LaunchRecord, Reason};
use serde::Serialize;

use super::UsageView;
use crate::timestamp;

/// One process or call of a step. An attempt has several when it was repaired or continued.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct LaunchView {
    pub id: u64,
    pub attempt: u32,
    /// Why it continued an earlier one: `repair`, `more_context`, `quota`, `budget`, `cut_off`, `left_out`, `approved`,
    /// `woken`, `follow_up`, `steered`, `answered` or `attached`.
    pub continued: Option<&'static str>,
    /// What a repair was asked to mend.
    pub repair: Option<String>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub usage: UsageView,
    pub error: Option<String>,
    /// The files as it left them or, if it only read, as it found them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointRef>,
    /// The worker that took it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = Facts)]
    pub facts: Option<Facts>,
}

impl From<LaunchRecord> for LaunchView {
    fn from(launch: LaunchRecord) -> Self {
        let (continued, repair) = match launch.reason {
            None => (None, None),
            Some(Reason::Repair(why)) => (Some("repair"), Some(why)),
            Some(Reason::MoreContext) => (Some("more_context"), None),
            Some(Reason::Quota(_)) => (Some("quota"), None),
            Some(Reason::Budget) => (Some("budget"), None),
            Some(Reason::CutOff) => (Some("cut_off"), None),
            Some(Reason::LeftOut(what)) => (Some("left_out"), Some(what)),
            Some(Reason::Approved) => (Some("approved"), None),
            Some(Reason::Woken) => (Some("woken"), None),
            Some(Reason::FollowUp(_)) => (Some("follow_up"), None),
            Some(Reason::Steered) => (Some("steered"), None),
            Some(Reason::Asked(_)) => (Some("answered"), None),
            Some(Reason::Attached) => (Some("attached"), None),
            Some(Reason::Opened { .. }) => (Some("opened"), None),
            Some(Reason::Edited) => (Some("edited"), None),
        };
        Self {
            id: launch.id,
            attempt: launch.attempt,
            continued,
            repair,
            started_at: timestamp(launch.started_at),
            finished_at: launch.finished_at.map(timestamp),
            usage: launch.usage.into(),
            error: launch.error,
            checkpoint: launch.checkpoint.map(|checkpoint| *checkpoint),
            host: launch.host,
            facts: launch.facts.map(|facts| *facts),
        }
    }
}
