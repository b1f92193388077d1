//! The command line with `RONDO_SERVER`, from a machine that has no store.

use std::fs;
use std::process::Command;

use rondo_testkit::{Project, Ran, Running, Served, Signal, step, wait_until};
use serde_json::{Value, json};

use crate::project;

const HOLD: &str = r#": > "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#;
const QUIZ: &str = "type: quiz\nconfig: {quiz: {questions: [{id: word, prompt: The password?, answer: swordfish}]}}";

/// A server, and another machine whose user has the token of the operator `ada`.
struct Pair {
    host: Project,
    served: Served,
    laptop: Project,
    token: String,
}

impl Pair {
    fn new() -> Self {
        let host = project();
        host.shell("greet", "echo hello; echo aside >&2");
        host.shell("hold", &format!("{HOLD}; echo released"));
        host.activity("exam", QUIZ);
        host.job("release", "steps: [{id: gate, spec: {type: approval}}, {id: publish, target: 'activity:greet'}]");
        Self { served: host.serve(), token: host.token(&["--user", "ada"]), host, laptop: project() }
    }

    fn command(&self, token: &str, arguments: &[&str]) -> Command {
        let mut command = self.laptop.command(arguments);
        command.env("RONDO_SERVER", &self.served.url).env("RONDO_TOKEN", token);
        command
    }

    fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(&self.token, arguments))
    }

    fn rondo(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).wait()
    }

    fn with_token(&self, token: &str, arguments: &[&str]) -> Ran {
        Running::start(&mut self.command(token, arguments)).wait()
    }

    fn with_variable(&self, name: &str, value: &str, arguments: &[&str]) -> Ran {
        Running::start(self.command(&self.token, arguments).env(name, value)).wait()
    }

    /// Starts a command, and waits until a step of it is held.
    fn holding(&self, token: &str, arguments: &[&str]) -> Running {
        let client = Running::start(&mut self.command(token, arguments));
        wait_until("the step begins", || self.host.user_home().join("began").exists());
        wait_until("the client knows the run", || client.stderr().contains("  run "));
        client
    }

    fn release(&self) {
        fs::write(self.host.user_home().join("go"), "").unwrap();
    }

    /// Runs a command in another workspace of the server, which is made on first use.
    fn beside(&self, name: &str, arguments: &[&str]) -> Ran {
        let root = self.host.beside(name);
        fs::create_dir_all(root.join(".orbit/resources")).unwrap();
        fs::write(root.join(".orbit/resources/greet.yaml"), self.host.read(".orbit/resources/greet.yaml")).unwrap();
        Running::start(self.host.command(arguments).current_dir(root)).wait()
    }
}

fn job_file(script: &str) -> String {
    let spec = json!({"type": "deterministic", "action": "local_shell", "config": {"script": script}});
    format!(
        "schemaVersion: 2\nkind: Job\nmetadata:\n  name: mine\nspec:\n  state: enabled\n  steps:\n    - id: only\n      spec: {spec}\n"
    )
}

