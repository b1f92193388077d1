//! What surrounds every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use rondo_runtime::access::{self, Role};

use crate::fields::with_field;
use crate::form::{Done, Form};
use crate::visit::Visit;

const SECTIONS: [(&str, &str); 8] = [
    ("/", "Inbox"),
    ("/runs", "Runs"),
    ("/tasks", "Tasks"),
    ("/landing", "Landing"),
    ("/catalog", "Catalog"),
    ("/routines", "Routines"),
    ("/hosts", "Hosts"),
    ("/usage", "Usage"),
];

/// What one page has of its own.
pub struct Page {
    title: String,
    /// The page above this one: its path and name.
    above: Option<(String, String)>,
    /// What stands beside the title.
    beside: Markup,
    is_live: bool,
    is_narrow: bool,
    body: Markup,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), above: None, beside: Markup::default(), is_live: true, is_narrow: false, body }
    }

    /// Adds a link back to the page above.
    pub fn under(self, path: impl Into<String>, name: impl Into<String>) -> Self {
        Self { above: Some((path.into(), name.into())), ..self }
    }

    pub fn beside(self, beside: Markup) -> Self {
        Self { beside, ..self }
    }

    /// Makes it as wide as a column of text.
    pub fn narrow(self) -> Self {
        Self { is_narrow: true, ..self }
    }

    /// Keeps it from refreshing itself.
    pub fn still(self) -> Self {
        Self { is_live: false, ..self }
    }
}

/// A whole page, with the navigation and the notice of the action that led to it.
pub fn render(visit: &Visit, page: Page) -> Markup {
    let above = page.above.as_ref().map_or(visit.uri.path(), |(path, _)| path);
    let section = format!("/{}", above.split(['/', '?']).nth(1).unwrap_or_default());
    let reply = visit.fields.get("done").and_then(|key| access::reply_to(&visit.caller, key).ok()?);
    let done = reply.and_then(|reply| serde_json::from_value::<Done>(reply).ok());
    // A workspace that was chosen stays chosen, but the inbox is for all of them.
    let link = |path: &str| match visit.fields.get("workspace") {
        Some(id) if path != "/" => with_field(path, "workspace", id),
        _ => path.to_owned(),
    };
    let sign_out = html! { button { "Sign out" } button name="everywhere" value="yes" { "Sign out everywhere" } };
    let body = html! {
        a.skip href="#content" { "Skip to content" }
        header.bar {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="20" height="20"; "Rondo" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(link(path)) aria-current=[(path == section).then_some("page")] { (name) }
                }
            }
            details.who {
                summary { (visit.caller.name()) span.quiet { " · " (visit.caller.role().name()) } }
                (Form::new(Role::Viewer, "/sign-out", visit.caller.name()).class("menu").around(visit, sign_out))
            }
        }
        main #content .narrow[page.is_narrow] data-live[page.is_live] {
            header.title {
                @if let Some((path, name)) = &page.above { a.above href=(path) { "← " (name) } }
                h1 { (page.title) }
                (page.beside)
            }
            (page.body)
        }
        div #notices role="status" {
            @if let Some(done) = done { p.toast.problem[done.is_problem] { (done.text) } }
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
                link rel="stylesheet" href="/assets/reading.css";
                script type="module" src="/assets/main.js" {}
            }
            body { (body) }
        }
    }
}

pub fn html_response(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}
