//! Activities, pipelines and personas, which have the same six operations.

use rondo_runtime::definitions::library::{Editor, Library};
use rondo_runtime::{Caller, Workspace};
use utoipa_axum::routes;

use super::{Deleted, Routes};
use crate::auth::{Operator, Viewer};
use crate::error::{Created, JsonResult};
use crate::extract::{Body, Path, Query};
use crate::model::library::{self, ChangelogEntry, DefinitionFilter, Resource};
use crate::model::request::{Page, Paging};

pub fn routes() -> Routes {
    activities::routes().merge(pipelines::routes()).merge(personas::routes())
}

/// A module of handlers. Their names become the operation ids, so they are given.
macro_rules! resource {
    (
        $module:ident($tag:literal, $all:literal, $one:literal, $history:literal): $view:ident, $new:ident, $patch:ident;
        $list:ident, $create:ident, $get:ident, $update:ident, $delete:ident, $changelog:ident
    ) => {
        mod $module {
            use super::*;
            use crate::model::library::{$new, $patch, $view};

            pub fn routes() -> Routes {
                let routes = Routes::new().routes(routes!($list, $create)).routes(routes!($get, $update, $delete));
                routes.routes(routes!($changelog))
            }

            /// List the stored ones, newest first, then those from files, then the built-ins
            #[utoipa::path(
                get, path = $all, tag = $tag, params(Paging, DefinitionFilter), responses((status = OK, body = Page<$view>))
            )]
            async fn $list(client: Viewer, Query(paging): Query<Paging>, filter: Query<DefinitionFilter>) -> JsonResult<Page<$view>> {
                let work = move |caller: &Caller, workspace: &Workspace| {
                    library::list(&Library::open(caller, workspace)?, &filter.0, paging)
                };
                client.reply(work).await
            }

            /// Create one
            #[utoipa::path(post, path = $all, tag = $tag, request_body = $new, responses((status = CREATED, body = $view)))]
            async fn $create(client: Operator, Body(new): Body<$new>) -> Created<$view> {
                client.create(|caller, workspace| library::$create(Editor::open(caller, workspace)?, new)).await
            }

            /// Get one by its id or name
            #[utoipa::path(get, path = $one, tag = $tag, responses((status = OK, body = $view)))]
            async fn $get(client: Viewer, Path(id): Path<String>) -> JsonResult<$view> {
                client.reply(move |caller, workspace| library::get(&Library::open(caller, workspace)?, &id)).await
            }

            /// Change a stored one; runs under way are not affected
            #[utoipa::path(patch, path = $one, tag = $tag, request_body = $patch, responses((status = OK, body = $view)))]
            async fn $update(client: Operator, Path(id): Path<String>, Body(patch): Body<$patch>) -> JsonResult<$view> {
                let work = move |caller: &Caller, workspace: &Workspace| {
                    library::$update(Editor::open(caller, workspace)?, &id, patch)
                };
                client.reply(work).await
            }

            /// Delete a stored one that nothing uses; a pipeline is archived instead
            #[utoipa::path(delete, path = $one, tag = $tag, responses((status = OK, body = Deleted)))]
            async fn $delete(client: Operator, Path(id): Path<String>) -> JsonResult<Deleted> {
                let work = move |caller: &Caller, workspace: &Workspace| {
                    Editor::open(caller, workspace)?.delete($view::KIND, &id).map(Deleted::of)
                };
                client.reply(work).await
            }

            /// List its changes, newest first, also after it is deleted
            #[utoipa::path(
                get, path = $history, tag = $tag, params(Paging), responses((status = OK, body = Page<ChangelogEntry>))
            )]
            async fn $changelog(client: Viewer, Path(id): Path<String>, paging: Query<Paging>) -> JsonResult<Page<ChangelogEntry>> {
                let work = move |caller: &Caller, workspace: &Workspace| {
                    library::changelog(&Library::open(caller, workspace)?, $view::KIND, &id, paging.0)
                };
                client.reply(work).await
            }
        }
    };
}

resource! {
    activities("activities", "/activities", "/activities/{id}", "/activities/{id}/changelog"):
        ActivityView, NewActivity, ActivityPatch;
    list_activities, create_activity, get_activity, update_activity, delete_activity, activity_changelog
}

resource! {
    pipelines("pipelines", "/pipelines", "/pipelines/{id}", "/pipelines/{id}/changelog"):
        PipelineView, NewPipeline, PipelinePatch;
    list_pipelines, create_pipeline, get_pipeline, update_pipeline, delete_pipeline, pipeline_changelog
}

resource! {
    personas("personas", "/personas", "/personas/{id}", "/personas/{id}/changelog"):
        PersonaView, NewPersona, PersonaPatch;
    list_personas, create_persona, get_persona, update_persona, delete_persona, persona_changelog
}
