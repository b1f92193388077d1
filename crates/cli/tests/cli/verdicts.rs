//! A no that nothing in the job reads fails its step.

use rondo_testkit::{Project, step};

const LAND: &str = "{id: land, target: 'activity:land', default_input: {message: Work}}";
const CHECK: &str = "spec: {type: deterministic, action: workflow_check, config: {command: 'test ! -e BAD'}}";
const CHILD: &str = "target: 'activity:invoke_and_wait', default_input: {job_name: child}";
const REVIEW: &str = "target: 'activity:agent_review_repair', retry: {max_attempts: 3}";

/// A project whose job writes `BAD`, has the step `judge` with these fields look at that, and lands.
fn judged_by(fields: &str) -> Project {
    let project = crate::project();
    project.crew(
        "mine",
        r#"[ -e BAD ] && reply '{"approved":false,"findings":["BAD is there"]}' || reply '{"approved":true,"findings":[]}'"#,
    );
    project.commit(".orbit/resources/child.yaml", "steps: [{id: test, run: 'test ! -e BAD'}]");
    let steps = format!("[{{id: write, run: 'touch BAD work'}}, {{id: judge, {fields}}}, {LAND}]");
    project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\nsteps: {steps}"));
    project
}

#[test]
fn an_unread_no_stops_the_run_and_a_resume_asks_again() {
    for (fields, why, key) in [
        (CHECK, "the check `test ! -e BAD` exited with code 1", "passed"),
        (REVIEW, "BAD is there", "approved"),
        (CHILD, "failed: `script` exited with code 1", "status"),
    ] {
        let project = judged_by(fields);
        let ran = project.rondo(&["run", "job", "--json"]).exits(1).json();
        let (id, error) = (ran["id"].as_str().unwrap(), ran["error"].to_string());
        assert!(error.contains(why) && error.contains(&format!("`steps.judge.output.{key}`")), "{error}");
        let judge = step(&ran, "judge");
        assert!(judge["attempts"] == 1 && !judge["output"][key].is_null(), "{judge}");
        assert!(!project.path().join("work").exists());

        std::fs::remove_file(format!("{}/BAD", ran["worktree"].as_str().unwrap())).unwrap();
        project.rondo(&["resume", id]).exits(0);
        assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "work");
    }
}

#[test]
fn a_run_does_not_complete_on_a_failed_check_or_child() {
    let deploy = ", {id: deploy, when: 'true', run: 'touch deployed'}";
    for (fields, then) in [(CHECK, ""), (CHILD, ""), (CHECK, deploy), (REVIEW, deploy)] {
        let project = judged_by("run: 'true'");
        project.commit("BAD", "");
        project.job("job", &format!("steps: [{{id: judge, {fields}}}{then}]"));
        project.rondo(&["run", "job"]).exits(1).tells("`steps.judge.output.");
        assert!(!project.path().join("deployed").exists());
    }
}

#[test]
fn a_check_that_may_fail_holds_nothing_back() {
    let project = judged_by(&format!("{CHECK}, continue_on_error: true"));
    project.rondo(&["run", "job"]).exits(0);
    assert!(project.path().join("BAD").exists());
}

#[test]
fn a_failed_check_that_the_job_reads_still_keeps_its_files_from_landing() {
    let project =
        judged_by(&format!("{CHECK}}}, {{id: tell, when: '{{{{ steps.judge.output.passed }}}}', run: 'true'"));
    project.rondo(&["run", "job"]).exits(1).tells("still fails the check of `judge`").tells("`stage: true`");
    assert!(!project.path().join("BAD").exists());
}

