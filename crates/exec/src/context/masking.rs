//! Keeps the values of a launch's secrets out of blobs, tool calls and the audit trail.

use std::io;
use std::sync::Arc;

use rondo_machine::{AuditEvent, BlobRef, Blobs, Code, Ending, Evidence, Failure, HostRule};
use rondo_sandbox::Secrets;
use rondo_spec::activity::Action;
use rondo_spec::config::HostName;
use rondo_spec::withheld::Masks;
use serde_json::Value;

use super::{Context, Host};

/// `value`, unless a mask is left in it that should have been taken off.
pub(super) fn unless_masked(masks: Masks, value: Value) -> Result<Value, Failure> {
    if masks.are_in(&value) { Err(lost_secret()) } else { Ok(value) }
}

pub(super) fn lost_secret() -> Failure {
    Failure::new(Code::InvalidInput, "a value from an earlier step holds a masked secret that this step does not have")
        .with_hint("set the secret variables and the files that hold secrets as they were for that step, and list the variables under `[execution] env`")
}

/// `host`, with what is written through it masked.
pub(super) fn masked(host: Arc<dyn Host>, secrets: &Secrets) -> Arc<dyn Host> {
    if secrets.is_empty() { host } else { Arc::new(MaskingHost { host, secrets: secrets.clone() }) }
}

/// A host that masks what it is given before it passes it on.
struct MaskingHost {
    host: Arc<dyn Host>,
    secrets: Secrets,
}

impl Blobs for MaskingHost {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        match self.secrets.mask_json(bytes) {
            Some(value) => self.host.put(&serde_json::to_vec(&value)?),
            None => self.host.put(&self.secrets.seal_bytes(bytes)),
        }
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.host.get(blob)
    }
}

impl Host for MaskingHost {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        self.host.describe_tool(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.host.call_tool(name, self.secrets.seal(arguments))
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        self.host.run_action(action, context)
    }

    fn receipt(&self, pending: Vec<Evidence>) -> Result<String, Failure> {
        let masked = |found: Evidence| found.masked(|text| self.secrets.mask_text(text).into());
        // A person's comment may hold a secret too.
        Ok(self.secrets.mask_text(&self.host.receipt(pending.into_iter().map(masked).collect())?).into())
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        self.host.audit(event.masked(|text| self.secrets.mask_text(text).into(), |json| self.secrets.mask_value(json)))
    }

    fn host_rules(&self) -> Result<Vec<HostRule>, Failure> {
        self.host.host_rules()
    }

    fn learn_host(&self, host: &HostName) -> Result<(), Failure> {
        if self.secrets.mask_text(host.as_str()) == host.as_str() { self.host.learn_host(host) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use rondo_machine::Payload;
    use serde_json::json;

    use super::*;
    use crate::testing::MemoryHost;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|value| value.to_string())).unwrap()
    }

    #[test]
    fn small_and_large_outputs_stay_valid_json_when_masked() {
        let secrets = secrets(&["12345678"]);
        let host = masked(Arc::new(MemoryHost::default()), &secrets);
        for padding in [String::new(), "x".repeat(100_000)] {
            let output = json!({"pin": 12_345_678, "said": "it is 12345678", "padding": padding});
            let stored = secrets.mask_payload(Payload::store(&output, &*host).unwrap());
            let stored: Value = stored.load(&*host).unwrap();
            assert!(!stored.to_string().contains("12345678"));
            assert_eq!(secrets.restore(stored.clone()), output);
            assert_eq!(unless_masked(Masks::of(""), stored), Err(lost_secret()));
        }
    }
}
