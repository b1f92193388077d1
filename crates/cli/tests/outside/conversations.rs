//! `continue`, steering, questions and `rondo attach`, through the real CLIs in their sandbox.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply, step, wait_until};
use serde_json::{Value, json};

use crate::project;
use crate::terminal::Terminal;
use crate::vendor::{Vendor, model, on_each, turns};

/// A command that says that it has begun, and lasts until the file `go` exists.
const WORK: &str = ": > began; until [ -e go ]; do sleep 0.05; done";

fn hired(vendor: Vendor, server: &ModelServer, steps: &str) -> Project {
    let project = project();
    vendor.hire(&project, server);
    project.job("job", &format!("steps: {steps}"));
    project
}

/// A model that answers the agent's turns with `reply`, which gets the whole conversation.
fn model_by(reply: impl Fn(&str) -> Reply + Send + Sync + 'static) -> ModelServer {
    ModelServer::start(move |request| {
        if request.tools().is_empty() { Reply::text("A title").usage(0, 0) } else { reply(&request.text()) }
    })
}

fn last_turn(server: &ModelServer) -> String {
    turns(server).last().map(ModelRequest::text).unwrap()
}

/// Why each launch of the step followed another. All must be in one session.
fn continuations<'a>(run: &'a Value, path: &str) -> Vec<&'a str> {
    let launches = step(run, path)["launches"].as_array().unwrap();
    let mut sessions: Vec<_> = launches.iter().filter_map(|launch| launch["session_id"].as_str()).collect();
    sessions.dedup();
    assert_eq!(sessions.len(), 1, "{run:#}");
    launches.iter().filter_map(|launch| launch["continued"].as_str()).collect()
}

on_each!(a_later_step_continues_the_conversation_and_pays_only_for_its_own_calls);
fn a_later_step_continues_the_conversation_and_pays_only_for_its_own_calls(vendor: Vendor) {
    let server = model([Reply::text("The plan is heron."), Reply::text("Built.")]);
    let project =
        hired(vendor, &server, "[{id: plan, agent: Make a plan.}, {id: build, agent: Build it., continue: plan}]");
    let run = project.json(&["run", "job"]);
    let heard = last_turn(&server);
    assert!(["Make a plan.", "The plan is heron.", "Build it."].iter().all(|text| heard.contains(text)), "{heard}");
    let [plan, build] = ["plan", "build"].map(|id| step(&run, id));
    assert_eq!(plan["launches"][0]["session_id"], build["launches"][0]["session_id"]);
    assert_eq!((&build["usage"]["input_tokens"], &build["output"]["final_message"]), (&json!(100), &json!("Built.")));
}

on_each!(a_conversation_goes_on_in_another_folder: claude = Claude, codex = Codex);
fn a_conversation_goes_on_in_another_folder(vendor: Vendor) {
    let server = model([Reply::text("The plan is heron."), vendor.shell(": > here"), Reply::text("Built.")]);
    let build = "{id: build, agent: Build it., continue: plan, default_input: {workspace_path: sub}}";
    let project = hired(vendor, &server, &format!("[{{id: plan, agent: Make a plan.}}, {build}]"));
    project.commit("sub/file", "");
    project.rondo(&["run", "job"]).exits(0);
    assert!(project.path().join("sub/here").exists() && last_turn(&server).contains("heron"));
}

