//! What `rondo init` proposes for a project.

use serde_json::json;

#[test]
fn a_new_configuration_holds_a_setup_and_a_check_that_runs_use() {
    let project = crate::project();
    project.commit("go.mod", "module example.com/widgets\n");
    project.script("go", r#"echo "$*" >> "$HOME/go""#);

    project.rondo(&["init"]).exits(0).prints(r#"check = "go test -count=1 ./...""#);

    project.job("job", "isolation: worktree\nsteps: [{id: check, target: 'activity:workflow_check'}]");
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(std::fs::read_to_string(project.user_home().join("go")).unwrap(), "mod download\ntest -count=1 ./...\n");
}

#[test]
fn an_existing_configuration_is_kept_and_told_only_what_it_lacks() {
    let project = crate::project();
    project.commit("Cargo.toml", "[package]\n");
    let config = "[workflow]\ncheck = 'make test'\n";
    project.write(".orbit/config.toml", config);

    project.rondo(&["init"]).exits(0).prints("Add them under [workflow]").prints(r#"setup = "cargo fetch""#);

    assert_eq!(project.json(&["init"])["proposed"], json!({"setup": "cargo fetch", "check": null}));
    assert_eq!(project.read(".orbit/config.toml"), config);
}

#[test]
fn a_project_with_commitlint_and_a_remote_that_is_no_forge_ships_as_it_was_set_up() {
    let project = crate::project();
    project.add_remote();
    project.commit("commitlint.config.js", "");
    project.hook("commit-msg", r#"grep -q '^chore: ' "$1""#);
    project.shipping_crew("touch made", r#"reply '{"approved":true,"findings":[]}'"#);
    project.rondo(&["doctor"]).exits(0).prints(r#"ship_mode = "local""#).prints("commit-msg hook refuses");

    project.rondo(&["init"]).exits(0).prints("rondo ship --new");

    project.rondo(&["doctor"]).exits(0).prints("A ship merges into the base branch.");
    project.rondo(&["ship", "--new", "Make it"]).exits(0);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "chore: make it (TASK-1)");
    assert!(!project.git(&["status", "--porcelain", "--untracked-files=all"]).contains("schemas"));
    project.rondo(&["ship", "--new", "More", "--mode", "pr"]).exits(1).tells("needs `gh`");
}
