//! One suite for both drivers. Each case says what it expects, and what it saw must be the same on both.

mod conversations;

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
    later_steps_find_what_items_wrote
    steps_and_children_inherit_their_folder
    only_the_change_is_committed_and_a_recovery_asks_again
    events_and_children_are_waited_for
    a_short_job_goes_on_until_its_command_passes
    a_refinement_makes_one_commit
    each_worktree_is_shown
    submodules_are_filled_and_what_is_written_there_is_left_out
    shipping_merges_a_task
    conflicts_and_clashes_are_repaired_before_they_land
    a_ship_checks_its_base_and_has_a_receipt
    agents_checks_and_setup_are_confined
    a_drain_keeps_its_budget
    a_loop_feeds_its_check_back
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

fn a_short_job_goes_on_until_its_command_passes(project: &Rig) -> Value {
    agent(
        project,
        r#"case $ENVELOPE in *follow_up*'No such file'*) : > fixed; reply '{"turn": 2}' ;; *) reply '{"turn": 1}'; esac"#,
    );
    project
        .write(".orbit/resources/fix.yaml", "steps: [{id: all, steps: [{id: fix, agent: Fix it., until: cat fixed}]}]");
    let output = project.json(&["run", "fix"])["output"].clone();
    assert_eq!(output, json!({"turn": 2}));
    output
}

/// Defines `refine_it`, whose generator adds a file in each round, and whose reviewer approves the second.
/// `before_review` is given the round's number.
pub fn refinement(project: &Project, before_review: impl Fn(usize) + Send + Sync + 'static) -> ModelServer {
    let server = ModelServer::start(move |request: &ModelRequest| {
        let text = request.text();
        if text.contains("You review another agent's answer") {
            let is_second = text.contains("second.txt");
            before_review(1 + usize::from(is_second));
            return Reply::json(json!({"approved": is_second, "feedback": "One more, please"}));
        }
        let path = if text.contains("One more, please") { "second.txt" } else { "first.txt" };
        let operation = json!({"operation": "create", "path": path, "content": "hello\n"});
        Reply::json(json!({"operations": [operation], "commit_message": "Greet"}))
    });
    project.config(&format!(
        "user.model_id = 'local'\nmodels.local = {{api = 'openai', base_url = '{}/v1'}}",
        server.url()
    ));
    project.job(
        "refine_it",
        "
max_active_runs: 0
default_input: {prompt: Greet the world}
steps:
  - id: work
    spec:
      type: refinement_loop
      config:
        agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer}]
        stop_conditions: {max_iterations: 3}
        output_contract: {type: text, description: A change.}",
    );
    server
}

fn later_steps_find_what_items_wrote(project: &Rig) -> Value {
    let write = sh(project, r#"touch "item-$INPUT_ITEM""#);
    let each = format!(
        "{{items: [a, b, c], max_workers: 3, worker: {{id: write, default_input: {{item: '{{{{ item }}}}'}}, {write}}}}}"
    );
    let list = sh(project, "echo item-*");
    project.job(
        "job",
        &format!("steps: [{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {each}}}, {{id: list, {list}}}]"),
    );
    let run = project.json(&["run", "job"]);
    assert_eq!(run["output"]["stdout"], "item-a item-b item-c\n");
    gist(&run)
}

fn steps_and_children_inherit_their_folder(project: &Rig) -> Value {
    agent(project, "echo edited > README.md; reply '{}'");
    let read = |then: &str| format!("steps: [{{id: read, {}}}]", sh(project, &format!("cat README.md; touch {then}")));
    project.job("shared", &read("by_child"));
    project.job("apart", &format!("isolation: worktree\n{}", read("kept_apart")));
    project.job(
        "job",
        "
steps:
  - {id: tree, target: 'activity:worktree_setup'}
  - {id: work, spec: {type: agent_loop}}
  - {id: shared, target: 'activity:invoke_and_wait', default_input: {job_name: shared}}
  - {id: apart, target: 'activity:invoke_and_wait', default_input: {job_name: apart}}
  - {id: commit, target: 'activity:git_commit'}",
    );
    let run = project.json(&["run", "job"]);
    let seen = ["shared", "apart"].map(|child| &step(&run, child)["output"]["output"]["stdout"]);
    assert_eq!(seen, ["edited\n"; 2]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["README.md", "by_child"]));
    assert_eq!(project.git(&["status", "--porcelain", "README.md"]), "");
    gist(&run)
}

