//! One request by a signed-in person. Pages and actions are plain functions of it.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use maud::{Markup, html};
use rondo_runtime::access::{Role, Token};
use rondo_runtime::{Error, ErrorKind, Result, Run, Runtime, Workspace};
use rondo_store::digest;

use crate::Dashboard;
use crate::layout::{self, Page};
use crate::session::{self, Notice, Session};

pub struct Visit {
    pub dashboard: Dashboard,
    pub who: Token,
    pub session: Session,
    pub uri: Uri,
    /// The query, then the form.
    pub fields: Fields,
    path: HashMap<String, String>,
}

pub struct Fields(Vec<(String, String)>);

/// Where an action leads, and what it has to say there.
pub struct Done {
    to: String,
    notice: Notice,
}

impl Done {
    pub fn new(to: impl Into<String>, text: impl Into<String>) -> Self {
        Self { to: to.into(), notice: Notice { is_problem: false, text: text.into() } }
    }

    pub fn refused(to: impl Into<String>, text: impl Into<String>) -> Self {
        Self { to: to.into(), notice: Notice { is_problem: true, text: text.into() } }
    }
}

impl Fields {
    /// Browsers send a text area's line ends as CRLF.
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .map(|(key, value)| (key.into_owned(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    /// A field that was left empty is absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.with_prefix(key).find(|(rest, _)| rest.is_empty()).map(|(_, value)| value)
    }

    /// The rest of each such key, and its value.
    pub fn with_prefix<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let filled = self.0.iter().filter(|(_, value)| !value.is_empty());
        filled.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    pub fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.get(key).map(|value| value.trim().parse()).transpose();
        parsed.map_err(|why| Error::invalid(format!("`{key}` is not usable: {why}")))
    }
}

impl Visit {
    pub fn runtime(&self) -> &Runtime {
        &self.dashboard.runtime
    }

    pub fn segment(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    pub fn may(&self, role: Role) -> bool {
        self.who.role >= role
    }

    /// Those that this person may see.
    pub fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.runtime().workspaces_of(&self.who)
    }

    /// The chosen one, else the one that the server started in, else any.
    pub fn workspace(&self) -> Result<Workspace> {
        let (all, chosen) = (self.workspaces()?, self.fields.get("workspace"));
        let found = all.iter().find(|workspace| workspace.id == chosen.unwrap_or(&self.dashboard.home.id));
        let found = found.or(all.first().filter(|_| chosen.is_none()));
        found.cloned().ok_or_else(|| Error::not_found("workspace", chosen.unwrap_or_default()))
    }

    /// What a page across workspaces covers, as the filters to ask for: `None` is all of them at once.
    pub fn scopes(&self) -> Result<Vec<Option<String>>> {
        if self.fields.get("workspace").is_some() {
            return Ok(vec![Some(self.workspace()?.id)]);
        }
        Ok(self.who.workspaces.clone().map_or(vec![None], |ids| ids.into_iter().map(Some).collect()))
    }

    /// The run that the path names. One in a workspace out of reach does not exist.
    pub fn run(&self) -> Result<Run> {
        let id = self.segment("run");
        Some(self.runtime().run(id)?)
            .filter(|run| self.who.reaches(&run.workspace))
            .ok_or_else(|| Error::not_found("run", id))
    }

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

    fn problem(&self, status: StatusCode, error: &Error) -> Response {
        let body = html! {
            p.notice.problem role="alert" { (error.message) }
            @if let Some(hint) = &error.hint { p { (hint) } }
            @if self.fields.get("form_token").is_some() { p.quiet { "The browser's back button returns to what you entered." } }
        };
        html_response(status, layout::render(self, Page::new("That did not work", body)))
    }
}

pub fn page(show: fn(&Visit) -> Result<Page>) -> MethodRouter<Dashboard> {
    get(async move |State(dashboard), Path(path), uri, headers: HeaderMap| {
        // The script's refreshes must not use up a notice that is meant for the page being opened.
        let is_refresh = headers.contains_key("x-refresh");
        attend(dashboard, path, uri, headers, Bytes::new(), move |visit| {
            let page = show(visit)?;
            if !is_refresh {
                visit.dashboard.sessions.set_notice(&visit.session, None);
            }
            Ok(html_response(StatusCode::OK, layout::render(visit, page)))
        })
        .await
    })
}

pub fn action(role: Role, act: fn(&Visit) -> Result<Done>) -> MethodRouter<Dashboard> {
    post(async move |State(dashboard), Path(path), uri, headers, body| {
        attend(dashboard, path, uri, headers, body, move |visit| {
            let forbid = |why: &str| Ok(visit.problem(StatusCode::FORBIDDEN, &Error::refused(why)));
            let sent = visit.fields.get("form_token").unwrap_or_default();
            if digest(sent.as_bytes()) != digest(visit.session.form_token.as_bytes()) {
                return forbid("This form is not from this session. Reload the page and try again.");
            }
            if !visit.may(role) {
                return forbid(&format!(
                    "This needs the role `{}`, and yours is `{}`.",
                    role.name(),
                    visit.who.role.name()
                ));
            }
            let done = act(visit)?;
            visit.dashboard.sessions.set_notice(&visit.session, Some(done.notice));
            Ok(Redirect::to(&done.to).into_response())
        })
        .await
    })
}

async fn attend(
    dashboard: Dashboard,
    path: HashMap<String, String>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
    answer: impl FnOnce(&Visit) -> Result<Response> + Send + 'static,
) -> Response {
    let answered = tokio::task::spawn_blocking(move || {
        let (session, who) = match dashboard.sessions.find(&dashboard.runtime, &headers) {
            Ok(Some(found)) => found,
            Ok(None) => return session::form(StatusCode::UNAUTHORIZED, None),
            Err(error) => return session::form(StatusCode::INTERNAL_SERVER_ERROR, Some(&error.message)),
        };
        let fields = Fields::parse(&[uri.query().unwrap_or_default().as_bytes(), b"&", &body].concat());
        let visit = Visit { dashboard, who, session, uri, fields, path };
        answer(&visit).unwrap_or_else(|error| visit.problem(status_of(&error), &error))
    });
    answered
        .await
        .unwrap_or_else(|_| (StatusCode::INTERNAL_SERVER_ERROR, "Rondo itself failed on this page.").into_response())
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        ErrorKind::Definition(_) | ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::NotFound(_) => StatusCode::NOT_FOUND,
        ErrorKind::Damaged | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::CONFLICT,
    }
}

pub fn html_response(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}
