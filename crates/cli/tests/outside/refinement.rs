//! Loop activities through the real agent CLIs.

use rondo_testkit::{ModelServer, Project, Reply};
use serde_json::{Value, json};

use crate::project;
use crate::vendor::{Vendor, model, turns};

fn run(vendor: Vendor, server: &ModelServer, job: &str, harness: &str) -> (Project, Value) {
    let project = project();
    vendor.hire(&project, server);
    // The frozen model must win over the crew's.
    project.config(&format!("crews.{}.model = 'not-this-one'", vendor.name()));
    let run = project.json(&["run", job, "--input", "prompt=Greet", "--harness", harness, "--model", vendor.model()]);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert!(turns(server).iter().all(|request| vendor.model().ends_with(request.model())));
    (project, run)
}

fn committed(project: &Project, run: &Value) -> String {
    project.git(&["log", "--patch", "--format=%s", &format!("main..{}", run["branch"].as_str().unwrap())])
}

fn refines(vendor: Vendor, harness: &str) {
    let server = model([
        vendor.shell("echo helo > greeting.txt"),
        Reply::json(json!({"commit_message": "Greet"})),
        Reply::json(json!({"approved": false, "feedback": "The greeting is misspelt."})),
        vendor.shell("echo hello > greeting.txt"),
        Reply::json(json!({"commit_message": "Greet properly", "result": "Spelt right."})),
        Reply::text("Looks fine to me."),
        Reply::json(json!({"approved": true, "feedback": "Good."})),
    ]);
    let (project, run) = run(vendor, &server, "refine", harness);
    assert_eq!((&run["output"]["iterations"], &run["output"]["result"]), (&json!(2), &json!("Spelt right.")));
    let log = committed(&project, &run);
    assert!(log.starts_with("Greet properly\n") && log.ends_with("+hello") && !log.contains("helo"), "{log}");

    let prompts: Vec<_> = turns(&server).iter().map(|request| request.text()).collect();
    assert!(prompts[2].contains("+helo") && prompts[2].contains("careful code reviewer"));
    assert!(prompts[3].contains("The greeting is misspelt.") && prompts[5].contains("The greeting is misspelt."));
    assert!(prompts[6].contains("Looks fine to me.") && prompts[6].contains("no JSON object with `approved`"));
}

fn writes_directly(vendor: Vendor) {
    let server =
        model([vendor.shell("echo hello > greeting.txt"), Reply::json(json!({"commit_message": "Say hello"}))]);
    let (project, run) = run(vendor, &server, "direct", vendor.name());
    let log = committed(&project, &run);
    assert!(log.starts_with("Say hello\n") && log.ends_with("+hello"), "{log}");
    assert_eq!(run["output"]["changed_files"], json!(["greeting.txt"]));
}

#[test]
fn a_refinement_runs_through_claude_code() {
    refines(Vendor::Claude, "claude_cli");
}

#[test]
fn a_refinement_runs_through_codex() {
    refines(Vendor::Codex, "codex_cli");
}

#[test]
fn a_direct_loop_runs_through_gemini() {
    writes_directly(Vendor::Gemini);
}

#[test]
fn a_direct_loop_runs_through_opencode() {
    writes_directly(Vendor::Opencode);
}