fn only_the_change_is_committed_and_a_recovery_asks_again(project: &Rig) -> Value {
    agent(project, "echo approved > made; reply '{}'");
    project.config("workflow.setup = 'touch by_setup'\nworkflow.check = 'touch report.xml'");
    project.shell("mend", "echo rewritten > made");
    let test = sh(project, "grep -q rewritten made");
    project.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: work, spec: {{type: agent_loop}}}}
  - {{id: check, target: 'activity:workflow_check'}}
  - {{id: ask, spec: {{type: approval}}}}
  - {{id: test, recovery_activity: mend, {test}}}
  - {{id: commit, target: 'activity:git_commit'}}"
        ),
    );
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(3).tells("changed after the approval");
    let run = project.json(&["approve", "last"]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["made"]));
    gist(&run)
}

fn a_refinement_makes_one_commit(project: &Rig) -> Value {
    let server = refinement(project, |_| {});
    // Workers get a commit that the remote's branches lack.
    project.commit("unpushed.txt", "mine\n");
    let run = project.json(&["run", "refine_it"]);
    let log =
        project.git(&["log", "--format=%s", "--name-only", &format!("main..{}", run["branch"].as_str().unwrap())]);
    assert_eq!((log.as_str(), server.requests().len()), ("Greet\n\nfirst.txt\nsecond.txt", 4));
    json!([gist(&run), project.rondo(&["diff", "last"]).exits(0).stdout])
}

fn each_worktree_is_shown(project: &Rig) -> Value {
    project.job(
        "job",
        &format!(
            "steps:
  - id: each
    loop:
      items: [first, second]
      max_iterations: 2
      steps:
        - {{id: tree, target: 'activity:worktree_setup'}}
        - {{id: write, default_input: {{name: '{{{{ item }}}}'}}, {}}}
        - {{id: commit, target: 'activity:git_commit'}}",
            sh(project, r#"echo x > "$INPUT_NAME""#),
        ),
    );
    project.rondo(&["run", "job"]).exits(0).tells("first | 1 +").tells("second | 1 +");
    let run = project.show("last");
    let branches = run["worktrees"].as_array().unwrap().iter().map(|worktree| worktree["branch"].as_str().unwrap());
    let diffs: Vec<_> = branches.map(|it| project.rondo(&["diff", "last", "--branch", it]).exits(0).stdout).collect();
    assert!(diffs.len() == 2 && diffs[1].contains("b/second"), "{diffs:?}");
    json!(diffs)
}

fn submodules_are_filled_and_what_is_written_there_is_left_out(project: &Rig) -> Value {
    let lib = project.beside("lib").display().to_string();
    let add = format!(
        "git init -q '{lib}'; echo library > '{lib}/file'; git -C '{lib}' add file
        git -C '{lib}' -c user.name=Test -c user.email=test@example.com commit -qm First
        git -c protocol.file.allow=always submodule -q add '{lib}' lib; git commit -qm Submodule"
    );
    project.paste(&add).exits(0);
    agent(project, "cat lib/file > made; touch lib/mine; reply '{}'");
    project.job(
        "job",
        "isolation: worktree\nsteps: [{id: work, spec: {type: agent_loop}}, {id: commit, target: 'activity:git_commit'}]",
    );
    let run = project.json(&["run", "job"]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["made"]));
    project.rondo(&["diff", "last"]).exits(0).prints("+library");
    assert_eq!(run["worktrees"][0]["left_out"][0]["path"], "lib/mine");
    gist(&run)
}

