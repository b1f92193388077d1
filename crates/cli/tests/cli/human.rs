//! Approvals and quizzes, decided from the command line.

use rondo_testkit::{Project, step};
use serde_json::json;

use crate::project;

/// A run that has edited a file and waits at `gate`. Its last step notes each launch outside the workspace.
fn waiting_for_approval() -> (Project, String) {
    let project = project();
    project.shell("edit", "echo changed > README.md");
    project.shell("publish", "echo once >> ../published; echo done");
    project.job(
        "release",
        r#"
        steps:
          - {id: edit, target: 'activity:edit'}
          - {id: gate, spec: {type: approval}, default_input: {prompt: Publish it?, version: 2}}
          - {id: publish, target: 'activity:publish'}
        "#,
    );
    let ran = project.rondo(&["run", "release"]).exits(3).tells("Publish it?").tells("version: 2");
    let id = project.show("last")["id"].as_str().unwrap().to_owned();
    assert_eq!(ran.tells(&format!("rondo approve {id}")).stdout, "");
    (project, id)
}

fn waiting_for_answers() -> Project {
    let project = project();
    project.job(
        "exam",
        r#"
        steps:
          - id: quiz
            spec:
              type: quiz
              config:
                quiz:
                  pass_score: 0.6
                  questions:
                    - {id: colour, prompt: Which colour?, options: [red, blue], answer: blue}
                    - {id: word, prompt: The password?, answer: swordfish}
                    - {id: tools, prompt: Which tools?, options: [git, sh, ed], multiple: true, answer: [git, sh]}
                    - {id: remark, prompt: Anything else?, required: false}
        "#,
    );
    let ran = project.rondo(&["run", "exam"]).exits(3).tells("Which colour? (red | blue)").tells("--answers");
    assert!(!ran.stderr.contains("swordfish"), "{ran}");
    project
}

#[test]
fn a_waiting_run_holds_no_process_and_an_approval_continues_it() {
    let (project, id) = waiting_for_approval();
    assert_eq!(project.processes(), [0; 0]);
    project.rondo(&["resume", &id]).exits(3);
    project.rondo(&["diff", &id]).exits(0).prints("+changed");
    assert_eq!(project.rondo(&["approve", &id, "--comment", "-- fine"]).exits(0).stdout, "done\n");
    let run = project.show(&id);
    let decision = ["decision", "comment", "decided_by"].map(|key| step(&run, "gate")["output"][key].clone());
    assert_eq!(decision, ["approved", "-- fine", "tester"]);
    project.rondo(&["audit", "--run", &id]).prints("human.decided");
    project.rondo(&["reject", &id]).exits(1).tells("not waiting for a decision");
}

#[test]
fn a_rejection_fails_the_run_with_its_comment() {
    let (project, id) = waiting_for_approval();
    project.rondo(&["answer", &id, "--answers", "{}"]).exits(2).tells("takes no answers");
    project.rondo(&["reject", &id, "--comment", "too soon"]).exits(1).tells("rejected by tester: too soon");
    assert_eq!(step(&project.show(&id), "publish")["status"], "pending");
}

#[test]
fn of_racing_decisions_exactly_one_wins() {
    let (project, id) = waiting_for_approval();
    let comments = ["a", "b", "c", "d"];
    let racing = comments.map(|comment| project.spawn(&["approve", &id, "--comment", comment]));
    let codes = racing.map(|running| running.wait().code);
    let winners: Vec<_> = comments.into_iter().zip(codes).filter(|(_, code)| *code != 1).collect();
    assert_eq!(winners, [(step(&project.show(&id), "gate")["output"]["comment"].as_str().unwrap(), 0)]);
    assert_eq!(project.read("../published"), "once\n");
}

#[test]
fn a_decision_on_files_that_have_changed_is_refused_and_asked_again() {
    let (project, id) = waiting_for_approval();
    project.write("README.md", "changed behind the question's back\n");
    project.rondo(&["approve", &id]).exits(1).tells("the files changed").tells("Publish it?");
    assert_eq!(project.show(&id)["status"], "waiting");
    assert!(!project.beside("published").exists());
    project.rondo(&["approve", &id]).exits(0);
}