#[test]
fn a_quiz_without_a_pass_score_takes_no_wrong_answer() {
    let project = judged_by("spec: {type: quiz, config: {quiz: {questions: [{id: a, prompt: Saved, answer: sure}]}}}");
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["answer", "last", "--answers", r#"{"a": "hardly"}"#]).exits(1).tells("`pass_score`");
    project.rondo(&["resume", "last"]).exits(3);
    project.rondo(&["answer", "last", "--answers", r#"{"a": "sure"}"#]).exits(0);
}

#[test]
fn a_workflow_test_meets_the_same_rule() {
    let quiz = "spec: {type: quiz, config: {quiz: {questions: [{id: a, prompt: Saved, answer: sure}]}}}";
    for (fields, reply, error) in
        [(CHECK, "{output: {passed: false}}", "the check failed"), (quiz, "{answers: {a: hardly}}", "not passed")]
    {
        let project = judged_by(fields);
        let test =
            format!("job: job\nreplies: {{write: {{}}, judge: {reply}}}\nexpect: {{status: failed, error: {error}}}");
        project.write(".orbit/tests/job.yaml", &test);
        project.rondo(&["test"]).exits(0);
    }
}

#[test]
fn each_line_of_a_check_or_of_setup_counts() {
    let lines = r#""test ! -e BAD && true\ntrue""#;
    let project = judged_by(&CHECK.replace("'test ! -e BAD'", lines));
    project.rondo(&["run", "job"]).exits(1).tells("exited with code 1");

    let project = judged_by("run: 'true'");
    project.config(&format!("workflow.check = {lines}"));
    project.rondo(&["run", "job"]).exits(1).tells("failed the check twice in a clean folder");
    project.config(r#"workflow.setup = "false\ntrue""#);
    project.rondo(&["run", "job"]).exits(1).tells("setup failed");
}

const SHOW: &str = "{id: show, run: 'true', default_input: {said: '{{ steps.judge.output }}'}";

#[test]
fn a_no_that_is_only_shown_does_not_land() {
    for (fields, why) in [(REVIEW, "rejected these files"), (CHILD, "the child run")] {
        let project = judged_by(&format!("{fields}}}, {SHOW}"));
        project.rondo(&["run", "job"]).exits(1).tells(why).tells("`continue_on_error: true`");
        project.rondo(&["resume", "last"]).exits(1).tells(why);
        assert!(!project.path().join("work").exists());

        let project = judged_by(&format!("{fields}, continue_on_error: true}}, {SHOW}"));
        project.rondo(&["run", "job"]).exits(0);
    }
}

#[test]
fn rejected_files_land_once_an_agent_has_mended_them() {
    let mend = "{id: mend, agent: Mend., default_input: {findings: '{{ steps.judge.output.findings }}'}";
    let project = judged_by(&format!("{REVIEW}}}, {mend}"));
    project.crew("mine", r#"[ $RONDO_STEP != mend ] || rm BAD; reply '{"approved":false,"findings":["BAD"]}'"#);
    project.rondo(&["run", "job"]).exits(0);
    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "work");
}

const NOTE: &str = "{id: note, run: 'date +%N > notes', default_input: {said: '{{ steps.judge.output }}'}";
const REJECTS: &str = r#"reply '{"approved":false,"findings":["BAD"]}'"#;

#[test]
fn only_an_agents_or_a_persons_edit_lifts_a_rejection() {
    let project = judged_by(&format!("{REVIEW}}}, {NOTE}}}, {{id: idle, agent: Look."));
    let ran = project.rondo(&["run", "job", "--json"]).exits(1).json();
    assert!(ran["error"].to_string().contains("rejected these files"), "{ran}");
    project.rondo(&["resume", "last"]).exits(1).tells("rejected these files");

    std::fs::remove_file(format!("{}/BAD", ran["worktree"].as_str().unwrap())).unwrap();
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "notes\nwork");
}

#[test]
fn a_command_after_the_mending_does_not_bring_a_rejection_back() {
    let project = judged_by(&format!("{REVIEW}}}, {{id: mend, agent: Mend.}}, {NOTE}"));
    project.crew("mine", &format!("[ $RONDO_STEP != mend ] || rm BAD; {REJECTS}"));
    project.rondo(&["run", "job"]).exits(0);
}

#[test]
fn an_edit_lifts_a_rejection_only_if_it_is_an_agents_and_is_kept() {
    let mend = "id: mend, agent: Mend., isolation: worktree";
    let adopt = "{id: adopt, target: 'activity:git_adopt', default_input: {change: '{{ steps.mend.change }}'}}";
    let failing = "[{id: mend, agent: Mend.}, {id: fail, run: 'false'}]";
    let beside =
        "[{id: slow, run: 'touch more; until test -e ../idle; do sleep 0.1; done; sleep 1'}, {id: idle, agent: Look.}]";
    let other = "id: other, isolation: worktree, run: touch other";
    let apart = "{id: look, agent: Look., isolation: worktree, merge: false}";
    let each = format!("fan_out: {{items: [1, 2], worker: {{{mend}}}}}, fan_in: {{join: {{mode: all}}}}");
    for (steps, code) in [
        (format!("{{id: each, {each}}}"), 0),
        (format!("{{id: both, isolation: worktree, steps: [{{{mend}}}, {apart}]}}"), 0),
        (format!("{{id: both, isolation: worktree, merge: false, steps: [{{{mend}}}]}}"), 1),
        (format!("{{{mend}, merge: false}}, {{{other}, merge: false}}, {}", adopt.replace("mend", "other")), 1),
        (format!("{{{mend}}}"), 0),
        (format!("{{{mend}, merge: false}}, {adopt}"), 0),
        (format!("{{{mend}, merge: false}}"), 1),
        (format!("{{id: both, isolation: worktree, continue_on_error: true, steps: {failing}}}, {{{other}}}"), 1),
        ("{id: both, isolation: worktree, steps: [{id: more, run: touch more}, {id: look, agent: Look.}]}".into(), 1),
        (format!("{{id: both, parallel: {{join: {{mode: all}}, branches: {beside}}}}}"), 1),
    ] {
        let project = judged_by(&format!("{REVIEW}}}, {steps}, {NOTE}"));
        let agent = "case $RONDO_STEP in *mend*) rm BAD ;; *idle) until test -e more; do sleep 0.1; done; touch ../idle ;; esac";
        project.crew("mine", &format!("{agent}; {REJECTS}"));
        project.rondo(&["run", "job"]).exits(code).tells(if code == 1 { "rejected these files" } else { "" });
    }
}

#[test]
fn a_childs_work_is_not_left_behind_by_its_callers_delivery() {
    let (work, commit) = ("{id: edit, agent: Edit.}", "{id: commit, target: 'activity:git_commit'}");
    for child in [work.to_owned(), format!("{work}, {commit}")] {
        let project = judged_by("run: 'true'");
        project.crew("mine", "touch edited; reply '{}'");
        project.commit(".orbit/resources/child.yaml", &format!("steps: [{child}]"));
        let steps = format!("steps: [{{id: call, {CHILD}}}, {{id: more, run: touch more}}, {LAND}]");
        project.commit(".orbit/resources/job.yaml", &steps);
        project.rondo(&["run", "job"]).exits(1).tells("`land` of `job` would lack its work");
        project.job("twice", &format!("steps: [{{id: call, {CHILD}}}, {{id: next, {CHILD}}}]"));
        project.rondo(&["run", "twice"]).exits(1).tells("`next` of `twice` would lack its work");
        project.job("middle", &format!("steps: [{{id: call, {CHILD}}}]"));
        let (first, then) = (CHILD.replace("child", "middle"), CHILD.replace("and_wait", "detached"));
        project.job("top", &format!("steps: [{{id: call, {first}}}, {{id: next, {then}}}]"));
        project.rondo(&["run", "top"]).exits(1).tells("`next` of `top` would lack its work");
        let waits = "depends_on: [{step: call}]";
        project.job("graph", &format!("steps: [{{id: next, {then}, {waits}}}, {{id: call, {CHILD}}}]"));
        project.rondo(&["run", "graph"]).exits(1).tells("`next` of `graph` would lack its work");
        let branches = format!("[{{id: one, {CHILD}}}, {{id: other, {CHILD}}}]");
        project.job("both", &format!("steps: [{{id: both, parallel: {{join: {{mode: all}}, branches: {branches}}}}}]"));
        project.rondo(&["run", "both"]).exits(0);

        project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\n{steps}"));
        project.rondo(&["run", "job"]).exits(0);
        assert!(project.path().join("edited").exists());
    }
}

#[test]
fn a_no_that_is_only_shown_stops_a_landing_by_a_later_child() {
    let call =
        |job: &str| format!("id: then, target: 'activity:invoke_and_wait', default_input: {{job_name: '{job}'}}");
    let guard =
        "{id: guard, target: 'activity:pipeline_success_guard', default_input: {result: '{{ steps.judge.output }}'}}";
    let late = "{id: late, when: '{{ steps.judge.output.approved }}', run: 'true'}";
    let beside = format!(
        "{{id: both, parallel: {{join: {{mode: all}}, branches: [{{id: judge, {CHILD}}}, {{{}}}]}}}}",
        call("lands")
    );
    for (steps, code, lands) in [
        (format!("{{id: judge, {CHILD}}}, {SHOW}}}, {{{}}}", call("lands")), 1, false),
        (format!("{{id: judge, {CHILD}}}, {SHOW}}}, {{{}}}", call("passes_on")), 1, false),
        (format!("{{id: judge, {CHILD}}}, {SHOW}}}, {{{}}}", call("{{ \"lands\" }}")), 1, false),
        (format!("{{id: judge, {REVIEW}}}, {{{}}}, {late}", call("lands")), 1, false),
        (format!("{{id: judge, {CHILD}}}, {SHOW}}}, {{{}}}", call("tells")), 0, false),
        (format!("{{id: judge, {CHILD}}}, {{{}}}, {guard}", call("lands")), 1, false),
        (
            format!("{{id: judge, {}}}, {{{}}}, {guard}", CHILD.replace("child", "'{{ \"child\" }}'"), call("lands")),
            1,
            true,
        ),
        (format!("{beside}, {SHOW}}}"), 0, true),
    ] {
        let project = judged_by("run: 'true'");
        project.commit(".orbit/resources/lands.yaml", &format!("steps: [{LAND}]"));
        project.commit(".orbit/resources/passes_on.yaml", &format!("steps: [{{{}}}]", call("lands")));
        project.commit(".orbit/resources/tells.yaml", "steps: [{id: tell, run: 'true'}]");
        let job = format!("isolation: worktree\nsteps: [{{id: write, run: 'touch BAD work'}}, {steps}]");
        // The landing would otherwise meet a shell step that is still at work in the same folder.
        project.commit(".orbit/resources/child.yaml", "isolation: worktree\nsteps: [{id: test, run: 'test ! -e BAD'}]");
        project.commit(".orbit/resources/job.yaml", &job);
        project.rondo(&["run", "job"]).exits(code);
        assert_eq!(project.path().join("work").exists(), lands, "{steps}");
    }
}

#[test]
fn a_child_that_lands_through_its_own_child_does_not_deliver_its_callers_files_early() {
    let project = judged_by("run: 'true'");
    project.crew("mine", "touch edited; reply '{}'");
    project.commit(".orbit/resources/lands.yaml", &format!("steps: [{LAND}]"));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: lands}}";
    project.commit(".orbit/resources/child.yaml", &format!("steps: [{{id: edit, agent: Edit.}}, {call}]"));
    let steps = format!("[{{id: call, {CHILD}}}, {{id: test, run: 'test -e edited && exit 7'}}, {LAND}]");
    project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\nsteps: {steps}"));
    project.rondo(&["run", "job"]).exits(1).tells("exited with code 7");

    let call = call.replace("lands", r#"'{{ "lands" }}'"#);
    project.commit(".orbit/resources/child.yaml", &format!("steps: [{{id: edit, agent: Edit.}}, {call}]"));
    project.rondo(&["run", "job"]).exits(1).tells("would also deliver the unfinished work");
    assert!(!project.path().join("edited").exists());
}

#[test]
fn an_agent_of_another_item_does_not_mend_what_a_review_rejected() {
    let project = judged_by("run: 'true'");
    let worker = format!("[{{id: work, agent: Work.}}, {{id: judge, {REVIEW}}}, {SHOW}}}]");
    let fan_out =
        format!("{{items: [1, 2], max_workers: 1, worker: {{id: item, isolation: worktree, steps: {worker}}}}}");
    let job = format!(
        "isolation: worktree\nsteps: [{{id: all, fan_out: {fan_out}, fan_in: {{join: {{mode: all}}}}}}, {LAND}]"
    );
    project.commit(".orbit/resources/job.yaml", &job);
    let agent = r#"case $RONDO_STEP in
        *work) date +%N > "made-$$"; reply '{}' ;;
        *'[0]'*) reply '{"approved":false,"findings":["BAD"]}' ;;
        *) reply '{"approved":true,"findings":[]}' ;;
        esac"#;
    project.crew("mine", agent);
    project.rondo(&["run", "job"]).exits(1).tells("rejected these files");
}

