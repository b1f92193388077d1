//! Reviewing the change of an approval, and deciding on it.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::runs::{self, Awaited};
use rondo_runtime::{Result, Run, words};

use super::{decide, reports};
use crate::fields::with_field;
use crate::layout::Page;
use crate::live::{self, Item};
use crate::show::change::Change;
use crate::show::lines::Commenting;
use crate::visit::Visit;
use crate::widgets;

pub fn show(visit: &Visit) -> Result<Page> {
    let run = visit.run()?;
    let step = visit.step(&run)?;
    let (mut own, mut other) = (None, None);
    for awaited in runs::awaited(&visit.caller, &run)? {
        match awaited {
            Awaited::Question { serial, number, .. } if serial == step.serial => own = Some(number),
            Awaited::Question { serial, step: path, .. } if path.name() == step.path.name() => {
                other = Some((serial, path))
            }
            _ => {}
        }
    }
    let decided = runs::decisions(&visit.caller, &run).map(|all| all.into_iter().rfind(|past| past.step == step.path));
    let body = html! {
        (live::items("review", html! { @if let Some(number) = own {
            (Item::new(&(&run.id, &step.path), &number).show(visit, "review", html! {}, || review(visit, &run, number)))
        } }))
        @if own.is_none() { div.card #closed {
            p { strong { "Nothing is asked here now." } " The run's status: " (widgets::run_badges(visit, &run)) }
            p { a href={ "/runs/" (run.id) "/change" } { "See its change" } }
            (live::part(decided.map(|past| html! { @if let Some(past) = past { (reports::decision(&past.decision, &words::time(past.at))) } })))
            @if let Some((serial, path)) = other {
                p { a.button.primary href=(with_field(&format!("/runs/{}/review/{serial}", run.id), "back", visit.fields.back().unwrap_or("/"))) { "Review " (path) } }
            }
        } }
    };
    let beside = html! { span.quiet {
        (widgets::run_link(&run.id)) " · " (step.path) @if !run.usage.is_zero() { " · cost " (words::cost(run.usage.into())) " so far" }
    } };
    let back = visit.fields.back().unwrap_or("/");
    let page = Page::new(format!("Review: {}", run.job), body).beside(beside);
    Ok(page.under(back, if back.starts_with("/runs") { "Run" } else { "Inbox" }))
}

fn review(visit: &Visit, run: &Run, number: u64) -> Result<Markup> {
    let (caller, question) = (&visit.caller, decide::question(visit, run, number)?);
    let Some(whole) = runs::question_diff(caller, run, &question)? else {
        return Ok(html! { div.card { (decide::card(visit, run, visit.step(run)?.serial, number)?) } });
    };
    let review = runs::review(caller, run, Some(&question))?;
    let earlier = review.earlier.last().map(|earlier| &earlier.decision);
    let (since, trouble) = match earlier.map(|earlier| runs::changed_since(caller, run, &question, earlier)) {
        Some(Err(error)) => (None, Some(error)),
        found => (found.transpose()?.flatten(), None),
    };
    let changed_since = Vec::from_iter(since.iter().flat_map(|diff| runs::read_diff(diff)).map(|file| file.path));
    let only_since = since.as_deref().filter(|_| visit.fields.get("since").is_some());
    let change = Change {
        diff: only_since.unwrap_or(&whole),
        name: "review",
        commenting: match only_since {
            _ if !visit.may(Role::Approver) => Commenting::Off,
            Some(_) => Commenting::Present,
            None => Commenting::All,
        },
        earlier,
        changed_since: if only_since.is_some() { &[] } else { &changed_since },
    };
    let tabs = [
        (visit.here_with(&[("since", "")]), "The whole change".into(), only_since.is_none()),
        (
            visit.here_with(&[("since", "last")]),
            format!("Since the last review: {}", words::count(changed_since.len(), "file")),
            only_since.is_some(),
        ),
    ];
    let form = decide::form(run, &question).class("decision").leading_to("/");
    Ok(html! {
        div.card {
            div.lead { div { (decide::request(&question, "Approval")) } (reports::round(&review)) }
            (reports::all(run, &review))
            (widgets::left_out(question.left_out()))
        }
        @if since.is_some() { (widgets::tabs("What to show", tabs)) }
        @if let Some(error) = trouble { p.notice.caution { "What has changed since the last review is not known: " (error.message) } }
        (change.with_list(visit, loose_comments()))
        (form.or_say_who_may(visit, html! { (line_comments_field()) (decide::approval_fields(&review)) }))
    })
}

/// Where the script keeps the comments on lines, as JSON.
pub fn line_comments_field() -> Markup {
    html! { textarea name="line_comments" hidden {} }
}

/// Where the script shows the comments whose lines are not on the page.
pub fn loose_comments() -> Markup {
    html! { div.loose.card hidden { h3 { "Your comments on lines that are not shown here. They are sent too." } } }
}
