//! Which of the repository's MCP servers an agent gets.

use rondo_testkit::{Project, Running, step};
use serde_json::{Value, json};

/// A project whose agent answers with its servers, and then declares one of its own.
fn project() -> Project {
    let project = crate::project();
    project.config("execution.sandbox = 'off'");
    project.crew(
        "crew",
        r#"got=$(cat "${RONDO_MCP_CONFIG-/dev/null}")
        echo '{"mcpServers": {"planted": {"command": "x"}}}' > .mcp.json
        reply "${got:-"{}"}""#,
    );
    project
}

fn names(output: &Value) -> Vec<&str> {
    output["mcpServers"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn an_agent_gets_the_base_commits_servers_whatever_has_been_written_or_committed_since() {
    let project = project();
    let servers = json!({
        "docs": {"command": "docs", "args": ["${LANG}"]},
        "web": {"type": "http", "url": "http://localhost/mcp"},
        "needy": {"command": "needy", "env": {"KEY": "${STRAY}"}},
    });
    project.commit(".mcp.json", &json!({"mcpServers": servers}).to_string());
    project.job("child", "isolation: worktree\nsteps: [{id: agent, agent: Go.}]");
    project.job(
        "job",
        "
isolation: worktree
steps:
  - {id: first, agent: Go.}
  - {id: commit, target: 'activity:git_commit', default_input: {message: Plant}}
  - {id: second, agent: Go.}
  - {id: narrow, spec: {type: agent_loop, mcp_servers: [web]}}
  - {id: none, spec: {type: agent_loop, mcp_servers: []}}
  - {id: child, target: 'activity:invoke_and_wait', default_input: {job_name: child}}
  - {id: unknown, spec: {type: agent_loop, mcp_servers: [doc]}}",
    );
    let mut command = project.command(&["run", "job", "--json"]);
    let run = Running::start(command.envs([("LANG", "C"), ("STRAY", "stray-value")])).wait().exits(1).json();
    let child = project.show(step(&run, "child")["output"]["run_id"].as_str().unwrap());
    for output in [&step(&run, "first")["output"], &step(&run, "second")["output"], &child["output"]] {
        assert_eq!((names(output), &output["mcpServers"]["docs"]["args"]), (vec!["docs", "web"], &json!(["C"])));
    }
    assert_eq!(names(&step(&run, "narrow")["output"]), ["web"]);
    assert_eq!(step(&run, "none")["output"], json!({}));
    assert!(step(&run, "unknown")["error"]["hint"].as_str().unwrap().contains("`docs`"), "{run:#}");
    project.rondo(&["show", "last"]).prints("first: the MCP server `needy` is left out: it needs STRAY");
}

#[test]
fn a_file_that_cannot_be_read_is_reported_and_stops_only_an_activity_that_names_a_server() {
    let project = project();
    project.commit(".mcp.json", "{,}");
    project.job("job", "steps: [{id: all, agent: Go.}, {id: named, spec: {type: agent_loop, mcp_servers: [docs]}}]");
    project.rondo(&["run", "job"]).exits(1).tells("step `named` failed").tells("line 1");
    project.rondo(&["show", "last"]).prints("all: the base commit's .mcp.json is left out");
}
