//! What surrounds every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use rondo_runtime::access::Role;

use crate::visit::Visit;

const SECTIONS: [(&str, &str); 6] = [
    ("/", "Inbox"),
    ("/runs", "Runs"),
    ("/catalog", "Catalog"),
    ("/tasks", "Tasks"),
    ("/routines", "Routines"),
    ("/usage", "Usage"),
];

/// What one page has of its own.
pub struct Page {
    title: String,
    /// The page above this one: its path and name.
    above: Option<(String, String)>,
    body: Markup,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), above: None, body }
    }

    /// Adds a link back to the page above.
    pub fn under(self, path: impl Into<String>, name: impl Into<String>) -> Self {
        Self { above: Some((path.into(), name.into())), ..self }
    }
}

/// A whole page, with the navigation and the last action's notice.
pub fn render(visit: &Visit, page: Page) -> Markup {
    let section = format!("/{}", visit.uri.path().split('/').nth(1).unwrap_or_default());
    let body = html! {
        a.skip href="#content" { "Skip to content" }
        header.bar {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="20" height="20"; "Rondo" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(path) aria-current=[(path == section).then_some("page")] { (name) }
                }
            }
            div.who {
                span.quiet { (visit.caller.name()) " · " (visit.caller.role().name()) }
                (visit.button(Role::Viewer, "/sign-out", "Sign out"))
            }
        }
        main #content {
            p #offline .notice.problem role="status" hidden { "Updates have stopped: the server is away, or you are signed out." }
            @if let Some(notice) = &visit.session.notice {
                p.notice.problem[notice.is_problem] role="status" { (notice.text) }
            }
            @if let Some((path, name)) = &page.above { a.above href=(path) { "← " (name) } }
            h1 { (page.title) }
            (page.body)
        }
    };
    document(&page.title, body)
}

/// The HTML document around a body.
pub fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Rondo" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/style.css";
                script type="module" src="/assets/live.js" {}
            }
            body { (body) }
        }
    }
}

pub fn html_response(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}
