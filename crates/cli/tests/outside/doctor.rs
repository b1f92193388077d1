//! `rondo doctor` with the real CLIs.

use std::fs;

use rondo_testkit::{ModelServer, Project, Reply};
use serde_json::Value;

use crate::project;
use crate::vendor::{Vendor, model, on_each, turns};

/// What `rondo doctor` says of the default crew.
fn crew(project: &Project, flags: &[&str], exit: i32) -> Value {
    let report = project.rondo(&[&["doctor", "--json"], flags].concat()).exits(exit).json();
    let is_default = |finding: &&Value| finding["name"].as_str().unwrap().ends_with("(default)");
    report["checks"].as_array().unwrap().iter().find(is_default).unwrap().clone()
}

on_each!(tells_a_login_from_none_without_calling_the_model);
fn tells_a_login_from_none_without_calling_the_model(vendor: Vendor) {
    let (project, server) = (project(), model([]));
    vendor.hire(&project, &server);
    assert!(crew(&project, &[], 0)["detail"].as_str().unwrap().contains("has a login"));

    let key = ["CLAUDE_CODE_OAUTH_TOKEN", "MOCK_API_KEY", "GEMINI_API_KEY", ""][vendor as usize];
    if vendor == Vendor::Opencode {
        // It offers the models of only those providers that it has a login for.
        fs::remove_file(project.user_home().join(".config/opencode/opencode.json")).unwrap();
    } else {
        project.config(&format!("crews.{}.env.{key} = ''", vendor.name()));
    }
    let finding = crew(&project, &[], 1);
    let expected = if vendor == Vendor::Opencode { "cannot use the model" } else { "is not logged in" };
    assert!(finding["detail"].as_str().unwrap().contains(expected), "{finding}");
    assert!(server.requests().is_empty());
}

#[test]
fn a_call_finds_a_login_that_the_provider_refuses() {
    let (project, server) = (project(), model([Reply::text("OK")]));
    Vendor::Claude.hire(&project, &server);
    assert!(crew(&project, &["--call"], 0)["detail"].as_str().unwrap().contains("answered for"));
    assert_eq!(turns(&server).len(), 1);

    let refusing = ModelServer::start(|_| Reply::error(401, "authentication_error", "The key was revoked."));
    project.config(&format!("crews.claude.env.ANTHROPIC_BASE_URL = '{}'", refusing.url()));
    assert!(crew(&project, &["--call"], 1)["hint"].as_str().unwrap().contains("claude auth login"));
}
