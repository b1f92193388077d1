//! The limits on a job that its YAML, its expressions and its model all refer to.

/// The most items that one fan-out takes.
pub const MAX_FAN_OUT_ITEMS: usize = 100_000;
/// The most blocks that a step can be inside.
pub const MAX_NESTING: usize = 32;
/// The longest timeout or wait. Ten years is far enough for any, and safe to add to a clock.
pub(crate) const MAX_SECONDS: u64 = 315_360_000;
