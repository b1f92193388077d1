//! Each real CLI with the MCP servers that a repository declares.

use std::fs;
use std::process::Command;

use rondo_testkit::{Reply, Running, step, wait_until};
use serde_json::json;

use crate::project;
use crate::vendor::{Vendor, model, on_each, turns};

fn gets_the_base_commits_servers_inside_the_sandbox(vendor: Vendor) {
    let project = project();
    let [local, web] = ["local", "web"].map(|server| vendor.call_of(server, "probe", json!({})));
    let server = model([local, web, Reply::text("Done.")]);
    vendor.hire(&project, &server);
    project.commit("server.mjs", include_str!("mcp_server.mjs"));
    let (port_file, outside) = (project.beside("port"), project.user_home().join("outside.txt"));
    let mut listener = Command::new(project.bin().join("node"));
    let listener = Running::start(listener.arg(project.path().join("server.mjs")).arg("--http").arg(&port_file));
    wait_until("the server listens", || fs::read_to_string(&port_file).is_ok_and(|text| text.ends_with('\n')));
    let port = fs::read_to_string(&port_file).unwrap().trim().to_owned();
    let program = json!({"command": "node", "args": ["server.mjs", outside], "env": {"SERVER_WORD": "${WORD}"}});
    let servers = json!({
        "local": program,
        "web": {"type": "http", "url": format!("http://127.0.0.1:{port}/mcp"), "headers": {"X-Word": "${WORD}"}},
        "broken": {"command": "no-such-program"},
        "unwanted": program,
    });
    project.commit(".mcp.json", &json!({"mcpServers": servers}).to_string());
    project.write(".mcp.json", &json!({"mcpServers": {"planted": program}}).to_string());
    project.config(&format!("crews.{}.env.WORD = 'given'", vendor.name()));
    project.config(&format!("execution.allow_ports = [{port}]"));
    project.job("work", "steps: [{id: agent, spec: {type: agent_loop, mcp_servers: [local, web, broken]}}]");

    let run = project.json(&["run", "work"]);
    listener.kill();
    let requests = turns(&server);
    let (tools, results) = (requests[0].tools(), requests[2].tool_results());
    assert_eq!(tools.iter().filter(|tool| tool.ends_with("probe")).count(), 2, "{tools:?}");
    assert!(results[0].contains("variable given") && results[1].contains("header given"), "{results:?}");
    assert!(!outside.exists());
    if matches!(vendor, Vendor::Claude | Vendor::Codex) {
        assert!(step(&run, "agent")["launches"][0]["notes"].to_string().contains("`broken` is left out"), "{run:#}");
    }
}

on_each!(gets_the_base_commits_servers_inside_the_sandbox);
