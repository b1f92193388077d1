//! Shipping: one run of the job `ship` for each task, and never two at once.

mod drain;
mod send_back;
mod ship;

pub use self::drain::{Selection, Shipped, begin_drain, stop_drains};
pub use self::send_back::send_back;
pub use self::ship::{Delivery, ShipOptions, ShipPlan, Shipper};
pub use crate::tasks::holding::SHIP_JOB;
