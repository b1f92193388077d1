//! Workers, Temporal and the server go away in the middle of runs.

use std::sync::mpsc;
use std::sync::{Mutex, Once};

use rondo_testkit::{Cluster, Signal, step, wait_until};
use serde_json::{Value, json};

use crate::conformance::changes::refinement;
use crate::{cluster, detach, host, is_alive, lines, project, release, save_history, script, sh, wait_for};

/// The run completes, and the remote has its branch with one commit that adds `files`.
#[track_caller]
fn completes_with_one_commit(cluster: &Cluster, id: &str, files: &str) -> Value {
    wait_until("the run ends", || !cluster.show(id)["finished_at"].is_null());
    let run = cluster.show(id);
    assert_eq!(run["status"], "completed", "{run:#}");
    let range = format!("main..rondo/{id}");
    assert_eq!(cluster.at_remote(&["rev-list", "--count", &range]), "1");
    assert_eq!(cluster.at_remote(&["diff", "--name-only", &range]), files);
    run
}

/// What the first worker has logged.
fn worker_log(cluster: &Cluster) -> String {
    cluster.workers[0].process.as_ref().unwrap().stderr()
}

/// A job that writes `before`, runs `middle`, writes `after` and commits.
fn define(cluster: &Cluster, middle: &str) {
    let [before, after] =
        ["before", "after"].map(|name| sh(cluster, &format!(r#"echo x >> {name}; echo x >> "$S/{name}""#)));
    cluster.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: before, {before}}}
  - {{id: middle, {middle}}}
  - {{id: after, {after}}}
  - {{id: commit, target: 'activity:git_commit', default_input: {{scope: all, message: Work}}}}"
        ),
    );
}

