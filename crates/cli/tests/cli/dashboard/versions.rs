//! A form is refused once what it was shown with has changed.

use rondo_testkit::{Project, Served};

use super::Browser;
use crate::project;

const GATES: &str = "steps: [{id: one, approve: 'One?'}, {id: two, approve: 'Two?'}, {id: three, approve: 'Three?'}]";

fn operator(project: &Project, server: &Served) -> Browser {
    Browser::with_token(server, &project.token(&["--user", "ada"]))
}

fn is_stale(browser: &Browser, path: &str, fields: &str) {
    let answer = browser.submit(path, fields);
    assert!(answer.status == 409 && answer.text.contains("has changed since you saw it"), "{answer:?}");
}

#[test]
fn a_cancel_outlasts_progress_and_not_a_resume() {
    let project = project();
    project.job("gates", GATES);
    let run = project.rondo(&["run", "gates", "--json"]).exits(3).json();
    let (id, server) = (run["id"].as_str().unwrap(), project.serve());
    let (browser, page, action) = (operator(&project, &server), format!("/runs/{id}"), format!("/runs/{id}/cancel"));
    let before = browser.seen(&page, "/cancel");
    project.rondo(&["cancel", id]);
    project.rondo(&["resume", id]).exits(3);
    is_stale(&browser, &action, &before);

    let seen = browser.seen(&page, "/cancel");
    project.rondo(&["approve", id]).exits(3);
    assert_eq!(browser.submit(&action, &seen).status, 303);
    project.wait_for_status(id, "cancelled");
}

#[test]
fn a_fork_follows_no_definitions_that_the_person_did_not_see() {
    let project = project();
    project.job("gates", &format!("isolation: worktree\n{GATES}"));
    let run = project.rondo(&["run", "gates", "--json"]).exits(3).json();
    let (id, server) = (run["id"].as_str().unwrap(), project.serve());
    project.rondo(&["reject", id, "--comment", "Not so"]);
    let (browser, forks) = (operator(&project, &server), format!("/runs/{id}/forks"));
    assert!(!browser.client.get(&forks).text.contains("Not so</textarea>"), "no agent would get that note");
    let before = browser.seen(&forks, "/forks");
    project.job("gates", "isolation: worktree\nsteps: [{id: one, approve: 'One?'}]");
    is_stale(&browser, &forks, &format!("{before}&reload=yes"));
    assert!(browser.client.get(&forks).text.contains("`two`</code> is gone"));

    let edited = browser.seen(&forks, "/forks");
    project.rondo(&["resume", id, "--reload"]).exits(3);
    is_stale(&browser, &forks, &edited);

    let seen = browser.seen(&forks, "/forks");
    let refusal = browser
        .client
        .clone()
        .with("x-rondo", "1")
        .send("POST", &forks, Some(&format!("form_token={}&once=1&{seen}&from=one&note=Hi", browser.form_token)))
        .text;
    assert!(refusal.contains(r#""field":"note""#) && !refusal.contains("--"), "{refusal}");
    assert_eq!(browser.submit(&forks, &seen).status, 303);
}

#[test]
fn a_message_goes_to_no_later_attempt() {
    let project = project();
    project.crew("slow", "sleep 300");
    project.job("work", "isolation: none\nsteps: [{id: work, agent: Go.}]");
    let run = project.json(&["run", "work", "--crew", "slow", "--detach"]);
    let (id, server) = (run["id"].as_str().unwrap(), project.serve());
    let (browser, action) = (operator(&project, &server), format!("/runs/{id}/steer"));
    let version = || {
        let link = || {
            browser
                .client
                .get(&format!("/runs/{id}"))
                .text
                .split('"')
                .find(|it| it.contains("/steps/"))
                .map(String::from)
        };
        rondo_testkit::wait_until("the agent works", || {
            link().is_some_and(|it| browser.client.get(&it).text.contains(&action))
        });
        browser.seen(&link().unwrap(), "/steer")
    };
    let before = version();
    project.rondo(&["cancel", id]);
    project.rondo(&["resume", id, "--detach"]).exits(0);
    let seen = version();
    is_stale(&browser, &action, &format!("{before}&step=work&text=Delete"));
    assert_eq!(browser.submit(&action, &format!("{seen}&step=work&text=Keep")).status, 303);
    project.rondo(&["cancel", id]);
}

#[test]
fn removing_a_host_leaves_a_newer_entry() {
    let project = project();
    project.rondo(&["allow", "a.test"]).exits(0);
    let server = project.serve();
    let (browser, action) = (operator(&project, &server), format!("/hosts/remove?workspace={}", server.workspace));
    let before = browser.seen("/hosts", &action);
    assert_eq!(browser.submit(&action, &format!("{before}&host=a.test")).status, 303);
    project.rondo(&["allow", "a.test"]).exits(0);
    is_stale(&browser, &action, &format!("{before}&host=a.test&from=another-tab"));

    let refusal = browser.submit("/hosts", "seen=1&host=x+y").text;
    assert_eq!(refusal.matches("`x y`").count(), 1, "{refusal}");
}
