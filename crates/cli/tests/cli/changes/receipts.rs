//! `rondo receipt` lists what held for exactly the delivered tree.

use serde_json::json;

use super::*;

const REVIEW: &str = "{id: review, spec: {type: agent_loop, output_schema_json: \
    {type: object, required: [approved], properties: {approved: {type: boolean}}}}}";

/// A project whose agent writes `made`, and approves in the step `review`.
fn reviewed() -> Project {
    let project = crate::project();
    let usage = r#"'{"input_tokens":90,"output_tokens":10,"cost_usd":0.25}'"#;
    project.crew(
        "mine",
        &format!(r#"[ $RONDO_STEP = review ] || echo untidy > made; reply '{{"approved":true}}' {usage}"#),
    );
    project.config("workflow.check = 'true'");
    project
}

fn receipt(project: &Project) -> Value {
    project.json(&["receipt", "last"])
}

/// The steps from which the checks, the reviews and the approvals in `grounds` come.
fn steps_of(grounds: &Value) -> [String; 3] {
    ["checks", "reviews", "approvals"].map(|kind| {
        let steps = grounds[kind].as_array().unwrap().iter().map(|it| it["step"].as_str().unwrap());
        steps.collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn a_receipt_names_the_check_the_review_the_approver_the_model_and_the_cost() {
    let project = reviewed();
    project.config("crews.mine.model = 'm1'");
    isolated(&project, &[AGENT, CHECK, REVIEW, ASK, COMMIT]);
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["receipt", "last"]).exits(0).prints("It has delivered nothing.");
    project.rondo(&["approve", "last", "--comment", "Fine.\n  check     passed"]).exits(0);

    let run = project.show("last");
    let (id, branch) = (run["id"].as_str().unwrap(), run["branch"].as_str().unwrap());
    let [commit, tree] = ["commit", "tree"].map(|kind| project.git(&["rev-parse", &format!("{branch}^{{{kind}}}")]));
    let expected = format!(
        "Receipt of run {id} (job)

Committed to {branch}: commit {commit:.12}, tree {tree:.12}
  check     passed in the working folder: true [check]
  review    approved by mine m1 [review]
  approval  approved by tester: Fine. check passed [ask]
  hooks     changed nothing

Agents
  mine (command): model m1, not confined, 2 launches, 200 tokens, $0.50

In all: 200 tokens, $0.50
"
    );
    assert_eq!(project.rondo(&["receipt", "last"]).exits(0).stdout, expected);
    let served = project.serve();
    assert_eq!(served.get(&format!("pipelines/job/runs/{id}/receipt")).is(200), receipt(&project));
    project.rondo(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(project.rondo(&["receipt", "last"]).stdout, expected);
}

#[test]
fn what_a_hook_changes_is_named_and_no_earlier_evidence_is_claimed_for_it() {
    let project = reviewed();
    project.hook("pre-commit", "echo tidy > made");
    isolated(&project, &[AGENT, CHECK, REVIEW, ASK, COMMIT]);
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(0);

    let receipt = receipt(&project);

    assert_eq!(receipt["deliveries"][0]["changed_by_hooks"], json!(["made"]));
    assert_eq!(steps_of(&receipt["deliveries"][0]), ["", "", ""]);
    assert_eq!(steps_of(&receipt["other_trees"]), ["check", "review", "ask"]);
    project.rondo(&["receipt", "last"]).prints("  check     none of this tree\n").prints("  hooks     changed made\n");
}

#[test]
fn a_check_says_nothing_of_its_own_edits() {
    let project = reviewed();
    project.config("workflow.check = 'echo formatted > made'");
    isolated(&project, &[AGENT, CHECK, COMMIT]);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(steps_of(&receipt(&project)["deliveries"][0]), ["", "", ""]);
}

#[test]
fn a_question_that_was_asked_again_counts_for_the_files_that_it_showed() {
    let project = reviewed();
    isolated(&project, &[AGENT, ASK, &sh("gate", r#"[ -e "$HOME/go" ]"#), COMMIT]);
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(1);
    fs::write(worktree(&project).join("made"), "by hand").unwrap();
    fs::write(project.user_home().join("go"), "").unwrap();
    project.rondo(&["resume", "last"]).exits(3);
    project.rondo(&["approve", "last"]).exits(0);

    let receipt = receipt(&project);

    assert_eq!(steps_of(&receipt["deliveries"][0])[2], "commit");
    assert_eq!(steps_of(&receipt["other_trees"])[2], "ask");
}

#[test]
fn after_a_rebase_only_the_check_of_the_merged_commit_holds() {
    let project = reviewed();
    isolated(&project, &[AGENT, CHECK, REVIEW, ASK, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    project.commit("other", "theirs");
    project.rondo(&["approve", "last"]).exits(0);

    let receipt = receipt(&project);

    let [merged] = &receipt["deliveries"].as_array().unwrap()[..] else { panic!("{receipt:#}") };
    assert_eq!((&merged["way"], &merged["branch"]), (&json!("merged"), &json!("main")));
    assert_eq!(merged["tree"], project.git(&["rev-parse", "main^{tree}"]));
    assert_eq!(
        (steps_of(merged), &merged["checks"][0]["place"]),
        (["merge", "", ""].map(String::from), &json!("clean_folder"))
    );
    assert_eq!(steps_of(&receipt["other_trees"]), ["check", "review", "ask"]);
}

#[test]
fn a_childs_review_and_spending_are_in_its_parents_receipt() {
    let project = reviewed();
    project.job("child", &format!("steps: [{REVIEW}]"));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    isolated(&project, &[AGENT, call, COMMIT]);
    let run = project.json(&["run", "job"]);

    let receipt = receipt(&project);

    assert_eq!(receipt["deliveries"][0]["reviews"][0]["run_id"], run["children"][0]["id"]);
    assert_eq!((&receipt["agents"][0]["launches"], &receipt["usage"]["cost_usd"]), (&json!(2), &json!(0.5)));
}

#[test]
fn a_secret_in_a_checks_command_or_output_reaches_no_receipt_or_error() {
    let project = reviewed();
    project.config("execution.env.secrets = ['KEY']\nworkflow.check = 'echo hunter2-hunter2; false'");
    isolated(&project, &[AGENT, CHECK, COMMIT]);
    let ran = rondo_testkit::Running::start(project.command(&["run", "job"]).env("KEY", "hunter2-hunter2")).wait();
    let told = format!("{}{}{}", ran.exits(1).stderr, receipt(&project), project.show("last"));
    assert!(told.contains("exited with code 1") && !told.contains("hunter2"), "{told}");
}
