//! The manual's workflow for GitHub Actions.

use std::path::PathBuf;
use std::process::Command;

use rondo_testkit::Running;

use super::Hosted;

#[test]
fn the_manuals_workflow_passes_actionlint_and_its_command_ships_an_issue() {
    let page = include_str!("../../../../../docs/pull-requests.md");
    let workflow = page.split("```yaml\n").find(|block| block.starts_with("# .github/workflows/")).unwrap();
    let workflow = workflow.split("```").next().unwrap();
    let hosted = Hosted::new();
    let actionlint = PathBuf::from(std::env::var_os("RONDO_TOOLS").unwrap()).join("actionlint/bin/actionlint");
    let lint = |text: &str| {
        hosted.write(".github/workflows/rondo.yml", text);
        Running::start(Command::new(&actionlint).current_dir(hosted.path())).wait()
    };
    lint(workflow).exits(0);
    lint(&workflow.replace("github.event", "github.evnt")).exits(1);

    let command = workflow.lines().find_map(|line| line.trim().strip_prefix("run: rondo ship")).unwrap();
    hosted.config("workflow.pull_requests.checks = []");
    hosted.github.tell("issue", serde_json::json!({"title": "Greet", "by": "mallory"}));
    hosted.tell("label", serde_json::json!({"label": "spam"}));
    hosted.tell("label", serde_json::json!({"label": "rondo", "by": "trish"}));
    hosted.paste(&format!("ISSUE=1; rondo ship{command}")).exits(1).tells("did not get the label `rondo`");
    hosted.tell("label", serde_json::json!({"label": "rondo"}));
    let agent = r#"touch work; reply '{"summary":"Did it","approved":true,"findings":[]}' '{"input_tokens":1,"output_tokens":1,"cost_usd":0.1}'"#;
    hosted.crew("priced", agent);
    hosted.paste(&format!("ISSUE=1; rondo ship{command}")).exits(0).prints("pull/2");
}
