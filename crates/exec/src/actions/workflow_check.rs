//! `workflow_check`: runs `[workflow] check`. A failing check is output, for a later step to feed back.

use rondo_git::{Seen, fingerprint};
use rondo_machine::{CheckPlace, Code, Ending, Failure};
use rondo_spec::frozen::CHECK;
use rondo_spec::keys;
use rondo_spec::keys::{Key, flag, text};
use rondo_spec::vocabulary::{ActionInfo, ConfigFault};
use serde::Deserialize;
use serde_json::{Value, json};

use super::git::delivery::{self, Way};
use super::{ActionDef, Place};
use crate::folder_check::{self, Author};
use crate::landing::clean::{CleanFolder, DEFAULT_TIMEOUT};
use crate::landing::left_out;
use crate::{Context, check_script};

pub const ACTION: ActionDef = ActionDef {
    info: ActionInfo { name: CHECK, config_keys: KEYS, check_config, writes: true },
    place: Place::StepProcess,
    files: super::Files::Checks,
    takes_folder_alone: false,
    run,
};

const KEYS: &[Key] = keys! {
    /// A shell command to run in place of `[workflow] check`. Never templated: it reads the step's input as "$INPUT_KEY".
    Optional "command": text(),
    /// With true the command is about this stage of the work only. Default: it must also hold for what is merged or pushed.
    Optional "stage": flag(),
};

#[derive(Deserialize)]
struct Input {
    passed_tree: Option<String>,
    #[serde(default)]
    blame: Blame,
    mode: Option<Value>,
    #[serde(default)]
    clean: bool,
    #[serde(default)]
    require_change: bool,
}

/// Which failures are reported as the change's.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Blame {
    #[default]
    Always,
    /// Those that come twice, and that the base does not have.
    Change,
}

fn check_config(config: &Value) -> Vec<ConfigFault> {
    command_fault(config).into_iter().chain(stage_fault(config)).collect()
}

fn command_fault(config: &Value) -> Option<ConfigFault> {
    let message = match &config["command"] {
        Value::Null => return None,
        command if super::local_shell::holds_template(command) => "a check's command is never templated",
        Value::String(command) if !command.trim().is_empty() => {
            let Failure { message, hint, .. } = check_script::refuse_hidden_failure(command).err()?;
            return Some(ConfigFault { key: Some("command"), message, hint });
        }
        _ => "`command` must be text that is not empty",
    };
    let hint = r#"pass a value in the step's `default_input`, say as `name`, and read "$INPUT_NAME""#;
    let hint = Some(hint.into()).filter(|_| super::local_shell::holds_template(config));
    Some(ConfigFault { key: Some("command"), message: message.into(), hint })
}

fn stage_fault(config: &Value) -> Option<ConfigFault> {
    let message = match &config["stage"] {
        Value::Bool(true) if config["command"].is_null() => {
            "`stage` goes with a `command`: `[workflow] check` always holds for what is delivered"
        }
        Value::Null | Value::Bool(_) => return None,
        _ => "`stage` must be true or false",
    };
    Some(ConfigFault { key: Some("stage"), message: message.into(), hint: None })
}

fn run(context: &Context, config: &Value) -> Result<Ending, Failure> {
    let Input { passed_tree, blame, mode, clean, require_change } = super::input(context)?;
    if clean && config["command"].is_string() {
        return Err(Failure::new(Code::InvalidInput, "`clean` is only for `[workflow] check`")
            .with_hint("take `clean` or `command` off the step"));
    }
    // It serves until the command runs.
    let seen = context.found.first_look.get();
    if require_change && let Some(report) = lack_of_change(context, seen)? {
        return context.done(&json!({"passed": false, "ran": false, "report": report, "tree": null}));
    }
    let Some(command) = config["command"].as_str().or(context.request.workflow.check.as_deref()) else {
        return context.done(&json!({"passed": true, "ran": false, "report": "", "tree": null}));
    };
    if passed_tree.is_some() && passed_tree == Some(files(context, seen)?) {
        return context.done(&json!({"passed": true, "ran": false, "report": "", "tree": passed_tree}));
    }
    let author = if config["command"].is_string() { Author::Step } else { Author::Workspace };
    let report = match blame {
        Blame::Always => folder_check::run(context, command, author, None, seen)?,
        Blame::Change => match folder_check::run_twice(context, command, author, seen)? {
            Some(report) if author == Author::Workspace => {
                let way = Way { is_remote: mode.is_some_and(|mode| mode == "pr"), takes_repairs: false };
                let on_mended_base = delivery::begin(context, way)?.look_past_red_base()?;
                on_mended_base.map_or(Some(report), |checked| checked.report())
            }
            report => report,
        },
    };
    let report = if clean && report.is_none() { check_change_alone(context)? } else { report };
    context.done(&match report {
        None => json!({"passed": true, "ran": true, "report": "", "tree": files(context, None)?}),
        Some(report) => json!({"passed": false, "ran": true, "report": report, "tree": null}),
    })
}

/// The report on work that has changed no file, if it has not.
fn lack_of_change(context: &Context, seen: Option<&Seen>) -> Result<Option<String>, Failure> {
    let tracker = context.tracker()?;
    let now = tracker.checkpoint_unless_seen(seen)?;
    if !tracker.repo().changed_files(&now.fork, &now.tree)?.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!("No file was changed.\n\n{}", left_out(&now.all_left_out())).trim_end().into()))
}

/// Checks the change in the clean folder, which has nothing that a commit would lack. Gives the report of a failure.
fn check_change_alone(context: &Context) -> Result<Option<String>, Failure> {
    let Some(folder) = CleanFolder::of(context, DEFAULT_TIMEOUT)? else { return Ok(None) };
    let tracker = context.tracker()?;
    let now = tracker.checkpoint()?.checkpoint;
    let checked = folder.check_fairly(&now.reference(tracker.name()).commit)?;
    context.record(checked.evidence(CheckPlace::CleanFolder));
    let headline = "The check passes in the worktree, but fails on the files that would be committed.";
    Ok(checked.report().map(|report| format!("{headline}\n\n{}{report}", left_out(&now.all_left_out()))))
}

/// What the check is about: the tree of the change where that is tracked, and otherwise the folder as it is.
fn files(context: &Context, seen: Option<&Seen>) -> Result<String, Failure> {
    match context.watched()? {
        Some(tracker) => Ok(tracker.checkpoint_unless_seen(seen)?.tree),
        None => fingerprint(&context.request.folder),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Bench;

    #[test]
    fn a_failure_is_reported_and_a_pass_holds_until_a_file_changes() {
        let mut bench = Bench::action("workflow_check", json!({}), json!({}));
        assert_eq!(bench.output()["ran"], false);
        bench.request.workflow.check = Some("grep -q good file || { echo not good; exit 2; }".into());
        let file = bench.request.folder.join("file");
        std::fs::write(&file, "good").unwrap();
        bench.request.launch.input = rondo_machine::Payload::inline(&json!({"passed_tree": bench.output()["tree"]}));
        assert_eq!((&bench.output()["passed"], &bench.output()["ran"]), (&json!(true), &json!(false)));

        std::fs::write(&file, "bad").unwrap();
        let output = bench.output();
        assert_eq!(output["passed"], false);
        assert!(output["report"].as_str().unwrap().ends_with("exited with code 2.\n\nnot good"), "{output}");
    }
}
