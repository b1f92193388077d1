//! The jobs in `examples/`: their own tests, and a real run of each.

use std::fs;
use std::path::Path;

use rondo_testkit::{Project, step};
use serde_json::json;

fn examples() -> Project {
    let project = crate::project();
    for folder in [".orbit/resources/jobs", ".orbit/routines", ".orbit/tests"] {
        for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(folder)).unwrap() {
            let file = file.unwrap();
            project
                .write(&format!("{folder}/{}", file.file_name().display()), &fs::read_to_string(file.path()).unwrap());
        }
    }
    project.git(&["add", "."]);
    project.git(&["commit", "-m", "Add the examples"]);
    project
}

#[test]
fn the_examples_are_sound_and_their_tests_reach_every_step() {
    let project = examples();
    assert_eq!(project.json(&["check"])["diagnostics"], json!([]));
    let report = project.json(&["test", "--crash"]);
    assert_eq!((&report["unreached"], &report["untested_jobs"]), (&json!({}), &json!([])));
}

#[test]
fn hello_runs_with_no_agent_and_no_configuration() {
    examples().rondo(&["run", "hello", "--input", "name=Ada"]).exits(0).prints("Hello, Ada. I counted 10 files.");
}

#[test]
fn fix_until_green_stops_once_the_agent_has_mended_the_fault() {
    let project = examples();
    project.crew("mine", r#"case $ENVELOPE in *"No such file"*) touch mended; esac; reply '{"summary": "Mended"}'"#);
    let run = project.json(&["run", "fix_until_green", "--input", "command=cat mended"]);
    assert_eq!(run["output"], json!({"fixes": 1, "summary": "Mended"}));
}

#[test]
fn review_branch_shows_each_crew_the_diff() {
    let project = examples();
    project.git(&["switch", "-c", "topic"]);
    project.commit("mean.py", "total / count\n");
    project.crew("down", "exit 1");
    project.crew("up", r#"case $ENVELOPE in *"+total / count"*|*Zero*) reply '{"findings": ["Zero"]}'; esac"#);
    let run = project.json(&["run", "review_branch", "--input", r#"crews=["down", "up"]"#]);
    assert_eq!(run["output"], json!({"reviews": 1, "findings": ["Zero"]}));
}

#[test]
fn migrate_files_checks_each_file_apart_and_a_resume_pays_for_the_one_that_failed() {
    let project = examples();
    let names = ["a.js", "b é.js", "c.js", "d.js", "e.js", "f.js", "g.js"];
    names.iter().for_each(|name| drop(project.commit(name, "old")));
    project.config(r#"workflow.setup = 'echo >> "$HOME/set_up"; touch by_setup'"#);
    let check =
        r#"test -e by_setup -a "$(grep -l new *.js)" = "$INPUT_FILE" && test "$INPUT_FILE" != c.js -o -e ~/mended"#;
    project.crew("mine", r#"echo >> "$HOME/paid"; for f in *.js; do case $ENVELOPE in *"\"$f\""*) echo new > "$f"; esac; done; reply '{}' '{"input_tokens":1}'"#);
    let input = json!({"files": "*.js", "prompt": "Renew", "check": check, "check_all": "! grep old *.js"}).to_string();
    project.rondo(&["run", "migrate_files", "--input-json", &input]).exits(1).tells("is on the branch");
    let lines = |name: &str| fs::read_to_string(project.user_home().join(name)).unwrap().lines().count();
    assert_eq!((lines("paid"), lines("set_up")), (6 + 2, 1 + 4), "one worktree for the run, and one for each worker");

    fs::write(project.user_home().join("mended"), "").unwrap();
    let run = project.json(&["resume", "last"]);
    assert_eq!(lines("paid"), 6 + 2 + 1);
    assert_eq!(step(&run, "each_file[2]/migrate/@change")["attempts"], 2);
    for (at, name) in names.iter().enumerate() {
        assert_eq!(step(&run, &format!("each_file[{at}]/migrate/@change"))["output"]["files"], json!([name]));
    }
    let change = project.git(&["diff", "--shortstat", "main", run["branch"].as_str().unwrap()]);
    assert!(change.contains("7 files changed"), "{change}");
    assert_eq!((project.read("a.js"), project.git(&["worktree", "list"]).lines().count()), ("old".into(), 2));
}

#[test]
fn update_dependencies_merges_only_after_the_approval() {
    let project = examples();
    project.commit("lock", "1");
    project
        .rondo(&["run", "update_dependencies", "--input", "update=printf 2 > lock", "--input", "check=true"])
        .exits(3);
    assert_eq!(project.read("lock"), "1");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("lock"), "2");
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn update_dependencies_shows_an_agent_what_the_update_broke() {
    let project = examples();
    project.crew("mine", r#"case $ENVELOPE in *"no function old"*) touch adapted; esac; reply '{}'"#);
    let input = json!({"update": "touch lock", "check": "test -e adapted || ! echo no function old"}).to_string();
    project.rondo(&["run", "update_dependencies", "--input-json", &input]).exits(3);
    project.rondo(&["diff", "last", "--stat"]).exits(0).prints("adapted");
}
