//! Which worker gets a step, and who may be a worker.

use std::collections::HashSet;

use rondo_testkit::{Project, Running, step, wait_until};
use serde_json::{Value, json};

use crate::{cluster, detach, host, lines, project, release, save_history, script, sh, wait_for};

fn fan_out(worker: &str) -> String {
    format!(
        "{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [1, 2, 3, 4], max_workers: 4, worker: {{id: item, {worker}}}}}}}"
    )
}

fn hosts(run: &Value) -> HashSet<String> {
    let launches = run["steps"].as_array().unwrap().iter().flat_map(|step| step["launches"].as_array().unwrap());
    launches.map(|launch| launch["host"].to_string()).collect()
}

#[test]
fn items_and_runs_spread_up_to_capacity_and_a_worktree_stays_on_its_host() {
    let cluster = cluster(project(), 2);
    cluster.job("free", &format!("steps: [{}]", fan_out(&sh(&cluster, "hold item; touch stray"))));
    let id = detach(&cluster, &["free"]);
    wait_until("all four are at work", || lines(&cluster, "item").len() == 4);
    release(&cluster, "item");
    assert_eq!(hosts(&cluster.wait_for_status(&id, "completed")).len(), 2);
    cluster.rondo(&["diff", &id]).prints("stray");
    save_history(&cluster, &id, "fan-out");

    let one_of_two = r#"mkdir "$S/a" || mkdir "$S/b" || echo x >> "$S/over"; sleep 0.5; rmdir "$S/a" || rmdir "$S/b""#;
    cluster.job("tied", &format!("isolation: worktree\nsteps: [{}]", fan_out(&sh(&cluster, one_of_two))));
    assert_eq!(hosts(&cluster.json(&["run", "tied"])).len(), 1);
    assert_eq!(lines(&cluster, "over").len(), 0);

    cluster.job("lone", &format!("max_active_runs: 0\nsteps: [{{id: work, {}}}]", sh(&cluster, "hold lone")));
    let ids = [(); 4].map(|()| detach(&cluster, &["lone"]));
    wait_until("all four are at work", || lines(&cluster, "lone").len() == 4);
    assert_eq!(HashSet::<_>::from_iter(ids.iter().flat_map(|id| hosts(&cluster.show(id)))).len(), 2);
    cluster.rondo(&["cancel", &ids[0]]).exits(0);
    save_history(&cluster, &ids[0], "cancelled");
}

