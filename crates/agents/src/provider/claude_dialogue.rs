//! Rondo's side of Claude Code's stdin: the prompt, people's messages, and the answers to its requests for permission.
//!
//! Claude Code asks before it edits a file such as `.npmrc`, and no rule or flag can allow that beforehand. Rondo allows
//! it inside the agent's folder, and refuses all else that needs a person. What a deny rule or a hook forbids is never
//! asked about.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use rondo_sandbox::process::Stdin;
use serde_json::{Value, json};

use super::text;
use crate::report::TurnReport;

/// The tools that edit the one file which they name.
pub(super) const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
/// The folders that stay closed: one holds the deny rules and hooks themselves, and git's is Rondo's to write.
const CLOSED: [&str; 2] = [".claude", ".git"];
/// How long a request waits for `PermissionRequest` hooks to begin. Claude Code takes whichever answer comes first.
const HOOKS_BEGIN: Duration = Duration::from_millis(200);
/// How long it waits for them to end. Then it is refused.
const HOOKS_END: Duration = Duration::from_secs(60);
/// How long stdin stays open after background work has ended, in case another turn follows.
const NEXT_TURN: Duration = Duration::from_secs(2);
/// The id of the request for what the session has cost.
pub(super) const USAGE_REQUEST: &str = "rondo-usage";
const REFUSAL: &str = "This call needs a person's approval, and the step runs unattended. If it only edits a protected \
                       file in your folder, such as .npmrc, use the Write or Edit tool. .claude and .git stay closed.";

/// What is open between Rondo and one run of Claude Code.
pub(super) struct Dialogue<'a> {
    folder: &'a Path,
    /// Claude Code exits only once this is dropped.
    stdin: Option<Sender<Vec<u8>>>,
    /// The requests that have no answer yet, each with when it came.
    requests: Vec<(Value, Instant)>,
    /// The ids of the `PermissionRequest` hooks that are running.
    hooks: HashSet<String>,
    is_between_turns: bool,
    /// Since when there has been neither a turn nor background work.
    idle_since: Option<Instant>,
    has_asked_for_usage: bool,
}

impl<'a> Dialogue<'a> {
    /// Opens it with `prompt`, for an agent that works in `folder`.
    pub fn begin(prompt: &str, folder: &'a Path) -> (Self, Stdin) {
        let (sender, receiver) = mpsc::channel();
        let dialogue = Self {
            folder,
            stdin: Some(sender),
            requests: Vec::new(),
            hooks: HashSet::new(),
            is_between_turns: false,
            idle_since: None,
            has_asked_for_usage: false,
        };
        dialogue.say(prompt);
        (dialogue, Stdin::Messages(receiver))
    }

    pub fn is_open(&self) -> bool {
        self.stdin.is_some()
    }

    /// Sends a user's message. One that comes during a turn goes into its next call to the model, or begins another.
    pub fn say(&self, text: &str) {
        self.send(&json!({"type": "user", "message": {"role": "user", "content": text}}));
    }

    /// Takes in an event, or null when only time has passed. `report` has taken it in already.
    pub fn read(&mut self, event: &Value, report: &TurnReport) {
        match (text(&event["type"]), text(&event["subtype"])) {
            ("control_request", _) => self.requests.push((event.clone(), Instant::now())),
            ("control_cancel_request", _) => self.requests.retain(|(it, _)| it["request_id"] != event["request_id"]),
            ("system", "hook_started") if event["hook_event"] == "PermissionRequest" => {
                self.hooks.insert(text(&event["hook_id"]).into());
            }
            ("system", "hook_response") => _ = self.hooks.remove(text(&event["hook_id"])),
            ("system", "init") => self.is_between_turns = false,
            ("result", _) => self.is_between_turns = true,
            _ if event.is_null() => self.answer_requests(),
            _ => {}
        }
        let is_idle = self.is_between_turns && !report.has_background_work;
        self.idle_since = if is_idle { self.idle_since.or_else(|| Some(Instant::now())) } else { None };
        let is_over = report.end.is_some() || self.idle_since.is_some_and(|since| since.elapsed() > NEXT_TURN);
        if !report.owes_usage {
            self.has_asked_for_usage = false;
            self.stdin.take_if(|_| is_over);
        } else if is_over && !self.has_asked_for_usage {
            // No result follows background work that ends without another turn, as it does at a limit.
            let request = json!({"subtype": "get_usage", "skip_behaviors": true});
            self.send(&json!({"type": "control_request", "request_id": USAGE_REQUEST, "request": request}));
            self.has_asked_for_usage = true;
        }
    }

