//! Loop activities through `louie`, against a loopback model.

mod checks;
mod harnesses;
mod limits;

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply, Running, step, wait_until};
use serde_json::{Value, json};

const APIS: [&str; 2] = ["openai", "anthropic"];
const ENGINEER: &str = "{persona_id: engineer, role: generator}";
const REVIEWER: &str = "{persona_id: reviewer, role: reviewer}";
const TEXT: &str = "{type: text, description: A change.}";

/// A project whose user's model is played by `server`.
fn project(api: &str, server: &ModelServer) -> Project {
    let project = crate::project();
    add_model(&project, "local", api, server);
    project.config("user.model_id = 'local'");
    project
}

fn add_model(project: &Project, name: &str, api: &str, server: &ModelServer) {
    project.config(&format!("models.{name} = {{api = '{api}', base_url = '{}/v1', name = '{name}'}}", server.url()));
}

/// Defines the job `job`, whose one step `work` is a loop. `fields` go on the job.
fn define(project: &Project, kind: &str, agents: &[&str], stop: &str, contract: &str, fields: &str) {
    let config =
        format!("{{agents: [{}], stop_conditions: {{{stop}}}, output_contract: {contract}}}", agents.join(", "));
    project.job("job", &format!("steps: [{{id: work, spec: {{type: {kind}_loop, config: {config}}}}}]\n{fields}"));
}

fn start(job: &str) -> [&str; 5] {
    ["run", job, "--input", "prompt=Greet the world", "--json"]
}

#[track_caller]
fn run(project: &Project, job: &str, code: i32) -> Value {
    project.rondo(&start(job)).exits(code).json()
}

fn create(path: &str, content: &str) -> Reply {
    let operation = json!({"operation": "create", "path": path, "content": content});
    Reply::json(json!({"operations": [operation], "commit_message": format!("Add {path}")}))
}

fn verdict(approved: bool, feedback: &str) -> Reply {
    Reply::json(json!({"approved": approved, "feedback": feedback}))
}

fn is_review(request: &ModelRequest) -> bool {
    request.text().contains("You review another agent's answer")
}

/// The subjects of the commits on the run's branch, newest first.
fn commits(project: &Project, run: &Value) -> String {
    project.git(&["log", "--format=%s", &format!("main..{}", run["branch"].as_str().unwrap())])
}

fn on_branch(project: &Project, run: &Value, file: &str) -> String {
    project.git(&["show", &format!("{}:{file}", run["branch"].as_str().unwrap())])
}

#[test]
fn a_direct_loop_commits_on_its_branch_and_leaves_the_checkout_as_it_was() {
    for api in APIS {
        let server = ModelServer::replying([create("src/hello.txt", "hello\n")]);
        let project = project(api, &server);
        project.write("staged.txt", "staged\n");
        project.git(&["add", "staged.txt"]);
        project.write("README.md", "unsaved thought\n");
        let state = || (project.git(&["status", "--porcelain", "--branch"]), project.git(&["diff", "HEAD"]));
        let before = state();

        let run = run(&project, "direct", 0);
        let sha = project.git(&["rev-parse", run["branch"].as_str().unwrap()]);
        let output = json!({"result": null, "commit_sha": sha, "changed_files": ["src/hello.txt"], "iterations": 1, "reviews": []});
        assert_eq!(run["output"], output);
        assert_eq!(commits(&project, &run), "Add src/hello.txt");
        assert_eq!(on_branch(&project, &run, "src/hello.txt"), "hello");
        assert_eq!(state(), before);

        let prompt = server.requests()[0].text();
        assert!(["Greet the world", "# Test", "software engineer"].iter().all(|it| prompt.contains(it)), "{prompt}");
        assert!(!prompt.contains("unsaved thought"));
    }
}

#[test]
fn a_refinement_goes_on_until_all_reviewers_approve_with_all_feedback_in_hand() {
    for api in APIS {
        // Neither reviewer gets a reply before the other has asked.
        let together = Barrier::new(2);
        let server = ModelServer::start(move |request| {
            let text = request.text();
            let round = 1 + (1..3).filter(|round| text.contains(&format!("round {round}"))).count();
            if !is_review(request) {
                return create(&format!("file{round}"), &format!("made in turn {round}\n"));
            }
            together.wait();
            let is_security = text.contains("security engineer");
            verdict(round != if is_security { 1 } else { 2 }, &format!("remark {round} {is_security}"))
        });
        let project = project(api, &server);
        let agents = [ENGINEER, REVIEWER, "{persona_id: security_reviewer, role: reviewer}"];
        define(&project, "refinement", &agents, "max_iterations: 5", TEXT, "");

        let run = run(&project, "job", 0);
        let output = &step(&run, "work")["output"];
        assert_eq!((&output["iterations"], &output["changed_files"]), (&json!(3), &json!(["file1", "file2", "file3"])));
        let verdicts: Vec<_> = output["reviews"].as_array().unwrap().iter().map(|it| &it["approved"]).collect();
        assert_eq!(verdicts, [true, false, false, true, true, true]);
        assert_eq!(commits(&project, &run), "Add file3");

        let prompts: Vec<_> = server.requests().iter().map(ModelRequest::text).collect();
        assert_eq!(prompts.len(), 9);
        assert!(prompts[1].contains("+made in turn 1"), "the reviewers see the diff");
        assert!(prompts[3].contains("## file1"), "the snapshot is fresh");
        for prompt in &prompts[6..] {
            assert!(prompt.contains("remark 1 true") && prompt.contains("remark 2 false"), "{prompt}");
        }
    }
}

