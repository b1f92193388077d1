//! Shipping a task: what that would do, and the button that does just that.

use maud::{Markup, html};
use rondo_runtime::access::Role;
use rondo_runtime::backlog::{Delivery, ShipOptions, ShipPlan, Shipper, Until};
use rondo_runtime::{Error, Result, Workspace};
use rondo_spec::task::Task;

use super::pull_request;
use crate::form::{Checked, Done, Form, Sent};
use crate::show::text;
use crate::visit::Visit;
use crate::widgets::{self, within};

/// The ways to ship: each one's name in an address, its label, and its options.
const WAYS: [(&str, &str, Delivery, Until); 4] = [
    ("local", "Merge locally", Delivery::Local, Until::Opened),
    ("opened", "Open a pull request", Delivery::Pr, Until::Opened),
    ("green", "Until it is green", Delivery::Pr, Until::Green),
    ("merged", "Until it is merged", Delivery::Pr, Until::Merged),
];

/// The options that the request names. A task with an open pull request goes on with that.
fn options(visit: &Visit, workspace: &Workspace, task: &str) -> Result<ShipOptions> {
    let continues = pull_request::open_one(visit, workspace, task)?.is_some();
    let Some(name) = visit.fields.get("way") else { return Ok(ShipOptions { continues, ..ShipOptions::default() }) };
    let (_, _, mode, until) = WAYS
        .into_iter()
        .find(|way| way.0 == name)
        .ok_or_else(|| Error::invalid(format!("there is no way `{name}`")))?;
    Ok(ShipOptions { mode: Some(mode), until, continues, ..ShipOptions::default() })
}

pub fn card(visit: &Visit, workspace: &Workspace, task: &Task) -> Markup {
    let options = options(visit, workspace, &task.id);
    let continues = options.as_ref().is_ok_and(|options| options.continues);
    let plan = options.and_then(|options| Shipper::new(&visit.caller, workspace, options)?.plan(task));
    let planned = plan.as_ref().ok().and_then(|plan| WAYS.iter().find(|way| (way.2, way.3) == (plan.mode, plan.until)));
    let chosen = planned.map(|way| way.0).or(visit.fields.get("way"));
    let offered = WAYS.iter().filter(|way| !continues || way.3 != Until::Opened);
    let tabs =
        offered.map(|&(name, label, ..)| (visit.here_with(&[("way", name)]), label.into(), chosen == Some(name)));
    html! { section.card {
        h2 { "Ship" }
        (widgets::tabs("Ways to ship", tabs))
        @match &plan {
            Ok(plan) => {
                (in_words(plan, task))
                @if let Some(why) = &plan.obstacle { p.notice.problem { "It cannot start now: " (text::inline(why)) "." } } @else {
                    @let form = Form::new(Role::Operator, within(workspace, &format!("/tasks/{}/ship", task.id)), &plan.version);
                    (form.class("buttons").around(visit, html! {
                        input type="hidden" name="way" value=[chosen];
                        button.primary { @if plan.pushes { "Ship and push" } @else { "Ship and merge" } }
                    }))
                }
            },
            Err(error) => div.notice.problem {
                p { "It cannot be shipped this way: " (text::inline(&error.message)) }
                @if let Some(hint) = &error.hint { p { (text::inline(&text::sentence(hint))) } }
            },
        }
    } }
}

fn in_words(plan: &ShipPlan, task: &Task) -> Markup {
    let ShipPlan { mode, until, continues, base, pushes, destination, own_job, check, .. } = plan;
    html! {
        p {
            @if *continues {
                "Rondo takes up its open pull request, and " strong { "pushes to that" } " without asking you again."
                @if task.sent_back().is_some() { " An agent first answers the comments that the task was sent back with." }
            } @else {
                "Agents implement and review it in a worktree. Then, without asking you again, Rondo "
                @if *mode == Delivery::Pr { strong { "pushes a branch to the remote" } " and opens a pull request for " code { (base) } "." } @else {
                    strong { "merges it" } " into " code { (base) } ", and "
                    @if *pushes { strong { "pushes that to the remote" } "." } @else { "pushes nothing." }
                }
            }
            @if *until != Until::Opened { " Agents mend what CI and reviewers find, and reply to those in public." }
            @if *until == Until::Merged { " Once it is green and has the approvals that are asked for, Rondo " strong { "merges it" } "." }
        }
        @if let Some(destination) = destination { p { (text::inline(destination)) } }
        @if let Some(file) = own_job {
            p.notice.caution { "That is what the built-in job does. Here " code { (file) } " replaces it, and may do otherwise." }
        }
        @match check {
            Some(check) => p { "It must first pass " code { (check) } "." },
            None => p.notice.caution {
                "No " code { "[workflow] check" } " is set in .orbit/config.toml, so no tests run before delivery."
            },
        }
    }
}

pub fn submit(visit: &Visit, sent: Sent) -> Result<Checked> {
    sent.checked_by(|seen| {
        let (workspace, id) = (visit.workspace()?, visit.segment("id"));
        let shipper = Shipper::new(&visit.caller, &workspace, options(visit, &workspace, id)?)?;
        let (run, warnings) = shipper.detach_as_seen(id, seen)?;
        Ok(Done::new(format!("Shipping {id}.")).noting(&warnings).at(format!("/runs/{}", run.id)))
    })
}
