//! Fixtures that the tests of every crate share.

mod model;

pub use model::{Dialect, ModelRequest, ModelServer, Reply};

mod repo;

pub use repo::{TestRepo, git};