on_each!(an_isolated_step_is_continued_and_a_fork_may_change_the_provider: claude = Claude);
fn an_isolated_step_is_continued_and_a_fork_may_change_the_provider(vendor: Vendor) {
    let server = model([Reply::text("The plan is heron."), Reply::text("Built.")]);
    let project = project();
    vendor.hire(&project, &server);
    project.write(
        ".orbit/resources/job.yaml",
        "steps: [{id: plan, agent: Make a plan., isolation: worktree}, {id: build, agent: Build it., continue: plan}]",
    );
    project.rondo(&["run", "job"]).exits(0);
    assert!(last_turn(&server).contains("Make a plan."));

    project.crew("other", r#"reply "$ENVELOPE""#);
    let fork = project.json(&["fork", "last", "--from", "build", "--crew", "other"]);
    assert_eq!(fork["output"]["follow_up"]["previous"], "The plan is heron.");
}

on_each!(a_message_reaches_the_next_model_call_once);
fn a_message_reaches_the_next_model_call_once(vendor: Vendor) {
    // The message comes while the model is asked, so that nothing has to be timed.
    let is_queued = Arc::new(AtomicBool::new(false));
    let seen = is_queued.clone();
    let server = model_by(move |heard| {
        if heard.contains("Use tabs.") {
            return Reply::text("Tabs it is.");
        }
        wait_until("the message is queued", || seen.load(Ordering::SeqCst));
        vendor.shell("sleep 2")
    });
    let project = hired(vendor, &server, "[{id: work, agent: Work.}]");
    let running = project.spawn(&["run", "job", "--json"]);
    wait_until("the model is asked", || !turns(&server).is_empty());
    let steering = project.spawn(&["steer", "last", "Use tabs."]);
    wait_until("the journal has it", || step(&project.show("last"), "work")["messages"][0]["status"] == "queued");
    is_queued.store(true, Ordering::SeqCst);
    steering.wait().exits(0).prints("has the message");

    let run = running.wait().exits(0).json();
    assert_eq!((turns(&server).len(), last_turn(&server).matches("Use tabs.").count()), (2, 1));
    assert_eq!(continuations(&run, "work"), if vendor == Vendor::Claude { vec![] } else { vec!["steered"] });
    let logs = project.rondo(&["logs", "last"]).prints("Use tabs.").stdout;
    assert!(!logs.contains("turn ended first"), "{logs}");
    // OpenCode does not count the call whose tool was interrupted.
    if vendor != Vendor::Opencode {
        assert_eq!(run["usage"]["input_tokens"], 200);
    }
}

on_each!(a_message_during_the_last_call_is_heard_and_a_power_cut_does_not_repeat_it);
fn a_message_during_the_last_call_is_heard_and_a_power_cut_does_not_repeat_it(vendor: Vendor) {
    let stages = Arc::new([(); 2].map(|()| AtomicBool::new(false)));
    let seen = stages.clone();
    let server = model_by(move |heard| {
        let stage = usize::from(heard.contains("Use tabs."));
        wait_until("the test goes on", || seen[stage].load(Ordering::SeqCst));
        Reply::text(["Spaces.", "Tabs."][stage])
    });
    let project = hired(vendor, &server, "[{id: work, agent: Work.}]");
    project.rondo(&["run", "job", "--detach"]).exits(0);
    wait_until("the model is asked", || !turns(&server).is_empty());
    let steering = project.spawn(&["steer", "last", "Use tabs."]);
    wait_until("the journal has it", || step(&project.show("last"), "work")["messages"][0]["status"] == "queued");
    stages[0].store(true, Ordering::SeqCst);
    if matches!(vendor, Vendor::Claude | Vendor::Codex) {
        steering.wait().exits(0).prints("has the message");
    } else {
        wait_until("the model has it", || last_turn(&server).contains("Use tabs."));
    }
    project.kill_processes();
    stages[1].store(true, Ordering::SeqCst);

    let run = project.json(&["resume", "last"]);
    assert_eq!(run["output"]["final_message"], "Tabs.");
    assert_eq!(last_turn(&server).matches("Use tabs.").count(), 1, "{}", last_turn(&server));
    assert_eq!(step(&run, "work")["messages"][0]["status"], "delivered");
}

on_each!(a_question_waits_with_no_process_and_its_answer_continues_the_conversation: claude = Claude, codex = Codex);
fn a_question_waits_with_no_process_and_its_answer_continues_the_conversation(vendor: Vendor) {
    let ask = vendor.call("orbit.ask", json!({"question": "Drop the table?", "options": ["yes", "no"]}));
    let server = model([ask, Reply::text("I have asked."), Reply::json(json!({"summary": "Kept it."}))]);
    let project = hired(vendor, &server, "[{id: work, target: 'activity:agent_implement'}]");
    project.rondo(&["run", "job", "--input", "prompt=Tidy up"]).exits(3).tells("Drop the table?");
    assert!(project.processes().is_empty());

    let run = project.json(&["answer", "last", "--text", "Never drop it."]);
    assert_eq!((&run["output"]["summary"], continuations(&run, "work")), (&json!("Kept it."), vec!["answered"]));
    let heard = last_turn(&server);
    assert!(heard.contains("I have asked.") && heard.matches("Never drop it.").count() == 1, "{heard}");
}

/// A terminal in which `rondo attach` has opened the conversation.
fn attached(vendor: Vendor, project: Project) -> Terminal {
    opened(vendor, attaching(project))
}

fn attaching(project: Project) -> Terminal {
    let terminal = Terminal(project);
    terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "120",
        "-y",
        "60",
        "sh",
        "-c",
        "rondo attach last; echo exit $?.; sleep 600",
    ]);
    terminal
}

