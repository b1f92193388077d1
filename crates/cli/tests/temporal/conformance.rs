//! One suite for both drivers. Each case says what it expects, and what it saw must be the same on both.

use std::fs;

use rondo_testkit::{
    Cluster, EchoServer, ModelRequest, ModelServer, Project, Reply, Running, Served, step, wait_until,
};
use serde_json::{Value, json};

use crate::{cluster, detach, is_alive, lines, release, script, sh, shared, wait_for};

macro_rules! cases {
    ($($case:ident)*) => {
        mod on_both_drivers {
            $(#[test] fn $case() { super::on_both(super::$case) })*
        }
    };
}

mod best_of;
pub mod changes;
mod conversations;
mod notify;
mod people;
mod pull_requests;
mod reviews;
mod secrets;
mod verdicts;

cases! {
    blocks_conditions_and_templates
    retries_recovery_timeouts_and_a_resume
    approvals_and_quizzes
    cancelling_ends_the_process_tree
    logs_can_be_followed
    agents_and_scripts_call_tools
    budgets_and_quota_hold
    parallel_agents_share_a_budget
    max_active_runs_and_crew_seats_hold
    child_runs
    a_secret_reaches_its_step_alone
    events_and_children_are_waited_for
    the_api_and_the_dashboard
    the_command_line_of_another_machine
}

pub struct Rig<'a> {
    project: &'a Project,
    /// Set on Temporal, which cannot do without.
    served: Option<&'a Served>,
}

impl std::ops::Deref for Rig<'_> {
    type Target = Project;

    fn deref(&self) -> &Project {
        self.project
    }
}

/// The agent runs the script that the case leaves in `$S/agent`.
pub fn on_both(case: fn(&Rig) -> Value) {
    on_both_after(|_| {}, case);
}

/// The same, with `prepare` for what the server and the workers must find as they start.
fn on_both_after(prepare: impl Fn(&Project), case: fn(&Rig) -> Value) {
    let [embedded, distributed] = [(); 2].map(|()| {
        let project = crate::project();
        project.crew("mine", &script(&project, r#". "$S/agent""#));
        prepare(&project);
        project
    });
    let expected = case(&Rig { project: &embedded, served: None });
    let cluster = cluster(distributed, 2);
    let seen = case(&Rig { project: &cluster, served: cluster.served.as_ref() });
    assert!(seen == expected, "Temporal gave\n{seen}\nand the embedded driver\n{expected}");
}

pub fn agent(project: &Project, script: &str) {
    fs::write(shared(project, "agent"), script).unwrap();
}

/// A run without what differs from one run to the next: ids, times, commits and paths.
fn gist(run: &Value) -> Value {
    fn steady(value: &Value) -> Value {
        let is_fleeting = |key: &str| {
            ["_at", "_ms", "_sha", "_id", "_path", "_ref"].iter().any(|end| key.ends_with(end))
                || ["host", "branch", "head", "worktree", "children", "decided_by", "cwd", "argv"].contains(&key)
        };
        match value {
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(key, _)| !is_fleeting(key));
                kept.map(|(key, value)| (key.clone(), steady(value))).collect()
            }
            Value::Array(items) => items.iter().map(steady).collect(),
            other => other.clone(),
        }
    }
    let mut steps = run["steps"].as_array().unwrap().clone();
    steps.sort_by_key(|step| step["path"].to_string());
    // Launches are numbered in the order in which parallel branches get to them.
    let steps = steps.iter().map(|step| {
        let launches = step["launches"].as_array().unwrap().iter().map(|launch| launch["continued"].clone());
        let facts = ["path", "status", "attempts", "output", "error", "usage"].map(|key| steady(&step[key]));
        json!([facts, Vec::from_iter(launches)])
    });
    json!([run["status"], steady(&run["output"]), run["error"], run["usage"], Vec::from_iter(steps)])
}

