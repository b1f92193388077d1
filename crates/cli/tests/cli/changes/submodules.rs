//! Submodules are filled, what is written in them is kept, and their links can be fetched.

use rondo_testkit::step;

use super::by_hand::*;
use super::*;

/// A project with the submodule `lib`, which has the submodule `deep`. Their remotes are beside it.
fn with_submodules(agent: &str) -> Project {
    let project = with_agent(agent);
    for_any_repository(&project);
    let script = r#"git config --global protocol.file.allow always; git config --global submodule.recurse true
        for name in deep lib; do
            git init -q ../$name; echo $name > ../$name/file; echo '*.local' > ../$name/.gitignore
        done
        (cd ../deep; git add -A; git commit -qm First)
        (cd ../lib; git submodule -q add ../deep; git add -A; git commit -qm First)
        git submodule -q add ../lib; git submodule -q update --init --recursive; git commit -qm Submodules"#;
    by_hand(&project, project.path(), script);
    project
}

fn removal(run: &Value) -> String {
    step(run, "remove")["output"].to_string()
}

#[test]
fn submodules_are_filled_from_the_checkout_before_setup_and_go_with_their_worktree() {
    let project = with_submodules("cat lib/file lib/deep/file > made");
    by_hand(&project, project.path(), "rm -rf ../lib ../deep; git config --global --unset protocol.file.allow");
    project.config("workflow.setup = 'test -f lib/deep/file'");
    let (start, config) = (head(&project), project.read(".git/config"));
    isolated(&project, &[AGENT, ASK, &sh("uses", "test -f lib/deep/file"), COMMIT, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(3);
    fs::remove_dir_all(worktree(&project)).unwrap();
    let run = project.json(&["approve", "last"]);

    assert_eq!((merged_since(&project, &start), project.read("made")), ("made".into(), "lib\ndeep\n".into()));
    assert_eq!((removal(&run).as_str(), project.read(".git/config")), (r#"{"removed":true}"#, config));
}

#[test]
fn a_submodule_that_the_checkout_lacks_comes_from_its_remote_or_stays_empty() {
    let project = with_submodules("echo x > lib/mine; echo x > made");
    by_hand(&project, project.path(), "git submodule -q deinit --force lib; rm -rf .git/modules");
    let config = project.read(".git/config");
    isolated(&project, &[&sh("uses", "test -f lib/deep/file")]);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(project.read(".git/config"), config);

    fs::remove_dir_all(project.beside("lib")).unwrap();
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);
    assert!(told(&project).contains("`lib/mine` is inside a submodule"), "{}", told(&project));
    assert!(removal(&run).contains("lib/mine"), "{}", removal(&run));
}

#[test]
fn submodules_follow_a_rebase_that_moves_adds_or_removes_them() {
    let moves = "(cd ../lib; echo newer > file; git commit -qam Newer); git submodule -q update --remote lib";
    for (meanwhile, then) in [
        (moves, "grep -q newer lib/file"),
        ("git submodule -q add ../deep second", "test -f second/file"),
        ("git rm -q lib", "test ! -e lib"),
    ] {
        let project = with_submodules("echo x > made");
        let rebase = "{id: rebase, target: 'activity:git_rebase'}";
        isolated(&project, &[AGENT, COMMIT, ASK, rebase, &sh("uses", then), MERGE, REMOVE]);
        project.rondo(&["run", "job"]).exits(3);
        by_hand(&project, project.path(), &format!("{meanwhile}; git commit -qam Meanwhile"));
        let start = head(&project);
        let run = project.json(&["approve", "last"]);
        assert_eq!((merged_since(&project, &start).as_str(), removal(&run).as_str()), ("made", r#"{"removed":true}"#));
    }
}

#[test]
fn what_is_written_in_a_submodule_is_told_and_keeps_the_worktree() {
    let project = with_submodules("echo x >> lib/deep/file; echo x > lib/new.local; rm lib/file; echo x > made");
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);
    for file in ["lib/deep/file", "lib/new.local", "lib/file"] {
        assert!(told(&project).contains(&format!("`{file}` is inside a submodule")), "{}", told(&project));
        assert!(removal(&run).contains(file), "{}", removal(&run));
    }

    let on_a_branch =
        "cd lib/deep; git switch -qc mine; git commit -q --allow-empty -m Mine; git switch -q --detach @^";
    for (script, reason) in [("echo x > lib/by_shell", "lib/by_shell"), (on_a_branch, "commits")] {
        isolated(&project, &[&sh("write", script), REMOVE]);
        let run = project.json(&["run", "job"]);
        assert!(removal(&run).contains(reason), "{}", removal(&run));
    }
}

#[test]
fn an_edit_inside_a_submodule_outdates_an_approval() {
    let project = with_submodules("echo x > made");
    isolated(&project, &[AGENT, ASK, COMMIT]);
    project.rondo(&["run", "job"]).exits(3);
    fs::write(worktree(&project).join("lib/deep/file"), "unseen").unwrap();
    project.rondo(&["approve", "last"]).exits(1).tells("changed");
}

#[test]
fn a_link_is_delivered_only_once_its_commit_can_be_fetched() {
    let project = with_submodules("cd lib; echo mine > file; git commit -qam Mine");
    let start = head(&project);
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(1).tells("submodule lib is at commit");

    by_hand(&project, &worktree(&project).join("lib"), "git push -q origin HEAD:refs/heads/mine");
    let run = project.json(&["resume", "last"]);
    assert_eq!((merged_since(&project, &start).as_str(), removal(&run).as_str()), ("lib", r#"{"removed":true}"#));
}

#[test]
fn a_link_to_an_unknown_or_private_commit_is_refused_wherever_it_is_in_the_history() {
    let link = |commit: &str, path: &str| {
        format!("git update-index --add --cacheinfo 160000,{commit},{path}; git commit -qm Link")
    };
    let unknown = "1".repeat(40);
    for agent in [
        format!(
            "{}; git revert --no-edit HEAD > /dev/null; echo x > made; git add made; git commit -qm M",
            link(&unknown, "lib")
        ),
        format!("mkdir empty; {}", link(&unknown, "empty")),
        "git -C lib checkout -q $(cat \"$HOME/private\"); git commit -qam Link".to_owned(),
    ] {
        let project = with_submodules(&agent);
        let private = r#"cd lib; git branch private $(git commit-tree -p @ -m Private @^{tree}); git rev-parse private > "$HOME/private""#;
        by_hand(&project, project.path(), private);
        let start = head(&project);
        isolated(&project, &[AGENT, MERGE]);
        project.rondo(&["run", "job"]).exits(1).tells("is at commit");
        assert_eq!(head(&project), start);
    }
}

#[test]
fn a_step_can_add_a_submodule() {
    let project = with_submodules(r#"git submodule -q add "$HOME/../deep" second"#);
    let start = head(&project);
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(merged_since(&project, &start), ".gitmodules second");
}

#[test]
fn the_submodules_of_a_worktree_follow_a_moved_repository() {
    let project = with_submodules("echo x > made");
    isolated(&project, &[AGENT, ASK, &sh("uses", "git -C lib/deep diff --exit-code HEAD"), COMMIT, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(3);
    let moved = project.beside("moved");
    fs::rename(project.path(), &moved).unwrap();
    let run = rondo_in(&project, &moved, &["approve", "last", "--json"]).exits(0).json();
    assert_eq!(removal(&run), r#"{"removed":true}"#);
}
