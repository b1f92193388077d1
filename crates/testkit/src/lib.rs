//! Fixtures that the tests of every crate share.

mod github;
mod loopback;
mod model;

pub use github::GitHub;
pub use model::{Dialect, ModelRequest, ModelServer, Reply};

mod repo;

pub use repo::{TestRepo, git};
