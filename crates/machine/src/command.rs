//! What the machine asks of its driver.

use crate::{Launch, Mail, Millis, StepPath, StepResult};

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Answer with [`crate::Evaluator::evaluate`]. It has no effect, so it need not wait for a commit.
    Evaluate(StepPath),
    /// Answer with [`crate::Event::Finished`], also after a `Stop`.
    Launch(Box<Launch>),
    Stop {
        launch: u64,
    },
    /// Replaces an open launch's [`Launch::mail`]. Answer with [`crate::Event::Delivered`] for each message that arrives.
    Tell {
        path: StepPath,
        launch: u64,
        mail: Box<Mail>,
    },
    /// Answer with [`crate::Event::Woke`]. The machine refuses one that no longer matters.
    Wake {
        path: StepPath,
        at: Millis,
    },
}

/// Where a run as a whole stands.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    NotStarted,
    Working,
    /// Nothing can move without a person, more budget, a quota reset, an event, a child run or the end of a sleep.
    Waiting,
    Ended(StepResult),
}
