//! A run's workflow history, in the form that the SDK replays. `temporal workflow show` prints another.

use rondo_runtime::Result;
use rondo_spec::config::Temporal;

use super::connect::{Target, internal};
use super::workflow::{RunWorkflow, workflow_id};

/// Fetches the history of the run's latest execution, as JSON.
pub fn history(settings: &Temporal, run: &str) -> Result<Vec<u8>> {
    let target = Target::new(settings, "rondo")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let workflow = target.connect().await.get_workflow_handle::<RunWorkflow>(workflow_id(run));
        workflow.fetch_history(Default::default()).to_json().await.map_err(internal)
    })
}
