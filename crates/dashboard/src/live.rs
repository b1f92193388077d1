//! What a refresh may change. The script fetches the page again and patches it in place, except as marked here.
//!
//! Each part also fails by itself, so that one damaged run takes no page with it.

use maud::{Markup, html};
use rondo_runtime::{Result, version_of};
use serde::Serialize;

use crate::show::text;
use crate::visit::Visit;

/// Something that a person reads and acts on. It is never changed, moved or taken away under them: once it is out of
/// date it says so, and its buttons stop working.
pub struct Item {
    about: String,
    id: String,
    when_gone: &'static str,
}

/// An element's id that follows from `identity`.
pub fn id(identity: &impl Serialize) -> String {
    format!("k{:.10}", version_of(identity))
}

/// `rendered`, or why it could not be.
pub fn part(rendered: Result<Markup>) -> Markup {
    rendered.unwrap_or_else(|error| {
        html! { div.notice.problem {
            p { strong { "This cannot be shown: " } (text::inline(&error.message)) }
            @if let Some(hint) = text::hint(error.hint.as_deref()) { p { (text::inline(&text::sentence(hint))) } }
        } }
    })
}

/// A part that is rendered once for each `version`, which must also tell it from all others on the page.
pub fn frozen(visit: &Visit, version: &impl Serialize, render: impl FnOnce() -> Result<Markup>) -> Markup {
    let (id, content) = unless_held(visit, id(version), render);
    html! { div id=(id) data-frozen data-held[content.is_none()] { @if let Some(content) = content { (part(content)) } } }
}

/// The list that holds a page's [`Item`]s. New ones join it at its end.
pub fn items(name: &str, items: Markup) -> Markup {
    html! { div.items id=(name) data-items { (items) } }
}

/// The id of a frozen part, and its content unless the page has that. One that fails is tried again at each refresh.
fn unless_held(visit: &Visit, id: String, render: impl FnOnce() -> Result<Markup>) -> (String, Option<Result<Markup>>) {
    if visit.held.contains(&id) {
        return (id, None);
    }
    let content = render();
    (if content.is_ok() { id } else { format!("{id}-failed") }, Some(content))
}

impl Item {
    /// One `version` of what `about` names.
    pub fn new(about: &impl Serialize, version: &impl Serialize) -> Self {
        Self { about: id(about), id: id(&(about, version)), when_gone: "No longer waiting" }
    }

    /// What it says once no version of it is left.
    pub fn when_gone(self, when_gone: &'static str) -> Self {
        Self { when_gone, ..self }
    }

    pub fn is_held(&self, visit: &Visit) -> bool {
        visit.held.contains(&self.id)
    }

    /// Renders it. `head` needs nothing that could fail.
    pub fn show(self, visit: &Visit, class: &str, head: Markup, render: impl FnOnce() -> Result<Markup>) -> Markup {
        let (id, content) = unless_held(visit, self.id, render);
        html! {
            article id=(id) class=(class) data-frozen data-held[content.is_none()] data-about=(self.about) data-gone=(self.when_gone) {
                @if let Some(content) = content { (head) (part(content)) }
            }
        }
    }
}
