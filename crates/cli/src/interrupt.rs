//! Ctrl-C.

use std::sync::OnceLock;

use rondo_runtime::Result;
use rondo_sandbox::Stop;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;

use crate::exit::Exit;

/// Catches Ctrl-C from now on, and gives the stop that the first one requests. A second one leaves as soon
/// as the watchers of that stop have recorded it.
/// Other signals keep their default, which ends this process and leaves its runs interrupted.
pub fn ctrl_c() -> Result<Stop> {
    static STOP: OnceLock<Stop> = OnceLock::new();
    if let Some(stop) = STOP.get() {
        return Ok(stop.clone());
    }
    let mut signals = Signals::new([SIGINT])?;
    let stop = STOP.get_or_init(Stop::default);
    std::thread::spawn(move || {
        let mut presses = signals.forever();
        presses.next();
        stop.request();
        presses.next();
        std::process::exit(Exit::Cancelled as i32);
    });
    Ok(stop.clone())
}
