//! A no that a child run only shows keeps the runs above it from landing.

mod leftovers;

use rondo_testkit::{Project, step};
use serde_json::Value;

const LAND: &str = "id: land, target: 'activity:land', default_input: {message: Work}";

/// The fields of a step that calls `job`.
fn call(job: &str) -> String {
    format!("id: call, target: 'activity:invoke_and_wait', default_input: {{job_name: {job}}}")
}

fn land_if(read: &str) -> String {
    format!("{LAND}, when: '{{{{ steps.call.output.{read} }}}}'")
}

/// A project whose job writes `BAD` and then has steps with these fields. The job `tests` fails on that file, `shows` only
/// tells how that has ended, and `passes_on` calls `shows`.
fn with_steps(steps: &[&str]) -> Project {
    let project = crate::project();
    let define = |name: &str, text: &str| project.commit(&format!(".orbit/resources/{name}.yaml"), text);
    define("tests", "steps: [{id: test, run: 'test ! -e BAD'}]");
    define(
        "shows",
        &format!("steps: [{{{}}}]\noutput: {{ended: '{{{{ steps.call.output.status }}}}'}}", call("tests")),
    );
    define("passes_on", &format!("steps: [{{{}}}]", call("shows")));
    define(
        "asks",
        "steps: [{id: ask, spec: {type: quiz, config: {quiz: {questions: [{id: q, prompt: Why, answer: so}]}}}}]",
    );
    define("job", &job(steps));
    project
}

fn job(steps: &[&str]) -> String {
    format!("isolation: worktree\nsteps: [{{id: write, run: 'touch BAD work'}}, {{{}}}]", steps.join("}, {"))
}

fn has_landed(project: &Project) -> bool {
    project.path().join("work").exists()
}

fn id_of(project: &Project, job: &str) -> String {
    let (mut run, id) = (project.show("last"), |run: &Value| run["id"].as_str().unwrap().to_owned());
    while run["job"] != job {
        run = project.show(&id(&run["children"][0]));
    }
    id(&run)
}

#[test]
fn it_counts_as_that_childs_failure_if_a_landing_follows() {
    let guard =
        "id: guard, target: 'activity:pipeline_success_guard', default_input: {result: '{{ steps.call.output }}'}";
    let cases: [(&[&str], _, _); 6] = [
        (&[&call("passes_on"), LAND], 1, false),
        (&[&call("shows"), guard, LAND], 1, false),
        (&[&call("shows"), &land_if(r#"status == "succeeded""#)], 0, false),
        (&[&call("shows"), &land_if(r#"output.ended == "failed""#)], 0, true),
        (&[&format!("{}, continue_on_error: true", call("shows")), LAND], 0, true),
        (&[&call("shows")], 0, false),
    ];
    for (steps, code, lands) in cases {
        let project = with_steps(steps);
        project.rondo(&["run", "job"]).exits(code);
        if code == 1 {
            project.rondo(&["resume", &id_of(&project, "job")]).exits(1).tells("job `shows` only shows");
        }
        assert_eq!(has_landed(&project), lands, "{steps:?}");
    }
}

#[test]
fn the_landing_goes_on_once_the_failed_run_has_completed() {
    let project = with_steps(&[&call("shows"), LAND]);
    let failed = project.rondo(&["run", "job"]).exits(1);
    let (top, tests) = (id_of(&project, "job"), id_of(&project, "tests"));
    failed.tells(&format!("`rondo resume {tests}` must")).tells("`steps.call.output.output`");

    std::fs::remove_file(format!("{}/BAD", project.show(&top)["worktree"].as_str().unwrap())).unwrap();
    project.rondo(&["resume", &tests]).exits(0);
    project.rondo(&["resume", &top]).exits(0);
    assert!(has_landed(&project));
}

#[test]
fn a_job_that_is_reloaded_to_decide_on_the_output_sees_that_output() {
    let project = with_steps(&[&call("shows"), LAND]);
    project.rondo(&["run", "job"]).exits(1);
    let deciding = land_if(r#"output.ended | default("") != "failed""#);
    project.commit(".orbit/resources/job.yaml", &job(&[&call("shows"), &deciding]));

    let run = project.json(&["resume", &id_of(&project, "job"), "--reload"]);
    assert_eq!((&step(&run, "land")["status"], has_landed(&project)), (&"skipped".into(), false));
}

#[test]
fn so_does_a_wrong_answer() {
    for (answer, status) in [("so", "completed"), ("no", "failed")] {
        let project = with_steps(&[&call("asks"), LAND]);
        project.rondo(&["run", "job"]).exits(3);
        let (top, asks) = (id_of(&project, "job"), id_of(&project, "asks"));
        project.rondo(&["answer", &asks, "--answers", &format!(r#"{{"q": "{answer}"}}"#)]).exits(0);
        project.wait_for_status(&top, status);
        assert_eq!(has_landed(&project), answer == "so");
    }
}
