//! The hosts that a workspace's confined commands may reach, and those that a run was refused.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::runs::hosts::{self, RefusedHost};
use rondo_runtime::{Error, Result, Workspace, runs, words};
use rondo_spec::config::HostPattern;

use crate::form::{Done, Form, Sent, UNVERSIONED};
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
            button(visit, &within(&workspace, "/hosts/remove"), &host, "Remove"),
        ];
        (host, cells)
    });
    let add =
        html! { label { "Host" input name="host" placeholder="registry.example.com" required; } button { "Allow" } };
    let body = html! {
        (widgets::workspace_switch(visit, &workspace)?)
        p.quiet { "What this workspace's sandboxed commands may reach, beside the hosts in the configuration." }
        (Form::new(Role::Operator, within(&workspace, "/hosts"), UNVERSIONED).class("filters").around(visit, add))
        @if listed.is_empty() {
            (widgets::empty("No host is listed.", html! { "A command that fails without one asks you in the inbox." }))
        } @else { (widgets::table("Hosts", ["Host", "Standing", "By", "Since", "Action"], rows)) }
    };
    Ok(Page::new("Hosts", body))
}

/// What a run was refused, each with the way to allow it.
pub fn refused(visit: &Visit, workspace: &Workspace, refused: &[RefusedHost]) -> Markup {
    html! { @if !refused.is_empty() { section #refused {
        h2 { "Refused hosts" }
        ul.rows data-rows { @for RefusedHost { host, message, can_be_allowed, .. } in refused { li id=(live::id(message)) {
            span.grow { (text::inline(&text::sentence(message))) }
            @if *can_be_allowed { (button(visit, &within(workspace, "/hosts"), host, "Allow")) }
        } } }
    } } }
}

fn button(visit: &Visit, action: &str, host: &str, label: &str) -> Markup {
    let button = html! { button name="host" value=(host) aria-label={ (label) " " (host) } { (label) } };
    Form::new(Role::Operator, action, UNVERSIONED).about(host).class("buttons").around(visit, button)
}

pub fn allow(visit: &Visit, _: Sent) -> Result<Done> {
    let host = named(visit)?;
    let continued = runs::allow_hosts(&visit.caller, &visit.workspace()?, std::slice::from_ref(&host))?;
    Ok(Done::new(match continued.len() {
        0 => format!("{host} is allowed."),
        count => format!("{host} is allowed, which {} had waited for.", words::count(count, "run")),
    }))
}

pub fn remove(visit: &Visit, _: Sent) -> Result<Done> {
    let host = named(visit)?;
    hosts::remove(&visit.caller, &visit.workspace()?, std::slice::from_ref(&host))?;
    Ok(Done::new(format!("{host} is off the list.")))
}

fn named(visit: &Visit) -> Result<HostPattern> {
    visit.fields.parsed("host")?.ok_or_else(|| Error::field("host", "it is required"))
}
