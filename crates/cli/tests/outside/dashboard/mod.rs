//! The dashboard in Chromium. Each script beside this file tries one kind of thing, in a workspace of its own.
//!
//! `RONDO_SCREENSHOTS=FOLDER` keeps pictures of every page, and `RONDO_ASSETS=FOLDER` serves the stylesheets and scripts
//! from there, so that a change to them needs no build.

use std::fs;
use std::process::Command;

use rondo_testkit::{EchoServer, GitHub, ModelRequest, ModelServer, Project, Reply, Running};
use serde_json::{Value, json};

use crate::vendor::{Vendor, model};
use crate::{installed, project};

/// Type-checks the script with this name, and runs it in `project`.
fn browse(project: &Project, name: &str) {
    let folder = project.beside("script");
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(installed(""), folder.join("node_modules")).unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/dashboard")).unwrap().flatten() {
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    let options = "--strict --noUnusedLocals --skipLibCheck --module nodenext --target es2022 --types node".split(' ');
    let mut compile = Command::new(installed(".bin/tsc"));
    Running::start(compile.args(options).arg(format!("{name}.mts")).current_dir(&folder)).wait().exits(0);

    project.allow("chromium");
    let rondo = project.command(&[]);
    let variables = rondo.get_envs().map(|(name, value)| (name.to_str().unwrap(), value.unwrap().to_str()));
    let setting = json!({
        "chromium": fs::read_link(project.bin().join("chromium")).unwrap(),
        "rondo": rondo.get_program().to_str(),
        "env": Value::from_iter(variables),
    });
    let mut node = Command::new("node");
    node.arg(folder.join(format!("{name}.mjs"))).arg(setting.to_string());
    // The script has its own timeout for each step.
    let ran = node.env("HOME", project.user_home()).current_dir(project.path()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

macro_rules! scripts {
    ($($test:ident: $script:literal,)*) => {
        $(#[test]
        fn $test() {
            browse(&project(), $script);
        })*
    };
}

scripts! {
    an_action_is_about_what_the_person_saw: "stale",
    what_is_written_outlasts_other_tabs_and_other_people: "drafts",
    twice_equals_once: "twice",
    a_notice_is_true: "notices",
    input_arrives_as_typed_and_text_is_shown_as_it_is: "input",
    typing_is_not_lost: "typing",
    figures_agree: "figures",
    everything_is_reachable: "reach",
    the_page_equals_the_command_line: "parity",
    one_bad_run_breaks_no_other: "damage",
}

#[test]
fn a_change_is_reviewed_line_by_line_and_lands() {
    let project = project();
    project.allow("node");
    browse(&project, "review");
}

/// Rejects the first draft. A plan also serves as a proposal.
fn loop_model(request: &ModelRequest) -> Reply {
    let text = request.text();
    if request.body["model"] == "critic" {
        let approved = text.contains("Hello, friend");
        let feedback =
            if approved { "Warm and short. Good to go." } else { "Too curt: `Hi` does not address the reader." };
        return Reply::json(json!({"approved": approved, "feedback": feedback}));
    }
    let (operation, content) =
        if text.contains("Too curt") { ("replace", "Hello, friend\n") } else { ("create", "Hi\n") };
    let operations = json!([{"operation": operation, "path": "greeting.txt", "content": content}]);
    Reply::json(json!({"operations": operations, "commit_message": "Greet the reader"}))
}

#[test]
fn forks_candidates_rounds_and_the_queue_have_their_places() {
    let (project, models) = (project(), ModelServer::start(loop_model));
    project.allow("node");
    for name in ["writer", "critic"] {
        let (url, price) = (models.url(), "{input = 3, output = 15}");
        project.config(&format!(
            "user.model_id = 'writer'\n[models.{name}]\napi = 'openai'\nbase_url = '{url}/v1'\nprice = {price}"
        ));
    }
    browse(&project, "places");
}

#[test]
fn an_agent_is_followed_steered_and_answered() {
    let (project, claude) = (project(), Vendor::Claude);
    let file = project.path().join("pager.sh");
    let edit =
        json!({"file_path": file, "old_string": "echo $(($1 / $2))", "new_string": "echo $((($1 + $2 - 1) / $2))"});
    let server = model([
        claude.shell("sh test.sh").usage(4200, 90),
        Reply::tool("Read", json!({"file_path": file})).usage(4400, 60),
        Reply::tool("Edit", edit).usage(4700, 140),
        claude.shell("until [ -e go ]; do sleep 0.05; done; sh test.sh").usage(4900, 70),
        claude.call(
            "orbit.ask",
            json!({"question": "What should a size of 0 give?", "options": ["An error", "One page"]}),
        ),
        Reply::text("I have asked what a size of 0 should give."),
        claude.call("orbit.task.add", json!({"title": "Document the pager"})),
        Reply::text(
            "**Mended.** `pager.sh` now rounds up. <script>alert('agent')</script> ![chart](http://127.0.0.1:1/chart.png)",
        ),
    ]);
    claude.hire(&project, &server);
    project.config("crews.claude.price = {input = 3, output = 15}");
    browse(&project, "conversation");
    let heard = crate::vendor::turns(&server).last().unwrap().text();
    assert!(heard.contains("Leave test.sh as it is.") && heard.contains("An error"), "{heard}");
}

#[test]
fn a_pull_request_is_shown_and_comments_on_it_reach_its_agent() {
    let project = project();
    let github = GitHub::hosting(&project);
    GitHub::log_in(&project);
    github.connect(&project);
    project.config("[workflow.pull_requests]\npoll_seconds = 0\nsettle_seconds = 0");
    let implement = r#"case $ENVELOPE in *'"changes":"Sent back'*'work:1\n> draft\nSay more.'*) echo revised ;; *) echo draft ;; esac > work"#;
    project.shipping_crew(implement, r#"reply '{"approved":true,"findings":[]}'"#);
    project.rondo(&["ship", "--new", "Describe the refund policy"]).exits(0);
    github.tell("ci", json!({"number": 1, "conclusion": "success"}));
    github.tell("status", json!({"number": 1, "name": "preview", "state": "pending"}));
    project.rondo(&["tick"]).exits(0);

    browse(&project, "pull_request");
    project.tick_until_waiting(1, "any check");
    let head = github.pull_requests()[0]["headRefOid"].take();
    assert_eq!(rondo_testkit::git(&github.remote(), &["show", &format!("{}:work", head.as_str().unwrap())]), "revised");
}

#[test]
fn a_merge_over_comments_that_were_sent_back_is_noted_on_the_task() {
    let project = project();
    let github = GitHub::hosting(&project);
    GitHub::log_in(&project);
    github.connect(&project);
    project.config("[workflow.pull_requests]\npoll_seconds = 0\nsettle_seconds = 0");
    project.shipping_crew("echo draft > work", r#"reply '{"approved":true,"findings":[]}'"#);
    project.rondo(&["ship", "--new", "Describe the refund policy"]).exits(0);
    project.rondo(&["task", "update", "TASK-1", "--status", "backlog", "--comment", "Say more."]).exits(0);
    github.tell("merge", json!({"number": 1}));
    project.rondo(&["tick"]).exits(0);
    project.rondo(&["task", "show", "TASK-1"]).exits(0).prints("were never answered");
}

#[test]
fn a_refused_host_is_allowed() {
    let (project, outside) = (project(), EchoServer::start());
    project.confine_behind(&outside);
    project.allow("curl");
    project.allow("bwrap");
    browse(&project, "hosts");
}

#[test]
fn the_dashboards_scripts_type_check() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboard/assets/main.js");
    let options = "--noEmit --allowJs --checkJs --strict --module esnext --target es2024 --noUncheckedIndexedAccess \
                   --noUnusedLocals --noUnusedParameters --noFallthroughCasesInSwitch --allowUnreachableCode false";
    Running::start(Command::new(installed(".bin/tsc")).args(options.split_whitespace()).arg(script)).wait().exits(0);
}
