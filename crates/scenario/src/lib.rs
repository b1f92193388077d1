//! `rondo test`: jobs run on the real machine, with a virtual clock and scripted replies.
//!
//! [`load`] reads test files into a [`Suite`], which runs them. [`record`] writes a test from a real run.

mod case;
mod expect;
mod fields;
mod keys;
mod loop_parts;
mod pattern;
mod problem;
mod record;
mod reply;
mod suite;
#[cfg(test)]
mod tests;
mod values;
mod world;

pub use self::keys::json_schema;
pub use self::problem::Problem;
pub use self::record::record;
pub use self::suite::{Suite, SuiteResult, TestResult, load};