fn opened(vendor: Vendor, terminal: Terminal) -> Terminal {
    if vendor == Vendor::Claude {
        terminal.shows("Trust this");
        // It ignores keys for a moment after it has asked.
        wait_until("the second choice is marked", || {
            let is_marked = terminal.tmux(&["capture-pane", "-p"]).contains("❯ Yes");
            if !is_marked {
                terminal.tmux(&["send-keys", "Down"]);
                std::thread::sleep(Duration::from_millis(500));
            }
            is_marked
        });
        terminal.tmux(&["send-keys", "Enter"]);
    }
    terminal.shows("Execution envelope");
    terminal
}

fn say(terminal: &Terminal, text: &str) {
    terminal.tmux(&["send-keys", "-l", text]);
    terminal.shows(text);
    // To Codex, an Enter right after fast typing is part of a paste.
    std::thread::sleep(Duration::from_millis(500));
    terminal.tmux(&["send-keys", "Enter"]);
}

on_each!(attach_opens_the_conversation_in_its_sandbox_and_the_run_goes_on);
fn attach_opens_the_conversation_in_its_sandbox_and_the_run_goes_on(vendor: Vendor) {
    let project = project();
    let decoy = project.user_home().join("decoy");
    std::fs::write(&decoy, "decoy-content").unwrap();
    let by_hand = format!("cat '{0}' > peeked; echo x > '{0}'; echo written-together > together", decoy.display());
    let server = model_by(move |heard| match heard {
        _ if heard.contains("has now left it") => Reply::text("Finished."),
        _ if heard.contains("written-together") => Reply::text("Wrote the heron file."),
        _ if heard.contains("write the file please") => vendor.shell(&by_hand),
        _ => vendor.shell(WORK),
    });
    vendor.hire(&project, &server);
    project.allow("tmux");
    std::fs::write(project.user_home().join(".claude.json"), json!({"hasCompletedOnboarding": true}).to_string())
        .unwrap();
    let steps = "[{id: work, agent: Work.}, {id: commit, target: 'activity:git_commit'}]";
    project.commit(".orbit/resources/job.yaml", &format!("steps: {steps}"));
    let running = project.spawn(&["run", "job", "--json"]);
    wait_until("the model is asked", || !turns(&server).is_empty());
    let worktree = PathBuf::from(project.show("last")["worktree"].as_str().unwrap());
    wait_until("the agent works", || worktree.join("began").exists());
    project.rondo(&["attach", "last"]).exits(2).tells("needs a terminal");

    let terminal = attached(vendor, project);
    assert_eq!(step(&terminal.0.show("last"), "work")["waiting"], json!({"for": "attached", "by": "tester"}));
    say(&terminal, "write the file please");
    if matches!(vendor, Vendor::Gemini | Vendor::Opencode) {
        terminal.shows("Allow once");
        terminal.tmux(&["send-keys", "Enter"]);
    }
    terminal.shows("Wrote the heron file.");
    say(&terminal, "/exit");
    terminal.shows("exit 0.");

    let run = running.wait().exits(0).json();
    assert_eq!(continuations(&run, "work"), ["opened", "attached"]);
    assert_eq!(step(&run, "work")["launches"][1]["usage"]["input_tokens"], 200, "{run:#}");
    let has_price = matches!(vendor, Vendor::Claude | Vendor::Opencode);
    assert!(!has_price || step(&run, "work")["launches"][1]["usage"]["cost_usd"].as_f64() > Some(0.0), "{run:#}");
    // OpenCode does not count the call whose tool was interrupted.
    let counted = turns(&server).len() - usize::from(vendor == Vendor::Opencode);
    assert_eq!(run["usage"]["input_tokens"], 100 * counted, "{run:#}");
    let shown = terminal.0.rondo(&["show", "last"]).to_string();
    assert!(!shown.contains("before it saved"), "{shown}");
    // OpenCode asks a package registry for what its plug-ins need, and Gemini CLI for its next version.
    let asks_registry = matches!(vendor, Vendor::Opencode | Vendor::Gemini);
    let mut refused = run["refused_hosts"].as_array().into_iter().flatten();
    assert!(refused.all(|it| asks_registry && it["host"].as_str().unwrap().starts_with("registry.")), "{shown}");
    assert!(last_turn(&server).contains("Wrote the heron file."));
    let committed = |name: &str| terminal.0.git(&["show", &format!("{}:{name}", run["branch"].as_str().unwrap())]);
    assert_eq!([committed("together"), committed("peeked")], ["written-together", ""]);
    assert_eq!(std::fs::read_to_string(decoy).unwrap(), "decoy-content");
}

