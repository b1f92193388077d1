//! Kills everything at one call of git, a hook or a filter during a `ship`, and resumes.
//!
//! `cargo test` tries each call while the base moves, and a seeded few of the others. `scripts/sweep` tries them all.

use std::sync::Mutex;

use rondo_testkit::{git, wait_until};
use serde_json::json;

use super::*;

const HOOKS: [&str; 10] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-rewrite",
    "post-checkout",
    "post-merge",
    "post-index-change",
    "reference-transaction",
];
/// How the user's checkout differs from its last commit.
const USERS_WORK: &str = "A  staged\n?? notes";

/// A project with a task whose base moves while its agent works. Each call adds a line to `$HOME/calls`, and the one with
/// the number `stop_at` then hangs.
fn project(stop_at: usize) -> Project {
    let project = crate::project();
    project.commit(".gitattributes", "*.txt filter=count\n");
    project.commit("edited.txt", "old\n");
    project.commit("gone.txt", "old\n");
    project.write("notes", "mine");
    project.write("staged", "mine");
    project.git(&["add", "staged"]);
    project.config("workflow.check = 'test -e edited.txt'\nworkflow.setup = 'true'");
    let agent = r#"echo new > edited.txt; rm -f gone.txt; mkdir -p new; echo new > new/added.txt
        [ -e "$RONDO_WORKSPACE/theirs" ] || (
            unset HOME; cd "$RONDO_WORKSPACE"; touch theirs; git add theirs; git commit -qm Theirs theirs )"#;
    project.shipping_crew(agent, APPROVE);
    project.add_task(json!({"title": "Fix it"}));

    // The test's own git has no `HOME`, and is not counted.
    let count = |what: &str| {
        format!(
            r#"if [ -n "$HOME" ] && [ ! -e "$HOME/stopped" ]; then
                printf '%s\n' "{what} in ${{PWD##*/}}" >> "$HOME/calls"
                read -r number < "$HOME/number"; echo $((number + 1)) > "$HOME/number"
                if [ "$number" = {stop_at} ]; then : > "$HOME/stopped"; until [ -e "$HOME/go" ]; do sleep 0.05; done; fi
            fi"#
        )
    };
    fs::write(project.user_home().join("number"), "0\n").unwrap();
    for hook in HOOKS {
        project.hook(hook, &count(&format!("hook {hook} $1")));
    }
    for way in ["clean", "smudge"] {
        let filter = project.script(way, &format!("{}\nexec cat", count(&format!("filter {way}"))));
        project.git(&["config", &format!("filter.count.{way}"), &format!("'{}'", filter.display())]);
    }
    let real = fs::read_link(project.bin().join("git")).unwrap();
    let verb = r#"verb() { while [ "$1" = -c ]; do shift 2; done; verb=$1; }; verb "$@""#;
    project.script("git", &format!("{verb}\n{}\nexec '{}' \"$@\"", count("git $verb"), real.display()));
    project
}

/// The calls of a ship that nothing stops.
fn all_calls() -> Vec<String> {
    let project = project(usize::MAX);
    project.rondo(&["ship", "TASK-1"]).exits(0);
    lines(&project, "calls")
}

/// Starts the ship, and waits until it hangs. A run may make a few calls less than the one that was counted.
fn ship_until_stopped(project: &Project) -> rondo_testkit::Running {
    let ship = project.spawn(&["ship", "TASK-1"]);
    wait_until("it gets to the call", || {
        project.user_home().join("stopped").exists() || project.processes().is_empty()
    });
    fs::write(project.user_home().join("stopped"), "").unwrap();
    ship
}

/// The checkout has either all of the change or none of it, and the user's own work.
#[track_caller]
fn assert_whole(project: &Project) {
    assert_eq!(project.git(&["--no-optional-locks", "status", "--porcelain"]), USERS_WORK);
}

fn finish(project: &Project) {
    match project.json(&["runs"])[0]["status"].as_str() {
        None => drop(project.rondo(&["ship", "TASK-1"]).exits(0)),
        Some("completed") => {}
        Some(_) => drop(project.rondo(&["resume", "last"]).exits(0)),
    }
    assert_eq!(project.git(&["log", "--format=%s", "-3"]), "Fix it [TASK-1]\nTheirs\nWrite gone.txt");
    let change = project.git(&["show", "--format=", "--name-status", "--no-renames"]);
    assert_eq!(change, "M\tedited.txt\nD\tgone.txt\nA\tnew/added.txt");
    assert_whole(project);
    assert_eq!((locks(project), project.path().join(".rondo-moving").exists()), (Vec::new(), false));
    assert_eq!(project.task("TASK-1")["status"], "review");
}

