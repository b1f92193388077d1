//! The pull requests of runs: what is known of each, watching them on the forge, and moving their tasks on.
//!
//! Steps tell of a pull request as they open it or look at it. From then on the tick watches it, whether or not its run
//! has ended. It decides nothing for a run: it only wakes the step that waits, which then looks for itself.

mod foreground;
mod pace;
mod poll;
mod record;
mod stopped;
mod tasks;
mod view;

pub use self::foreground::Polling;
pub(crate) use self::pace::{Poller, Urgency};
pub(crate) use self::poll::{Finding, open_of_task, poll};
pub(crate) use self::record::{adopt_released, awaits_person, take_news, take_up};
pub use self::view::{PullRequestCheck, PullRequestState, PullRequestView, of_run, of_task};
