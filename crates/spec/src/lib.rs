//! Definitions: parsing, validation, expressions, tool policy and freezing. No I/O.

pub mod activity;
pub mod catalog;
pub mod config;
pub mod diagnostic;
pub mod expr;
pub mod frozen;
pub mod job;
pub mod json;
pub mod keys;
pub mod limits;
pub mod loops;
pub mod policy;
pub mod quiz;
pub mod routine;
pub mod schema;
pub mod script;
pub mod suggest;
pub mod task;
pub mod text;
pub mod verdict;
pub mod vocabulary;
pub mod withheld;
pub mod yaml;

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;
