//! What a workspace defines: its catalog of activities, jobs and personas, its configuration, and its crews.

mod builtin;
mod catalog;
mod config;
pub mod crews;
pub mod files;
pub mod library;

pub use self::catalog::{catalog, check_may_read_source, vocabulary};
pub(crate) use self::catalog::{freeze, tool_registry};
pub(crate) use self::config::ConfigFiles;
pub use self::config::{config, read_config, read_users_config};
