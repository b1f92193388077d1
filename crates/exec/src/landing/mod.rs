//! Brings checked commits, and no others, to a base branch.

pub mod clean;
mod files;
#[cfg(test)]
mod tests;
