//! `rondo allow`, and who may widen the network. What the sandbox does with the list is among the outside tests.

use rondo_testkit::Running;
use serde_json::json;

use crate::project;

#[test]
fn hosts_are_allowed_listed_and_taken_back_for_one_workspace() {
    let project = project();
    project.rondo(&["allow"]).exits(0).tells("No host is listed");
    project.rondo(&["allow", "Example.com", "*.example.org:8443"]).exits(0).prints("Allowed `example.com`");
    project.rondo(&["allow"]).exits(0).prints("*.example.org:8443  allowed").prints("tester");
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "");
    let elsewhere = project.paste("mkdir ../other && cd ../other && git init -q && rondo allow --json");
    assert_eq!(elsewhere.exits(0).json(), json!([]));

    project.rondo(&["allow", "--remove", "exampel.com"]).exits(1).tells("`example.com`");
    project.rondo(&["allow", "--remove", "example.com"]).exits(0);
    assert_eq!(project.json(&["allow"]).as_array().unwrap().len(), 1);
    assert_eq!(project.json(&["audit"])[0]["detail"], json!({"host": "example.com", "standing": null, "by": "tester"}));
}

#[test]
fn what_is_no_host_or_is_local_is_refused_with_the_remedy() {
    let project = project();
    project.rondo(&["allow", "https://example.com/"]).exits(2).tells("without a scheme or a path");
    for local in ["localhost", "127.0.0.1:5432"] {
        project.rondo(&["allow", local]).exits(2).tells("allow_ports");
    }
    assert_eq!(project.json(&["allow"]), json!([]));
}

#[test]
fn a_step_cannot_allow_a_host() {
    let project = project();
    project.shell("widen", "rondo allow example.com");
    project.rondo(&["run", "activity:widen"]).exits(1).tells("a step cannot change which hosts are allowed");
    assert_eq!(project.json(&["allow"]), json!([]));
}

#[test]
fn on_a_server_only_an_operator_changes_the_list() {
    let (host, laptop) = (project(), project());
    host.shell("greet", "true");
    let served = host.serve();
    let as_role = |role: &str, arguments: &[&str]| {
        let token = host.token(&["--user", role, "--role", role]);
        Running::start(laptop.command(arguments).envs([("RONDO_SERVER", &served.url), ("RONDO_TOKEN", &token)])).wait()
    };
    as_role("approver", &["allow", "example.com"]).exits(1).tells("operator");
    as_role("operator", &["allow", "example.com"]).exits(0);
    assert_eq!(as_role("viewer", &["allow", "--json"]).exits(0).json()[0]["by"], "operator");
    assert_eq!(laptop.json(&["allow"]), json!([]));
}