fn kill_at(call: usize) {
    let project = project(call);
    let _ship = ship_until_stopped(&project);
    cut_the_power(&project);
    assert_whole(&project);
    finish(&project);
}

/// Does `trial` for each of the `chosen` calls, two at a time, and names all for which it failed.
fn sweep(calls: &[String], chosen: Vec<usize>, trial: fn(usize)) {
    assert!(!chosen.is_empty());
    let (left, failed) = (Mutex::new(chosen), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().pop();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while let Some(call) = next() {
                    if std::panic::catch_unwind(|| trial(call)).is_err() {
                        println!("that was at call {call}: {}", calls[call]);
                        failed.lock().unwrap().push((call, &calls[call]));
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), []);
}

#[test]
fn a_ship_that_is_killed_at_any_call_leaves_the_checkout_whole_and_resumes_to_one_commit() {
    let calls = all_calls();
    let numbers = |holds: &dyn Fn(&str) -> bool| Vec::from_iter((0..calls.len()).filter(|at| holds(&calls[*at])));
    let chosen = match setting("RONDO_SWEEP_EVERY") {
        Some(every) => {
            let mut chosen = numbers(&|call| !call.starts_with("git"));
            chosen.extend(numbers(&|call| call.starts_with("git")).into_iter().step_by(every as usize));
            chosen
        }
        None => {
            let is_moving_base =
                |call: &str| call.ends_with("проект") && (call.contains("smudge") || call.contains("hook ref"));
            let mut chosen = numbers(&is_moving_base);
            chosen.drain(..chosen.len().saturating_sub(3));
            chosen.extend(fastrand::Rng::with_seed(1).choose_multiple(0..calls.len(), 5));
            chosen
        }
    };
    let of_git = numbers(&|call| call.starts_with("git")).len();
    println!("{} kills among {of_git} calls of git and {} of hooks and filters", chosen.len(), calls.len() - of_git);
    sweep(&calls, chosen, kill_at);
}

#[test]
fn a_cancel_during_the_rebase_leaves_the_worktree_on_its_branch() {
    let calls = all_calls();
    let rebase = calls.iter().position(|call| call.contains("pre-rebase")).unwrap();
    let after = |what: &str| (rebase..calls.len()).find(|at| calls[*at].contains(what)).unwrap();
    sweep(&calls, vec![after("smudge"), after("reference-transaction")], |call| {
        let project = project(call);
        let ship = ship_until_stopped(&project);
        let cancel = project.spawn(&["cancel", "last"]);
        let is_asked = |launch: fs::DirEntry| launch.path().join("stop").exists();
        let run = project.home().join("store/runs").join(project.show("last")["id"].as_str().unwrap());
        wait_until("the step is asked to stop", || fs::read_dir(&run).unwrap().flatten().any(is_asked));
        fs::write(project.user_home().join("go"), "").unwrap();
        drop((cancel.wait(), ship.wait()));

        let run = project.show("last");
        let status = git(Path::new(run["worktree"].as_str().unwrap()), &["status", "--porcelain", "--branch"]);
        assert_eq!(status, format!("## {}", run["branch"].as_str().unwrap()));
        finish(&project);
    });
}

#[test]
fn a_cancel_after_a_kill_while_the_base_moved_frees_the_checkout() {
    let project = project(usize::MAX);
    let hang_as_the_base_moves = r#"if [ -n "$HOME" ] && [ ! -e "$HOME/stopped" ] && [ "$1" = prepared ] && grep -q ' refs/heads/main$'
        then : > "$HOME/stopped"; until [ -e "$HOME/go" ]; do sleep 0.05; done; fi"#;
    project.hook("reference-transaction", hang_as_the_base_moves);
    let _ship = ship_until_stopped(&project);
    cut_the_power(&project);
    assert!(!locks(&project).is_empty());
    project.rondo(&["cancel", "last"]).exits(0);
    assert_whole(&project);
    assert_eq!((locks(&project), project.path().join(".rondo-moving").exists()), (Vec::new(), false));
}
