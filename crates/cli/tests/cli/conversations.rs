//! Continuing, steering and answering agents, and mending files at an approval.

use rondo_testkit::{Project, step, wait_until};
use serde_json::{Value, json};

use crate::api::{decision, reaches};
use crate::project;

/// An agent that asks once, and then gives the messages that it has.
const ASKER: &str = r#"case $ENVELOPE in
    *'"messages"'*) reply "$ENVELOPE" ;;
    *) rondo tool call orbit.ask '{"question": "Drop the table?", "options": ["yes", "no"]}' >&2; reply '{"guess": 1}' ;;
    esac"#;
/// An agent that works until it is told something, and then gives its envelope.
const WANDERER: &str = r#"case $ENVELOPE in
    *'"messages"'* | *'"step":"next"'*) reply "$ENVELOPE" ;;
    *) echo >> ../wandering; sleep 600 ;;
    esac"#;

fn with_agent(script: &str, fields: &str) -> Project {
    let project = project();
    project.crew("mine", script);
    project
        .job("job", &format!("steps: [{{id: work, spec: {{type: agent_loop, {fields}}}}}, {{id: next, agent: Go.}}]"));
    project
}

fn texts(messages: &Value) -> Vec<&str> {
    messages.as_array().into_iter().flatten().filter_map(|message| message["text"].as_str()).collect()
}

