//! The tools that a step finds work on its worktree, and not on the checkout.

use rondo_testkit::{Ran, Running, step};

use super::by_hand::*;
use super::*;

/// Makes a virtual environment at `$1` with the current folder's `src` as an editable install. As the real one does, its
/// `pytest` names its own environment, and reads the package from where that says.
const MAKE_VENV: &str = r#"site=$1/lib/python3.12/site-packages; mkdir -p "$1/bin" "$site"; touch "$1/pyvenv.cfg"
echo "$PWD/src" > "$site/__editable__.app.pth"
printf '#!/bin/sh\ncat "$(cat "%s"/*.pth)/app"\n' "$(cd "$site"; pwd)" > "$1/bin/pytest"; chmod +x "$1/bin/pytest""#;

/// A project whose agent breaks `src/app`, and whose job then runs `script`.
fn breaking(script: &str) -> Project {
    let project = with_agent(r#"touch "$HOME/spent"; echo broken > src/app"#);
    project.commit("src/app", "sound\n");
    project.commit(".gitignore", ".venv\n.env\nnode_modules\n");
    project.script("make-venv", MAKE_VENV);
    isolated(&project, &[AGENT, &sh("test", script)]);
    project
}

/// Runs Rondo with `folder` first on `PATH`.
fn with_path(project: &Project, folder: &str, arguments: &[&str]) -> Ran {
    let path = std::env::join_paths([project.path().join(folder), project.bin()]).unwrap();
    Running::start(project.command(arguments).env("PATH", path)).wait()
}

fn tested(ran: Ran) -> Value {
    step(&ran.exits(0).json(), "test")["output"]["stdout"].clone()
}

#[test]
fn an_editable_install_on_the_path_is_refused_until_setup_makes_the_worktree_its_own() {
    for venv in [".venv", "../elsewhere"] {
        let project = breaking("pytest");
        by_hand(&project, project.path(), &format!("make-venv {venv}"));
        let bin = format!("{venv}/bin");
        with_path(&project, &bin, &["run", "job"]).exits(1).tells("editable install").tells("python3 -m venv .venv");
        assert!(!project.user_home().join("spent").exists());

        project.config("workflow.setup = 'make-venv .venv'");
        assert_eq!(tested(with_path(&project, &bin, &["resume", "last", "--json"])), "broken\n");
    }
}

#[test]
fn an_environment_without_the_project_in_it_is_used_as_it_is() {
    let project = breaking("lint");
    by_hand(&project, project.path(), "make-venv .venv; rm .venv/lib/*/*/*.pth");
    fs::rename(project.script("lint", "cat src/app"), project.path().join(".venv/bin/lint")).unwrap();
    assert_eq!(tested(with_path(&project, ".venv/bin", &["run", "job", "--json"])), "broken\n");
}

#[test]
fn a_copied_environment_or_link_leads_to_the_worktree() {
    let project = breaking(".venv/bin/pytest; cat node_modules/app/app");
    by_hand(&project, project.path(), r#"make-venv .venv; mkdir node_modules; ln -s "$PWD/src" node_modules/app"#);
    project.config("workflow.copy = ['.venv', 'node_modules']");
    assert_eq!(tested(project.rondo(&["run", "job", "--json"])), "broken\nbroken\n");
}

#[test]
fn a_copied_setting_or_a_linked_environment_that_leads_back_is_refused() {
    let project = breaking("true");
    by_hand(&project, project.path(), r#"make-venv .venv; echo "PYTHONPATH='$PWD/src'" > .env"#);
    project.config("workflow.copy = ['.env']");
    project.rondo(&["run", "job"]).exits(1).tells(".env").tells("names the checkout");
    project.config("workflow.copy = []\nworkflow.setup = 'ln -s \"$RONDO_WORKSPACE/.venv\" .venv'");
    project.rondo(&["run", "job"]).exits(1).tells("editable install");
    assert!(!project.user_home().join("spent").exists());
}

#[test]
fn search_paths_inside_the_checkout_lead_to_the_worktree() {
    let project = breaking(r#"tool; cat "$PYTHONPATH/app""#);
    let tool = project.script("tool", r#"cat "$(dirname "$(readlink -f "$0")")/app""#);
    fs::rename(tool, project.path().join("src/tool")).unwrap();
    project.git(&["add", "src"]);
    project.git(&["commit", "--quiet", "--message", "Tool"]);
    let install = "mkdir -p node_modules/.bin; ln -s ../../src/tool node_modules/.bin/tool";
    by_hand(&project, project.path(), install);
    project.config("execution.env.pass = ['PYTHONPATH']");
    let run = |folder: &str| {
        let path = std::env::join_paths([project.path().join(folder), project.bin()]).unwrap();
        let mut command = project.command(&["run", "job", "--json"]);
        Running::start(command.env("PATH", path).env("PYTHONPATH", project.path().join("src"))).wait()
    };
    assert_eq!(tested(run("src")), "broken\nbroken\n");
    run("node_modules/.bin").exits(1).prints("node_modules/.bin/tool");
    project.config(&format!("workflow.setup = '{install}'"));
    assert_eq!(tested(run("node_modules/.bin")), "broken\nbroken\n");
}
