//! `proc.spawn`: runs a program for an agent, inside that agent's confinement.

use std::path::Path;
use std::time::Duration;

use rondo_machine::Failure;
use rondo_sandbox::process::{End, Options};
use rondo_spec::activity::Programs;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Tool, schema_of};
use crate::Context;
use crate::spawner::Spawner;

pub const NAME: &str = rondo_spec::policy::SPAWN;
const DEFAULT_TIMEOUT_MS: u64 = 600_000;
/// How many bytes of each stream are kept. The result goes into a model's context.
const OUTPUT_LIMIT: usize = 64 * 1024;

/// `proc.spawn`, which the gate serves itself.
pub fn tool() -> Tool {
    Tool {
        name: NAME.into(),
        description: "Run a program in the working folder, without a shell, and return its exit code and output."
            .into(),
        input_schema: schema_of::<Arguments>(),
    }
}

/// What an agent gives `proc.spawn`. It reads the comments on the fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// A program that the activity allows
    pub program: String,
    #[serde(default)]
    args: Vec<String>,
    /// Ten minutes by default
    timeout_ms: Option<u64>,
}

impl Arguments {
    /// Whether `programs` admits the program. Allowing `git` does not allow `./git`, and disallowing it also disallows
    /// `/usr/bin/git`.
    pub fn is_allowed_by(&self, programs: &Programs) -> bool {
        match programs {
            Programs::Only(list) => list.contains(&self.program),
            Programs::AllBut(list) => {
                list.iter().all(|barred| Path::new(barred).file_name() != Path::new(&self.program).file_name())
            }
        }
    }

    /// Runs the program, and gives the tool's result.
    pub fn run(self, context: &Context, spawner: &Spawner) -> Result<Value, Failure> {
        let mut command = context.command(&self.program);
        command.args(&self.args);
        let timeout = Some(Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)));
        let finished = spawner.run(
            context,
            command,
            Options { timeout, keep: OUTPUT_LIMIT, aside: true, ..Options::default() },
        )?;
        Ok(json!({
            "success": finished.exit_code() == Some(0),
            "exit_code": finished.exit_code(),
            "stdout": finished.stdout.text,
            "stderr": finished.stderr.text,
            "timed_out": finished.end == End::TimedOut,
        }))
    }
}
