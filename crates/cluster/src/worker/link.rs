//! A worker's way to the server. It waits out a server that is away, however long.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::Client;
use rondo_runtime::{Error, ErrorKind, Home, Result};
use rondo_server::WORKER_PREFIX;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::worker_home;

const FILE: &str = "link.json";
const RETRY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(300);

/// The server's address, and the token to show it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    server: String,
    token: String,
    /// Made at the first request, which most step processes never send.
    #[serde(skip)]
    client: OnceLock<Client>,
}

impl Link {
    /// Refuses an address that is no HTTP URL. Nothing is sent yet.
    pub fn new(server: &str, token: &str) -> Result<Self> {
        let url = reqwest::Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::invalid(format!("`{server}` is not the address of a server"))
                .with_hint("give it as `rondo serve` prints it, such as http://10.0.0.5:7663")
        })?;
        Ok(Self {
            server: url.as_str().trim_end_matches('/').into(),
            token: token.trim().into(),
            client: OnceLock::new(),
        })
    }

    /// Leaves it for the step processes, in the folder that agents cannot see.
    pub(super) fn save(&self, home: &Home) -> Result<()> {
        let draft = home.store().join(FILE).with_added_extension("draft");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&serde_json::to_vec(self).map_err(std::io::Error::from)?)?;
        Ok(std::fs::rename(draft, home.store().join(FILE))?)
    }

    /// Reads the link that this machine's worker saved.
    pub(super) fn of_this_worker() -> Result<Self> {
        let file = worker_home(&Home::locate()?).store().join(FILE);
        let bytes = std::fs::read(&file).map_err(|error| Error::file(&file, &error))?;
        serde_json::from_slice(&bytes).map_err(|error| Error::file(&file, &error))
    }

    /// [`Self::send`] with JSON both ways.
    pub(super) fn ask<T: DeserializeOwned>(&self, route: &str, question: &impl Serialize) -> Result<T> {
        read(&self.send(route, &serde_json::to_vec(question).map_err(std::io::Error::from)?)?)
    }

    /// Posts `body` until the server answers. An error is a refusal that would come again.
    pub(super) fn send(&self, route: &str, body: &[u8]) -> Result<Vec<u8>> {
        let mut is_told = false;
        loop {
            match self.try_send(route, body) {
                Err(error) if error.kind == ErrorKind::Internal => {
                    if !is_told {
                        is_told = true;
                        tracing::warn!(%error, "waiting for the server");
                    }
                    std::thread::sleep(RETRY);
                }
                settled => return settled,
            }
        }
    }

    /// Posts `body` once. An error of the kind `Internal` may pass.
    pub(super) fn try_send(&self, route: &str, body: &[u8]) -> Result<Vec<u8>> {
        let away = |error: reqwest::Error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            let cause = cause.map(ToString::to_string).unwrap_or_default();
            Error::new(ErrorKind::Internal, format!("cannot reach {}: {cause}", self.server))
        };
        let client = match self.client.get() {
            Some(client) => client,
            None => {
                let built = Client::builder().timeout(TIMEOUT).build().map_err(away)?;
                self.client.get_or_init(|| built)
            }
        };
        let request = client.post(format!("{}{WORKER_PREFIX}/{route}", self.server)).bearer_auth(&self.token);
        let response = request.body(body.to_vec()).send().map_err(|error| {
            if error.is_builder() {
                return Error::invalid("RONDO_TOKEN is not a token")
                    .with_hint("paste only what `rondo token create` printed");
            }
            away(error)
        })?;
        let (status, bytes) = (response.status(), response.bytes().map_err(away)?);
        if status.is_success() {
            return Ok(bytes.into());
        }
        let said = serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
        let message =
            format!("{} answered {status}: {}", self.server, said["error"]["message"].as_str().unwrap_or("no reason"));
        Err(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if said["error"]["code"] != "foreign_host" => {
                Error::refused(message).with_hint(
                    "on the server, `rondo token create --user NAME --role worker` makes one for RONDO_TOKEN",
                )
            }
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Error::new(ErrorKind::Internal, message),
            _ if status.is_server_error() => Error::new(ErrorKind::Internal, message),
            _ => Error::refused(message),
        })
    }
}

/// Reads the JSON of an answer.
pub(super) fn read<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    serde_json::from_slice(answer).map_err(|error| {
        Error::refused(format!("the server's answer cannot be read: {error}"))
            .with_hint("run the same release of Rondo on the server and its workers")
    })
}
