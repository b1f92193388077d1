//! Verdicts that nothing reads, and a job's own checks at its landing, on both drivers.

use super::*;

cases! {
    an_unread_check_or_review_that_says_no_fails_its_step
    an_unread_child_that_fails_fails_its_step_and_is_resumed_with_it
    a_childs_failure_that_is_only_shown_does_not_land
    a_jobs_own_check_holds_for_what_lands_on_a_moved_base
    what_a_review_rejected_or_an_earlier_check_fails_does_not_land
}

fn an_unread_check_or_review_that_says_no_fails_its_step(project: &Rig) -> Value {
    agent(project, r#"reply '{"approved":false,"findings":["It is broken."]}'"#);
    let check = "spec: {type: deterministic, action: workflow_check, config: {command: 'echo broken; false'}}";
    let errors = [check, "target: 'activity:agent_review_repair'"].map(|judge| {
        project.job("job", &format!("steps: [{{id: judge, {judge}}}, {{id: after, run: 'true'}}]"));
        let error = project.rondo(&["run", "job", "--json"]).exits(1).json()["error"].clone();
        assert!(error["step"] == "judge" && error.to_string().contains("broken"), "{error}");
        error["message"].clone()
    });
    json!(errors)
}

fn an_unread_child_that_fails_fails_its_step_and_is_resumed_with_it(project: &Rig) -> Value {
    project.job("child", &format!("steps: [{{id: test, {}}}]", sh(project, r#"test -e "$S/mended""#)));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    project.job("job", &format!("steps: [{call}, {{id: after, run: 'true'}}]"));
    let failed = project.rondo(&["run", "job", "--json"]).exits(1).json();
    assert_eq!(failed["error"]["step"], "call");

    fs::write(shared(project, "mended"), "").unwrap();
    let run = project.json(&["resume", failed["id"].as_str().unwrap()]);
    assert_eq!(run["children"].as_array().unwrap().len(), 1);
    json!([run["status"], step(&run, "call")["output"]["status"]])
}

fn a_childs_failure_that_is_only_shown_does_not_land(project: &Rig) -> Value {
    let call = |job| format!("{{id: call, target: 'activity:invoke_and_wait', default_input: {{job_name: {job}}}}}");
    let show = "{id: show, run: 'true', default_input: {said: '{{ steps.call.output.status }}'}}";
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    let fails_once = sh(project, r#"test -e "$S/tried" || ! : > "$S/tried""#);
    project.job("tests", "steps: [{id: test, run: 'false'}]");
    project.job("shows", &format!("steps: [{}, {show}]", call("tests")));
    project.job("lands", &format!("steps: [{{id: test, {fails_once}}}, {land}]"));
    let by_a_child = format!("{}, {land}", call("shows"));
    let in_a_loop = format!("{{id: all, loop: {{max_iterations: 2, steps: [{}, {show}]}}}}", call("lands"));
    let steps = [(by_a_child, "only shows"), (in_a_loop, "has left in the same folder")].map(|(steps, why)| {
        project.job("job", &format!("isolation: worktree\nsteps: [{{id: write, run: ': > work'}}, {steps}]"));
        let error = project.rondo(&["run", "job", "--json"]).exits(1).json()["error"].clone();
        assert!(error.to_string().contains(why), "{error}");
        error["step"].clone()
    });
    json!(steps)
}

fn a_jobs_own_check_holds_for_what_lands_on_a_moved_base(project: &Rig) -> Value {
    agent(project, "case $RONDO_STEP in *@recovery) mv A mended ;; *) : > A ;; esac; reply 0");
    let work = "{id: work, agent: Work., until: 'test ! -e A -o ! -e B'}";
    let pause = "{id: pause, spec: {type: quiz, config: {quiz: {questions: [{id: go, prompt: Ready}]}}}}";
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    project.job("job", &format!("isolation: worktree\nsteps: [{work}, {pause}, {land}]"));
    project.rondo(&["run", "job"]).exits(3);
    project.commit("B", "");
    if project.served.is_some() {
        project.git(&["push", "--quiet", "origin", "main"]);
    }

    let run = project.json(&["answer", "last", "--answers", r#"{"go": "yes"}"#]);

    if project.served.is_some() {
        project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    }
    assert_eq!(project.git(&["diff", "--name-only", "main~", "main"]), "mended");
    step(&run, "land")["attempts"].clone()
}

fn what_a_review_rejected_or_an_earlier_check_fails_does_not_land(project: &Rig) -> Value {
    agent(project, r#": > A; reply '{"approved":false,"findings":["It is broken."]}'"#);
    let shown = "{id: judge, target: 'activity:agent_review_repair'}, \
                 {id: show, run: ': > notes', default_input: {said: '{{ steps.judge.output.findings }}'}}";
    let spoilt = "{id: work, agent: Work., until: 'test ! -e B'}, {id: more, run: ': > B'}";
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    let errors = [(shown, "rejected these files"), (spoilt, "as the job left it")].map(|(steps, why)| {
        project.job("job", &format!("isolation: worktree\nsteps: [{steps}, {land}]"));
        let error = project.rondo(&["run", "job", "--json"]).exits(1).json()["error"].clone();
        assert!(error["step"] == "land" && error.to_string().contains(why), "{error}");
        error["message"].clone()
    });
    json!(errors)
}
