//! Activities, pipelines and personas, which have the same six operations.

use rondo_runtime::library::{ChangelogEntry, DefinitionFilter, Resource};
use rondo_runtime::request::{Page, Paging};
use utoipa_axum::routes;

use super::{Deleted, Routes};
use crate::auth::{Operator, Viewer};
use crate::error::{Created, Reply};
use crate::extract::{Body, Path, Query};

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
            use rondo_runtime::library::{$new, $patch, $view};

            use super::*;

            pub fn routes() -> Routes {
                let routes = Routes::new().routes(routes!($list, $create)).routes(routes!($get, $update, $delete));
                routes.routes(routes!($changelog))
            }

            /// List the stored ones, newest first, then those from files, then the built-ins
            #[utoipa::path(
                get, path = $all, tag = $tag, params(Paging, DefinitionFilter), responses((status = OK, body = Page<$view>))
            )]
            async fn $list(caller: Viewer, Query(paging): Query<Paging>, filter: Query<DefinitionFilter>) -> Reply<Page<$view>> {
                caller.reply(move |runtime, within, by| runtime.library(within, by)?.list(&filter.0, paging)).await
            }

            /// Create one
            #[utoipa::path(post, path = $all, tag = $tag, request_body = $new, responses((status = CREATED, body = $view)))]
            async fn $create(caller: Operator, Body(new): Body<$new>) -> Created<$view> {
                caller.create(|runtime, within, by| runtime.editor(within, by)?.$create(new)).await
            }

            /// Get one by its id or name
            #[utoipa::path(get, path = $one, tag = $tag, responses((status = OK, body = $view)))]
            async fn $get(caller: Viewer, Path(id): Path<String>) -> Reply<$view> {
                caller.reply(move |runtime, within, by| runtime.library(within, by)?.get(&id)).await
            }

            /// Change a stored one; runs under way are not affected
            #[utoipa::path(patch, path = $one, tag = $tag, request_body = $patch, responses((status = OK, body = $view)))]
            async fn $update(caller: Operator, Path(id): Path<String>, Body(patch): Body<$patch>) -> Reply<$view> {
                caller.reply(move |runtime, within, by| runtime.editor(within, by)?.$update(&id, patch)).await
            }

            /// Delete a stored one that nothing uses; a pipeline is archived instead
            #[utoipa::path(delete, path = $one, tag = $tag, responses((status = OK, body = Deleted)))]
            async fn $delete(caller: Operator, Path(id): Path<String>) -> Reply<Deleted> {
                caller.reply(move |runtime, within, by| runtime.editor(within, by)?.delete($view::KIND, &id).map(Deleted::of)).await
            }

            /// List its changes, newest first, also after it is deleted
            #[utoipa::path(
                get, path = $history, tag = $tag, params(Paging), responses((status = OK, body = Page<ChangelogEntry>))
            )]
            async fn $changelog(caller: Viewer, Path(id): Path<String>, paging: Query<Paging>) -> Reply<Page<ChangelogEntry>> {
                caller.reply(move |runtime, within, by| runtime.library(within, by)?.changelog($view::KIND, &id, paging.0)).await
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
