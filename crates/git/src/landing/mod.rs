//! Rebases branches and moves bases, so that either happens whole or not at all.
//!
//! New commits are made apart from every working tree (`replay`). Only then does a branch move, together with its files
//! (`moving`). So no working tree is ever left in the middle of a rebase or on no branch.

mod combine;
mod conflicts;
mod files;
mod moving;
mod rebase;
mod replay;
mod settled;
mod shared;
#[cfg(test)]
mod tests;

pub use self::combine::Combined;
pub use self::conflicts::Opened;
pub(crate) use self::conflicts::TRAILER as CONFLICT_TRAILER;
pub use self::rebase::Conflict;
pub use self::replay::Replayed;
