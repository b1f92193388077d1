//! Runs programs under supervision: their environment, process trees, logs, confinement and secrets.

pub mod confine;
mod environment;
pub mod files;
pub mod home;
pub mod logs;
pub mod network;
pub mod process;
mod secrets;
mod stop;
mod supervision;

pub use environment::{BASE_ENVIRONMENT, Environment};
#[cfg(any(test, feature = "fuzz"))]
pub use secrets::fuzz;
pub use secrets::{
    SHORTEST_REAL_SECRET, SHORTEST_SECRET, Secret, SecretInFile, Secrets, is_plain_word, secrets_in_file,
    sounds_secret, strength_of_variable,
};
pub use stop::{Stop, Watch};
pub use supervision::Supervision;
