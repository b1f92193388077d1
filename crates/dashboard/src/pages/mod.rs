//! One module for each page, with the actions of its forms.

pub mod catalog;
pub mod inbox;
pub mod routines;
pub mod run;
pub mod runs;
pub mod sign_in;
pub mod start;
pub mod tasks;
pub mod usage;
