//! One module for each page, with the actions of its forms.

pub mod catalog;
pub mod decide;
pub mod hosts;
pub mod inbox;
pub mod landing;
mod pull_request;
mod reports;
pub mod review;
pub mod routines;
pub mod run;
pub mod runs;
pub mod ship;
pub mod sign_in;
pub mod start;
pub mod step;
pub mod task;
pub mod tasks;
pub mod usage;
