//! The built-in job `best_of`.

use std::fs;

use rondo_testkit::{Project, step};
use serde_json::json;

const RUN: [&str; 6] = ["run", "best_of", "--input", "prompt=Answer it", "--input", r#"crews=["ada","bob","cyd"]"#];

/// Three crews that write their answers, and a judge that takes the diff with `42`.
fn contest(check: &str) -> Project {
    let project = crate::project();
    project.config(&format!("workflow.check = '{check}'"));
    for (crew, answer) in [("ada", "wrong"), ("bob", "42"), ("cyd", "41")] {
        project
            .crew(crew, &format!(r#"test ! -e answer && echo {answer} > answer; reply '{{"summary": "By {crew}"}}'"#));
    }
    project.crew(
        "judge",
        r#"printf %s "$ENVELOPE" > "$HOME/judged"
case $ENVELOPE in *+42*+41*) n=0 ;; *) n=1 ;; esac
reply "{\"winner\": $n, \"reason\": \"It is right\"}""#,
    );
    project
}

#[test]
fn the_judge_chooses_blind_among_those_that_pass_and_only_branches_stay() {
    let project = contest("! grep wrong answer");
    let run = project.json(&RUN);
    assert_eq!((&run["output"]["winner"], &run["output"]["summary"]), (&json!("bob"), &json!("By bob")));
    let branch = run["branch"].as_str().unwrap();
    assert_eq!(project.git(&["log", "--format=%s", &format!("main..{branch}")]), "Answer it");
    assert_eq!(project.git(&["show", &format!("{branch}:answer")]), "42");

    let judged = fs::read_to_string(project.user_home().join("judged")).unwrap();
    for hidden in ["+wrong", "\"ada", "By bob", "\"bob", "\"cyd", "attempts["] {
        assert!(!judged.contains(hidden), "{hidden} in {judged}");
    }
    for (at, answer) in ["wrong", "42", "41"].into_iter().enumerate() {
        let branch = step(&run, &format!("attempts[{at}]/attempt/@change"))["output"]["branch"].as_str().unwrap();
        assert_eq!(project.git(&["show", &format!("{branch}:answer")]), answer);
    }
    assert!(!project.git(&["worktree", "list"]).contains("-lane"));
}

#[test]
fn it_fails_if_none_passes_and_starts_no_run_with_a_crew_that_does_not_exist() {
    let project = contest("false");
    project.rondo(&[&RUN[..5], &[r#"crews=["ada","bobb"]"#]].concat()).tells("bobb");
    assert_eq!(project.json(&["runs"]), json!([]));

    project.rondo(&RUN).exits(1).tells("`false` exited with code 1");
    assert!(!project.user_home().join("judged").exists());
}

/// One crew that runs `script`, and a judge that takes the first diff.
fn lone(script: &str) -> Project {
    let project = crate::project();
    project.crew("ada", &format!(r#"{script}; reply '{{"summary": "Done"}}'"#));
    project.crew("judge", r#"test ! -e "$HOME/away" && reply '{"winner": 0, "reason": "Only one"}'"#);
    project
}

const ALONE: [&str; 6] = ["run", "best_of", "--input", "prompt=Answer it", "--input", r#"crews=["ada"]"#];

#[test]
fn an_attempt_that_passes_only_with_an_ignored_file_is_out() {
    let project = lone("mkdir -p dist; echo true > dist/helper; echo '. dist/helper' > main");
    project.commit(".gitignore", "dist/\n");
    project.config("workflow.check = 'sh main'");
    project.rondo(&ALONE).exits(1).tells("fails on the files that would be committed").tells("dist/helper is ignored");
    assert_eq!(step(&project.show("last"), "commit")["status"], "pending");
}

#[test]
fn a_resume_gives_an_attempt_that_changed_nothing_another_try() {
    let project = lone(r#"case $ENVELOPE in *"No file was changed"*) touch answer ;; esac"#);
    let failed = project.rondo(&ALONE).exits(1).tells("No file was changed");
    assert!(!failed.stderr.contains("what the step wrote"), "{}", failed.stderr);
    assert_eq!(project.json(&["resume", "last"])["output"]["changed_files"], json!(["answer"]));
}

#[test]
fn a_winner_whose_branch_was_broken_after_its_check_is_not_committed() {
    let project = lone("touch answer");
    project.config("workflow.check = 'test -e answer'");
    fs::write(project.user_home().join("away"), "").unwrap();
    project.rondo(&ALONE).exits(1);
    let run = project.show("last");
    let branch = step(&run, "attempts[0]/attempt/@change")["output"]["branch"].as_str().unwrap();
    project
        .paste(&format!("git worktree add ../m {branch} && cd ../m && git mv answer x && git commit -qm X"))
        .exits(0);
    fs::remove_file(project.user_home().join("away")).unwrap();
    project.rondo(&["resume", "last"]).exits(1).tells("the check failed");
}

#[test]
fn with_land_the_winner_is_checked_on_the_present_base_and_merged() {
    let project = lone("touch answer");
    project.config("workflow.check = 'test ! -e answer || test ! -e clash'");
    fs::write(project.user_home().join("away"), "").unwrap();
    let run = [&ALONE[..5], &["crews=ada, ada", "--input", "land=true"]].concat();
    project.rondo(&run).exits(1);
    fs::remove_file(project.user_home().join("away")).unwrap();
    project.commit("clash", "");

    project.rondo(&["resume", "last"]).exits(1).tells("failed the check twice");
    assert!(!project.path().join("answer").exists());

    project.git(&["revert", "--no-edit", "HEAD"]);
    let run = project.json(&["resume", "last"]);
    assert_eq!(run["input"]["crews"], json!(["ada", "ada"]));
    assert_eq!(run["output"]["merged"], true);
    assert_eq!(run["output"]["commit_sha"], project.git(&["rev-parse", "main"]));
    assert!(!project.git(&["worktree", "list"]).contains(run["id"].as_str().unwrap()));
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Answer it");
    for mistake in ["crews=ada,,ada", "crews=[ada]"] {
        project.rondo(&[&ALONE[..5], &[mistake]].concat()).exits(2).tells("must be of type array");
    }
}