#[test]
fn a_worker_is_lost_for_good_in_the_middle_of_a_refinement() {
    let project = project();
    let ((reached, reviewing), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
    let (once, may_go_on) = (Once::new(), Mutex::new(may_go_on));
    let server = refinement(&project, move |round| {
        let mut is_first = false;
        (round == 2).then(|| once.call_once(|| is_first = true));
        if is_first {
            reached.send(()).unwrap();
            let _ = may_go_on.lock().unwrap().recv();
        }
    });
    project.config("workflow.setup = 'git config --get user.name'");
    let mut cluster = cluster(project, 3);
    let id = detach(&cluster, &["refine_it"]);
    wait_until("the second review begins", || reviewing.try_recv().is_ok());
    let turns = |run: &Value| step(run, "work")["turns"].as_array().unwrap().clone();
    let lost = turns(&cluster.show(&id))[0]["launches"][0]["host"].clone();
    let index = cluster.worker_named(&lost);
    drop((cluster.workers.remove(index), go_on));

    let run = completes_with_one_commit(&cluster, &id, "first.txt\nsecond.txt");
    // Two plans and two reviews, and once more the review that was under way.
    assert_eq!(server.requests().len(), 5);
    let repeated =
        Vec::from_iter(turns(&run).into_iter().filter(|turn| turn["launches"].as_array().unwrap().len() > 1));
    let [review] = &repeated[..] else { panic!("{repeated:#?}") };
    assert_eq!(review["launches"][1]["continued"], "cut_off");
    assert_ne!(review["launches"][1]["host"], lost);
    save_history(&cluster, &id, "host-lost");
}

#[test]
fn temporal_restarts_during_an_approval_that_waits_with_no_worker() {
    let mut cluster = cluster(project(), 3);
    define(&cluster, "timeout_seconds: 604800, spec: {type: approval}");
    let id = cluster.rondo(&["run", "job", "--json"]).exits(3).json()["id"].as_str().unwrap().to_owned();
    save_history(&cluster, &id, "waiting-for-approval");
    cluster.workers.iter_mut().for_each(|worker| worker.process = None);
    cluster.temporal = None;
    cluster.rondo(&["diff", &id]).exits(0).prints("+++ b/before");
    cluster.rondo(&["approve", &id, "--detach"]).exits(0);

    cluster.start_temporal();
    wait_until("the decision is taken up", || step(&cluster.show(&id), "middle")["status"] == "completed");
    (0..3).for_each(|index| _ = cluster.start_worker(index));
    completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!(lines(&cluster, "before").len(), 1);
    save_history(&cluster, &id, "approved");
}

#[test]
fn a_run_outlives_the_loss_of_its_workflow() {
    let cluster = cluster(project(), 1);
    define(&cluster, &sh(&cluster, "hold work"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "work");
    cluster.workflow(&["terminate", "--workflow-id", &format!("rondo-{id}")]);
    cluster.rondo(&["resume", &id, "--detach"]).exits(0);
    release(&cluster, "work");
    completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!(lines(&cluster, "work").len(), 1);
}

#[test]
fn the_server_restarts_while_an_agent_logs_calls_a_tool_and_ends() {
    let project = project();
    let agent = r#"echo early >&2; hold think; echo late >&2
        echo x > "$S/calling"; rondo tool call orbit.task.add '{"title": "Found"}' > /dev/null; reply '{}'"#;
    project.crew("mine", &script(&project, agent));
    let mut cluster = cluster(project, 3);
    define(&cluster, "spec: {type: agent_loop, tools: [orbit.task.add]}");
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "think");
    cluster.served = None;
    release(&cluster, "think");
    wait_for(&cluster, "calling");
    cluster.start_server();

    completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!((lines(&cluster, "think").len(), cluster.json(&["task", "list"]).as_array().unwrap().len()), (1, 1));
    cluster.rondo(&["logs", &id, "middle"]).exits(0).prints("early\nlate\n");
}

#[test]
fn a_run_that_the_server_cannot_replay_rests_unchanged_until_one_can() {
    let mut cluster = cluster(project(), 1);
    define(&cluster, &sh(&cluster, "hold work"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "work");
    cluster.served = None;
    let store = rusqlite::Connection::open(cluster.home().join("store/rondo.db")).unwrap();
    let rename_step = |from: &str, to: &str| {
        let sql = r#"UPDATE events SET body = replace(body, ?, ?) WHERE body LIKE '{"finished"%'"#;
        store.execute(sql, [from, to].map(|step| format!(r#""path":"{step}""#))).unwrap();
    };
    let rows = || -> (i64, i64) {
        let sql = "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM signals)";
        store.query_row(sql, [], |row| row.try_into()).unwrap()
    };
    rename_step("before", "other");
    let stored = rows();

    cluster.start_server();
    release(&cluster, "work");
    wait_until("the result is turned down", || worker_log(&cluster).contains("cannot go on: at event"));
    cluster.rondo(&["cancel", &id]).exits(1).tells("cannot go on: at event");
    wait_until("the workflow has no activity", || {
        cluster.workflow(&["describe", "--workflow-id", &format!("rondo-{id}")]).json()["pendingActivities"].is_null()
    });
    assert_eq!((&cluster.show(&id)["status"], rows()), (&json!("in_progress"), stored));
    let log = cluster.served.take().unwrap().process.stderr();
    assert_eq!(log.matches(&format!(r#""message":"run {id} cannot go on: at event"#)).count(), 1, "{log}");
    assert!(!log.contains("will be tried again"), "{log}");

    rename_step("other", "before");
    cluster.start_server();
    completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!(lines(&cluster, "work").len(), 1);
}

#[test]
fn a_worker_that_restarts_takes_up_its_step_process_however_long_it_was_away() {
    let mut cluster = Cluster::start(project(), 2);
    cluster.add_worker(1);
    define(&cluster, &sh(&cluster, "hold work; echo kept"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "work");
    cluster.workers[0].process = None;
    let needs = |cluster: &Cluster| step(&cluster.show(&id), "middle")["waiting"]["needs"].to_string();
    wait_until("any worker would do", || needs(&cluster).contains(", or a free worker"));
    cluster.start_worker(0);
    wait_until("the wait is over", || step(&cluster.show(&id), "middle")["waiting"].is_null());
    release(&cluster, "work");

    let run = completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!((&step(&run, "middle")["output"]["stdout"], lines(&cluster, "work").len()), (&json!("kept\n"), 1));
}

#[test]
fn a_late_result_from_a_host_that_was_given_up_is_discarded() {
    let mut cluster = cluster(project(), 1);
    define(&cluster, &sh(&cluster, r#"hold "$RONDO_HOST"; printf "$RONDO_HOST" | tee whose"#));
    let (id, slow) = (detach(&cluster, &["job"]), cluster.workers[0].name.clone());
    wait_for(&cluster, &slow);
    cluster.workers[0].process.as_ref().unwrap().signal(Signal::STOP);
    release(&cluster, &slow);
    let other = cluster.add_worker(1).name.clone();
    wait_for(&cluster, &other);
    cluster.workers[0].process.as_ref().unwrap().signal(Signal::CONT);
    let launches = cluster.workers[0].machine.home().join("worker/store/runs").join(&id);
    wait_until("the late result has been sent", || launches.read_dir().unwrap().next().is_none());
    assert_eq!(step(&cluster.show(&id), "middle")["status"], "in_progress");
    release(&cluster, &other);

    let run = completes_with_one_commit(&cluster, &id, "after\nbefore\nwhose");
    assert_eq!((&step(&run, "middle")["output"]["stdout"], host(&run, "commit")), (&json!(other), json!(other)));
    assert_eq!(cluster.at_remote(&["show", &format!("rondo/{id}:whose")]), other);
}

#[test]
fn a_host_that_comes_back_ends_the_work_that_was_moved() {
    let mut cluster = cluster(project(), 1);
    define(&cluster, &sh(&cluster, r#"hold "$RONDO_HOST""#));
    let (id, away) = (detach(&cluster, &["job"]), cluster.workers[0].name.clone());
    wait_for(&cluster, &away);
    cluster.workers[0].process = None;
    let other = cluster.add_worker(1).name.clone();
    wait_for(&cluster, &other);
    assert!(is_alive(&lines(&cluster, &away)[0]));
    cluster.start_worker(0);
    wait_until("the old process is gone", || !is_alive(&lines(&cluster, &away)[0]));

    // Now the work goes back, to a host whose worktree is out of date.
    drop(cluster.workers.remove(1));
    release(&cluster, &away);
    completes_with_one_commit(&cluster, &id, "after\nbefore");
    assert_eq!(lines(&cluster, "before").len(), 1);
}

#[test]
fn a_step_waits_for_a_remote_that_is_away_and_gc_removes_its_checkpoints() {
    let cluster = cluster(project(), 1);
    define(&cluster, &sh(&cluster, "hold work; echo paid > work"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "work");
    let (remote, away) = (cluster.git(&["remote", "get-url", "origin"]), cluster.beside("away"));
    std::fs::rename(&remote, &away).unwrap();
    release(&cluster, "work");
    wait_until("the save has failed twice", || worker_log(&cluster).matches("waiting for the git remote").count() >= 2);
    assert_eq!(lines(&cluster, "after").len(), 0);
    std::fs::rename(&away, &remote).unwrap();
    completes_with_one_commit(&cluster, &id, "after\nbefore\nwork");

    assert_ne!(cluster.at_remote(&["for-each-ref", "refs/rondo/checkpoints"]), "");
    assert_eq!(cluster.json(&["gc", "--older-than", "0"])["checkpoints"], json!([id]));
    assert_eq!(cluster.at_remote(&["for-each-ref", "refs/rondo/checkpoints"]), "");
    cluster.rondo(&["diff", &id]).exits(0).prints("+paid");
}

fn on_each_push(cluster: &Cluster, script: &str) {
    let hook = cluster.script("hook", &crate::script(cluster, script));
    std::fs::copy(hook, format!("{}/hooks/pre-receive", cluster.git(&["remote", "get-url", "origin"]))).unwrap();
}

#[test]
fn files_that_the_remote_refuses_stay_on_their_host_and_are_never_left_behind_in_silence() {
    let mut cluster = cluster(project(), 1);
    on_each_push(&cluster, "echo file too large >&2; exit 1");
    define(&cluster, &sh(&cluster, "hold work"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "work");
    cluster.rondo(&["logs", &id, "before"]).prints("could not be saved").prints("file too large");
    cluster.rondo(&["show", &id]).prints(&format!("only on {}", cluster.workers[0].name));
    cluster.workers.clear();
    cluster.add_worker(1);
    let run = cluster.wait_for_status(&id, "failed");
    assert!(run["error"]["message"].as_str().unwrap().contains("latest files are only there"), "{run:#}");
}

#[test]
fn a_push_that_stalls_does_not_keep_a_run_from_being_cancelled() {
    let cluster = cluster(project(), 1);
    on_each_push(&cluster, "hold push");
    define(&cluster, &sh(&cluster, "true"));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "push");
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");
}

#[test]
fn a_cancellation_and_a_restart_of_the_server_wait_for_no_heartbeat() {
    let mut cluster = Cluster::start(project(), 3600);
    cluster.add_worker(2);
    cluster.job("child", &format!("steps: [{{id: work, {}}}]", sh(&cluster, "sleep 2; hold child")));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    cluster.job("job", &format!("steps: [{call}, {{id: work, {}}}]", sh(&cluster, "hold parent")));
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "child");
    let workflow = format!("rondo-{}", cluster.show(&id)["children"][0]["id"].as_str().unwrap());
    let activity = cluster.workflow(&["describe", "--workflow-id", &workflow]).json()["pendingActivities"][0].take();
    assert_eq!(activity["activityOptions"]["heartbeatTimeout"], "7200s", "{activity:#}");
    assert!(activity["lastHeartbeatTime"].is_null(), "{activity:#}");

    cluster.served = None;
    cluster.start_server();
    release(&cluster, "child");
    wait_for(&cluster, "parent");
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");
    assert!(!is_alive(&lines(&cluster, "parent")[0]));
}
