//! The web interface: pages rendered on the server from the same use cases as the API.
//!
//! What keeps a page true is in three places, so that no page has to see to it: `form` names what the person saw,
//! `handlers` carries a form out once, and `live` marks what a refresh may change.

mod fields;
mod form;
mod handlers;
mod layout;
mod live;
mod pages;
mod session;
mod show;
mod state;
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
use self::pages::{
    catalog, decide, hosts, inbox, landing, review, routines, run, runs, ship, sign_in, start, step, task, tasks, usage,
};
#[cfg(any(test, feature = "fuzz"))]
pub use self::show::fuzz;
pub use self::state::Dashboard;

/// The content security policy: nothing loads from elsewhere, and nothing inline runs.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file of `assets`, with its type.
const ASSETS: [(&str, &str, &str); 10] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("reading.css", "text/css; charset=utf-8", include_str!("../assets/reading.css")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("main.js", SCRIPT, include_str!("../assets/main.js")),
    ("dom.js", SCRIPT, include_str!("../assets/dom.js")),
    ("drafts.js", SCRIPT, include_str!("../assets/drafts.js")),
    ("forms.js", SCRIPT, include_str!("../assets/forms.js")),
    ("live.js", SCRIPT, include_str!("../assets/live.js")),
    ("morph.js", SCRIPT, include_str!("../assets/morph.js")),
    ("review.js", SCRIPT, include_str!("../assets/review.js")),
];

impl Dashboard {
    /// Every page, action and asset.
    pub fn router<S>(self) -> Router<S> {
        let mut router = Router::new()
            .route("/", page(inbox::show))
            .route("/runs", page(runs::list))
            .route("/runs/{run}", page(run::show))
            .route("/runs/{run}/steps", page(run::steps))
            .route("/runs/{run}/steps/{serial}", page(step::show))
            .route("/runs/{run}/review/{serial}", page(review::show))
            .route("/runs/{run}/change", page(run::change))
            .route("/runs/{run}/forks", page(run::forks).merge(action(Role::Operator, run::fork)))
            .route("/runs/{run}/candidates", page(run::candidates))
            .route("/runs/{run}/receipt", page(run::receipt))
            .route("/runs/{run}/decide", action(Role::Approver, decide::submit))
            .route("/runs/{run}/steer", action(Role::Operator, step::steer))
            .route("/runs/{run}/cancel", action(Role::Operator, run::cancel))
            .route("/runs/{run}/resume", action(Role::Operator, run::resume))
            .route("/runs/{run}/budget", action(Role::Operator, run::raise_budget))
            .route("/catalog", page(catalog::list))
            .route("/catalog/{kind}/{id}", page(catalog::show))
            .route("/catalog/{kind}/{id}/start", action(Role::Operator, start::submit))
            .route("/catalog/{kind}/{id}/status", action(Role::Operator, catalog::set_status))
            .route("/tasks", page(tasks::list).merge(action(Role::Operator, tasks::add)))
            .route("/tasks/{id}", page(task::show))
            .route("/tasks/{id}/decide", action(Role::Operator, task::decide))
            .route("/tasks/{id}/ship", action(Role::Operator, ship::submit))
            .route("/landing", page(landing::show))
            .route("/routines", page(routines::list))
            .route("/hosts", page(hosts::list).merge(action(Role::Operator, hosts::allow)))
            .route("/hosts/remove", action(Role::Operator, hosts::remove))
            .route("/usage", page(usage::show))
            .route("/sign-in", get(sign_in::with_link).post(sign_in::with_token))
            .route("/sign-out", action(Role::Viewer, sign_in::sign_out));
        for (name, kind, body) in ASSETS {
            router =
                router.route(&format!("/assets/{name}"), get(async move || ([(header::CONTENT_TYPE, kind)], body)));
        }
        router.layer(axum::middleware::map_response(harden)).with_state(self)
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
