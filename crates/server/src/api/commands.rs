//! The command line of another machine. A copy of this binary carries out each command, and applies the roles.
//!
//! This side only says who is calling and passes lines of JSON along. They are private to the command line, so the
//! routes are not in the OpenAPI document.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body as Stream;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use rondo_runtime::lock::locked;
use rondo_runtime::{Error, ErrorKind, Subject, random_hex};
use rondo_spec::Object;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};

use crate::auth::{Client, Viewer};
use crate::error::{ApiError, HttpCode};
use crate::extract::{Body, Path};
use crate::state::Server;

/// The hidden command that reads `{"token", "request"}` and then the client's messages, a line each.
pub const COMMAND: &str = "__remote";
/// Names the command in the reply, for the messages that follow.
pub const ID_HEADER: &str = "x-command-id";
/// An empty line this often shows each side that the other is still there.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How many commands one token can have under way. Each is a process.
const MOST_PER_TOKEN: usize = 32;
const MOST_UNREAD_MESSAGES: usize = 8;

/// The commands that have a client, by id.
type Inboxes = Arc<Mutex<HashMap<String, Inbox>>>;

/// Takes the client's messages for one command.
struct Inbox {
    token_id: String,
    messages: mpsc::Sender<Value>,
}

/// Passes a command's output to its client. Dropping it closes both pipes. The process is never killed, since it may be
/// driving a run.
struct Relay {
    client: Client,
    output: Lines<BufReader<ChildStdout>>,
    heartbeat: Interval,
    _listed: Listed,
}

/// Removes a command's inbox when it is dropped.
struct Listed(Inboxes, String);

impl Drop for Listed {
    fn drop(&mut self) {
        locked(&self.0).remove(&self.1);
    }
}

pub fn routes() -> Router<Server> {
    let routes = Router::new().route("/api/v1/commands", post(start)).route("/api/v1/commands/{id}", post(tell));
    routes.layer(Extension(Inboxes::default()))
}

/// Starts a command, and streams its output.
async fn start(
    client: Viewer,
    Extension(inboxes): Extension<Inboxes>,
    Body(request): Body<Object>,
) -> Result<impl IntoResponse, ApiError> {
    let (id, (messages, mut unread)) = (random_hex::<12>()?, mpsc::channel(MOST_UNREAD_MESSAGES));
    let listed = list(&inboxes, &id, Inbox { token_id: client.token.id.clone(), messages })?;
    let spawned = rondo_exec::step_process::installed_program().and_then(|program| {
        Command::new(program).arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    });
    let unstarted = |why: String| Error::new(ErrorKind::Internal, format!("cannot start a copy of rondo: {why}"));
    let mut child = spawned.map_err(|error| unstarted(error.to_string()))?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(|| unstarted("no pipe".into()))?;
    let mut next = Some(json!({"token": client.token, "request": request}));
    tokio::spawn(async move {
        while let Some(message) = next
            && input.write_all(format!("{message}\n").as_bytes()).await.is_ok()
        {
            next = unread.recv().await;
        }
        drop(input);
        child.wait().await
    });
    let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let relay =
        Relay { client: Client::clone(&client), output: BufReader::new(output).lines(), heartbeat, _listed: listed };
    let lines = stream::unfold(relay, Relay::next).map(Ok::<_, Error>).take_until(client.server.stopping());
    // The last keeps nginx from holding the lines back.
    let headers =
        [(ID_HEADER, id), ("content-type", "application/x-ndjson".into()), ("x-accel-buffering", "no".into())];
    Ok((headers, Stream::from_stream(lines)))
}

/// Adds a command's inbox, unless its token has too many.
fn list(inboxes: &Inboxes, id: &str, inbox: Inbox) -> Result<Listed, ApiError> {
    let mut all = locked(inboxes);
    if all.values().filter(|other| other.token_id == inbox.token_id).count() >= MOST_PER_TOKEN {
        let message = format!("this token already has {MOST_PER_TOKEN} commands under way; wait until one ends");
        return Err(ApiError::new(HttpCode::TooManyCommands, message));
    }
    all.insert(id.into(), inbox);
    Ok(Listed(inboxes.clone(), id.into()))
}

impl Relay {
    /// The next line of output, or an empty one at a heartbeat. A revoked token ends the stream too.
    async fn next(mut self) -> Option<(String, Self)> {
        let line = tokio::select! {
            biased;
            _ = self.heartbeat.tick() => {
                if !self.client.is_still_valid().await.ok()? {
                    return None;
                }
                String::new()
            }
            line = self.output.next_line() => line.ok()??,
        };
        Some((line + "\n", self))
    }
}

/// Passes on a Ctrl-C or a typed line, from the token that started the command.
async fn tell(
    client: Viewer,
    Extension(inboxes): Extension<Inboxes>,
    Path(id): Path<String>,
    Body(message): Body<Object>,
) -> Result<StatusCode, ApiError> {
    let all = locked(&inboxes);
    let inbox = all.get(&id).filter(|inbox| inbox.token_id == client.token.id);
    let inbox = inbox.ok_or_else(|| Error::not_found(Subject::Command, &id))?;
    inbox.messages.try_send(message.into()).map_err(|_| Error::refused("the command takes no more input"))?;
    Ok(StatusCode::NO_CONTENT)
}
