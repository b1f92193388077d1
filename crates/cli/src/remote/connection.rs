//! Requests to the server that `RONDO_SERVER` names, and what their failures mean to a person.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::{StatusCode, Url, redirect};
use rondo_runtime::{Error, ErrorKind, Result};
use rondo_server::commands::ID_HEADER;
use rondo_spec::catalog::MAX_FILE_BYTES;
use serde_json::Value;

use super::wire::{Frame, Message, Request};

/// How long each read may take. The server sends something every second.
const SILENCE: Duration = Duration::from_secs(30);
const CONNECTING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connection {
    /// Without a trailing slash.
    pub url: String,
    token: String,
    client: Client,
}

/// The frames of a command that the server has begun.
pub struct CommandStream {
    pub id: String,
    body: BufReader<Response>,
}

/// An environment variable, trimmed. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// Whether trying again later may help.
pub fn is_outage(error: &Error) -> bool {
    error.kind == ErrorKind::Internal
}

impl Connection {
    pub fn to(server: &str) -> Result<Self> {
        let url = address(server)?;
        let token = variable("RONDO_TOKEN").ok_or_else(|| {
            Error::invalid("RONDO_SERVER is set, and RONDO_TOKEN is not").with_hint(
                "`rondo token create --user NAME` on the server makes a token; unset RONDO_SERVER to work here",
            )
        })?;
        if !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::invalid("RONDO_TOKEN holds more than a token").with_hint("a token is one word: rondo_…"));
        }
        let client = Client::builder().timeout(SILENCE).connect_timeout(CONNECTING).redirect(redirect::Policy::none());
        // Loading the system's certificates takes longer than most commands.
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let url = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { client: client.build().map_err(|error| unreachable(&url, &error))?, url, token })
    }

    /// Has the server begin a command.
    pub fn start(&self, request: &Request) -> Result<CommandStream> {
        let response = self.post("", request)?;
        let id = response.headers().get(ID_HEADER).and_then(|id| id.to_str().ok()).map(str::to_owned);
        Ok(CommandStream { id: id.ok_or_else(|| self.not_rondo(response.status()))?, body: BufReader::new(response) })
    }

    /// Sends a message to the command with this id.
    pub fn tell(&self, command: &str, message: &Message) -> Result<()> {
        self.post(&format!("/{command}"), message).map(drop)
    }

    fn post(&self, path: &str, body: &impl serde::Serialize) -> Result<Response> {
        let body = serde_json::to_vec(body).map_err(Error::invalid)?;
        if body.len() > MAX_FILE_BYTES {
            return Err(Error::invalid("the command and its files are past the server's limit of 8 MiB"));
        }
        let request = self.client.post(format!("{}/api/v1/commands{path}", self.url)).bearer_auth(&self.token);
        let response = request.body(body).send().map_err(|error| unreachable(&self.url, &error))?;
        let (status, url) = (response.status(), &self.url);
        if status.is_success() {
            return Ok(response);
        }
        let problem = response.json::<Value>().unwrap_or_default()["error"].clone();
        Err(match (problem["code"].as_str(), problem["message"].as_str()) {
            (Some("authentication_required"), _) => Error::refused(format!("{url} does not accept RONDO_TOKEN"))
                .with_hint("it may be revoked; `rondo token create --user NAME` on the server makes another"),
            (_, message) if status.is_server_error() => {
                Error::new(ErrorKind::Internal, format!("{url} failed: {}", message.unwrap_or(&status.to_string())))
            }
            (Some(code), Some(message)) if code != "route_not_found" => {
                Error::refused(format!("{url} refuses: {message}"))
            }
            _ => self.not_rondo(status),
        })
    }

    fn not_rondo(&self, status: StatusCode) -> Error {
        Error::invalid(format!("{} does not take Rondo's commands: it answers {status}", self.url))
            .with_hint("RONDO_SERVER is the address that `rondo serve` prints, or that of its proxy, without /api/v1")
    }
}

impl CommandStream {
    /// Waits for the next frame. Gives `None` once the connection has ended or broken.
    pub fn next(&mut self) -> Result<Option<Frame>> {
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            if self.body.read_line(&mut line).is_err() || !line.ends_with('\n') {
                return Ok(None);
            }
        }
        serde_json::from_str(&line).map(Some).map_err(|error| {
            Error::refused(format!("the server's reply cannot be read: {error}"))
                .with_hint("use the same release of rondo as the server")
        })
    }
}

/// Reads the value of `RONDO_SERVER`.
fn address(server: &str) -> Result<Url> {
    let example = "write it as http://HOST:PORT or https://HOST";
    let wrong = |why: &str| Error::invalid(format!("RONDO_SERVER {why}")).with_hint(example);
    // The value is not repeated, in case it holds a secret.
    if !["http://", "https://"].iter().any(|scheme| server.to_ascii_lowercase().starts_with(scheme)) {
        return Err(wrong("must begin with http:// or https://"));
    }
    let url = Url::parse(server).map_err(|why| wrong(&format!("is not a URL: {why}")))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err(wrong("cannot hold a user, a password or a query; the token goes in RONDO_TOKEN"));
    }
    Ok(url)
}

fn unreachable(url: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    Error::new(ErrorKind::Internal, format!("cannot reach {url}: {cause}"))
        .with_hint("check RONDO_SERVER, and that `rondo serve` runs there; unset it to work here")
}
