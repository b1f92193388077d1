//! A run's events, in pages and as a stream.

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use rondo_runtime::Error;
use rondo_runtime::events::{EventFeed, RunEvent};
use rondo_runtime::request::{Page, Paging};
use utoipa_axum::routes;

use super::Routes;
use super::runs::{TAG, with_run};
use crate::auth::{Caller, Viewer};
use crate::error::{ApiError, Reply};
use crate::extract::{Path, Query};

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
    caller: Viewer,
    Path(path): Path<(String, String)>,
    paging: Query<Paging>,
) -> Reply<Page<RunEvent>> {
    with_run(&caller, path, move |runtime, run| runtime.events(&run, paging.0)).await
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
    caller: Viewer,
    Path(path): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<Event, axum::Error>>>, ApiError> {
    let last =
        headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty()).map_or(Some(0), |id| id.to_str().ok()?.parse().ok());
    let last: u64 = last.ok_or_else(|| Error::field(LAST_EVENT_ID, "it must be the id of an event"))?;
    let run_id = path.1.clone();
    let Json(feed) =
        with_run(&caller, path, move |runtime, run| runtime.event_feed(&run, last.saturating_add(1)..u64::MAX)).await?;
    let (stopping, caller) = (caller.server.stopping(), Caller::clone(&caller));
    let batches = stream::unfold(Some(feed), move |feed| next_batch(caller.clone(), run_id.clone(), feed));
    let send = |event: RunEvent| Event::default().id(event.id.to_string()).event(&event.event_type).json_data(&event);
    Ok(Sse::new(batches.flat_map(stream::iter).map(send).take_until(stopping)).keep_alive(KeepAlive::default()))
}

/// The feed comes back unless the run has ended. A revoked token ends the stream too.
async fn next_batch(
    caller: Caller,
    run: String,
    feed: Option<EventFeed>,
) -> Option<(Vec<RunEvent>, Option<EventFeed>)> {
    let mut feed = feed?;
    let read = caller.server.work(move |runtime| {
        // The status is read first, so that the events that ended the run are not missed.
        let has_ended = runtime.run(&run)?.status.has_ended();
        let has_more = feed.read(runtime)?;
        Ok(runtime.store.has_token(&caller.token.id)?.then_some((feed, has_more, has_ended)))
    });
    let (mut feed, has_more, has_ended) =
        read.await.inspect_err(|error| tracing::error!(%error, "a stream failed")).ok()??;
    let events = feed.take();
    if events.is_empty() && !has_more && !has_ended {
        tokio::time::sleep(POLL).await;
    }
    Some((events, (has_more || !has_ended).then_some(feed)))
}
