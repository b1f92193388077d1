//! Histories that releases wrote must replay, or an upgrade would strand the runs that wait in them.
//!
//! A saved history never changes. `RONDO_NEW_HISTORIES=FOLDER scripts/test-temporal` writes today's.

use rondo_cluster::RunWorkflow;
use temporalio_client::WorkflowHistory;
use temporalio_sdk::workflow_replayer::{WorkflowReplayError, WorkflowReplayer, WorkflowReplayerOptions};

const HISTORIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories");

async fn replay(json: &str) -> Result<(), WorkflowReplayError> {
    let options = WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>().unwrap().build();
    WorkflowReplayer::new(options)?.replay_workflow(WorkflowHistory::from_json(json.as_bytes()).unwrap()).await
}

#[tokio::test]
async fn every_saved_history_replays() {
    let files = Vec::from_iter(std::fs::read_dir(HISTORIES).unwrap().map(|entry| entry.unwrap().path()));
    assert!(files.len() >= 5);
    for file in files {
        let replayed = replay(&std::fs::read_to_string(&file).unwrap()).await;
        replayed.unwrap_or_else(|error| panic!("{}: {error:?}", file.display()));
    }
}

#[tokio::test]
async fn a_history_that_the_workflow_would_not_have_written_is_noticed() {
    let saved = std::fs::read_to_string(format!("{HISTORIES}/approved.json")).unwrap();
    assert!(replay(&saved.replace("rondo.launch", "rondo.other")).await.is_err());
}
