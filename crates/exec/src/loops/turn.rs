//! One agent's turn, and what its answer means on any harness.

use rondo_machine::{Continuation, Ending, Failure, Payload, Reason};
use rondo_spec::Object;
use rondo_spec::frozen::Player;
use serde_json::Value;

use super::record::{Proposal, Review};
use super::state::{LoopState, damaged};
use crate::plan::{Plan, UnusableReply};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Proposer,
    Writer,
    Reviewer,
}

pub(super) struct Turn<'a> {
    pub state: LoopState<'a>,
    pub role: Role,
    pub player: &'a Player,
}

/// Why an answer does not end the turn.
#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    /// The model can mend it.
    #[error(transparent)]
    Unusable(#[from] UnusableReply),
    #[error(transparent)]
    Failure(#[from] Failure),
}

impl From<std::io::Error> for Setback {
    fn from(error: std::io::Error) -> Self {
        Self::Failure(error.into())
    }
}

impl Role {
    /// The keys that mark this role's answer. A proposal is any object.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Proposer => &[],
            Self::Writer => Plan::KEYS,
            Self::Reviewer => &["approved"],
        }
    }
}

impl<'a> Turn<'a> {
    pub fn new(state: LoopState<'a>, role: Role, agent: &str) -> Result<Self, Failure> {
        let player = state.work.cast.roles.iter().find(|player| player.id == agent);
        Ok(Self { player: player.ok_or_else(|| damaged(&format!("the agent `{agent}`")))?, state, role })
    }

    pub fn propose(&self, proposal: Object) -> Result<Ending, Setback> {
        Ok(self.state.context.done(&Proposal { agent: self.player.id.clone(), proposal })?)
    }

    pub fn review(&self, answer: &Object) -> Result<Ending, Setback> {
        let approved = answer.get("approved").and_then(Value::as_bool);
        let approved = approved.ok_or_else(|| UnusableReply("`approved` must be true or false".into()))?;
        let feedback = match answer.get("feedback") {
            None | Some(Value::Null) => "",
            Some(Value::String(text)) => text.trim(),
            Some(_) => return Err(UnusableReply("`feedback` must be a string".into()).into()),
        };
        if !approved && feedback.is_empty() {
            return Err(UnusableReply("a rejection needs `feedback` that says what to change".into()).into());
        }
        let agent = self.player.id.clone();
        let review = Review { iteration: self.state.iteration(), agent, approved, feedback: feedback.to_owned() };
        Ok(Ending::Reviewed { approved, output: Payload::store(&review, &*self.state.context.host)? })
    }
}

pub(super) fn again(reason: Reason, conversation: Option<Payload>) -> Ending {
    Ending::Again(Continuation { reason, conversation })
}
