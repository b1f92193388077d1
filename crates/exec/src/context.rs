//! What a launch can reach while it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rondo_machine::{Blobs, Ending, Failure, Payload};
use rondo_spec::activity::Action;
use serde::Serialize;
use serde_json::Value;

use crate::logs::{self, Log};
use crate::secrets::Secrets;
use crate::step_process::Attempt;
use crate::{Request, Stop};

/// The store, as far as a launch may reach it. One host serves one launch.
pub trait Host: Blobs + Send + Sync {
    /// The description and input schema of a tool.
    fn describe_tool(&self, name: &str) -> Option<(String, Value)>;
    /// Runs a tool that the caller has already admitted.
    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure>;
    /// Runs an action that works on the store rather than on files.
    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure>;
    /// Adds to the audit trail of this run and step.
    fn audit(&self, event: &str, detail: Value) -> Result<(), Failure>;
}

/// How many characters of one activity line the transcript keeps.
const ACTIVITY_LIMIT: usize = 4000;

#[derive(Clone)]
pub struct Context {
    pub request: Request,
    /// The step's input, with `run_id` added if it had none.
    pub input: Value,
    /// The attempt's folder. It exists only for a launch under a step process.
    pub dir: PathBuf,
    /// Masks secrets in all that passes through it.
    pub host: Arc<dyn Host>,
    pub stop: Stop,
    pub deadline: Option<Instant>,
    pub(crate) secrets: Secrets,
}

impl Context {
    pub fn new(request: Request, dir: PathBuf, host: Arc<dyn Host>, stop: Stop) -> Result<Self, Failure> {
        let mut input: Value = request.launch.input.load(&*host)?;
        if let Some(fields) = input.as_object_mut() {
            fields.entry("run_id").or_insert_with(|| request.run_id.as_str().into());
        }
        let deadline = request.launch.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        let secrets = Secrets::declared(&request)?;
        Ok(Self { request, input, dir, host: secrets.guard(host), stop, deadline, secrets })
    }

    /// Ends the launch with `output`.
    pub fn done(&self, output: &impl Serialize) -> Result<Ending, Failure> {
        Ok(Ending::Done(Payload::store(output, &*self.host)?))
    }

    /// Tells people what the step is doing now.
    pub fn activity(&self, line: &str) {
        let masked = self.secrets.mask_text(line.trim());
        let mut shown: String = masked.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect();
        if let Some((end, _)) = shown.char_indices().nth(ACTIVITY_LIMIT) {
            shown.replace_range(end.., "…");
        }
        if !shown.is_empty() {
            shown.push('\n');
            // Paid work is not failed over a progress note.
            let _ = Log::new(self.dir.join(logs::TRANSCRIPT)).append(shown.as_bytes());
        }
    }

    /// Records where the conversation stands, so that a launch that is cut off can go on from there.
    pub fn save_conversation(&self, conversation: &Value) -> Result<(), Failure> {
        let payload = self.secrets.mask_payload(Payload::store(conversation, &*self.host)?);
        Attempt::at(&self.dir).save_conversation(&payload)
    }
}
