//! The turns and bookkeeping of loop activities. The machine orders them; each is one launch.

mod bookkeeping;
mod cli;
pub(crate) mod contract;
mod louie;
mod prompt;
pub mod record;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod turn;

use rondo_machine::{Failure, LoopWork, Outcome, Part};

use self::state::LoopState;
use self::turn::{Role, Turn};
use crate::Context;

pub(crate) fn run(context: &Context, work: &LoopWork) -> Outcome {
    carry_out(context, work).unwrap_or_else(Outcome::from)
}

fn carry_out(context: &Context, work: &LoopWork) -> Result<Outcome, Failure> {
    let state = || LoopState::load(context, work);
    let (role, agent) = match &work.part {
        Part::Begin => return bookkeeping::begin(context, work).map(Outcome::from),
        Part::Apply => return bookkeeping::apply(&state()?).map(Outcome::from),
        Part::Check => return bookkeeping::check(&state()?).map(Outcome::from),
        Part::Finish { approved } => return bookkeeping::finish(&state()?, *approved).map(Outcome::from),
        Part::Propose(agent) => (Role::Proposer, agent),
        Part::Write(agent) => (Role::Writer, agent),
        Part::Review(agent) => (Role::Reviewer, agent),
    };
    let turn = Turn::new(state()?, role, agent)?;
    match &turn.player.endpoint {
        Some(endpoint) => louie::take(&turn, endpoint),
        None => cli::take(&turn),
    }
}
