//! The Temporal driver, or a refusal in a build without it.

#[cfg(not(feature = "temporal"))]
pub use absent::{drive, work};
use rondo_runtime::{Error, Result};
#[cfg(feature = "temporal")]
pub use rondo_temporal::{drive, work};

pub fn require() -> Result<()> {
    let lacking = || {
        Error::invalid("this build of rondo has no Temporal driver")
            .with_hint("install it again with `--features temporal`")
    };
    cfg!(feature = "temporal").then_some(()).ok_or_else(lacking)
}

/// Compiled in both builds, so that one run of the lints sees all the code.
#[cfg_attr(feature = "temporal", expect(dead_code))]
mod absent {
    use std::sync::Arc;

    use rondo_runtime::Result;
    use rondo_runtime::coordinator::Coordinator;
    use rondo_runtime::worker::Worker;

    pub fn drive(_: Arc<Coordinator>) -> Result<()> {
        super::require()
    }

    pub fn work(_: &Arc<Worker>, _: impl FnOnce()) -> Result<()> {
        super::require()
    }
}
