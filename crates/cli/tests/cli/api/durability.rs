//! What outlasts the server: acknowledged writes, runs, and what the webhook is owed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rondo_testkit::{Client, ModelServer, Reply, Signal, wait_until};
use serde_json::{Value, json};

use super::{approval, approve, id_in, pipeline, reaches, shell, start, text};
use crate::project;

/// Creates a pipeline and a run of it, starts that, and notes each thing that was acknowledged.
fn write_once(client: &Client, name: &str, acknowledged: &Mutex<Vec<(String, bool)>>) -> Option<()> {
    let post =
        |path: &str, body: Value, status| Some(client.try_send("POST", path, Some(&body.to_string())).ok()?.is(status));
    let note = |path: &str, is_started| acknowledged.lock().unwrap().push((path.into(), is_started));
    let steps = [shell("a", &format!("echo {name} >> log")), shell("b", "true")];
    let pipeline =
        format!("pipelines/{}", text(&post("pipelines", json!({ "name": name, "steps": steps }), 201)?["id"]));
    note(&pipeline, false);
    let run = format!("{pipeline}/runs/{}", text(&post(&format!("{pipeline}/runs"), json!({}), 201)?["id"]));
    note(&run, false);
    post(&format!("{run}/start"), json!({}), 200)?;
    note(&run, true);
    Some(())
}

#[test]
fn killing_the_server_under_write_load_loses_nothing_that_it_acknowledged() {
    let project = project();
    let acknowledged = Mutex::new(Vec::new());
    for round in 1..=3 {
        let server = project.serve();
        let (client, acknowledged) = (Client::clone(&server), &acknowledged);
        let enough = acknowledged.lock().unwrap().len() + 20 + round;
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let client = &client;
                scope.spawn(move || {
                    (0..).try_for_each(|n| write_once(client, &format!("p{round}-{writer}-{n}"), acknowledged))
                });
            }
            wait_until("writes are acknowledged", || acknowledged.lock().unwrap().len() >= enough);
            server.process.kill();
        });
    }
    let server = project.serve();
    for (path, is_started) in acknowledged.into_inner().unwrap() {
        server.get(&path).is(200);
        if is_started {
            let name = reaches(&server, &path, "completed")["job"].take();
            assert_eq!(project.read("log").lines().filter(|line| *line == name).count(), 1);
        }
    }
    let total = |list: &str| server.get(list).is(200)["total"].as_u64().unwrap();
    assert_eq!(total("activities?origin=inline"), 2 * total("pipelines?origin=stored"));
}

#[test]
fn a_run_goes_on_through_a_stop_and_is_taken_up_if_its_processes_die_too() {
    let project = project();
    let server = project.serve();
    let script = r#"touch "$INPUT_PROMPT"; until [ -e "go-$INPUT_PROMPT" ]; do sleep 0.05; done"#;
    let path = pipeline(&server, "p", &[shell("slow", script)]);
    let [first, second] = ["first", "second"].map(|name| {
        let run = start(&server, &path, json!(name));
        project.wait_for_file(name);
        run
    });
    server.process.signal(Signal::TERM);
    server.process.wait().exits(0);
    project.write("go-first", "");
    project.wait_for_status(id_in(&first), "completed");

    wait_until("every process is gone", || {
        let left = project.processes();
        for pid in left.iter().copied().filter_map(rustix::process::Pid::from_raw) {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        left.is_empty()
    });
    project.wait_for_status(id_in(&second), "interrupted");
    project.write("go-second", "");
    reaches(&project.serve(), &second, "completed");
}

#[test]
fn the_webhook_is_told_in_order_through_its_own_failures_and_a_restart() {
    let project = project();
    project.shell("fails", "false");
    project.rondo(&["run", "activity:fails"]).exits(1);
    let (is_up, told) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
    let (up, log) = (is_up.clone(), told.clone());
    let receiver = ModelServer::start(move |request| {
        let is_up = up.load(Ordering::SeqCst);
        log.lock().unwrap().push((is_up, request.body.clone()));
        Reply::http(if is_up { 200 } else { 503 }, json!({}))
    });
    project.config(&format!("webhook.url = '{}/v1/chat/completions'", receiver.url()));
    let server = project.serve();
    let run = start(&server, &pipeline(&server, "p", &[approval("gate")]), json!({}));
    wait_until("it has tried again", || told.lock().unwrap().len() >= 2);
    approve(&server, &run);
    reaches(&server, &run, "completed");
    server.process.kill();

    let failed = project.rondo(&["run", "activity:fails", "--json"]).exits(1).json();
    told.lock().unwrap().clear();
    project.config("webhook.dashboard_url = 'https://rondo.example.com/'");
    let _server = project.serve();
    is_up.store(true, Ordering::SeqCst);
    let delivered = || {
        let told = told.lock().unwrap();
        let mut bodies = Vec::from_iter(told.iter().filter(|(is_up, _)| *is_up).map(|(_, body)| body));
        bodies.dedup_by_key(|body| body["id"].clone());
        Vec::from_iter(bodies.iter().map(|body| format!("{} {}", text(&body["event"]), text(&body["run"]["id"]))))
    };
    wait_until("all three are delivered", || delivered().len() >= 3);
    let (run, failed) = (id_in(&run), text(&failed["id"]));
    assert_eq!(
        delivered(),
        [format!("run.waiting {run}"), format!("run.completed {run}"), format!("run.failed {failed}")]
    );
    let (_, last) = told.lock().unwrap().pop().unwrap();
    assert_eq!(last["link"], format!("https://rondo.example.com/runs/{failed}"));
    let line = text(&last["text"]);
    assert!(
        line.starts_with(&format!("Run {failed} of activity:fails in ")) && line.ends_with(&text(&last["link"])),
        "{line}"
    );
}
