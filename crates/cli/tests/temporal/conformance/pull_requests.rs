//! From an issue to a merged pull request, on both drivers.

use std::path::PathBuf;

use rondo_testkit::{Cluster, GitHub, Project, git};
use serde_json::{Value, json};

use super::{Rig, agent, on_both_after};
use crate::lines;

#[test]
fn an_issue_is_mended_answered_repaired_and_merged() {
    let prepare = |project: &Project| {
        GitHub::log_in(project);
        project.export("GH_REPO", "acme/widgets");
        project.config("[workflow]\ncheck = 'true'\npull_requests = {poll_seconds = 0, settle_seconds = 0}");
    };
    on_both_after(prepare, case);
}

fn case(rig: &Rig) -> Value {
    let remote = PathBuf::from(rig.git(&["remote", "get-url", "origin"]));
    let github = GitHub::serving(&remote);
    github.connect(rig);
    let script = r#"name=${RONDO_STEP##*/}; echo "$name" >> "$S/launches"
        case $name in
        review) reply '{"approved":true,"findings":[]}'; exit ;;
        mend) case $ENVELOPE in *'found helo'*'Rename this'*) ;; *) exit 1 ;; esac ;;
        @recovery) sed -i '/^[<=>]/d' work ;;
        esac
        echo "$name" >> work"#;
    agent(rig, &format!("{script}\n{}", Project::REPLIES));
    github.tell("settings", json!({"allowance": 1_000_000}));
    github.tell("issue", json!({"title": "Greet"}));

    let branch = rig.json(&["ship", "--issue", "1"])["branch"].clone();
    let by_hand = rig.push_as_person(&remote, branch.as_str().unwrap(), "notes", "");
    github.tell("ci", json!({"number": 2, "conclusion": "failure", "log": "found helo"}));
    github.tell("comment", json!({"number": 2, "body": "Rename this", "path": "work", "line": 1}));
    rig.push_as_person(&remote, "main", "work", "theirs\n");
    rig.rondo(&["ship", "TASK-1", "--continue", "--until", "merged", "--detach"]).exits(0);
    rig.tick_until_waiting(1, "any check");
    github.tell("ci", json!({"number": 2, "conclusion": "success"}));
    rig.tick_until_waiting(1, "an approval");
    github.tell("review", json!({"number": 2, "state": "APPROVED"}));
    let run = rig.tick_until_status("completed");

    let pull = github.item(2);
    assert_eq!(git(&remote, &["merge-base", &by_hand, pull["headRefOid"].as_str().unwrap()]), by_hand);
    let seen = json!([
        run["output"]["merged"],
        [github.item(1)["state"], pull["state"], rig.task("TASK-1")["status"]],
        pull["lineComments"].as_array().unwrap().len(),
        lines(rig, "launches"),
        git(&remote, &["show", "main:work"]),
    ]);
    let launches = ["implement", "review", "mend", "@recovery"];
    assert_eq!(seen, json!([true, ["CLOSED", "MERGED", "done"], 2, launches, "theirs\nimplement\nmend\n@recovery"]));
    seen
}

#[test]
fn a_worker_that_has_cloned_only_the_fork_opens_a_pull_request_upstream() {
    let project = Project::new(env!("CARGO_BIN_EXE_rondo"));
    let github = GitHub::hosting_fork(&project);
    GitHub::log_in(&project);
    github.connect(&project);
    // A worker's git finds both repositories where the checkout's does.
    let addresses = project.git(&["config", "--get-regexp", "insteadof"]);
    project.export("GIT_CONFIG_COUNT", "2");
    for (index, (key, address)) in addresses.lines().filter_map(|line| line.rsplit_once(' ')).enumerate() {
        project.export(&format!("GIT_CONFIG_KEY_{index}"), key);
        project.export(&format!("GIT_CONFIG_VALUE_{index}"), address);
    }
    project.config("workflow.pull_requests.remote = 'upstream'");
    let steps = "[{id: edit, run: touch new}, {id: land, target: 'activity:land', default_input: {mode: pr}}]";
    project.job("j", &format!("isolation: worktree\nsteps: {steps}"));
    let newer = project.push_as_person(&github.remote(), "main", "newer", "");
    let fork = project.git(&["config", "remote.origin.url"]);
    let mut cluster = Cluster::start(project, crate::HOST_TIMEOUT_SECONDS);
    cluster.add_worker_with("", &["--repo", &fork]);

    let run = cluster.json(&["run", "j"]);

    let pull = github.item(1);
    assert_eq!((&run["output"]["pr_url"], &pull["source"]), (&pull["url"], &json!("tester/widgets")));
    assert_eq!(git(&github.remote(), &["rev-parse", "refs/pull/1/head~"]), newer);
}
