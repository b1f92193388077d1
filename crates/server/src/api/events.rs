//! A run's events, in pages and as a stream.

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use rondo_runtime::{Error, access, runs};
use utoipa_axum::routes;

use super::Routes;
use super::runs::{TAG, with_run};
use crate::auth::{Client, Viewer};
use crate::error::{ApiError, JsonResult};
use crate::extract::{Path, Query};
use crate::model::events::{EventFeed, RunEvent};
use crate::model::request::{Page, Paging};

/// Runs are written by other processes, so a stream has to look.
const POLL: Duration = Duration::from_millis(100);
const LAST_EVENT_ID: &str = "Last-Event-ID";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_run_events)).routes(routes!(stream_run_events))
}

/// List a run's events, oldest first
#[utoipa::path(
    get, path = "/pipelines/{id}/runs/{run}/events", tag = TAG, params(Paging),
    responses((status = OK, body = Page<RunEvent>))
)]
async fn list_run_events(
    client: Viewer,
    Path(path): Path<(String, String)>,
    paging: Query<Paging>,
) -> JsonResult<Page<RunEvent>> {
    let server = client.server.clone();
    with_run(&client, path, move |caller, run| server.event_pages().list(caller, &run, paging.0)).await
}

/// Follow a run's events until it ends
///
/// Each Server-Sent Event has the `id` and `event_type` of a `RunEvent`, and the whole of it as its data.
#[utoipa::path(
    get, path = "/pipelines/{id}/runs/{run}/events/stream", tag = TAG,
    params(("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Begin after this event.")),
    responses((status = OK, content_type = "text/event-stream"))
)]
async fn stream_run_events(
    client: Viewer,
    Path(path): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<Event, axum::Error>>>, ApiError> {
    let last = last_event_id(&headers)?;
    let run_id = path.1.clone();
    let Json(feed) =
        with_run(&client, path, move |caller, run| EventFeed::new(caller, &run, last.saturating_add(1)..u64::MAX))
            .await?;
    let (stopping, client) = (client.server.stopping(), Client::clone(&client));
    let batches = stream::unfold(Some(feed), move |feed| next_batch(client.clone(), run_id.clone(), feed));
    let send = |event: RunEvent| Event::default().id(event.id.to_string()).event(&event.event_type).json_data(&event);
    Ok(Sse::new(batches.flat_map(stream::iter).map(send).take_until(stopping)).keep_alive(KeepAlive::default()))
}

/// The id of the last event that the client has had; zero if it names none.
fn last_event_id(headers: &HeaderMap) -> Result<u64, Error> {
    let Some(id) = headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty()) else { return Ok(0) };
    let id = id.to_str().ok().and_then(|id| id.parse().ok());
    id.ok_or_else(|| Error::field(LAST_EVENT_ID, "it must be the id of an event"))
}

/// Reads the next events, and gives the feed back unless the run has ended. A revoked token ends the stream too.
async fn next_batch(
    client: Client,
    run: String,
    feed: Option<EventFeed>,
) -> Option<(Vec<RunEvent>, Option<EventFeed>)> {
    let (mut feed, token) = (feed?, client.token.clone());
    let read = client.work(move |caller| {
        // The status is read first, so that the events that ended the run are not missed.
        let has_ended = runs::get(caller, &run)?.status.has_ended();
        let has_more = feed.read(caller)?;
        if !access::is_still_valid(caller.runtime(), &token)? {
            return Ok(None);
        }
        Ok(Some((feed, has_more, has_ended)))
    });
    let (mut feed, has_more, has_ended) = match read.await {
        Ok(read) => read?,
        Err(error) => {
            tracing::error!(%error, "a stream failed");
            return None;
        }
    };
    let events = feed.take();
    if has_ended && !has_more {
        return Some((events, None));
    }
    if events.is_empty() && !has_more {
        tokio::time::sleep(POLL).await;
    }
    Some((events, Some(feed)))
}