fn ids(runs: Value) -> Vec<String> {
    runs.as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn commands_print_and_exit_as_on_the_server_and_leave_no_store() {
    let pair = Pair::new();
    pair.host.shell("edit", "printf '\\033]0;x\\007\\n' | tee README.md");
    assert_eq!(pair.rondo(&["run", "activity:edit"]).exits(0).tells("edit: started").stdout, "\x1b]0;x\x07\n");
    assert_eq!(pair.rondo(&["task", "add", "Mend the gate"]).exits(0).stdout, "TASK-1\n");
    pair.host.write("broken.yaml", &job_file("true").replace("steps", "stpes"));
    pair.laptop.write("broken.yaml", &pair.host.read("broken.yaml"));
    for line in [
        "runs --all",
        "show last",
        "show nothing",
        "logs last",
        "logs last -f",
        "diff last",
        "cancel last",
        "approve last",
        "resume last --dry-run",
        "run release --dry-run --input a=b",
        "run relaese",
        "run broken.yaml",
        "task list",
        "task show TASK-1",
        "audit",
        "usage",
        "job list",
        "job show release --mermaid",
        "activity show exam",
        "persona list",
        "routine list",
        "tool list",
    ] {
        for json in [None, Some("--json")] {
            let arguments: Vec<_> = line.split(' ').chain(json).collect();
            assert_eq!(pair.rondo(&arguments).to_string(), pair.host.rondo(&arguments).to_string(), "{arguments:?}");
        }
    }
    assert_eq!(pair.host.show("last")["created_by"], "ada");
    for folder in [pair.laptop.home(), pair.laptop.user_home()] {
        assert!(fs::read_dir(folder).unwrap().flatten().all(|entry| entry.file_name() == "config.toml"));
    }
}

#[test]
fn files_are_read_by_the_client_and_never_by_the_server() {
    let pair = Pair::new();
    pair.laptop.write("jobs/mine.yaml", &job_file("test -e ready && echo sent"));
    pair.laptop.write("input.json", r#"{"size": 3}"#);
    let run = pair.rondo(&["run", "jobs/mine.yaml", "--input-json", "@input.json", "--json"]).exits(1).json();
    assert_eq!(run["input"], json!({"size": 3}));
    pair.host.write("ready", "");
    assert_eq!(pair.rondo(&["resume", "last", "--reload"]).exits(0).tells("as it was sent").stdout, "sent\n");

    pair.rondo(&["run", "activity:exam"]).exits(3).tells("The password?");
    pair.host.write("answers.json", r#"{"word": "swordfish"}"#);
    let approver = pair.host.token(&["--user", "bo", "--role", "approver"]);
    let answer = ["answer", "last", "--answers", "@answers.json"];
    pair.with_token(&approver, &answer).exits(2).tells("cannot read answers.json");
    let unsent = pair.served.bearing(&approver).post("commands", json!({"arguments": answer}));
    assert!(unsent.text.contains("the client did not send it"), "{}", unsent.text);
    pair.laptop.write("answers.json", r#"{"word": "swordfish"}"#);
    pair.with_token(&approver, &answer).exits(0);
    assert_eq!(step(&pair.host.show("last"), "exam")["output"]["decided_by"], "bo");
}

#[test]
fn gc_removes_the_sent_files_that_no_run_can_reload() {
    let pair = Pair::new();
    for (name, code, options) in [("done", 0, &[][..]), ("failed", 1, &[][..]), ("unused", 0, &["--dry-run"][..])] {
        pair.laptop.write("mine.yaml", &job_file(&format!("test {name} = done || test -e ready")));
        pair.rondo(&[&["run", "mine.yaml"], options].concat()).exits(code);
    }
    let sent = || Vec::from_iter(fs::read_dir(pair.host.home().join("store/sent")).unwrap().map(Result::unwrap));
    let gc = |options: &[&str]| {
        (pair.host.json(&[&["gc"], options].concat())["sent"].as_array().unwrap().len(), sent().len())
    };
    assert_eq!(gc(&["--older-than", "0"]), (0, 3), "a run may be about to be made from a new one");
    for folder in sent() {
        fs::File::open(folder.path().join("mine.yaml")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(gc(&["--older-than", "0", "--dry-run"]), (2, 3));
    assert_eq!(gc(&[]), (1, 2));
    assert_eq!(gc(&["--older-than", "0"]), (1, 1));
    pair.host.write("ready", "");
    pair.rondo(&["resume", "last", "--reload"]).exits(0);
}

#[test]
fn each_role_may_do_what_it_may_in_the_api() {
    let pair = Pair::new();
    let [viewer, approver] = ["viewer", "approver"].map(|role| pair.host.token(&["--user", role, "--role", role]));
    pair.rondo(&["run", "release"]).exits(3);
    pair.with_token(&viewer, &["show", "last"]).exits(0).prints("asks for approval");
    pair.with_token(&viewer, &["activity", "show", "greet"]).exits(0).prints("echo hello");
    for line in ["approve last", "reject last", "answer last --answers {}"] {
        pair.with_token(&viewer, &Vec::from_iter(line.split(' '))).exits(1).tells("needs the role `approver`");
    }
    for line in [
        "run release --dry-run",
        "resume last",
        "cancel last",
        "ship --all",
        "task add Title",
        "task update TASK-1 --approve",
        "routine enable",
        "activity show exam",
    ] {
        pair.with_token(&approver, &Vec::from_iter(line.split(' '))).exits(1).tells("needs the role `operator`");
    }
    assert_eq!(pair.with_token(&approver, &["approve", "last"]).exits(0).stdout, "hello\n");
    assert_eq!(step(&pair.host.show("last"), "gate")["output"]["decided_by"], "approver");
}

#[test]
fn of_the_servers_checkout_a_viewer_sees_only_what_an_approval_asks_about() {
    let pair = Pair::new();
    let viewer = pair.host.token(&["--user", "vi", "--role", "viewer"]);
    pair.host.write("README.md", "asked about\n");
    pair.rondo(&["run", "release"]).exits(3);
    pair.host.write("notes.txt", "private\n");
    let shown = pair.with_token(&viewer, &["diff", "last"]).exits(0).prints("+asked about");
    assert!(!shown.stdout.contains("private"), "{shown}");
    pair.rondo(&["cancel", "last"]).exits(0);
    pair.with_token(&viewer, &["diff", "last"]).exits(1).tells("needs the role `operator`");
    pair.rondo(&["diff", "last"]).exits(0).prints("+private");
}

#[test]
fn other_commands_stay_here_or_are_refused_on_both_sides() {
    let pair = Pair::new();
    for line in ["token list", "gc", "tick", "mcp", "tool call orbit.task.list", "tool disable proc.spawn"] {
        let arguments = Vec::from_iter(line.split(' '));
        pair.rondo(&arguments).exits(1).tells("does not work through RONDO_SERVER");
        let sent = pair.served.post("commands", json!({"arguments": arguments})).text;
        assert!(sent.contains("does not work through RONDO_SERVER"), "{sent}");
    }
    for arguments in [&["check"][..], &["init"], &["__drive", "last"], &["__remote"]] {
        let sent = pair.served.post("commands", json!({"arguments": arguments})).text;
        assert!(sent.contains("does not carry out this command"), "{sent}");
    }
    pair.served.without("Authorization").post("commands", json!({"arguments": ["runs"]})).is(401);
    pair.rondo(&["init"]).exits(0);
    assert!(pair.laptop.path().join(".orbit/config.toml").exists());
}

#[test]
fn a_step_neither_inherits_nor_obeys_the_variables() {
    let project = project();
    project.config("execution.env.pass = ['RONDO_TOKEN', 'RONDO_SERVER']");
    project.shell("look", r#"echo "[$RONDO_TOKEN$RONDO_SERVER]"; RONDO_SERVER=nowhere rondo task add Local"#);
    let mut run = project.command(&["run", "activity:look"]);
    // A blank server leaves the command here.
    let ran = Running::start(run.env("RONDO_TOKEN", "abc").env("RONDO_SERVER", " ")).wait();
    assert_eq!(ran.exits(0).stdout, "[]\nTASK-1\n");
}

#[test]
fn a_limited_token_finds_nothing_outside_its_workspaces() {
    let pair = Pair::new();
    let run_in = |name| pair.beside(name, &["run", "activity:greet", "--json"]).exits(0).json()["id"].clone();
    let [first, hidden, second] = ["first", "hidden", "second"].map(|name| run_in(name).as_str().unwrap().to_owned());
    let [a, b] = ["first", "second"].map(|name| pair.host.beside(name).display().to_string());
    let one = pair.host.token(&["--user", "cy", "--workspace", &a]);
    assert_eq!(ids(pair.with_token(&one, &["runs", "--all", "--json"]).json()), [first.as_str()]);
    for command in [&["show"][..], &["logs"], &["diff"], &["cancel"], &["resume"], &["approve"], &["audit", "--run"]] {
        pair.with_token(&one, &[command, &[&hidden]].concat()).exits(2).tells("unknown run");
    }
    let followed = pair.served.bearing(&one).post("commands", json!({"arguments": ["runs"], "follow": hidden}));
    assert!(followed.text.contains("unknown run"), "{}", followed.text);

    // Until two hidden runs begin alike, so that a prefix fits both.
    let mut others = vec![hidden];
    let prefix = loop {
        let id = run_in("hidden").as_str().unwrap().to_owned();
        if others.iter().any(|other| other[..1] == id[..1]) {
            break id[..1].to_owned();
        }
        others.push(id);
    };
    let found = pair.with_token(&one, &["show", &prefix]).to_string();
    assert!(!others.iter().any(|id| found.contains(id)), "{found}");
    assert_eq!(found.contains(&first), first.starts_with(&prefix), "{found}");

    let two = pair.host.token(&["--user", "cy", "--workspace", &a, "--workspace", &b]);
    let within = |name, arguments| Running::start(pair.command(&two, arguments).env("RONDO_WORKSPACE", name)).wait();
    assert_eq!(ids(within("first", &["runs", "--all", "--json"]).json()), [second, first]);
    let refused = within("hidden", &["runs"]).exits(2).tells("reaches no workspace `hidden`").tells(&b);
    assert!(!refused.stderr.contains("/hidden"), "{refused}");
}

#[test]
fn usage_adds_up_only_the_workspaces_that_a_token_reaches() {
    let pair = Pair::new();
    pair.host.crew("paid", r#"reply '{}' '{"input_tokens": 10, "output_tokens": 1}'"#);
    pair.host.activity("think", "type: agent_loop\ninstruction: Think.");
    let file = pair.host.path().join(".orbit/resources/think.yaml").display().to_string();
    let [a, b, _] = ["first", "second", "hidden"].map(|name| {
        pair.beside(name, &["run", &file]).exits(0);
        pair.host.beside(name).display().to_string()
    });
    let token = pair.host.token(&["--user", "cy", "--workspace", &a, "--workspace", &b]);
    let mut command = pair.command(&token, &["usage", "--all", "--json"]);
    let usage = Running::start(command.env("RONDO_WORKSPACE", "first")).wait().exits(0).json();
    assert_eq!([&usage["total"]["calls"], &usage["by_job"][0]["input_tokens"]], [2, 20]);
}

#[test]
fn the_workspace_is_the_named_one_or_that_of_the_same_git_remote() {
    let pair = Pair::new();
    pair.beside("other", &["task", "add", "Elsewhere"]).exits(0);
    pair.host.rondo(&["task", "add", "At home"]).exits(0);
    pair.rondo(&["task", "list"]).exits(2).tells("RONDO_WORKSPACE").tells(&pair.served.workspace).tells("/other");
    pair.host.git(&["remote", "add", "origin", "git@example.invalid:acme/shop.git"]);
    pair.laptop.git(&["remote", "add", "origin", "https://example.invalid/acme/shop"]);
    pair.rondo(&["task", "list"]).exits(0).prints("At home");
    pair.with_variable("RONDO_WORKSPACE", "other", &["task", "list"]).exits(0).prints("Elsewhere");

    let only_home = pair.host.token(&["--user", "cy", "--workspace", &pair.served.workspace]);
    pair.laptop.git(&["remote", "set-url", "origin", "https://example.invalid/acme/another"]);
    pair.with_token(&only_home, &["task", "list"]).exits(2).tells("shares a git remote");
}

#[test]
fn ctrl_c_cancels_an_operators_run_and_only_leaves_an_approvers() {
    let pair = Pair::new();
    let client = pair.holding(&pair.token, &["run", "activity:hold"]);
    client.signal(Signal::INT);
    client.wait().exits(130).tells("cancelled");
    assert_eq!(pair.host.show("last")["status"], "cancelled");

    fs::remove_file(pair.host.user_home().join("began")).unwrap();
    pair.host.job("gated", "steps: [{id: gate, spec: {type: approval}}, {id: work, target: 'activity:hold'}]");
    pair.rondo(&["run", "gated"]).exits(3);
    let client = pair.holding(&pair.host.token(&["--user", "bo", "--role", "approver"]), &["approve", "last"]);
    client.signal(Signal::INT);
    client.wait().exits(130).tells("the run goes on");
    pair.release();
    pair.host.wait_for_status("last", "completed");
}

#[test]
fn a_run_outlives_its_client_and_its_logs_can_be_followed() {
    let pair = Pair::new();
    pair.host.shell("talk", &format!("echo before; {HOLD}; echo after"));
    pair.holding(&pair.token, &["run", "activity:talk"]).kill();
    let logs = pair.spawn(&["logs", "last", "-f"]);
    wait_until("the first line arrives", || logs.stdout().contains("before"));
    pair.release();
    logs.wait().exits(0).prints("after");
    assert_eq!(pair.host.show("last")["status"], "completed");
}

#[test]
fn the_client_follows_its_run_again_after_the_server_restarts() {
    for signal in [Signal::KILL, Signal::TERM] {
        let pair = Pair::new();
        let client = pair.holding(&pair.token, &["run", "activity:hold", "--json"]);
        pair.served.process.signal(signal);
        let address = pair.served.url.replace("http://", "");
        wait_until("the client notices", || client.stderr().contains("was lost"));
        wait_until("the server is gone", || pair.served.try_send("GET", "/healthz", None).is_err());
        let _again = pair.host.spawn(&["serve", "--listen", &address]);
        wait_until("the client is back", || client.stderr().contains("Following run"));
        if signal == Signal::KILL {
            pair.release();
            assert_eq!(client.wait().exits(0).json()["output"]["stdout"], "released\n");
        } else {
            client.signal(Signal::INT);
            assert_eq!(client.wait().exits(130).json()["status"], "cancelled");
        }
        assert_eq!(ids(pair.host.json(&["runs"])).len(), 1);
    }
}

#[test]
fn revoking_a_token_ends_its_command_and_not_its_run() {
    let pair = Pair::new();
    let token = pair.host.json(&["token", "create", "--user", "dee"]);
    let client = pair.holding(token["token"].as_str().unwrap(), &["run", "activity:hold"]);
    pair.host.rondo(&["token", "revoke", token["id"].as_str().unwrap()]).exits(0);
    client.wait().exits(1).tells("does not accept RONDO_TOKEN").tells("rondo logs");
    pair.release();
    pair.host.wait_for_status("last", "completed");
}

#[test]
fn a_task_is_shipped_on_the_server_in_the_foreground_or_detached() {
    let pair = Pair::new();
    pair.host.shipping_crew(r#"echo done > "$ORBIT_TASK_ID.txt""#, r#"reply '{"approved":true,"findings":[]}'"#);
    pair.rondo(&["ship", "--new", "Write a file"]).exits(0).tells("TASK-1 is now");
    assert_eq!(pair.host.read("TASK-1.txt"), "done\n");
    let id = pair.rondo(&["ship", "--new", "Write another", "--detach"]).exits(0).stdout;
    assert_eq!(pair.host.wait_for_status(id.trim(), "completed")["created_by"], "ada");
}

#[test]
fn a_backlog_is_shipped_no_further_once_its_client_cancels_or_is_gone() {
    for status in ["cancelled", "completed"] {
        let pair = Pair::new();
        pair.host.shipping_crew(&format!("{HOLD}; echo done > done.txt"), r#"reply '{"approved":true,"findings":[]}'"#);
        for title in ["One", "Two"] {
            pair.rondo(&["task", "add", title]).exits(0);
        }
        let client = pair.holding(&pair.token, &["ship", "--all", "--concurrency", "1"]);
        if status == "cancelled" {
            client.signal(Signal::INT);
            client.wait().exits(130);
        } else {
            // A revoked client leaves only after the server has closed its command.
            let tokens = pair.host.json(&["token", "list"]);
            pair.host.rondo(&["token", "revoke", tokens[0]["id"].as_str().unwrap()]).exits(0);
            client.wait().exits(1).tells("no more begin");
            pair.release();
        }
        wait_until("only the server is left", || pair.host.processes().len() == 1);
        let runs = pair.host.json(&["runs"]);
        assert_eq!((ids(runs.clone()).len(), runs[0]["status"].as_str()), (1, Some(status)));
    }
}

#[test]
fn a_wrong_address_or_token_is_explained() {
    let pair = Pair::new();
    let url = pair.served.url.clone();
    let at = |server: &str| pair.with_variable("RONDO_SERVER", server, &["runs", "--json"]);
    assert_eq!(at(&format!("{url}/")).exits(0).json(), json!([]));
    at(&url.replace("http://", "")).exits(2).tells("must begin with http://");
    at(&format!("{url}/api/v1")).exits(2).tells("without /api/v1");
    assert!(!at(&url.replace("//", "//ada:hunter2@")).exits(2).to_string().contains("hunter2"));
    pair.with_token("", &["runs"]).exits(2).tells("RONDO_TOKEN is not");
    pair.with_token("two\nlines", &["runs"]).exits(2).tells("more than a token");
    let refused = pair.with_token("rondo_wrong", &["runs", "--json"]).exits(1).tells("does not accept RONDO_TOKEN");
    assert_eq!(refused.json()["error"]["code"], "refused");
    pair.served.process.signal(Signal::KILL);
    wait_until("the server is gone", || pair.served.try_send("GET", "/healthz", None).is_err());
    at(&url).exits(1).tells(&format!("cannot reach {url}"));
}
