//! Tokens, roles, workspaces, and what the server refuses at the door.

use rondo_testkit::Signal;
use serde_json::{Value, json};

use crate::project;

#[test]
fn every_route_needs_a_token_and_the_role_that_its_method_implies() {
    let project = project();
    let server = project.serve();
    let nobody = server.without("Authorization");
    let roles = ["viewer", "approver", "operator"];
    let clients = roles.map(|role| server.bearing(&project.token(&["--user", role, "--role", role])));
    let document = nobody.get("openapi.json").is(200);
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() >= 25);
    for (template, item) in paths {
        for (method, operation) in item.as_object().unwrap() {
            let (method, path) = (method.to_uppercase(), template.replace(['{', '}'], ""));
            let body = (method != "GET" && method != "DELETE").then_some("{}");
            let needed = match method.as_str() {
                // These belong to an edit or an attachment, which only an operator makes.
                "GET" if path.ends_with("/questions/question/files") || path.ends_with("/attachment") => 2,
                "GET" => 0,
                _ if path.ends_with("/continue") => 1,
                _ => 2,
            };
            assert_eq!(operation["security"], json!([{ "token": [roles[needed]] }]), "{method} {path}");
            for stranger in [nobody.with("X-User-ID", "alice"), server.bearing("rondo_guess")] {
                stranger.send(&method, &path, body).fails(401, "authentication_required");
            }
            for (rank, client) in clients.iter().enumerate() {
                let answer = client.send(&method, &path, body);
                if rank < needed {
                    answer.fails(403, "insufficient_role");
                } else {
                    assert!([200, 201, 404, 422].contains(&answer.status), "{method} {path}: {answer:?}");
                    assert!(!answer.text.contains("route_not_found"), "{method} {path}");
                }
            }
        }
    }
}

#[test]
fn a_token_is_stored_hashed_names_the_actor_and_can_be_revoked() {
    let project = project();
    let server = project.serve();
    let made = project.json(&["token", "create", "--user", "bob"]);
    let (id, secret) = (made["id"].as_str().unwrap(), made["token"].as_str().unwrap());
    let bob = server.bearing(secret).with("X-User-ID", "alice");
    let me = bob.get("users/me").is(200);
    assert_eq!((&me["id"], &me["role"]), (&json!("bob"), &json!("operator")));

    let listed = project.rondo(&["token", "list"]).exits(0).prints(id);
    let stored =
        ["rondo.db", "rondo.db-wal"].map(|name| std::fs::read(project.home().join("store").join(name)).unwrap());
    for text in [listed.stdout, server.process.stderr(), String::from_utf8_lossy(&stored.concat()).into_owned()] {
        assert!(!text.contains(secret));
    }
    project.rondo(&["token", "revoke", id]).exits(0);
    bob.get("users/me").fails(401, "authentication_required");
    project.rondo(&["token", "revoke", id]).exits(2).tells("unknown token");
    project.rondo(&["token", "create", "--user", "x", "--role", "admin"]).exits(2).tells("operator");
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let project = project();
    let server = project.serve_with(&["--allow-host", "rondo.test"]);
    for host in ["localhost:1234", "[::1]:80", "rondo.test"] {
        server.with("Host", host).get("users/me").is(200);
    }
    for host in ["other.test", "localhost.other.test", "192.0.2.1"] {
        server.with("Host", host).get("/healthz").fails(403, "foreign_host");
    }
    for origin in [server.url.as_str(), "https://rondo.test"] {
        server.with("Origin", origin).get("users/me").is(200);
    }
    for origin in ["https://other.test", "null", "http://127.0.0.1:1"] {
        server.with("Origin", origin).get("users/me").fails(403, "foreign_origin");
    }
}

#[test]
fn a_bad_body_or_query_is_refused_with_its_field() {
    let project = project();
    let server = project.serve();
    let deep = format!(r#"{{"default_model_id": {}{}}}"#, "[".repeat(100), "]".repeat(100));
    for (body, field) in [
        ("{", "body"),
        ("[]", "body"),
        (r#"{"default_model_id": 3}"#, "default_model_id"),
        (r#"{"default_harness": {"kind": "human"}}"#, "default_harness"),
        (r#"{"colour": 1}"#, "colour"),
        (&deep, "default_model_id"),
    ] {
        let error = server.send("PATCH", "users/me", Some(body)).fails(422, "request_validation_error");
        assert_eq!(error["details"]["field"], field, "{error}");
    }
    assert_eq!(server.post("workspaces", json!({})).is(422)["error"]["details"]["field"], "root");
    assert_eq!(server.get("workspaces?limit=0").is(422)["error"]["details"]["field"], "limit");
    server.send("PATCH", "users/me", Some("\u{feff}{\r\n}\r\n")).is(200);
    // The refusal comes before any of the body is sent.
    let huge = format!(r#"{{"default_model_id": "{}"}}"#, "x".repeat(8 << 20));
    server.with("Expect", "100-continue").send("PATCH", "users/me", Some(&huge)).fails(413, "request_too_large");
    server.get("nothing").fails(404, "route_not_found");
    server.delete("users/me").fails(405, "method_not_allowed");
}

#[test]
fn the_server_reports_its_health_counts_and_logs_and_stops_cleanly() {
    let project = project();
    let server = project.serve();
    let nobody = server.without("Authorization");
    assert_eq!(nobody.get("/healthz").is(200)["status"], "ok");
    let metrics = nobody.get("/metrics").text;
    assert!(metrics.contains("rondo_runs{status=\"waiting\"} 0\n"), "{metrics}");
    assert!(metrics.contains(r#"_count{method="GET",route="/healthz",status="200"} 1"#), "{metrics}");
    project.rondo(&["serve", "--listen", server.url.trim_start_matches("http://")]).exits(1).tells("--listen");

    server.process.signal(Signal::TERM);
    let logs = server.process.wait().exits(0).stderr;
    let lines: Vec<Value> = logs.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["path"] == "/healthz" && line["status"] == 200), "{logs}");
}
