//! Codex's own sandbox, and a company's requirements on it. Where either keeps it from running commands, Codex still
//! asks the model and exits with 0, so Rondo has to look for itself.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rondo_machine::{Code, Failure};
use rondo_sandbox::process::Options;
use rondo_spec::activity::Access;
use serde_json::json;

use super::invocation::Invocation;

/// What Codex says as it exits, where a company does not let it do without its own sandbox.
pub(super) const REQUIRED: &str = r#"requirements do not allow `sandbox_mode = "danger-full-access"`"#;
const WRITE_SETTINGS: [&str; 2] =
    ["sandbox_workspace_write.network_access=true", "sandbox_workspace_write.exclude_slash_tmp=true"];
/// What it exits with when it does not know a command.
const USAGE: i32 = 2;

/// Adds the settings that have Codex hold its commands to `access`. With `None` it leaves them to Rondo's sandbox, inside
/// which a second one would only take away the tool socket.
pub(super) fn add_flags(command: &mut Command, invocation: &Invocation, access: Option<Access>) {
    command.args(["--sandbox", mode(access)]);
    if access == Some(Access::Write) {
        command.args(WRITE_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        for folder in writable(invocation) {
            command.arg("--add-dir").arg(folder);
        }
    }
}

fn mode(access: Option<Access>) -> &'static str {
    match access {
        None => "danger-full-access",
        Some(Access::ReadOnly) => "read-only",
        Some(Access::Write) => "workspace-write",
    }
}

/// The folders that commands may write besides their own. Given a file, the sandbox would start no command at all.
fn writable(invocation: &Invocation) -> Vec<PathBuf> {
    let all = [invocation.runner.scratch().to_owned()].into_iter().chain(invocation.runner.writable());
    all.filter(|path| path.is_dir()).collect()
}

/// Fails if no command can start here in the sandbox that a turn would have.
pub(super) fn require_working(invocation: &Invocation) -> Result<(), Failure> {
    let folders: Vec<_> = writable(invocation).iter().map(|folder| folder.to_string_lossy().into_owned()).collect();
    let mut command = invocation.command();
    command.arg("sandbox").args(WRITE_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    command.args(["-c", &format!("sandbox_mode={}", json!(mode(Some(invocation.envelope.agent.access))))]);
    command.args(["-c", &format!("sandbox_workspace_write.writable_roots={}", json!(folders))]);
    command.args(["--", "/bin/sh", "-c", ":"]);
    let options = Options { timeout: Some(Duration::from_secs(60)), aside: true, ..Options::default() };
    let finished = invocation.runner.run(command, options)?;
    let said = finished.stderr.tail();
    let is_about_sandbox = |line: &&str| {
        let line = line.to_lowercase();
        !line.starts_with("warning")
            && ["bwrap", "bubblewrap", "sandbox", "landlock"].iter().any(|word| line.contains(word))
    };
    // Any other fault shows when the turn begins.
    match (finished.exit_code(), said.lines().find(is_about_sandbox)) {
        (Some(0 | USAGE) | None, _) | (_, None) => Ok(()),
        (Some(_), Some(why)) => Err(Failure::new(
            Code::Setup,
            format!("Codex cannot run commands, since its own sandbox fails here: {why}"),
        )
        .with_hint("it needs user namespaces, and must be able to write each folder in `[execution] writable`; or choose another crew")),
    }
}

/// The failure for a `warning` that requirements have replaced one of Rondo's settings, if Codex cannot work so.
pub(super) fn overruled(warning: &str) -> Option<Failure> {
    let (setting, rest) = warning.split_once("is disallowed by requirements")?;
    // Under `on-request` only the commands that would leave the sandbox need a person.
    let consequence = if setting.contains("`approval_policy`") && rest.contains("required value UnlessTrusted") {
        "has a person approve each command"
    } else if setting.contains("`permission_profile`") || setting.contains("`sandbox_mode`") {
        "forbids the sandbox mode that the step needs"
    } else {
        return None;
    };
    let details = rest.rsplit_once("Details: ").map_or(rest, |(_, details)| details);
    let hint = "ask for `never` in `allowed_approval_policies` and `workspace-write` in `allowed_sandbox_modes`, or \
                choose another crew";
    Some(
        Failure::new(Code::Setup, format!("Codex cannot work here, since a policy {consequence}: {details}"))
            .with_hint(hint),
    )
}
