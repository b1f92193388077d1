//! `rondo signal`.

use rondo_runtime::Result;
use rondo_runtime::runs::{self, OutsideEvent};
use rondo_spec::suggest::listed;

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;

/// Send a run the event that its `wait_for_event` step waits or will wait for
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The step's `key`
    key: String,
    /// What the step gives as `payload`
    #[arg(value_name = "JSON|@FILE", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Tells the event from others with that key. Without it, one with the same payload is a repeat, and is dropped
    #[arg(long)]
    id: Option<String>,
}

impl Args {
    pub fn file(&self) -> Option<&str> {
        self.payload.as_ref()?.strip_prefix('@')
    }
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let payload = args.payload.map(|given| global.json_argument("the payload", &given)).transpose()?;
    let app = global.open()?;
    let event = OutsideEvent { key: args.key, payload: payload.unwrap_or_default(), id: args.id };
    let delivery = runs::signal(&app.caller, &app.find_run(&args.run.name)?, event)?;
    global.print(&delivery, || {
        let (run, key) = (&delivery.run_id, &delivery.key);
        let arrival = if delivery.is_repeat {
            format!("Run {run} has had this event `{key}` before, so it was dropped; `--id` makes it another.")
        } else if delivery.awaited_keys.contains(key) {
            format!("Run {run} has the event `{key}`.")
        } else if delivery.awaited_keys.is_empty() {
            format!("Run {run} keeps the event `{key}`, for which no step waits now.")
        } else {
            let awaited = listed(delivery.awaited_keys.iter());
            format!("Run {run} keeps the event `{key}`, for which no step waits now. It waits for {awaited}.")
        };
        Vec::from_iter([arrival].into_iter().chain(delivery.note.clone())).join("\n")
    });
    Ok(Exit::Done)
}
