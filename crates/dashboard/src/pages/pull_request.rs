//! A pull request as it was last seen on the forge.

use maud::{Markup, html};
use rondo_runtime::Result;
use rondo_runtime::Workspace;
use rondo_runtime::pull_requests::{self, PullRequestView};

use crate::live;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets;

/// Of more checks than this, those that passed or were skipped are only counted.
const LISTED_CHECKS: usize = 12;

/// The task's pull request, if that is still open.
pub fn open_one(visit: &Visit, workspace: &Workspace, task: &str) -> Result<Option<PullRequestView>> {
    let latest = pull_requests::of_task(&visit.caller, workspace, task)?;
    Ok(latest.filter(|pull| pull.state.is_open()))
}

pub fn link(pull: &PullRequestView) -> Markup {
    text::link(&pull.url, &format!("Pull request #{}", pull.number))
}

/// Where it stands, in one line.
pub fn line(pull: &PullRequestView) -> Markup {
    html! { (link(pull)) " " span.quiet { (text::inline(&pull.summary())) } }
}

pub fn card(pull: &PullRequestView) -> Markup {
    let is_listed = |state: &str| pull.checks.len() <= LISTED_CHECKS || !["passed", "skipped"].contains(&state);
    let listed = Vec::from_iter(pull.checks.iter().filter(|check| is_listed(&check.state)));
    html! { section.card id=(live::id(&pull.url)) {
        h2.kind { (link(pull)) (widgets::status(&pull.state.to_string())) }
        (widgets::facts([
            ("Branch", Some(html! { code { (pull.head) } " into " code { (pull.base) } })),
            ("Waiting for", pull.waits_for.as_deref().map(text::inline)),
            ("Rounds of mending", (pull.rounds > 0).then(|| html! { (pull.rounds) })),
            ("Last looked at", Some(widgets::time(pull.looked_at))),
        ]))
        p.badges {
            @for check in &listed {
                span { (text::link(check.url.as_deref().unwrap_or_default(), &check.name)) " " (widgets::status(&check.state)) }
            }
            @if listed.len() < pull.checks.len() { span.quiet { (pull.checks.len() - listed.len()) " more passed or were skipped" } }
            @if pull.checks.is_empty() { span.quiet { "No check had reported by then." } }
        }
        @if pull.state.is_open() && pull.waits_for.is_none() { p.quiet {
            "No run waits for its checks, so they are seldom looked at and may have changed. "
            (text::link(&pull.url, "See them as they are now"))
        } }
        @for caution in pull.cautions() { p.notice.caution { (text::inline(&caution)) } }
    } }
}