    /// Answers each request that the team's hooks have had their say on.
    fn answer_requests(&mut self) {
        let wait = if self.hooks.is_empty() { HOOKS_BEGIN } else { HOOKS_END };
        let due: Vec<_> = self.requests.extract_if(.., |(_, came)| came.elapsed() >= wait).collect();
        for (event, _) in due {
            let (id, request) = (&event["request_id"], &event["request"]);
            let response = if request["subtype"] == "can_use_tool" {
                let decision = if self.hooks.is_empty() && permits(request, self.folder) {
                    json!({"behavior": "allow", "updatedInput": request["input"]})
                } else {
                    json!({"behavior": "deny", "message": REFUSAL})
                };
                json!({"subtype": "success", "request_id": id, "response": decision})
            } else {
                json!({"subtype": "error", "request_id": id, "error": "nobody can answer: the step runs unattended"})
            };
            self.send(&json!({"type": "control_response", "response": response}));
        }
    }

    fn send(&self, message: &Value) {
        if let Some(stdin) = &self.stdin {
            // If the program has gone, how it ended says more.
            let _ = stdin.send(format!("{message}\n").into_bytes());
        }
    }
}

/// Whether the request is only about a file in `folder` that Claude Code itself protects. If a rule or a hook wants a
/// person to be asked, it is not.
fn permits(request: &Value, folder: &Path) -> bool {
    if request["decision_reason_type"] != "safetyCheck" || request["hook_asked"] == true {
        return false;
    }
    let (tool, input) = (text(&request["tool_name"]), &request["input"]);
    let path = if EDITING_TOOLS.contains(&tool) {
        input["file_path"].as_str().or(input["notebook_path"].as_str())
    } else if tool == "Bash" && !text(&input["command"]).contains(".claude") {
        // It names only the first protected file of a command.
        request["blocked_path"].as_str()
    } else {
        None
    };
    path.is_some_and(|path| is_open(&folder.join(path), folder))
}

/// Whether `path`, which need not exist, leads into `folder` and into none of its closed folders.
fn is_open(path: &Path, folder: &Path) -> bool {
    let Some(existing) = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()) else { return false };
    let (Ok(real), Ok(folder), Ok(rest)) =
        (existing.canonicalize(), folder.canonicalize(), path.strip_prefix(existing))
    else {
        return false;
    };
    let is_plain = |part: Component| match part {
        Component::Normal(name) => !CLOSED.iter().any(|closed| name.eq_ignore_ascii_case(closed)),
        _ => false,
    };
    real.join(rest).strip_prefix(folder).is_ok_and(|inside| inside.components().all(is_plain))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_protected_file_inside_the_folder_is_allowed() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("work");
        std::fs::create_dir_all(folder.join(".claude")).unwrap();
        for (link, target) in [("out", ".."), ("rules", ".claude"), (".yarnrc", "../missing")] {
            symlink(target, folder.join(link)).unwrap();
        }
        let write = |path: &str| json!({"tool_name": "Write", "input": {"file_path": folder.join(path)}, "decision_reason_type": "safetyCheck"});
        for path in [".npmrc", ".vscode/new/tasks.json", ".gitmodules"] {
            assert!(permits(&write(path), &folder), "{path}");
        }
        for path in
            ["../.npmrc", "new/../../.npmrc", "out/.npmrc", ".yarnrc", ".Claude/a", "rules/a", "sub/.git/config"]
        {
            assert!(!permits(&write(path), &folder), "{path}");
        }
        for (key, value) in [("hook_asked", json!(true)), ("decision_reason_type", json!("rule"))] {
            let mut request = write(".npmrc");
            request[key] = value;
            assert!(!permits(&request, &folder), "{key}");
        }
    }
}
