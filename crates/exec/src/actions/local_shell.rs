//! `local_shell`: runs a program or a script. Step input reaches it as variables and a file, never as source.

mod input_file;
mod streams;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use rondo_machine::{Code, Ending, Failure};
use rondo_sandbox::process::{End, Options};
use rondo_spec::json::as_text;
use rondo_spec::keys;
use rondo_spec::keys::{Key, among, flag, list, map_of, text, whole};
use rondo_spec::vocabulary::{ActionInfo, ConfigFault};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::input_file::{InputFile, pass_input};
use super::{ActionDef, Place};
use crate::Context;

pub const ACTION: ActionDef = ActionDef {
    info: ActionInfo { name: "local_shell", config_keys: KEYS, check_config, writes: true },
    place: Place::StepProcess,
    files: super::Files::Writes,
    takes_folder_alone: false,
    run,
};

const KEYS: &[Key] = keys! {
    /// A program to run without a shell. Give either this or `script`.
    Optional "command": Word::schema(),
    /// The arguments of `command`.
    Optional "args": list(Word::schema()),
    /// What runs `script`, with `-c`. Default: sh.
    Optional "shell": text(),
    /// Source for the shell. Never templated: it reads the step's input as "$INPUT_KEY".
    Optional "script": Word::schema(),
    /// A folder inside the working folder to run in.
    Optional "cwd": text(),
    /// More variables, as written.
    Optional "env": map_of(Word::schema()),
    /// The longest that the program may run. Default: 600000, or the step's `timeout_seconds` if that is longer.
    Optional "timeout_ms": whole(1..=LONGEST_TIMEOUT_MS),
    /// The step succeeds after a non-zero exit or `timeout_ms`; read `output.success`. Default: false.
    Optional "allow_nonzero_exit": flag(),
    /// Stdout must be one JSON value, which becomes `output.json`.
    Optional "parse": among(["json"]),
    /// There is one executor.
    Optional "executor": among(["local-shell"]),
};
const DEFAULT_TIMEOUT_MS: u64 = 600_000;
const LONGEST_TIMEOUT_MS: u64 = 3_600_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    command: Option<Word>,
    args: Vec<Word>,
    shell: Option<String>,
    script: Option<Word>,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, Word>,
    timeout_ms: Option<u64>,
    allow_nonzero_exit: bool,
    parse: Option<Parse>,
    executor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Parse {
    Json,
}

/// Text that YAML may have read as a number or a boolean, as in `command: true` or `args: [-n, 5]`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Word(String);

impl Word {
    fn schema() -> Value {
        json!({"type": ["string", "number", "boolean"]})
    }
}

impl TryFrom<Value> for Word {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Null | Value::Array(_) | Value::Object(_) => Err("expected text; put it in quotes"),
            scalar => Ok(Self(as_text(&scalar))),
        }
    }
}

impl Config {
    fn argv(&self) -> Result<Vec<&str>, ConfigFault> {
        match (&self.command, &self.script) {
            (Some(_), Some(_)) => Err(fault(Some("script"), "give `command` or `script`, not both")),
            (None, None) => Err(fault(None, "`local_shell` needs a `command` or a `script` in its `config`")),
            (Some(_), None) if self.shell.is_some() => Err(fault(Some("shell"), "`shell` goes with `script`")),
            (None, Some(_)) if !self.args.is_empty() => Err(fault(Some("args"), "`args` go with `command`")),
            (Some(command), None) => Ok([command].into_iter().chain(&self.args).map(|word| word.0.as_str()).collect()),
            (None, Some(script)) => Ok(vec![self.shell.as_deref().unwrap_or("sh"), "-c", &script.0]),
        }
    }

    fn faults(&self) -> Vec<ConfigFault> {
        let mut faults: Vec<_> = self.argv().err().into_iter().collect();
        if self.timeout_ms.is_some_and(|ms| !(1..=LONGEST_TIMEOUT_MS).contains(&ms)) {
            faults.push(fault(Some("timeout_ms"), &format!("`timeout_ms` must be from 1 to {LONGEST_TIMEOUT_MS}")));
        }
        if self.executor.as_ref().is_some_and(|executor| executor != "local-shell") {
            faults.push(fault(Some("executor"), "the only `executor` is `local-shell`"));
        }
        if self.cwd.as_ref().is_some_and(|cwd| cwd.components().next() == Some(Component::ParentDir)) {
            faults.push(fault(Some("cwd"), "`cwd` must stay inside the working folder"));
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            faults.push(fault(Some("env"), &format!("`{name}` cannot be the name of a variable")));
        }
        faults
    }
}

fn fault(key: Option<&'static str>, message: &str) -> ConfigFault {
    ConfigFault { key, message: message.into(), hint: None }
}

