//! Shipping: one run of the job `ship` for each task, and never two at once.

mod drain;
mod ship;

pub use self::drain::{Selection, Shipped, begin_drain, stop_drains};
pub use self::ship::{Delivery, ShipOptions, Shipper};