#[test]
fn a_roundtable_applies_only_the_aggregators_plan() {
    for api in APIS {
        let together = Barrier::new(2);
        let server = ModelServer::start(move |request| {
            if request.text().contains("# Proposal from") {
                return create("agreed.txt", "both\n");
            }
            together.wait();
            create(if request.text().contains("software architect") { "idea-a" } else { "idea-e" }, "")
        });
        let project = project(api, &server);

        let run = run(&project, "roundtable", 0);
        assert_eq!(run["output"]["changed_files"], json!(["agreed.txt"]));
        let prompts: Vec<_> = server.requests().iter().map(ModelRequest::text).collect();
        assert!(prompts[2].contains("idea-a") && prompts[2].contains("idea-e"));
    }
}

#[test]
fn a_model_can_read_more_and_mend_a_bad_plan_in_one_conversation() {
    let edit = |old| json!({"operations": [{"operation": "replace_text", "path": "long.txt", "old_content": old, "new_content": "END"}]});
    let server = ModelServer::replying([
        Reply::json(json!({"read_files": ["long.txt:9000"]})),
        Reply::json(edit("line")),
        Reply::text(format!("Here it is:\n```json\n{}\n```", edit("the end"))),
    ]);
    let project = project("anthropic", &server);
    project.commit("long.txt", &format!("{}the end\r\n", "line\r\n".repeat(9000)));

    let run = run(&project, "direct", 0);
    let prompts: Vec<_> = server.requests().iter().map(ModelRequest::text).collect();
    assert!(!prompts[0].contains("the end") && prompts[1].contains("the end"));
    assert!(prompts[2].contains("the end") && prompts[2].contains("more than once"));
    assert!(on_branch(&project, &run, "long.txt").ends_with("line\r\nEND"));
}

#[test]
fn a_json_contract_yields_a_decision_without_a_commit() {
    let server = ModelServer::replying(["maybe", "ship"].map(|it| Reply::json(json!({"result": {"decision": it}}))));
    let project = project("openai", &server);
    let schema = "{type: object, required: [decision], properties: {decision: {enum: [ship, hold]}}}";
    let contract = format!("{{type: json, description: A decision., schema: {schema}}}");
    define(&project, "direct", &[ENGINEER], "max_iterations: 1", &contract, "");

    let run = run(&project, "job", 0);
    let output = &step(&run, "work")["output"];
    assert_eq!((&output["result"], &output["commit_sha"]), (&json!({"decision": "ship"}), &Value::Null));
    assert_eq!(commits(&project, &run), "");
}

#[test]
fn forbidding_commits_leaves_the_change_in_the_worktree() {
    let server = ModelServer::replying([create("a.txt", "uncommitted\n")]);
    let project = project("openai", &server);
    let run = project.json(&["run", "direct", "--input", "prompt=x", "--input", "commit_mode=forbid"]);
    assert_eq!((commits(&project, &run).as_str(), &run["output"]["commit_sha"]), ("", &Value::Null));
    project.rondo(&["diff", "last"]).exits(0).prints("+uncommitted");
}

#[test]
fn without_isolation_a_loop_waits_for_a_clean_tree() {
    let server = ModelServer::replying([create("a.txt", "a\n")]);
    let project = project("openai", &server);
    define(&project, "direct", &[ENGINEER], "max_iterations: 1", TEXT, "isolation: none");
    project.rondo(&start("job")).exits(1).tells("needs a clean tree").tells("job.yaml");
    assert!(server.requests().is_empty());

    project.git(&["add", "--all"]);
    project.git(&["commit", "--message", "Define the job"]);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.git(&["show", "--name-only", "--format=%s", "main"]), "Add a.txt\n\na.txt");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_resume_after_kill_repeats_no_model_call() {
    // Each call in turn is in flight when the engine dies.
    for victim in 1..=4 {
        let released = Arc::new(AtomicBool::new(false));
        let gate = released.clone();
        let server = ModelServer::start(move |request| {
            let call = 1 + usize::from(is_review(request)) + 2 * usize::from(request.text().contains("one more file"));
            wait_until("the engine is dead", || call != victim || gate.load(Ordering::SeqCst));
            [create("a", "a\n"), verdict(false, "one more file"), create("b", "b\n"), verdict(true, "")][call - 1]
                .clone()
        });
        let project = project("openai", &server);
        let running = project.spawn(&start("refine"));
        wait_until("the call is made", || server.requests().len() == victim);
        running.kill();
        released.store(true, Ordering::SeqCst);

        let run = project.json(&["resume", "last"]);
        assert_eq!((server.requests().len(), commits(&project, &run).as_str()), (4, "Add b"), "call {victim}");
        assert_eq!(run["output"]["changed_files"], json!(["a", "b"]));
    }
}

#[test]
fn only_the_named_key_is_sent_and_it_is_never_stored() {
    let server =
        ModelServer::start(|request| Reply::error(401, "authentication_error", &format!("{:?}", request.headers)));
    let project = project("openai", &server);
    let keys = [("OPENAI_API_KEY", "stray-openai"), ("ANTHROPIC_API_KEY", "stray-anthropic"), ("MINE", "named-key")];
    let attempt = || Running::start(project.command(&start("direct")).envs(keys)).wait().exits(1);

    attempt().tells("api_key_env");
    project.config("models.local.api_key_env = 'MINE'");
    let ran = attempt().tells("put a valid key in MINE");
    let requests = server.requests();
    assert_eq!(requests[1].headers["authorization"], "Bearer named-key");
    assert!(!format!("{requests:?}").contains("stray") && !ran.to_string().contains("named-key"));

    for place in walkdir::WalkDir::new(project.home()).into_iter().map(|entry| entry.unwrap().into_path()) {
        let bytes = fs::read(&place).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("named-key"), "{}", place.display());
    }
}
