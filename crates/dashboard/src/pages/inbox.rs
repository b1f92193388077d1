//! Everything that waits for a person, across workspaces.

use std::collections::HashSet;

use maud::{Markup, html};
use rondo_runtime::runs::{self, Awaited};
use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Error, Result, Run, RunFilter, RunStatus, Workspace, version_of, words};
use rondo_spec::task::{Status, Task};

use super::{decide, run, task};
use crate::layout::Page;
use crate::live::{self, Item};
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, heading};

/// How many cards are shown at first, and how many more at each request.
const SHOWN: usize = 30;
/// How many a run shows at first, so that its steps stay in sight.
pub const SHOWN_IN_A_RUN: usize = 3;

/// One thing that waits. Listing them is cheap, and only those that are shown are read.
pub enum Card {
    Run(Box<Run>, Awaited),
    Task(Workspace, Box<Task>),
    /// What the run or workspace with this id waits for could not be found out.
    Unreadable(String, Error),
}

pub fn show(visit: &Visit) -> Result<Page> {
    let chosen = visit.chosen_workspace()?;
    // A run whose other branches are still at work, or were interrupted, can have a question too.
    let statuses = vec![RunStatus::Waiting, RunStatus::InProgress, RunStatus::Queued, RunStatus::Interrupted];
    let mut open =
        runs::list(&visit.caller, &RunFilter { workspace: chosen.clone(), statuses, ..RunFilter::default() })?;
    open.reverse();
    let mut cards = cards_of(visit, &open);
    let filter =
        TaskFilter { status: vec![Status::Proposed, Status::Review, Status::Blocked], ..TaskFilter::default() };
    for workspace in visit.workspaces()?.into_iter().filter(|it| chosen.as_ref().is_none_or(|id| *id == it.id)) {
        match tasks::list(&visit.caller, &workspace, &filter) {
            Ok(found) => cards.extend(found.into_iter().rev().map(|task| Card::Task(workspace.clone(), task.into()))),
            Err(error) => cards.push(Card::Unreadable(workspace.id, error)),
        }
    }
    let body = html! {
        (widgets::filters(widgets::workspace_select(visit, None)?))
        (list(visit, &cards, SHOWN)?)
        @if cards.is_empty() {
            (widgets::empty("Nothing is waiting for you.", html! {
                "Changes to review, agents' questions, spent budgets and proposed tasks appear here. Start a job from the "
                a href="/catalog" { "catalog" } ", or try " code { "rondo demo --web" } "."
            }))
        }
    };
    Ok(Page::new("Inbox", body)
        .narrow()
        .beside(html! { @if !cards.is_empty() { span.quiet #count { (cards.len()) " waiting" } } }))
}

/// The cards for all that these runs wait on a person for.
pub fn cards_of(visit: &Visit, open: &[Run]) -> Vec<Card> {
    let (mut cards, mut budgets) = (Vec::new(), HashSet::new());
    for run in open {
        match runs::awaited(&visit.caller, run) {
            Ok(all) => {
                for awaited in all {
                    // Many children may wait for one budget.
                    let is_new = match &awaited {
                        Awaited::Budget(spent) => budgets.insert(spent.holder.id.clone()),
                        _ => true,
                    };
                    if is_new {
                        cards.push(Card::Run(run.clone().into(), awaited));
                    }
                }
            }
            Err(error) => cards.push(Card::Unreadable(run.id.clone(), error)),
        }
    }
    cards
}

/// The first cards, and each that the page has already: one that is left out reads as no longer waiting.
pub fn list(visit: &Visit, cards: &[Card], at_first: usize) -> Result<Markup> {
    let most = visit.fields.parsed::<u16>("most")?.map_or(at_first, usize::from);
    let shown = Vec::from_iter(cards.iter().enumerate().filter(|(at, card)| *at < most || card.item().is_held(visit)));
    Ok(html! {
        (live::items("waiting", html! { @for (_, card) in &shown { (card.show(visit)) } }))
        @if shown.len() < cards.len() {
            p.paging { a href=(visit.here_with(&[("most", &(most + SHOWN).to_string())])) {
                "Show more (" (cards.len() - shown.len()) " not shown)"
            } }
        }
    })
}

impl Card {
    fn item(&self) -> Item {
        match self {
            Self::Run(run, Awaited::Question { step, number, .. }) => Item::new(&(&run.id, step), number),
            Self::Run(_, Awaited::Budget(spent)) => Item::new(&("budget", &spent.holder.id), &spent.version),
            Self::Run(run, Awaited::Variables(names)) => Item::new(&("variables", &run.id), names),
            Self::Task(workspace, task) => Item::new(&(&workspace.id, &task.id), &version_of(task)),
            Self::Unreadable(id, error) => Item::new(&("unreadable", id), &error.message).when_gone("Readable again"),
        }
    }

    fn show(&self, visit: &Visit) -> Markup {
        match self {
            Self::Run(waiting, awaited) => {
                let run = if let Awaited::Budget(spent) = awaited { &spent.holder } else { &**waiting };
                let workspace = runs::workspace_of(&visit.caller, run).map(|it| it.name()).unwrap_or_default();
                let source = html! {
                    strong { (run.job) } " " (widgets::run_link(&run.id))
                    @if let Awaited::Question { step, .. } = awaited { " · " (step) }
                    " · " (workspace)
                    @if !run.usage.is_zero() { " · cost " (words::cost(run.usage.into())) " so far" }
                };
                self.item().show(visit, "card", html! { p.source { (source) } }, || match awaited {
                    Awaited::Question { serial, number, .. } => decide::card(visit, run, *serial, *number),
                    Awaited::Budget(spent) => Ok(run::budget_card(visit, spent)),
                    Awaited::Variables(names) => Ok(html! {
                        (heading("interrupted", "Interrupted", "It needs variables that this server lacks"))
                        p { "Run " code { "rondo resume " (run.id) } " where these are set: " (names.join(", ")) "." }
                    }),
                })
            }
            Self::Task(workspace, waiting) => {
                let source = html! { p.source {
                    a.id href=(widgets::task_url(&workspace.id, &waiting.id)) { (waiting.id) }
                    " · " (workspace.name()) " · added by " (waiting.created_by)
                } };
                self.item().show(visit, "card", source, || task::card(visit, workspace, waiting))
            }
            Self::Unreadable(id, error) => {
                self.item().show(visit, "card", html! { p.source { span.id { (id) } } }, || {
                    Ok(html! { p.notice.problem { "This cannot be shown: " (text::inline(&error.message)) } })
                })
            }
        }
    }
}
