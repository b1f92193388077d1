//! Brings checked commits, and no others, to a base branch.
//!
//! A step rebases its own branch (`delivery`) and waits with a ticket (`queue`). The step with the oldest ticket takes all
//! that wait through one `round`, checking them in the `clean` folder. There is no daemon: a crash frees every lock.

pub mod clean;
mod delivery;
mod evidence;
pub(crate) mod files;
mod queue;
mod red_base;
mod report;
mod round;
mod target;
#[cfg(test)]
mod tests;

pub(crate) use self::delivery::{Delivery, Published, Settings, as_git, as_git_after_look};
pub use self::evidence::{Delivered, PassedCheck, Snapshot};
pub(crate) use self::evidence::{Judgement, judge};
pub(crate) use self::queue::Purpose;
pub(crate) use self::report::{failed_check, left_out, markers, red_base, without_repair};
pub(crate) use self::target::Target;