fn shipping_merges_a_task(project: &Rig) -> Value {
    agent(
        project,
        r#"if [ "${RONDO_STEP##*/}" = review ]; then reply '{"approved":true,"findings":[]}'
        else echo done > "$ORBIT_TASK_ID.txt"; reply '{"summary":"Did it"}'; fi"#,
    );
    project.config("workflow.setup = 'true'\nworkflow.check = 'ls TASK-*.txt'");
    let tasks = ["One", "Two"].map(|title| project.add_task(json!({"title": title})));
    for shipping in tasks.each_ref().map(|task| project.spawn(&["ship", task, "--mode", "local"])) {
        shipping.wait().exits(0);
    }
    // A worker merges into the remote's branch, and the embedded driver into the checkout's.
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "TASK-*"]), "TASK-1.txt\nTASK-2.txt");
    json!([tasks.map(|task| project.task(&task)["status"].clone()), project.git(&["rev-list", "--count", "main"])])
}

fn conflicts_and_clashes_are_repaired_before_they_land(project: &Rig) -> Value {
    agent(
        project,
        r#"case $RONDO_STEP/$ENVELOPE in
        *@recovery/*'have conflict markers'*) echo conflict >> "$S/repairs"; grep -v '^[<=>]' log | sort > new; mv new log ;;
        *@recovery/*) echo clash >> "$S/repairs"; touch adapted ;;
        *'Add one'*) hold work; echo one > log; touch one ;;
        *) hold work; echo two > log; touch two ;;
        esac; reply '{}'"#,
    );
    project.config("workflow.check = 'test ! -e one -o ! -e two -o -e adapted'");
    let job = "max_active_runs: 0\nsteps: [{id: fix, agent: Do it.}, {id: land, target: 'activity:land'}]";
    project.write(".orbit/resources/fix.yaml", job);
    let runs =
        ["prompt=Add one", "prompt=Add two"].map(|prompt| project.spawn(&["run", "fix", "--json", "--input", prompt]));
    wait_until("both are at work", || lines(project, "work").len() == 2);
    release(project, "work");
    let outputs = runs.map(|run| run.wait().exits(0).json()["output"].take());
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert!(outputs.iter().any(|output| output["check"]["commit"] == project.git(&["rev-parse", "main"])));
    let seen = json!([lines(project, "repairs"), project.read("log"), project.git(&["rev-list", "--count", "main"])]);
    assert_eq!(seen, json!([["conflict", "clash"], "one\ntwo\n", "3"]));
    seen
}

fn a_ship_checks_its_base_and_has_a_receipt(project: &Rig) -> Value {
    agent(
        project,
        r#"date +%N > junit.xml
        if [ "${RONDO_STEP##*/}" = review ]; then reply '{"approved":true,"findings":[]}'; exit; fi
        case "$ENVELOPE" in *'"feedback":"Round '[1-4]': The check'*) touch mended ;; *'"base_failure":"The check'*) touch tried ;; esac
        reply '{"summary":"Did it"}'"#,
    );
    project.config("workflow.check = 'run-the-tests'");
    project.rondo(&["ship", "--new", "Mend it", "--mode", "local"]).exits(1).tells("check cannot start");
    assert_eq!(project.task("TASK-1")["status"], "backlog");

    project.config("workflow.check = 'touch junit.xml; test -e mended || { echo broken; false; }'");
    project.rondo(&["task", "update", "TASK-1", "--tag", "mends-base"]).exits(0);
    let run = project.json(&["ship", "TASK-1", "--mode", "local"]);

    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "mended", "tried", "junit.xml"]), "mended\ntried");
    project.rondo(&["logs", "last", "rounds[0]/check"]).prints("broken\n");
    let receipt = project.json(&["receipt", "last"]);
    let merged = &receipt["deliveries"][0];
    assert_eq!(merged["tree"], project.git(&["rev-parse", "main^{tree}"]));
    let verdicts = |all: &Value| -> Value {
        all.as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["step"], it["passed"], it["approved"], it["place"]]))
            .collect()
    };
    assert_eq!(
        (verdicts(&merged["checks"])[1][3].as_str(), &merged["reviews"][0]["approved"]),
        (Some("clean_folder"), &json!(true))
    );
    let errors = ["preflight", "rounds[0]/check"].map(|path| &step(&run, path)["error"]);
    json!([errors, verdicts(&merged["checks"]), verdicts(&receipt["other_trees"]["checks"]), receipt["agents"]])
}

