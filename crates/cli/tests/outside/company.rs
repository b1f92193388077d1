//! The real CLIs under a team's rules and a company's managed settings.

use std::fs;
use std::process::Command;

use rondo_testkit::{Project, Ran, Reply, Running, step};
use serde_json::{Value, json};

use crate::project;
use crate::vendor::{Vendor, model, turns};

/// Runs `rondo` under bubblewrap with these arguments, which hold only in its own namespaces.
fn run_under(project: &Project, bubblewrap: &[std::ffi::OsString], arguments: &[&str]) -> Ran {
    let inner = project.command(arguments);
    let mut command = Command::new(project.bin().join("bwrap"));
    command.args(["--dev-bind", "/", "/"]).args(bubblewrap).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(command.current_dir(project.path())).wait()
}

/// Runs the job `work` where `/etc/FOLDER/FILE` holds `text`. The machine's own `/etc` stays as it is.
fn run_managed(project: &Project, folder: &str, file: &str, text: &str) -> Ran {
    let managed = tempfile::tempdir_in(project.beside("")).unwrap();
    fs::write(managed.path().join(file), text).unwrap();
    let mut mounts = vec!["--tmpfs".into(), "/etc".into()];
    for entry in fs::read_dir("/etc").unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != folder) {
        match fs::read_link(entry.path()) {
            Ok(target) => mounts.extend(["--symlink".into(), target.into(), entry.path().into()]),
            Err(_) => mounts.extend(["--ro-bind".into(), entry.path().into(), entry.path().into()]),
        }
    }
    mounts.extend(["--ro-bind".into(), managed.path().into(), format!("/etc/{folder}").into()]);
    run_under(project, &mounts, &["run", "work", "--json"])
}

#[test]
fn claude_code_edits_protected_files_in_its_worktree_while_the_teams_rules_and_hooks_hold() {
    let project = project();
    let hook = |word: &str, answer: Value| {
        let command = format!("grep -q {word} || exit 0; sleep 0.6; echo '{}'", json!({"hookSpecificOutput": answer}));
        json!({"hooks": [{"type": "command", "command": command}]})
    };
    let before = |word, decision| hook(word, json!({"hookEventName": "PreToolUse", "permissionDecision": decision}));
    let refuses = json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": "No."}});
    let settings = json!({
        "permissions": {"deny": ["Edit(.idea/**)"], "ask": ["Edit(.yarnrc)"]},
        "hooks": {
            "PreToolUse": [before("husky", "deny"), before("zshrc", "ask")],
            "PermissionRequest": [hook("bazelrc", refuses)],
        },
    });
    project.commit(".claude/settings.json", &settings.to_string());
    let open = [".npmrc", ".pre-commit-config.yaml", ".vscode/settings.json"];
    let closed = [".idea/a", ".yarnrc", ".husky/pre-commit", ".zshrc", ".bazelrc", ".claude/settings.local.json"];
    let writes = open.iter().chain(&closed).map(|name| Vendor::Claude.write(name.as_ref()));
    let server = model(writes.chain([Vendor::Claude.shell("echo more >> .npmrc"), Reply::text("Done.")]));
    Vendor::Claude.hire(&project, &server);
    project.job("work", "isolation: worktree\nsteps: [{id: agent, agent: Edit.}]");

    project.rondo(&["run", "work"]).exits(0);
    let diff = project.rondo(&["diff", "last"]).exits(0).prints("+writtenmore").stdout;
    assert_eq!(Vec::from_iter(diff.lines().filter_map(|line| line.strip_prefix("+++ b/"))), open);
    let shown = project.rondo(&["show", "last"]).prints("agent: Claude Code did not allow Write").stdout;
    assert!(closed.iter().all(|name| shown.contains(name)), "{shown}");
}

#[test]
fn claude_code_works_and_reaches_rondos_tools_where_a_company_chooses_its_mcp_servers() {
    for (file, text) in [
        ("managed-mcp.json", json!({"mcpServers": {}})),
        ("managed-settings.json", json!({"disableSideloadFlags": true})),
        ("managed-settings.json", json!({"allowedMcpServers": []})),
    ] {
        let project = project();
        project.rondo(&["task", "add", "--title", "Mend the fence"]).exits(0);
        let server = model([Vendor::Claude.shell("rondo tool call orbit.task.list '{}'"), Reply::text("Done.")]);
        Vendor::Claude.hire(&project, &server);
        project.job("work", "steps: [{id: agent, spec: {type: agent_loop, tools: [orbit.task.list]}}]");

        let run = run_managed(&project, "claude-code", file, &text.to_string()).exits(0).json();
        let last = turns(&server).pop().unwrap();
        assert!(!last.tools().iter().any(|tool| tool.starts_with("mcp__")), "{text}");
        assert!(last.text().contains("rondo tool call NAME JSON") && last.tool_results()[0].contains("Mend the fence"));
        assert!(step(&run, "agent")["launches"][0]["notes"].to_string().contains("allow no MCP server"), "{run:#}");
    }
}

#[test]
fn codex_in_its_own_sandbox_can_write_the_caches_and_what_is_writable_and_no_more() {
    let project = project();
    let script = "for folder in .cache .npm extra .; do touch ~/$folder/made; done";
    let server = model([Vendor::Codex.shell(script), Reply::text("Done.")]);
    Vendor::Codex.hire(&project, &server);
    project.script("npm", "");
    project.config("execution = {sandbox = 'off', writable = ['~/extra', '~/notes.txt']}");
    fs::write(project.user_home().join("notes.txt"), "").unwrap();
    project.job("work", "steps: [{id: agent, agent: Build.}]");
    project.rondo(&["run", "work"]).exits(0);
    let made = [".cache", ".npm", "extra", "."].map(|folder| project.user_home().join(folder).join("made").exists());
    assert_eq!(made, [true, true, true, false]);

    let no_namespaces = ["--unshare-user", "--disable-userns", "--cap-drop", "ALL"].map(Into::into);
    let error = run_under(&project, &no_namespaces, &["run", "work", "--json"]).exits(1).json()["error"].take();
    assert!(error["message"].as_str().unwrap().contains("its own sandbox fails here: bwrap:"), "{error}");
    assert_eq!((&error["code"], turns(&server).len()), (&json!("setup"), 2));
}

#[test]
fn codex_works_within_a_companys_requirements_or_its_step_fails_with_the_reason() {
    for (requirements, fault) in [
        ("allowed_sandbox_modes = ['read-only', 'workspace-write']", None),
        ("allowed_approval_policies = ['on-request']", None),
        ("allowed_sandbox_modes = ['read-only']", Some("forbids the sandbox mode")),
        ("allowed_approval_policies = ['untrusted']", Some("approve each command")),
    ] {
        let project = project();
        let server = model([Vendor::Codex.shell("echo built > made"), Reply::text("Done.")]);
        Vendor::Codex.hire(&project, &server);
        project.job("work", "steps: [{id: agent, agent: Build., retry: {max_attempts: 2}}]");
        let run = run_managed(&project, "codex", "requirements.toml", requirements).json();
        let agent = step(&run, "agent");
        assert_eq!((project.path().join("made").exists(), &agent["attempts"]), (fault.is_none(), &json!(1)), "{run:#}");
        match fault {
            None => assert_eq!(agent["status"], "completed"),
            Some(fault) => {
                let message = agent["error"]["message"].as_str().unwrap();
                assert!(message.contains(fault) && message.contains("/etc/codex/requirements.toml"), "{message}");
            }
        }
    }
}
