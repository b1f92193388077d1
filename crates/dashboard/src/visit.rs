//! One request by a signed-in person. Pages and actions are plain functions of it.

use std::collections::{HashMap, HashSet};

use axum::http::Uri;
use rondo_machine::StepRecord;
use rondo_runtime::access::{self, Role};
use rondo_runtime::{Caller, Error, Result, Run, Subject, Workspace, runs};

use crate::fields::{Fields, encode};
use crate::session::Session;
use crate::state::Dashboard;

/// The fields of a query that are about one request, and no part of the page's address.
const PASSING: [&str; 2] = ["done", "open"];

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
    /// Tells the forms of this page from those of any other.
    pub nonce: String,
    /// In a refresh: the ids of the frozen parts that the page holds already.
    pub held: HashSet<String>,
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

    /// The address of this page.
    pub fn here(&self) -> String {
        self.here_with(&[])
    }

    /// The address of this page with some fields of its query changed. An empty value takes one out.
    pub fn here_with(&self, changes: &[(&str, &str)]) -> String {
        let query = Fields::parse(self.uri.query().unwrap_or_default().as_bytes());
        let stays = |key: &str| !PASSING.contains(&key) && changes.iter().all(|(changed, _)| *changed != key);
        let kept = query.pairs().filter(|(key, _)| stays(key));
        let query = encode(kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty()));
        if query.is_empty() { self.uri.path().into() } else { format!("{}?{query}", self.uri.path()) }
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

    /// The step of `run` that the path names.
    pub fn step(&self, run: &Run) -> Result<StepRecord> {
        let missing = || Error::not_found(Subject::Step, self.segment("serial"));
        runs::step(&self.caller, run, self.segment("serial").parse().map_err(|_| missing())?)?.ok_or_else(missing)
    }
}
