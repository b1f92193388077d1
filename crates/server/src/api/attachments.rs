//! Taking over an agent's conversation: its CLI's own interface, as keys that go in and a screen that comes out.

use std::num::NonZeroU16;

use rondo_exec::attach::Input;
use rondo_machine::Bytes;
use rondo_runtime::runs::{self, AttachmentView};
use rondo_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::runs::{TAG, with_run};
use super::{Deleted, Routes};
use crate::auth::Operator;
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::pipeline_runs;

const DEFAULT_TERMINAL: &str = "xterm-256color";
const DEFAULT_SIZE: (u16, u16) = (24, 80);

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct NewAttachment {
    /// The path or id of the agent's step, or of one around it. Needed when several agents are under way.
    step: Option<String>,
    /// The type of the terminal, as in `TERM`. Default: `xterm-256color`.
    #[schema(pattern = "^[A-Za-z0-9_.+-]{1,64}$")]
    terminal: Option<String>,
    /// Default: 24 rows of 80 columns.
    size: Option<TerminalSize>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct TerminalInput {
    /// As a terminal sends them: Enter is a carriage return.
    keys: String,
    /// The terminal's new size.
    size: Option<TerminalSize>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TerminalSize {
    #[schema(value_type = u16, minimum = 1, maximum = 65535)]
    rows: NonZeroU16,
    #[schema(value_type = u16, minimum = 1, maximum = 65535)]
    columns: NonZeroU16,
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ScreenQuery {
    /// How many bytes of the screen the client has had. Default: none.
    offset: Option<u64>,
}

/// An attachment, with a piece of what its interface has printed.
#[derive(Debug, Serialize, ToSchema)]
struct AttachmentScreen {
    #[serde(flatten)]
    attachment: AttachmentView,
    screen: Bytes,
    /// The `offset` for the next request.
    next_offset: u64,
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_attachment))
        .routes(routes!(get_attachment, delete_attachment))
        .routes(routes!(send_attachment_input))
}

/// Pause an agent that is under way, and open its conversation in its CLI's own interface
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/attachments", tag = TAG, request_body = NewAttachment,
    responses((status = CREATED, body = AttachmentView))
)]
async fn create_attachment(
    client: Operator,
    Path((pipeline, run)): Path<(String, String)>,
    Body(new): Body<NewAttachment>,
) -> Created<AttachmentView> {
    client
        .create(move |caller, workspace| {
            let run = pipeline_runs::find(caller, workspace, Some(&pipeline), &run)?;
            let kind = new.terminal.unwrap_or_else(|| DEFAULT_TERMINAL.into());
            runs::check_terminal_kind(&kind)?;
            let (rows, columns) = new.size.map_or(DEFAULT_SIZE, |size| (size.rows.get(), size.columns.get()));
            let attached = runs::attach(caller, &run, new.step.as_deref())?;
            attached.send(&Input::Terminal { kind, rows, columns })?;
            attached.view()
        })
        .await
}

/// Get an attachment of yours with what its interface has printed, which also keeps it from lapsing
#[utoipa::path(
    get, path = "/pipelines/{id}/runs/{run}/attachments/{attachment}", tag = TAG, params(ScreenQuery),
    security(("token" = ["operator"])), responses((status = OK, body = AttachmentScreen))
)]
async fn get_attachment(
    client: Operator,
    Path((pipeline, run, id)): Path<(String, String, String)>,
    Query(query): Query<ScreenQuery>,
) -> JsonResult<AttachmentScreen> {
    with_run(&client, (pipeline, run), move |caller, run| {
        let (attached, offset) = (runs::attachment(caller, &run, &id)?, query.offset.unwrap_or(0));
        attached.send(&Input::Alive)?;
        let (attachment, screen) = (attached.view()?, attached.screen_from(offset)?);
        Ok(AttachmentScreen { attachment, next_offset: offset + screen.len() as u64, screen: Bytes(screen) })
    })
    .await
}

/// Type into an attached interface, or resize it
#[utoipa::path(
    post, path = "/pipelines/{id}/runs/{run}/attachments/{attachment}/input", tag = TAG, request_body = TerminalInput,
    responses((status = OK, body = AttachmentView))
)]
async fn send_attachment_input(
    client: Operator,
    Path((pipeline, run, id)): Path<(String, String, String)>,
    Body(TerminalInput { keys, size }): Body<TerminalInput>,
) -> JsonResult<AttachmentView> {
    with_run(&client, (pipeline, run), move |caller, run| {
        let attached = runs::attachment(caller, &run, &id)?;
        let view = unless_ended(attached.view()?)?;
        if let Some(TerminalSize { rows, columns }) = size {
            attached.send(&Input::Terminal {
                kind: DEFAULT_TERMINAL.into(),
                rows: rows.get(),
                columns: columns.get(),
            })?;
        }
        attached.send(&Input::Keys(Bytes(keys.into())))?;
        Ok(view)
    })
    .await
}

/// Leave an attachment, so that its step goes on with the files as they are
#[utoipa::path(
    delete, path = "/pipelines/{id}/runs/{run}/attachments/{attachment}", tag = TAG,
    responses((status = OK, body = Deleted))
)]
async fn delete_attachment(
    client: Operator,
    Path((pipeline, run, id)): Path<(String, String, String)>,
) -> JsonResult<Deleted> {
    with_run(&client, (pipeline, run), move |caller, run| runs::attachment(caller, &run, &id)?.leave().map(Deleted::of))
        .await
}

fn unless_ended(view: AttachmentView) -> Result<AttachmentView> {
    if view.status.has_ended() {
        return Err(Error::refused("the interface has ended, and takes no more input").with_hint("attach again"));
    }
    Ok(view)
}
