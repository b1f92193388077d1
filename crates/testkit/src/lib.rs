//! Fixtures that the tests of every crate share.

mod checksum;
mod cluster;
mod echo;
mod github;
mod loopback;
mod model;
mod registry;
mod seeds;

pub use checksum::sha256;
pub use cluster::{Cluster, Host, free_port};
pub use echo::EchoServer;
pub use github::GitHub;
pub use model::{Dialect, ModelRequest, ModelServer, Reply};
pub use registry::Registry;
pub use seeds::mangled_seeds;

mod repo;

pub use repo::{TestRepo, git, git_with_input};

mod project;
mod running;
mod shipping;
mod talking;

pub use project::{Project, step};
pub use running::{Ran, Running, wait_until};
pub use rustix::process::Signal;

mod served;

pub use served::{Answer, Client, Served};
