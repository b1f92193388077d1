//! Taking over an agent's conversation through the API. The outside suite has the real CLIs and `rondo attach`.

use rondo_machine::Bytes;
use rondo_testkit::{Client, Project, Served, step, wait_until};
use serde_json::{Value, json};

use crate::api::{reaches, start};

/// A project, its server, and the path of a run whose agent is at work.
fn at_work(fields: &str) -> (Project, Served, String) {
    let project = crate::project();
    project.talking_crew();
    project.job("job", &format!("{fields}\nsteps: [{{id: work, agent: Work.}}]"));
    let server = project.serve();
    let run = start(&server, "pipelines/job", json!({}));
    project.wait_for_file("said");
    (project, server, run)
}

/// Attaches, waits until the interface is open, and gives the attachment's path.
fn attach(client: &Client, run: &str) -> String {
    let made = client.post(&format!("{run}/attachments"), json!({"terminal": "vt220"})).is(201);
    let path = format!("{run}/attachments/{}", made["id"].as_str().unwrap());
    shows(client, &path, "a vt220 is open");
    path
}

fn shows(client: &Client, attachment: &str, text: &str) {
    wait_until(&format!("the screen shows {text:?}"), || {
        let screen: Bytes = serde_json::from_value(client.get(attachment).is(200)["screen"].take()).unwrap();
        String::from_utf8_lossy(&screen.0).contains(text)
    });
}

fn tokens_of_launches(run: &Value) -> Value {
    let launches = step(run, "work")["launches"].as_array().unwrap().iter();
    launches.map(|launch| json!([launch["continued"], launch["usage"]["input_tokens"]])).collect()
}

#[test]
fn one_operator_has_the_conversation_and_what_they_spend_is_counted_once() {
    let (project, server, run) = at_work("");
    let [approver, other] =
        ["approver", "operator"].map(|role| server.bearing(&project.token(&["--user", "bob", "--role", role])));
    let all = format!("{run}/attachments");
    approver.post(&all, json!({})).is(403);
    server.post(&all, json!({"terminal": "a b"})).is(422);

    let attachment = attach(&server, &run);

    assert!(other.post(&all, json!({})).is(409).to_string().contains("alice is attached to it already"));
    other.get(&attachment).is(404);
    other.post(&format!("{attachment}/input"), json!({"keys": "mine\r"})).is(404);
    assert_eq!(step(&server.get(&run).is(200), "work")["waiting"], json!({"for": "attached", "by": "alice"}));
    server.post(&format!("{attachment}/input"), json!({"keys": "one\rtwo\r"})).is(200);
    shows(&server, &attachment, "heard two");
    server.delete(&attachment).is(200);

    let ended = reaches(&server, &run, "completed");
    assert_eq!(ended["output"]["final_message"], "said: one two");
    assert_eq!(tokens_of_launches(&ended), json!([[null, 100], ["opened", 200], ["attached", 100]]));
    server.get(&attachment).is(404);
}

#[test]
fn an_interface_is_closed_at_the_budget() {
    let (_project, server, run) = at_work("budget: {max_tokens: 250}");
    let attachment = attach(&server, &run);

    server.post(&format!("{attachment}/input"), json!({"keys": "one\rtwo\r"})).is(200);

    let waiting = reaches(&server, &run, "waiting");
    assert_eq!(
        (&step(&waiting, "work")["waiting"]["for"], &waiting["usage"]["input_tokens"]),
        (&json!("budget"), &json!(300))
    );
    let closed = server.get(&attachment).is(200);
    assert!(
        closed["status"] == "closed" && closed["notes"].to_string().contains("its share of the budget"),
        "{closed}"
    );
    server.post(&format!("{attachment}/input"), json!({"keys": "three\r"})).is(409);
}
