//! Forms, and what an action gets from one and gives back.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::{Result, require_version};
use serde::{Deserialize, Serialize};

use crate::live;
use crate::visit::Visit;

/// A form that changes something. It cannot be made without the version of what it is shown with.
pub struct Form {
    role: Role,
    action: String,
    seen: String,
    about: String,
    class: &'static str,
    back: Option<String>,
}

/// What an action has of its form beside the fields.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    /// The version of what the person saw.
    seen: &'a str,
    /// The same each time that this form is sent with these fields.
    pub key: &'a str,
}

/// What every action must give back. Only [`Sent`] makes one, so no action can pass over the version.
#[derive(Serialize)]
pub struct Checked(Done);

/// What an action did, in words that follow from its use case's answer, and where that leads.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub text: String,
    pub is_problem: bool,
    /// Unset: back to where the person was.
    pub to: Option<String>,
}

impl Form {
    pub fn new(role: Role, action: impl Into<String>, seen: impl ToString) -> Self {
        let action = action.into();
        Self { role, about: action.clone(), action, seen: seen.to_string(), class: "fields", back: None }
    }

    /// Names what it is about, where its action does not. What is typed is kept under that name, whatever the version.
    pub fn about(self, what: &str) -> Self {
        Self { about: format!("{} {what}", self.action), ..self }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Leads to `page` afterwards, unless the person came with a way back.
    pub fn leading_to(self, page: &str) -> Self {
        Self { back: Some(page.into()), ..self }
    }

    /// The form around `content`, for those whose role allows it.
    pub fn around(self, visit: &Visit, content: Markup) -> Markup {
        let back = visit.fields.back().map(String::from).or(self.back).unwrap_or_else(|| visit.here());
        let (id, draft) = (live::id(&(&self.about, &self.seen)), live::id(&(visit.caller.name(), &self.about)));
        html! { @if visit.may(self.role) {
            // A browser's own memory of forms goes by their place on the page.
            form id=(id) class=(self.class) method="post" action=(self.action) data-draft=(draft) autocomplete="off" {
                input type="hidden" name="form_token" value=(visit.session.form_token);
                input type="hidden" name="once" value=(visit.nonce);
                input type="hidden" name="seen" value=(self.seen);
                input type="hidden" name="back" value=(back);
                (content)
            }
        } }
    }

    /// [`Self::around`], or a line that says which role it takes.
    pub fn or_say_who_may(self, visit: &Visit, content: Markup) -> Markup {
        if visit.may(self.role) {
            return self.around(visit, content);
        }
        html! { p.quiet { "Acting on this needs the role " code { (self.role.name()) } "." } }
    }
}

impl<'a> Sent<'a> {
    pub fn new(seen: &'a str, key: &'a str) -> Self {
        Self { seen, key }
    }

    /// Acts, unless the `current` version of `what` is not the one that the person saw.
    pub fn if_still(self, what: &str, current: &str, act: impl FnOnce() -> Result<Done>) -> Result<Checked> {
        require_version(what, self.seen, current)?;
        act().map(Checked)
    }

    /// Hands the version to a use case that compares it itself, with the very state that it acts on.
    pub fn checked_by(self, use_case: impl FnOnce(&str) -> Result<Done>) -> Result<Checked> {
        use_case(self.seen).map(Checked)
    }
}

impl Done {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_problem: false, to: None }
    }

    /// It was carried out, and did not go as the person meant it to.
    pub fn problem(text: impl Into<String>) -> Self {
        Self { is_problem: true, ..Self::new(text) }
    }

    pub fn at(self, page: impl Into<String>) -> Self {
        Self { to: Some(page.into()), ..self }
    }

    /// Adds what the use case warned of.
    pub fn noting(mut self, warnings: &[String]) -> Self {
        self.text.extend(warnings.iter().map(|warning| format!("\nNote: {warning}.")));
        self
    }
}

/// A text area. HTML drops a newline that follows the tag, so one is put there for it to drop.
pub fn text_area(label: &str, name: &str, rows: u8, text: &str) -> Markup {
    html! { label { (label) textarea name=(name) rows=(rows) { "\n" (text) } } }
}
