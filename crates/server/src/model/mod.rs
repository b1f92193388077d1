//! The API's resources: the types of its requests and replies, and how they map to the runtime's use cases.
//!
//! The doc comments of the types are the descriptions in the OpenAPI document.

pub mod activity_runs;
pub mod event_pages;
pub mod events;
mod frozen;
pub mod library;
pub mod pipeline_runs;
pub mod request;
pub mod runs;
