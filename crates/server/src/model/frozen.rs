//! The harness and agents of a loop activity, as they were settled when its run was created.

use rondo_spec::frozen::{Cast, Player};
use rondo_spec::loops::{Harness, Roles};
use serde::Serialize;
use utoipa::ToSchema;

use super::request::HarnessChoice;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct FrozenActivity {
    pub activity_id: String,
    pub harness: HarnessChoice,
    /// What a CLI harness is asked for in the writer's turn. Null under `louie`.
    pub requested_model: Option<String>,
    pub agents: Vec<FrozenAgent>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct FrozenAgent {
    pub id: String,
    pub role: &'static str,
    pub persona: String,
    pub model_id: String,
}

impl FrozenActivity {
    pub fn new(activity_id: &str, cast: &Cast) -> Self {
        let writer = if matches!(cast.roles, Roles::Roundtable { .. }) { "aggregator" } else { "generator" };
        let in_role = |role| {
            move |player: &Player| FrozenAgent {
                id: player.id.clone(),
                role,
                persona: player.persona.clone(),
                model_id: player.requested_model.clone(),
            }
        };
        let agents =
            cast.roles.proposers().iter().map(in_role("generator")).chain([in_role(writer)(cast.roles.writer())]);
        Self {
            activity_id: activity_id.into(),
            harness: HarnessChoice(cast.harness),
            requested_model: match cast.harness {
                Harness::Louie => None,
                _ => Some(cast.roles.writer().requested_model.clone()),
            },
            agents: agents.chain(cast.roles.reviewers().iter().map(in_role("reviewer"))).collect(),
        }
    }
}