#[test]
fn continue_hands_on_the_last_reply_and_refuses_another_provider_before_any_launch() {
    let project = project();
    project.crew("mine", r#"case $ENVELOPE in *'"follow_up"'*) reply "$ENVELOPE" ;; *) reply '"the plan"' ;; esac"#);
    let job = |input: &str| {
        let build = format!("{{id: build, agent: Build., continue: plan, default_input: {input}}}");
        project.job("job", &format!("steps: [{{id: plan, agent: Plan., until: 'true'}}, {build}]"));
    };
    job("{}");
    assert_eq!(project.json(&["run", "job"])["output"]["follow_up"]["previous"], "\"the plan\"");

    project.config("[crews.other]\nprovider = 'acp'\ncommand = ['false']");
    job("{crew: other}");
    project.rondo(&["run", "job"]).exits(2).tells("runs on `acp`, so it cannot continue `plan`");
    job("{crew: '{{ input.who }}'}");
    project
        .rondo(&["run", "job", "--input", "who=other"])
        .exits(1)
        .tells("is with `command`, but crew `other` is `acp`");
}

#[test]
fn a_message_survives_a_power_cut_and_goes_to_no_other_step() {
    let project = with_agent(WANDERER, "");
    project.rondo(&["run", "job", "--detach"]).exits(0);
    project.wait_for_file("../wandering");
    project.rondo(&["steer", "last", " "]).exits(2).tells("1 to 4,000 characters");
    project.rondo(&["steer", "last", "--step", "next", "Left."]).exits(1).tells("under way now: `work`");
    project.kill_processes();
    project.rondo(&["steer", "last", "Go left."]).exits(0).prints("until `rondo resume");

    let run = project.json(&["resume", "last"]);
    assert_eq!(texts(&step(&run, "work")["output"]["messages"]), ["Go left."]);
    assert_eq!(step(&run, "work")["messages"][0]["status"], "delivered");
    assert_eq!(step(&run, "next")["output"]["messages"], Value::Null);
    project.rondo(&["show", "last"]).prints("work: message from tester, delivered: Go left.");
    project.rondo(&["steer", "last", "Go right."]).exits(1).tells("no agent is under way").tells("has ended");
}

#[test]
fn a_fork_says_which_messages_its_agents_will_lack() {
    let project = project();
    project.crew("mine", &WANDERER.replace("../wandering", "$RONDO_WORKSPACE/../wandering"));
    project.commit(".orbit/resources/job.yaml", "steps: [{id: work, agent: Go.}, {id: next, agent: Go.}]");
    let engine = project.spawn(&["run", "job"]);
    project.wait_for_file("../wandering");
    project.rondo(&["steer", "last", "Go left."]).exits(0);
    engine.wait().exits(0);
    let id = project.show("last")["id"].as_str().unwrap().to_owned();

    project.crew("mine", "reply '{}'");
    const LACKS: &str = "`work` was told \"Go left.\"";
    project.rondo(&["fork", &id]).exits(0).tells(LACKS);
    project.rondo(&["fork", &id, "--from", "work"]).exits(0).tells(LACKS);
    assert!(!project.rondo(&["fork", &id, "--from", "next"]).exits(0).stderr.contains(LACKS));
    project.rondo(&["runs"]).prints(&format!("fork of {id}"));
}

#[test]
fn a_message_that_its_step_outran_says_so() {
    let project =
        with_agent("[ -e ../began ] || { : > ../began; until [ -e ../go ]; do sleep 0.05; done; }; reply 1", "");
    let engine = project.spawn(&["run", "job"]);
    project.wait_for_file("../began");
    engine.kill();
    project.write("../go", "");
    wait_until("the agent has ended", || project.processes().is_empty());
    project.rondo(&["steer", "last", "Wait!"]).exits(0).prints("queued");
    let run = project.json(&["resume", "last"]);
    assert_eq!(step(&run, "work")["messages"][0]["status"], "too_late");
    assert_eq!(step(&run, "next")["messages"], Value::Null);
}

#[test]
fn a_question_waits_with_no_process_and_a_recording_replays_it() {
    let project = with_agent(&format!("[ $RONDO_STEP = work ] || {{ reply 1; exit; }}\n{ASKER}"), "may_ask: true");
    project.rondo(&["run", "job"]).exits(3).tells("Drop the table?").tells("- yes").tells("--text TEXT");
    assert!(project.processes().is_empty());
    project.rondo(&["approve", "last"]).exits(2).tells("takes text");
    project.rondo(&["answer", "last", "--text", ""]).exits(2);
    project.rondo(&["steer", "last", "Mind the index."]).exits(0).prints("queued");

    let run = project.json(&["answer", "last", "--text", "Keep it."]);
    let told = &step(&run, "work")["output"]["messages"];
    assert_eq!((texts(told), &told[1]["answers"]), (vec!["Mind the index.", "Keep it."], &json!("Drop the table?")));
    assert_eq!(step(&run, "work")["attempts"], 1);
    project.rondo(&["test", "--record", "last"]).exits(0);
    project.rondo(&["test", "--crash"]).exits(0);
}

#[test]
fn a_question_survives_a_power_cut_during_its_turn() {
    let script = ASKER.replace(r#"reply '{"guess": 1}'"#, ": > ../asked; sleep 600");
    let project = with_agent(&script, "may_ask: true");
    project.rondo(&["run", "job", "--detach"]).exits(0);
    project.wait_for_file("../asked");
    project.kill_processes();
    project.rondo(&["resume", "last"]).exits(3).tells("Drop the table?");
    project.rondo(&["reject", "last", "--comment", "Stop."]).exits(1).tells("rejected by tester: Stop.");
}

#[test]
fn a_disallow_list_gives_no_agent_the_right_to_hold_a_run_up() {
    let project = with_agent(ASKER, "tool_disallow_list: []");
    project.rondo(&["run", "job"]).exits(1).tells("`orbit.ask` is not among this activity's tools");
}

#[test]
fn the_api_steers_once_for_each_id_and_answers_a_question() {
    let script = format!(
        "case $ENVELOPE in *'\"answers\"'* | *'\"step\":\"next\"'*) reply 1 ;; *'\"messages\"'*) ENVELOPE=; {ASKER} ;; *) : > ../wandering; sleep 600 ;; esac"
    );
    let project = with_agent(&script, "may_ask: true");
    let server = project.serve();
    let run = crate::api::start(&server, "pipelines/job", json!({}));
    project.wait_for_file("../wandering");
    let (messages, body) = (format!("{run}/messages"), json!({"text": "Ask me.", "id": "m1"}));
    let approver = server.bearing(&project.token(&["--user", "bob", "--role", "approver"]));
    approver.post(&messages, body.clone()).is(403);
    server.post(&messages, json!({"text": "x", "id": "answer.1"})).is(422);
    assert_eq!(server.post(&messages, body.clone()).is(200)["step"], "work");

    let asking = reaches(&server, &run, "waiting")["current_activity_run"].take();
    assert_eq!(asking["payload"]["asked"], json!({"question": "Drop the table?", "options": ["yes", "no"]}));
    let (path, answer) = decision(&asking, "key", json!({"text": "No."}));
    approver.post(&path, answer).is(200);
    let ended = reaches(&server, &run, "completed");
    assert_eq!(server.post(&messages, body).is(200)["status"], "delivered");
    assert_eq!(server.get(&format!("{messages}/m1")).is(200)["status"], "delivered");
    server.get(&format!("{messages}/m2")).is(404);
    assert_eq!(texts(&step(&ended, "work")["messages"]), ["Ask me.", "No."]);
    let events = server.get(&format!("{run}/events")).is(200).to_string();
    assert!(events.contains("message_queued") && events.contains("message_delivered"), "{events}");
}

#[test]
fn a_test_scripts_questions_and_steering() {
    let project = with_agent("false", "may_ask: true");
    let test = |replies: &str, expect: &str| {
        project.write(".orbit/tests/t.yaml", &format!("job: job\nreplies: {replies}\nexpect: {expect}"));
        project.rondo(&["test", "--crash"])
    };
    let replies = "{work: [{steer: Hurry., ask: Which?, answer: This.}, {}], next: {}}";
    test(replies, "{steps: {work: {messages: [Hurry., This.], attempts: 1}, next: {messages: []}}}").exits(0);
    test(replies, "{steps: {work: {messages: [That.]}}}").exits(1);
    test("{work: {ask: Which?}}", "{status: waiting}").exits(0);
    test("{work: {ask: Which?, answer: {reject: Stop.}}}", "{status: failed, error: Stop.}").exits(0);
    test("{work: {ask: Which?, answer: This.}}", "{}").exits(2).tells("ask for ever");
    assert!(test("{work: {}, next: {ask: Which?}}", "{}").exits(1).to_string().contains("may_ask"));
}

#[test]
fn what_a_person_mends_at_an_approval_is_approved_and_committed() {
    for isolation in ["worktree", "none"] {
        let project = project();
        let steps = "[{id: write, run: 'echo draft > note'}, {id: gate, approve: Good?}, {id: commit, target: 'activity:git_commit'}]";
        project.commit(".orbit/resources/job.yaml", &format!("isolation: {isolation}\nsteps: {steps}"));
        project.rondo(&["run", "job"]).exits(3);
        project.rondo(&["approve", "last", "--edit"]).exits(2).tells("EDITOR");
        project.export("EDITOR", "false");
        project.rondo(&["approve", "last", "--edit"]).exits(1).tells("nothing was approved");

        project.script("mend", r#"echo mended > "$1"; echo more > extra"#);
        project.export("VISUAL", "mend");
        let run = project.json(&["approve", "last", "--edit", "--comment", "Mended."]);
        let commit = run["output"]["commit_sha"].as_str().unwrap_or_else(|| panic!("{run:#}"));
        let shown = ["note", "extra"].map(|name| project.git(&["show", &format!("{commit}:{name}")]));
        assert_eq!(shown, ["mended", "more"], "{isolation}");
        assert_eq!(step(&run, "gate")["output"]["tree"], project.git(&["rev-parse", &format!("{commit}^{{tree}}")]));
    }
}

#[test]
fn an_edit_does_not_approve_what_changed_before_it_unseen() {
    let project = project();
    project.job("job", "steps: [{id: gate, approve: Good?}]");
    project.rondo(&["run", "job"]).exits(3);
    project.write("unseen", "");
    project.export("EDITOR", "true");
    project.rondo(&["approve", "last", "--edit"]).exits(1).tells("the files changed after the question");
    project.rondo(&["approve", "last", "--edit"]).exits(0);
}

#[test]
fn what_a_person_changes_at_an_approval_must_pass_the_jobs_own_check() {
    for way in ["editor", "by hand", "after a no"] {
        let project = project();
        project.crew("mine", "echo fixed > fix; reply 1");
        let until = r#"': > litter; test ! -e "$INPUT_BANNED"'"#;
        let fix = format!("{{id: fix, agent: Fix., until: {until}, default_input: {{banned: BAD}}}}");
        let steps = format!("steps: [{fix}, {{id: gate, approve: Good?}}, {{id: land, target: 'activity:land'}}]");
        project.commit(".orbit/resources/job.yaml", &steps);
        let base = project.git(&["rev-parse", "HEAD"]);
        project.rondo(&["run", "job", "--input", "prompt=Fix"]).exits(3);
        let worktree = std::path::PathBuf::from(project.show("last")["worktree"].as_str().unwrap());
        let spoil = || std::fs::write(worktree.join("BAD"), "").unwrap();
        let approved = match way {
            "editor" => {
                project.script("spoil", ": > BAD");
                project.export("VISUAL", "spoil");
                project.rondo(&["approve", "last", "--edit"])
            }
            "by hand" => {
                spoil();
                project.rondo(&["approve", "last"]).exits(1);
                project.rondo(&["approve", "last"])
            }
            _ => {
                project.rondo(&["reject", "last"]).exits(1);
                spoil();
                project.rondo(&["resume", "last"]).exits(3);
                project.rondo(&["approve", "last"])
            }
        };
        approved.exits(1).tells("now fail that check");
        assert_eq!(project.git(&["rev-parse", "HEAD"]), base, "{way}");

        std::fs::rename(worktree.join("BAD"), worktree.join("good")).unwrap();
        project.rondo(&["resume", "last"]).exits(3);
        project.rondo(&["approve", "last"]).exits(0);
        assert_eq!(project.git(&["diff", "--name-only", &base, "HEAD"]), "fix\ngood");
        let receipt = project.json(&["receipt", "last"]);
        assert!(receipt["deliveries"].to_string().contains("INPUT_BANNED"), "{receipt:#}");
    }
}

#[test]
fn later_agents_of_a_task_hear_what_a_person_told_the_earlier_ones() {
    let project = project();
    let implement = format!(r#"echo done > done; case $ENVELOPE in *'"messages"'*) ;; *) {ASKER}; exit ;; esac"#);
    let review = r#"printf %s "$ENVELOPE" > "$HOME/review"; reply '{"approved":true,"findings":[]}'"#;
    project.shipping_crew(&implement, review);
    project.rondo(&["ship", "--new", "Tidy up"]).exits(3);
    project.rondo(&["steer", "last", "Mind the index."]).exits(0);
    project.rondo(&["answer", "last", "--text", "Keep it."]).exits(0);
    let heard: Value = serde_json::from_slice(&std::fs::read(project.user_home().join("review")).unwrap()).unwrap();
    let directions = &heard["tasks"][0]["directions"];
    assert_eq!(texts(directions), ["Mind the index.", "Keep it."]);
    assert_eq!((&directions[1]["answers"], &heard["messages"]), (&json!("Drop the table?"), &Value::Null));
}

#[test]
fn a_new_conversation_in_a_later_pass_is_told_what_the_old_one_was() {
    let project = project();
    project.crew("mine", WANDERER.replace(r#"*'"step":"next"'*"#, r#"*'"follow_up"'*"#).as_str());
    let work = "{id: work, agent: Work., until: 'test -e checked || { : > checked; false; }'}";
    project.job("job", &format!("steps: [{work}, {{id: build, agent: Build., continue: work}}]"));
    let running = project.spawn(&["run", "job", "--json"]);
    project.wait_for_file("../wandering");
    project.rondo(&["steer", "last", "Go left."]).exits(0);
    let run = running.wait().exits(0).json();
    for path in ["work[1]/work-agent", "build"] {
        assert_eq!(texts(&step(&run, path)["output"]["messages"]), ["Go left."], "{path}");
    }
}

#[test]
fn a_message_during_a_check_waits_for_the_next_pass_or_comes_too_late() {
    let project = project();
    project.crew("mine", r#"reply "$ENVELOPE""#);
    let check = "n=1; [ ! -e go1 ] || n=2; : > checks$n; until [ -e go$n ]; do sleep 0.05; done; [ $n = 2 ]";
    project.job("job", &format!("steps: [{{id: work, agent: Work., until: '{check}'}}]"));
    let running = project.spawn(&["run", "job", "--json"]);
    for (pass, text) in [(1, "Go left."), (2, "Go right.")] {
        project.wait_for_file(&format!("checks{pass}"));
        let steering = project.spawn(&["steer", "last", text]);
        wait_until("it is queued", || texts(&step(&project.show("last"), "work")["messages"]).contains(&text));
        project.write(&format!("go{pass}"), "");
        match pass {
            1 => steering.wait().exits(0).prints("has the message"),
            _ => steering.wait().exits(1).tells("too late"),
        };
    }
    assert_eq!(texts(&running.wait().exits(0).json()["output"]["messages"]), ["Go left."]);
}
