//! Cancelling, resuming and forking a run, and raising its budget.

use maud::{Markup, html};
use rondo_machine::{DecisionKind, StepPath};
use rondo_runtime::access::Role;
use rondo_runtime::engine::Handle;
use rondo_runtime::runs::{self, Forkable, NewFork, Resumable, SpentBudget};
use rondo_runtime::{Result, Run, RunStatus, definitions, words};
use rondo_spec::job::Budget;

use crate::form::{Checked, Done, Form, Sent, text_area};
use crate::live::{self, Item};
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::heading;

fn form(run: &Run, action: &str, seen: &str) -> Form {
    Form::new(Role::Operator, format!("/runs/{}/{action}", run.id), seen)
}

pub fn cancel_button(visit: &Visit, run: &Run) -> Markup {
    let button = html! { button.danger { "Cancel run" } };
    let offer = |seen: String| form(run, "cancel", &seen).class("buttons end").around(visit, button);
    html! { @if !run.status.has_ended() { (live::part(runs::directions(&visit.caller, run).map(offer))) } }
}

pub fn cancel(visit: &Visit, sent: Sent) -> Result<Checked> {
    let run = visit.run()?;
    let what = if run.status == RunStatus::Cancelled { "this run, which is cancelled already," } else { "this run" };
    sent.if_still(what, &runs::directions(&visit.caller, &run)?, || {
        Ok(match runs::cancel(&visit.caller, &run)?.detach()?.status {
            RunStatus::Cancelled => Done::new("Cancelled."),
            status if status.has_ended() => {
                Done::problem(format!("It had {} before it could be cancelled.", status.name()))
            }
            _ => Done::new("Its processes are told to stop."),
        })
    })
}

/// The ways to resume the run, if it has stopped.
pub fn resume_card(visit: &Visit, run: &Run) -> Result<Markup> {
    let found = if visit.may(Role::Operator) { runs::resumable(&visit.caller, run)? } else { None };
    let Some(Resumable { version, is_edited }) = found else { return Ok(html! {}) };
    Ok(live::frozen(visit, &("resume", &version), || {
        let reload = is_edited.then(|| runs::plan_resume(&visit.caller, run, true));
        let buttons = html! {
            @match &reload {
                None => { button.primary { "Resume" } span.quiet { "Finished steps are kept." } },
                Some(plan) => {
                    @if plan.is_ok() { button.primary name="reload" value="yes" { "Resume with the edits" } }
                    button { "Resume without them" }
                },
            }
        };
        Ok(html! {
            @if let Some(plan) = &reload { div.notice.caution {
                p { strong { "The job has been edited since this run began." } }
                @match plan {
                    Ok(plan) if plan.changed.is_empty() => {},
                    Ok(plan) => p { "Steps that would run differently: " (plan.changed.join(", ")) "." },
                    Err(error) => p {
                        (text::inline(&text::sentence(&error.message))) " "
                        @if run.parent.is_none() { "A " a href={ "/runs/" (run.id) "/forks" } { "fork" } " can take today's definitions." }
                    },
                }
            } }
            (form(run, "resume", &version).class("buttons spaced").around(visit, buttons))
        })
    }))
}

pub fn resume(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let reload = visit.fields.get("reload").is_some();
        let handle = runs::resume_as_seen(&visit.caller, &visit.run()?, seen, reload)?;
        go_on(handle, if reload { "Resumed, with today's definitions." } else { "Resumed." })
    })
}

fn go_on(handle: Handle, said: &str) -> Result<Done> {
    let warnings = handle.warnings.clone();
    handle.detach()?;
    Ok(Done::new(said).noting(&warnings))
}

