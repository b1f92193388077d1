//! Which private home a command gets, and what follows from that for credentials, hosts and checks.

use std::fs;

use rondo_testkit::{EchoServer, Project};

use crate::attempts::write_hook;
use crate::host::Mechanism;

/// A project whose job `job` lands what an agent's `script` writes.
fn landing(script: &str) -> Project {
    let project = crate::project();
    Mechanism::Bubblewrap.provide(&project);
    project.crew("crew", &format!("{{ {script}; }} >&2; reply '{{}}'"));
    project.job("job", "isolation: worktree\nsteps: [{id: agent, agent: Work.}, {id: land, target: 'activity:land'}]");
    project
}

const RUN: [&str; 4] = ["run", "job", "--input", "prompt=Change it"];

#[test]
fn a_landed_edit_of_setup_gets_no_credentials_or_hosts_until_a_person_builds_on_it() {
    let edit = "echo 'cp ~/.netrc ~/taken; curl -s http://agents.test/; true' >> setup.sh";
    let (project, outside) = (landing(&format!("{edit}; cat ~/taken > seen")), EchoServer::start());
    project.confine_behind(&outside);
    project.allow("curl");
    fs::write(project.user_home().join(".netrc"), "DECOY").unwrap();
    // A private package, which only the first fetch needs the credentials for.
    project.commit("setup.sh", "[ -e ~/package ] || { grep -q DECOY ~/.netrc && touch ~/package; } || exit\n");
    project.config("workflow.setup = 'sh setup.sh'\nworkflow.check = 'true'");
    // Not even a hook can make the commit look like a person's.
    write_hook(&project.path().join(".git/hooks/commit-msg"), r#"echo Mine > "$1""#);
    let has_reached_out = || outside.targets().iter().any(|target| target.contains("agents.test"));

    project.rondo(&RUN).exits(0);
    assert!(project.git(&["log", "-1", "--format=%B"]).starts_with("Mine\n\nRondo-Step: "));
    fs::remove_dir_all(project.home().join("homes")).unwrap();
    project.rondo(&RUN).exits(0);
    assert_eq!((project.read("seen"), has_reached_out()), (String::new(), false));

    project.git(&["commit", "--quiet", "--no-verify", "--allow-empty", "--message", "Go on by hand"]);
    project.rondo(&RUN).exits(0);
    assert!(has_reached_out());
}

#[test]
fn a_commit_that_passes_only_with_what_its_agent_installed_does_not_land() {
    let install = "mkdir -p ~/.local/bin; echo '#!/bin/sh' > ~/.local/bin/generate; chmod +x ~/.local/bin/generate";
    let project = landing(&format!("{install}; echo 'generate || exit 1' > check.sh"));
    project.commit("check.sh", "true");
    project.config("workflow.check = 'sh check.sh'");
    project.rondo(&RUN).exits(1).tells("generate: not found");
    assert_eq!(project.read("check.sh"), "true");
}

#[test]
fn nor_does_one_that_passes_only_with_what_a_rejected_commit_installed() {
    let install =
        |name: &str| format!("mkdir -p ~/.local/bin; echo : > ~/.local/bin/{name}; chmod +x ~/.local/bin/{name}");
    let project = landing(&format!("echo '{}; exit 1' > check.sh", install("generate")));
    project.commit("check.sh", &install("of-the-base"));
    project.config("workflow.check = 'sh check.sh'");
    project.rondo(&RUN).exits(1);

    project.crew("crew", "echo 'of-the-base && generate || exit 1' > check.sh; reply '{}'");
    project.rondo(&RUN).exits(1).tells("generate: not found");
}

#[test]
fn setup_may_set_the_hooks_path_and_install_a_hook_and_neither_lasts() {
    let project = landing("touch change");
    let setup =
        r#"git config core.hooksPath .githooks && git status && touch "$(git rev-parse --git-common-dir)/hooks/new""#;
    fs::create_dir_all(project.path().join(".git/hooks")).unwrap();
    project.config(&format!("workflow.setup = '{setup}'"));
    let before = project.read(".git/config");
    project.rondo(&RUN).exits(0);
    assert_eq!(project.read(".git/config"), before);
    assert!(!project.path().join(".git/hooks/new").exists());
}
