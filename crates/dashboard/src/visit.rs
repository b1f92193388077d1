//! One request by a signed-in person. Pages and actions are plain functions of it.

use std::collections::HashMap;

use axum::http::Uri;
use maud::{Markup, html};
use rondo_runtime::access::{self, Role};
use rondo_runtime::{Caller, Error, Result, Run, Subject, Workspace, runs};

use crate::fields::Fields;
use crate::session::{Notice, Session};
use crate::state::Dashboard;

/// Who is asking, and for what.
pub struct Visit {
    pub dashboard: Dashboard,
    pub caller: Caller,
    pub session: Session,
    pub uri: Uri,
    /// The query, then the form.
    pub fields: Fields,
    /// The parameters in the path, by name.
    pub path: HashMap<String, String>,
}

/// Where an action leads, and what it has to say there.
pub struct Done {
    pub to: String,
    pub notice: Notice,
}

impl Done {
    pub fn new(to: impl Into<String>, text: impl Into<String>) -> Self {
        Self { to: to.into(), notice: Notice { is_problem: false, text: text.into() } }
    }

    pub fn refused(to: impl Into<String>, text: impl Into<String>) -> Self {
        Self { to: to.into(), notice: Notice { is_problem: true, text: text.into() } }
    }
}

impl Visit {
    /// A parameter in the path.
    pub fn segment(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// Whether to offer what takes `role`.
    pub fn may(&self, role: Role) -> bool {
        self.caller.may(role)
    }

    /// The workspaces that this person may see.
    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        access::workspaces(&self.caller)
    }

    /// The workspace of a page about one: the chosen one, else the one that the server started in, else any.
    pub fn workspace(&self) -> Result<Workspace> {
        let (all, chosen) = (self.workspaces()?, self.fields.get("workspace"));
        let with_id = |id: &str| all.iter().find(|workspace| workspace.id == id);
        let found = match chosen {
            Some(id) => with_id(id),
            None => with_id(&self.dashboard.home.id).or(all.first()),
        };
        found.cloned().ok_or_else(|| Error::not_found(Subject::Workspace, chosen.unwrap_or_default()))
    }

    /// The id of the workspace that a page across workspaces is narrowed to, if one was chosen.
    pub fn chosen_workspace(&self) -> Result<Option<String>> {
        if self.fields.get("workspace").is_none() {
            return Ok(None);
        }
        Ok(Some(self.workspace()?.id))
    }

    /// The run that the path names.
    pub fn run(&self) -> Result<Run> {
        runs::get(&self.caller, self.segment("run"))
    }

    /// A form that carries the session's token.
    pub fn form(&self, action: &str, class: &str, content: Markup) -> Markup {
        html! {
            form class=(class) method="post" action=(action) {
                input type="hidden" name="form_token" value=(self.session.form_token);
                (content)
            }
        }
    }

    /// A form of one button, for those whose role allows it.
    pub fn button(&self, role: Role, action: &str, label: &str) -> Markup {
        html! { @if self.may(role) { (self.form(action, "inline", html! { button { (label) } })) } }
    }
}