fn check_config(config: &Value) -> Vec<ConfigFault> {
    let mut faults = Vec::new();
    // Key by key, so that every mistake is reported, and each at its own line.
    for (key, value) in KEYS.iter().filter_map(|key| Some((key.name, config.get(key.name)?))) {
        if holds_template(value) {
            let hint =
                r#"pass the value in the step's `default_input`, say as `name`, and read "$INPUT_NAME" in a script"#;
            let message = format!("`{key}` holds a template, but `config` is never rendered");
            faults.push(ConfigFault { key: Some(key), message, hint: Some(hint.into()) });
        } else if let Err(failure) = super::read::<Config>(&json!({key: value}), "`config`") {
            faults.push(fault(Some(key), &failure.message));
        }
    }
    if let Ok(config) = Option::<Config>::deserialize(config) {
        faults.extend(config.unwrap_or_default().faults());
    }
    faults
}

/// Other braces are left alone, as in `docker ps --format '{{.Names}}'`.
pub(super) fn holds_template(value: &Value) -> bool {
    let reads_data = |after_braces: &str| {
        let mut words = after_braces.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_');
        matches!(words.next(), Some("input" | "steps" | "item"))
    };
    match value {
        Value::String(text) => text.split("{{").skip(1).any(reads_data),
        Value::Array(items) => items.iter().any(holds_template),
        Value::Object(fields) => fields.values().any(holds_template),
        _ => false,
    }
}

fn run(context: &Context, config: &Value) -> Result<Ending, Failure> {
    let config: Config = super::read(config, "`config`")?;
    let argv = config.argv().map_err(|fault| Failure::new(Code::InvalidInput, fault.message))?;
    let cwd = working_folder(&context.request.folder, config.cwd.as_deref())?;
    let sources = argv.iter().copied().chain(config.env.values().map(|value| value.0.as_str()));
    let mut command = context.command(argv[0]);
    command.args(&argv[1..]).current_dir(&cwd);
    let input_file = pass_input(context, &mut command, sources, &cwd)?;
    command.envs(config.env.iter().map(|(name, value)| (name, &value.0)));
    // A step that is given longer than the default is held to that alone.
    let longer_ms =
        context.request.launch.timeout_ms.filter(|ms| *ms > DEFAULT_TIMEOUT_MS && config.timeout_ms.is_none());
    let timeout_ms = longer_ms.or(config.timeout_ms).unwrap_or(DEFAULT_TIMEOUT_MS);
    let timeout = if longer_ms.is_some() { None } else { Some(Duration::from_millis(timeout_ms)) };
    let finished = context.run(command, Options { timeout, ..streams::options() });
    let unread = input_file.unread_value();
    drop(input_file);
    let mut finished = finished?;

    let failure = finished.failure(if config.script.is_some() { "script" } else { argv[0] });
    let timed_out = finished.end == End::TimedOut;
    let own_timeout = timed_out && timeout.is_some_and(|timeout| finished.duration >= timeout);
    let parsed = config.parse.as_ref().map(|Parse::Json| streams::parse_json(&finished.stdout));
    let is_truncated = finished.stdout.whole.is_none() || finished.stderr.whole.is_none();
    let mut output = json!({
        "success": failure.is_none(),
        "exit_code": finished.exit_code(),
        "stdout": streams::take_text(&mut finished.stdout),
        "stderr": streams::take_text(&mut finished.stderr),
        "tail": streams::tail(&finished),
        "truncated": is_truncated,
        "duration_ms": finished.duration.as_millis(),
        "timed_out": timed_out,
        "timeout_ms": timeout_ms,
        "argv": argv,
        "cwd": cwd.to_string_lossy(),
        "sandbox": "none",
    });
    let unparsed = parsed.and_then(|parsed| parsed.map(|json| output["json"] = json).err());
    let error = match failure {
        // The step's own timeout, and a stop, are not the command's to tolerate.
        Some(failure) if config.allow_nonzero_exit && (own_timeout || failure.code == Code::Failed) => None,
        Some(failure) if own_timeout => Some(failure.with_hint("raise `timeout_ms` in the activity's `config`")),
        Some(failure) => Some(failure),
        None => unparsed.map(|failure| failure.with_stderr(finished.stderr.tail())),
    };
    let error = error.or(unread);
    let output = context.keep(&output)?;
    Ok(match error {
        Some(error) => Ending::Failed { error, output: Some(output) },
        None => Ending::Done(output),
    })
}

fn working_folder(folder: &Path, cwd: Option<&Path>) -> Result<PathBuf, Failure> {
    let Some(cwd) = cwd else { return Ok(folder.to_owned()) };
    let refuse = |why: String| Failure::new(Code::InvalidInput, format!("cannot use `cwd: {}`: {why}", cwd.display()));
    let resolved = folder.join(cwd).canonicalize().map_err(|error| refuse(error.to_string()))?;
    if !resolved.starts_with(folder.canonicalize()?) {
        return Err(refuse(format!("it is outside the working folder {}", folder.display())));
    }
    Ok(resolved)
}
