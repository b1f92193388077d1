//! The hosts that a workspace's confined commands may reach, and those that a run was refused.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::runs::hosts::{self, HostView, RefusedHost};
use rondo_runtime::{Error, Result, Workspace, runs, version_of, words};
use rondo_spec::config::HostPattern;

use crate::form::{Checked, Done, Form, Sent};
use crate::layout::Page;
use crate::live;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, within};

pub fn list(visit: &Visit) -> Result<Page> {
    let workspace = visit.workspace()?;
    let listed = hosts::list(&visit.caller, &workspace)?;
    let rows = listed.iter().map(|entry| {
        let host = entry.host.to_string();
        let cells = [
            html! { code { (host) } },
            widgets::status(&entry.standing.to_string()),
            html! { (entry.by) },
            widgets::time(entry.at),
            button(visit, &within(&workspace, "/hosts/remove"), &version_of(entry), &host, "Remove"),
        ];
        (host, cells)
    });
    let add =
        html! { label { "Host" input name="host" placeholder="registry.example.com" required; } button { "Allow" } };
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        p.quiet { "What this workspace's sandboxed commands may reach, beside the hosts in the configuration." }
        (Form::new(Role::Operator, within(&workspace, "/hosts"), refusals(&listed)).class("filters").around(visit, add))
        @if listed.is_empty() {
            (widgets::empty("No host is listed.", html! { "A command that fails without one asks you in the inbox." }))
        } @else { (widgets::table("Hosts", ["Host", "Standing", "By", "Since", "Action"], rows)) }
    };
    Ok(Page::new("Hosts", body))
}

/// What a run was refused, each with the way to allow it.
pub fn refused(visit: &Visit, workspace: &Workspace, refused: &[RefusedHost]) -> Result<Markup> {
    let listed = hosts::list(&visit.caller, workspace)?;
    Ok(html! { @if !refused.is_empty() { section #refused {
        h2 { "Refused hosts" }
        ul.rows data-rows { @for RefusedHost { host, message, can_be_allowed, .. } in refused { li id=(live::id(message)) {
            span.grow { (text::inline(&text::sentence(message))) }
            @if *can_be_allowed { (button(visit, &within(workspace, "/hosts"), &refusals(&listed), host, "Allow")) }
        } } }
    } } })
}

fn button(visit: &Visit, action: &str, seen: &str, host: &str, label: &str) -> Markup {
    let button = html! { button name="host" value=(host) aria-label={ (label) " " (host) } { (label) } };
    Form::new(Role::Operator, action, seen).about(host).class("buttons").around(visit, button)
}

/// The version that allowing goes by: the refusals on the list, any of which it may overrule.
fn refusals(listed: &[HostView]) -> String {
    version_of(&Vec::from_iter(listed.iter().filter(|entry| !entry.standing.is_open())))
}

pub fn allow(visit: &Visit, sent: Sent) -> Result<Checked> {
    let (workspace, host) = (visit.workspace()?, named(visit)?);
    sent.if_still("the list of refused hosts", &refusals(&hosts::list(&visit.caller, &workspace)?), || {
        let continued = runs::allow_hosts(&visit.caller, &workspace, std::slice::from_ref(&host))?;
        Ok(Done::new(match continued.len() {
            0 => format!("{host} is allowed."),
            count => format!("{host} is allowed, which {} had waited for.", words::count(count, "run")),
        }))
    })
}

pub fn remove(visit: &Visit, sent: Sent) -> Result<Checked> {
    let (workspace, host) = (visit.workspace()?, named(visit)?);
    let entry = hosts::list(&visit.caller, &workspace)?.into_iter().find(|entry| entry.host == host);
    sent.if_still(&format!("the entry for {host}"), &version_of(&entry), || {
        hosts::remove(&visit.caller, &workspace, std::slice::from_ref(&host))?;
        Ok(Done::new(format!("{host} is off the list.")))
    })
}

fn named(visit: &Visit) -> Result<HostPattern> {
    visit.fields.parsed("host")?.ok_or_else(|| Error::field("host", "it is required"))
}