#[test]
fn a_step_cannot_decide() {
    let (project, id) = waiting_for_approval();
    let rondo = format!("RONDO_HOME='{}' rondo", project.home().display());
    let script = format!("for verb in approve reject 'answer --answers {{}}'; do {rondo} $verb {id} 2>&1; done; true");
    project.shell("helpful", &script);
    let ran = project.rondo(&["run", "activity:helpful"]).exits(0);
    assert_eq!(ran.stdout.matches("a step cannot decide").count(), 3, "{ran}");
    assert_eq!(project.show(&id)["status"], "waiting");
}

#[test]
fn other_branches_carry_on_and_each_question_is_decided_by_its_step() {
    let project = project();
    project.shell("work", "sleep 0.2");
    project.job(
        "both",
        r#"
        steps:
          - id: all
            parallel:
              join: {mode: all}
              branches:
                - {id: legal, spec: {type: approval}}
                - {id: security, spec: {type: approval}}
                - {id: work, target: 'activity:work'}
        "#,
    );
    let ran = project.rondo(&["run", "both", "--json"]).exits(3).tells("--step all/legal").tells("--step all/security");
    assert_eq!(step(&ran.json(), "all/work")["status"], "completed");
    project.rondo(&["approve", "last"]).exits(2).tells("--step");
    project.rondo(&["approve", "last", "--step", "all/legal"]).exits(3);
    project.rondo(&["approve", "last", "--step", "legal"]).exits(1).tells("all/security");
    project.rondo(&["approve", "last", "--step", "security"]).exits(0);
}

#[test]
fn a_loop_feeds_a_rejection_back_to_the_agent() {
    let project = project();
    project.crew("fake", r#"printf '%s' "$ENVELOPE" > envelope.json; reply '{}'"#);
    project.job(
        "revise",
        r#"
        steps:
          - id: rounds
            loop:
              max_iterations: 3
              break_when: "{{ steps.sign_off.status }} == completed"
              on_exhausted: fail
              steps:
                - id: work
                  spec: {type: agent_loop, instruction: Work.}
                  default_input: {feedback: "{{ steps.sign_off.output.comment | default('') }}"}
                - {id: sign_off, continue_on_error: true, spec: {type: approval}}
        "#,
    );
    project.rondo(&["run", "revise"]).exits(3);
    project.rondo(&["reject", "last", "--comment", "add a test"]).exits(3).tells("rounds[1]/sign_off");
    let envelope: serde_json::Value = serde_json::from_str(&project.read("envelope.json")).unwrap();
    assert_eq!(envelope["input"]["feedback"], "add a test");
    project.rondo(&["approve", "last"]).exits(0);
}

#[test]
fn invalid_answers_leave_the_quiz_open_and_reveal_nothing() {
    let project = waiting_for_answers();
    let ran = project.rondo(&["answer", "last", "--answers", r#"{"colour": "green", "tols": []}"#]).exits(2);
    let ran = ran.tells("`green` is not an option").tells("`word` needs an answer").tells("no question `tols`");
    project.rondo(&["approve", "last"]).exits(2).tells("rondo answer");
    let shown = [ran, project.rondo(&["show", "last"]), project.rondo(&["show", "last", "--json"])];
    assert!(shown.iter().all(|ran| !ran.to_string().contains("swordfish")));
    assert_eq!(project.show("last")["status"], "waiting");
}

#[test]
fn answers_are_scored_against_the_pass_score() {
    let project = waiting_for_answers();
    let poor = json!({"colour": "red", "word": "tuna", "tools": ["sh", "git"]}).to_string();
    project.rondo(&["answer", "last", "--answers", &poor]).exits(1).tells("33%");
    project.rondo(&["resume", "last"]).exits(3);
    project.write("answers.json", r#"{"colour": "Blue", "word": "tuna", "tools": ["sh", "git"]}"#);
    let output = project.json(&["answer", "last", "--answers", "@answers.json"])["output"].clone();
    assert_eq!((&output["decision"], &output["answers"]["colour"]), (&json!("approved"), &json!("blue")));
    assert_eq!(output["score"], 2.0 / 3.0);
}
