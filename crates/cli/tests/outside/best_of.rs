//! `best_of` through the real Claude Code and Codex.

use rondo_testkit::{ModelServer, Reply, step};
use serde_json::json;

use crate::project;
use crate::vendor::{Vendor, model, turns};

#[test]
fn claude_code_and_codex_try_side_by_side_and_the_judges_choice_is_committed() {
    let summary = |text: &str| Reply::json(json!({"summary": text}));
    let codex = model([Vendor::Codex.shell("test ! -e greeting && echo hello > greeting"), summary("Spelt right")]);
    let claude = ModelServer::start(move |request| {
        let text = request.text();
        match (text.find("+hello"), text.find("+helo")) {
            _ if request.tools().is_empty() => Reply::text("A title"),
            (Some(right), Some(wrong)) => Reply::json(json!({"winner": u8::from(right > wrong), "reason": "Spelling"})),
            _ if request.tool_results().is_empty() => {
                Vendor::Claude.shell("test ! -e greeting && echo helo > greeting")
            }
            _ => summary("Misspelt"),
        }
    });
    let project = project();
    Vendor::Codex.hire(&project, &codex);
    Vendor::Claude.hire(&project, &claude);
    project.config("workflow.check = 'test ! -e greeting || grep -q hel greeting'");

    let run = project.json(&["run", "best_of", "--input", "prompt=Greet", "--input", r#"crews=["claude","codex"]"#]);

    assert_eq!((&run["output"]["winner"], &run["output"]["summary"]), (&json!("codex"), &json!("Spelt right")));
    let greeting_on =
        |branch: &serde_json::Value| project.git(&["show", &format!("{}:greeting", branch.as_str().unwrap())]);
    assert_eq!(greeting_on(&run["branch"]), "hello");
    assert_eq!(greeting_on(&step(&run, "attempts[0]/attempt/@change")["output"]["branch"]), "helo");
    let judged = turns(&claude).pop().unwrap().text();
    assert!(judged.contains("+hello") && !judged.contains("Spelt right") && !judged.contains("attempts-"), "{judged}");
    assert!(!project.git(&["worktree", "list"]).contains("lane"));
}
