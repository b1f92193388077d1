//! `secrets` on a step.

use rondo_testkit::{Project, Ran, Running, step};
use serde_json::json;

use crate::project;

const VALUE: &str = "decoy-value";

fn with_secret(project: &Project, arguments: &[&str]) -> Ran {
    Running::start(project.command(arguments).env("DEPLOY_WORD", VALUE)).wait()
}

/// A script that adds a line to the file `seen` beside the workspace, with what `who` has of the secret.
fn note(project: &Project, who: &str) -> String {
    format!(r#"echo "{who} ${{DEPLOY_WORD-none}}" >> {}"#, project.beside("seen").display())
}

fn seen(project: &Project) -> Vec<String> {
    std::fs::read_to_string(project.beside("seen")).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn only_its_step_gets_a_secret_and_no_step_can_record_or_commit_it() {
    let project = project();
    // It is told that two files cannot be committed, and then removes them.
    let work = r#"case $ENVELOPE in *'`copied` holds'*'`left` holds'*) rm copied left ;; *) cat left >&2 ;; esac"#;
    project.crew("crew", &format!("{}; {work}; echo work > made; reply '{{}}'", note(&project, "agent")));
    project.shell("mend", &format!("{}; touch mended", note(&project, "recovery")));
    project.hook("pre-commit", &note(&project, "hook"));
    let own = json!(format!("{}; echo $DEPLOY_WORD | tee left; test -e mended", note(&project, "own")));
    project.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: own, run: {own}, secrets: [DEPLOY_WORD], recovery_activity: mend}}
  - {{id: copy, run: cp left copied}}
  - {{id: agent, agent: Go.}}
  - {{id: commit, target: 'activity:git_commit', default_input: {{message: Work}}}}"
        ),
    );
    let ran = with_secret(&project, &["run", "job", "--json"]).exits(0);
    assert_eq!(
        seen(&project),
        ["own decoy-value", "recovery none", "own decoy-value", "agent none", "agent none", "hook none"]
    );
    let branch = ran.json()["branch"].as_str().unwrap().to_owned();
    assert_eq!(project.git(&["diff", "--name-only", "main", &branch]), "made\nmended");
    let logs = project.rondo(&["logs", "last", "--raw"]).exits(0).prints("[masked]");
    assert!(!format!("{ran}{logs}").contains(VALUE), "{ran}{logs}");
}

#[test]
fn an_agent_and_its_command_get_a_secret_only_if_the_user_allows_it() {
    let project = project();
    project.crew("crew", &format!("{}; reply '{{}}'", note(&project, "agent")));
    let until = json!(note(&project, "until"));
    project.job("job", &format!("steps: [{{id: a, agent: Go., until: {until}, secrets: [DEPLOY_WORD]}}]"));
    with_secret(&project, &["run", "job"]).exits(1).tells(r#"env.agent_secrets = ["DEPLOY_WORD"]"#);
    project.write(".orbit/config.toml", "execution.env.agent_secrets = ['DEPLOY_WORD']");
    with_secret(&project, &["run", "job"]).exits(2).tells("your own config.toml");
    project.write(".orbit/config.toml", "");
    // A condition leaves the refusal to the launch.
    project.job("maybe", "steps: [{id: a, agent: Go., when: '{{ true }}', secrets: [DEPLOY_WORD]}]");
    with_secret(&project, &["run", "maybe"]).exits(1).tells("will fail if it runs").tells("env.agent_secrets");
    assert!(seen(&project).is_empty());

    project.config("execution.env.agent_secrets = ['DEPLOY_WORD']");
    with_secret(&project, &["run", "job"]).exits(0);
    assert_eq!(seen(&project), ["agent decoy-value", "until decoy-value"]);
}

#[test]
fn a_missing_secret_refuses_the_run_also_in_a_child_and_a_wait_keeps_for_a_shell_that_has_it() {
    let project = project();
    let [before, child] = ["before", "child"].map(|who| json!(note(&project, who)));
    project.job("child", &format!("steps: [{{id: deploy, run: {child}, secrets: [DEPLOY_WORD]}}]"));
    project.job(
        "job",
        &format!(
            "
steps:
  - {{id: before, run: {before}}}
  - {{id: wait, target: 'activity:wait_for_event', default_input: {{key: go}}}}
  - {{id: sign, approve: Deploy?}}
  - {{id: call, target: 'activity:invoke_and_wait', default_input: {{job_name: child}}}}"
        ),
    );
    project.rondo(&["run", "job"]).exits(1).tells("step `deploy`: the secret DEPLOY_WORD is not set");
    assert_eq!(project.json(&["runs"]), json!([]));

    with_secret(&project, &["run", "job", "--detach"]).exits(0);
    rondo_testkit::wait_until("its driver has left", || project.processes().is_empty());
    let signalled = project.rondo(&["signal", "last", "go"]).exits(0).to_string();
    assert!(signalled.contains("DEPLOY_WORD"), "{signalled}");
    with_secret(&project, &["resume", "last"]).exits(3);
    let failed = project.rondo(&["approve", "last", "--json"]).exits(1).json();
    assert!(step(&failed, "call")["error"]["message"].as_str().unwrap().contains("DEPLOY_WORD is not set"));
    with_secret(&project, &["resume", "last"]).exits(0);
    assert_eq!(seen(&project), ["before none", "child decoy-value"]);

    // Only a process that has the value can keep it out of what later steps commit.
    project.job("own", "steps: [{id: a, run: 'true', secrets: [DEPLOY_WORD]}, {id: sign, approve: Go on?}]");
    with_secret(&project, &["run", "own"]).exits(3);
    project.rondo(&["approve", "last"]).exits(1).tells("started with the secret DEPLOY_WORD");
    with_secret(&project, &["approve", "last"]).exits(0);
}