#[test]
fn a_rejection_holds_between_a_run_and_its_children() {
    let call = format!("{{id: call, {CHILD}}}");
    let (write, judge) = ("{id: write, run: 'touch BAD work'}", format!("{{id: judge, {REVIEW}}}, {NOTE}}}"));
    let mend = "steps: [{id: mend, agent: Mend.}]".to_owned();
    for (parent, child, code) in [
        (format!("{write}, {judge}, {call}, {{id: end, run: 'true'}}"), format!("steps: [{LAND}]"), 1),
        (format!("{write}, {call}, {LAND}"), format!("steps: [{judge}]"), 1),
        (format!("{write}, {call}, {LAND}"), format!("isolation: worktree\nsteps: [{judge}]"), 1),
        (format!("{write}, {judge}, {call}, {{id: more, run: 'touch more'}}, {LAND}"), mend, 0),
    ] {
        let project = judged_by("run: 'true'");
        project.crew("mine", &format!("[ $RONDO_STEP != mend ] || rm BAD; {REJECTS}"));
        project.commit(".orbit/resources/child.yaml", &child);
        project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\nsteps: [{parent}]"));
        project.rondo(&["run", "job"]).exits(code).tells(if code == 1 { "rejected these files" } else { "" });
        assert_eq!(project.path().join("work").exists(), code == 0, "{parent}");
    }
}