pub fn budget_card(visit: &Visit, SpentBudget { holder, reason, version }: &SpentBudget) -> Markup {
    let limits = [("max_cost_usd", "Cost, US$"), ("max_tokens", "Tokens"), ("max_duration_seconds", "Seconds")];
    let content = html! {
        @for (key, label) in limits { label { (label) input name={ "budget." (key) } inputmode="decimal" size="9"; } }
        button.primary { "Raise and resume" }
    };
    html! {
        (heading("waiting", "Budget used up", reason))
        p.quiet { "Give a new total, counted from the start of the run. A limit that you leave empty stays as it is." }
        (form(holder, "budget", version).class("filters").or_say_who_may(visit, content))
    }
}

pub fn raise_budget(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let budget = Budget {
            max_cost_usd: visit.fields.parsed("budget.max_cost_usd")?,
            max_tokens: visit.fields.parsed("budget.max_tokens")?,
            max_duration_seconds: visit.fields.parsed("budget.max_duration_seconds")?,
        };
        go_on(runs::raise_budget(&visit.caller, &visit.run()?, seen, budget)?, "The budget is raised.")
    })
}

/// The form for forks of `run`, `from` a step or as a whole. Its note begins as the rejection that ended the run.
pub fn fork_form(visit: &Visit, run: &Run, from: Option<&StepPath>) -> Result<Markup> {
    if run.parent.is_some() || run.setup.start_commit.is_none() || !visit.may(Role::Operator) {
        return Ok(html! {});
    }
    let crews = definitions::config(&visit.caller, &runs::workspace_of(&visit.caller, run)?)?.crews;
    let last = runs::decisions(&visit.caller, run)?.pop().map(|past| past.decision);
    let rejection = last.filter(|it| it.decision == DecisionKind::Rejected && run.status == RunStatus::Failed);
    let Forkable { version, is_edited, edits, takes_note } = runs::forkable(&visit.caller, run, from)?;
    let note = rejection.filter(|_| takes_note).map(|it| it.comment).unwrap_or_default();
    let content = html! {
        p.quiet {
            @match from {
                Some(from) => { "A new run keeps all that came before " code { (from) } ", and does the rest again." },
                None => "A new run does the same job from the same commit. To keep earlier steps, fork from a step's page.",
            }
            " This run stays as it is."
        }
        @if let Some(from) = from { input type="hidden" name="from" value=(from); }
        (text_area("A note for the agent", "note", 2, &note))
        @if !crews.is_empty() { fieldset.buttons { legend { "One fork for each crew. With none, the run's own." }
            @for crew in crews.keys() { label.choice { input type="checkbox" name="crews" value=(crew); (crew) } }
        } }
        label { "Another model" input name="model"; }
        @if is_edited { p.notice.caution {
            strong { "Today's definitions differ from this run's." }
            @if !edits.is_empty() { " " (text::inline(&edits.join(", "))) "." }
        } }
        label.choice { input type="checkbox" name="reload" value="yes"; "Take today's definitions" }
        div.buttons { button.primary { "Fork" } }
    };
    let form = form(run, "forks", &version).about(from.map_or("", StepPath::as_str));
    let title = if from.is_some() { "Fork from this step" } else { "Fork this run" };
    let card = html! { details.card #fork { summary { (title) } (form.around(visit, content)) } };
    Ok(live::items("forking", Item::new(&"fork", &(&version, &note)).show(visit, "folded", html! {}, || Ok(card))))
}

pub fn fork(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let (run, given) = (visit.run()?, |key| visit.fields.get(key).map(String::from));
        let new = NewFork {
            from: given("from"),
            crews: visit.fields.all("crews").into_iter().map(String::from).collect(),
            model: given("model"),
            reload: given("reload").is_some(),
            note: given("note"),
        };
        let (forks, mut warnings) = (runs::fork_as_seen(&visit.caller, &run, seen, &new)?, Vec::new());
        let count = forks.len();
        for fork in forks {
            warnings.extend(Vec::from_iter(fork.warnings.into_iter().filter(|warning| !warnings.contains(warning))));
            fork.handle.detach()?;
        }
        Ok(Done::new(format!("Started {}.", words::count(count, "fork")))
            .noting(&warnings)
            .at(format!("/runs/{}/forks", run.id)))
    })
}