fn a_drain_keeps_its_budget(project: &Rig) -> Value {
    agent(
        project,
        r#"echo done > "$ORBIT_TASK_ID.txt"
        reply '{"summary":"Did it","approved":true,"findings":[]}' '{"input_tokens":9,"output_tokens":1,"cost_usd":1}'"#,
    );
    let tasks = ["One", "Two", "Three"].map(|title| project.add_task(json!({"title": title})));
    let drain = ["ship", "--all", "--mode", "local", "--concurrency", "1", "--budget", "max_cost_usd=3"];
    project.rondo(&drain).exits(3).tells("not shipped: TASK-3");
    let statuses = || tasks.each_ref().map(|task| project.task(task)["status"].clone());
    assert_eq!(statuses(), ["review", "in-progress", "backlog"]);
    project.rondo(&["resume", "last", "--budget", "max_cost_usd=5"]).exits(0);
    project.rondo(&["ship", "--all", "--mode", "local", "--detach"]).exits(0);
    wait_until("the last task is shipped", || statuses() == ["review"; 3]);
    project.wait_for_status("last", "completed")["usage"].clone()
}

fn agents_checks_and_setup_are_confined(project: &Rig) -> Value {
    let decoy = project.beside("decoy");
    fs::write(&decoy, "DECOY").unwrap();
    let is_hidden = format!("! cat '{}' && touch ~/cached", decoy.display());
    agent(project, &format!("{is_hidden} && test -e ~/set-up && touch change && reply '{{}}'"));
    project.config(&format!(
        "workflow = {{setup = \"{is_hidden} ~/set-up\", check = \"{is_hidden}\"}}\n\
         execution = {{sandbox = 'auto', readable = ['{}']}}",
        shared(project, "").display()
    ));
    let land = "{id: land, target: 'activity:land', default_input: {mode: local}}";
    project.job("job", &format!("isolation: worktree\nsteps: [{{id: work, agent: Work.}}, {land}]"));
    let run = project.json(&["run", "job", "--input", "prompt=Change it"]);
    assert_eq!(step(&run, "work")["launches"][0]["confinement"], "landlock");
    let receipt = project.rondo(&["receipt", "last"]).exits(0).prints("confined by landlock").prints("passed").stdout;
    assert!(!receipt.contains("failed"), "{receipt}");
    json!([run["status"], step(&run, "work")["launches"][0]["confinement"]])
}

fn a_loop_feeds_its_check_back(project: &Rig) -> Value {
    let plan =
        |operation, content| json!({"operations": [{"operation": operation, "path": "word", "content": content}]});
    let server = ModelServer::replying(
        [plan("create", "helo"), plan("replace", "hello"), json!({"approved": true})].map(Reply::json),
    );
    project.config(&format!("models.m = {{api = 'openai', base_url = '{}/v1'}}", server.url()));
    project.config("workflow.check = '! grep -s helo word'");
    let run = project.json(&["run", "refine", "--model", "m", "--input", "prompt=Greet"]);
    assert!(server.requests()[1].text().contains("exited with code 1.\n\nhelo"));
    assert_eq!(project.git(&["show", &format!("{}:word", run["branch"].as_str().unwrap())]), "hello");
    step(&run, "refine")["turns"].as_array().unwrap().iter().map(|turn| json!([turn["path"], turn["status"]])).collect()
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