fn blocks_conditions_and_templates(project: &Rig) -> Value {
    let sh = |text| sh(project, text);
    project.job(
        "job",
        &format!(
            "
steps:
  - {{id: write, {}}}
  - {{id: never, when: '{{{{ input.n > 5 }}}}', {}}}
  - id: each
    fan_in: {{join: {{mode: all}}}}
    fan_out: {{items: [a, b, c], max_workers: 3, worker: {{id: read, default_input: {{item: '{{{{ item }}}}'}}, {}}}}}
  - id: both
    parallel: {{join: {{mode: all}}, branches: [{{id: left, {}}}, {{id: nap, target: 'activity:sleep', default_input: {{seconds: 0.1}}}}]}}
  - id: again
    loop: {{max_iterations: 5, on_exhausted: fail, break_when: '{{{{ steps.count.output.stdout | trim }}}} == 2', steps: [{{id: count, {}}}]}}
output: '{{{{ steps.each.output | map(attribute=\"stdout\") | join }}}}'",
            sh("printf seed > note"),
            sh("false"),
            sh(r#"printf '%s-%s ' "$(cat note)" "$INPUT_ITEM""#),
            sh("cat README.md"),
            sh("echo x >> tally; wc -l < tally"),
        ),
    );
    let run = project.json(&["run", "job", "--input-json", r#"{"n": 1}"#]);
    assert_eq!(run["output"], "seed-a seed-b seed-c ");
    project.rondo(&["diff", "last"]).exits(0).prints("+seed");
    gist(&run)
}

fn retries_recovery_timeouts_and_a_resume(project: &Rig) -> Value {
    let sh = |text| sh(project, text);
    project.shell("mend", "touch mended");
    project.job(
        "job",
        &format!(
            "
steps:
  - {{id: flaky, retry: {{max_attempts: 3, initial_backoff_ms: 100}}, {}}}
  - {{id: broken, recovery_activity: mend, {}}}
  - {{id: slow, timeout_seconds: 2, continue_on_error: true, {}}}
  - {{id: gate, {}}}",
            sh(r#"echo x >> "$S/tries"; [ "$RONDO_ATTEMPT" = 2 ]"#),
            sh("[ -e mended ]"),
            sh("sleep 600"),
            sh(r#"[ -e mended ] && [ -e "$S/gate.go" ] || { echo shut >&2; exit 3; }"#),
        ),
    );
    let failed = project.rondo(&["run", "job", "--json"]).exits(1).json();
    assert_eq!(step(&failed, "slow")["error"]["code"], "timeout");
    release(project, "gate");
    let resumed = project.json(&["resume", "last"]);
    assert_eq!(lines(project, "tries").len(), 2);
    let outline = |run: &Value| {
        let steps = run["steps"].as_array().unwrap().iter();
        Value::from_iter(steps.map(|it| json!([it["path"], it["status"], it["attempts"], it["error"]["code"]])))
    };
    json!([outline(&failed), failed["error"], outline(&resumed)])
}

fn approvals_and_quizzes(project: &Rig) -> Value {
    project.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: draft, {}}}
  - id: both
    parallel:
      join: {{mode: all}}
      branches: [{{id: sign, spec: {{type: approval}}}}, {{id: meddle, {}}}]
  - {{id: quiz, spec: {{type: quiz, config: {{quiz: {{questions: [{{id: why, prompt: 'Why?'}}]}}}}}}}}
  - {{id: late, timeout_seconds: 1, continue_on_error: true, spec: {{type: quiz, config: {{quiz: {{questions: [{{id: a, prompt: b}}]}}}}}}}}",
            sh(project, "echo one > draft"),
            sh(project, "hold meddle; echo two > draft"),
        ),
    );
    let id = detach(project, &["job"]);
    wait_until("it asks", || {
        let run = project.show(&id);
        run["steps"].as_array().unwrap().iter().any(|step| step["id"] == "sign" && step["status"] == "waiting")
    });
    release(project, "meddle");
    project.wait_for_status(&id, "waiting");
    project.rondo(&["diff", &id]).exits(0).prints("+two");
    assert_ne!(project.rondo(&["approve", &id]).tells("the files changed").code, 0);
    project.rondo(&["approve", &id]).exits(3);
    project.rondo(&["answer", &id, "--answers", r#"{"why": "Because"}"#, "--detach"]).exits(0);
    wait_until("the last question lapses", || {
        project.rondo(&["tick"]).exits(0);
        project.show(&id)["status"] == "completed"
    });
    gist(&project.show(&id))
}

fn cancelling_ends_the_process_tree(project: &Rig) -> Value {
    project.job(
        "job",
        &format!(
            "steps: [{{id: work, {}}}]",
            sh(project, r#"exec 2>/dev/null; sleep 600 & echo $! > "$S/child"; hold work"#)
        ),
    );
    let running = project.spawn(&["run", "job"]);
    wait_for(project, "work");
    let cancelled = project.json(&["cancel", "last"]);
    assert!(!is_alive(&lines(project, "child")[0]) && !is_alive(&lines(project, "work")[0]));
    running.wait().exits(130);
    release(project, "work");
    json!([gist(&cancelled), project.json(&["resume", "last"])["status"]])
}

fn logs_can_be_followed(project: &Rig) -> Value {
    project.job("job", &format!("steps: [{{id: talk, {}}}]", sh(project, "echo early; hold talk; echo late")));
    let id = detach(project, &["job"]);
    let following = project.spawn(&["logs", &id, "-f"]);
    wait_until("the first line is there", || following.stdout().contains("early"));
    release(project, "talk");
    following.wait().exits(0).prints("early\nlate\n").stdout.into()
}

fn agents_and_scripts_call_tools(project: &Rig) -> Value {
    agent(
        project,
        r#"rondo tool call orbit.task.add '{"title": "From the agent"}' >&2
        rondo tool call orbit.task.list >&2 && exit 1
        reply '{"idea": 1}' '{"input_tokens": 7, "output_tokens": 2, "cost_usd": 0.5}'"#,
    );
    project.job(
        "job",
        &format!(
            "steps: [{{id: think, spec: {{type: agent_loop, tools: [orbit.task.add], on_denial: continue}}}}, {{id: note, {}}}]",
            sh(project, r#"rondo tool call orbit.task.add '{"title": "From the script"}' > /dev/null"#)
        ),
    );
    let run = project.json(&["run", "job"]);
    let column = |list: Value, key: &str| Value::from_iter(list.as_array().unwrap().iter().map(|it| it[key].clone()));
    let titles = column(project.json(&["task", "list"]), "title");
    assert_eq!(titles, json!(["From the script", "From the agent"]));
    json!([gist(&run), column(project.json(&["audit", "--run", "last"]), "event")])
}

const THREE_AGENTS: &str = "
steps:
  - id: each
    fan_in: {join: {mode: all}}
    fan_out: {items: [a, b, c], max_workers: 3, worker: {id: think, spec: {type: agent_loop}}}";

fn budgets_and_quota_hold(project: &Rig) -> Value {
    project.config("crews.mine.max_concurrent = 1");
    agent(
        project,
        r#"date +%s >> "$S/calls"
        if mkdir "$S/limited"; then
            echo '{"schemaVersion":1,"status":"failed","error":{"code":"quota","message":"limit","retry_after_seconds":3}}'
        else reply '{}' '{"input_tokens": 1, "output_tokens": 1, "cost_usd": 1}'; fi"#,
    );
    project.job("job", THREE_AGENTS);
    let held = project.rondo(&["run", "job", "--budget", "max_tokens=4", "--json"]).exits(3).json();
    let calls = Vec::from_iter(lines(project, "calls").iter().map(|second| second.parse::<u64>().unwrap()));
    assert!(calls.len() == 3 && calls[1] - calls[0] >= 3, "{calls:?}");
    let done = project.json(&["resume", "last", "--budget", "max_tokens=100"]);
    json!([held["usage"], done["usage"], lines(project, "calls").len()])
}

fn parallel_agents_share_a_budget(project: &Rig) -> Value {
    agent(
        project,
        r#"echo call >> "$S/calls"; reply '{"said": "hello"}' '{"input_tokens": 1, "output_tokens": 1, "cost_usd": 1}'"#,
    );
    project.job("job", THREE_AGENTS);
    let held = project.rondo(&["run", "job", "--budget", "max_cost_usd=1.5", "--json"]).exits(3).json();
    assert_eq!(lines(project, "calls").len(), 2);
    project.rondo(&["logs", "last"]).prints("hello");
    held["usage"].clone()
}

fn max_active_runs_and_crew_seats_hold(project: &Rig) -> Value {
    let alone = r#"mkdir "$S/seat" || echo overlap >> "$S/overlaps"; sleep 0.3; rmdir "$S/seat""#;
    project.config("crews.mine.max_concurrent = 1");
    agent(project, &format!("{alone}; reply '{{}}'"));
    project.job("agents", &format!("max_active_runs: 0{THREE_AGENTS}"));
    project.job("single", &format!("max_active_runs: 1\nsteps: [{{id: work, {}}}]", sh(project, alone)));
    let together = |job| {
        Value::from_iter(
            [(); 3].map(|()| project.spawn(&["run", job, "--json"])).map(|it| gist(&it.wait().exits(0).json())),
        )
    };
    let seen = json!([together("agents"), together("single")]);
    assert_eq!(lines(project, "overlaps"), [""; 0]);
    seen
}

fn a_secret_reaches_its_step_alone(project: &Rig) -> Value {
    let note = |who| format!(r#"echo "{who} ${{DEPLOY_WORD-none}}" >> "$S/seen"; echo "${{DEPLOY_WORD-none}}""#);
    agent(project, &format!("{}; reply '{{}}'", note("agent")));
    project.config("execution.env.agent_secrets = ['DEPLOY_WORD']");
    let [with, without] = ["with", "without"].map(|who| sh(project, &note(who)));
    project.job(
        "job",
        &format!(
            "
steps:
  - {{id: with, secrets: [DEPLOY_WORD], {with}}}
  - {{id: without, {without}}}
  - {{id: plain, agent: Go.}}
  - {{id: trusted, agent: Go., secrets: [DEPLOY_WORD]}}
  - {{id: lacking, secrets: [NOT_EXPORTED], continue_on_error: true, {with}}}"
        ),
    );
    let ran =
        Running::start(project.command(&["run", "job", "--json"]).envs([Cluster::WORKERS_SECRET])).wait().exits(0);
    assert_eq!(lines(project, "seen"), ["with decoy-value", "without none", "agent none", "agent decoy-value"]);
    assert!(!ran.to_string().contains("decoy-value"), "{ran}");
    project.rondo(&["logs", "last", "with"]).exits(0).prints("[masked]");
    let error = step(&ran.json(), "lacking")["error"].clone();
    assert_eq!(error["message"], "the secret NOT_EXPORTED is not set");
    error
}

fn child_runs(project: &Rig) -> Value {
    project.job("child", &format!("steps: [{{id: work, {}}}]", sh(project, "hold work; printf done")));
    project.job("parent", "steps: [{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}]");
    let id = detach(project, &["parent"]);
    wait_for(project, "work");
    let cancelled = project.json(&["cancel", &id]);
    assert_eq!(cancelled["children"][0]["status"], "cancelled");
    release(project, "work");
    let run = project.json(&["resume", &id]);
    assert_eq!(run["output"]["output"]["stdout"], "done");
    gist(&run)
}

fn events_and_children_are_waited_for(project: &Rig) -> Value {
    let wait = "{id: wait, target: 'activity:wait_for_event', default_input: {key: go}}";
    project.job("child", &format!("steps: [{wait}, {{id: work, {}}}]", sh(project, r#"cat "$S/mended""#)));
    project.job(
        "parent",
        "steps:
- {id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}
- {id: guard, target: 'activity:pipeline_success_guard', default_input: {result: '{{ steps.call.output }}'}}
output: '{{ steps.call.output.output.stdout }}'",
    );
    let id = detach(project, &["parent"]);
    let waiting = project.wait_for_status(&id, "waiting");
    project.rondo(&["signal", waiting["children"][0]["id"].as_str().unwrap(), "go"]).exits(0);
    project.wait_for_status(&id, "failed");
    fs::write(shared(project, "mended"), "well").unwrap();
    let output = project.json(&["resume", &id])["output"].clone();
    assert_eq!(output, "well");
    output
}

fn the_api_and_the_dashboard(project: &Rig) -> Value {
    project.job(
        "job",
        &format!("steps: [{{id: work, {}}}, {{id: sign, spec: {{type: approval}}}}]", sh(project, "echo hello")),
    );
    let own = project.served.is_none().then(|| project.serve());
    let served = project.served.or(own.as_ref()).unwrap();
    let id = served.post("pipelines/job/runs", json!({"input": {"prompt": "Go"}})).is(201)["id"].take();
    let path = format!("pipelines/job/runs/{}", id.as_str().unwrap());
    served.post(&format!("{path}/start"), json!({})).is(200);
    wait_until("it waits", || served.get(&path).is(200)["status"] == "waiting");
    let token = project.token(&["--user", "bob"]);
    let cookie = served.send("POST", "/sign-in", Some(&format!("token={token}"))).headers["set-cookie"].clone();
    let page = served
        .with("Cookie", cookie.to_str().unwrap().split(';').next().unwrap())
        .get(&format!("/runs/{}", id.as_str().unwrap()));
    assert!(page.text.contains("Waiting for a person"), "{}", page.text);
    served.post(&format!("{path}/cancel"), json!({})).is(200);
    wait_until("it is cancelled", || served.get(&path).is(200)["status"] == "cancelled");
    let events = served.get(&format!("{path}/events")).is(200);
    events["items"].as_array().unwrap().iter().map(|event| event["event_type"].clone()).collect()
}

fn the_command_line_of_another_machine(project: &Rig) -> Value {
    let own = project.served.is_none().then(|| project.serve());
    let (served, token) = (project.served.or(own.as_ref()).unwrap(), project.token(&["--user", "bob"]));
    let laptop = Project::plain(env!("CARGO_BIN_EXE_rondo"));
    let rondo = |arguments: &[&str]| {
        Running::start(laptop.command(arguments).envs([("RONDO_SERVER", &served.url), ("RONDO_TOKEN", &token)])).wait()
    };
    let work = sh(project, "echo hello | tee made");
    project.job(
        "job",
        &format!("isolation: worktree\nsteps: [{{id: work, {work}}}, {{id: sign, spec: {{type: approval}}}}]"),
    );
    rondo(&["run", "job"]).exits(3);
    let run = rondo(&["approve", "last", "--json"]).exits(0).json();
    assert_eq!(run["output"]["decided_by"], "bob");
    json!([
        gist(&run),
        rondo(&["logs", "last", "work"]).exits(0).stdout,
        rondo(&["diff", "last"]).prints("+hello").stdout
    ])
}

#[test]
fn hosts_are_learned_on_the_base_and_a_new_one_is_waited_for() {
    let outside = EchoServer::start();
    on_both_after(
        |project| project.confine_behind(&outside),
        |project| {
            // Git is the one client that every machine here has. It finds no repository, but is not refused.
            let fetch =
                "for host in mirror $(cat wanted); do ! git ls-remote http://$host.test/ 2>&1 | grep 403 || exit; done";
            project.config(&format!("workflow.check = '{fetch}'"));
            let check = "{id: check, target: 'activity:workflow_check'}";
            project
                .job("job", &format!("isolation: worktree\nsteps: [{{id: write, run: echo new > wanted}}, {check}]"));

            let waiting = project.rondo(&["run", "job", "--json"]).exits(3).json();
            assert_eq!(step(&waiting, "check")["waiting"]["hosts"], json!(["new.test"]));
            assert_eq!(project.json(&["allow", "new.test"])["continued"], json!([waiting["id"]]));
            let run = project.wait_for_status("last", "completed");

            assert_eq!((&run["output"]["passed"], &step(&run, "check")["attempts"]), (&json!(true), &json!(1)));
            let listed = project.json(&["allow"]);
            let standings: Vec<_> =
                listed.as_array().unwrap().iter().map(|it| [&it["host"], &it["standing"]]).collect();
            assert_eq!(json!(standings), json!([["mirror.test", "learned"], ["new.test", "allowed"]]));
            json!([waiting["refused_hosts"], run["refused_hosts"]])
        },
    );
}
