//! The web interface: pages rendered on the server from the same use cases as the API.

mod fields;
mod handlers;
mod layout;
mod pages;
mod session;
mod state;
mod text;
mod visit;
mod widgets;

use axum::Router;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use maud::html;
use rondo_runtime::access::Role;

use self::handlers::{action, page};
use self::layout::html_response;
use self::pages::{catalog, inbox, routines, run, runs, sign_in, start, tasks, usage};
pub use self::state::Dashboard;

/// The content security policy: nothing loads from elsewhere, and nothing inline runs.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

impl Dashboard {
    /// Every page, action and asset.
    pub fn router<S>(self) -> Router<S> {
        let asset = |kind: &'static str, body: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], body));
        Router::new()
            .route("/", page(inbox::show))
            .route("/runs", page(runs::list))
            .route("/runs/{run}", page(run::show))
            .route("/runs/{run}/steps/{serial}", page(run::step))
            .route("/runs/{run}/decide", action(Role::Approver, inbox::decide))
            .route("/runs/{run}/cancel", action(Role::Operator, run::cancel))
            .route("/runs/{run}/resume", action(Role::Operator, run::resume))
            .route("/catalog", page(catalog::list))
            .route("/catalog/{kind}/{id}", page(catalog::show))
            .route("/catalog/{kind}/{id}/start", action(Role::Operator, start::submit))
            .route("/catalog/{kind}/{id}/status", action(Role::Operator, catalog::set_status))
            .route("/tasks", page(tasks::list).merge(action(Role::Operator, tasks::add)))
            .route("/tasks/{id}", page(tasks::show))
            .route("/tasks/{id}/approve", action(Role::Operator, tasks::approve))
            .route("/tasks/{id}/ship", action(Role::Operator, tasks::ship))
            .route("/routines", page(routines::list))
            .route("/usage", page(usage::show))
            .route("/sign-in", get(sign_in::with_link).post(sign_in::with_token))
            .route("/sign-out", action(Role::Viewer, sign_in::sign_out))
            .route("/assets/style.css", asset("text/css; charset=utf-8", include_str!("../assets/style.css")))
            .route("/assets/live.js", asset("text/javascript; charset=utf-8", include_str!("../assets/live.js")))
            .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
            .layer(axum::middleware::map_response(harden))
            .with_state(self)
    }
}

/// The page for an address that no route has. It shows nothing that needs a session.
pub async fn no_such_page() -> Response {
    let body = html! { main.sign-in { h1 { "There is no such page" } p { a href="/" { "Go to the inbox" } } } };
    harden(html_response(StatusCode::NOT_FOUND, layout::document("No such page", body))).await
}

/// Adds the headers that keep other sites and injected markup from using a page.
async fn harden(mut response: Response) -> Response {
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // `no-referrer` would also blank the `Origin` of forms, which the server checks.
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
