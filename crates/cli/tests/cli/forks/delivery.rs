//! What a fork may send beyond its worktree, and what it does to its origin's task.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{envelope, id, job, project};

#[test]
fn forks_that_were_made_together_wait_before_they_land_and_only_the_approved_one_does() {
    let project = project();
    job(
        &project,
        "steps: [{id: a, agent: One}, {id: test, run: 'grep -qv first log'}, {id: land, target: 'activity:land', default_input: {message: Work}}]",
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();

    let forks = project.rondo(&["fork", id(&origin), "--crew", "second", "--crew", "third", "--json"]).exits(3).json();

    assert!(!project.path().join("log").exists());
    project.rondo(&["show", id(&forks[1])]).exits(0).prints("one of 2 that were made together");
    project.rondo(&["approve", id(&forks[1])]).exits(0);
    project.rondo(&["reject", id(&forks[0])]).exits(1);
    assert_eq!(project.read("log"), "third a\n");
    project
        .rondo(&["fork", id(&origin), "--crew", "second"])
        .exits(3)
        .tells(&format!("run {} has already delivered", id(&forks[1])));
}

#[test]
fn a_fork_asks_again_if_its_sibling_has_landed_while_the_question_was_open() {
    let project = project();
    let write = "{id: write, run: 'touch $RONDO_RUN_ID; rm log'}";
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    job(&project, &format!("steps: [{{id: a, agent: One}}, {{id: test, run: 'grep -qv first log'}}, {write}, {land}]"));
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    let forks = project.rondo(&["fork", id(&origin), "--crew", "second", "--crew", "third", "--json"]).exits(3).json();
    let [first, second] = [id(&forks[0]), id(&forks[1])];

    project.rondo(&["approve", first]).exits(0);
    project.rondo(&["approve", second]).exits(3).tells(&format!("run {first} has already delivered"));
    assert!(!project.path().join(second).exists());

    project.rondo(&["approve", second]).exits(0);
    assert!(project.path().join(first).exists() && project.path().join(second).exists());
}

#[test]
fn the_first_run_asks_before_it_lands_on_what_its_fork_has_delivered() {
    let project = project();
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    job(
        &project,
        &format!(
            "isolation: worktree\nsteps: [{{id: write, run: 'touch $RONDO_RUN_ID'}}, {{id: gate, approve: Good?}}, {land}]"
        ),
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(3).json();
    let fork = project.rondo(&["fork", id(&origin), "--from", "write", "--json"]).exits(3).json();
    project.rondo(&["approve", id(&fork)]).exits(0);

    project.rondo(&["approve", id(&origin)]).exits(3).tells(&format!("run {} has already delivered", id(&fork)));

    assert!(!project.path().join(id(&origin)).exists());
    project.rondo(&["approve", id(&origin)]).exits(0);
    assert!(project.path().join(id(&origin)).exists());
}

#[test]
fn a_fork_of_a_ship_leaves_the_task_alone_until_it_delivers_it() {
    let project = crate::project();
    let implement = r#"printf %s "$ENVELOPE" > "$HOME/implement"; case $ENVELOPE in *Carefully*) echo good > fix ;; *) echo bad > fix ;; esac"#;
    let review = r#"if grep -q good fix; then reply '{"approved":true,"findings":[]}'; else reply '{"approved":false,"findings":["sloppy"]}'; fi"#;
    project.shipping_crew(implement, review);
    let origin = project.rondo(&["ship", "--new", "Fix it", "--json"]).exits(1).json();
    let blocked = project.task("TASK-1");

    project.rondo(&["fork", id(&origin), "--from", "rounds[3]/review"]).exits(1);
    assert_eq!(project.task("TASK-1"), blocked);

    let fork = project.json(&["fork", id(&origin), "--from", "implement", "--note", "Carefully"]);
    assert!(!envelope(&project, "implement").to_string().contains("sloppy"));
    let task = project.task("TASK-1");
    assert_eq!(
        (project.read("fix").as_str(), &task["status"], &task["job_run_id"]),
        ("good\n", &json!("review"), &fork["id"])
    );
    project.rondo(&["resume", id(&origin)]).exits(1).tells("has since been taken up");

    let again =
        project.rondo(&["fork", id(&fork), "--note", "Carefully", "--json"]).exits(3).tells("already delivered").json();
    assert_eq!(project.task("TASK-1"), task);
    let compared = project.json(&["compare", id(&origin), id(&fork), id(&again)]);
    let gist = |run: &Value| {
        json!([run["status"], run["reviews"]["failed"], run["reviews"]["last_passed"], run["diffstat"]["files"]])
    };
    let gists = Value::from_iter(compared.as_array().unwrap().iter().map(gist));
    assert_eq!(gists, json!([["failed", 4, false, 1], ["completed", 0, true, 1], ["waiting", 0, true, 1]]));
}

#[test]
fn a_kept_approval_covers_the_jobs_own_steps_and_no_edit_by_hand() {
    let project = project();
    job(
        &project,
        r#"steps:
  - {id: plan, agent: One}
  - {id: ask, approve: Fine}
  - {id: build, agent: Two}
  - {id: test, run: 'test -e "$HOME/go"'}
  - {id: commit, target: 'activity:git_commit', default_input: {message: Work}}"#,
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(3).json();
    project.rondo(&["approve", id(&origin)]).exits(1);
    let edited = project.rondo(&["fork", id(&origin), "--from", "test", "--json"]).exits(1).json();
    fs::write(Path::new(edited["worktree"].as_str().unwrap()).join("unseen"), "").unwrap();
    fs::write(project.user_home().join("go"), "").unwrap();

    project.rondo(&["resume", id(&edited)]).exits(3).tells("changed after the approval").tells("unseen");
    project.rondo(&["fork", id(&edited), "--from", "commit"]).exits(3).tells("unseen");

    let plain = project.json(&["fork", id(&origin), "--from", "test"]);
    assert_eq!(project.json(&["receipt", id(&plain)])["other_trees"]["approvals"][0]["run_id"], origin["id"]);
}

#[test]
fn a_fork_of_one_that_was_held_back_and_not_approved_is_held_too() {
    let project = project();
    job(
        &project,
        r#"steps: [{id: fix, agent: One}, {id: gate, run: 'test -e "$HOME/go"'}, {id: land, target: 'activity:land', default_input: {message: Work}}]"#,
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    let together = ["fork", id(&origin), "--from", "fix", "--crew", "second", "--crew", "third", "--json"];
    let forks = project.rondo(&together).exits(1).json();
    fs::write(project.user_home().join("go"), "").unwrap();
    project.rondo(&["resume", id(&forks[1])]).exits(3);
    project.rondo(&["reject", id(&forks[1])]).exits(1);

    for never_released in [&forks[0], &forks[1]] {
        project.rondo(&["fork", id(never_released), "--from", "gate"]).exits(3).tells("held back and not approved");
    }
    project.rondo(&["fork", "last", "--from", "gate"]).exits(3);
    assert!(!project.path().join("log").exists());
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("log"), "third fix\n");
}

#[test]
fn a_fork_that_cannot_land_leaves_the_task_alone_and_nobody_is_asked_about_markers() {
    let project = crate::project();
    for crew in ["second", "first"] {
        let script = format!(
            r#"case $RONDO_STEP in
            *review) reply '{{"approved":true,"findings":[]}}' ;;
            *implement) echo {crew} > fix; reply '{{"summary":"By {crew}"}}' ;;
            *) echo more >> fix; reply '{{"summary":"Left the markers"}}' ;;
            esac"#
        );
        project.crew(crew, &script);
    }
    let origin = project.json(&["ship", "--new", "Fix it"]);
    let task = project.task("TASK-1");
    let fork = project.rondo(&["fork", id(&origin), "--crew", "second", "--json"]);
    let fork = fork.exits(3).tells("on top of that delivery").json();

    project.rondo(&["approve", id(&fork)]).exits(1).tells("conflict markers in fix");

    assert_eq!((project.task("TASK-1"), project.read("fix").as_str()), (task, "first\n"));
}

#[test]
fn a_fork_that_lands_on_its_origins_commit_has_its_note_in_the_subject() {
    let project = crate::project();
    project.shipping_crew("touch $RONDO_RUN_ID", r#"reply '{"approved":true,"findings":[]}'"#);
    project.rondo(&["ship", "--new", "Fix it"]).exits(0);
    project
        .rondo(&["fork", "last", "--from", "implement", "--note", "Once more\nPlease."])
        .exits(3)
        .tells("held back because run");

    project.rondo(&["approve", "last"]).exits(0);

    assert_eq!(project.git(&["log", "-2", "--format=%s"]), "Fix it: Once more [TASK-1]\nFix it [TASK-1]");
}
