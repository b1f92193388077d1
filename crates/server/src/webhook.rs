//! Tells the user's webhook of each run that waits, fails or completes: in order, and at least once.
//!
//! Its place among the runs' changes is kept in the store, so a restart loses none.

use std::time::Duration;

use reqwest::{Client, StatusCode, Url, redirect};
use rondo_runtime::runs::{Notice, feed};
use rondo_runtime::{Caller, Error, Result};
use rondo_spec::config;

use crate::state::Server;

const READER: &str = "webhook";
const POLL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A message that the receiver keeps refusing must not hold up the rest for ever.
const MAX_REFUSALS: u32 = 5;
const CHANGES_AT_ONCE: u32 = 100;

/// The receiver, and how far it has been told.
pub struct Webhook {
    client: Client,
    url: Url,
    token: Option<String>,
    /// The address that links to the dashboard begin with.
    dashboard: String,
    /// The last change that has been dealt with.
    after: i64,
}

impl Webhook {
    /// Sets up the configured webhook, if there is one. One that is new is not told of the past. `own_url` is
    /// the server's address, as far as it knows.
    pub fn new(caller: &Caller, config: Option<config::Webhook>, own_url: String) -> Result<Option<Self>> {
        let Some(config) = config else {
            feed::unsubscribe(caller, READER)?;
            return Ok(None);
        };
        let unusable = |why: &dyn std::fmt::Display| {
            let file = caller.runtime().home().config_file();
            Error::invalid(format!("[webhook] in {} cannot be used: {why}", file.display()))
        };
        let url = Url::parse(&config.url).map_err(|why| unusable(&why))?;
        let read = |name: String| std::env::var(&name).map_err(|_| unusable(&format!("{name} is not set")));
        let token = config.token_env.map(read).transpose()?.map(|token| token.trim().to_owned());
        let client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build();
        let after = feed::subscribe(caller, READER)?;
        let dashboard = config.dashboard_url.unwrap_or(own_url);
        Ok(Some(Self { client: client.map_err(|why| unusable(&why))?, url, token, dashboard, after }))
    }

    /// Sends messages until the server stops.
    pub async fn run(mut self, server: Server) {
        loop {
            let pause = match self.catch_up(&server).await {
                Ok(()) => POLL,
                Err(error) => {
                    tracing::error!(%error, "the webhook cannot read the store");
                    LONGEST_WAIT
                }
            };
            if !server.sleep(pause).await {
                return;
            }
        }
    }

    /// Sends a message for each change since the last that calls for one.
    async fn catch_up(&mut self, server: &Server) -> Result<()> {
        loop {
            let after = self.after;
            let changes =
                server.work_as_local(move |caller| feed::changes_after(caller, after, CHANGES_AT_ONCE)).await?;
            if changes.is_empty() {
                return Ok(());
            }
            for change in changes {
                let (number, dashboard) = (change.number, self.dashboard.clone());
                let notice =
                    server.work_as_local(move |caller| Notice::take(caller, READER, &change, Some(&dashboard))).await?;
                if let Some(notice) = notice {
                    if !self.deliver(server, &notice).await {
                        return Ok(());
                    }
                    server.work_as_local(move |caller| feed::move_bookmark(caller, READER, number)).await?;
                }
                self.after = number;
            }
        }
    }

    /// Sends one message until it is taken or dropped. Gives false if the server began to stop first.
    async fn deliver(&self, server: &Server, message: &Notice) -> bool {
        let (id, mut wait, mut refusals) = (message.id.as_str(), FIRST_WAIT, 0);
        loop {
            let mut request = self.client.post(self.url.clone()).json(message);
            if let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            let why = match request.send().await {
                Ok(response) if response.status().is_success() => return true,
                Ok(response) => {
                    let status = response.status();
                    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
                    if !is_busy && !status.is_server_error() {
                        refusals += 1;
                    }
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
