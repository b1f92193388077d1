//! Tells the user's webhook of each run that waits, fails or completes: in order, and at least once.
//!
//! Its place among the runs' changes is kept in the store, so a restart loses none.

use std::time::Duration;

use reqwest::{Client, StatusCode, Url, redirect};
use rondo_runtime::{Error, Result, RunStatus, RunSummary, Runtime, timestamp};
use rondo_spec::config;
use rondo_store::RunChange;
use serde_json::{Value, json};

use crate::state::Server;

const READER: &str = "webhook";
const POLL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A message that the receiver keeps refusing must not hold up the rest for ever.
const MAX_REFUSALS: u32 = 5;
const CHANGES_AT_ONCE: u32 = 100;

pub struct Webhook {
    client: Client,
    url: Url,
    token: Option<String>,
    /// The last change that has been dealt with.
    after: i64,
}

impl Webhook {
    /// A webhook that is new is not told of the past.
    pub fn new(runtime: &Runtime, config: Option<config::Webhook>) -> Result<Option<Self>> {
        let kept = runtime.store.bookmark(READER)?;
        let Some(config) = config else {
            kept.map_or(Ok(()), |_| runtime.store.set_bookmark(READER, None))?;
            return Ok(None);
        };
        let unusable = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("[webhook] in {} cannot be used: {why}", runtime.home.config_file().display()))
        };
        let url = Url::parse(&config.url).map_err(|why| unusable(&why))?;
        let read = |name: String| std::env::var(&name).map_err(|_| unusable(&format!("{name} is not set")));
        let token = config.token_env.map(read).transpose()?.map(|token| token.trim().to_owned());
        let client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build();
        let after = kept.map_or_else(|| runtime.store.last_run_change(), Ok)?;
        runtime.store.set_bookmark(READER, Some(after))?;
        Ok(Some(Self { client: client.map_err(|why| unusable(&why))?, url, token, after }))
    }

    pub async fn run(mut self, server: Server) {
        loop {
            let pause = self.catch_up(&server).await.map_or_else(
                |error| {
                    tracing::error!(%error, "the webhook cannot read the store");
                    LONGEST_WAIT
                },
                |()| POLL,
            );
            if !server.sleep(pause).await {
                return;
            }
        }
    }

    async fn catch_up(&mut self, server: &Server) -> Result<()> {
        loop {
            let after = self.after;
            let changes = server.work(move |runtime| Ok(runtime.store.run_changes(after, CHANGES_AT_ONCE)?)).await?;
            if changes.is_empty() {
                return Ok(());
            }
            for change in changes {
                let number = change.number;
                if matches!(change.status, RunStatus::Waiting | RunStatus::Failed | RunStatus::Completed) {
                    if !self.deliver(server, &message(&change)).await {
                        return Ok(());
                    }
                    server.work(move |runtime| Ok(runtime.store.set_bookmark(READER, Some(number))?)).await?;
                }
                self.after = number;
            }
        }
    }

    /// Gives false if the server began to stop first.
    async fn deliver(&self, server: &Server, message: &Value) -> bool {
        let (id, mut wait, mut refusals) = (message["id"].as_str(), FIRST_WAIT, 0);
        loop {
            let request = self.client.post(self.url.clone()).json(message);
            let why = match self.token.iter().fold(request, |request, token| request.bearer_auth(token)).send().await {
                Ok(response) if response.status().is_success() => return true,
                Ok(response) => {
                    let status = response.status();
                    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
                    refusals += u32::from(!is_busy && !status.is_server_error());
                    status.to_string()
                }
                // The address may hold a secret.
                Err(error) => format!("{:?}", error.without_url()),
            };
            if refusals == MAX_REFUSALS {
                tracing::error!(id, why, "the webhook keeps refusing a message, which is dropped");
                return true;
            }
            tracing::warn!(id, why, "the webhook failed, and will be tried again");
            if !server.sleep(wait).await {
                return false;
            }
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }
}

fn message(RunChange { number, status, at, run }: &RunChange) -> Value {
    json!({
        "id": format!("{}-{number}", run.id),
        "event": format!("run.{}", status.name()),
        "at": timestamp(*at),
        "run_id": run.id,
        "status": status,
        "pipeline_id": run.job_id,
        "run": RunSummary::from(run),
    })
}
