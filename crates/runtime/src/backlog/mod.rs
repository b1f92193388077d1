//! Shipping: one run of the job `ship` for each task, and never two at once.

mod drain;
mod following;
mod issues;
mod send_back;
mod ship;
mod taking;

pub use self::drain::{Selection, Shipped, begin_drain, stop_drains};
pub use self::following::Until;
pub(crate) use self::following::refuse_exposed_token;
pub(crate) use self::issues::ship_labelled;
pub use self::send_back::{check_send_back, send_back};
pub use self::ship::{Delivery, ShipOptions, ShipPlan, Shipper};
pub(crate) use self::taking::take_if_cut_off;
pub use crate::tasks::holding::SHIP_JOB;
