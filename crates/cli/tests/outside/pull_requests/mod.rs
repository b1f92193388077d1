//! From an issue to a merged pull request, through the real `gh` and the stand-in for GitHub.

mod checks;
mod handoff;
mod merging;
mod polling;
mod refusals;
mod remote;
mod rounds;
mod trust;
mod unattended;
mod withdrawal;
mod workflow;

use std::fs;
use std::ops::Deref;

use rondo_testkit::{GitHub, Project, git};
use serde_json::{Value, json};

use crate::project;

/// A project on the stand-in, which each tick looks at. It derefs to the project.
struct Hosted {
    project: Project,
    github: GitHub,
}

impl Hosted {
    fn new() -> Self {
        Self::on(GitHub::hosting)
    }

    fn on(host: fn(&rondo_testkit::TestRepo) -> GitHub) -> Self {
        let project = project();
        let github = host(&project);
        GitHub::log_in(&project);
        github.connect(&project);
        github.tell("settings", json!({"allowance": 1_000_000}));
        project.config("[workflow.pull_requests]\npoll_seconds = 0\nsettle_seconds = 0");
        let hosted = Self { project, github };
        hosted.agent("");
        hosted
    }

    /// An agent that approves in a review, and otherwise runs `first`, adds its step's name to the file `work`, and
    /// answers all feedback. Its envelopes and its variables go to [`Self::heard`].
    fn agent(&self, first: &str) {
        let script = format!(
            r#"name=${{RONDO_STEP##*/}}; echo "$name" >> "$HOME/launches"; {{ printf %s "$ENVELOPE"; env; }} >> "$HOME/heard"
            case $name in review|vet) reply '{{"approved":true,"findings":[]}}'; exit ;; esac
            {first}
            echo "$name" >> work
            {}"#,
            Project::REPLIES
        );
        self.crew("shipper", &script);
    }

    fn heard(&self) -> String {
        fs::read_to_string(self.user_home().join("heard")).unwrap_or_default()
    }

    /// The names of the agents' steps so far.
    fn launches(&self) -> String {
        fs::read_to_string(self.user_home().join("launches")).unwrap_or_default().trim().replace('\n', " ")
    }

    /// Ships a new task in the background, up to where pull request 1 waits for its checks.
    fn ship(&self, until: &str) -> Value {
        self.rondo(&["ship", "--new", "Fix it", "--until", until, "--detach"]).exits(0);
        self.tick_until_waiting(0, "any check")
    }

    /// Has `verb` happen to number 1, unless `details` name another.
    fn tell(&self, verb: &str, mut details: Value) -> Value {
        if details["number"].is_null() {
            details["number"] = 1.into();
        }
        self.github.tell(verb, details)
    }

    fn pass(&self) {
        self.tell("ci", json!({"conclusion": "success"}));
    }

    fn approve(&self) {
        self.tell("review", json!({"state": "APPROVED"}));
    }

    fn at_remote(&self, arguments: &[&str]) -> String {
        git(&self.github.remote(), arguments)
    }

    /// How many requests hold both texts.
    fn count(&self, method: &str, part: &str) -> usize {
        self.github.requests().iter().filter(|request| request.starts_with(method) && request.contains(part)).count()
    }
}

impl Deref for Hosted {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
