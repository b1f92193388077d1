//! What happens by the clock: routines, the tick, and the system's timer that calls it.

mod labels;
mod routines;
mod tick;
mod timer;

pub use self::routines::{RoutineStatus, RoutineView, Routines, routine_views, routines, switch_routine};
pub use self::tick::{TickAction, Ticked, tick};
pub use self::timer::Timer;
