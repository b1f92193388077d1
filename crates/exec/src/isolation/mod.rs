//! Carries out the chores around a step with `isolation: worktree`: its `lane`, its `change`, and the `merge` of that.

mod change;
mod lane;
mod merge;

use rondo_machine::{Chore, Ending, Failure};

pub(crate) use self::change::Change;
pub use self::merge::MergedBranch;
pub(crate) use self::merge::merge;
use crate::Context;

/// Carries out `Work::Chore`.
pub(crate) fn run(context: &Context, chore: &Chore) -> Result<Ending, Failure> {
    match chore {
        Chore::Start => context.done(&change::record_start(context)?),
        Chore::Enter { lane, start, kept } => {
            let kept = kept.as_ref().map(|kept| context.load_whole(kept)).transpose()?;
            context.done(&lane::enter(context, lane, context.load_whole(start)?, kept)?)
        }
        Chore::Keep { start } => context.done(&change::keep(context, context.load_whole(start)?)?),
        Chore::Merge { changes, takes_repairs } => {
            let changes = changes.iter().map(|change| context.load_whole(change)).collect::<Result<_, _>>()?;
            context.done(&merge(context, changes, *takes_repairs)?)
        }
        Chore::Remove { lane } => context.done(&lane::remove(context, lane)?),
    }
}
