//! A token that lacks a permission, and rate limits before the pull request is open.

use serde_json::json;

use super::Hosted;

#[test]
fn a_token_that_cannot_read_checks_is_found_before_an_agent_is_paid() {
    let hosted = Hosted::new();
    hosted.github.tell("fault", json!({"on": "GET /check-runs", "kind": "forbidden"}));
    let refused = hosted.rondo(&["ship", "--new", "Fix it", "--until", "merged"]).exits(1);
    refused.tells("may not read checks").tells("/check-runs").tells("classic token");
    assert_eq!(hosted.launches(), "");
}

#[test]
fn preflight_land_and_pr_open_wait_out_a_rate_limit() {
    let hosted = Hosted::new();
    let limit = |on: &str| hosted.github.tell("fault", json!({"on": on, "kind": "secondary_limit", "seconds": 1}));
    let steps = "isolation: worktree
steps:
  - {id: preflight, target: 'activity:preflight', default_input: {mode: pr}}
  - {id: edit, run: touch new}";
    hosted.job("lands", &format!("{steps}\n  - {{id: land, target: 'activity:land', default_input: {{mode: pr}}}}"));
    let by_hand =
        ["git_commit", "git_push", "pr_open"].map(|it| format!("\n  - {{id: {it}, target: 'activity:{it}'}}"));
    hosted.job("opens", &format!("{steps}{}", by_hand.concat()));
    for job in ["lands", "opens"] {
        limit("GET /pulls");
        limit("POST /pulls");
        hosted.rondo(&["run", job]).exits(0);
    }
    assert_eq!((hosted.count("", " 403"), hosted.github.pull_requests().len()), (4, 2));
}