#[test]
fn a_step_says_what_it_waits_for_and_its_worktree_moves_to_the_worker_that_has_it() {
    let project = project();
    project.crew("rare", &script(&project, r#"reply "{\"saw\": \"$(cat note)\", \"key\": \"$KEY\"}""#));
    project.config("crews.rare.env.KEY = 'the server'");
    let mut cluster = cluster(project, 0);
    let write = sh(&cluster, "printf hello > note");
    cluster.job("job", &format!("steps: [{{id: write, {write}}}, {{id: think, spec: {{type: agent_loop}}}}]"));
    let running = cluster.spawn(&["run", "job", "--json"]);
    let remote = cluster.git(&["remote", "get-url", "origin"]);
    let needs = format!("a free worker with repository {}", remote.trim_end_matches(".git"));
    cluster.add_worker_with("", &[]);
    wait_until("it asks for the repository", || running.stderr().contains(&format!("write: waiting for {needs}")));

    cluster.add_worker_with("", &["--repo", &format!("file://{remote}/")]);
    let waiting = json!({"for": "worker", "needs": format!("{needs} and crew `rare`")});
    wait_until("it asks for the crew", || step(&cluster.show("last"), "think")["waiting"] == waiting);

    let crew =
        format!("crews.rare = {{provider = 'command', command = ['{}']}}", cluster.bin().join("crew-rare").display());
    let able = cluster.add_worker_with(&crew, &["--repo", &remote]).name.clone();
    let ran = running.wait().exits(0);
    let apply = ran.stderr.lines().find(|line| line.contains("| git apply")).unwrap();
    cluster.paste(apply).exits(0);
    assert_eq!(cluster.read("note"), "hello");
    let run = ran.json();
    assert_eq!((&run["output"], host(&run, "think")), (&json!({"saw": "hello", "key": ""}), json!(able)));
}

#[test]
fn children_that_work_on_another_host_land_on_their_callers() {
    let project = project();
    let work = script(&project, r#"touch "by_$RONDO_STEP$$"; reply '{}'"#);
    let crews = ["north", "south"];
    crews.iter().for_each(|name| project.crew(name, &work));
    project.config("workflow.check = 'true'");
    let mut cluster = cluster(project, 0);
    let remote = cluster.git(&["remote", "get-url", "origin"]);
    let hosts = crews.map(|name| {
        let program = cluster.bin().join(format!("crew-{name}"));
        let crew = format!("crews.{name} = {{provider = 'command', command = ['{}']}}", program.display());
        json!(cluster.add_worker_with(&crew, &["--repo", &remote]).name)
    });
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    let check = "{id: check, target: 'activity:workflow_check', default_input: {clean: true}}";
    let child = format!(
        "max_active_runs: 0\nsteps: [{{id: child, agent: Work., default_input: {{crew: south}}}}, {check}, {land}]"
    );
    cluster.write(".orbit/resources/child.yaml", &child);
    let calls = fan_out("target: 'activity:invoke_and_wait', default_input: {job_name: child}");
    cluster.write(
        ".orbit/resources/job.yaml",
        &format!("steps: [{{id: parent, agent: Work., default_input: {{crew: north}}}}, {calls}, {land}]"),
    );
    let run = cluster.json(&["run", "job"]);
    let child = cluster.show(run["children"][0]["id"].as_str().unwrap());
    assert_eq!([host(&child, "land"), host(&child, "child")], hosts);
    assert_eq!(cluster.at_remote(&["ls-tree", "--name-only", "main"]).matches("by_").count(), 5);
}

#[test]
fn a_full_worker_hands_back_what_an_idle_one_can_take() {
    let mut cluster = cluster(project(), 0);
    cluster.add_worker(1);
    cluster.job(
        "long",
        &format!("steps: [{{id: a, {}}}, {{id: b, {}}}]", sh(&cluster, "true"), sh(&cluster, "hold long")),
    );
    cluster.job("quick", &format!("steps: [{{id: a, {}}}]", sh(&cluster, "true")));
    detach(&cluster, &["long"]);
    wait_for(&cluster, "long");
    let id = detach(&cluster, &["quick"]);
    wait_until("it waits", || cluster.rondo(&["show", &id]).stdout.contains("waiting for a free worker"));
    let idle = cluster.add_worker(1).name.clone();
    assert_eq!(host(&cluster.wait_for_status(&id, "completed"), "a"), idle);
}

#[test]
fn time_without_a_worker_counts_against_no_timeout() {
    let mut cluster = cluster(project(), 0);
    let nap = "target: 'activity:sleep', default_input: {seconds: 0}";
    let passes = format!("{{max_iterations: 2, on_exhausted: continue, steps: [{{id: nap, {nap}}}]}}");
    cluster.job("job", &format!("steps: [{{id: twice, timeout_seconds: 10, loop: {passes}}}]"));
    let running = cluster.spawn(&["run", "job"]);
    wait_until("it waits", || running.stderr().contains("waiting for a free worker"));
    // A quiz needs no worker. This one has the loop's timeout and begins later, so it outlasts the loop's.
    let quiz = "spec: {type: quiz, config: {quiz: {questions: [{id: a, prompt: b}]}}}";
    cluster.job("control", &format!("steps: [{{id: ask, timeout_seconds: 10, {quiz}}}]"));
    let control = cluster.wait_for_status(&detach(&cluster, &["control"]), "failed");
    assert_eq!(control["error"]["code"], "timeout");
    cluster.add_worker(1);
    running.wait().exits(0);
}

#[test]
fn a_run_that_no_worker_has_taken_can_be_cancelled() {
    let cluster = cluster(project(), 0);
    let id = detach(&cluster, &["activity:sleep", "--input", "seconds=1"]);
    wait_until("it waits", || cluster.rondo(&["show", &id]).stdout.contains("waiting for a free worker"));
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");
}

#[test]
fn a_workspace_without_a_remote_runs_only_what_needs_no_repository() {
    let mut cluster = cluster(Project::new(env!("CARGO_BIN_EXE_rondo")), 0);
    cluster.add_worker_with("", &[]);
    let steps = format!("steps: [{{id: a, {}}}, {{id: b, {}}}]", sh(&cluster, "ls; touch made"), sh(&cluster, "ls"));
    cluster.job("plain", &steps);
    cluster.rondo(&["run", "plain"]).exits(0).tells("start in an empty folder").prints("made");
    cluster.job("isolated", &format!("isolation: worktree\n{steps}"));
    cluster.rondo(&["run", "isolated"]).exits(1).tells("git remote add origin");

    cluster.crew("rare", "reply '{}'");
    cluster.job(
        "moves",
        &format!("steps: [{{id: a, {}}}, {{id: b, spec: {{type: agent_loop}}}}]", sh(&cluster, "touch made")),
    );
    cluster.rondo(&["run", "moves"]).exits(1).tells("lacks the step's crew or repository, and the run's latest files");

    cluster.served = None;
    cluster.rondo(&["doctor"]).prints("no server here");
    cluster.rondo(&["run", "plain"]).exits(1).tells("needs `rondo serve`");
}

#[test]
fn doctor_lists_the_workers_that_are_alive() {
    let mut cluster = cluster(project(), 0);
    cluster.rondo(&["doctor", "--quick"]).prints("none is alive");
    let name = cluster.add_worker(3).name.clone();
    cluster.rondo(&["doctor", "--quick"]).prints(&format!("worker {name}")).prints("3 at once").prints("origin");
}

#[test]
fn only_a_workers_token_makes_a_worker_and_it_can_do_nothing_else() {
    let cluster = cluster(project(), 0);
    let served = cluster.served.as_ref().unwrap();
    let machine = Project::plain(env!("CARGO_BIN_EXE_rondo"));
    let work = |token: &str, more: &[&str]| {
        Running::start(machine.command(&["worker", "--server", &served.url]).args(more).env("RONDO_TOKEN", token))
            .wait()
    };
    work("", &[]).exits(2).tells("RONDO_TOKEN is not set");
    work(&cluster.token(&["--user", "boss"]), &[]).exits(1).tells("needs the role `worker`");
    let token = cluster.token(&["--user", "fleet", "--role", "worker"]);
    work(&token, &["--repo", "/no/such/remote"]).exits(2).tells("cannot clone");
    served.bearing(&token).get("pipeline-runs").fails(403, "insufficient_role");
    assert!(served.send("POST", "/sign-in", Some(&format!("token={token}"))).headers.get("set-cookie").is_none());
}

#[test]
fn runs_that_start_at_once_from_an_unpushed_commit_all_run_and_leave_no_ref() {
    let cluster = cluster(project(), 1);
    cluster.commit("unpushed", "x");
    cluster.job("job", &format!("max_active_runs: 0\nsteps: [{{id: read, {}}}]", sh(&cluster, "test -f unpushed")));
    for running in [(); 6].map(|()| cluster.spawn(&["run", "job"])) {
        running.wait().exits(0);
    }
    assert_eq!(cluster.at_remote(&["for-each-ref", "refs/rondo/start"]), "");
}