#[test]
fn a_wrong_answer_that_is_only_shown_does_not_land() {
    let quiz = "spec: {type: quiz, config: {quiz: {questions: [{id: a, prompt: Saved, answer: sure}]}}}";
    let project = judged_by(&format!("{quiz}}}, {SHOW}"));
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["answer", "last", "--answers", r#"{"a": "hardly"}"#]).exits(1);
    assert!(!project.path().join("work").exists());
}

#[test]
fn each_command_of_a_one_line_check_counts() {
    let project = judged_by("run: 'true'");
    project.config("workflow.check = 'test ! -e BAD && true; echo checked'");
    project.rondo(&["run", "job"]).exits(1).tells("failed the check twice in a clean folder");
}

#[test]
fn a_workspaces_check_that_hides_a_failure_is_reported_without_a_run() {
    let project = judged_by("run: 'true'");
    project.config("workflow.check = '(cd . && false | tail)'");
    project.rondo(&["check"]).exits(2).tells("in `[workflow] check`, `| tail` would let the check pass");
}

#[test]
fn a_check_refuses_settings_that_would_do_nothing() {
    for (fields, why) in [
        ("target: 'activity:workflow_check', default_input: {command: 'false'}", "`config.command`"),
        ("spec: {type: deterministic, action: workflow_check, config: {stage: true}}", "`stage` goes with a `command`"),
        ("agent: Go., until: {run: 'true', stage: soon}", "`stage` must be true or false"),
    ] {
        let project = judged_by(fields);
        let refused = project.rondo(&["run", "job"]).tells(why);
        assert_ne!(refused.code, 0);
    }
}