#[test]
fn claude_code_is_attached_with_its_key_and_a_closed_terminal_hides_no_spending() {
    let server = model_by(|heard| match heard {
        _ if heard.contains("has now left it") => Reply::text("Finished."),
        _ if heard.contains("name a bird please") => Reply::text("The heron."),
        _ => Vendor::Claude.shell(WORK),
    });
    let project = hired(Vendor::Claude, &server, "[{id: work, agent: Work.}]");
    project.config("[crews.claude.env]\nCLAUDE_CODE_OAUTH_TOKEN = ''\nANTHROPIC_API_KEY = 'dummy-key-of-more-than-twenty-characters'");
    project.allow("tmux");
    std::fs::write(project.user_home().join(".claude.json"), json!({"hasCompletedOnboarding": true}).to_string())
        .unwrap();
    let running = project.spawn(&["run", "job", "--json"]);
    project.wait_for_file("began");
    let terminal = attached(Vendor::Claude, project);
    say(&terminal, "name a bird please");
    terminal.shows("The heron.");
    // It writes its session's file a moment after its screen.
    std::thread::sleep(Duration::from_secs(1));
    terminal.tmux(&["kill-session"]);

    let run = running.wait().exits(0).json();
    assert_eq!(run["usage"]["input_tokens"], 100 * turns(&server).len(), "{run:#}");
    assert_eq!(run["usage"]["uncounted_calls"], 1, "a call may have been under way: {run:#}");
}

on_each!(an_interface_is_closed_at_the_budget);
fn an_interface_is_closed_at_the_budget(vendor: Vendor) {
    let server = model_by(move |heard| match heard {
        _ if heard.contains("name a bird please") => Reply::text("The heron.").usage(50_000, 10),
        _ if vendor == Vendor::Opencode && heard.contains("began") => Reply::text("Done so far."),
        _ => vendor.shell(WORK),
    });
    let project = hired(vendor, &server, "[{id: work, agent: Work.}]");
    project.allow("tmux");
    std::fs::write(project.user_home().join(".claude.json"), json!({"hasCompletedOnboarding": true}).to_string())
        .unwrap();
    let limit =
        if matches!(vendor, Vendor::Claude | Vendor::Opencode) { "max_cost_usd=0.02" } else { "max_tokens=9000" };
    let running = project.spawn(&["run", "job", "--json", "--budget", limit]);
    project.wait_for_file("began");
    let terminal = attaching(project);
    if vendor == Vendor::Opencode {
        wait_until("it is to pause", || step(&terminal.0.show("last"), "work")["waiting"]["for"] == "attached");
        terminal.0.write("go", "");
    }
    let terminal = opened(vendor, terminal);

    say(&terminal, "name a bird please");

    terminal.shows("its share of the budget");
    let run = running.wait().exits(3).json();
    assert_eq!(step(&run, "work")["waiting"]["for"], "budget");
    assert_eq!(step(&run, "work")["launches"][1]["usage"]["input_tokens"], 50_000, "{run:#}");
}
