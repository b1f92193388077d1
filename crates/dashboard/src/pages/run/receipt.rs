//! A run's receipt: what it delivered, and what held for exactly those files.

use maud::{Markup, html};
use rondo_machine::{CheckPlace, DeliveryWay};
use rondo_runtime::runs::receipt::{Delivered, Grounds, Origin, Receipt};
use rondo_runtime::{Result, runs, words};

use super::tab;
use crate::layout::Page;
use crate::live;
use crate::pages::reports;
use crate::show::text;
use crate::visit::Visit;
use crate::widgets;

pub fn receipt(visit: &Visit) -> Result<Page> {
    let run = visit.run()?;
    let version = ("receipt", runs::feed::updated_at(&visit.caller, &run)?);
    let body = live::frozen(visit, &version, || Ok(whole(&runs::receipt(&visit.caller, &run)?)));
    Ok(tab(visit, &run, body))
}

fn whole(receipt: &Receipt) -> Markup {
    let agents = receipt.agents.iter().enumerate().map(|(at, agent)| {
        let cells = [
            html! { strong { (agent.crew.as_deref().or(agent.provider.as_deref()).unwrap_or("an agent")) } },
            html! { (agent.model.as_deref().unwrap_or("its default")) },
            html! { (agent.confinement.as_deref().unwrap_or(if agent.crew.is_some() { "unknown" } else { "asked over its API" })) },
            html! { (agent.launches) },
            html! { (words::usage(agent.usage)) },
        ];
        (at.to_string(), cells)
    });
    let others = grounds(receipt, &receipt.other_trees, false);
    html! {
        @if !receipt.is_complete {
            p.notice.caution { "An earlier release began this run, and recorded no checks, reviews or deliveries." }
        } @else if receipt.deliveries.is_empty() { p.notice { "It has delivered nothing." } }
        @for delivered in &receipt.deliveries { (delivery(receipt, delivered)) }
        @if !others.0.is_empty() {
            h2 { @if receipt.deliveries.is_empty() { "On the way" } @else { "About versions that were not delivered" } }
            div.card { div.reports { (others) } }
        }
        @if !receipt.agents.is_empty() {
            h2 { "Agents" }
            (widgets::table("Agents", ["Crew", "Model", "Confinement", "Launches", "Usage"], agents))
        }
        @let usage = words::usage(receipt.usage);
        p { strong { "In all: " } @if usage.is_empty() { "nothing spent" } @else { (usage) } }
    }
}

fn delivery(receipt: &Receipt, delivered: &Delivered) -> Markup {
    let Delivered { way, branch, commit, tree, own_commit, changed_by_hooks, left_out, .. } = delivered;
    let verb = match way {
        DeliveryWay::Committed => "Committed to",
        DeliveryWay::Pushed => "Pushed to",
        DeliveryWay::PullRequest => "Pull request for",
        DeliveryWay::Merged => "Merged into",
    };
    let short = |id: &String| html! { code title=(id) { (format!("{id:.12}")) } };
    let hooks = if changed_by_hooks.is_empty() {
        "changed nothing".into()
    } else {
        format!("changed {}", changed_by_hooks.join(", "))
    };
    html! { section.card {
        h2.kind { (verb) " " (branch.as_deref().unwrap_or("no branch")) }
        (widgets::facts([
            ("Commit", Some(short(commit))),
            ("Tree", Some(short(tree))),
            ("Landed with others; its own last commit", own_commit.as_ref().map(short)),
            ("Hooks", widgets::fact(hooks)),
        ]))
        div.reports { (grounds(receipt, &delivered.grounds, true)) }
        (widgets::left_out(left_out))
    } }
}

/// A row for each piece of evidence. For a tree that `is_delivered`, a kind that is lacking is named too.
fn grounds(receipt: &Receipt, Grounds { checks, reviews, approvals }: &Grounds, is_delivered: bool) -> Markup {
    let row = |status: &str, kind: &str, origin: &Origin, said: Markup| {
        html! { section.report {
            p.by { (widgets::status(status)) " " strong { (kind) } }
            div { (said) p.quiet {
                (origin.step)
                @if origin.run_id != receipt.run_id { " · run " (widgets::run_link(&origin.run_id)) }
                @if !is_delivered { " · " (origin.tree.as_ref().map_or_else(|| "files not recorded".into(), |tree| format!("tree {tree:.12}"))) }
            } }
        } }
    };
    let lacking = |kind: &str, is_lacking: bool| {
        html! { @if is_delivered && is_lacking {
            section.report { p.by { (widgets::status("none")) " " strong { (kind) } } p.quiet { "None is about exactly these files." } }
        } }
    };
    let verdict = |approved| if approved { "approved" } else { "rejected" };
    html! {
        (lacking("Check", checks.is_empty()))
        @for check in checks { (row(if check.passed { "passed" } else { "failed" }, "Check", &check.origin, html! { p {
            code { (check.command) }
            @match check.place {
                CheckPlace::WorkingFolder => " in the working folder",
                CheckPlace::CleanFolder => " in a clean folder",
                CheckPlace::Base => " on the untouched base",
            }
            @if check.flaky { ", after it had failed" }
        } })) }
        (lacking("Review", reviews.is_empty()))
        @for review in reviews { (row(verdict(review.approved), "Review", &review.origin, html! {
            p { "By " strong { (Vec::from_iter(review.crew.iter().chain(&review.model).cloned()).join(" ")) } }
            @for finding in &review.findings { (reports::finding(finding)) }
        })) }
        (lacking("Approval", approvals.is_empty()))
        @for approval in approvals { (row(verdict(approval.approved), "Approval", &approval.origin, html! {
            p { "By " strong { (approval.by) } }
            @if !approval.remark.is_empty() { (text::prose(&approval.remark)) }
            (reports::line_comments(&approval.line_comments))
        })) }
    }
}
