//! Following a run again, after the connection to its client broke.

use std::time::Duration;

use rondo_runtime::{Follower, Result, RunStatus};

use crate::app::App;
use crate::drive;
use crate::exit::Exit;
use crate::progress::Lines;
use crate::terminal::{self, note};

const POLL: Duration = Duration::from_millis(100);

/// Ends as the command that began the run would have. Unlike a resume, it retries nothing that failed meanwhile.
pub fn follow(app: &App, id: &str) -> Result<Exit> {
    let (runtime, cancel, mut run) = (&app.runtime, drive::ctrl_c()?, app.find_run(id)?);
    note(format!("Following run {} again.", run.id));
    let (mut lines, mut follower) = (Lines::new(runtime, &run, None)?, Follower::new(runtime, &run)?);
    // The server takes up a run that is interrupted.
    while (run.status.needs_engine() || run.status == RunStatus::Interrupted) && terminal::stdout_is_open() {
        if cancel.sleep(POLL).is_err() {
            break;
        }
        run = runtime.run(&run.id)?;
        follower.catch_up(&run, &mut |update| lines.observe(update))?;
    }
    if cancel.is_requested() && !run.status.has_ended() {
        run = drive::drive(app, runtime.cancel(&run)?, None)?;
    }
    drive::report(app, &drive::ask_in_place(app, run)?)
}
